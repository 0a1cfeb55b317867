//! What can be written at the cursor in a sidecall.toml.

mod expression;
mod keys;
mod names;
mod values;

use self::names::KnownNames;
use super::document::OpenDocument;
use super::target::CursorTarget;
use super::tools::LoadedTools;
use crate::config::outline::{TomlOutline, TomlPosition};

pub fn target_at(
    document: &OpenDocument,
    offset: usize,
    tools: &LoadedTools,
) -> Option<CursorTarget> {
    let outline = TomlOutline::read(&document.text, Some(offset));
    let (node, position) = outline.cursor()?;
    let names = KnownNames::new(outline.root(), tools);
    match position {
        TomlPosition::Key(word, form) => {
            Some(keys::target(&document.text, node, word, *form, &names))
        }
        TomlPosition::Value(word) => values::target(document, node, word, offset, &names),
    }
}
