//! Running a request to its end, through the questions that come up on the way.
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
use super::request::{self, AskBy, McpRequest};
use super::work::{RequestWork, WorkEvent, WorkOutcome};
use crate::json::Document;
use crate::protocol::Json;
use crate::providers::{LIST_ROOTS, McpServer};
use crate::rpc::mcp;
use crate::sys;
use crate::tools::Revision;

const APPROVAL_KEY: &str = "approval";
/// The key of a server's question, and the start of a state under which work has begun.
const SERVER_KEY: &str = "server";
/// How many questions of servers may be with the client. One more cancels the oldest, or its server
/// could run out of room for questions.
const MOST_OPEN: usize = 48;
/// How many requests are kept whose server has stopped waiting, for their clients to collect.
const MOST_UNCOLLECTED: usize = 1000;
/// The key, and the state, of the question for roots. It comes before any work, so nothing is held
/// for it.
const ROOTS_KEY: &str = "roots";

pub struct Rounds {
    relay: Arc<Relay>,
    /// By `requestState`, which is random and good for one request. Approvals are bounded by
    /// `limits.open_approvals`, and the others by [`forget_abandoned`].
    held: Mutex<IndexMap<String, HeldRequest>>,
}

/// One request from the client, which may repeat an earlier one to answer its question.
pub struct Round<'a> {
    pub request: &'a McpRequest,
    /// The method and the name of its target. Together with the arguments, this tells whether a
    /// request repeats an earlier one.
    pub subject: String,
    pub arguments: Option<Json>,
    pub state: Option<&'a str>,
    pub replies: Value,
    /// The servers that the request may go to.
    pub servers: &'a [McpServer],
}

pub enum RoundResult {
    Finished(WorkOutcome),
    InputRequired(InputRequiredResult),
}

struct HeldRequest {
    subject: String,
    arguments: Option<Json>,
    work: RequestWork,
    question: HeldQuestion,
}

enum HeldQuestion {
    Approval(OpenQuestion),
    Server(ServerQuestion),
}

impl Rounds {
    pub fn new(relay: &Arc<Relay>) -> Self {
        Self { relay: Arc::clone(relay), held: Mutex::default() }
    }

    pub async fn run(
        &self,
        round: Round<'_>,
        start: impl FnOnce() -> RequestWork,
    ) -> Result<RoundResult, ErrorData> {
        let request = round.request;
        let is_modern = request::revision(request) == Revision::Modern;
        let (mut work, mut unanswered) = match self.take_held(&round).await? {
            Some(HeldRequest { work, question, .. }) => (work, Some(question)),
            None if is_modern && !self.update_roots(&round).await => {
                return Ok(input_required(
                    request,
                    ROOTS_KEY.to_owned(),
                    json!({ROOTS_KEY: {"method": LIST_ROOTS}}),
                ));
            }
            None => (start(), None),
        };
        work.report_under(request.meta.get_progress_token());
        if request.ct.is_cancelled() {
            return Err(mcp::cancelled());
        }
        unanswered = unanswered.and_then(|question| give_reply(question, &round));
        loop {
            let question = match unanswered.take() {
                Some(question) => question,
                None => tokio::select! {
                    biased;
                    () = request.ct.cancelled() => return Err(mcp::cancelled()),
                    event = work.next() => match event {
                        WorkEvent::Finished(outcome) => return Ok(RoundResult::Finished(outcome)),
                        WorkEvent::Asked(question) => HeldQuestion::Approval(question),
                    },
                    question = self.relay.parked.next(round.servers), if is_modern => {
                        HeldQuestion::Server(question)
                    }
                },
            };
            match (question, request::how_to_ask(request)) {
                (question, _) if question.is_withdrawn() => {}
                (HeldQuestion::Approval(question), AskBy::Request) => {
                    self.elicit(question, request).await
                }
                (HeldQuestion::Approval(_), AskBy::OtherProcess) => work.say_where_to_answer(),
                (question, _) => return Ok(self.hold(&round, work, question)),
            }
        }
    }

    /// Gives the round's servers the roots that the client has replied with. False if the client
    /// has yet to be asked for them.
    async fn update_roots(&self, round: &Round<'_>) -> bool {
        let parked = &self.relay.parked;
        let Some(roots) = round.replies.get(ROOTS_KEY) else {
            return !round.servers.iter().any(|server| parked.keeps_roots(server));
        };
        for server in round.servers {
            parked.give_roots(server, roots).await;
        }
        true
    }

    /// The held request that this round repeats. If an approval's state comes with another request,
    /// that is a new call, and is asked about anew. A server's state is refused instead, because
    /// its work may have begun and must not start twice.
    async fn take_held(&self, round: &Round<'_>) -> Result<Option<HeldRequest>, ErrorData> {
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

    fn hold(&self, round: &Round, work: RequestWork, question: HeldQuestion) -> RoundResult {
        let id = uuid::Uuid::new_v4();
        let (state, inputs) = match &question {
            HeldQuestion::Approval(question) => {
                (id.to_string(), json!({APPROVAL_KEY: question.elicitation()}))
            }
            HeldQuestion::Server(ServerQuestion { method, params, .. }) => (
                format!("{SERVER_KEY}-{id}"),
                json!({SERVER_KEY: {"method": method, "params": params}}),
            ),
        };
        work.report_under(None);
        let subject = round.subject.clone();
        let arguments = round.arguments.clone();
        let mut table = self.held.lock();
        forget_abandoned(&mut table);
        table.insert(state.clone(), HeldRequest { subject, arguments, work, question });
        input_required(round.request, state, inputs)
    }

    /// Asks an older client for approval. It also resolves if the question is answered in another
    /// way, or the client fails to ask it.
    async fn elicit(&self, mut question: OpenQuestion, request: &McpRequest) {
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
        if !request.ct.is_cancelled()
            && let Some(reply) = read_reply(&reply)
        {
            question.answer(&reply, answerer(request));
        }
    }
}

/// Bounds the table, because a client may never repeat its request. Work whose server has stopped
/// waiting for an answer may still bring an outcome, so the latest of those are kept.
fn forget_abandoned(table: &mut IndexMap<String, HeldRequest>) {
    let mut open = 0;
    let mut withdrawn = 0;
    let mut abandoned = Vec::new();
    for (state, HeldRequest { question, .. }) in table.iter().rev() {
        let is_kept = match question {
            HeldQuestion::Approval(_) => !question.is_withdrawn(),
            HeldQuestion::Server(_) if question.is_withdrawn() => {
                withdrawn += 1;
                withdrawn <= MOST_UNCOLLECTED
            }
            HeldQuestion::Server(_) => {
                open += 1;
                open < MOST_OPEN
            }
        };
        if !is_kept {
            abandoned.push(state.clone());
        }
    }
    for state in abandoned {
        table.shift_remove(&state);
    }
}

fn input_required(request: &McpRequest, state: String, inputs: Value) -> RoundResult {
    request::answer_with(request, [("inputRequests".to_owned(), Json::of(&inputs))].into());
    RoundResult::InputRequired(InputRequiredResult::new(None, Some(state)))
}

impl HeldQuestion {
    fn is_withdrawn(&self) -> bool {
        match self {
            Self::Approval(question) => question.is_withdrawn(),
            Self::Server(question) => question.reply.is_closed(),
        }
    }
}

/// Answers the question with the round's reply. Gives the question back if the round has none.
fn give_reply(question: HeldQuestion, round: &Round) -> Option<HeldQuestion> {
    match (question, read_reply(&round.replies[APPROVAL_KEY]), round.replies.get(SERVER_KEY)) {
        (HeldQuestion::Approval(question), Some(reply), _) => {
            question.answer(&reply, answerer(round.request))
        }
        (HeldQuestion::Server(question), _, Some(reply)) => _ = question.reply.send(reply.clone()),
        (question, ..) => return Some(question),
    }
    None
}

fn read_reply(reply: &Value) -> Option<ElicitResult> {
    ElicitResult::deserialize(reply).ok()
}

fn answerer(request: &McpRequest) -> String {
    request::client_name(request).map_or_else(|| "mcp".to_owned(), |client| format!("mcp:{client}"))
}

async fn are_same(a: Option<Json>, b: Option<Json>) -> bool {
    let a = a.unwrap_or_default();
    let b = b.unwrap_or_default();
    sys::compute(a.text().len() + b.text().len(), move || {
        let a = Document::parse(a.text());
        let b = Document::parse_strictly(b.text());
        b.is_ok_and(|b| a.root().is_same_as(b.root()))
    })
    .await
}
