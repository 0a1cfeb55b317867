//! Making the request for a call that needs approval, or refusing a call that cannot have one.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use super::refusals::check_size;
use super::snapshot::{Snapshot, carries_secret};
use crate::config::Config;
use crate::executor::errors::denied;
use crate::executor::invocation::Invocation;
use crate::executor::once::conversation_of;
use crate::executor::screen::Passed;
use crate::json;
use crate::protocol::{ApprovalMode, ApprovalRequest, Error, Json, Time};
use crate::rules::Cost;
use crate::store::{NewApproval, Store};
use crate::tools::Guard;

/// Begins the reason of a call that is denied because it cannot be asked about.
pub const NEEDS_APPROVAL: &str = "it needs approval, and";
const HELD_LIFE: Duration = Duration::from_secs(10 * 60);
const DEFERRED_LIFE: Duration = Duration::from_secs(7 * 24 * 60 * 60);

pub async fn prepare(
    invocation: &Invocation,
    passed: &Passed,
    reason: Option<String>,
    costs: &[Cost],
    waived: &[String],
    config: &Config,
    store: &Store,
) -> Result<NewApproval, Error> {
    if let Some(obstacle) = obstacle(invocation, passed).await {
        return Err(denied(invocation.name(), &format!("{NEEDS_APPROVAL} {obstacle}")));
    }
    let (seen, secrets) = (passed.settled.seen(), invocation.secrets());
    let call = invocation.call(invocation.mask_arguments(seen).await);
    let most_bytes = config.limits.approval_bytes;
    // An estimate first, so that a large call is not copied only to be refused.
    let least_bytes = call.arguments.text().len() + json::size_of_object(&call.context.0);
    check_size(&call.tool, least_bytes, most_bytes)?;
    check_size(&call.tool, Json::of(&call).text().len(), most_bytes)?;
    invocation.with_guard(seen, move |guard, seen| guard.refuse_hidden(seen, &secrets)).await?;

    let is_deferred = invocation.mode == ApprovalMode::Defer;
    let (life, now) = (life(invocation.mode, config), store.now());
    let approvers = passed.ruling.approvers.0.clone();
    let mut mode = invocation.mode;
    // Those whom a rule names need not be at the host.
    if mode == ApprovalMode::Wait && approvers.is_some() && store.location().is_shared() {
        mode = ApprovalMode::External;
    }
    Ok(NewApproval {
        request: ApprovalRequest {
            call,
            approval_id: uuid::Uuid::new_v4().to_string(),
            reason,
            mode,
            requested_at: Time(now),
            expires_at: Time(now.checked_add(life).unwrap_or(Timestamp::MAX)),
            earlier: None,
            sandbox: invocation.tool.runner.sandbox().cloned(),
            approvers,
        },
        definition: invocation.tool.definition().to_owned(),
        check: Json::of(&Snapshot::of(invocation, passed, costs, waived).await),
        fingerprint: if is_deferred { Some(fingerprint(invocation, passed).await) } else { None },
    })
}

/// How long a request stays open.
pub fn life(mode: ApprovalMode, config: &Config) -> Duration {
    let usual = if mode == ApprovalMode::Defer { DEFERRED_LIFE } else { HELD_LIFE };
    config.approval_timeout.unwrap_or(usual)
}

async fn obstacle(invocation: &Invocation, passed: &Passed) -> Option<&'static str> {
    match invocation.mode {
        ApprovalMode::Deny => Some("there is nobody to ask"),
        ApprovalMode::Defer if carries_secret(invocation, &passed.settled).await => {
            Some("a call with a secret cannot be stored for that")
        }
        ApprovalMode::Defer if !invocation.tool.listed => {
            Some("an unlisted tool's call cannot be stored for that")
        }
        _ => None,
    }
}

/// Equal for a call that is repeated. It goes by what was sent, as a default may be new each time.
async fn fingerprint(invocation: &Invocation, passed: &Passed) -> String {
    let sent = passed.before_hook.as_ref().unwrap_or(&passed.settled).sent();
    let has_once = invocation.tool.once().is_some();
    let digest = move |_: &Guard, sent: &Json| {
        if has_once {
            json::digest_of_meaning(sent.text()).into()
        } else {
            json::for_digest(sent.text())
        }
    };
    let sent = invocation.with_guard(sent, digest).await;
    let caller = match (invocation.tool.once(), &invocation.call_key) {
        (Some(_), _) => json!([invocation.context.get("userId"), conversation_of(invocation)]),
        // Its caller tells a repeat from a second call, and each call is asked about.
        (None, Some(key)) => json!([invocation.context, key]),
        (None, None) => json!(invocation.context),
    };
    let mut parts = vec![json!(invocation.tool.definition()), sent, caller];
    // A request for people whom the rules no longer name must not stand in the way of a new one.
    parts.extend(passed.ruling.approvers.0.as_ref().map(|names| json!(names)));
    json::digest(&parts.into())
}
