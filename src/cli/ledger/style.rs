//! The colours of outcomes, in the ledger's commands.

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
