//! Exporting the ledger for other programs, as JSON lines or as CSV.

use super::text::one_line;
use crate::protocol::{Json, LedgerEntry};
use crate::store::CallHistory;
use crate::visible::{visible, visible_json};

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum ExportFormat {
    /// One entry a line, as `ledger/query` gives it
    #[default]
    Jsonl,
    /// For a spreadsheet: no cell is taken for a formula
    Csv,
}

type CellReader = fn(&LedgerEntry) -> Option<String>;

const COLUMNS: [(&str, CellReader); 18] = [
    ("receivedAt", |entry| Some(entry.received_at.0.to_string())),
    ("invocationId", |entry| Some(visible(&entry.invocation_id))),
    ("callId", |entry| Some(visible(&entry.call_id))),
    ("tool", |entry| Some(visible(&entry.tool))),
    ("outcome", |entry| Some(visible(&entry.outcome))),
    ("durationMs", |entry| entry.duration_ms.map(|ms| ms.to_string())),
    ("attempts", |entry| Some(entry.attempts.to_string())),
    ("cached", |entry| Some(entry.cached.to_string())),
    ("arguments", |entry| Some(json_cell(&entry.arguments))),
    ("finalArguments", |entry| Some(json_cell(entry.final_arguments()))),
    ("context", |entry| Some(json_cell(&Json::of(&entry.context)))),
    ("rule", |entry| entry.ruling.as_ref()?.rule.as_deref().map(visible)),
    ("approvalId", |entry| Some(visible(&entry.approval.as_ref()?.approval_id))),
    ("answeredBy", |entry| entry.approval.as_ref()?.by.as_deref().map(visible)),
    ("answerReason", |entry| entry.approval.as_ref()?.reason.as_deref().map(visible)),
    ("value", |entry| entry.value.as_ref().map(json_cell)),
    ("error", |entry| entry.error.as_ref().map(json_cell)),
    ("sessionId", |entry| Some(visible(&entry.session_id))),
];

impl ExportFormat {
    pub fn header(self) -> Vec<u8> {
        match self {
            Self::Jsonl => Vec::new(),
            Self::Csv => csv_rows([COLUMNS.map(|(name, _)| name.to_owned())]),
        }
    }

    pub fn rows(self, histories: &[CallHistory]) -> Vec<u8> {
        let entries = histories.iter().map(|history| &history.entry);
        match self {
            Self::Jsonl => {
                let lines = entries.map(|entry| json_line(&Json::of(entry)) + "\n");
                lines.collect::<String>().into_bytes()
            }
            Self::Csv => csv_rows(entries.map(|entry| {
                COLUMNS.map(|(_, cell)| cell(entry).map(without_formula).unwrap_or_default())
            })),
        }
    }
}

/// JSON on one line, safe for a terminal. Stored values keep the layout that they came with, so
/// they may have line breaks.
pub fn json_line(json: &Json) -> String {
    visible_json(json.text()).replace('\n', " ")
}

fn json_cell(json: &Json) -> String {
    visible_json(&one_line(json)).replace('\n', " ")
}

/// Puts an apostrophe before a cell that a spreadsheet would take for a formula.
fn without_formula(cell: String) -> String {
    let formula = cell.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if formula { format!("'{cell}") } else { cell }
}

/// Every text is quoted, so that a `;` in it starts no new cell in spreadsheets that separate by
/// `;`.
fn csv_rows(rows: impl IntoIterator<Item = [String; COLUMNS.len()]>) -> Vec<u8> {
    let mut writer =
        csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(Vec::new());
    for row in rows {
        writer.write_record(row).expect("rows of one length are written to memory");
    }
    writer.into_inner().expect("memory takes every write")
}
