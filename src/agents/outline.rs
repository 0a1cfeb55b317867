//! The keys and lists of an agents.yaml, and which of them a cursor is under.
//!
//! A file that is being typed is rarely valid YAML, so this goes by indentation.

use std::ops::Range;

/// Stands for a list's item in a path of keys.
pub const ITEM: &str = "-";

#[derive(Clone, Copy)]
pub enum Position {
    Key,
    Value { start: usize },
}

/// A `key:` or a list's dash.
pub struct Entry {
    parent: Option<usize>,
    indent: usize,
    pub key: Option<Range<usize>>,
    /// The value on the same line. Deeper lines continue it.
    pub value: Option<Range<usize>>,
    /// From its key or its dash on.
    pub first_line: Range<usize>,
    /// The end of the last line that it is the innermost entry of.
    end: usize,
}

pub struct Outline<'a> {
    pub text: &'a str,
    pub entries: Vec<Entry>,
    /// The entry that the cursor is under. `None` in a comment.
    pub cursor: Option<(Option<usize>, Position)>,
}

impl<'a> Outline<'a> {
    pub fn read(text: &'a str, offset: usize) -> Self {
        let mut outline = Self { text, entries: Vec::new(), cursor: None };
        let (mut open, mut start) = (None, 0);
        for line in text.split(['\n', '\r']) {
            let cursor = (start..=start + line.len()).contains(&offset).then_some(offset);
            let code = without_comment(line);
            let cursor = cursor.filter(|&cursor| cursor <= start + code.len());
            if !code.trim().is_empty() {
                open = outline.read_line(start..start + code.len(), open, cursor);
                if let Some(innermost) = open {
                    outline.entries[innermost].end = start + code.trim_end().len();
                }
            } else if let Some(cursor) = cursor {
                outline.read_line(start..cursor, open, Some(cursor));
            }
            start += line.len() + 1;
        }
        outline
    }

    /// Adds a line's entries below `open`, and gives the innermost entry that is then open.
    fn read_line(
        &mut self,
        line: Range<usize>,
        mut open: Option<usize>,
        cursor: Option<usize>,
    ) -> Option<usize> {
        let text = self.text;
        let skip_spaces = |from: usize| line.end - text[from..line.end].trim_start().len();
        let is_dash =
            |at: usize| text[at..line.end].starts_with("- ") || &text[at..line.end] == "-";
        let mut at = skip_spaces(line.start);
        let indent = at - line.start;
        while let Some(entry) = open.map(|index| &self.entries[index]) {
            // A list may stand at the indentation of its key.
            let holds_list = entry.key.is_some() && entry.value.is_none() && is_dash(at);
            if entry.indent < indent || (entry.indent == indent && holds_list) {
                break;
            }
            open = entry.parent;
        }
        let mut value = open.and_then(|index| self.entries[index].value.clone());
        if value.is_none() {
            while is_dash(at) {
                open = self.push(open, &line, at, None);
                at = skip_spaces(at + 1);
            }
            let key = key_length(&text[at..line.end]).map(|length| at..at + length);
            let bracketed = text[at..line.end].starts_with(['{', '[']);
            if cursor.is_some_and(|cursor| key.as_ref().is_none_or(|key| cursor <= key.end)) {
                self.cursor = Some((open, Position::Key));
            }
            if let Some(key) = key.clone() {
                let bare = unquoted(text, key.clone());
                open = self.push(open, &line, at, Some(bare));
                at = skip_spaces(key.end + 1);
            }
            let rest = text[at..line.end].trim_end();
            let only_anchor = rest.starts_with('&') && !rest.contains(' ');
            if key.is_some() || bracketed {
                value = Some(at..at + rest.len());
            }
            if let Some(index) = open.filter(|_| !rest.is_empty() && !only_anchor) {
                self.entries[index].value = value.clone();
            }
            if !bracketed && self.cursor.is_some() {
                return open;
            }
        }
        if let (Some(cursor), Some(value)) = (cursor, value) {
            self.cursor = Some((open, Position::Value { start: value.start.min(cursor) }));
        }
        open
    }

    fn push(
        &mut self,
        parent: Option<usize>,
        line: &Range<usize>,
        start: usize,
        key: Option<Range<usize>>,
    ) -> Option<usize> {
        let (indent, end) =
            (start - line.start, start + self.text[start..line.end].trim_end().len());
        self.entries.push(Entry { parent, indent, key, value: None, first_line: start..end, end });
        Some(self.entries.len() - 1)
    }

    pub fn name(&self, entry: &Entry) -> &'a str {
        entry.key.clone().map_or(ITEM, |key| &self.text[key])
    }

    pub fn path(&self, entry: Option<usize>) -> Vec<&'a str> {
        let upwards = std::iter::successors(entry, |&index| self.entries[index].parent);
        let mut path: Vec<_> = upwards.map(|index| self.name(&self.entries[index])).collect();
        path.reverse();
        path
    }

    pub fn children(&self, parent: Option<usize>) -> impl Iterator<Item = (usize, &Entry)> {
        let below = self.entries.iter().enumerate().skip(parent.map_or(0, |index| index + 1));
        // Descendants follow their ancestor without a gap.
        let descendants = below.take_while(move |(_, entry)| entry.parent >= parent);
        descendants.filter(move |(_, entry)| entry.parent == parent)
    }

    pub fn child(&self, parent: Option<usize>, name: &str) -> Option<usize> {
        let mut children = self.children(parent);
        children.find(|(_, entry)| self.name(entry).eq_ignore_ascii_case(name)).map(|(at, _)| at)
    }

    /// The value on the line of the key `name`, without its quotes.
    pub fn value_of(&self, parent: Option<usize>, name: &str) -> Option<Range<usize>> {
        let value = self.entries[self.child(parent, name)?].value.clone()?;
        Some(unquoted(self.text, value))
    }

    /// Where an entry ends, with all that is below it.
    pub fn end_of(&self, index: usize) -> usize {
        let below = self.entries[index + 1..].iter().take_while(|it| it.parent >= Some(index));
        below.map(|entry| entry.end).fold(self.entries[index].end, usize::max)
    }

    /// The span of each agent's key, or in a list, of its name.
    pub fn agents(&self) -> Vec<Range<usize>> {
        let Some(list) = self.child(None, "roles").or_else(|| self.child(None, "agents")) else {
            return Vec::new();
        };
        let agents = self.children(Some(list));
        agents
            .filter_map(|(at, it)| it.key.clone().or_else(|| self.value_of(Some(at), "name")))
            .collect()
    }
}

/// The length of the key that `line` starts with, up to its colon.
fn key_length(line: &str) -> Option<usize> {
    let colon = line.find(": ").or_else(|| line.trim_end().strip_suffix(':').map(str::len));
    colon.filter(|_| !line.starts_with(['{', '[']))
}

fn without_comment(line: &str) -> &str {
    let starts_comment = |&at: &usize| at == 0 || line[..at].ends_with([' ', '\t']);
    &line[..line.match_indices('#').map(|(at, _)| at).find(starts_comment).unwrap_or(line.len())]
}

pub fn unquoted(text: &str, span: Range<usize>) -> Range<usize> {
    let is_wrapping = |c: char| c.is_whitespace() || c == '"' || c == '\'';
    let from_start = text[span.clone()].trim_start_matches(is_wrapping);
    let start = span.end - from_start.len();
    start..start + from_start.trim_end_matches(is_wrapping).len()
}
