//! Seeing a request to its end, through the questions that come up on its way.
//!
//! In 2026-07-28 a question goes out in a result, and the client replies by sending its request
//! again. The work is held here meanwhile.

use std::sync::Arc;

use indexmap::IndexMap;
use parking_lot::Mutex;
use rmcp::model::{ElicitResult, ErrorData, InputRequiredResult};
use serde::Deserialize;
use serde_json::{Value, json};

use super::parked::ServerQuestion;
use super::question::OpenQuestion;
use super::relay::Relay;
use super::request::{self, AskBy, Request};
use super::running::{Event, Outcome, Running};
use crate::json::Document;
use crate::protocol::Json;
use crate::providers::{LIST_ROOTS, McpServer};
use crate::sys;
use crate::tools::Revision;

const APPROVAL_KEY: &str = "approval";
/// The key of a server's question, and the start of a state under which work has begun.
const SERVER_KEY: &str = "server";
/// How many questions of servers are with the client. One more cancels the oldest, whose server could
/// otherwise run out of room to ask.
const MOST_OPEN: usize = 48;
/// How many requests are kept whose server has stopped waiting, for their clients to collect.
const MOST_UNCOLLECTED: usize = 1000;
/// The key of the question for roots that comes before any work, and its state: nothing is held.
const ROOTS_KEY: &str = "roots";

pub struct Rounds {
    relay: Arc<Relay>,
    /// By `requestState`: random, and good for one request. Approvals are bounded by
    /// `limits.open_approvals`, and the others by [`forget_abandoned`].
    held: Mutex<IndexMap<String, Held>>,
}

/// One sending of a request.
pub struct Round<'a> {
    pub request: &'a Request,
    /// The method and what it names. With the arguments, they tell whether a request is sent again.
    pub subject: String,
    pub arguments: Option<Json>,
    pub state: Option<&'a str>,
    pub replies: Value,
    /// Those that it may go to.
    pub servers: &'a [McpServer],
}

pub enum Step {
    Finished(Outcome),
    InputRequired(InputRequiredResult),
}

struct Held {
    subject: String,
    arguments: Option<Json>,
    running: Running,
    question: Question,
}

enum Question {
    Approval(OpenQuestion),
    Server(ServerQuestion),
}

impl Rounds {
    pub fn new(relay: &Arc<Relay>) -> Self {
        Self { relay: Arc::clone(relay), held: Mutex::default() }
    }

    pub async fn play(
        &self,
        round: Round<'_>,
        start: impl FnOnce() -> Running,
    ) -> Result<Step, ErrorData> {
        let request = round.request;
        let is_modern = request::revision(request) == Revision::Modern;
        let (mut running, mut unanswered) = match self.take_held(&round).await? {
            Some(Held { running, question, .. }) => (running, Some(question)),
            None if is_modern && !self.settle_roots(&round).await => {
                return Ok(asking(
                    request,
                    ROOTS_KEY.to_owned(),
                    json!({ROOTS_KEY: {"method": LIST_ROOTS}}),
                ));
            }
            None => (start(), None),
        };
        running.report_under(request.meta.get_progress_token());
        if request.ct.is_cancelled() {
            return Err(request::cancelled());
        }
        unanswered = unanswered.and_then(|question| give_reply(question, &round));
        loop {
            let question = match unanswered.take() {
                Some(question) => question,
                None => tokio::select! {
                    biased;
                    () = request.ct.cancelled() => return Err(request::cancelled()),
                    event = running.next() => match event {
                        Event::Finished(outcome) => return Ok(Step::Finished(outcome)),
                        Event::Asked(question) => Question::Approval(question),
                    },
                    question = self.relay.parked.next(round.servers), if is_modern => Question::Server(question),
                },
            };
            match (question, request::how_to_ask(request)) {
                (question, _) if question.is_withdrawn() => {}
                (Question::Approval(question), AskBy::Request) => {
                    self.elicit(question, request).await
                }
                (Question::Approval(_), AskBy::OtherProcess) => running.say_where_to_answer(),
                (question, _) => return Ok(self.hold(&round, running, question)),
            }
        }
    }

    /// False if the client has to say first what its roots are now.
    async fn settle_roots(&self, round: &Round<'_>) -> bool {
        let parked = &self.relay.parked;
        let Some(roots) = round.replies.get(ROOTS_KEY) else {
            return !round.servers.iter().any(|server| parked.keeps_roots(server));
        };
        for server in round.servers {
            parked.give_roots(server, roots).await;
        }
        true
    }

    /// The request that this one repeats. Any other use of an approval's state is a new call, and is
    /// asked about anew. A server's work may have begun, so that is never started a second time.
    async fn take_held(&self, round: &Round<'_>) -> Result<Option<Held>, ErrorData> {
        let Some(state) = round.state else { return Ok(None) };
        let held = self.held.lock().shift_remove(state);
        if let Some(held) = held
            && held.subject == round.subject
            && are_same(held.arguments.clone(), round.arguments.clone()).await
        {
            return Ok(Some(held));
        }
        if state.starts_with(SERVER_KEY) {
            let message =
                "This 'requestState' is used up, or belongs to another request or process.";
            return Err(ErrorData::invalid_params(message, None));
        }
        Ok(None)
    }

    fn hold(&self, round: &Round, running: Running, question: Question) -> Step {
        let id = uuid::Uuid::new_v4();
        let (state, inputs) = match &question {
            Question::Approval(question) => {
                (id.to_string(), json!({APPROVAL_KEY: question.elicitation()}))
            }
            Question::Server(ServerQuestion { method, params, .. }) => (
                format!("{SERVER_KEY}-{id}"),
                json!({SERVER_KEY: {"method": method, "params": params}}),
            ),
        };
        running.report_under(None);
        let (subject, arguments) = (round.subject.clone(), round.arguments.clone());
        let mut table = self.held.lock();
        forget_abandoned(&mut table);
        table.insert(state.clone(), Held { subject, arguments, running, question });
        asking(round.request, state, inputs)
    }

    /// Ends also if the question is settled in another way, or the client fails to put it.
    async fn elicit(&self, mut question: OpenQuestion, request: &Request) {
        let params = json!(question.elicitation().params);
        let asked = self.relay.request(
            "elicitation/create",
            params,
            "The call no longer waits for approval.",
        );
        let reply = tokio::select! {
            biased;
            reply = asked => reply.unwrap_or_default(),
            () = question.withdrawn() => return,
            () = request.ct.cancelled() => return,
        };
        if let Some(reply) = read_reply(&reply).filter(|_| !request.ct.is_cancelled()) {
            question.answer(&reply, answerer(request));
        }
    }
}

/// Clients may never come back. A server that has stopped waiting may still bring an outcome, so
/// the latest of those are kept.
fn forget_abandoned(table: &mut IndexMap<String, Held>) {
    let (mut open, mut withdrawn, mut abandoned) = (0, 0, Vec::new());
    for (state, Held { question, .. }) in table.iter().rev() {
        let is_kept = match question {
            Question::Approval(_) => !question.is_withdrawn(),
            Question::Server(_) if question.is_withdrawn() => {
                withdrawn += 1;
                withdrawn <= MOST_UNCOLLECTED
            }
            Question::Server(_) => {
                open += 1;
                open < MOST_OPEN
            }
        };
        abandoned.extend((!is_kept).then(|| state.clone()));
    }
    for state in abandoned {
        table.shift_remove(&state);
    }
}

fn asking(request: &Request, state: String, inputs: Value) -> Step {
    request::answer_with(request, [("inputRequests".to_owned(), Json::of(&inputs))].into());
    Step::InputRequired(InputRequiredResult::new(None, Some(state)))
}

impl Question {
    fn is_withdrawn(&self) -> bool {
        match self {
            Self::Approval(question) => question.is_withdrawn(),
            Self::Server(question) => question.reply.is_closed(),
        }
    }
}

/// Gives the question back if the round has no reply to it.
fn give_reply(question: Question, round: &Round) -> Option<Question> {
    match (question, read_reply(&round.replies[APPROVAL_KEY]), round.replies.get(SERVER_KEY)) {
        (Question::Approval(question), Some(reply), _) => {
            question.answer(&reply, answerer(round.request))
        }
        (Question::Server(question), _, Some(reply)) => _ = question.reply.send(reply.clone()),
        (question, ..) => return Some(question),
    }
    None
}

fn read_reply(reply: &Value) -> Option<ElicitResult> {
    ElicitResult::deserialize(reply).ok()
}

fn answerer(request: &Request) -> String {
    request::client_name(request).map_or_else(|| "mcp".to_owned(), |client| format!("mcp:{client}"))
}

async fn are_same(a: Option<Json>, b: Option<Json>) -> bool {
    let (a, b) = (a.unwrap_or_default(), b.unwrap_or_default());
    sys::compute(a.text().len() + b.text().len(), move || {
        let (a, b) = (Document::parse(a.text()), Document::parse_strictly(b.text()));
        b.is_ok_and(|b| a.root().is_same_as(b.root()))
    })
    .await
}
