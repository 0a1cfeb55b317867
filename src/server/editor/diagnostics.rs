//! What is wrong with a document, as LSP's diagnostics and quick fixes.

use std::collections::HashMap;

use gen_lsp_types as lsp;

use super::document::{DocumentKind, OpenDocument};
use super::state::notify;
use crate::agents;
use crate::config::{Config, KnownTool, missing_paths};
use crate::diagnostic::{Diagnostic, Severity, SourceFile};
use crate::rpc::Peer;

/// The tools that documents are checked against.
pub struct AvailableTools {
    /// Every name by which a role may ask for a tool.
    pub names_in_agents_file: Vec<String>,
    pub known: Vec<KnownTool>,
}

/// The problems of a document. This opens no other file and runs nothing, but may take long.
/// `tools` is `None` if none are known.
pub fn check(
    document: &OpenDocument,
    tools: Option<&AvailableTools>,
    max_bytes: usize,
) -> Vec<Diagnostic> {
    let path = document.uri.to_file_path().unwrap_or_else(|()| document.uri.path().into());
    let source = SourceFile::new(path, document.text.as_str());
    let report = match document.kind {
        DocumentKind::Agents => {
            let tools = tools.map(|tools| tools.names_in_agents_file.as_slice());
            let options = agents::PlanOptions {
                topic: None,
                tool_timeout: None,
                tools,
                allow_code: true,
                max_bytes,
            };
            Some(agents::check(source, &options))
        }
        DocumentKind::Config => match Config::parse(source) {
            Ok(config) => config.all_warnings(tools.map(|tools| tools.known.as_slice())),
            Err(mut report) => {
                report.diagnostics.extend(missing_paths(&report.source));
                Some(*report)
            }
        },
        DocumentKind::Tools => None,
    };
    report.map(|report| report.diagnostics).unwrap_or_default()
}

pub fn in_document(problem: &Diagnostic, document: &OpenDocument) -> lsp::Diagnostic {
    at_range(problem, problem.span.as_ref().map(|span| document.range(span)).unwrap_or_default())
}

pub fn at_range(problem: &Diagnostic, range: lsp::Range) -> lsp::Diagnostic {
    lsp::Diagnostic {
        range,
        severity: Some(match problem.severity {
            Severity::Error => lsp::DiagnosticSeverity::Error,
            Severity::Warning => lsp::DiagnosticSeverity::Warning,
        }),
        source: Some("sidecall".to_owned()),
        message: problem.sentence().into(),
        ..Default::default()
    }
}

pub fn publish(peer: &Peer, uri: lsp::Uri, version: Option<i32>, found: Vec<lsp::Diagnostic>) {
    let params = lsp::PublishDiagnosticsParams { uri, version, diagnostics: found };
    notify::<lsp::PublishDiagnosticsNotification>(peer, params);
}

/// A fix for each of `problems` that has one and touches `range`.
pub fn fixes(
    document: &OpenDocument,
    range: lsp::Range,
    problems: &[Diagnostic],
) -> Vec<lsp::CodeAction> {
    let from = document.offset(range.start);
    let to = document.offset(range.end);
    let fix = |problem: &Diagnostic| {
        let span = problem.span.as_ref().filter(|span| span.start <= to && from <= span.end)?;
        let new_text = problem.replacement.clone()?;
        let title = format!("Change to '{new_text}'");
        let edit = lsp::TextEdit { range: document.range(span), new_text };
        let changes = Some(HashMap::from([(document.uri.clone(), vec![edit])]));
        Some(lsp::CodeAction {
            title,
            kind: Some(lsp::CodeActionKind::QuickFix),
            diagnostics: Some(vec![in_document(problem, document)]),
            is_preferred: Some(true),
            edit: Some(lsp::WorkspaceEdit { changes, ..Default::default() }),
            ..Default::default()
        })
    };
    problems.iter().filter_map(fix).collect()
}
