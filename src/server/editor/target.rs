//! What is at a cursor, and what could be written there. Completion, hover and go to definition are
//! three views of that.

use std::ops::Range;
use std::path::PathBuf;

use gen_lsp_types::CompletionItemKind;

use crate::protocol::Location;

pub struct CursorTarget {
    /// What a completion replaces.
    pub span: Range<usize>,
    /// The completions.
    pub offered: Vec<CursorChoice>,
    /// What the written word refers to. A glob may refer to many tools.
    pub referents: Vec<CursorChoice>,
}

/// A key, a value or a name.
#[derive(Clone)]
pub struct CursorChoice {
    pub name: String,
    pub kind: CompletionItemKind,
    /// What completion writes.
    pub new_text: String,
    pub detail: Option<String>,
    /// The documentation, in Markdown.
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

impl CursorTarget {
    /// Offers all `choices`. The word `written` refers to those that have it as their name.
    pub fn new(span: Range<usize>, written: &str, choices: Vec<CursorChoice>) -> Self {
        let referents = choices.iter().filter(|choice| choice.name == written).cloned().collect();
        Self { span, offered: choices, referents }
    }

    /// Has each completion write the text that `spell` gives for it, and drops those for which it
    /// gives `None`.
    #[must_use]
    pub fn with_spelling(self, spell: impl Fn(&CursorChoice) -> Option<String>) -> Self {
        let respell =
            |choice: CursorChoice| Some(CursorChoice { new_text: spell(&choice)?, ..choice });
        Self { offered: self.offered.into_iter().filter_map(respell).collect(), ..self }
    }
}

impl CursorChoice {
    pub fn new(name: &str, kind: CompletionItemKind) -> Self {
        Self {
            name: name.to_owned(),
            kind,
            new_text: name.to_owned(),
            detail: None,
            doc: None,
            definition: None,
        }
    }

    #[must_use]
    pub fn with_doc(self, doc: impl Into<String>) -> Self {
        Self { doc: Some(doc.into()), ..self }
    }

    #[must_use]
    pub fn defined_here(self, span: Range<usize>) -> Self {
        Self { definition: Some(Definition::Here(span)), ..self }
    }
}

/// Puts untrusted text in a code block, where a link or an image is only text.
pub fn fenced(paragraphs: &[&str]) -> String {
    let paragraphs: Vec<_> = paragraphs.iter().copied().filter(|it| !it.is_empty()).collect();
    let text = paragraphs.join("\n\n");
    let most_backticks = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(most_backticks.max(2) + 1);
    format!("{fence}text\n{text}\n{fence}")
}
