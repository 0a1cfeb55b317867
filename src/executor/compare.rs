//! Comparing and combining the forms of a call's arguments when they are edited. The forms are what
//! was *sent*, what guards have *seen*, what the editor has *written*, and that *converted* by the
//! tool's owner.

use crate::json::{self, Document, Kind, Merge, Node, Rewrite, Shapes};
use crate::protocol::Json;
use crate::sys;
use crate::tools::MASK;

/// The name of an argument that was edited but still holds a mask, so that the mask stands for no
/// known secret.
pub fn argument_with_new_mask(changed: &Json, sent: &Json) -> Option<String> {
    let (changed, sent) = (Document::parse(changed.text()), Document::parse(sent.text()));
    let mut sent = sent.root().lookup();
    let mut with_masks = changed.root().members().filter(|(_, value)| value.text().contains(MASK));
    let found =
        with_masks.find(|(name, value)| sent.get(name).is_none_or(|sent| !sent.is_same_as(*value)));
    found.map(|(name, _)| name.into_owned())
}

/// [`Merge::apply`], on another thread if the values are large.
pub async fn merge(merge: Merge<&Json>, shapes: Shapes) -> Json {
    let values = [merge.old, merge.new, merge.where_same, merge.where_changed].map(Json::clone);
    let bytes = values.iter().map(|json| json.text().len()).max().unwrap_or(0);
    sys::compute(bytes, move || {
        let [old, new, where_same, where_changed] = &values;
        Merge { old, new, where_same, where_changed }.apply(shapes)
    })
    .await
}

/// [`Node::is_same_as`], on another thread if the values are large.
pub async fn is_same(a: &Json, b: &Json) -> bool {
    let (a, b) = (a.clone(), b.clone());
    sys::compute(a.text().len().max(b.text().len()), move || {
        Document::parse(a.text()).root().is_same_as(Document::parse(b.text()).root())
    })
    .await
}

/// Returns `written` without the defaults that stand beside a key which the owner has renamed. That
/// key may be an alias for one of those properties, and the default would then override it.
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

/// Returns `converted`, but as it was `written` wherever converting turned a string into a list or
/// an object. Such a value no longer fits the schema, so it could not be converted a second time.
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

/// Takes an edit as it was `written`, converted `once`, and converted `twice`. Returns `once`, but
/// as it was written wherever the second conversion changed a value again. The editor was shown
/// converted values, so an amount in cents must not be multiplied by 100 again. The error names an
/// argument whose written form cannot stand in for the converted one.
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
            // A default was not written by anybody, so its usual conversion is right.
            (None, Some(_)) => !has_renamed_key,
            (_, None) => false,
        };
        if !is_restored {
            return Err(name.into_owned());
        }
    }
    Ok(())
}

/// Puts `written` in the place of `once`. False if it has another shape than the tool's types give
/// it.
fn restore<'a>(written: Node, once: Node<'a>, twice: Node, rewrite: &mut Rewrite<'a>) -> bool {
    if written.kind() != once.kind() {
        return false;
    }
    if once.kind() == Kind::Object {
        return restore_members(written, once, twice, rewrite).is_ok();
    }
    // A list is replaced as a whole, because its items may have been reordered.
    rewrite.replace(once, written.text());
    json::has_same_structure(written, once)
}
