//! The tools that the host registers: callables in its own process, pickled ones for workers, and
//! those that run a model's code.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::code::CodeRunner;
use super::remote::{Remote, Reply, Sent, cancelled_itself};
use super::workers::{Launcher, PickledTools};
use crate::json;
use crate::protocol::{Error, Progress, ToolDeclaration};
use crate::rpc::Peer;
use crate::tools::{Ending, Job, Offer, Runner};

pub struct Host {
    remote: Remote,
    launcher: Arc<Launcher>,
    /// Cancelled when the host has said that it is done. Its tools are then stopped.
    leaving: CancellationToken,
    pickled: PickledTools,
}

impl Host {
    pub fn new(peer: Arc<Peer>, leaving: CancellationToken, launcher: &Arc<Launcher>) -> Arc<Self> {
        Arc::new(Self {
            remote: Remote::new(peer),
            launcher: Arc::clone(launcher),
            leaving,
            pickled: PickledTools::new(launcher),
        })
    }

    /// The tools of one `tools/register`.
    pub fn offers(self: &Arc<Self>, mut tools: Vec<ToolDeclaration>) -> Result<Vec<Offer>, Error> {
        let in_workers = self.pickled.runners(&mut tools)?;
        let offer = |(mut tool, runner): (ToolDeclaration, Option<Arc<dyn Runner>>)| -> Offer {
            if let Some(code) = tool.code.take() {
                let runner = CodeRunner::new(&code, &mut tool.sandbox, &self.launcher);
                tool.digest = Some(json::digest(&json!([tool.digest, code])));
                return (tool, Arc::new(runner));
            }
            let cancellable = tool.cancellable != Some(false);
            let in_host = || Arc::new(HostTool { host: Arc::clone(self), cancellable }) as _;
            (tool, runner.unwrap_or_else(in_host))
        };
        Ok(tools.into_iter().zip(in_workers).map(offer).collect())
    }

    pub fn progress(&self, report: Progress) {
        self.remote.progress(report);
    }
}

struct HostTool {
    host: Arc<Host>,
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
            let mut sent = self.host.remote.send(job, None);
            tokio::select! {
                biased;
                reply = sent.reply() => return match reply {
                    Reply::Cancelled => Ending::Failed(cancelled_itself(&job.call.tool)),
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

fn ending(reply: Reply) -> Ending {
    match reply {
        Reply::Outcome(outcome) => outcome.into(),
        Reply::Cancelled => Ending::Stopped,
        Reply::Closed => Ending::lost(),
    }
}

fn abandon(mut sent: Sent) -> Ending {
    Ending::Abandoned(Box::pin(async move {
        match sent.reply().await {
            Reply::Outcome(outcome) => Some(outcome),
            Reply::Cancelled | Reply::Closed => None,
        }
    }))
}
