//! What is stored with a request, so that a process without the tool can check an edit, and one
//! with the tool can resume the call. It is part of the store's format.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::refusals::check_may_edit;
use crate::config::Limits;
use crate::executor::invocation::Invocation;
use crate::executor::judge::Passed;
use crate::executor::ruling::{self, NumberReading};
use crate::executor::settle::Settled;
use crate::json::{Document, Merge, Shapes};
use crate::protocol::{Arguments, Error, ErrorKind, Json, Seconds, ToolOptions};
use crate::rules::{Cost, Rules};
use crate::store::{Approval, Store, key_of_run};
use crate::sys;
use crate::tools::{Tool, ToolSpec, invalid_argument};

/// Secrets are masked throughout, which is why a call that carries one cannot be deferred.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CallSnapshot {
    /// The arguments as they were sent, after any hook's rewrite. The request itself has the values
    /// that were seen.
    pub arguments: Json,
    /// The arguments as they were sent at first, if a hook rewrote them.
    pub before_hook: Option<Json>,
    /// The values that the hook saw, if it rewrote them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seen_by_hook: Option<Json>,
    /// False for a request of release 1, whose approver saw the values as they were sent.
    #[serde(default)]
    pub is_settled: bool,
    /// The call's own timeout.
    pub timeout: Option<Seconds>,
    /// The labels of the budgets that the call draws on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub budgets: Vec<String>,
    /// The accounts that the call may take past their `max`, because its approver is told so.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waived: Vec<String>,
    /// What the call costs each budget, for the approver to read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub costs: Vec<StoredCost>,
    /// The tool's description.
    #[serde(default)]
    pub description: String,
    /// The names of the tool's `fixed` arguments.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fixed: Vec<String>,
    /// The tool's option `secret`.
    secret: Vec<String>,
    /// Absent for a call with a secret. Rules cannot be applied to a mask, so only the call's own
    /// sidecar can judge an edit.
    #[serde(rename = "guard")]
    spec: Option<StoredSpec>,
    /// Present if `spec` is absent: the schema without its defaults, which says where secrets
    /// stand.
    #[serde(skip_serializing_if = "Option::is_none")]
    secret_places: Option<Value>,
}

/// What a call costs one budget. The amounts are decimal text.
#[derive(Serialize, Deserialize)]
pub struct StoredCost {
    pub account: String,
    pub budget: String,
    pub amount: String,
    pub max: String,
}

/// The parts of a [`ToolSpec`] that are needed to make it again.
#[derive(Serialize, Deserialize)]
struct StoredSpec {
    schema: Value,
    fixed: Option<Arguments>,
    repair: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    strict: Option<bool>,
    rules: Value,
}

impl CallSnapshot {
    pub async fn of(
        invocation: &Invocation,
        passed: &Passed,
        costs: &[Cost],
        waived: &[String],
    ) -> Self {
        let (tool, options) = (&invocation.tool, invocation.tool.options());
        let has_no_masks = tool.is_free_of_secrets || invocation.secrets().is_empty();
        let spec = has_no_masks.then(|| StoredSpec {
            schema: tool.input_schema().clone(),
            fixed: options.fixed.clone(),
            repair: options.repair,
            strict: options.strict,
            rules: tool.spec.rules.snapshot(),
        });
        let secret_places = spec.is_none().then(|| tool.spec.schema.without_defaults());
        let stored_cost = |cost: &Cost| StoredCost {
            account: cost.account.clone(),
            budget: cost.budget.label().to_owned(),
            amount: invocation.mask_text(cost.amount.to_string()),
            max: cost.budget.text.max.to_string(),
        };
        let mut snapshot = Self {
            arguments: invocation.mask_arguments(passed.settled.sent()).await,
            before_hook: None,
            seen_by_hook: None,
            is_settled: true,
            timeout: invocation.timeout.map(Seconds),
            budgets: passed
                .ruling
                .costs
                .iter()
                .map(|cost| cost.budget.label().to_owned())
                .collect(),
            waived: waived.to_vec(),
            costs: costs.iter().map(stored_cost).collect(),
            description: invocation.mask_text(tool.description.clone()),
            fixed: options.fixed.iter().flat_map(|fixed| fixed.keys().cloned()).collect(),
            secret: options.secret.clone().unwrap_or_default(),
            spec,
            secret_places,
        };
        // The arguments before the hook are not stored if they hold a secret, which the hook has
        // taken out.
        if let Some(given) = &passed.before_hook
            && !carries_secret(invocation, given).await
        {
            snapshot.before_hook = Some(invocation.mask_arguments(given.sent()).await);
            snapshot.seen_by_hook = Some(invocation.mask_arguments(given.seen()).await);
        }
        snapshot
    }

    pub fn read(approval: &Approval) -> Result<Self, Error> {
        serde_json::from_str(approval.snapshot.text()).map_err(damaged)
    }

    /// Checks an edit that is about to be stored, as far as that can be done without the tool.
    pub async fn check_edit(
        self,
        approval: &Approval,
        edit: &Json,
        by: Option<&str>,
        store: &Store,
        limits: &Limits,
    ) -> Result<(), Error> {
        let call = &approval.request.call;
        let (can_judge, sent) = (self.can_judge(), self.arguments.clone());
        let spec = Arc::new(self.into_spec(&call.tool, limits)?);
        let (checker, shown, edit) = (Arc::clone(&spec), call.arguments.clone(), edit.clone());
        let checked = sys::compute(shown.text().len().max(edit.text().len()), move || {
            let edit = checker.read_edit(&edit)?;
            if let Some(name) = checker.argument_with_secret(&edit) {
                let problem = "is a secret, and an edit that is stored cannot set it";
                return Err(invalid_argument(checker.name(), &name, problem));
            }
            if !can_judge {
                return Ok(None);
            }
            values_after_edit(&checker, &sent, &shown, &edit).map(Some)
        });
        let Some(values) = checked.await? else { return Ok(()) };
        // A run without an id is the life of the sidecar that runs the call, so only that can apply
        // rules about it.
        if spec.rules.reads_run() && key_of_run(&call.context).is_none() {
            return Ok(());
        }
        let ruling =
            ruling::evaluate(&spec, store, &values, NumberReading::Exact, &call.context).await?;
        check_may_edit(&ruling::unless_denied(&call.tool, ruling)?.approvers, by)
    }

    /// Whether the rules were stored, which they are not for a call with a secret.
    pub fn can_judge(&self) -> bool {
        self.spec.is_some()
    }

    pub fn into_spec(self, tool: &str, limits: &Limits) -> Result<ToolSpec, Error> {
        let mut options = ToolOptions { secret: Some(self.secret), ..ToolOptions::default() };
        let (schema, rules) = match self.spec {
            Some(StoredSpec { schema, fixed, repair, strict, rules }) => {
                options = ToolOptions { fixed, repair, strict, ..options };
                (schema, Rules::restore(&rules).map_err(damaged)?)
            }
            None => (self.secret_places.unwrap_or_else(|| json!({})), Rules::default()),
        };
        ToolSpec::new(tool.to_owned(), &schema, options, rules, limits).map_err(damaged)
    }
}

/// The values that rules would see, if the tool's owner converts nothing that was edited.
pub fn values_after_edit(
    spec: &ToolSpec,
    sent: &Json,
    shown: &Json,
    edit: &Json,
) -> Result<Json, Error> {
    let sent = spec.without_fixed(sent);
    let changed = Merge { old: shown, new: edit, where_same: &sent, where_changed: edit }
        .apply(Shapes::Match);
    let filled = spec.with_defaults(&spec.check(&changed)?)?;
    Ok(Merge { old: shown, new: edit, where_same: shown, where_changed: &filled }
        .apply(Shapes::Match))
}

/// Whether the arguments that were sent hold a secret's value. Defaults and `fixed` values do not
/// count, because the tool supplies them again when the call is resumed.
pub async fn carries_secret(invocation: &Invocation, settled: &Settled) -> bool {
    let secrets = invocation.secrets();
    let is_masked = move |spec: &ToolSpec, sent: &Json| {
        let sent = spec.without_fixed(sent);
        spec.mask(&sent, &secrets).text() != sent.text()
    };
    invocation.with_spec(settled.sent(), is_masked).await
}

/// Whether `tool` is the one that the request was made for.
pub fn is_for(approval: &Approval, tool: &Tool) -> bool {
    tool.definition() == approval.definition || was_stored_by_release_1_for(approval, tool)
}

fn was_stored_by_release_1_for(approval: &Approval, tool: &Tool) -> bool {
    let Ok(CallSnapshot { is_settled: false, spec: Some(stored), arguments, .. }) =
        CallSnapshot::read(approval)
    else {
        return false;
    };
    // Today's schema may be written differently, but it must give the defaults that were approved.
    let has_the_defaults_shown = |filled: Json| {
        let shown = Document::parse(approval.request.call.arguments.text());
        Document::parse(filled.text()).root().is_same_as(shown.root())
    };
    tool.former_definition(&stored.schema).is_some_and(|former| former == approval.definition)
        && tool.spec.schema.with_defaults(&arguments).is_ok_and(has_the_defaults_shown)
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    ErrorKind::StoreFailed.error(format!("A stored approval request cannot be read: {cause}."))
}
