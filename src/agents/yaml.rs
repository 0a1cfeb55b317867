//! Parses YAML into a tree that knows its place in the file, within bounds.
//!
//! Scalars stay as they were written: `no` and `2026` are text until somebody asks for a number.

use std::cell::Cell;
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use saphyr_parser::{Event, Parser, ScalarStyle, Tag};

use super::problems::{Problems, quoted};
use super::syntax::{SyntaxError, false_space};
use crate::diagnostic::Diagnostic;

const DEEPEST: usize = 64;
/// A value costs far more memory than the two bytes that can spell it.
const MOST_VALUES: usize = 500_000;
/// Inside brackets the parser keeps every token up to the closing one, before it gives an event.
const MOST_MARKS: usize = 1_000_000;

#[derive(Debug)]
pub struct Node {
    pub value: Value,
    pub span: Range<usize>,
    size: Size,
}

impl Node {
    pub fn is_scalar(&self) -> bool {
        matches!(self.value, Value::Null | Value::Text(_))
    }
}

/// An alias shares the node of its anchor.
#[derive(Debug)]
pub enum Value {
    Null,
    Text(String),
    List(Vec<Rc<Node>>),
    /// As written: repeated keys and merge keys are the reader's to judge.
    Map(Vec<(Rc<Node>, Rc<Node>)>),
}

/// What a node would take with its aliases expanded.
#[derive(Debug, Clone, Copy, Default)]
struct Size {
    bytes: usize,
    values: usize,
    depth: usize,
}

/// The file's one document. `None` if there is none to be had, and `problems` says why.
pub fn parse(problems: &mut Problems) -> Option<Rc<Node>> {
    let source = problems.source;
    if source.len() > problems.max_bytes {
        problems.too_large("the file", 0..0);
        return None;
    }
    let marks_ahead = Cell::new(0);
    let input = source.chars().take_while(|&c| {
        marks_ahead.set(
            marks_ahead.get()
                + usize::from(matches!(c, ',' | ':' | '?' | '&' | '!' | '*' | '[' | '{')),
        );
        marks_ahead.get() <= MOST_MARKS
    });
    let mut offsets = Offsets { source, chars: 0, bytes: 0 };
    let mut tree = Tree::default();
    for event in Parser::new_from_iter(input) {
        if marks_ahead.replace(0) > MOST_MARKS {
            let message =
                format!("one value has more punctuation marks than the limit of {MOST_MARKS}");
            problems.add(Diagnostic::error(message).at(offsets.bytes..offsets.bytes));
            return None;
        }
        let (event, span) = match event {
            Ok(event) => event,
            Err(error) => {
                let error = SyntaxError {
                    source,
                    complaint: error.info(),
                    parsed_up_to: offsets.bytes,
                    offset: offsets.of(error.marker().index()),
                    block_start: tree.block_start(source),
                };
                problems.add(if error.complaint.contains("recursion limit") {
                    too_deep(error.span())
                } else {
                    error.explain()
                });
                return None;
            }
        };
        let span = offsets.of(span.start.index())..offsets.of(span.end.index());
        if let Err(problem) = tree.add(event, span.clone(), problems) {
            problems.add(problem);
            return None;
        }
        if tree.total.bytes > problems.max_bytes {
            problems.too_large("with its aliases expanded, the file", span);
            return None;
        }
    }
    let empty = || Rc::new(Node { value: Value::Null, span: 0..0, size: Size::default() });
    Some(tree.root.unwrap_or_else(empty))
}

#[derive(Default)]
struct Tree {
    root: Option<Rc<Node>>,
    open: Vec<Collection>,
    anchors: HashMap<usize, Rc<Node>>,
    total: Size,
}

/// A list or a map whose end has not been reached.
struct Collection {
    anchor: usize,
    start: usize,
    children: Vec<Rc<Node>>,
}

impl Tree {
    fn add(
        &mut self,
        event: Event,
        span: Range<usize>,
        problems: &mut Problems,
    ) -> Result<(), Diagnostic> {
        let (node, anchor) = match event {
            Event::SequenceStart(anchor, tag) | Event::MappingStart(anchor, tag) => {
                warn_of_tag(tag.as_deref(), &span, problems);
                self.open.push(Collection { anchor, start: span.start, children: Vec::new() });
                return self.count(Size { values: 1, ..Size::default() }, &span);
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let Some(collection) = self.open.pop() else { return Ok(()) };
                let anchor = collection.anchor;
                (collection.close(event == Event::MappingEnd, span), anchor)
            }
            Event::Scalar(text, style, anchor, tag) => {
                warn_of_tag(tag.as_deref(), &span, problems);
                let plain = style == ScalarStyle::Plain;
                if plain {
                    check_plain_text(&text, &span, problems)?;
                }
                let size = Size { bytes: text.len(), values: 1, depth: 0 };
                self.count(size, &span)?;
                let null = plain && matches!(&*text, "" | "~" | "null" | "Null" | "NULL");
                let value = if null { Value::Null } else { Value::Text(text.into_owned()) };
                (Rc::new(Node { value, span, size }), anchor)
            }
            Event::Alias(anchor) => {
                let cycle = || Diagnostic::error("an alias cannot stand inside its own anchor");
                let node = self.anchors.get(&anchor).cloned();
                let node = node.ok_or_else(|| cycle().at(span.clone()))?;
                self.count(node.size, &span)?;
                (node, 0)
            }
            _ => return Ok(()),
        };
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        match (self.open.last_mut(), &node.value) {
            (Some(parent), _) => parent.children.push(node),
            (None, Value::Null) => {}
            (None, _) if self.root.is_none() => self.root = Some(node),
            (None, _) => {
                let problem = Diagnostic::error("a second YAML document starts here");
                let start = node.span.start;
                return Err(problem.at(start..start).help("remove the '---' above"));
            }
        }
        Ok(())
    }

    /// Where the innermost open collection starts that is not in brackets.
    fn block_start(&self, source: &str) -> usize {
        let starts = self.open.iter().map(|collection| collection.start);
        starts.take_while(|&start| !source[start..].starts_with(['[', '{'])).last().unwrap_or(0)
    }

    fn count(&mut self, size: Size, span: &Range<usize>) -> Result<(), Diagnostic> {
        self.total.bytes += size.bytes;
        self.total.values += size.values;
        if self.open.len() + size.depth > DEEPEST {
            return Err(too_deep(span.clone()));
        }
        if self.total.values > MOST_VALUES {
            let what = "with its aliases expanded, the file";
            let message = format!("{what} has more values than the limit of {MOST_VALUES}");
            return Err(Diagnostic::error(message).at(span.clone()));
        }
        Ok(())
    }
}

impl Collection {
    fn close(self, is_map: bool, end: Range<usize>) -> Rc<Node> {
        let sizes = || self.children.iter().map(|child| child.size);
        let size = Size {
            bytes: sizes().map(|size| size.bytes).sum(),
            values: 1 + sizes().map(|size| size.values).sum::<usize>(),
            depth: 1 + sizes().map(|size| size.depth).max().unwrap_or(0),
        };
        // Without a closing bracket, the end event lies at whatever comes next.
        let last_child = self.children.last().filter(|_| end.is_empty());
        let end = last_child.map_or(end.end, |child| child.span.end).max(self.start);
        let value = if is_map {
            let (pairs, _) = self.children.as_chunks();
            Value::Map(pairs.iter().map(|[key, value]| (key.clone(), value.clone())).collect())
        } else {
            Value::List(self.children)
        };
        Rc::new(Node { value, span: self.start..end, size })
    }
}

fn warn_of_tag(tag: Option<&Tag>, span: &Range<usize>, problems: &mut Problems) {
    if let Some(tag) = tag.filter(|tag| !tag.is_yaml_core_schema()) {
        let message = format!("sidecall does not act on the tag {}", quoted(&tag.to_string()));
        problems.add(Diagnostic::warning(message).at(span.clone()));
    }
}

/// Catches valid YAML that does not mean what it seems to.
fn check_plain_text(
    text: &str,
    span: &Range<usize>,
    problems: &mut Problems,
) -> Result<(), Diagnostic> {
    if let Some(space) = text.chars().next().filter(|c| c.is_whitespace()) {
        return Err(false_space(space, span.start));
    }
    let comment = problems.source[span.end..].strip_prefix(" #");
    if !text.is_empty() && comment.is_some_and(|rest| rest.starts_with(char::is_alphanumeric)) {
        let problem = Diagnostic::warning("'#' starts a comment, so the text ends here");
        problems.add(problem.at(span.end + 1..span.end + 2).help("put the text in quotes"));
    }
    Ok(())
}

fn too_deep(span: Range<usize>) -> Diagnostic {
    Diagnostic::error(format!("the nesting is deeper than the limit of {DEEPEST} levels")).at(span)
}

/// Turns the parser's counts of characters into byte offsets. Each is near the one before.
struct Offsets<'a> {
    source: &'a str,
    chars: usize,
    bytes: usize,
}

impl Offsets<'_> {
    fn of(&mut self, chars: usize) -> usize {
        let (before, after) = self.source.split_at(self.bytes);
        for c in after.chars().take(chars.saturating_sub(self.chars)) {
            (self.chars, self.bytes) = (self.chars + 1, self.bytes + c.len_utf8());
        }
        for c in before.chars().rev().take(self.chars.saturating_sub(chars)) {
            (self.chars, self.bytes) = (self.chars - 1, self.bytes - c.len_utf8());
        }
        self.bytes
    }
}
