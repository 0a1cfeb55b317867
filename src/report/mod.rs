//! The ledger in words and in files, the same for the command line and the browser.

mod events;
mod export;
mod outcomes;
mod pages;
mod text;

pub use self::events::{describe, epilogue, error_details, error_message};
pub use self::export::{ExportFormat, json_line};
pub use self::outcomes::{OUTCOMES, parse_outcome};
pub use self::pages::Pages;
pub use self::text::{one_line, pairs, short_id, span};
pub use crate::store::wire_name as spelling;
