//! A client of 2026-07-28 takes no requests. So a server's request waits here, until one of the
//! client's own to that server can carry it out in a result.
//!
//! Nor does that client say when its roots change. So it is asked for them before each request to an
//! older server that keeps them, or a folder that the user has withdrawn would stay open.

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
/// A server does not say when it has taken in its roots.
const ROOTS_PAUSE: Duration = Duration::from_millis(100);

pub struct ServerQuestion {
    server: String,
    pub method: String,
    pub params: Value,
    pub reply: oneshot::Sender<Value>,
}

#[derive(Default)]
pub struct Parked {
    /// Each connection bounds how many it has here.
    questions: Mutex<Vec<ServerQuestion>>,
    added: Notify,
    /// For each server that has asked for roots, those that it was last given, or null.
    roots: Mutex<HashMap<String, Value>>,
}

impl Parked {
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
        answer.await.inspect(note_roots).map_err(unanswered)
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
        let is_older = || server.greeting().is_some_and(|it| it.protocol_version.has_initialize());
        self.roots.lock().contains_key(server.name()) && is_older()
    }

    /// Resolves when a server that keeps roots has these.
    pub async fn give_roots(&self, server: &McpServer, roots: &Value) {
        if !self.keeps_roots(server) || self.roots.lock().get(server.name()) == Some(roots) {
            return;
        }
        let is_wanted = |it: &ServerQuestion| it.server == server.name() && it.method == LIST_ROOTS;
        let mut question = self.take(is_wanted);
        if question.is_none() {
            server.tell_that_roots_changed().await;
            question = timeout(ASKING_TIME, self.first(is_wanted)).await.ok();
        }
        self.roots.lock().insert(server.name().to_owned(), roots.clone());
        if question.is_some_and(|question| question.reply.send(roots.clone()).is_ok()) {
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
