//! Problems in a file that a person wrote: where they are, and how they are shown.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use crate::protocol::{Error, ErrorKind};

/// The most problems that a report shows. Each costs a pass over the file, to find its line.
const MOST_SHOWN: usize = 200;
/// The most problems in the message of an `invalid_file` error.
const MOST_IN_AN_ERROR: usize = 10;
/// An excerpt of more bytes than this is left out, and only the position is shown.
const LONGEST_EXCERPT: usize = 4096;

/// A text file, decoded, without its byte-order mark.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SourceFile {
    pub path: PathBuf,
    pub text: String,
    is_private: bool,
}

impl SourceFile {
    pub fn new(path: impl Into<PathBuf>, text: impl Into<String>) -> Self {
        Self { path: path.into(), text: text.into(), is_private: false }
    }

    /// Marks a file in which people keep tokens. A report on it gives positions, and quotes no
    /// line.
    #[must_use]
    pub fn private(self) -> Self {
        Self { is_private: true, ..self }
    }

    /// Reads UTF-8 or UTF-16, with or without a byte-order mark.
    pub fn read(path: &Path, max_bytes: usize) -> Result<Self, Box<Report>> {
        let refuse = |problem| Report::single(Self::new(path, ""), problem);
        let bytes = read_at_most(path, (max_bytes as u64).saturating_add(1))
            .map_err(|error| refuse(Diagnostic::error(describe_read_error(&error))))?;
        if bytes.len() > max_bytes {
            let message = format!("the file is larger than the limit of {max_bytes} bytes");
            return Err(refuse(Diagnostic::error(message)));
        }
        match decode(&bytes) {
            Ok(text) => Ok(Self::new(path, text)),
            Err(readable) => {
                let end = readable.len();
                let problem =
                    Diagnostic::error("the file is not UTF-8 or UTF-16 text from here on")
                        .at(end..end)
                        .help("save it as UTF-8");
                Err(Report::single(Self::new(path, readable), problem))
            }
        }
    }

    /// The line and the column, in characters, of a byte offset. Both count from 1.
    pub fn line_column(&self, offset: usize) -> (u32, u32) {
        let before = &self.text[..self.text.floor_char_boundary(offset)];
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        let line = memchr::memchr_iter(b'\n', before.as_bytes()).count();
        (line as u32 + 1, before[line_start..].chars().count() as u32 + 1)
    }

    /// The span from `column`, or from the indentation, to the end of `line`. Both count from 1.
    pub fn rest_of_line(&self, line: u32, column: Option<u32>) -> Option<Range<usize>> {
        let mut lines = self.text.split_inclusive('\n');
        let start: usize = lines.by_ref().take(line.checked_sub(1)? as usize).map(str::len).sum();
        let text = lines.next()?.trim_end();
        let skipped = match column {
            Some(column) => text.chars().take(column.max(1) as usize - 1).map(char::len_utf8).sum(),
            None => text.len() - text.trim_start().len(),
        };
        Some(start + skipped..start + text.len())
    }
}

fn read_at_most(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn describe_read_error(error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::NotFound => "there is no such file".to_owned(),
        io::ErrorKind::IsADirectory => "this is a folder, not a file".to_owned(),
        _ => format!("the file cannot be read: {error}"),
    }
}

/// Decodes a file. The error holds the text before the first byte that cannot be decoded or is NUL.
fn decode(bytes: &[u8]) -> Result<String, String> {
    let (mut text, is_whole) = match bytes {
        [0xFF, 0xFE, rest @ ..] => decode_utf16(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => decode_utf16(rest, u16::from_be_bytes),
        // Without a mark, UTF-16 shows in the zero half of a first character that is ASCII.
        [1..=0x7F, 0, ..] => decode_utf16(bytes, u16::from_le_bytes),
        [0, 1..=0x7F, ..] => decode_utf16(bytes, u16::from_be_bytes),
        _ => {
            let bytes = bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(bytes);
            let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
            (valid.to_owned(), valid.len() == bytes.len())
        }
    };
    if let Some(zero) = text.find('\0') {
        text.truncate(zero);
        return Err(text);
    }
    if is_whole { Ok(text) } else { Err(text) }
}

/// The text up to the first invalid code unit, and whether that is all of `bytes`.
fn decode_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> (String, bool) {
    let (pairs, _) = bytes.as_chunks();
    let units = pairs.iter().copied().map(unit);
    let text: String = char::decode_utf16(units).map_while(Result::ok).collect();
    let is_whole = text.encode_utf16().count() * 2 == bytes.len();
    (text, is_whole)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Severity {
    Error,
    Warning,
}

/// One problem. As in a compiler, its message and help start in lower case, with no full stop.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    /// Bytes of the file's text; `None` for the file as a whole.
    pub span: Option<Range<usize>>,
    pub help: Option<String>,
    /// The quick fix: text that solves the problem when it replaces the span.
    pub replacement: Option<String>,
}

impl Diagnostic {
    pub fn error(message: impl Into<String>) -> Self {
        let message = message.into();
        Self { severity: Severity::Error, message, span: None, help: None, replacement: None }
    }

    pub fn warning(message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(message) }
    }

    /// Turns an `invalid_file` error into a diagnostic, without the `file:line:` of its message.
    pub fn of_load_failure(error: &Error) -> Self {
        let cause = match error.kind() {
            ErrorKind::InvalidFile { file: Some(file), line: Some(line), .. } => {
                error.message.split_once(&format!("{file}:{line}: ")).map(|(_, cause)| cause)
            }
            _ => None,
        };
        Self::error(cause.unwrap_or(&error.message))
    }

    pub fn at(self, span: Range<usize>) -> Self {
        Self { span: Some(span), ..self }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Offers `name`, if there is one, in place of the span: as a "did you mean", and as a fix.
    pub fn suggest(self, name: Option<&str>) -> Self {
        let Some(name) = name else { return self };
        Self { replacement: Some(name.to_owned()), ..self.help(format!("did you mean '{name}'?")) }
    }

    /// The message and its help, on one line.
    pub fn sentence(&self) -> String {
        match &self.help {
            Some(help) => format!("{}; {help}", self.message),
            None => self.message.clone(),
        }
    }
}

/// A file and what is wrong with it.
#[derive(Debug, Clone)]
pub struct Report {
    pub source: SourceFile,
    pub diagnostics: Vec<Diagnostic>,
}

impl Report {
    pub fn single(source: SourceFile, diagnostic: Diagnostic) -> Box<Self> {
        Box::new(Self { source, diagnostics: vec![diagnostic] })
    }

    /// Asserts that each problem has a place in the text, and that the report can be rendered.
    #[cfg(any(test, fuzzing))]
    pub fn assert_shown(&self) {
        for span in self.diagnostics.iter().filter_map(|problem| problem.span.clone()) {
            assert!(self.source.text.get(span).is_some(), "{:?}", self.diagnostics);
        }
        assert_eq!(self.render().is_empty(), self.diagnostics.is_empty());
    }

    pub fn errors(&self) -> impl Iterator<Item = &Diagnostic> {
        self.diagnostics.iter().filter(|diagnostic| diagnostic.severity == Severity::Error)
    }

    /// The line and the column where `diagnostic` starts.
    pub fn position(&self, diagnostic: &Diagnostic) -> Option<(u32, u32)> {
        diagnostic.span.as_ref().map(|span| self.source.line_column(span.start))
    }

    /// Shows each problem with its lines of the file. The text has ANSI styles, so print it with
    /// anstream.
    pub fn render(&self) -> String {
        let mut shown: Vec<_> = self.diagnostics.iter().collect();
        if shown.len() > MOST_SHOWN {
            shown.sort_by_key(|diagnostic| diagnostic.severity);
            shown.truncate(MOST_SHOWN);
        }
        let mut parts: Vec<_> = shown.iter().map(|one| self.render_one(one)).collect();
        if let more @ 1.. = self.diagnostics.len() - shown.len() {
            parts.push(format!("... and {more} more"));
        }
        parts.join("\n\n")
    }

    fn render_one(&self, diagnostic: &Diagnostic) -> String {
        let level = match diagnostic.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
        };
        let (path, text) = (self.source.path.to_string_lossy(), self.source.text.as_str());
        let group = Group::with_title(level.primary_title(diagnostic.message.as_str()));
        let group = match &diagnostic.span {
            Some(span) => {
                let start = text.floor_char_boundary(span.start);
                let end = text.ceil_char_boundary(span.end).max(start);
                // The renderer is slow on much text, so it gets only the lines that it will show.
                let from = text[..start].rfind('\n').map_or(0, |newline| newline + 1);
                let to = text[end..].find('\n').map_or(text.len(), |newline| end + newline + 1);
                let (line, column) = self.source.line_column(start);
                if to - from > LONGEST_EXCERPT || self.source.is_private {
                    group.element(
                        Origin::path(path).line(line as usize).char_column(column as usize),
                    )
                } else {
                    let mark = AnnotationKind::Primary.span(start - from..end - from);
                    let lines = Snippet::source(&text[from..to]).line_start(line as usize);
                    group.element(lines.path(path).annotation(mark))
                }
            }
            None if path.is_empty() => group,
            None => group.element(Origin::path(path)),
        };
        // The renderer takes a help text as already styled, and would let escapes through.
        let help = diagnostic.help.as_ref().map(|help| help.replace(char::is_control, " "));
        Renderer::styled().render(&[group.elements(help.map(|help| Level::HELP.message(help)))])
    }

    /// The report as an `invalid_file` error, at the position of its first error. The message has
    /// one line for each error.
    pub fn to_error(&self) -> Error {
        let mut errors: Vec<_> = self.errors().collect();
        if errors.is_empty() {
            errors.extend(&self.diagnostics);
        }
        let file = self.source.path.display().to_string();
        let describe = |error: &&Diagnostic| match self.position(error) {
            Some((line, column)) => format!("{file}:{line}:{column}: {}", error.sentence()),
            None => format!("{file}: {}", error.sentence()),
        };
        let mut lines: Vec<_> = errors.iter().take(MOST_IN_AN_ERROR).map(describe).collect();
        if let more @ 1.. = errors.len() - lines.len() {
            lines.push(format!("... and {more} more"));
        }
        let (line, column) = errors.first().and_then(|error| self.position(error)).unzip();
        ErrorKind::InvalidFile { file: Some(file), line, column }.error(lines.join("\n"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decodes_what_editors_save() {
        let text = "a: é🦀\r\n";
        let utf16 = |mark: &str, bytes: fn(u16) -> [u8; 2]| -> Vec<u8> {
            format!("{mark}{text}").encode_utf16().flat_map(bytes).collect()
        };
        for bytes in [
            text.as_bytes().to_vec(),
            format!("\u{feff}{text}").into_bytes(),
            utf16("\u{feff}", u16::to_le_bytes),
            utf16("\u{feff}", u16::to_be_bytes),
            utf16("", u16::to_le_bytes),
            utf16("", u16::to_be_bytes),
        ] {
            assert_eq!(decode(&bytes).as_deref(), Ok(text), "{bytes:?}");
        }
    }

    #[test]
    fn stops_at_the_first_byte_that_is_not_text() {
        assert_eq!(decode(b"a: caf\xE9\n"), Err("a: caf".to_owned()));
        assert_eq!(decode(b"ab\0c"), Err("ab".to_owned()));
        assert_eq!(decode(b"\xFF\xFEa\0b"), Err("a".to_owned()));
    }

    #[test]
    fn an_error_names_the_place_in_characters() {
        let problem = Diagnostic::error("unknown key 'x'").at(6..7).suggest(Some("y"));
        let error = Report::single(SourceFile::new("f.yaml", "a\né: x"), problem).to_error();
        assert_eq!(error.message, "f.yaml:2:4: unknown key 'x'; did you mean 'y'?");
    }

    #[test]
    fn a_line_too_long_to_show_is_still_placed() {
        let source = SourceFile::new("f", format!("a\n{}", "x".repeat(5000)));
        let shown = Report::single(source, Diagnostic::error("bad").at(4000..4001)).render();
        assert!(shown.contains("f:2:3999") && !shown.contains("xx"), "{shown}");
    }

    #[test]
    fn renders_any_span_and_no_escape_from_the_file() {
        for text in ["", "é", "a\r\n\u{1b}]0;x\u{7}é\n"] {
            for start in 0..text.len() + 2 {
                let problem = Diagnostic::warning(text).at(start..start + 2).help(text);
                let shown = Report::single(SourceFile::new("f", text), problem).render();
                assert!(!shown.contains("\u{1b}]"), "{shown:?}");
            }
        }
    }
}
