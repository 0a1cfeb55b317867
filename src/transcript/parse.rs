//! From a transcript's text to its steps. Nothing here touches a file or a process.

use std::collections::HashSet;
use std::ops::Range;
use std::time::Duration;

use globset::Glob;
use indexmap::IndexMap;
use serde_json::Value;

use super::folder::Folder;
use super::pattern;
use crate::diagnostic::Diagnostic;
use crate::protocol::Seconds;
use crate::rpc::Framing;
use crate::{json, suggest, sys};

/// The words that a statement can start with.
const WORDS: [&str; 15] = [
    "-->", "<--", "<~~", "serve", "env", "framing", "timeout", "ignore", "frame", "raw", "close",
    "signal", "exit", "stderr", "restart",
];

#[derive(Debug, Default)]
pub struct Transcript {
    /// The server's flags, if the file chooses them.
    pub flags: Option<Vec<String>>,
    pub env: Vec<(String, String)>,
    /// The only framing in which the file makes sense.
    pub framing: Option<Framing>,
    pub(super) steps: Vec<TranscriptStep>,
    pub(super) folder: Folder,
}

/// Whether a transcript already has all its expectations.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Complete,
    /// The transcript may send a name that only the recording will capture.
    ToBeRecorded,
}

#[derive(Debug)]
pub(super) struct TranscriptStep {
    pub directive: Directive,
    /// The step's bytes in the text, without the last line break.
    pub span: Range<usize>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Directive {
    Send(Value),
    Expect(Value),
    /// Neighbours of this kind may come in any order.
    ExpectUnordered(Value),
    /// A text that is put in a frame, and otherwise sent as it is.
    Frame(String),
    Raw(Vec<u8>),
    Ignore(Vec<Glob>),
    Timeout(Duration),
    CloseInput,
    CloseOutput,
    Signal(String),
    /// A status, or a signal's name.
    Exit(String),
    Stderr(String),
    Restart,
}

impl Directive {
    pub fn expected(&self) -> Option<&Value> {
        match self {
            Self::Expect(pattern) | Self::ExpectUnordered(pattern) => Some(pattern),
            _ => None,
        }
    }
}

/// Reads a transcript, or gives everything that is wrong with it.
pub fn parse(text: &str, folder: &Folder, stage: Stage) -> Result<Transcript, Vec<Diagnostic>> {
    let mut transcript = Transcript { folder: folder.clone(), ..Transcript::default() };
    let mut problems = Vec::new();
    for span in statements(text) {
        if let Err(problem) = transcript.add(text, span.clone()) {
            let span = problem.span.clone().unwrap_or(span);
            problems.push(problem.at(span));
        }
    }
    if problems.is_empty() {
        problems.extend(check_order(&transcript.steps));
        problems.extend(check_captures(&transcript.steps, stage));
    }
    if problems.is_empty() && transcript.steps.is_empty() {
        problems.push(Diagnostic::error("the transcript has no steps"));
    }
    if problems.is_empty() { Ok(transcript) } else { Err(problems) }
}

/// A statement goes on over the lines that are indented or start with a closing bracket.
fn statements(text: &str) -> Vec<Range<usize>> {
    let mut spans: Vec<Range<usize>> = Vec::new();
    let mut start = 0;
    // Whether the last statement can go on, which it cannot after a blank line or a comment.
    let mut is_open = false;
    for line in text.split_inclusive('\n') {
        let (content, end) = (line.trim(), start + line.trim_end().len());
        let is_blank = content.is_empty() || content.starts_with('#');
        match spans.last_mut() {
            _ if is_blank => {}
            Some(span) if is_open && line.starts_with([' ', '\t', '}', ']']) => span.end = end,
            _ => spans.push(end - content.len()..end),
        }
        start += line.len();
        is_open = !is_blank;
    }
    spans
}

impl Transcript {
    fn add(&mut self, text: &str, span: Range<usize>) -> Result<(), Diagnostic> {
        let statement = &text[span.clone()];
        let (word, rest) = statement.split_once(char::is_whitespace).unwrap_or((statement, ""));
        let rest = rest.trim_start();
        let json = || read_json(rest, span.end - rest.len()).map(|it| self.folder.expand(&it));
        // A statement of several lines means the same in a file with Windows line ends.
        let rest = &*rest.replace("\r\n", "\n");
        let takes = |what: &str| Diagnostic::error(format!("'{word}' takes {what}"));
        let directive = match (word, rest) {
            ("serve" | "env" | "framing", _) => return self.set(word, rest, takes),
            ("-->", _) => Directive::Send(message(json()?)?),
            ("<--", _) => Directive::Expect(message(json()?)?),
            ("<~~", _) => Directive::ExpectUnordered(message(json()?)?),
            ("frame", _) => Directive::Frame(rest.to_owned()),
            ("raw", _) => Directive::Raw(
                raw_bytes(rest).ok_or_else(|| takes("a JSON string, or bytes in hex: ff fe"))?,
            ),
            ("ignore", "") => return Err(takes("the methods of notifications")),
            ("ignore", _) => {
                let globs: Result<_, _> = rest.split_whitespace().map(Glob::new).collect();
                Directive::Ignore(globs.map_err(|error| Diagnostic::error(error.to_string()))?)
            }
            ("timeout", _) => {
                let seconds = rest.parse::<f64>().ok().filter(|seconds| *seconds > 0.0);
                Directive::Timeout(
                    seconds.and_then(Seconds::new).ok_or_else(|| takes("seconds"))?.0,
                )
            }
            ("close", "input") => Directive::CloseInput,
            ("close", "output") => Directive::CloseOutput,
            ("close", _) => return Err(takes("'input' or 'output'")),
            ("signal", _) if sys::signal_named(rest).is_some() => {
                Directive::Signal(rest.to_owned())
            }
            ("signal", _) => return Err(takes("SIGTERM, SIGINT, SIGHUP or SIGKILL")),
            ("exit", _) if rest.starts_with("SIG") => Directive::Exit(rest.to_owned()),
            ("exit", _) => {
                let status: u8 = rest.parse().map_err(|_| takes("a status or a signal's name"))?;
                Directive::Exit(status.to_string())
            }
            ("stderr", "") => return Err(takes("the text to look for")),
            ("stderr", _) => Directive::Stderr(self.folder.expand_text(rest)),
            ("restart", "") => Directive::Restart,
            ("restart", _) => return Err(takes("nothing")),
            _ => {
                return Err(Diagnostic::error(format!("unknown step '{word}'"))
                    .at(span.start..span.start + word.len())
                    .help("a message is sent with '--> JSON', and expected with '<-- JSON'")
                    .suggest(suggest::best(word, WORDS)));
            }
        };
        self.steps.push(TranscriptStep { directive, span });
        Ok(())
    }

    /// Reads `serve`, `env` or `framing`. `takes` makes the error for a wrong `rest`.
    fn set(
        &mut self,
        word: &str,
        rest: &str,
        takes: impl Fn(&str) -> Diagnostic,
    ) -> Result<(), Diagnostic> {
        let sets_up = |step: &TranscriptStep| {
            matches!(step.directive, Directive::Ignore(_) | Directive::Timeout(_))
        };
        if !self.steps.iter().all(sets_up) {
            return Err(Diagnostic::error(format!("'{word}' must come before the first step")));
        }
        let words = || {
            let words = shlex::split(rest).ok_or_else(|| takes("words with balanced quotes"));
            words.map(|words| words.into_iter().map(|word| self.folder.expand_text(&word)))
        };
        match (word, rest) {
            ("serve", _) => self.flags.get_or_insert_default().extend(words()?),
            ("framing", "lines") => self.framing = Some(Framing::Lines),
            ("framing", "headers") => self.framing = Some(Framing::Headers),
            ("framing", _) => return Err(takes("'lines' or 'headers'")),
            _ => {
                for pair in words()? {
                    let pair = pair.split_once('=').filter(|(name, _)| !name.is_empty());
                    let (name, value) = pair.ok_or_else(|| takes("NAME=VALUE"))?;
                    self.env.push((name.to_owned(), value.to_owned()));
                }
            }
        }
        Ok(())
    }
}

/// `start` is where `text` stands in the file.
fn read_json(text: &str, start: usize) -> Result<Value, Diagnostic> {
    json::parse(text).map_err(|error| {
        let lines_before = text.split_inclusive('\n').take(error.line().saturating_sub(1));
        let at = lines_before.map(str::len).sum::<usize>() + error.column().saturating_sub(1);
        let at = start + text.floor_char_boundary(at);
        let cause = error.to_string();
        let cause = json::without_position(&cause);
        let problem = Diagnostic::error(format!("this is not JSON: {cause}")).at(at..at);
        if error.is_eof() { problem.help("indent the lines that continue it") } else { problem }
    })
}

fn message(value: Value) -> Result<Value, Diagnostic> {
    if value.is_object() || value.is_array() {
        return Ok(value);
    }
    Err(Diagnostic::error("a message is an object, or an array for a batch")
        .help("'frame' sends any text"))
}

fn raw_bytes(text: &str) -> Option<Vec<u8>> {
    let bytes = if text.starts_with('"') {
        serde_json::from_str::<String>(text).ok()?.into_bytes()
    } else {
        hex::decode(text.split_whitespace().collect::<String>()).ok()?
    };
    (!bytes.is_empty()).then_some(bytes)
}

/// What the steps so far have done to the server.
#[derive(Default)]
struct ExpectedServer {
    is_input_closed: bool,
    is_output_closed: bool,
    has_exited: bool,
}

impl ExpectedServer {
    /// Why a step could never succeed now, if so.
    fn objection_to(&self, directive: &Directive) -> Option<&'static str> {
        match directive {
            Directive::Timeout(_) | Directive::Ignore(_) => None,
            Directive::Restart | Directive::Stderr(_) if self.has_exited => None,
            Directive::Restart | Directive::Stderr(_) => Some("this must follow an 'exit'"),
            _ if self.has_exited => Some("the server has exited by now; 'restart' starts it again"),
            Directive::Send(_) | Directive::Frame(_) | Directive::Raw(_)
                if self.is_input_closed =>
            {
                Some("the input is closed by now")
            }
            Directive::Expect(_) | Directive::ExpectUnordered(_) if self.is_output_closed => {
                Some("the output is closed by now")
            }
            _ => None,
        }
    }
}

/// Finds the first step that could never succeed where it stands.
fn check_order(steps: &[TranscriptStep]) -> Option<Diagnostic> {
    let mut server = ExpectedServer::default();
    for TranscriptStep { directive, span } in steps {
        if let Some(problem) = server.objection_to(directive) {
            return Some(Diagnostic::error(problem).at(span.clone()));
        }
        match directive {
            Directive::CloseInput => server.is_input_closed = true,
            Directive::CloseOutput => server.is_output_closed = true,
            Directive::Exit(_) => server.has_exited = true,
            Directive::Restart => server = ExpectedServer::default(),
            _ => {}
        }
    }
    None
}

/// Finds the names that are sent before anything captures them, and those that are captured and
/// never used again. A misspelt wildcard is of the second kind, and would check nothing.
fn check_captures(steps: &[TranscriptStep], stage: Stage) -> Vec<Diagnostic> {
    let mut problems = Vec::new();
    let mut captured = HashSet::new();
    let mut unused = IndexMap::new();
    for step in steps {
        let (Directive::Send(message)
        | Directive::Expect(message)
        | Directive::ExpectUnordered(message)) = &step.directive
        else {
            continue;
        };
        for (name, _) in pattern::names("", message) {
            if captured.contains(name) {
                unused.shift_remove(name);
            } else if step.directive.expected().is_some() {
                if !pattern::is_wildcard(name) {
                    captured.insert(name);
                    unused.insert(name, step.span.clone());
                }
            } else if stage == Stage::ToBeRecorded && !pattern::is_wildcard(name) {
                captured.insert(name);
            } else {
                let problem = Diagnostic::error(format!("nothing has captured ${name}"));
                let help = format!(
                    "--update records the message that has it; write \"$${name}\" for the text itself"
                );
                problems.push(problem.at(step.span.clone()).help(help));
            }
        }
    }
    unused.sort_by_cached_key(|_, span| span.start);
    for (name, span) in unused {
        let problem = Diagnostic::error(format!("${name} is captured and never used"));
        problems.push(problem.at(span).help("\"$any\" matches any value"));
    }
    problems
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn parse(text: &str) -> Result<Transcript, Vec<Diagnostic>> {
        super::parse(text, &Folder::default(), Stage::Complete)
    }

    #[test]
    fn reads_settings_and_steps() {
        let text = "# hello\r\nserve --tools 'a b.py'\r\nenv A=b=c\r\n--> {\r\n  \"id\": 1\r\n}\r\n\
                    \r\nraw ff 0a\r\nraw \"\\n\"\r\nclose input\r\nexit 02";
        let transcript = parse(text).unwrap();
        assert_eq!(transcript.flags.unwrap(), ["--tools", "a b.py"]);
        assert_eq!(transcript.env, [("A".to_owned(), "b=c".to_owned())]);
        assert_eq!(
            transcript.steps.into_iter().map(|step| step.directive).collect::<Vec<_>>(),
            [
                Directive::Send(json!({ "id": 1 })),
                Directive::Raw(vec![0xff, b'\n']),
                Directive::Raw(vec![b'\n']),
                Directive::CloseInput,
                Directive::Exit("2".to_owned()),
            ]
        );
    }

    #[test]
    fn a_continued_statement_keeps_no_carriage_return() {
        let transcript = parse("serve -a\r\n  -b\r\nframe x\r\n y").unwrap();
        assert_eq!(transcript.flags.unwrap(), ["-a", "-b"]);
        assert_eq!(transcript.steps[0].directive, Directive::Frame("x\n y".to_owned()));
    }

    #[test]
    fn a_mistake_is_named_and_placed() {
        for (text, place, message) in [
            ("--> {}\nsingal SIGINT", "singal", "unknown step 'singal'"),
            ("--> {\n  \"é\": oops}", "oops", "this is not JSON: expected value"),
            ("--> 3", "--> 3", "a message is an object"),
            ("--> {\"a\": \"$b\"}", "-->", "nothing has captured $b"),
            ("--> {}\n<-- {\"a\": \"$strnig\"}", "<--", "$strnig is captured and never used"),
            ("--> {}\nserve -x", "serve", "'serve' must come before"),
            ("close input\n--> {}", "-->", "the input is closed"),
            ("exit 0\n<-- {}", "<--", "the server has exited"),
            ("restart", "restart", "this must follow an 'exit'"),
            ("ignore tools/[a", "ignore", "error parsing glob 'tools/[a'"),
            ("timeout nan", "timeout", "'timeout' takes seconds"),
            ("# nothing", "#", "the transcript has no steps"),
        ] {
            let problem = parse(text).unwrap_err().remove(0);
            assert!(problem.message.starts_with(message), "{text}: {problem:?}");
            assert!(text[problem.span.unwrap_or(0..0).start..].starts_with(place), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn every_span_is_inside_the_text(
            text in "(--> |<-- |raw |exit |serve |\\{|\\}|\"|\\$a|:|é|\u{a0}| |\n|\r\n|#|1){0,24}",
        ) {
            let spans: Vec<_> = match parse(&text) {
                Ok(transcript) => transcript.steps.into_iter().map(|step| step.span).collect(),
                Err(problems) => problems.into_iter().filter_map(|problem| problem.span).collect(),
            };
            prop_assert!(spans.into_iter().all(|span| text.get(span).is_some()));
        }
    }
}
