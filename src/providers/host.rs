//! The tools that the host registers: callables in its own process, pickled ones for workers, and
//! those that run a model's code.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::code::CodeRunner;
use super::errors::cancelled_itself;
use super::owner::{OwnerConnection, OwnerReply, SentJob};
use super::workers::{Launcher, PickledTools};
use crate::json;
use crate::protocol::{Error, Progress, ToolDeclaration};
use crate::rpc::Peer;
use crate::tools::{Ending, Job, Offer, Runner};

pub struct HostTools {
    owner: OwnerConnection,
    launcher: Arc<Launcher>,
    /// Cancelled when the host has said that it is done. Its tools are then stopped.
    leaving: CancellationToken,
    pickled: PickledTools,
}

impl HostTools {
    pub fn new(peer: Arc<Peer>, leaving: CancellationToken, launcher: &Arc<Launcher>) -> Arc<Self> {
        Arc::new(Self {
            owner: OwnerConnection::new(peer),
            launcher: Arc::clone(launcher),
            leaving,
            pickled: PickledTools::new(launcher),
        })
    }

    /// The tools of one `tools/register`.
    pub fn offers(self: &Arc<Self>, mut tools: Vec<ToolDeclaration>) -> Result<Vec<Offer>, Error> {
        let pickled_runners = self.pickled.runners(&mut tools)?;
        let tools = tools.into_iter().zip(pickled_runners);
        Ok(tools.map(|(tool, pickled_runner)| self.offer(tool, pickled_runner)).collect())
    }

    fn offer(
        self: &Arc<Self>,
        mut tool: ToolDeclaration,
        pickled_runner: Option<Arc<dyn Runner>>,
    ) -> Offer {
        if let Some(code) = tool.code.take() {
            let runner = CodeRunner::new(&code, &mut tool.sandbox, &self.launcher);
            tool.digest = Some(json::digest(&json!([tool.digest, code])));
            return (tool, Arc::new(runner));
        }
        if let Some(runner) = pickled_runner {
            return (tool, runner);
        }
        let cancellable = tool.cancellable != Some(false);
        (tool, Arc::new(HostTool { host: Arc::clone(self), cancellable }))
    }

    pub fn progress(&self, report: Progress) {
        self.owner.progress(report);
    }
}

/// A callable that runs in the host's own process.
struct HostTool {
    host: Arc<HostTools>,
    cancellable: bool,
}

impl Runner for HostTool {
    fn provider(&self) -> &'static str {
        "host"
    }

    fn run<'a>(&'a self, job: Job<'a>) -> BoxFuture<'a, Ending> {
        Box::pin(async move {
            if self.host.leaving.is_cancelled() {
                return Ending::NeverStarted;
            }
            let mut sent = self.host.owner.send(job, None);
            tokio::select! {
                biased;
                reply = sent.reply() => return match reply {
                    OwnerReply::Cancelled => Ending::Failed(cancelled_itself(&job.call.tool)),
                    reply => ending(reply),
                },
                () = job.stop.cancelled() => {}
                () = self.host.leaving.cancelled() => {}
            }
            sent.cancel();
            if self.cancellable {
                tokio::select! {
                    biased;
                    reply = sent.reply() => return ending(reply),
                    () = self.host.launcher.supervisor.grace() => {}
                }
            }
            abandon(sent)
        })
    }
}

fn ending(reply: OwnerReply) -> Ending {
    match reply {
        OwnerReply::Outcome(outcome) => outcome.into(),
        OwnerReply::Cancelled => Ending::Stopped,
        OwnerReply::Closed => Ending::lost(),
    }
}

/// The ending of a call that the host may still be running. A late outcome is recorded.
fn abandon(mut sent: SentJob) -> Ending {
    Ending::Abandoned(Box::pin(async move {
        match sent.reply().await {
            OwnerReply::Outcome(outcome) => Some(outcome),
            OwnerReply::Cancelled | OwnerReply::Closed => None,
        }
    }))
}
