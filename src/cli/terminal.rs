//! Text for a terminal. What a model or a tool wrote is shown, never obeyed, and never cut
//! without a mark.

use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use crate::protocol::{Json, Time};
use crate::visible::wrapped;
pub use crate::visible::{padded, visible, visible_json};

/// Visible text in at most `columns`, ending in `…` if some is left out.
pub fn clipped(text: &str, columns: usize) -> String {
    // Far more than can fit, unless it has no width; either way the mark follows.
    let head = &text[..text.floor_char_boundary(columns.saturating_mul(16))];
    let shown = visible(head);
    if head.len() == text.len() && shown.width() <= columns {
        return shown;
    }
    let first = wrapped(&shown, columns.saturating_sub(1)).first().copied().unwrap_or_default();
    format!("{first}…")
}

/// The width of a terminal; `None` for anything else.
pub fn columns(terminal: impl std::os::fd::AsFd) -> Option<usize> {
    let size = rustix::termios::tcgetwinsize(terminal).ok()?;
    Some(if size.ws_col == 0 { 80 } else { size.ws_col.into() })
}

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

pub fn time_left(until: Time) -> String {
    span(until.0.duration_since(jiff::Timestamp::now()).as_secs_f64().max(0.0))
}

/// In the user's time zone, to the second.
pub fn local_time(time: Time) -> String {
    time.0.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%F %T").to_string()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn clipped_text_fits_and_is_whole_or_marked(text in "[a日\x1b\u{301}]{0,40}", columns in 3..30usize) {
            let shown = clipped(&text, columns);
            prop_assert!(shown.width() <= columns);
            prop_assert!(shown == visible(&text) || shown.ends_with('…'));
        }
    }
}
