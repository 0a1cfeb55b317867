//! The keys and lists of an agents.yaml, and which of them a cursor is under.
//!
//! A file that is being typed is rarely valid YAML, so this goes by indentation.

use std::ops::Range;

/// Stands for a list's item in a path of keys.
pub const ITEM: &str = "-";

/// Whether the cursor is where a key is typed, or in a value that begins at the byte `start`.
#[derive(Clone, Copy)]
pub enum YamlPosition {
    Key,
    Value { start: usize },
}

#[derive(Clone, Copy)]
pub struct OutlineCursor {
    /// The node that the cursor is under. `None` at the top of the file.
    pub parent: Option<usize>,
    pub position: YamlPosition,
}

/// A `key:` or a list's dash.
pub struct OutlineNode {
    parent: Option<usize>,
    indent: usize,
    /// `None` for a dash.
    pub key: Option<Range<usize>>,
    /// The value on the same line. Deeper lines continue it.
    pub value: Option<Range<usize>>,
    /// The node's own line, from its key or its dash on.
    pub first_line: Range<usize>,
    /// The end of the last line that belongs to this node and to none of its children.
    end: usize,
}

/// Nodes are named by their index, and `None` in place of an index is the top of the file.
pub struct YamlOutline<'a> {
    pub text: &'a str,
    /// In the order of the text.
    pub nodes: Vec<OutlineNode>,
    /// `None` if no cursor was given, or if it stands in a comment.
    pub cursor: Option<OutlineCursor>,
}

impl<'a> YamlOutline<'a> {
    pub fn read(text: &'a str, cursor: Option<usize>) -> Self {
        let mut outline = Self { text, nodes: Vec::new(), cursor: None };
        let (mut open, mut start) = (None, 0);
        for line in text.split(['\n', '\r']) {
            let code = without_comment(line);
            let cursor = cursor.filter(|at| (start..=start + code.len()).contains(at));
            if !code.trim().is_empty() {
                open = outline.read_line(start..start + code.len(), open, cursor);
                if let Some(innermost) = open {
                    outline.nodes[innermost].end = start + code.trim_end().len();
                }
            } else if let Some(cursor) = cursor {
                // On a blank line, the cursor's column is the indentation.
                outline.read_line(start..cursor, open, Some(cursor));
            }
            start += line.len() + 1;
        }
        outline
    }

    /// Adds a line's nodes below `open`, and gives the innermost node that is then open. `cursor`
    /// is given only if it stands on this line.
    fn read_line(
        &mut self,
        line: Range<usize>,
        open: Option<usize>,
        cursor: Option<usize>,
    ) -> Option<usize> {
        let text = self.text;
        let skip_spaces = |from: usize| line.end - text[from..line.end].trim_start().len();
        let mut open = self.parent_of_line(&text[line.clone()], open);
        if let Some(value) = open.and_then(|index| self.nodes[index].value.clone()) {
            // The line only continues its parent's value.
            self.place_cursor_in_value(cursor, open, value.start);
            return open;
        }

        let mut at = skip_spaces(line.start);
        while starts_with_dash(&text[at..line.end]) {
            open = Some(self.push(open, &line, at, None));
            at = skip_spaces(at + 1);
        }
        let key = key_length(&text[at..line.end]).map(|length| at..at + length);
        let is_bracketed = text[at..line.end].starts_with(['{', '[']);
        let is_past_key = |cursor| key.as_ref().is_some_and(|key| cursor > key.end);
        let cursor_in_value = cursor.filter(|&cursor| is_bracketed || is_past_key(cursor));
        if cursor.is_some() && cursor_in_value.is_none() {
            self.cursor = Some(OutlineCursor { parent: open, position: YamlPosition::Key });
        }
        if let Some(key) = &key {
            open = Some(self.push(open, &line, at, Some(unquoted(text, key.clone()))));
            at = skip_spaces(key.end + 1);
        } else if !is_bracketed {
            return open;
        }

        let value = text[at..line.end].trim_end();
        let is_only_anchor = value.starts_with('&') && !value.contains(' ');
        if let Some(index) = open
            && !value.is_empty()
            && !is_only_anchor
        {
            self.nodes[index].value = Some(at..at + value.len());
        }
        self.place_cursor_in_value(cursor_in_value, open, at);
        open
    }

    /// The nearest of `open` and its ancestors under which `line` is indented.
    fn parent_of_line(&self, line: &str, mut open: Option<usize>) -> Option<usize> {
        let content = line.trim_start();
        let indent = line.len() - content.len();
        while let Some(index) = open {
            let node = &self.nodes[index];
            // A list may stand at the indentation of its key.
            let holds_list =
                node.key.is_some() && node.value.is_none() && starts_with_dash(content);
            if node.indent < indent || (node.indent == indent && holds_list) {
                break;
            }
            open = node.parent;
        }
        open
    }

    fn place_cursor_in_value(
        &mut self,
        cursor: Option<usize>,
        parent: Option<usize>,
        start: usize,
    ) {
        if let Some(cursor) = cursor {
            let position = YamlPosition::Value { start: start.min(cursor) };
            self.cursor = Some(OutlineCursor { parent, position });
        }
    }

    /// Adds the node that begins at the byte `start`, and gives its index.
    fn push(
        &mut self,
        parent: Option<usize>,
        line: &Range<usize>,
        start: usize,
        key: Option<Range<usize>>,
    ) -> usize {
        let indent = start - line.start;
        let end = start + self.text[start..line.end].trim_end().len();
        self.nodes.push(OutlineNode {
            parent,
            indent,
            key,
            value: None,
            first_line: start..end,
            end,
        });
        self.nodes.len() - 1
    }

    pub fn name(&self, node: &OutlineNode) -> &'a str {
        node.key.clone().map_or(ITEM, |key| &self.text[key])
    }

    pub fn path(&self, node: Option<usize>) -> Vec<&'a str> {
        let upwards = std::iter::successors(node, |&index| self.nodes[index].parent);
        let mut path: Vec<_> = upwards.map(|index| self.name(&self.nodes[index])).collect();
        path.reverse();
        path
    }

    pub fn children(&self, parent: Option<usize>) -> impl Iterator<Item = (usize, &OutlineNode)> {
        let below = self.nodes.iter().enumerate().skip(parent.map_or(0, |index| index + 1));
        // Descendants follow their ancestor without a gap.
        let descendants = below.take_while(move |(_, node)| node.parent >= parent);
        descendants.filter(move |(_, node)| node.parent == parent)
    }

    pub fn child(&self, parent: Option<usize>, name: &str) -> Option<usize> {
        let mut children = self.children(parent);
        children.find(|(_, node)| self.name(node).eq_ignore_ascii_case(name)).map(|(at, _)| at)
    }

    /// The value on the line of the key `name`, without its quotes.
    pub fn value_of(&self, parent: Option<usize>, name: &str) -> Option<Range<usize>> {
        let value = self.nodes[self.child(parent, name)?].value.clone()?;
        Some(unquoted(self.text, value))
    }

    /// Where a node ends, with all that is below it.
    pub fn end_of(&self, index: usize) -> usize {
        let below = self.nodes[index + 1..].iter().take_while(|it| it.parent >= Some(index));
        below.map(|node| node.end).fold(self.nodes[index].end, usize::max)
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

fn starts_with_dash(content: &str) -> bool {
    content.starts_with("- ") || content == "-"
}

/// The length of the key that `line` starts with, up to its colon.
fn key_length(line: &str) -> Option<usize> {
    if line.starts_with(['{', '[']) {
        return None;
    }
    line.find(": ").or_else(|| line.trim_end().strip_suffix(':').map(str::len))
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
