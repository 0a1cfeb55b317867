//! The JSON of a notification. Slack reads `text` and `blocks`, and other receivers `request`.
//!
//! What a model or a user wrote stands only in blocks of plain text, where it can neither mention
//! anybody nor become a link.

use serde::Serialize;
use serde_json::{Value, json};

use crate::json::Document;
use crate::protocol::{ApprovalRequest, Json, Time};
use crate::store::Label;
use crate::visible::{clipped, visible_json};

/// Slack refuses a block of over 3,000 characters.
const LONGEST_BLOCK: usize = 2800;
const LONGEST_NAME: usize = 100;
const LONGEST_LINE: usize = 400;
/// Larger arguments are left out of `request`, with a mark.
const MOST_ARGUMENT_BYTES: usize = 8 << 10;

pub struct Message {
    heading: String,
    paragraphs: Vec<String>,
    request: Summary,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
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
struct Body {
    text: String,
    blocks: Vec<Value>,
    unfurl_links: bool,
    request: Summary,
}

impl Message {
    pub fn of(request: &ApprovalRequest, shows_arguments: bool) -> Self {
        let call = &request.call;
        let name = |label: Label| Some(clipped(&label.of(&call.context)?, LONGEST_NAME));
        let mut summary = Summary {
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
        facts.extend(summary.user_id.iter().map(|user| format!("User: {user}")));
        facts.extend(summary.agent.iter().map(|agent| format!("Agent: {agent}")));
        let approvers = request.approvers.iter().map(|names| names.join(" or "));
        facts.extend(approvers.map(|names| format!("For: {}", clipped(&names, LONGEST_LINE))));
        let mut paragraphs = vec![facts.join("\n")];
        // The reason may tell an amount.
        if shows_arguments {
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
        let plain = |text: &String| json!({"type": "section", "text": {"type": "plain_text", "text": escaped(text), "emoji": false}});
        let mut blocks: Vec<_> =
            [&self.heading].into_iter().chain(&self.paragraphs).map(plain).collect();
        let open = format!("<{link}|Open the request>");
        blocks.push(json!({"type": "section", "text": {"type": "mrkdwn", "text": open}}));
        let text = format!("{}: {link}", escaped(&self.heading));
        let request = Summary { link, ..self.request.clone() };
        visible_json(Json::of(&Body { text, blocks, unfurl_links: false, request }).text())
    }
}

fn bounded(arguments: &Json) -> Json {
    match arguments.text().len() {
        ..=MOST_ARGUMENT_BYTES => arguments.clone(),
        bytes => Json::of(&json!({"$cut": {"bytes": bytes}})),
    }
}

/// One line for each, until a block is full.
fn argument_lines(arguments: &Json) -> String {
    let (document, mut lines, mut bytes) = (Document::parse(arguments.text()), Vec::new(), 0);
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

/// With Slack's three escapes, and no longer than a block.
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
