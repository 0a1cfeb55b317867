//! An open document's text, and LSP's positions in it, which count UTF-16 units.

use std::ops::Range;
use std::path::Path;

use gen_lsp_types as lsp;

use crate::agents;

/// The largest saved file that is read to find a tool or an argument in it.
const LARGEST_SAVED: usize = 8 << 20;

/// The files that the language server has something to say about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DocumentKind {
    Agents,
    Config,
    /// A file that defines tools. It is kept for its lenses, and is not checked.
    Tools,
}

impl DocumentKind {
    /// `None` for a file that is not sidecall's. Editors often send every YAML or TOML file.
    pub fn of(uri: &lsp::Uri, text: &str) -> Option<Self> {
        let name = uri.path().rsplit('/').next()?.to_lowercase();
        let has_agents = || {
            let mut lines = text.trim_start_matches('\u{feff}').split(['\n', '\r']);
            lines.any(|line| line.starts_with("roles:") || line.starts_with("agents:"))
        };
        match name.rsplit_once('.')? {
            (stem, "yaml" | "yml") if stem.contains("agents") || has_agents() => Some(Self::Agents),
            (stem, "toml") if stem.contains("sidecall") => Some(Self::Config),
            _ => None,
        }
    }
}

#[derive(Debug)]
pub struct OpenDocument {
    pub uri: lsp::Uri,
    pub kind: DocumentKind,
    pub version: i32,
    pub text: String,
    line_starts: Vec<usize>,
    /// The editor has sent a byte-order mark, which was removed from `text`.
    has_byte_order_mark: bool,
}

impl OpenDocument {
    pub fn new(uri: lsp::Uri, kind: DocumentKind, version: i32, mut text: String) -> Self {
        let has_byte_order_mark = text.starts_with('\u{feff}');
        if has_byte_order_mark {
            text.remove(0);
        }
        let bytes = text.as_bytes();
        let breaks = memchr::memchr2_iter(b'\n', b'\r', bytes)
            .filter(|&at| !bytes[at..].starts_with(b"\r\n"))
            .map(|at| at + 1);
        let line_starts = std::iter::once(0).chain(breaks).collect();
        Self { uri, kind, version, text, line_starts, has_byte_order_mark }
    }

    /// A position past the end of its line, or of the text, counts as that end.
    pub fn offset(&self, position: lsp::Position) -> usize {
        let Some(&start) = self.line_starts.get(position.line as usize) else {
            return self.text.len();
        };
        let mut units = self.hidden_units(position.line);
        for (at, letter) in self.text[start..].char_indices() {
            units += letter.len_utf16();
            if units > position.character as usize || letter == '\n' || letter == '\r' {
                return start + at;
            }
        }
        self.text.len()
    }

    pub fn range(&self, span: &Range<usize>) -> lsp::Range {
        lsp::Range { start: self.position(span.start), end: self.position(span.end) }
    }

    fn position(&self, offset: usize) -> lsp::Position {
        let offset = self.text.floor_char_boundary(offset);
        let line = self.line_starts.partition_point(|&start| start <= offset) - 1;
        let before = &self.text[self.line_starts[line]..offset];
        let units = if before.is_ascii() { before.len() } else { before.encode_utf16().count() };
        let line = line as u32;
        lsp::Position { line, character: (self.hidden_units(line) + units) as u32 }
    }

    /// The editor still counts a byte-order mark that it sent.
    fn hidden_units(&self, line: u32) -> usize {
        usize::from(self.has_byte_order_mark && line == 0)
    }
}

pub fn file_uri(path: &str) -> Option<lsp::Uri> {
    lsp::Uri::from_file_path(std::path::absolute(path).ok()?).ok()
}

pub fn saved_text(path: &Path) -> Option<String> {
    agents::read(path, LARGEST_SAVED).ok().map(|file| file.text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn positions_count_utf16_units_after_any_line_ending() {
        let uri = "file:///agents.yaml".parse().unwrap();
        let document =
            OpenDocument::new(uri, DocumentKind::Agents, 1, "\u{feff}a🦀b\r\né\rc\nd".to_owned());
        let at = |line, character| lsp::Position { line, character };
        for (letter, position) in
            [('a', at(0, 1)), ('b', at(0, 4)), ('é', at(1, 0)), ('c', at(2, 0)), ('d', at(3, 0))]
        {
            let offset = document.text.find(letter).unwrap();
            assert_eq!((document.position(offset), document.offset(position)), (position, offset));
        }
        assert_eq!(document.offset(at(0, 3)), 1, "inside a surrogate pair");
        assert_eq!(document.offset(at(0, 99)), document.text.find('\r').unwrap());
        assert_eq!(document.offset(at(99, 0)), document.text.len());
    }
}
