//! What holds for any file that is given as a recording.

use super::file::parse;
use crate::diagnostic::{Report, SourceFile};

/// A problem can be shown at its place, each record is on a line of the file, and two files that
/// are joined have the records of both.
pub fn replay(text: &str) {
    match parse(text) {
        Ok(records) => {
            assert!(records.iter().all(|record| (1..=text.lines().count()).contains(&record.line)));
            let joined = parse(&format!("{text}\r\n\u{feff}{text}"));
            assert_eq!(joined.ok().map(|joined| joined.len()), Some(2 * records.len()));
        }
        Err(problem) => Report::single(SourceFile::new("run.jsonl", text), problem).assert_shown(),
    }
}
