//! What `sidecall test` prints.

use anstyle::{AnsiColor, Style};
use serde_json::json;

use super::transcripts::Case;
use super::worker::{Check, CheckResult, Finding};
use crate::cli::output::{self, BOLD, DIM, GREEN, OutputFormat, RED, YELLOW};
use crate::transcript::{Mismatch, TraceEvent};
use crate::visible::visible;

/// How many lines are shown from the end of a process's stderr.
const STDERR_LINES: usize = 20;

pub fn case(case: &Case) {
    let (style, verdict) = match &case.failure {
        Some(_) => (RED, "FAILED"),
        None if case.updated => (YELLOW, "updated"),
        None => (GREEN, "ok"),
    };
    let (file, framing, time) = (visible(&case.file), case.framing, case.duration_ms);
    output::line(format_args!(
        "{style}{verdict:7}{style:#} {file} {DIM}{framing}, {time} ms{DIM:#}"
    ));
    events(case.events.as_deref());
    if let Some(failure) = &case.failure {
        explain(&file, failure);
    }
}

pub fn check(check: &Check) {
    let (style, verdict, note) = match &check.verdict {
        CheckResult::Passed(seen) => (GREEN, "ok", seen.as_str()),
        CheckResult::Failure(finding) => (RED, "FAILED", finding.mistake),
        CheckResult::Skipped(reason) => (YELLOW, "skipped", *reason),
    };
    let note = if note.is_empty() { String::new() } else { format!(": {}", visible(note)) };
    output::line(format_args!(
        "{style}{verdict:7}{style:#} {}{DIM}{note}{DIM:#}",
        visible(&check.name)
    ));
    events(check.events.as_deref());
    if let CheckResult::Failure(Finding { message, fix, stderr, .. }) = &check.verdict {
        output::line("");
        for line in message.lines() {
            output::line(format_args!("  {BOLD}{}{BOLD:#}", visible(line)));
        }
        output::line(format_args!("  fix: {fix}"));
        end_of_stderr("worker", stderr);
    }
}

fn events(events: Option<&[TraceEvent]>) {
    for event in events.unwrap_or_default() {
        let text = match event {
            TraceEvent::Sent(message) => format!("--> {message}"),
            TraceEvent::Received(message) => format!("<-- {message}"),
            TraceEvent::Step(step) => step.clone(),
        };
        indented(DIM, &text);
    }
}

fn explain(file: &str, Mismatch { line, step, message, diff, stderr }: &Mismatch) {
    output::line(format_args!("\n  {BOLD}{file}:{line}:{BOLD:#} {}", visible(message)));
    indented(Style::new(), step);
    if !diff.is_empty() {
        output::line("");
    }
    for line in diff.lines() {
        let style = match line.chars().next() {
            Some('-') => AnsiColor::Red.on_default(),
            Some('+') => GREEN,
            _ => DIM,
        };
        indented(style, line);
    }
    end_of_stderr("server", stderr);
}

fn end_of_stderr(whose: &str, stderr: &str) {
    let said: Vec<_> = stderr.trim().lines().collect();
    if !said.is_empty() {
        output::line(format_args!("\n  The {whose}'s stderr:"));
    }
    for line in &said[said.len().saturating_sub(STDERR_LINES)..] {
        indented(DIM, line);
    }
    output::line("");
}

fn indented(style: Style, text: &str) {
    output::line(format_args!("    {style}{}{style:#}", visible(text)));
}

pub fn summary_of_cases(cases: &[Case], format: OutputFormat) {
    let failed = cases.iter().filter(|case| case.failure.is_some()).count();
    let passed = cases.len() - failed;
    if format == OutputFormat::Json {
        output::json(&json!({ "passed": passed, "failed": failed, "cases": cases }));
    } else {
        totals(passed, failed, "");
    }
}

pub fn summary_of_checks(checks: &[Check], format: OutputFormat) {
    let count = |is: fn(&CheckResult) -> bool| checks.iter().filter(|it| is(&it.verdict)).count();
    let passed = count(|verdict| matches!(verdict, CheckResult::Passed(_)));
    let failed = count(|verdict| matches!(verdict, CheckResult::Failure(_)));
    let skipped = checks.len() - passed - failed;
    if format == OutputFormat::Json {
        output::json(
            &json!({ "passed": passed, "failed": failed, "skipped": skipped, "checks": checks }),
        );
    } else {
        totals(passed, failed, &format!(", {skipped} skipped"));
    }
}

fn totals(passed: usize, failed: usize, more: &str) {
    let style = if failed == 0 { GREEN } else { RED };
    output::line(format_args!("{style}{passed} passed, {failed} failed{more}{style:#}"));
}
