//! What could be written at a cursor, and what is. Completion, hover and go to definition are three
//! views of that.

use std::ops::Range;
use std::path::PathBuf;

use gen_lsp_types::CompletionItemKind;

use crate::protocol::Location;

pub struct Place {
    /// What a completion replaces.
    pub span: Range<usize>,
    pub offered: Vec<Choice>,
    /// What the written word stands for. A glob may stand for many.
    pub meant: Vec<Choice>,
}

/// A key, a value or a name.
#[derive(Clone)]
pub struct Choice {
    pub name: String,
    pub kind: CompletionItemKind,
    /// What completion writes.
    pub new_text: String,
    pub detail: Option<String>,
    /// In Markdown.
    pub doc: Option<String>,
    pub definition: Option<Definition>,
}

#[derive(Clone)]
pub enum Definition {
    /// In the document itself.
    Here(Range<usize>),
    File(PathBuf),
    Tool(Location),
    /// An argument, by its name, of the tool at that place.
    Argument(Location, String),
}

impl Place {
    /// Offers all `choices`, of which `written` means those that have it as their name.
    pub fn new(span: Range<usize>, written: &str, choices: Vec<Choice>) -> Self {
        let meant = choices.iter().filter(|choice| choice.name == written).cloned().collect();
        Self { span, offered: choices, meant }
    }

    /// Has each completion write what `spell` gives for it, and leaves out those with nothing.
    #[must_use]
    pub fn spelt(self, spell: impl Fn(&Choice) -> Option<String>) -> Self {
        let respell = |choice: Choice| Some(Choice { new_text: spell(&choice)?, ..choice });
        Self { offered: self.offered.into_iter().filter_map(respell).collect(), ..self }
    }
}

impl Choice {
    pub fn new(name: &str, kind: CompletionItemKind) -> Self {
        let (name, new_text) = (name.to_owned(), name.to_owned());
        Self { name, kind, new_text, detail: None, doc: None, definition: None }
    }

    #[must_use]
    pub fn explained(self, doc: impl Into<String>) -> Self {
        Self { doc: Some(doc.into()), ..self }
    }

    #[must_use]
    pub fn defined_here(self, span: Range<usize>) -> Self {
        Self { definition: Some(Definition::Here(span)), ..self }
    }
}

/// Words that may come from anywhere stand in a code block, where a link or an image is only text.
pub fn fenced(paragraphs: &[&str]) -> String {
    let paragraphs: Vec<_> = paragraphs.iter().copied().filter(|it| !it.is_empty()).collect();
    let text = paragraphs.join("\n\n");
    let most_backticks = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(most_backticks.max(2) + 1);
    format!("{fence}text\n{text}\n{fence}")
}
