//! The report in JUnit's XML, which CI systems read.

use super::transcripts::Case;
use super::worker::{Check, CheckResult, Finding};
use crate::cli::output::visible_lines;
use crate::transcript::Mismatch;

/// One `testcase`, of a transcript or of a worker's check.
pub struct JunitCase {
    attributes: Vec<(&'static str, String)>,
    duration_ms: u64,
    result: JunitResult,
}

enum JunitResult {
    Passed,
    Failed { message: String, details: String, stderr: String },
    Skipped(&'static str),
}

impl JunitCase {
    pub fn of_case(case: &Case) -> Self {
        let Case { file, framing, duration_ms, .. } = case;
        let name = format!("{file} ({framing})");
        let mut attributes =
            vec![("classname", file.clone()), ("name", name), ("file", file.clone())];
        let mut result = JunitResult::Passed;
        if let Some(Mismatch { line, step, message, diff, stderr }) = &case.failure {
            attributes.push(("line", line.to_string()));
            let details = format!("{file}:{line}: {step}\n{diff}");
            result =
                JunitResult::Failed { message: message.clone(), details, stderr: stderr.clone() };
        }
        Self { attributes, duration_ms: *duration_ms, result }
    }

    pub fn of_check(command: &str, check: &Check) -> Self {
        let result = match &check.verdict {
            CheckResult::Passed(_) => JunitResult::Passed,
            CheckResult::Skipped(reason) => JunitResult::Skipped(reason),
            CheckResult::Failure(Finding { mistake, message, fix, stderr }) => {
                JunitResult::Failed {
                    message: message.clone(),
                    details: format!("{mistake}: {message}\n{fix}"),
                    stderr: stderr.clone(),
                }
            }
        };
        let attributes = vec![("classname", command.to_owned()), ("name", check.name.clone())];
        Self { attributes, duration_ms: check.duration_ms, result }
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.result, JunitResult::Failed { .. })
    }

    fn xml(&self) -> String {
        let attribute = |(name, value): &(&str, String)| format!(r#" {name}="{}""#, escape(value));
        let attributes: String = self.attributes.iter().map(attribute).collect();
        let start = format!(r#"    <testcase{attributes} time="{}""#, seconds(self.duration_ms));
        let inside = match &self.result {
            JunitResult::Passed => return format!("{start}/>\n"),
            JunitResult::Skipped(reason) => format!(r#"<skipped message="{}"/>"#, escape(reason)),
            JunitResult::Failed { message, details, stderr } => {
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

pub fn junit(junit_cases: &[JunitCase]) -> String {
    let (tests, failures) =
        (junit_cases.len(), junit_cases.iter().filter(|it| it.has_failed()).count());
    let skipped =
        junit_cases.iter().filter(|it| matches!(it.result, JunitResult::Skipped(_))).count();
    let time = seconds(junit_cases.iter().map(|junit_case| junit_case.duration_ms).sum());
    let totals = format!(r#"tests="{tests}" failures="{failures}" errors="0" time="{time}""#);
    let cases: String = junit_cases.iter().map(JunitCase::xml).collect();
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
    let text = visible_lines(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
