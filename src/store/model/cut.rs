//! Cutting values that are too large for the ledger. A `$cut` mark stands in place of what was
//! removed.

use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::json;
use serde_json::value::RawValue;

use super::event::Event;
use crate::json::{Document, Node};
use crate::protocol::{Context, Json};

/// The smallest limit that is applied, which leaves room for the mark itself.
const MIN_BYTES: usize = 128;

/// The events as a JSON array, with each value cut to about `max` bytes.
pub fn encode(events: &mut [Event], max: usize) -> String {
    let max = max.max(MIN_BYTES);
    for event in events.iter_mut() {
        cut_event(event, max);
    }
    let text = to_text(events);
    if text.len() <= max {
        return text;
    }
    // A context's size is known only once it is serialized. Contexts are nearly always small, so
    // they are measured only when the whole is too large.
    let mut changed = false;
    for event in events.iter_mut() {
        if let Event::Received { context, .. } = event
            && let Some(short) = shortened(Json::of(context).text(), max)
        {
            *context = Arc::new(serde_json::from_str::<Context>(short.text()).unwrap_or_default());
            changed = true;
        }
    }
    if changed { to_text(events) } else { text }
}

/// A quick test: if this is false, nothing in the value was cut.
pub fn may_have_mark(value: &Json) -> bool {
    value.text().contains(r#""$cut""#)
}

/// Whether the value, or one of its members, has been replaced by a mark.
pub fn was_cut(value: &Json) -> bool {
    if !may_have_mark(value) {
        return false;
    }
    let document = Document::parse(value.text());
    is_mark(document.root()) || document.root().members().any(|(_, member)| is_mark(member))
}

pub fn is_mark(node: Node) -> bool {
    let first = node.members().next();
    first.is_some_and(|(name, cut)| name == "$cut" && cut.get("bytes").is_some())
}

fn to_text(events: &[Event]) -> String {
    let mut text = Vec::with_capacity(256);
    serde_json::to_writer(&mut text, events).expect("events have only strings as keys");
    String::from_utf8(text).expect("JSON is UTF-8")
}

fn cut_event(event: &mut Event, max: usize) {
    match event {
        Event::Received { tool, call_id, arguments, sent, parent, .. } => {
            // No invocation has so long an id.
            parent.take_if(|parent| parent.len() > MIN_BYTES);
            cut_texts([Some(tool), Some(call_id)], max);
            cut_values([Some(arguments), sent.as_mut()], max);
        }
        Event::Ruled { rule, reason, .. } => cut_texts([rule.as_mut(), reason.as_mut()], max),
        Event::Asked { reason, .. } => cut_texts([reason.as_mut()], max),
        Event::Approval { by, reason, arguments, .. } => {
            cut_texts([by.as_mut(), reason.as_mut()], max);
            cut_values([arguments.as_mut()], max);
        }
        Event::Rewritten { arguments } => cut_values([Some(arguments)], max),
        Event::AttemptFailed { error, .. } => cut_values([Some(error)], max),
        Event::Finished { value: Some(value), text, error: None, .. } => {
            cut_values([Some(value), text.as_mut()], max);
        }
        Event::Finished { value, error, .. } | Event::Late { value, error } => {
            cut_values([value.as_mut(), error.as_mut()], max);
        }
        Event::Replaced { error } => cut_values([error.as_mut()], max),
        Event::Started { .. } | Event::Repeats { .. } | Event::HostsRefused { .. } => {}
    }
}

fn cut_texts<'a>(texts: impl IntoIterator<Item = Option<&'a mut String>>, max: usize) {
    for text in texts.into_iter().flatten() {
        if text.len() > max {
            let start = &text[..text.floor_char_boundary(max)];
            *text = format!("{start}… (cut from {} bytes)", text.len());
        }
    }
}

fn cut_values<'a>(values: impl IntoIterator<Item = Option<&'a mut Json>>, max: usize) {
    for value in values.into_iter().flatten() {
        if let Some(short) = shortened(value.text(), max) {
            *value = short;
        }
    }
}

/// The JSON `text` cut to `max` bytes, or `None` if it fits already. An object keeps its small
/// members, because the path beside a file's huge content is what an auditor wants to see.
fn shortened(text: &str, max: usize) -> Option<Json> {
    if text.len() <= max {
        return None;
    }
    Some(without_large_members(text, max).unwrap_or_else(|| mark(text, max)))
}

fn without_large_members(text: &str, max: usize) -> Option<Json> {
    // Counting first keeps an object with a million members from being taken apart in vain.
    if !text.starts_with('{')
        || memchr::memmem::find_iter(text.as_bytes(), b"\":").nth(max).is_some()
    {
        return None;
    }
    let members: IndexMap<String, &RawValue> = serde_json::from_str(text).ok()?;
    let share = (max / 2 / members.len().max(1)).max(MIN_BYTES);
    let members: IndexMap<_, _> = members
        .into_iter()
        .map(|(key, value)| {
            (key, if value.get().len() > share { mark(value.get(), share) } else { value.into() })
        })
        .collect();
    let short = Json::of(&members);
    (short.text().len() <= max).then_some(short)
}

fn mark(text: &str, max: usize) -> Json {
    // Quoting can double the length of JSON text.
    let start = &text[..text.floor_char_boundary((max - MIN_BYTES / 2) / 2)];
    Json::of(&json!({ "$cut": { "bytes": text.len(), "start": start } }))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;

    #[test]
    fn small_members_survive_beside_a_large_one() {
        let text = json!({ "content": "é".repeat(5000), "path": "/a" }).to_string();
        let short: Value = serde_json::from_str(shortened(&text, 1000).unwrap().text()).unwrap();
        assert_eq!(short["path"], "/a");
        assert_eq!(short["content"]["$cut"]["bytes"], 10_002);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn what_is_cut_fits_and_is_marked(
            members in prop::collection::btree_map("[a-z]{1,9}", "[\"\\\\é\n😀a]{0,300}", 0..9),
            max in MIN_BYTES..900,
        ) {
            let text = json!(members).to_string();
            match shortened(&text, max) {
                None => prop_assert!(text.len() <= max),
                Some(short) => {
                    prop_assert!(short.text().len() <= max && short.text().contains("$cut"));
                }
            }
        }
    }
}
