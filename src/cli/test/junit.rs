//! The report in JUnit's XML, which CI systems read.

use super::worker::{Check, Finding, Verdict};
use crate::transcript::{Case, Mismatch};
use crate::visible::visible;

/// One `testcase`, of a transcript or of a worker's check.
pub struct Entry {
    attributes: Vec<(&'static str, String)>,
    duration_ms: u64,
    ending: Ending,
}

enum Ending {
    Passed,
    Failed { message: String, details: String, stderr: String },
    Skipped(&'static str),
}

impl Entry {
    pub fn of_case(case: &Case) -> Self {
        let Case { file, framing, duration_ms, .. } = case;
        let name = format!("{file} ({framing})");
        let mut attributes =
            vec![("classname", file.clone()), ("name", name), ("file", file.clone())];
        let mut ending = Ending::Passed;
        if let Some(Mismatch { line, step, message, diff, stderr }) = &case.failure {
            attributes.push(("line", line.to_string()));
            let details = format!("{file}:{line}: {step}\n{diff}");
            ending = Ending::Failed { message: message.clone(), details, stderr: stderr.clone() };
        }
        Self { attributes, duration_ms: *duration_ms, ending }
    }

    pub fn of_check(command: &str, check: &Check) -> Self {
        let ending = match &check.verdict {
            Verdict::Passed(_) => Ending::Passed,
            Verdict::Skipped(reason) => Ending::Skipped(reason),
            Verdict::Failure(Finding { mistake, message, fix, stderr }) => Ending::Failed {
                message: message.clone(),
                details: format!("{mistake}: {message}\n{fix}"),
                stderr: stderr.clone(),
            },
        };
        let attributes = vec![("classname", command.to_owned()), ("name", check.name.clone())];
        Self { attributes, duration_ms: check.duration_ms, ending }
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.ending, Ending::Failed { .. })
    }

    fn xml(&self) -> String {
        let attribute = |(name, value): &(&str, String)| format!(r#" {name}="{}""#, escape(value));
        let attributes: String = self.attributes.iter().map(attribute).collect();
        let start = format!(r#"    <testcase{attributes} time="{}""#, seconds(self.duration_ms));
        let inside = match &self.ending {
            Ending::Passed => return format!("{start}/>\n"),
            Ending::Skipped(reason) => format!(r#"<skipped message="{}"/>"#, escape(reason)),
            Ending::Failed { message, details, stderr } => {
                let [message, details, stderr] = [message, details, stderr].map(|it| escape(it));
                format!(
                    "<failure message=\"{message}\">{details}</failure>\n      \
                     <system-err>{stderr}</system-err>"
                )
            }
        };
        format!("{start}>\n      {inside}\n    </testcase>\n")
    }
}

pub fn junit(entries: &[Entry]) -> String {
    let (tests, failures) = (entries.len(), entries.iter().filter(|it| it.has_failed()).count());
    let skipped = entries.iter().filter(|it| matches!(it.ending, Ending::Skipped(_))).count();
    let time = seconds(entries.iter().map(|entry| entry.duration_ms).sum());
    let totals = format!(r#"tests="{tests}" failures="{failures}" errors="0" time="{time}""#);
    let cases: String = entries.iter().map(Entry::xml).collect();
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {totals}>\n  \
         <testsuite name=\"sidecall\" {totals} skipped=\"{skipped}\">\n{cases}  </testsuite>\n</testsuites>\n"
    )
}

fn seconds(milliseconds: u64) -> String {
    format!("{}.{:03}", milliseconds / 1000, milliseconds % 1000)
}

/// XML has no way to write most control characters, so they are spelt out.
fn escape(text: &str) -> String {
    let text = text.lines().map(visible).collect::<Vec<_>>().join("\n");
    let text = text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
