//! Checking the arguments that an approver has edited.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::executor::Executor;
use crate::executor::invocation::Invocation;
use crate::executor::screen::{self, Passed, Screened};
use crate::executor::validate::{self, refuse};
use crate::json;
use crate::protocol::{Arguments, Error, ErrorKind, Issue, Json, Seconds, ToolOptions};
use crate::rules::Rules;
use crate::store::Approval;
use crate::tools::{Guard, MASK, Tool, ToolSchema, invalid_arguments};

/// What is stored with a request, so that a process without the tool can check an edit, and one
/// with the tool can resume the call. It is part of the store's format.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Snapshot {
    /// The arguments to run with. Secrets are masked, which is why such a call cannot be deferred.
    pub arguments: Arguments,
    pub before_hook: Option<Arguments>,
    /// The call's own timeout.
    pub timeout: Option<Seconds>,
    secret: Vec<String>,
    /// Absent for a call with a secret: a mask cannot be judged, so only its own sidecar can.
    guard: Option<StoredGuard>,
}

#[derive(Serialize, Deserialize)]
struct StoredGuard {
    schema: Value,
    fixed: Option<Arguments>,
    repair: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    strict: Option<bool>,
    rules: Value,
}

impl Snapshot {
    pub fn of(invocation: &Invocation, tool: &Tool, passed: &Passed, shown: &Arguments) -> Self {
        let timeout = invocation.timeout.map(Seconds);
        let secret = tool.options().secret.clone().unwrap_or_default();
        if validate::has_secret(&tool.guard, shown) {
            return Self {
                arguments: shown.clone(),
                before_hook: None,
                timeout,
                secret,
                guard: None,
            };
        }
        let guard = StoredGuard {
            schema: tool.input_schema.clone(),
            fixed: tool.options().fixed.clone(),
            repair: tool.options().repair,
            strict: tool.options().strict,
            rules: tool.guard.rules.snapshot(),
        };
        // A hook may have taken a secret out.
        let before_hook =
            passed.before_hook.clone().filter(|sent| !validate::has_secret(&tool.guard, sent));
        Self {
            arguments: passed.checked.arguments().clone(),
            before_hook,
            timeout,
            secret,
            guard: Some(guard),
        }
    }

    /// The snapshot of a stored request, and the arguments that its approver was shown.
    pub fn read(approval: &Approval) -> Result<(Self, Arguments), Error> {
        let snapshot = serde_json::from_str(approval.check.text()).map_err(damaged)?;
        Ok((
            snapshot,
            serde_json::from_str(approval.request.call.arguments.text()).map_err(damaged)?,
        ))
    }

    /// Checks an edit that is about to be stored, as far as that can be done without the tool.
    pub async fn check(
        &self,
        approval: &Approval,
        shown: &Arguments,
        edit: &Json,
    ) -> Result<(), Error> {
        let call = &approval.request.call;
        let changed = parse_edit(&call.tool, edit)?;
        let sets = |name: &&String| {
            changed.get(*name).is_some_and(|value| shown.get(*name) != Some(value))
        };
        if let Some(name) = self.secret.iter().find(sets) {
            return Err(refuse(
                &call.tool,
                name,
                "is a secret, and an edit that is stored cannot set it",
            ));
        }
        let Some(stored) = &self.guard else { return Ok(()) };
        let options = ToolOptions {
            fixed: stored.fixed.clone(),
            repair: stored.repair,
            strict: stored.strict,
            ..ToolOptions::default()
        };
        let guard = Guard {
            name: call.tool.clone(),
            schema: ToolSchema::compile(&stored.schema, &options).map_err(damaged)?,
            rules: Rules::restore(&stored.rules).map_err(damaged)?,
            options,
        };
        let sent = validate::as_sent(&guard, Value::Object(changed), shown, &self.arguments);
        let arguments = validate::fit(&guard, sent)?;
        let ruling = screen::judge(&guard, || &arguments, edit.text().len(), &call.context).await;
        screen::unless_denied(&call.tool, ruling).map(drop)
    }
}

impl Executor {
    /// Takes an edit through stages 1 and 2. `None` if it changes nothing.
    pub(super) async fn screen_edit(
        &self,
        invocation: &mut Invocation,
        tool: &Tool,
        (shown, actual): (&Arguments, &Arguments),
        edit: &Json,
    ) -> Result<Option<Screened>, Error> {
        self.check_size(tool.name(), edit.text().len())?;
        let changed = parse_edit(tool.name(), edit)?;
        let holds_mask = |(name, value): &(&String, &Value)| {
            shown.get(*name) != Some(*value) && value.to_string().contains(MASK)
        };
        if let Some((name, _)) =
            changed.iter().find(holds_mask).filter(|_| !invocation.secrets.is_empty())
        {
            return Err(refuse(
                tool.name(),
                name,
                "is edited but still holds a mask; write it out in full",
            ));
        }
        let sent = validate::as_sent(&tool.guard, Value::Object(changed), shown, actual);
        let checked = validate::check(invocation, tool, sent)?;
        if checked.arguments() == actual {
            return Ok(None);
        }
        // An edit that is refused is no part of the call's story.
        let told = invocation.journal.len();
        let screened = async {
            let screened = self.screen(invocation, tool, checked).await?;
            if let Screened::Passed(passed) = &screened {
                refuse_unseen_rewrite(passed, actual)?;
                self.consult(invocation, tool, &passed.checked.call).await?;
            }
            Ok(Some(screened))
        };
        screened.await.inspect_err(|_| invocation.journal.truncate(told))
    }
}

/// What runs must be what the approver saw or wrote. So a hook may put back what an edit left out,
/// and change nothing else.
fn refuse_unseen_rewrite(passed: &Passed, asked: &Arguments) -> Result<(), Error> {
    let (Some(edited), rewritten) = (&passed.before_hook, passed.checked.arguments()) else {
        return Ok(());
    };
    let is_unseen = |name: &&String| rewritten.get(*name) != edited.get(*name).or(asked.get(*name));
    match edited.keys().chain(rewritten.keys()).find(is_unseen) {
        None => Ok(()),
        Some(name) => {
            let message = "would be changed by a hook, so what ran would not be what was approved";
            Err(refuse(&passed.checked.call.tool, name, message))
        }
    }
}

/// An edit is an object, or a string that holds one.
fn parse_edit(tool: &str, edit: &Json) -> Result<Arguments, Error> {
    let value = match validate::parse(tool, edit)? {
        Value::String(text) => json::parse(&text).unwrap_or_default(),
        value => value,
    };
    let Value::Object(arguments) = value else {
        let message = "the edited arguments must be a JSON object".to_owned();
        return Err(invalid_arguments(tool, vec![Issue { path: String::new(), message }]));
    };
    Ok(arguments)
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    ErrorKind::StoreFailed.error(format!("A stored approval request cannot be read: {cause}."))
}
