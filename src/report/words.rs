//! Values, ids and durations in a few words.

use serde_json::Value;

use crate::protocol::Json;
use crate::visible::visible;

/// JSON on one line, spaced alike however it was written. It is not yet visible text.
pub fn one_line(json: &Json) -> String {
    crate::json::parse(json.text()).map_or_else(|_| json.text().to_owned(), |v| v.to_string())
}

/// An object as `name=value name=value`. It is not yet visible text.
pub fn pairs(json: &Json) -> String {
    match crate::json::parse(json.text()) {
        Ok(Value::Object(fields)) => fields
            .iter()
            .map(|(name, value)| format!("{name}={value}"))
            .collect::<Vec<_>>()
            .join(" "),
        _ => one_line(json),
    }
}

/// A variant's name, as the wire spells it.
pub fn spelling(variant: &impl serde::Serialize) -> String {
    Json::of(variant).text().trim_matches('"').to_owned()
}

/// The end of an id, which is its random part. Commands take it for the whole.
pub fn short_id(id: &str) -> String {
    visible(&id[id.floor_char_boundary(id.len().saturating_sub(8))..])
}

/// A duration in its two largest units.
pub fn span(seconds: f64) -> String {
    let whole = seconds as u64;
    match seconds {
        ..0.01 => format!("{:.2} ms", seconds * 1e3),
        ..1.0 => format!("{:.0} ms", seconds * 1e3),
        ..10.0 => format!("{seconds:.1} s"),
        ..60.0 => format!("{whole} s"),
        ..3600.0 => format!("{} min {} s", whole / 60, whole % 60),
        ..86_400.0 => format!("{} h {} min", whole / 3600, whole / 60 % 60),
        _ => format!("{} d {} h", whole / 86_400, whole / 3600 % 24),
    }
}
