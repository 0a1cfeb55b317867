//! A client of 2026-07-28 takes no requests. So a server's request waits here, until one of the
//! client's own to that server can carry it out in a result.

use std::collections::HashSet;
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::model::ErrorData;
use serde_json::Value;
use tokio::sync::{Notify, oneshot};
use tokio::time::timeout;

use crate::providers::McpServer;

const ROOTS: &str = "roots/list";
/// How long a server may take to ask for roots, once it is told that they have changed.
const ASKING_TIME: Duration = Duration::from_millis(500);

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
    /// The servers that have asked for roots, and have not been given any.
    without_roots: Mutex<HashSet<String>>,
}

impl Parked {
    pub async fn ask(&self, server: &str, method: &str, params: Value) -> Result<Value, ErrorData> {
        let (reply, answer) = oneshot::channel();
        if method == ROOTS {
            self.without_roots.lock().insert(server.to_owned());
        }
        let question =
            ServerQuestion { server: server.to_owned(), method: method.to_owned(), params, reply };
        self.add(question);
        let answer = answer
            .await
            .map_err(|_| ErrorData::internal_error("the client has not answered", None))?;
        if method == ROOTS {
            self.without_roots.lock().remove(server);
        }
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
        loop {
            let added = self.added.notified();
            if let Some(question) = self.take(servers) {
                return question;
            }
            added.await;
        }
    }

    /// What is to be answered before these servers get a request: mostly their wish for roots.
    pub async fn before_request(&self, servers: &[McpServer]) -> Option<ServerQuestion> {
        let lacks_roots = |server: &&McpServer| self.without_roots.lock().remove(server.name());
        let server = servers.iter().find(lacks_roots)?;
        let server_alone = std::slice::from_ref(server);
        if let Some(question) = self.take(server_alone) {
            return Some(question);
        }
        // It has given up waiting, and asks again at this.
        server.tell_that_roots_changed().await;
        timeout(ASKING_TIME, self.next(server_alone)).await.ok()
    }

    fn take(&self, servers: &[McpServer]) -> Option<ServerQuestion> {
        let mut questions = self.questions.lock();
        let is_wanted = |it: &ServerQuestion| {
            !it.reply.is_closed() && servers.iter().any(|server| server.name() == it.server)
        };
        let at = questions.iter().position(is_wanted)?;
        Some(questions.remove(at))
    }
}
