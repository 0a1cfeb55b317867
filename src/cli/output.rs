//! Printing. Colour follows `NO_COLOR` and pipes, and a closed pipe is no panic.

use std::fmt::Display;
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use serde::Serialize;

use super::terminal::visible;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default().bold();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();

/// Whether a command prints for people or, with `--json`, for programs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OutputFormat {
    Text,
    Json,
}

/// Prints to stdout. False if nobody reads it any more.
pub fn line(text: impl Display) -> bool {
    writeln!(anstream::stdout(), "{text}").is_ok()
}

/// Prints to stderr.
pub fn note(text: impl Display) {
    _ = writeln!(anstream::stderr(), "{text}");
}

/// Prints one line of JSON to stdout. False if nobody reads it any more.
pub fn json(value: &impl Serialize) -> bool {
    let text = serde_json::to_string(value).unwrap_or_default().replace(['\n', '\r'], "");
    writeln!(io::stdout(), "{text}").is_ok()
}

/// A number and its noun, such as "1 call" or "2 calls".
pub fn counted(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Somebody else's text of several lines, made safe for a terminal.
pub fn visible_lines(text: &str) -> String {
    text.lines().map(visible).collect::<Vec<_>>().join("\n")
}
