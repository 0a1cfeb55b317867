//! The JSON of a notification. Slack reads `text` and `blocks`, and other receivers read `request`.
//!
//! Whatever a model or a user wrote appears only in blocks of plain text, where it can neither
//! mention anybody nor become a link.

use serde::Serialize;
use serde_json::{Value, json};

use crate::config::NotifyTarget;
use crate::json::Document;
use crate::protocol::{ApprovalRequest, Json, Time};
use crate::store::Label;
use crate::visible::{clipped, visible_json};

/// Slack refuses a block of over 3,000 characters.
const LONGEST_BLOCK: usize = 2800;
const LONGEST_NAME: usize = 100;
const LONGEST_LINE: usize = 400;
/// Arguments larger than this are replaced in `request` by a `$cut` mark.
const MOST_ARGUMENT_BYTES: usize = 8 << 10;

pub struct NotificationMessage {
    heading: String,
    paragraphs: Vec<String>,
    request: RequestSummary,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
struct RequestSummary {
    approval_id: String,
    link: String,
    tool: String,
    user_id: Option<String>,
    agent: Option<String>,
    approvers: Option<Vec<String>>,
    expires_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    arguments: Option<Json>,
}

#[derive(Serialize)]
struct NotificationBody {
    text: String,
    blocks: Vec<Value>,
    unfurl_links: bool,
    request: RequestSummary,
}

impl NotificationMessage {
    pub fn of(request: &ApprovalRequest, target: &NotifyTarget) -> Self {
        let call = &request.call;
        let name = |label: Label| Some(clipped(&label.of(&call.context)?, LONGEST_NAME));
        let mut summary = RequestSummary {
            approval_id: request.approval_id.clone(),
            link: String::new(),
            tool: call.tool.clone(),
            user_id: name(Label::User),
            agent: name(Label::Agent),
            approvers: request.approvers.clone(),
            expires_at: request.expires_at,
            reason: None,
            arguments: None,
        };
        let mut facts = Vec::new();
        if let Some(user) = &summary.user_id {
            facts.push(format!("User: {user}"));
        }
        if let Some(agent) = &summary.agent {
            facts.push(format!("Agent: {agent}"));
        }
        if let Some(names) = &request.approvers {
            facts.push(format!("For: {}", clipped(&names.join(" or "), LONGEST_LINE)));
        }
        let mut paragraphs = vec![facts.join("\n")];
        // The reason is shown only with the arguments, because it may quote one of them.
        if target.shows_arguments {
            summary.reason = request.reason.as_ref().map(|reason| clipped(reason, LONGEST_LINE));
            summary.arguments = Some(bounded(&call.arguments));
            paragraphs.extend(summary.reason.clone());
            paragraphs.push(argument_lines(&call.arguments));
        }
        paragraphs.retain(|paragraph| !paragraph.is_empty());
        let heading = format!("{} waits for approval", clipped(&call.tool, LONGEST_NAME));
        Self { heading, paragraphs, request: summary }
    }

    pub fn approval_id(&self) -> &str {
        &self.request.approval_id
    }

    pub fn body(&self, ui_url: &str) -> String {
        let link = format!("{ui_url}/requests/{}", self.request.approval_id);
        let mut blocks: Vec<_> = [&self.heading]
            .into_iter()
            .chain(&self.paragraphs)
            .map(|text| plain_block(text))
            .collect();
        let open = format!("<{link}|Open the request>");
        blocks.push(json!({"type": "section", "text": {"type": "mrkdwn", "text": open}}));
        let text = format!("{}: {link}", escaped(&self.heading));
        let request = RequestSummary { link, ..self.request.clone() };
        visible_json(
            Json::of(&NotificationBody { text, blocks, unfurl_links: false, request }).text(),
        )
    }
}

fn plain_block(text: &str) -> Value {
    let text = json!({"type": "plain_text", "text": escaped(text), "emoji": false});
    json!({"type": "section", "text": text})
}

fn bounded(arguments: &Json) -> Json {
    match arguments.text().len() {
        ..=MOST_ARGUMENT_BYTES => arguments.clone(),
        bytes => Json::of(&json!({"$cut": {"bytes": bytes}})),
    }
}

/// One line for each argument, until a block is full.
fn argument_lines(arguments: &Json) -> String {
    let document = Document::parse(arguments.text());
    let mut lines = Vec::new();
    let mut bytes = 0;
    for (name, value) in document.root().members() {
        let line =
            format!("{}: {}", clipped(&name, LONGEST_NAME), clipped(value.text(), LONGEST_LINE));
        bytes += line.len() + 1;
        lines.push(line);
        if bytes > LONGEST_BLOCK {
            break;
        }
    }
    lines.join("\n")
}

/// Escapes the three characters that Slack treats as markup, and cuts the text to fit a block.
fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if escaped.len() > LONGEST_BLOCK - LONGEST_NAME {
            return escaped + "… (cut: open the request to read it all)";
        }
        match character {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            other => escaped.push(other),
        }
    }
    escaped
}
