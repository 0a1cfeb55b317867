//! One call's whole story.

use askama::Template;
use axum::extract::Path;
use axum::http::StatusCode;

use super::filters::Filters;
use crate::protocol::{Json, LedgerEntry, Time};
use crate::report::{describe, epilogue, error_details, error_message, short_id, span};
use crate::store::{Event, Label, Step, Story, outcome};
use crate::ui::page::{Frame, Problem, Rendered, Visit, render};
use crate::ui::rows::{Row, rows_of_edit, rows_without_schema};
use crate::ui::wording::{CallLine, in_words};

#[derive(Template)]
#[template(path = "call.html")]
struct Call<'a> {
    frame: Frame,
    story: &'a Story,
    entry: &'a LedgerEntry,
    line: CallLine,
}

struct Told {
    at: Time,
    /// Since the call was received.
    after: String,
    verb: String,
    detail: String,
    /// The process that wrote it, if that is not the one that received the call.
    elsewhere: Option<String>,
}

struct Link {
    name: &'static str,
    text: String,
    href: String,
}

pub async fn show(visit: Visit, Path(id): Path<String>) -> Rendered {
    let (frame, story) = (visit.frame("/ledger"), visit.store().story_of(&id).await?);
    let story =
        story.ok_or_else(|| Problem::not_found("No call has this id. It may have been pruned."))?;
    let (entry, line) = (&story.entry, CallLine::of(&story.entry));
    Ok(render(StatusCode::OK, &Call { frame, story: &story, entry, line }))
}

impl Call<'_> {
    fn steps(&self) -> Vec<Told> {
        let told = |step: &Step| {
            let utc = |time: Time| time.0.strftime("%F %T UTC").to_string();
            let (verb, detail) = describe(&step.event, utc);
            let after = step.at.0.duration_since(self.entry.received_at.0).as_secs_f64();
            let is_elsewhere = *step.session_id != self.entry.session_id;
            Told {
                at: step.at,
                after: span(after.max(0.0)),
                verb: in_words(&verb),
                detail,
                elsewhere: is_elsewhere.then(|| short_id(&step.session_id)),
            }
        };
        // That a deferred call was told to wait is no news after the step that asked.
        let is_news = |step: &&Step| !matches!(&step.event, Event::Finished { outcome, .. } if outcome == outcome::PENDING);
        self.story.steps.iter().filter(is_news).map(told).collect()
    }

    fn arguments(&self) -> Vec<Row> {
        rows_of_edit(&self.entry.arguments, self.entry.final_arguments(), &serde_json::Value::Null)
    }

    fn context(&self) -> Vec<Row> {
        rows_without_schema(&Json::of(&self.entry.context))
    }

    fn links(&self) -> Vec<Link> {
        let (entry, mut links) = (self.entry, Vec::new());
        let mut add_filter = |name, label: Label, page, set: fn(&mut Filters) -> &mut String| {
            let Some(text) = label.of(&entry.context) else { return };
            let mut filters = Filters::default();
            set(&mut filters).clone_from(&text);
            links.push(Link { name, text, href: format!("{page}?{}", filters.query()) });
        };
        add_filter("User", Label::User, "/ledger", |it| &mut it.user);
        add_filter("Agent", Label::Agent, "/ledger", |it| &mut it.agent);
        add_filter("Thread", Label::Thread, "/ledger/timeline", |it| &mut it.thread);
        add_filter("Run", Label::Run, "/ledger/timeline", |it| &mut it.run);
        let approval = entry.approval.as_ref();
        for (name, page, id) in [
            ("Called by", "calls", entry.parent.as_ref()),
            (
                "Repeats",
                "calls",
                entry.repeats.as_ref().or(approval.and_then(|it| it.repeats.as_ref())),
            ),
            ("Request", "requests", approval.map(|it| &it.approval_id)),
        ] {
            let Some(id) = id else { continue };
            let encoded =
                percent_encoding::utf8_percent_encode(id, percent_encoding::NON_ALPHANUMERIC);
            links.push(Link { name, text: short_id(id), href: format!("/{page}/{encoded}") });
        }
        links
    }
}
