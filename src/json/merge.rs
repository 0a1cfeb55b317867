//! A three-way merge: applying the difference between two JSON values to other forms of them. An
//! approver edits arguments as they were shown, and the edit must reach the arguments as they were
//! sent.

use super::document::{Document, Kind, Node};
use super::pairing::{keeps_order, origins};
use super::rewrite::{push_key, push_separator};
use crate::protocol::Json;

/// A longer list is replaced as a whole, because pairing its items takes memory for each.
const LONGEST_LIST_BYTES: usize = 1 << 20;

/// Whether `where_same` has the same keys and indexes as `old`, and `where_changed` as `new`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shapes {
    Match,
    /// Lists may have been reordered, and keys renamed. A list or an object for which that cannot
    /// be ruled out is replaced as a whole.
    MayDiffer,
}

/// The four inputs of a merge. Objects are matched by key, and the items of lists by their
/// contents.
#[derive(Clone, Copy)]
pub struct Merge<T> {
    pub old: T,
    pub new: T,
    /// Supplies the result's parts in which `old` and `new` are the same.
    pub where_same: T,
    /// Supplies the result's parts in which `old` and `new` differ.
    pub where_changed: T,
}

impl Merge<&Json> {
    pub fn apply(self, shapes: Shapes) -> Json {
        let old = Document::parse(self.old.text());
        let new = Document::parse(self.new.text());
        if old.root().is_same_as(new.root()) {
            return self.where_same.clone();
        }
        // Callers often pass one value twice, and its index can be several times its size.
        let (mut same, mut changed) = (None, None);
        let nodes = Merge {
            old: old.root(),
            new: new.root(),
            where_same: root_of(self.where_same, [&old, &new], &mut same),
            where_changed: root_of(self.where_changed, [&old, &new], &mut changed),
        };
        let mut text = String::new();
        nodes.write(shapes, &mut text);
        Json::from_text(text)
    }
}

/// The root of `json`, from one of the `indexed` documents if that has the same text. Otherwise
/// `json` is indexed into `storage`.
fn root_of<'a, 'text>(
    json: &'text Json,
    indexed: [&'a Document<'text>; 2],
    storage: &'a mut Option<Document<'text>>,
) -> Node<'a> {
    match indexed.into_iter().find(|document| document.root().text() == json.text()) {
        Some(document) => document.root(),
        None => storage.insert(Document::parse(json.text())).root(),
    }
}

impl Merge<Node<'_>> {
    fn write(self, shapes: Shapes, text: &mut String) {
        let others = [self.old, self.new, self.where_same];
        let all_are = |kind| {
            self.where_changed.kind() == kind && others.iter().all(|node| node.kind() == kind)
        };
        if self.old.is_same_as(self.new) {
            text.push_str(self.where_same.text());
        } else if all_are(Kind::Object) && (shapes == Shapes::Match || self.has_no_renamed_key()) {
            self.write_object(shapes, text);
        } else if all_are(Kind::Array) && self.has_short_lists() {
            self.write_array(shapes, text);
        } else {
            text.push_str(self.where_changed.text());
        }
    }

    fn has_no_renamed_key(self) -> bool {
        let mut old = self.old.lookup();
        self.where_same.members().all(|(name, _)| old.get(&name).is_some())
    }

    fn has_short_lists(self) -> bool {
        let lists = [self.old, self.new, self.where_same, self.where_changed];
        lists.iter().all(|list| list.text().len() <= LONGEST_LIST_BYTES)
    }

    fn write_array(self, shapes: Shapes, text: &mut String) {
        let [old, new, same, changed] = [self.old, self.new, self.where_same, self.where_changed]
            .map(|list| list.items().collect::<Vec<_>>());
        let has_the_same_places = match shapes {
            Shapes::Match => old.len() == same.len() && new.len() == changed.len(),
            Shapes::MayDiffer => keeps_order(&same, &old) && keeps_order(&new, &changed),
        };
        if !has_the_same_places {
            return text.push_str(self.where_changed.text());
        }
        text.push('[');
        for ((origin, new), where_changed) in origins(&old, &new).into_iter().zip(new).zip(changed)
        {
            push_separator(text);
            match origin {
                Some(at) => Merge { old: old[at], new, where_same: same[at], where_changed }
                    .write(shapes, text),
                None => text.push_str(where_changed.text()),
            }
        }
        text.push(']');
    }

    fn write_object(self, shapes: Shapes, text: &mut String) {
        let (mut old, mut new) = (self.old.lookup(), self.new.lookup());
        let (mut same, mut changed) = (self.where_same.lookup(), self.where_changed.lookup());
        let in_changed = (self.where_changed.members())
            .map(|(name, value)| (same.get(&name), Some(value), name));
        let in_same_alone = (self.where_same.members())
            .filter(|(name, _)| changed.get(name).is_none())
            .map(|(name, value)| (Some(value), None, name));
        text.push('{');
        for (where_same, where_changed, name) in in_changed.chain(in_same_alone) {
            let whole = match (old.get(&name), new.get(&name), where_same, where_changed) {
                (Some(old), Some(new), Some(where_same), Some(where_changed)) => {
                    push_separator(text);
                    push_key(text, &name);
                    Merge { old, new, where_same, where_changed }.write(shapes, text);
                    continue;
                }
                (Some(old), Some(new), ..) if old.is_same_as(new) => where_same,
                (None, None, ..) => where_same.or(where_changed),
                _ => where_changed,
            };
            if let Some(value) = whole {
                push_separator(text);
                push_key(text, &name);
                text.push_str(value.text());
            }
        }
        text.push('}');
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What was `sent`, with the changes from `shown` to `edited` put in.
    fn check(sent: &str, shown: &str, edited: &str, expected: &str) {
        let [sent, old, new] = [sent, shown, edited].map(|text| Json::from_text(text.into()));
        let merged = Merge { old: &old, new: &new, where_same: &sent, where_changed: &new };
        assert_eq!(merged.apply(Shapes::Match).text(), expected);
    }

    #[test]
    fn what_is_unchanged_keeps_its_first_form_at_any_depth() {
        check(
            r#"{"o":{"eur":5,"memo":""},"l":["A","B"]}"#,
            r#"{"o":{"eur":500,"memo":""},"l":["a","b"]}"#,
            r#"{"l":["a","c"],"o":{"memo":"x","eur":500}}"#,
            r#"{"l":["A","c"],"o":{"memo":"x","eur":5}}"#,
        );
    }

    #[test]
    fn defaults_stay_unsaid_and_what_was_left_out_is_gone() {
        check(r#"{"a":1,"b":2}"#, r#"{"a":1,"b":2,"c":3}"#, r#"{"a":1,"c":3}"#, r#"{"a":1}"#);
    }

    #[test]
    fn what_may_be_reordered_or_renamed_changes_as_a_whole() {
        let texts = [
            r#"{"set":["z","a"],"map":{"K":1,"l":2},"n":"1"}"#,
            r#"{"set":["a","z"],"map":{"k":1,"l":2},"n":1}"#,
            r#"{"set":["a","b"],"map":{"l":2},"n":1}"#,
        ];
        let [sent, old, new] = texts.map(|text| Json::from_text(text.into()));
        let merged = Merge { old: &old, new: &new, where_same: &sent, where_changed: &new };
        assert_eq!(
            merged.apply(Shapes::MayDiffer).text(),
            r#"{"set":["a","b"],"map":{"l":2},"n":"1"}"#
        );
    }

    #[test]
    fn an_item_that_has_moved_keeps_its_first_form() {
        check(r#"{"l":["A","B"]}"#, r#"{"l":["a","b"]}"#, r#"{"l":["b"]}"#, r#"{"l":["B"]}"#);
    }
}
