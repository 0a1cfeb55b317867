//! Names, outcomes and calls in words for somebody who does not program.

use crate::json::{Document, Kind, Node};
use crate::protocol::{ApprovalRequest, ApprovalState, Context, Json, LedgerEntry, Time};
use crate::report::{error_message, format_duration};
use crate::rules::Approvers;
use crate::store::{Label, outcome};

/// A list shows at most this many characters of a value, and about `LINE_COLUMNS` of all a call's
/// values.
const VALUE_COLUMNS: usize = 48;
const LINE_COLUMNS: usize = 140;

/// A word or two, and the class that gives them their colour.
#[derive(Clone)]
pub struct Badge {
    pub text: String,
    pub tone: &'static str,
}

pub fn outcome_badge(outcome: &str) -> Badge {
    let (text, tone) = match outcome {
        "ok" => ("Done", "good"),
        "running" => ("Running", "wait"),
        "approval_pending" => ("Waiting", "wait"),
        "approval_expired" => ("Expired", "idle"),
        "cancelled" => ("Cancelled", "idle"),
        "unknown_approval" => ("Void", "idle"),
        "timeout" => ("Timed out", "bad"),
        "tool_failed" => ("Failed", "bad"),
        "unknown" => ("Outcome unknown", "bad"),
        other => return Badge { text: in_words(other), tone: "bad" },
    };
    Badge { text: text.to_owned(), tone }
}

/// The badge of a request. `run` is its call's entry, if the approval has been used.
pub fn state_badge(state: ApprovalState, run: Option<&LedgerEntry>) -> Badge {
    if let Some(run) = run.filter(|run| outcome::is_error(&run.outcome)) {
        let ending = outcome_badge(&run.outcome).text.to_lowercase();
        return Badge { text: format!("Approved, then {ending}"), tone: "bad" };
    }
    let (text, tone) = match state {
        ApprovalState::Open => ("Waiting", "wait"),
        ApprovalState::Approved | ApprovalState::Used => ("Approved", "good"),
        ApprovalState::Denied => ("Denied", "bad"),
        ApprovalState::Expired => ("Expired", "idle"),
        ApprovalState::Cancelled => ("Withdrawn", "idle"),
        ApprovalState::Void => ("Void", "idle"),
    };
    Badge { text: text.to_owned(), tone }
}

/// The start of a text on one line, ending in `…` if some is left out.
pub fn start_of_line(text: &str, characters: usize) -> String {
    let mut rest = text.chars().map(|c| if matches!(c, '\n' | '\r' | '\t') { ' ' } else { c });
    let start: String = rest.by_ref().take(characters).collect();
    if rest.next().is_some() { start + "…" } else { start }
}

/// Turns a name such as `order_id` into "Order id". A name of any other form stays as it is.
pub fn in_words(name: &str) -> String {
    let is_word = |word: &str| {
        !word.is_empty()
            && word.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
    };
    if !name.split('_').all(is_word) {
        return name.to_owned();
    }
    name[..1].to_uppercase() + &name[1..].replace('_', " ")
}

/// The start of a call's arguments: each name in words, and its value. What is left out is marked.
pub fn argument_summary(arguments: &Json) -> Vec<(String, String)> {
    let document = Document::parse(arguments.text());
    let mut parts = Vec::new();
    let mut columns = 0;
    let mut given = document.root().members().filter(|(_, value)| value.kind() != Kind::Null);
    while columns <= LINE_COLUMNS
        && let Some((name, value)) = given.next()
    {
        let name = in_words(&start_of_line(&name, VALUE_COLUMNS));
        let value = plain(value, VALUE_COLUMNS);
        columns += name.chars().count() + value.chars().count();
        parts.push((name, value));
    }
    let more = given.count();
    if more > 0 {
        parts.push((format!("and {more} more"), String::new()));
    }
    parts
}

/// The start of a value, without JSON's quotes and brackets.
fn plain(value: Node, columns: usize) -> String {
    fn write(value: Node, text: &mut String, enough: usize) {
        let members = value.members().map(|(name, value)| (Some(name), value));
        for (index, (name, part)) in
            members.chain(value.items().map(|item| (None, item))).enumerate()
        {
            if text.len() > enough {
                return;
            }
            if index > 0 {
                text.push_str(", ");
            }
            if let Some(name) = name {
                text.push_str(&name);
                text.push_str(": ");
            }
            write(part, text, enough);
        }
        match (value.kind(), value.as_bool()) {
            (_, Some(yes)) => text.push_str(if yes { "yes" } else { "no" }),
            (Kind::String | Kind::Number, _) => {
                text.push_str(&value.as_str().unwrap_or(value.text().into()))
            }
            _ if value.len() == 0 => text.push_str("none"),
            _ => {}
        }
    }
    let mut text = String::new();
    // A character has at most 4 bytes, so this writes more characters than fit, and the cut is
    // marked.
    write(value, &mut text, columns * 4);
    start_of_line(&text, columns)
}

/// The names of those who may answer, unless `visitor` may.
pub fn only_for(request: &ApprovalRequest, visitor: &str) -> Option<String> {
    let approvers = Approvers(request.approvers.clone());
    if approvers.include(Some(visitor)) { None } else { Some(approvers.0?.join(" or ")) }
}

/// Whom a call was made for, and by which agent.
pub struct CallerLabels {
    pub user: Option<String>,
    pub agent: Option<String>,
}

impl CallerLabels {
    pub fn of(context: &Context) -> Self {
        let name = |label: Label| Some(start_of_line(&label.of(context)?, VALUE_COLUMNS));
        Self { user: name(Label::User), agent: name(Label::Agent) }
    }
}

/// One call in a list.
pub struct CallLine {
    pub id: String,
    pub tool: String,
    pub arguments: Vec<(String, String)>,
    /// The start of the call's result, or of its error.
    pub ending: String,
    pub badge: Badge,
    pub made_by: CallerLabels,
    /// The call's thread or run, and the URL query that opens its timeline.
    pub timeline: Option<(String, String)>,
    pub at: Time,
    pub took: String,
}

impl CallLine {
    pub fn of(entry: &LedgerEntry) -> Self {
        let result = |value: &Json| plain(Document::parse(value.text()).root(), LINE_COLUMNS);
        let error =
            entry.error.as_ref().map(|error| start_of_line(&error_message(error), LINE_COLUMNS));
        let took = entry.finished_at.map(|end| end.0.duration_since(entry.received_at.0));
        Self {
            id: entry.invocation_id.clone(),
            tool: start_of_line(&entry.tool, LINE_COLUMNS),
            arguments: argument_summary(entry.final_arguments()),
            ending: error.or_else(|| entry.value.as_ref().map(result)).unwrap_or_default(),
            badge: outcome_badge(&entry.outcome),
            made_by: CallerLabels::of(&entry.context),
            timeline: timeline(&entry.context),
            at: entry.received_at,
            took: took.map(|took| format_duration(took.as_secs_f64().max(0.0))).unwrap_or_default(),
        }
    }
}

fn timeline(context: &Context) -> Option<(String, String)> {
    let named = |(key, label): (&'static str, Label)| Some((key, label.of(context)?));
    let (key, id) = [("thread", Label::Thread), ("run", Label::Run)].into_iter().find_map(named)?;
    Some((start_of_line(&id, VALUE_COLUMNS), serde_urlencoded::to_string([(key, &id)]).ok()?))
}

/// A whole number with a comma between thousands.
pub fn grouped(number: impl ToString) -> String {
    let mut text = number.to_string();
    for at in (1..text.len()).rev().skip(2).step_by(3) {
        text.insert(at, ',');
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_names_are_put_in_words() {
        let arguments = r#"{"to": {"city": "Bonn", "tags": [1.50, true]}, "note": null}"#;
        let expected = ("To".to_owned(), "city: Bonn, tags: 1.50, yes".to_owned());
        assert_eq!(argument_summary(&Json::from_text(arguments.to_owned())), [expected]);
        assert_eq!([0, 999, 1000, 1_234_567].map(grouped), ["0", "999", "1,000", "1,234,567"]);
        assert_eq!(["order_id", "_id", "é", ""].map(in_words), ["Order id", "_id", "é", ""]);
    }
}
