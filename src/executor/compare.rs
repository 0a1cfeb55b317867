//! Comparing and combining the forms of a call's arguments, for an edit of them.

use crate::json::{self, Document, Kind, Merge, Node, Rewrite, Shapes};
use crate::protocol::Json;
use crate::sys;
use crate::tools::MASK;

/// An argument that holds a mask which stands for nothing, because it was edited.
pub fn argument_with_new_mask(changed: &Json, sent: &Json) -> Option<String> {
    let (changed, sent) = (Document::parse(changed.text()), Document::parse(sent.text()));
    let mut sent = sent.root().lookup();
    let mut with_masks = changed.root().members().filter(|(_, value)| value.text().contains(MASK));
    let found =
        with_masks.find(|(name, value)| sent.get(name).is_none_or(|sent| !sent.is_same_as(*value)));
    found.map(|(name, _)| name.into_owned())
}

pub async fn merge(merge: Merge<&Json>, shapes: Shapes) -> Json {
    let values = [merge.old, merge.new, merge.where_same, merge.where_changed].map(Json::clone);
    let bytes = values.iter().map(|json| json.text().len()).max().unwrap_or(0);
    sys::compute(bytes, move || {
        let [old, new, where_same, where_changed] = &values;
        Merge { old, new, where_same, where_changed }.apply(shapes)
    })
    .await
}

pub async fn is_same(a: &Json, b: &Json) -> bool {
    let (a, b) = (a.clone(), b.clone());
    sys::compute(a.text().len().max(b.text().len()), move || {
        Document::parse(a.text()).root().is_same_as(Document::parse(b.text()).root())
    })
    .await
}

/// `written`, without the defaults that stand beside a key which the owner has renamed. That key
/// may be another name for one of them, which the default would then undo.
pub fn without_defaults_beside_aliases(written: &Json, sent: &Json, seen: &Json) -> Json {
    let documents = [written, sent, seen].map(|json| Document::parse(json.text()));
    let nodes = documents.each_ref().map(Document::root);
    let mut rewrite = Rewrite::of(nodes[0]);
    drop_defaults(nodes, &mut rewrite);
    rewrite.finish().unwrap_or_else(|| written.clone())
}

fn drop_defaults<'a>([written, sent, seen]: [Node<'a>; 3], rewrite: &mut Rewrite<'a>) {
    for ((written, sent), seen) in written.items().zip(sent.items()).zip(seen.items()) {
        drop_defaults([written, sent, seen], rewrite);
    }
    let (mut in_sent, mut in_seen) = (sent.lookup(), seen.lookup());
    let mut is_renamed = |name: &str| in_seen.get(name).is_none() && in_sent.get(name).is_some();
    if seen.kind() == Kind::Object && written.members().any(|(name, _)| is_renamed(&name)) {
        if let Some(kept) = json::retain(written, |name| in_sent.get(name).is_some()) {
            rewrite.replace(written, kept.text());
        }
        return;
    }
    for (name, written) in written.members() {
        if let (Some(sent), Some(seen)) = (in_sent.get(&name), in_seen.get(&name)) {
            drop_defaults([written, sent, seen], rewrite);
        }
    }
}

/// `converted`, but as `written` wherever a text became a list or an object. Such a value does not
/// fit the schema, so it cannot be converted again.
pub fn with_parsed_texts_as_written(written: &Json, converted: &Json) -> Json {
    let documents = [written, converted].map(|json| Document::parse(json.text()));
    let [written, root] = documents.each_ref().map(Document::root);
    let mut rewrite = Rewrite::of(root);
    restore_texts(written, root, &mut rewrite);
    rewrite.finish().unwrap_or_else(|| converted.clone())
}

fn restore_texts<'a>(written: Node, converted: Node<'a>, rewrite: &mut Rewrite<'a>) {
    if written.kind() == Kind::String && converted.has_parts() {
        return rewrite.replace(converted, written.text());
    }
    let mut written = written.lookup();
    for (name, converted) in converted.members() {
        if let Some(written) = written.get(&name) {
            restore_texts(written, converted, rewrite);
        }
    }
}

/// An edit as it was `written`, converted `once`, and converted `twice`. This gives the second, but
/// as written wherever converting does not come to rest: a value in cents must not be taken for
/// euros. The error names an argument in which the two cannot be told apart.
pub fn as_written_where_unstable(
    written: &Json,
    once: &Json,
    twice: &Json,
) -> Result<Json, String> {
    let documents = [written, once, twice].map(|json| Document::parse(json.text()));
    let [written, converted, twice] = documents.each_ref().map(Document::root);
    let mut rewrite = Rewrite::of(converted);
    restore_members(written, converted, twice, &mut rewrite)?;
    Ok(rewrite.finish().unwrap_or_else(|| once.clone()))
}

fn restore_members<'a>(
    written: Node,
    once: Node<'a>,
    twice: Node,
    rewrite: &mut Rewrite<'a>,
) -> Result<(), String> {
    let mut in_once = once.lookup();
    let has_renamed_key = written.members().any(|(name, _)| in_once.get(&name).is_none());
    let (mut in_written, mut in_twice) = (written.lookup(), twice.lookup());
    for (name, once) in once.members() {
        let is_restored = match (in_written.get(&name), in_twice.get(&name)) {
            (_, Some(twice)) if twice.is_same_as(once) => true,
            (Some(written), Some(twice)) => restore(written, once, twice, rewrite),
            // Nobody wrote a default, so it has been converted as it always is.
            (None, Some(_)) => !has_renamed_key,
            (_, None) => false,
        };
        if !is_restored {
            return Err(name.into_owned());
        }
    }
    Ok(())
}

/// False if what was written has another shape than the tool's types give it.
fn restore<'a>(written: Node, once: Node<'a>, twice: Node, rewrite: &mut Rewrite<'a>) -> bool {
    if written.kind() != once.kind() {
        return false;
    }
    if once.kind() == Kind::Object {
        return restore_members(written, once, twice, rewrite).is_ok();
    }
    // A list is taken whole, as its items may have been reordered.
    rewrite.replace(once, written.text());
    json::has_same_structure(written, once)
}
