//! What holds for any JSON text.

use serde_json::Value;

use super::without_lone_surrogates;
use super::{Digits, Document, Kind, Merge, Node, Shapes, count_values, nests_deeper_than, parse};
use crate::protocol::Json;

/// Reading a text in place gives what serde_json's tree has, and refuses what that refuses.
pub fn json(text: &str) {
    let repaired = without_lone_surrogates(text);
    if serde_json::from_str::<serde::de::IgnoredAny>(text).is_err() {
        return;
    }
    let Ok(value) = parse(text) else {
        assert!(Document::parse_strictly(text).is_err());
        return;
    };
    assert_eq!(repaired, text);
    let document = Document::parse_strictly(text).unwrap();
    let (values, depth) = compare(document.root(), &value);
    assert_eq!(count_values(text), values);
    assert!(!nests_deeper_than(depth, text));
    assert!(depth == 0 || nests_deeper_than(depth - 1, text));
    if let Value::Array(items) = value
        && let [old, new, sent] = &items[..]
    {
        merge(&Json::of(old), &Json::of(new), &Json::of(sent));
    }
}

/// An edit of the very value that was shown gives the edited value, and that of any other is JSON.
fn merge(old: &Json, new: &Json, sent: &Json) {
    for shapes in [Shapes::Match, Shapes::MayDiffer] {
        let merged = |where_same| Merge { old, new, where_same, where_changed: new }.apply(shapes);
        let (edited, wanted) = (merged(old), Document::parse(new.text()));
        assert!(Document::parse_strictly(edited.text()).unwrap().root().is_same_as(wanted.root()));
        parse(merged(sent).text()).unwrap();
    }
}

/// Asserts that the two are equal. Gives the number of values in them, and how deep they nest.
fn compare(node: Node, value: &Value) -> (usize, usize) {
    let parts: Vec<_> = match value {
        Value::Array(items) => {
            assert_eq!((node.kind(), node.len()), (Kind::Array, items.len()));
            node.items().zip(items).map(|(node, item)| compare(node, item)).collect()
        }
        Value::Object(members) => {
            assert_eq!((node.kind(), node.len()), (Kind::Object, members.len()));
            members.iter().map(|(key, member)| compare(node.get(key).unwrap(), member)).collect()
        }
        Value::Number(number) => {
            assert_eq!(Digits::of(node.text()), Digits::of(number.as_str()));
            return (1, 0);
        }
        Value::Null | Value::Bool(_) | Value::String(_) => {
            assert_eq!(node.as_str().as_deref(), value.as_str());
            assert_eq!(node.as_bool(), value.as_bool());
            return (1, 0);
        }
    };
    let values: usize = parts.iter().map(|(values, _)| values).sum();
    let depth = parts.iter().map(|(_, depth)| *depth).max().unwrap_or(0);
    (values + 1, depth + 1)
}
