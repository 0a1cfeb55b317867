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

/// The parser numbers anchors from 1.
const NO_ANCHOR: usize = 0;
const DEEPEST: usize = 64;
/// A value costs far more memory than the two bytes that can spell it.
const MOST_VALUES: usize = 500_000;
/// The most punctuation marks between two events. Inside brackets, the parser keeps every token in
/// memory until the closing bracket, and only then gives an event.
const MOST_MARKS: usize = 1_000_000;

#[derive(Debug)]
pub struct YamlNode {
    pub value: YamlValue,
    pub span: Range<usize>,
    size: ExpandedSize,
}

impl YamlNode {
    pub fn is_scalar(&self) -> bool {
        matches!(self.value, YamlValue::Null | YamlValue::Text(_))
    }
}

/// An alias shares the node of its anchor.
#[derive(Debug)]
pub enum YamlValue {
    Null,
    Text(String),
    List(Vec<Rc<YamlNode>>),
    /// The pairs as they are written. Repeated keys and merge keys are left to the caller.
    Map(Vec<(Rc<YamlNode>, Rc<YamlNode>)>),
}

/// What a node would take with its aliases expanded.
#[derive(Debug, Clone, Copy, Default)]
struct ExpandedSize {
    bytes: usize,
    values: usize,
    depth: usize,
}

/// The file's one document. `None` if it cannot be parsed, and `problems` then says why.
pub fn parse(problems: &mut Problems) -> Option<Rc<YamlNode>> {
    let source = problems.source;
    if source.len() > problems.max_bytes {
        problems.add_too_large("the file", 0..0);
        return None;
    }
    let marks_ahead = Cell::new(0);
    // The parser's input, which ends early once the parser has read too far without an event.
    let mut chars = source.chars();
    let input = std::iter::from_fn(|| {
        let next = chars.next()?;
        if matches!(next, ',' | ':' | '?' | '&' | '!' | '*' | '[' | '{') {
            marks_ahead.set(marks_ahead.get() + 1);
        }
        (marks_ahead.get() <= MOST_MARKS).then_some(next)
    });
    let mut offsets = ByteOffsets { source, chars: 0, bytes: 0 };
    let mut tree = TreeBuilder::default();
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
                    parser_message: error.info(),
                    parsed_up_to: offsets.bytes,
                    offset: offsets.of(error.marker().index()),
                    block_start: tree.block_start(source),
                };
                if error.parser_message.contains("recursion limit") {
                    problems.add(too_deep(error.span()));
                } else {
                    problems.add(error.explain());
                }
                return None;
            }
        };
        let span = offsets.of(span.start.index())..offsets.of(span.end.index());
        if let Err(problem) = tree.add(event, span.clone(), problems) {
            problems.add(problem);
            return None;
        }
        if tree.total.bytes > problems.max_bytes {
            problems.add_too_large("with its aliases expanded, the file", span);
            return None;
        }
    }
    let empty =
        || Rc::new(YamlNode { value: YamlValue::Null, span: 0..0, size: ExpandedSize::default() });
    Some(tree.root.unwrap_or_else(empty))
}

#[derive(Default)]
struct TreeBuilder {
    root: Option<Rc<YamlNode>>,
    open: Vec<OpenCollection>,
    anchors: HashMap<usize, Rc<YamlNode>>,
    total: ExpandedSize,
}

/// A list or a map whose end has not been reached.
struct OpenCollection {
    /// The parser's number for its anchor, or [`NO_ANCHOR`].
    anchor: usize,
    start: usize,
    children: Vec<Rc<YamlNode>>,
}

impl TreeBuilder {
    fn add(
        &mut self,
        event: Event,
        span: Range<usize>,
        problems: &mut Problems,
    ) -> Result<(), Diagnostic> {
        let (node, anchor) = match event {
            Event::SequenceStart(anchor, tag) | Event::MappingStart(anchor, tag) => {
                warn_of_tag(tag.as_deref(), &span, problems);
                self.open.push(OpenCollection { anchor, start: span.start, children: Vec::new() });
                return self.count(ExpandedSize { values: 1, ..ExpandedSize::default() }, &span);
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let Some(collection) = self.open.pop() else { return Ok(()) };
                let anchor = collection.anchor;
                (collection.close(&event, span), anchor)
            }
            Event::Scalar(text, style, anchor, tag) => {
                warn_of_tag(tag.as_deref(), &span, problems);
                let plain = style == ScalarStyle::Plain;
                if plain {
                    check_plain_text(&text, &span, problems)?;
                }
                let size = ExpandedSize { bytes: text.len(), values: 1, depth: 0 };
                self.count(size, &span)?;
                let null = plain && matches!(&*text, "" | "~" | "null" | "Null" | "NULL");
                let value = if null { YamlValue::Null } else { YamlValue::Text(text.into_owned()) };
                (Rc::new(YamlNode { value, span, size }), anchor)
            }
            Event::Alias(anchor) => {
                // The parser refuses an unknown anchor, so a missing one has not been closed yet.
                let Some(node) = self.anchors.get(&anchor).cloned() else {
                    let problem = Diagnostic::error("an alias cannot stand inside its own anchor");
                    return Err(problem.at(span));
                };
                self.count(node.size, &span)?;
                (node, NO_ANCHOR)
            }
            _ => return Ok(()),
        };
        if anchor != NO_ANCHOR {
            self.anchors.insert(anchor, node.clone());
        }
        match (self.open.last_mut(), &node.value) {
            (Some(parent), _) => parent.children.push(node),
            (None, YamlValue::Null) => {}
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

    fn count(&mut self, size: ExpandedSize, span: &Range<usize>) -> Result<(), Diagnostic> {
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

impl OpenCollection {
    fn close(self, end_event: &Event, end: Range<usize>) -> Rc<YamlNode> {
        let sizes = || self.children.iter().map(|child| child.size);
        let size = ExpandedSize {
            bytes: sizes().map(|size| size.bytes).sum(),
            values: 1 + sizes().map(|size| size.values).sum::<usize>(),
            depth: 1 + sizes().map(|size| size.depth).max().unwrap_or(0),
        };
        // Without a closing bracket, the end event lies at whatever comes next.
        let end = match self.children.last() {
            Some(last_child) if end.is_empty() => last_child.span.end,
            _ => end.end,
        };
        let end = end.max(self.start);
        let value = if *end_event == Event::MappingEnd {
            let (pairs, _) = self.children.as_chunks();
            YamlValue::Map(pairs.iter().map(|[key, value]| (key.clone(), value.clone())).collect())
        } else {
            YamlValue::List(self.children)
        };
        Rc::new(YamlNode { value, span: self.start..end, size })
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

/// Turns the parser's counts of characters into byte offsets. It walks from the last offset that it
/// gave, which is near, so that a file costs linear time.
struct ByteOffsets<'a> {
    source: &'a str,
    chars: usize,
    bytes: usize,
}

impl ByteOffsets<'_> {
    fn of(&mut self, chars: usize) -> usize {
        let (before, after) = self.source.split_at(self.bytes);
        for c in after.chars().take(chars.saturating_sub(self.chars)) {
            self.chars += 1;
            self.bytes += c.len_utf8();
        }
        for c in before.chars().rev().take(self.chars.saturating_sub(chars)) {
            self.chars -= 1;
            self.bytes -= c.len_utf8();
        }
        self.bytes
    }
}
