//! Making the request for a call that needs approval, or refusing a call that cannot have one.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use super::refusals::check_size;
use super::snapshot::{CallSnapshot, carries_secret};
use crate::config::Config;
use crate::executor::errors::denied;
use crate::executor::invocation::Invocation;
use crate::executor::judge::Passed;
use crate::executor::once::thread_or_run;
use crate::json;
use crate::protocol::{ApprovalMode, ApprovalRequest, Error, Json, Time};
use crate::rules::Cost;
use crate::store::{NewApproval, Store};
use crate::tools::ToolSpec;

/// The start of the reason for denying a call that needs approval but cannot get it.
pub const NEEDS_APPROVAL: &str = "it needs approval, and";
const HELD_LIFETIME: Duration = Duration::from_secs(10 * 60);
const DEFERRED_LIFETIME: Duration = Duration::from_secs(7 * 24 * 60 * 60);

pub async fn prepare(
    invocation: &Invocation,
    passed: &Passed,
    reason: Option<String>,
    costs: &[Cost],
    waived: &[String],
    config: &Config,
    store: &Store,
) -> Result<NewApproval, Error> {
    if let Some(cause) = why_nobody_can_be_asked(invocation, passed).await {
        return Err(denied(invocation.name(), &format!("{NEEDS_APPROVAL} {cause}")));
    }
    let seen = passed.settled.seen();
    let call = invocation.call(invocation.mask_arguments(seen).await);
    let most_bytes = config.limits.approval_bytes;
    // An estimate first, so that a large call is not copied only to be refused.
    let least_bytes = call.arguments.text().len() + json::size_of_object(&call.context.0);
    check_size(&call.tool, least_bytes, most_bytes)?;
    check_size(&call.tool, Json::of(&call).text().len(), most_bytes)?;
    invocation.refuse_hidden_arguments(seen).await?;

    let mut fingerprint = None;
    if invocation.mode == ApprovalMode::Defer {
        fingerprint = Some(fingerprint_of(invocation, passed).await);
    }
    let (lifetime, now) = (lifetime(invocation.mode, config), store.now());
    let approvers = passed.ruling.approvers.0.clone();
    let mut mode = invocation.mode;
    // The people whom a rule names may not be at the host, so other processes must be able to
    // answer.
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
            expires_at: Time(now.checked_add(lifetime).unwrap_or(Timestamp::MAX)),
            earlier: None,
            sandbox: invocation.tool.runner.sandbox().cloned(),
            approvers,
        },
        definition: invocation.tool.definition().to_owned(),
        snapshot: Json::of(&CallSnapshot::of(invocation, passed, costs, waived).await),
        fingerprint,
    })
}

/// How long a request stays open.
pub fn lifetime(mode: ApprovalMode, config: &Config) -> Duration {
    let usual = if mode == ApprovalMode::Defer { DEFERRED_LIFETIME } else { HELD_LIFETIME };
    config.approval_timeout.unwrap_or(usual)
}

async fn why_nobody_can_be_asked(invocation: &Invocation, passed: &Passed) -> Option<&'static str> {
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

/// A digest by which a repeated deferred call finds the request of the first. It is made from what
/// was sent, because a default may be new each time.
async fn fingerprint_of(invocation: &Invocation, passed: &Passed) -> String {
    let sent = passed.before_hook.as_ref().unwrap_or(&passed.settled).sent();
    let has_once = invocation.tool.once().is_some();
    let digest = move |_: &ToolSpec, sent: &Json| {
        if has_once {
            json::digest_of_meaning(sent.text()).into()
        } else {
            json::for_digest(sent.text())
        }
    };
    let sent = invocation.with_spec(sent, digest).await;
    let caller = match (invocation.tool.once(), &invocation.call_key) {
        (Some(_), _) => json!([invocation.context.get("userId"), thread_or_run(invocation)]),
        // A caller that sends keys marks its repeats itself, so a call with another key gets its
        // own request.
        (None, Some(key)) => json!([invocation.context, key]),
        (None, None) => json!(invocation.context),
    };
    let mut parts = vec![json!(invocation.tool.definition()), sent, caller];
    // A request for people whom the rules no longer name must not stand in the way of a new one.
    parts.extend(passed.ruling.approvers.0.as_ref().map(|names| json!(names)));
    json::digest(&parts.into())
}
