//! One entry of a ledger export, as far as a replay reads it.

use indexmap::IndexSet;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::executor::approval::{NEEDS_APPROVAL, refusal_in};
use crate::json;
use crate::protocol::{
    ApprovalMode, ApprovalState, Decision, Error, ErrorKind, Json, LedgerRuling, RespondParams,
    Time,
};
use crate::store::{cut, outcome};
use crate::tools::MASK;

const WAS_CUT: &str = "the ledger has cut it. Raise limits.stored_value_bytes, and record again";

/// Only `tool` and one of `value`, `error` and `outcome` are needed, so a record can be written by
/// hand.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an entry of the ledger")]
pub struct RecordedCall {
    #[serde(skip)]
    pub line: usize,
    pub tool: String,
    #[serde(default = "no_arguments")]
    pub arguments: Json,
    pub sent_arguments: Option<Json>,
    pub rewritten_arguments: Option<Json>,
    pub invocation_id: Option<String>,
    pub parent: Option<String>,
    pub outcome: Option<String>,
    pub received_at: Option<Time>,
    pub finished_at: Option<Time>,
    #[serde(default = "one")]
    pub attempts: u32,
    #[serde(default)]
    pub cached: bool,
    pub repeats: Option<String>,
    pub ruling: Option<LedgerRuling>,
    pub approval: Option<RecordedApproval>,
    #[serde(default, deserialize_with = "Json::present")]
    pub value: Option<Json>,
    pub text: Option<Json>,
    pub error: Option<Json>,
    pub replaced: Option<IgnoredAny>,
    /// Whether it was made from within another call that is in the file too.
    #[serde(skip)]
    pub is_nested: bool,
    /// Whether an earlier call of its tool started and has no result, which makes `once` ask.
    #[serde(skip)]
    pub follows_failure: bool,
    /// The tools that were used from within this call, at any depth.
    #[serde(skip)]
    pub nested_tools: IndexSet<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RecordedApproval {
    #[serde(default)]
    pub approval_id: String,
    #[serde(default)]
    pub mode: ApprovalMode,
    pub state: Option<ApprovalState>,
    pub by: Option<String>,
    pub reason: Option<String>,
    pub arguments: Option<Json>,
}

fn no_arguments() -> Json {
    Json::from_text("{}".to_owned())
}

fn one() -> u32 {
    1
}

/// Replaces arguments that nest too deep by a mask. Their call was refused, and nothing may recurse
/// into them.
pub fn within_depth(arguments: Json) -> Json {
    if json::nests_deeper_than(json::DEEPEST, arguments.text()) {
        Json::of(&MASK)
    } else {
        arguments
    }
}

impl RecordedCall {
    /// The arguments before the tool's owner converted them.
    pub fn sent(&self) -> &Json {
        self.sent_arguments.as_ref().unwrap_or(&self.arguments)
    }

    pub fn edit(&self) -> Option<&Json> {
        self.approval.as_ref()?.arguments.as_ref()
    }

    /// The arguments after a hook's rewrite and the approver's edit.
    pub fn final_arguments(&self) -> &Json {
        self.edit().or(self.rewritten_arguments.as_ref()).unwrap_or(&self.arguments)
    }

    pub fn outcome(&self) -> &str {
        match (&self.outcome, self.parsed_error()) {
            (Some(outcome), _) => outcome,
            (None, Some(error)) => error.kind_name(),
            (None, None) => outcome::OK,
        }
    }

    fn parsed_error(&self) -> Option<Error> {
        serde_json::from_str(self.error.as_ref()?.text()).ok()
    }

    /// Whether the call counts as a use of its tool, for rules that read `run`.
    pub fn used_its_tool(&self) -> bool {
        self.attempts > 0 || self.cached || self.repeats.is_some()
    }

    /// Whether the call counted towards `max_calls` and budgets.
    pub fn was_charged(&self) -> bool {
        self.attempts > 0 && self.parsed_error().is_none_or(|error| !error.did_not_run())
    }

    pub fn was_answered_by_hook(&self) -> bool {
        self.replaced.is_some() && !self.used_its_tool()
    }

    /// Whether the outcome has already been through the hook after the call, which must not see it
    /// twice.
    pub fn has_passed_after_hook(&self) -> bool {
        self.replaced.is_some() || self.repeats.is_some() || self.outcome() == "denied"
    }

    /// Whether the tool's own validators may have refused the call as it started.
    pub fn may_have_failed_validation(&self) -> bool {
        self.attempts > 0 && (self.replaced.is_some() || self.outcome() == "invalid_arguments")
    }

    /// Whether the call needed approval, including if it was denied because nobody could be asked.
    pub fn needed_approval(&self) -> bool {
        let found_nobody = |error: Error| match error.data.kind {
            ErrorKind::Denied { reason } => reason.starts_with(NEEDS_APPROVAL),
            _ => false,
        };
        self.approval.is_some() || self.parsed_error().is_some_and(found_nobody)
    }

    pub fn was_deferred(&self) -> bool {
        self.approval.as_ref().is_some_and(|approval| approval.mode == ApprovalMode::Defer)
    }

    /// Whether a budget had no room for the call.
    pub fn exceeded_budget(&self) -> bool {
        self.ruling.as_ref().is_some_and(|ruling| ruling.over_budget)
    }

    /// Says how validation, a rule or a hook ended the call before approval, if one did.
    pub fn stopped_by_guard(&self) -> Option<&'static str> {
        if self.used_its_tool() || self.needed_approval() || self.exceeded_budget() {
            return None;
        }
        match (self.outcome(), self.ruling.as_ref().map(|ruling| ruling.action.as_str())) {
            ("unknown_tool", _) => Some("there was no such tool"),
            ("invalid_arguments", _) => Some("its arguments were refused"),
            ("denied", Some("deny")) => Some("the rules denied it"),
            ("denied", _) => Some("a hook denied it"),
            _ => self.was_answered_by_hook().then_some("a hook answered it"),
        }
    }

    /// What the recorded approver said, as an answer to today's request.
    pub fn answer(&self, approval_id: &str) -> Option<RespondParams> {
        let RecordedApproval { state, by, reason, arguments, .. } = self.approval.as_ref()?;
        let decision = match state.as_ref()? {
            ApprovalState::Approved | ApprovalState::Used => Decision::Approve,
            ApprovalState::Denied => Decision::Deny,
            _ => return None,
        };
        let (arguments, reason, by) = (arguments.clone(), reason.clone(), by.clone());
        Some(RespondParams { approval_id: approval_id.to_owned(), decision, arguments, reason, by })
    }

    /// The value or the error that the call was answered with. The outer error says why the record
    /// cannot tell.
    pub fn result(&self) -> Result<Result<Json, Error>, &'static str> {
        let parts = [&self.value, &self.text, &self.error];
        if parts.into_iter().flatten().chain(self.edit()).any(cut::was_cut) {
            return Err(WAS_CUT);
        }
        match (&self.value, &self.error, &self.approval) {
            (Some(value), ..) => Ok(Ok(value.clone())),
            (_, Some(_), _) => self.parsed_error().map(Err).ok_or("its error cannot be read"),
            // The ledger has no error for a request that was closed while no call waited for it.
            (.., Some(approval)) if approval.state != Some(ApprovalState::Used) => {
                let state = match approval.state {
                    // A request that was approved and never resumed is still pending.
                    None | Some(ApprovalState::Approved) => ApprovalState::Open,
                    Some(state) => state,
                };
                let reason = approval.reason.as_deref();
                Ok(Err(refusal_in(state, &self.tool, &approval.approval_id, reason)))
            }
            _ => Err("it has no result, because the call had not ended or its sidecar had died"),
        }
    }
}
