//! One call, with its arguments, its result and each of its events.

use askama::Template;
use axum::extract::Path;
use axum::http::StatusCode;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::protocol::{Json, LedgerEntry, Time};
use crate::report::{
    describe_event, error_details, error_message, format_duration, short_id, unrecorded_status,
};
use crate::store::{CallHistory, Event, Label, RecordedEvent, outcome};
use crate::ui::page::{PageFrame, ProblemPage, Rendered, Visit, render};
use crate::ui::rows::{ValueRow, rows_of_edit, rows_without_schema};
use crate::ui::wording::{CallLine, in_words};

const TIMELINE: &str = "/ledger/timeline";

#[derive(Template)]
#[template(path = "call.html")]
struct CallPage<'a> {
    frame: PageFrame,
    history: &'a CallHistory,
    entry: &'a LedgerEntry,
    line: CallLine,
}

struct EventLine {
    at: Time,
    /// The time since the call was received.
    after: String,
    verb: String,
    detail: String,
    /// The session that wrote the event, if that is not the session that received the call.
    elsewhere: Option<String>,
}

struct RelatedLink {
    name: &'static str,
    text: String,
    href: String,
}

pub async fn show(visit: Visit, Path(id): Path<String>) -> Rendered {
    let frame = visit.frame("/ledger");
    let history = visit.store().history_of(&id).await?;
    let history = history
        .ok_or_else(|| ProblemPage::not_found("No call has this id. It may have been pruned."))?;
    let entry = &history.entry;
    let line = CallLine::of(entry);
    Ok(render(StatusCode::OK, &CallPage { frame, history: &history, entry, line }))
}

impl CallPage<'_> {
    fn event_lines(&self) -> Vec<EventLine> {
        let line = |recorded: &RecordedEvent| {
            let utc = |time: Time| time.0.strftime("%F %T UTC").to_string();
            let (verb, detail) = describe_event(&recorded.event, utc);
            let after = recorded.at.0.duration_since(self.entry.received_at.0).as_secs_f64();
            let is_elsewhere = *recorded.session_id != self.entry.session_id;
            EventLine {
                at: recorded.at,
                after: format_duration(after.max(0.0)),
                verb: in_words(&verb),
                detail,
                elsewhere: is_elsewhere.then(|| short_id(&recorded.session_id)),
            }
        };
        // The event that asked for approval already says that the call was told to wait.
        let is_pending_answer = |event: &Event| matches!(event, Event::Finished { outcome, .. } if outcome == outcome::PENDING);
        self.history
            .events
            .iter()
            .filter(|recorded| !is_pending_answer(&recorded.event))
            .map(line)
            .collect()
    }

    fn arguments(&self) -> Vec<ValueRow> {
        rows_of_edit(&self.entry.arguments, self.entry.final_arguments(), &serde_json::Value::Null)
    }

    fn context(&self) -> Vec<ValueRow> {
        rows_without_schema(&Json::of(&self.entry.context))
    }

    fn links(&self) -> Vec<RelatedLink> {
        let entry = self.entry;
        let approval = entry.approval.as_ref();
        let repeats = entry.repeats.as_ref().or(approval.and_then(|asked| asked.repeats.as_ref()));
        let links = [
            RelatedLink::to_label("User", "/ledger", "user", Label::User.of(&entry.context)),
            RelatedLink::to_label("Agent", "/ledger", "agent", Label::Agent.of(&entry.context)),
            RelatedLink::to_label("Thread", TIMELINE, "thread", Label::Thread.of(&entry.context)),
            RelatedLink::to_label("Run", TIMELINE, "run", Label::Run.of(&entry.context)),
            RelatedLink::to_id("Called by", "/calls", entry.parent.as_ref()),
            RelatedLink::to_id("Repeats", "/calls", repeats),
            RelatedLink::to_id("Request", "/requests", approval.map(|asked| &asked.approval_id)),
        ];
        links.into_iter().flatten().collect()
    }
}

impl RelatedLink {
    /// A link to `page` with one filter set, if the call has a `value` for that filter.
    fn to_label(
        name: &'static str,
        page: &str,
        filter: &str,
        value: Option<String>,
    ) -> Option<Self> {
        let text = value?;
        let query = serde_urlencoded::to_string([(filter, &text)]).ok()?;
        Some(Self { name, text, href: format!("{page}?{query}") })
    }

    fn to_id(name: &'static str, section: &str, id: Option<&String>) -> Option<Self> {
        let id = id?;
        let encoded = utf8_percent_encode(id, NON_ALPHANUMERIC);
        Some(Self { name, text: short_id(id), href: format!("{section}/{encoded}") })
    }
}
