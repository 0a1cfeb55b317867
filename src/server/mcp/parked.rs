//! The servers' requests to a client of 2026-07-28, which takes no requests. Each waits here until
//! the client sends a request to that server, and then goes out in that request's result.
//!
//! Such a client does not say when its roots change either. So it is asked for them before each
//! request to an older server that keeps roots, or a folder that the user has withdrawn would stay
//! open.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::model::ErrorData;
use serde_json::Value;
use tokio::sync::{Notify, oneshot};
use tokio::time::{sleep, timeout};

use crate::providers::{LIST_ROOTS, McpServer};

/// How long a server may take to ask for roots, once it is told that they have changed.
const ASKING_TIME: Duration = Duration::from_millis(500);
/// How long a server is given to apply new roots, because it does not say when it has.
const ROOTS_PAUSE: Duration = Duration::from_millis(100);

pub struct ServerQuestion {
    server: String,
    pub method: String,
    pub params: Value,
    pub reply: oneshot::Sender<Value>,
}

#[derive(Default)]
pub struct ParkedQuestions {
    /// Each server's connection bounds how many questions it has here.
    questions: Mutex<Vec<ServerQuestion>>,
    added: Notify,
    /// For each server that has asked for roots, the roots that it was last given, or null while it
    /// waits for them.
    roots: Mutex<HashMap<String, Value>>,
}

impl ParkedQuestions {
    pub async fn ask(&self, server: &str, method: &str, params: Value) -> Result<Value, ErrorData> {
        let note_roots = |roots: &Value| {
            if method == LIST_ROOTS {
                self.roots.lock().insert(server.to_owned(), roots.clone());
            }
        };
        let (reply, answer) = oneshot::channel();
        note_roots(&Value::Null);
        self.add(ServerQuestion {
            server: server.to_owned(),
            method: method.to_owned(),
            params,
            reply,
        });
        let unanswered = |_| ErrorData::internal_error("the client has not answered", None);
        let answer = answer.await.map_err(unanswered)?;
        note_roots(&answer);
        Ok(answer)
    }

    fn add(&self, question: ServerQuestion) {
        let mut questions = self.questions.lock();
        questions.retain(|other| !other.reply.is_closed());
        questions.push(question);
        self.added.notify_waiters();
    }

    /// The oldest question of one of these servers, once there is one.
    pub async fn next(&self, servers: &[McpServer]) -> ServerQuestion {
        self.first(|question| servers.iter().any(|server| server.name() == question.server)).await
    }

    /// Whether the server has asked for roots, and will not do so for each request.
    pub fn keeps_roots(&self, server: &McpServer) -> bool {
        let is_older =
            || server.server_info().is_some_and(|it| it.protocol_version.has_initialize());
        self.roots.lock().contains_key(server.name()) && is_older()
    }

    /// Gives `roots` to a server that keeps roots, unless it has them already.
    pub async fn give_roots(&self, server: &McpServer, roots: &Value) {
        if !self.keeps_roots(server) || self.roots.lock().get(server.name()) == Some(roots) {
            return;
        }
        let is_wanted = |it: &ServerQuestion| it.server == server.name() && it.method == LIST_ROOTS;
        let mut question = self.take(is_wanted);
        if question.is_none() {
            server.notify_roots_changed().await;
            question = timeout(ASKING_TIME, self.first(is_wanted)).await.ok();
        }
        self.roots.lock().insert(server.name().to_owned(), roots.clone());
        if let Some(question) = question
            && question.reply.send(roots.clone()).is_ok()
        {
            sleep(ROOTS_PAUSE).await;
        }
    }

    async fn first(&self, is_wanted: impl Fn(&ServerQuestion) -> bool) -> ServerQuestion {
        loop {
            let added = self.added.notified();
            if let Some(question) = self.take(&is_wanted) {
                return question;
            }
            added.await;
        }
    }

    fn take(&self, is_wanted: impl Fn(&ServerQuestion) -> bool) -> Option<ServerQuestion> {
        let mut questions = self.questions.lock();
        let at = questions.iter().position(|it| !it.reply.is_closed() && is_wanted(it))?;
        Some(questions.remove(at))
    }
}
