//! Choosing entries, and gathering them into pages.

use std::ops::ControlFlow;
use std::time::Instant;

use super::event::outcome;
use super::history::CallHistory;
use super::label::Label;
use crate::json::Document;
use crate::protocol::{Json, LedgerEntry, Time};

/// A page ends at this many entries, or once it holds `PAGE_BYTES`, whatever limit was asked for.
const PAGE_ENTRIES: usize = 1000;
const PAGE_BYTES: usize = 16 << 20;
/// SQLite refuses a very long `LIKE` pattern.
const LONGEST_PATTERN: usize = 200;

/// Conditions on an entry, all of which must hold.
#[derive(Debug, Clone, Default)]
pub struct Filter {
    pub tool: Option<String>,
    pub outcome: Option<String>,
    pub run_id: Option<String>,
    pub thread_id: Option<String>,
    pub user_id: Option<String>,
    pub agent: Option<String>,
    pub call_id: Option<String>,
    pub invocation_id: Option<String>,
    /// The start or the end of an invocation's id.
    pub id_part: Option<String>,
    pub since: Option<Time>,
    pub before: Option<Time>,
    pub only_errors: bool,
    /// Text that the entry holds anywhere, in upper or lower case.
    pub text: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    NewestFirst,
    OldestFirst,
}

/// Up to `limit` matching entries, from the one numbered `start` on.
#[derive(Debug, Clone)]
pub struct LedgerSearch {
    pub filter: Filter,
    pub order: Order,
    pub start: Option<i64>,
    pub limit: usize,
    /// Once this time has passed, the page may end before it is full.
    pub deadline: Option<Instant>,
}

impl LedgerSearch {
    pub fn is_overdue(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }
}

#[derive(Default)]
pub struct EntryPage {
    pub histories: Vec<CallHistory>,
    /// The entry number at which the next page starts, if there is one.
    pub next: Option<i64>,
    bytes: usize,
}

impl Filter {
    /// Whether the entry meets every condition. A database's indexes only narrow a search, and this
    /// has the last word.
    pub fn matches(&self, entry: &LedgerEntry) -> bool {
        let is = |wanted: &Option<String>, found: &str| wanted.as_ref().is_none_or(|w| w == found);
        let has =
            |(label, wanted): (Label, &str)| label.of(&entry.context).as_deref() == Some(wanted);
        let id = &entry.invocation_id;
        is(&self.tool, &entry.tool)
            && is(&self.outcome, &entry.outcome)
            && is(&self.call_id, &entry.call_id)
            && is(&self.invocation_id, id)
            && self.context_labels().all(has)
            && self.id_part.as_ref().is_none_or(|part| id.starts_with(part) || id.ends_with(part))
            && self.since.is_none_or(|since| entry.received_at >= since)
            && self.before.is_none_or(|before| entry.received_at < before)
            && (!self.only_errors || outcome::is_error(&entry.outcome))
            && self.text.as_ref().is_none_or(|text| mentions(entry, &text.to_lowercase()))
    }

    /// A case-insensitive `LIKE` pattern that some record of every entry with `text` matches. The
    /// pattern keeps only characters that JSON never escapes.
    pub fn text_pattern(&self) -> Option<String> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || " -_.:@".contains(c);
        let plain = self.text.as_ref()?.split(|c| !is_plain(c)).max_by_key(|part| part.len())?;
        Some(format!("%{}%", &plain[..plain.len().min(LONGEST_PATTERN)]))
    }

    /// The labels that the filter wants in a call's context, with their values.
    pub fn context_labels(&self) -> impl Iterator<Item = (Label, &str)> {
        let labels = [
            (Label::Run, &self.run_id),
            (Label::Thread, &self.thread_id),
            (Label::User, &self.user_id),
            (Label::Agent, &self.agent),
        ];
        labels.into_iter().filter_map(|(label, value)| Some((label, value.as_deref()?)))
    }
}

fn mentions(entry: &LedgerEntry, lowercase: &str) -> bool {
    let is_in_text = |text: &str| text.to_lowercase().contains(lowercase);
    let is_in_json = |json: &Json| {
        Document::parse(json.text()).root().any(&mut |node| match node.as_str() {
            Some(text) => is_in_text(&text),
            None => !node.has_parts() && is_in_text(node.text()),
        })
    };
    let answer = entry.approval.iter().flat_map(|asked| asked.by.iter().chain(&asked.reason));
    let mut texts = [&entry.tool, &entry.call_id].into_iter().chain(answer);
    let arguments = [&entry.arguments, entry.final_arguments()];
    let mut values = arguments.into_iter().chain(&entry.value).chain(&entry.error);
    texts.any(|text| is_in_text(text))
        || values.any(is_in_json)
        || is_in_json(&Json::of(&entry.context))
}

impl EntryPage {
    /// Adds the entry if it matches the search. Breaks once the page is full.
    pub fn add_if_matching(
        &mut self,
        history: CallHistory,
        search: &LedgerSearch,
    ) -> ControlFlow<()> {
        if !search.filter.matches(&history.entry) {
            return ControlFlow::Continue(());
        }
        if self.histories.len() == search.limit.min(PAGE_ENTRIES) || self.bytes >= PAGE_BYTES {
            self.next = Some(history.number);
            return ControlFlow::Break(());
        }
        self.bytes += history.bytes;
        self.histories.push(history);
        ControlFlow::Continue(())
    }
}
