//! What `sidecall check` has found, as text or as JSON.

use serde::Serialize;
use serde_json::json;

use crate::cli::output::{self, OutputFormat, counted};
use crate::cli::terminal::visible;
use crate::diagnostic::{Diagnostic, Report, Severity};

#[derive(Default)]
pub struct CheckSummary {
    /// What was looked at, for the last line.
    pub checked: Vec<String>,
    pub reports: Vec<Report>,
    /// Facts that are not problems, but are worth knowing.
    pub notes: Vec<String>,
}

#[derive(Serialize)]
struct DiagnosticJson<'a> {
    severity: &'static str,
    message: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    help: Option<&'a str>,
    #[serde(skip_serializing_if = "String::is_empty")]
    file: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    column: Option<u32>,
}

impl CheckSummary {
    fn all(&self) -> impl Iterator<Item = (&Report, &Diagnostic)> {
        let reports = self.reports.iter();
        reports.flat_map(|report| report.diagnostics.iter().map(move |found| (report, found)))
    }

    pub fn count(&self, severity: Severity) -> usize {
        self.all().filter(|(_, found)| found.severity == severity).count()
    }

    pub fn print(&self, format: OutputFormat) {
        match format {
            OutputFormat::Json => self.print_json(),
            OutputFormat::Text => self.print_text(),
        }
    }

    fn print_json(&self) {
        let mut diagnostics = Vec::new();
        for (report, found) in self.all() {
            let (line, column) = report.position(found).unzip();
            diagnostics.push(DiagnosticJson {
                severity: noun(found.severity),
                message: &found.message,
                help: found.help.as_deref(),
                file: report.source.path.display().to_string(),
                line,
                column,
            });
        }
        let mut summary = json!({ "diagnostics": diagnostics });
        if !self.notes.is_empty() {
            summary["notes"] = json!(self.notes);
        }
        output::json(&summary);
    }

    fn print_text(&self) {
        for report in self.reports.iter().filter(|report| !report.diagnostics.is_empty()) {
            output::line(format_args!("{}\n", report.render()));
        }
        for note in &self.notes {
            output::line(format_args!("note: {}\n", visible(note)));
        }
        let mut totals = Vec::new();
        for severity in [Severity::Error, Severity::Warning] {
            let count = self.count(severity);
            if count > 0 {
                totals.push(counted(count as u64, noun(severity)));
            }
        }
        let (checked, totals) =
            (listed(&self.checked, "the tools"), listed(&totals, "no problems"));
        output::line(visible(&format!("Checked {checked}: {totals}.")));
    }
}

fn noun(severity: Severity) -> &'static str {
    match severity {
        Severity::Error => "error",
        Severity::Warning => "warning",
    }
}

/// The items in a sentence, as in "a, b and c".
pub fn listed(items: &[String], if_none: &str) -> String {
    match items {
        [] => if_none.to_owned(),
        [only] => only.clone(),
        [rest @ .., last] => format!("{} and {last}", rest.join(", ")),
    }
}
