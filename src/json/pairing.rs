//! Pairing the items of two lists by their contents, so that an item is recognized after it has
//! been moved or edited.

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::iter::repeat;

use super::document::{Kind, Node};

/// For each item of `new`, the index of the item of `old` that it equals, or was edited from.
pub fn origins(old: &[Node], new: &[Node]) -> Vec<Option<usize>> {
    let is_same_length = old.len() == new.len();

    // First the items that were not edited: those in their old place, and those that have moved.
    let by_value = FingerprintIndex::of(old.iter().map(|item| fingerprint(*item)).zip(0..));
    let unedited = |(index, item): (usize, &Node)| {
        if is_same_length && old[index].is_same_as(*item) {
            return Some(index);
        }
        by_value.only(fingerprint(*item)).filter(|&origin| old[origin].is_same_as(*item))
    };
    let mut origins: Vec<_> = new.iter().enumerate().map(unedited).collect();

    // Each edited item is then paired with the unpaired old item that is most like it.
    let mut is_unpaired = vec![true; old.len()];
    for &origin in origins.iter().flatten() {
        is_unpaired[origin] = false;
    }
    let by_member = FingerprintIndex::of_members(old, |index| is_unpaired[index]);
    for (index, origin) in origins.iter_mut().enumerate().filter(|(_, origin)| origin.is_none()) {
        let in_place = (is_same_length && is_unpaired[index]).then_some(index);
        *origin = match by_member.most_alike(new[index]).as_slice() {
            [] => in_place,
            [only] => Some(*only),
            tied => in_place.filter(|index| tied.contains(index)),
        };
    }
    origins
}

/// Whether each item of `before` can be recognized at its own place in `after`, where its values
/// may have been converted and its defaults added.
pub fn keeps_order(before: &[Node], after: &[Node]) -> bool {
    if before.len() != after.len() {
        return false;
    }
    let by_member = FingerprintIndex::of_members(after, |_| true);
    let is_in_place = |index: usize| {
        is_part_of(before[index], after[index]) || by_member.most_alike(before[index]) == [index]
    };
    before.len() == 1 || (0..before.len()).all(is_in_place)
}

fn is_part_of(part: Node, whole: Node) -> bool {
    if part.kind() != Kind::Object || whole.kind() != Kind::Object {
        return part.is_same_as(whole);
    }
    let mut whole = whole.lookup();
    part.members().all(|(name, value)| whole.get(&name).is_some_and(|all| is_part_of(value, all)))
}

/// Whether two values have the same keys and list lengths at every depth, in any order.
pub fn has_same_structure(a: Node, b: Node) -> bool {
    structure(a) == structure(b)
}

fn structure(node: Node) -> u64 {
    let members = node.members().map(|(name, value)| hash((name, structure(value))));
    members.chain(node.items().map(|item| hash(structure(item)))).fold(0, u64::wrapping_add)
}

/// Maps a fingerprint to the index of the one item that has it, or to `None` if several do.
struct FingerprintIndex(HashMap<u64, Option<usize>>);

impl FingerprintIndex {
    fn of(fingerprints: impl Iterator<Item = (u64, usize)>) -> Self {
        let mut holders = HashMap::new();
        for (fingerprint, index) in fingerprints {
            holders.entry(fingerprint).and_modify(|holder| *holder = None).or_insert(Some(index));
        }
        Self(holders)
    }

    fn of_members(items: &[Node], is_wanted: impl Fn(usize) -> bool) -> Self {
        let wanted = (0..items.len()).filter(|&index| is_wanted(index));
        Self::of(wanted.flat_map(|index| fingerprints_of_members(items[index]).zip(repeat(index))))
    }

    fn only(&self, fingerprint: u64) -> Option<usize> {
        *self.0.get(&fingerprint)?
    }

    /// The indexed items that share the most members with `item`. Only members that are unique to
    /// one indexed item count.
    fn most_alike(&self, item: Node) -> Vec<usize> {
        let mut shared = BTreeMap::<usize, usize>::new();
        for holder in fingerprints_of_members(item).filter_map(|member| self.only(member)) {
            *shared.entry(holder).or_default() += 1;
        }
        let most = shared.values().copied().max();
        shared.into_iter().filter(|(_, count)| Some(*count) == most).map(|(at, _)| at).collect()
    }
}

/// A hash that is equal for nodes that are the same by [`Node::is_same_as`].
fn fingerprint(node: Node) -> u64 {
    match node.kind() {
        Kind::Object => fingerprints_of_members(node).fold(0, u64::wrapping_add),
        Kind::Array => node.items().fold(1, |so_far, item| hash((so_far, fingerprint(item)))),
        Kind::String => hash(node.as_str()),
        Kind::Null | Kind::Bool | Kind::Number => hash(node.text()),
    }
}

/// The items of a list count as members that are named by their places, as in a tuple.
fn fingerprints_of_members(node: Node) -> impl Iterator<Item = u64> {
    let members = node.members().map(|(name, value)| hash((name, fingerprint(value))));
    members.chain(node.items().enumerate().map(|(at, item)| hash((at, fingerprint(item)))))
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::Document;

    fn compare<T>(a: &str, b: &str, how: fn(&[Node], &[Node]) -> T) -> T {
        let (a, b) = (Document::parse(a), Document::parse(b));
        how(&a.root().items().collect::<Vec<_>>(), &b.root().items().collect::<Vec<_>>())
    }

    #[test]
    fn items_are_followed_when_they_are_moved_dropped_or_edited() {
        let old = r#"[{"id":1,"n":1},{"id":2,"n":2}]"#;
        let cases = [
            (r#"[{"n":2, "id":2},{"id":1,"n":1}]"#, vec![Some(1), Some(0)]),
            (r#"[{"id":2,"n":2}]"#, vec![Some(1)]),
            (r#"[{"id":2,"n":7},{"id":1,"n":8}]"#, vec![Some(1), Some(0)]),
            (r#"[{"id":1,"n":2},{"id":2,"n":3}]"#, vec![Some(0), Some(1)]),
            (r#"[{"id":5},{"id":1,"n":1},{"id":2,"n":2}]"#, vec![None, Some(0), Some(1)]),
        ];
        for (new, expected) in cases {
            assert_eq!(compare(old, new, origins), expected, "{new}");
        }
    }

    #[test]
    fn a_structure_has_keys_and_lengths_and_no_order() {
        let list = Document::parse(r#"[{"a":[1,2]},{"b":1}]"#);
        let is_like = |text| has_same_structure(list.root(), Document::parse(text).root());
        assert!(is_like(r#"[{"b":"x"},{"a":[3,4]}]"#));
        assert!(!is_like(r#"[{"a":[1,2]},{"c":1}]"#) && !is_like(r#"[{"a":[1]},{"b":1}]"#));
    }

    #[test]
    fn one_of_two_equal_items_is_neither() {
        assert_eq!(compare(r#"["*","*"]"#, r#"["*"]"#, origins), [None]);
    }

    #[test]
    fn converted_items_are_recognized_unless_they_may_have_been_sorted() {
        let sent = r#"[{"id":2,"eur":5},{"id":1,"eur":6}]"#;
        assert!(compare(sent, r#"[{"id":2,"eur":500,"x":0},{"id":1,"eur":600}]"#, keeps_order));
        assert!(!compare(sent, r#"[{"id":1,"eur":600},{"id":2,"eur":500}]"#, keeps_order));
        assert!(!compare(r#"["A","B"]"#, r#"["a","b"]"#, keeps_order));
    }
}
