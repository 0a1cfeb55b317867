//! The ledger in words and in files, the same for the command line and the browser.

mod events;
mod export;
mod outcomes;
mod pages;
mod text;

pub use self::events::{describe_event, error_details, error_message, unrecorded_status};
pub use self::export::{ExportFormat, json_line};
pub use self::outcomes::{OUTCOMES, parse_outcome};
pub use self::pages::Pages;
pub use self::text::{format_duration, one_line, pairs, short_id};
pub use crate::store::wire_name;
