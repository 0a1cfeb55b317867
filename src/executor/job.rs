//! Giving a tool's runner one job, and stopping it at a cancel or a timeout.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::invocation::Invocation;
use super::watch::{Interruption, Watch};
use crate::protocol::{Error, Json, Output, Ran};
use crate::tools::{Ending, Job, ProgressSink, STATE_LOST, Task};

/// What a tool's owner is asked to do with these arguments.
#[derive(Clone, Copy)]
pub enum Request<'a> {
    Validate(&'a Json),
    Convert(&'a Json),
    Execute { arguments: &'a Json, settled: Option<&'a Json>, relies_on_definition: bool },
}

/// Resolves when a tool that could not be stopped has ended, with its outcome if it has one.
pub type LateOutcome = BoxFuture<'static, Option<Result<Output, Error>>>;

pub enum JobFailure {
    Ended(Error),
    StillRunning(Error, LateOutcome),
}

/// Has the owner validate or convert, under the tool's timeout. The tool itself does not run.
pub async fn ask_owner(invocation: &Invocation, request: Request<'_>) -> Result<Output, Error> {
    let watch = Watch::start_at(invocation, Duration::ZERO);
    let answer = perform(invocation, request, &watch).await;
    invocation.add_settling_time(watch.clock().elapsed());
    answer.map_err(|failure| match failure {
        JobFailure::Ended(error) | JobFailure::StillRunning(error, _) => error.ran(Ran::No),
    })
}

pub async fn perform(
    invocation: &Invocation,
    request: Request<'_>,
    watch: &Watch,
) -> Result<Output, JobFailure> {
    let name = invocation.name();
    watch.check(name).map_err(JobFailure::Ended)?;
    let (task, arguments, settled) = match request {
        Request::Validate(arguments) | Request::Convert(arguments) => {
            (Task::Validate, arguments, None)
        }
        Request::Execute { arguments, settled, .. } => (Task::Execute, arguments, settled),
    };
    let (stop, progress) = (CancellationToken::new(), masked_progress(invocation));
    let (call, secrets) = (invocation.call(arguments.clone()), invocation.secrets());
    let idempotency_key = invocation.idempotency_key();
    let mut running = pin!(invocation.tool.runner.run(Job {
        task,
        convert: matches!(request, Request::Convert(_)),
        tool: &invocation.tool,
        call: &call,
        settled,
        relies_on_definition: matches!(
            request,
            Request::Execute { relies_on_definition: true, .. }
        ),
        idempotency_key: idempotency_key.as_deref(),
        secrets: &secrets,
        progress: progress.as_ref(),
        traceparent: invocation.traceparent.as_deref(),
        attachment: invocation.attachment.as_ref(),
        mcp_meta: invocation.origin.mcp_meta.as_deref(),
        refused_hosts: &invocation.refused_hosts,
        stop: &stop,
        clock: watch.clock(),
    }));
    let (ending, interruption) = match watch.unless_interrupted(&mut running).await {
        // A tool that stops unasked has lost its host.
        Ok(ending) => (ending, Interruption::Cancel),
        Err(interruption) => {
            stop.cancel();
            (running.await, interruption)
        }
    };
    let ran = if task == Task::Execute { Ran::Yes } else { Ran::No };
    Err(JobFailure::Ended(match ending {
        Ending::Returned(output) => return Ok(output),
        Ending::Failed(error) => error,
        Ending::NeverStarted => interruption.error(name, Ran::No, true),
        Ending::StillWaiting(advice) => interruption.error_while_waiting(name, &advice),
        Ending::StoppedWithService => interruption.error(name, ran, true).adding(STATE_LOST),
        Ending::Abandoned(late) if task == Task::Execute => {
            return Err(JobFailure::StillRunning(interruption.error(name, ran, false), late));
        }
        Ending::Stopped | Ending::Abandoned(_) => interruption.error(name, ran, true),
    }))
}

fn masked_progress(invocation: &Invocation) -> Option<ProgressSink> {
    let sink = Arc::clone(invocation.origin.progress.as_ref()?);
    let secrets = invocation.secrets();
    Some(Arc::new(move |value| sink(secrets.mask_json(&value))))
}
