//! Text for a terminal: its width, times, and the helpers that make a model's or a tool's words
//! safe to show. Those spell out control characters, and mark each place where they cut.

use crate::protocol::Time;
pub use crate::report::{format_duration, one_line, pairs, short_id, wire_name};
pub use crate::visible::{clipped, padded, visible, visible_json};

/// The width of a terminal; `None` for anything else.
pub fn columns(terminal: impl std::os::fd::AsFd) -> Option<usize> {
    let size = rustix::termios::tcgetwinsize(terminal).ok()?;
    Some(if size.ws_col == 0 { 80 } else { size.ws_col.into() })
}

pub fn time_left(until: Time) -> String {
    format_duration(until.0.duration_since(jiff::Timestamp::now()).as_secs_f64().max(0.0))
}

/// In the user's time zone, to the second.
pub fn local_time(time: Time) -> String {
    time.0.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%F %T").to_string()
}
