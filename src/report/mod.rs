//! The ledger in words and in files, the same for the command line and the browser.

mod export;
mod outcomes;
mod pages;
mod steps;
mod words;

pub use self::export::{ExportFormat, json_line};
pub use self::outcomes::{OUTCOMES, parse_outcome};
pub use self::pages::Pages;
pub use self::steps::{describe, epilogue, error_details, error_message};
pub use self::words::{one_line, pairs, short_id, span, spelling};
