//! Collects what is wrong with a file: each problem once, and a bounded number of them.

use std::ops::Range;

use indexmap::IndexSet;

use crate::diagnostic::{Diagnostic, Severity};
use crate::suggest;

/// The key under `[limits]` that bounds a file, its aliases and its placeholders.
pub const SIZE_LIMIT: &str = "agents_file_bytes";
/// Errors and warnings each have this limit, so that a flood of warnings hides no error.
const MOST_PROBLEMS: usize = 1000;
/// Only this many "did you mean" are looked for, because each compares with every known name.
const MOST_SUGGESTIONS: usize = 100;
const LONGEST_QUOTE: usize = 80;

pub struct Problems<'a> {
    /// The file's text.
    pub source: &'a str,
    pub max_bytes: usize,
    /// A set, because what is under an anchor is read again for each alias.
    errors: IndexSet<Diagnostic>,
    warnings: IndexSet<Diagnostic>,
    suggestions_sought: usize,
    too_large: bool,
}

impl<'a> Problems<'a> {
    pub fn new(source: &'a str, max_bytes: usize) -> Self {
        Self {
            source,
            max_bytes,
            errors: IndexSet::new(),
            warnings: IndexSet::new(),
            suggestions_sought: 0,
            too_large: false,
        }
    }

    pub fn add(&mut self, problem: Diagnostic) {
        let found = match problem.severity {
            Severity::Error => &mut self.errors,
            Severity::Warning => &mut self.warnings,
        };
        if found.len() < MOST_PROBLEMS {
            found.insert(problem);
        } else if found.len() == MOST_PROBLEMS {
            let message = format!("more than {MOST_PROBLEMS} problems; the rest are not shown");
            found.insert(Diagnostic { message, help: None, replacement: None, ..problem });
        }
    }

    /// False once further warnings would be dropped, so that callers can skip building their text.
    pub fn takes_warnings(&self) -> bool {
        self.warnings.len() <= MOST_PROBLEMS
    }

    /// The known name that `wrong` most likely misspells.
    pub fn closest<'k>(
        &mut self,
        wrong: &str,
        known: impl IntoIterator<Item = &'k str>,
    ) -> Option<&'k str> {
        if self.suggestions_sought == MOST_SUGGESTIONS {
            return None;
        }
        self.suggestions_sought += 1;
        suggest::best(wrong, known)
    }

    /// Reports that `what` is past the size limit. Only the first such report is kept.
    pub fn add_too_large(&mut self, what: &str, span: Range<usize>) {
        if self.too_large {
            return;
        }
        self.too_large = true;
        let message = format!("{what} is larger than the limit of {} bytes", self.max_bytes);
        let help = format!("the limit is '{SIZE_LIMIT}', under [limits] in sidecall.toml");
        self.add(Diagnostic::error(message).at(span).help(help));
    }

    pub fn is_too_large(&self) -> bool {
        self.too_large
    }

    pub fn into_sorted(self) -> Vec<Diagnostic> {
        let mut all: Vec<_> = self.errors.into_iter().chain(self.warnings).collect();
        all.sort_by_key(|problem| problem.span.as_ref().map(|span| span.start));
        all
    }
}

/// Text from the file, fit for a message: in quotes, short, and with no control character.
pub fn quoted(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(LONGEST_QUOTE)];
    let more = if start.len() < text.len() { "..." } else { "" };
    format!("'{}{more}'", start.escape_debug())
}
