//! Choosing entries, and gathering them into pages.

use super::label::Label;
use super::story::Story;
use crate::protocol::{LedgerEntry, Time};

const PAGE_ENTRIES: usize = 1000;
const PAGE_BYTES: usize = 16 << 20;

/// What an entry must match, all of it.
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
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    NewestFirst,
    OldestFirst,
}

/// Up to `limit` matching entries, from the one numbered `start` on.
#[derive(Debug, Clone)]
pub struct Search {
    pub filter: Filter,
    pub order: Order,
    pub start: Option<i64>,
    pub limit: usize,
}

#[derive(Default)]
pub struct Page {
    pub stories: Vec<Story>,
    /// Where the next page starts, if there is one.
    pub next: Option<i64>,
    bytes: usize,
}

impl Filter {
    /// A database only narrows a search. This decides.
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
    }

    /// What it asks of a call's context.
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

impl Page {
    /// Adds the story if it matches. False once the page is complete.
    pub fn offer(&mut self, story: Story, search: &Search) -> bool {
        if !search.filter.matches(&story.entry) {
            return true;
        }
        if self.stories.len() == search.limit.min(PAGE_ENTRIES) || self.bytes >= PAGE_BYTES {
            self.next = Some(story.number);
            return false;
        }
        self.bytes += story.bytes;
        self.stories.push(story);
        true
    }
}
