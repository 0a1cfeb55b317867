//! The table that `sidecall ledger list` prints.

use unicode_width::UnicodeWidthStr;

use super::style::style_of;
use crate::cli::output::{self, DIM};
use crate::cli::terminal::{self, clipped, padded};
use crate::protocol::LedgerEntry;
use crate::store::{CallHistory, Label};

/// The longest outcome's name: `invalid_arguments`.
const WIDEST_OUTCOME: usize = 17;
const WIDEST_LABEL: usize = 20;
const LABELS: [(Label, &str); 3] =
    [(Label::Thread, "THREAD"), (Label::User, "USER"), (Label::Agent, "AGENT")];

/// The widths of the columns that vary.
pub struct LedgerTable {
    tool: usize,
    outcome: usize,
    /// The label, heading and width of each column for a label that some call has.
    labels: Vec<(Label, &'static str, usize)>,
    arguments: usize,
}

impl LedgerTable {
    pub fn fitting(histories: &[CallHistory]) -> Self {
        Self::with_room(histories, 0, 0)
    }

    /// A table with room for calls that have yet to arrive.
    pub fn for_following(histories: &[CallHistory]) -> Self {
        Self::with_room(histories, 16, WIDEST_OUTCOME)
    }

    /// `tool` and `outcome` are the least widths of those columns.
    fn with_room(histories: &[CallHistory], tool: usize, outcome: usize) -> Self {
        let entries = || histories.iter().map(|history| &history.entry);
        let tool = entries().map(|entry| entry.tool.len()).fold(tool, usize::max).clamp(4, 32);
        let outcome = entries().map(|entry| entry.outcome.len()).fold(outcome, usize::max);
        let outcome = outcome.clamp(7, WIDEST_OUTCOME);
        let column = |(label, heading): (Label, &'static str)| {
            let values = entries().filter_map(|entry| label.of(&entry.context));
            let widest = values.map(|value| clipped(&value, WIDEST_LABEL).width()).max()?;
            Some((label, heading, widest.max(heading.len())))
        };
        let labels: Vec<_> = LABELS.into_iter().filter_map(column).collect();
        let of_labels: usize = labels.iter().map(|(.., width)| width + 2).sum();
        // The time, id, tool, outcome and duration, and two spaces after each.
        let used = 19 + 8 + tool + outcome + 8 + 5 * 2 + of_labels;
        let columns = terminal::columns(std::io::stdout()).unwrap_or(used + 120);
        Self { tool, outcome, labels, arguments: columns.saturating_sub(used).max(9) }
    }

    pub fn header(&self) {
        let Self { tool, outcome, .. } = *self;
        let labels = self.labels.iter().map(|(_, heading, width)| format!("{heading:width$}  "));
        output::line(format!(
            "{DIM}{:19}  {:8}  {:tool$}  {:outcome$}  {:>8}  {}ARGUMENTS{DIM:#}",
            "RECEIVED",
            "ID",
            "TOOL",
            "OUTCOME",
            "TOOK",
            labels.collect::<String>()
        ));
    }

    /// Prints an entry. False if nobody reads stdout any more.
    pub fn row(&self, entry: &LedgerEntry) -> bool {
        let style = style_of(&entry.outcome);
        let took = match entry.duration_ms {
            _ if entry.cached => "cached".to_owned(),
            Some(ms @ 60_000.0..) => format!("{:.0} min", ms / 60_000.0),
            Some(ms) => terminal::format_duration(ms / 1000.0),
            None => String::new(),
        };
        let labels = self.labels.iter().map(|(label, _, width)| {
            let value = label.of(&entry.context).unwrap_or_default();
            padded(&clipped(&value, *width), width + 2)
        });
        let line = format!(
            "{DIM}{}{DIM:#}  {:8}  {}  {style}{}{style:#}  {took:>8}  {}{}",
            terminal::local_time(entry.received_at),
            terminal::short_id(&entry.invocation_id),
            padded(&clipped(&entry.tool, self.tool), self.tool),
            padded(&clipped(&entry.outcome, self.outcome), self.outcome),
            labels.collect::<String>(),
            clipped(&terminal::pairs(entry.final_arguments()), self.arguments),
        );
        output::line(line.trim_end())
    }
}
