//! Reading the records of a ledger export.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::record::{RecordedCall, within_depth};
use crate::diagnostic::{Diagnostic, Report, SourceFile};
use crate::json::{self, Document, Kind, Node, Rewrite};
use crate::protocol::Json;

const LARGEST_FILE: usize = 256 << 20;
/// A bound on following a record's parents, which may form a circle in a file that was edited.
const MOST_ANCESTORS: usize = 1000;
const HOW_TO_EXPORT: &str = "make the file with `sidecall ledger export > run.jsonl`";

/// The records, in the file's order. A record may take several lines, as it does after `jq .`.
pub fn read(path: &Path) -> Result<Vec<RecordedCall>, Box<Report>> {
    let source = SourceFile::read(path, LARGEST_FILE)?;
    match parse(&source.text) {
        Ok(records) => Ok(records),
        Err(problem) => Err(Report::single(source, problem)),
    }
}

pub(super) fn parse(text: &str) -> Result<Vec<RecordedCall>, Diagnostic> {
    if let Some(form) = other_form(text.trim_start()) {
        let message = format!("a replay needs one entry a line, and this is {form}");
        return Err(Diagnostic::error(message).help(HOW_TO_EXPORT));
    }
    let mut records = Vec::new();
    let mut rest = text;
    let mut line = 1;
    let mut counted_to = 0;
    loop {
        // Files that were joined may each have a byte-order mark.
        rest = rest.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        let start = text.len() - rest.len();
        let mut entries = serde_json::Deserializer::from_str(rest).into_iter::<RecordedCall>();
        let Some(entry) = entries.next() else { break };
        line += memchr::memchr_iter(b'\n', &text.as_bytes()[counted_to..start]).count();
        let record = entry.map_err(|error| cause_of(&error)).and_then(normalized);
        let record = record.map_err(|cause| {
            Diagnostic::error(cause).at(start..text.ceil_char_boundary(start + 1))
        })?;
        records.push(RecordedCall { line, ..record });
        rest = &rest[entries.byte_offset()..];
        counted_to = start;
    }
    link_nested(&mut records);
    note_failures(&mut records);
    Ok(records)
}

/// Names the file's form, if it is one of the other forms in which a ledger can be saved.
fn other_form(text: &str) -> Option<&'static str> {
    let starts_with = |name: &str| {
        text.trim_start_matches(|c: char| c.is_whitespace() || c == '{' || c == '"')
            .starts_with(name)
    };
    if text.starts_with('[') {
        Some("a JSON array")
    } else if starts_with("entries\"") {
        Some("a page of `ledger list --json`")
    } else if !text.starts_with('{') && starts_with("receivedAt") {
        Some("an export as CSV")
    } else {
        None
    }
}

fn cause_of(error: &serde_json::Error) -> String {
    if error.is_eof() {
        return "the file ends in the middle of this entry".to_owned();
    }
    // serde_json's position counts from the start of the entry, and would mislead.
    let cause = error.to_string();
    let cause = json::without_position(&cause);
    format!("this is not an entry of the ledger: {cause}")
}

/// Checks that a record has an outcome, and makes its values safe to compare and to return.
fn normalized(mut record: RecordedCall) -> Result<RecordedCall, String> {
    if record.value.is_none() && record.error.is_none() && record.outcome.is_none() {
        return Err("this entry has no `value`, `error` or `outcome`".to_owned());
    }
    let edit = record.approval.as_mut().and_then(|approval| approval.arguments.as_mut());
    let others = [record.sent_arguments.as_mut(), record.rewritten_arguments.as_mut(), edit];
    for arguments in others.into_iter().flatten().chain([&mut record.arguments]) {
        *arguments = within_depth(arguments.clone());
    }
    record.value = record.value.map(|value| without_added_escapes(&value).unwrap_or(value));
    Ok(record)
}

/// Undoes the escapes that an export adds for hidden characters, because a model may be given a
/// value's JSON as it is written. `None` if nothing changes.
fn without_added_escapes(value: &Json) -> Option<Json> {
    if !value.text().contains("\\u") || json::nests_deeper_than(json::DEEPEST, value.text()) {
        return None;
    }
    let document = Document::parse(value.text());
    let mut rewrite = Rewrite::of(document.root());
    respell(document.root(), &mut rewrite);
    rewrite.finish()
}

fn respell<'a>(node: Node<'a>, rewrite: &mut Rewrite<'a>) {
    if node.kind() == Kind::String
        && let Some(text) = node.as_str()
    {
        rewrite.replace(node, Json::of(&text).text());
    }
    let parts = node.items().chain(node.pairs().flat_map(|(key, value)| [key, value]));
    parts.for_each(|part| respell(part, rewrite));
}

/// Sets each record's `follows_failure`.
fn note_failures(records: &mut [RecordedCall]) {
    let mut failed = HashSet::new();
    for record in records {
        record.follows_failure = failed.contains(&record.tool);
        if record.attempts > 0 && record.value.is_none() {
            failed.insert(record.tool.clone());
        }
    }
}

/// Sets each record's `is_nested` and `nested_tools`.
fn link_nested(records: &mut [RecordedCall]) {
    let ids = records.iter().enumerate();
    let by_id: HashMap<_, _> =
        ids.filter_map(|(index, record)| Some((record.invocation_id.as_ref()?, index))).collect();
    let parent_of = |record: &RecordedCall| by_id.get(record.parent.as_ref()?).copied();
    let parents: Vec<_> = records.iter().map(parent_of).collect();
    for (index, &parent) in parents.iter().enumerate().filter(|(_, parent)| parent.is_some()) {
        records[index].is_nested = true;
        if records[index].used_its_tool() {
            let tool = records[index].tool.clone();
            for ancestor in std::iter::successors(parent, |&at| parents[at]).take(MOST_ANCESTORS) {
                records[ancestor].nested_tools.insert(tool.clone());
            }
        }
    }
}
