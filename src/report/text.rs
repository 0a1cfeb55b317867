//! Short texts for values, ids and durations.

use serde_json::Value;

use crate::protocol::Json;
use crate::store::SHORT_ID_LEN;
use crate::visible::visible;

/// JSON on one line, with the same spacing however it was written. The caller must still escape it
/// for its terminal or page.
pub fn one_line(json: &Json) -> String {
    crate::json::parse(json.text()).map_or_else(|_| json.text().to_owned(), |v| v.to_string())
}

/// An object as `name=value name=value`. The caller must still escape it for its terminal or page.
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

/// The end of an id, which is its random part. Commands accept it for the whole id.
pub fn short_id(id: &str) -> String {
    visible(&id[id.floor_char_boundary(id.len().saturating_sub(SHORT_ID_LEN))..])
}

/// A duration in its two largest units.
pub fn format_duration(seconds: f64) -> String {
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
