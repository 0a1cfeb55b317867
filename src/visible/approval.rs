//! An approval request as text for people, the same in every front end. Each line of the model's
//! text begins with a bar, so that the model cannot forge a line of the request itself.

use std::fmt::Write;

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::escape::{visible, visible_json};
use super::sandbox::describe_sandbox;
use super::width::{padded, wrapped};
use crate::json::{self, Document, Kind, Node};
use crate::protocol::{
    ApprovalListResult, ApprovalRequest, Json, ListedApproval, ShownApproval, ShownRequest,
};

/// Aligning and indenting multiply the size of a text, so an object that is larger or deeper than
/// this gets one plain line for each member.
const MOST_LAID_OUT_BYTES: usize = 64 << 10;
const MOST_LAID_OUT_DEPTH: usize = 16;
/// The width that values are laid out for, where the screen is not known.
const USUAL_COLUMNS: usize = 80;
/// The columns that a line takes beside its name and value: the bar and the spaces.
const MARGIN: usize = 4;

/// The whole request in plain text, with no line wrapped.
pub fn text(request: &ApprovalRequest) -> String {
    let plain = Style::new();
    let appearance = Appearance {
        columns: None,
        max_lines: usize::MAX,
        quiet: plain,
        strong: plain,
        warning: plain,
    };
    let mut text = RequestText::new(request, None, appearance).text;
    text.pop();
    text
}

pub fn shown_request(request: ApprovalRequest) -> ShownRequest {
    ShownRequest { text: text(&request), request }
}

pub fn shown_approval(ListedApproval { request, state }: ListedApproval) -> ShownApproval {
    ShownApproval { request: shown_request(request), state }
}

pub fn shown_list(list: ApprovalListResult) -> ApprovalListResult<ShownApproval> {
    let approvals = list.approvals.into_iter().map(shown_approval).collect();
    ApprovalListResult { approvals, next_cursor: list.next_cursor }
}

/// The width and the styles, which differ between the places where a request is shown.
#[derive(Clone, Copy)]
pub struct Appearance {
    /// The width past which lines are wrapped.
    pub columns: Option<usize>,
    /// The most lines that are shown of one value. The rest are only counted.
    pub max_lines: usize,
    pub quiet: Style,
    pub strong: Style,
    pub warning: Style,
}

pub struct RequestText {
    /// Complete lines, each with its line break.
    pub text: String,
    /// Whether some value has more lines than `max_lines`.
    pub is_shortened: bool,
    appearance: Appearance,
}

impl RequestText {
    /// An `edit` is shown in place of the request's arguments.
    pub fn new(request: &ApprovalRequest, edit: Option<&Json>, appearance: Appearance) -> Self {
        let call = &request.call;
        let mut rendering = Self { text: String::new(), is_shortened: false, appearance };
        rendering.line(appearance.strong, &format!("Run {}?", visible(&call.tool)));
        if let Some(reason) = &request.reason {
            rendering.line(appearance.warning, &visible(reason));
        }
        if let Some(earlier) = &request.earlier {
            let (time, outcome) = (earlier.received_at.0, visible(&earlier.outcome));
            let time = time.strftime("%Y-%m-%d %H:%M:%S UTC");
            let ending = match outcome.as_str() {
                "ok" => "It has run.".to_owned(),
                _ => format!("It may have run ({outcome})."),
            };
            rendering
                .line(appearance.warning, &format!("An equal call was made at {time}. {ending}"));
        }
        if let Some(names) = &request.approvers {
            let names = visible(&names.join(" or "));
            rendering.line(appearance.warning, &format!("Only {names} may answer."));
        }
        if let Some(sandbox) = &request.sandbox {
            rendering
                .line(appearance.quiet, &format!("In a sandbox: {}", describe_sandbox(sandbox)));
        }
        if !call.context.0.is_empty() {
            rendering.section("Context", &Json::of(&call.context));
        }
        match edit {
            Some(edit) => rendering.section("Arguments, as edited", edit),
            None => rendering.section("Arguments", &call.arguments),
        }
        rendering
    }

    fn line(&mut self, style: Style, shown: &str) {
        _ = writeln!(self.text, "{style}{shown}{style:#}");
    }

    fn section(&mut self, title: &str, object: &Json) {
        let document = Document::parse(object.text());
        let root = document.root();
        if root.kind() == Kind::Object && root.len() == 0 {
            return self.line(self.appearance.quiet, "No arguments");
        }
        self.line(self.appearance.quiet, title);
        if root.kind() != Kind::Object {
            self.value("", 0, &one_line(root));
        } else if root.text().len() > MOST_LAID_OUT_BYTES
            || json::nests_deeper_than(MOST_LAID_OUT_DEPTH, root.text())
        {
            for (name, value) in root.members() {
                self.value("", 0, &format!("{}  {}", visible(&name), one_line(value)));
            }
        } else {
            self.aligned_members(root);
        }
    }

    fn aligned_members(&mut self, object: Node) {
        let columns = self.appearance.columns.unwrap_or(USUAL_COLUMNS);
        let widths = object.members().map(|(name, _)| visible(&name).width());
        let width = widths.filter(|&width| width <= columns / 3).max().unwrap_or(0);
        for (name, value) in object.members() {
            let mut name = visible(&name);
            if name.width() > width {
                self.value("", 0, &format!("{name}:"));
                name.clear();
            }
            self.value(&name, width, &laid_out(value, columns.saturating_sub(width + MARGIN)));
        }
    }

    /// Writes a value's `lines`, which are escaped already. The first stands beside `name`, which
    /// is padded to `width`.
    fn value(&mut self, name: &str, width: usize, lines: &str) {
        let Appearance { columns, max_lines, quiet, strong, warning } = self.appearance;
        let mut rows = lines.split('\n').flat_map(|line| match columns {
            Some(columns) => wrapped(line, columns.saturating_sub(width + MARGIN).max(8)),
            None => vec![line],
        });
        let mut label = padded(name, width);
        let gap = if width == 0 { "" } else { "  " };
        for row in rows.by_ref().take(max_lines) {
            _ = writeln!(self.text, "{quiet}│{quiet:#} {strong}{label}{strong:#}{gap}{row}");
            label = " ".repeat(width);
        }
        if let more @ 1.. = rows.count() {
            self.line(warning, &format!("… {more} more lines are not shown"));
            self.is_shortened = true;
        }
    }
}

/// The value as it was written, on one line and with hidden characters escaped.
fn one_line(value: Node) -> String {
    visible_json(value.text()).replace('\n', " ")
}

/// A small value with hidden characters escaped. It takes several lines if it is a string with line
/// breaks, or is wider than `columns`.
fn laid_out(value: Node, columns: usize) -> String {
    let Ok(tree) = json::parse(value.text()) else { return one_line(value) };
    let line = tree.to_string();
    visible_json(&match value.kind() {
        Kind::String => lines_of_string(&line).join("\n"),
        _ if line.width() <= columns => line,
        _ => format!("{tree:#}"),
    })
}

/// A quoted JSON string, broken after each `\n` in it.
fn lines_of_string(quoted: &str) -> Vec<&str> {
    let (mut lines, mut start, mut escaped) = (Vec::new(), 0, false);
    for (at, byte) in quoted.bytes().enumerate() {
        if escaped && byte == b'n' && at + 2 < quoted.len() {
            lines.push(&quoted[start..=at]);
            start = at + 1;
        }
        escaped = !escaped && byte == b'\\';
    }
    lines.push(&quoted[start..]);
    lines
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{ApprovalMode, Time};

    fn text_of(arguments: &str) -> String {
        let call = format!(
            r#"{{"tool": "pay", "toolId": "t", "invocationId": "i", "callId": "c",
                "context": {{"userId": "u1"}}, "arguments": {arguments}}}"#
        );
        let now = Time(jiff::Timestamp::now());
        text(&ApprovalRequest {
            call: serde_json::from_str(&call).unwrap(),
            approval_id: "a".into(),
            reason: Some("It is\nmuch.".into()),
            mode: ApprovalMode::Wait,
            requested_at: now,
            expires_at: now,
            earlier: None,
            sandbox: None,
            approvers: None,
        })
    }

    #[test]
    fn digits_stay_and_the_models_lines_stand_behind_a_bar() {
        let arguments =
            r#"{"amount": 1.123456789012345678, "to\n": ["a", 1], "memo": "\u202eHi\nRun it?"}"#;
        let expected = r#"Run pay?
It is\nmuch.
Context
│ userId  "u1"
Arguments
│ amount  1.123456789012345678
│ to\n    ["a",1]
│ memo    "\u202eHi\n
│         Run it?""#;
        assert_eq!(text_of(arguments), expected);
    }

    #[test]
    fn large_and_deep_arguments_are_whole_and_hardly_grow() {
        let deep = format!("{}{}1{}", "[".repeat(100), "1,".repeat(999), "]".repeat(100));
        for value in [format!("[{}1]", "1,".repeat(100_000)), deep] {
            let text = text_of(&format!("{{\"a\": {value}, \"b\u{202e}\": [\n\"\u{202e}\"]}}"));
            assert!(text.ends_with(&format!("│ a  {value}\n│ b\\u202e  [ \"\\u202e\"]")));
        }
    }
}
