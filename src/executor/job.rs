//! Giving a tool's runner one job, and stopping it at a cancel or a timeout.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::interruption::{Interrupter, Interruption};
use super::invocation::Invocation;
use crate::protocol::{Error, Json, Output, Ran};
use crate::tools::{Ending, Job, JobKind, LateOutcome, ProgressSink, STATE_LOST};

/// What a tool's owner is asked to do with a call's arguments.
#[derive(Clone, Copy)]
pub enum OwnerRequest<'a> {
    Validate(&'a Json),
    Convert(&'a Json),
    Execute { arguments: &'a Json, settled: Option<&'a Json>, relies_on_definition: bool },
}

pub enum JobFailure {
    Ended(Error),
    /// The call is answered with this error, but its tool could not be stopped.
    StillRunning(Error, LateOutcome),
}

/// Has the owner validate or convert arguments, under the tool's timeout. The tool itself does not
/// run.
pub async fn ask_owner(
    invocation: &Invocation,
    request: OwnerRequest<'_>,
) -> Result<Output, Error> {
    let interrupter = Interrupter::start_at(invocation, Duration::ZERO);
    let answer = perform(invocation, request, &interrupter).await;
    invocation.add_settling_time(interrupter.clock().elapsed());
    answer.map_err(|failure| match failure {
        JobFailure::Ended(error) | JobFailure::StillRunning(error, _) => error.ran(Ran::No),
    })
}

pub async fn perform(
    invocation: &Invocation,
    request: OwnerRequest<'_>,
    interrupter: &Interrupter,
) -> Result<Output, JobFailure> {
    let name = invocation.name();
    interrupter.check(name).map_err(JobFailure::Ended)?;
    let (kind, arguments, settled) = match request {
        OwnerRequest::Validate(arguments) | OwnerRequest::Convert(arguments) => {
            (JobKind::Validate, arguments, None)
        }
        OwnerRequest::Execute { arguments, settled, .. } => (JobKind::Execute, arguments, settled),
    };
    let relies_on_definition =
        matches!(request, OwnerRequest::Execute { relies_on_definition: true, .. });
    let stop = CancellationToken::new();
    let progress = masked_progress(invocation);
    let call = invocation.call(arguments.clone());
    let secrets = invocation.secrets();
    let idempotency_key = invocation.idempotency_key();
    let mut running = pin!(invocation.tool.runner.run(Job {
        kind,
        convert: matches!(request, OwnerRequest::Convert(_)),
        tool: &invocation.tool.spec,
        call: &call,
        settled,
        relies_on_definition,
        idempotency_key: idempotency_key.as_deref(),
        secrets: &secrets,
        progress: progress.as_ref(),
        traceparent: invocation.traceparent.as_deref(),
        attachment: invocation.attachment.as_ref(),
        mcp_meta: invocation.origin.mcp_meta.as_deref(),
        refused_hosts: &invocation.refused_hosts,
        stop: &stop,
        clock: interrupter.clock(),
    }));
    let (ending, interruption) = match interrupter.unless_interrupted(&mut running).await {
        // A runner stops a job by itself only when its host has gone, which counts as a cancel.
        Ok(ending) => (ending, Interruption::Cancel),
        Err(interruption) => {
            stop.cancel();
            (running.await, interruption)
        }
    };
    let ran = if kind == JobKind::Execute { Ran::Yes } else { Ran::No };
    let error = match ending {
        Ending::Returned(output) => return Ok(output),
        Ending::Abandoned(late) if kind == JobKind::Execute => {
            return Err(JobFailure::StillRunning(
                interruption.error_while_still_running(name),
                late,
            ));
        }
        Ending::Failed(error) => error,
        Ending::NeverStarted => interruption.error(name, Ran::No),
        Ending::StillWaiting(advice) => interruption.error_while_waiting(name, &advice),
        Ending::StoppedWithService => interruption.error(name, ran).adding(STATE_LOST),
        Ending::Stopped | Ending::Abandoned(_) => interruption.error(name, ran),
    };
    Err(JobFailure::Ended(error))
}

fn masked_progress(invocation: &Invocation) -> Option<ProgressSink> {
    let sink = Arc::clone(invocation.origin.progress.as_ref()?);
    let secrets = invocation.secrets();
    Some(Arc::new(move |value| sink(secrets.mask_json(&value))))
}
