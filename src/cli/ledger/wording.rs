//! How the ledger's commands show outcomes and counts.

use anstyle::Style;

use crate::cli::output::{GREEN, RED, YELLOW};
use crate::store::outcome::is_error;

pub fn style_of(outcome: &str) -> Style {
    match outcome {
        "ok" => GREEN,
        _ if is_error(outcome) => RED,
        _ => YELLOW,
    }
}

pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
