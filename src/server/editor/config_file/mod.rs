//! What can stand at a place in a sidecall.toml.

mod expression;
mod keys;
mod names;
mod values;

use self::names::Names;
use super::document::Document;
use super::place::Place;
use super::tools::LoadedTools;
use crate::config::outline::{Outline, Position};

pub fn place_at(document: &Document, offset: usize, tools: &LoadedTools) -> Option<Place> {
    let outline = Outline::read(&document.text, Some(offset));
    let (node, position) = outline.cursor()?;
    let names = Names::new(outline.root(), tools);
    match position {
        Position::Key(word, form) => Some(keys::place(&document.text, node, word, *form, &names)),
        Position::Value(word) => values::place(document, node, word, offset, &names),
    }
}
