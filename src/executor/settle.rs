//! Stage 2: working out the values that the tool will get, so that the guards judge those.
//!
//! A tool's owner may convert what was sent, and converting twice need not give the same result. So
//! a call keeps both forms: the owner is always given what was *sent*, and told what the guards
//! have *seen*.

use super::compare::{
    argument_with_new_mask, as_written_where_unstable, is_same, merge,
    with_parsed_texts_as_written, without_defaults_beside_aliases,
};
use super::entry::Entry;
use super::hooks::RegisteredHooks;
use super::invocation::Invocation;
use super::job::{self, OwnerRequest};
use super::validate::{self, Checked};
use crate::json::{self, Document, Kind, Merge, Shapes};
use crate::protocol::{Error, Json, Ran};
use crate::tools::{Tool, ToolSpec, WithDefaults, invalid_argument, tool_failed};

/// Which guards look at a call's arguments. That decides how much settling they need.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Audience {
    Nobody,
    /// These see converted values.
    HookOrCache,
    /// These see converted values, and the schema's defaults too.
    RuleOrApprover,
}

impl Audience {
    fn of(tool: &Tool, hooks: &RegisteredHooks) -> Self {
        let may_ask = tool.options().confirm == Some(true) || tool.once().is_some();
        if may_ask || tool.spec.rules.shows_arguments() {
            Self::RuleOrApprover
        } else if tool.cache_ttl().is_some() || hooks.cover(tool.name()) {
            Self::HookOrCache
        } else {
            Self::Nobody
        }
    }
}

/// A call's arguments in both forms, as they were sent and as guards see them.
#[derive(Clone)]
pub struct Settled {
    /// The arguments after validation, before they are converted.
    sent: Json,
    /// What rules, hooks, the approver, the cache and the ledger see.
    seen: Json,
    delivery: Delivery,
    audience: Audience,
}

/// How the tool gets the values that were seen.
#[derive(Clone)]
enum Delivery {
    /// The tool is given these arguments.
    AsTheyAre(Json),
    /// The tool's owner is given these arguments, and converts them.
    Converted(Json),
}

/// Settles a new call, and puts the values that guards see into its entry.
pub async fn settle_new(
    invocation: &Invocation,
    checked: Checked,
    hooks: &RegisteredHooks,
    entry: &mut Entry,
) -> Result<Settled, Error> {
    let settled = settle(invocation, checked, Audience::of(&invocation.tool, hooks)).await?;
    if !settled.seen.is_shared_with(&settled.sent) {
        let masked = invocation.mask_arguments(&settled.seen).await;
        entry.begin(invocation.name(), masked, &invocation.context);
        if settled.is_converted() && !is_same(&settled.seen, &settled.sent).await {
            entry.note_sent(invocation.mask_arguments(&settled.sent).await);
        }
    }
    Ok(settled)
}

/// Validates and settles arguments that were stored, as a rule or an approver would see them today.
pub async fn settle_stored(invocation: &Invocation, stored: &Json) -> Result<Settled, Error> {
    let sent = invocation.with_spec(stored, ToolSpec::without_fixed).await;
    let checked = validate::check(invocation, &sent).await?;
    settle(invocation, checked, Audience::RuleOrApprover).await
}

async fn settle(
    invocation: &Invocation,
    checked: Checked,
    audience: Audience,
) -> Result<Settled, Error> {
    let sent = checked.into_json();
    let tool = &invocation.tool;
    let is_guarded = audience != Audience::Nobody;
    // Converting is boxed, so that the many calls of plain tools do not carry its state.
    if is_guarded
        && tool.converts
        && let Some(seen) = Box::pin(convert(invocation, &sent)).await?
    {
        return Ok(Settled { delivery: Delivery::Converted(sent.clone()), sent, seen, audience });
    }
    let WithDefaults { valid, shown } = with_defaults(invocation, &sent, audience).await?;
    // A tool that converts nothing else may still round a long number, so its owner is asked.
    let has_long_number =
        |_: &ToolSpec, valid: &Json| json::holds_number_that_may_be_rounded(valid.text());
    if is_guarded
        && tool.validates
        && !tool.converts
        && invocation.with_spec(&valid, has_long_number).await
        && let Some(seen) = Box::pin(convert(invocation, &valid)).await?
    {
        return Ok(Settled { sent, seen, delivery: Delivery::Converted(valid), audience });
    }
    Ok(Settled { sent, seen: shown, delivery: Delivery::AsTheyAre(valid), audience })
}

async fn with_defaults(
    invocation: &Invocation,
    sent: &Json,
    audience: Audience,
) -> Result<WithDefaults, Error> {
    if audience != Audience::RuleOrApprover {
        return Ok(WithDefaults { valid: sent.clone(), shown: sent.clone() });
    }
    if invocation.tool.runner.takes_every_default() {
        let shown = invocation.with_spec(sent, ToolSpec::with_defaults).await?;
        return Ok(WithDefaults { valid: sent.clone(), shown });
    }
    invocation.with_spec(sent, ToolSpec::with_valid_defaults).await
}

/// Has the owner convert the arguments. `None` if it says that nothing changes.
async fn convert(invocation: &Invocation, sent: &Json) -> Result<Option<Json>, Error> {
    let converted = job::ask_owner(invocation, OwnerRequest::Convert(sent)).await?.value;
    let kind = |_: &ToolSpec, json: &Json| {
        Document::parse_strictly(json.text()).map(|read| read.root().kind())
    };
    let cause = match invocation.with_spec(&converted, kind).await {
        Ok(Kind::Null) => return Ok(None),
        Ok(Kind::Object) => {
            invocation.add_secrets_in(&converted).await?;
            return Ok(Some(converted));
        }
        Ok(_) => "they are not an object".to_owned(),
        Err(cause) => cause,
    };
    let message = format!("its converted arguments cannot be read: {cause}");
    Err(tool_failed(invocation.name(), "InvalidResult", &message, None).ran(Ran::No))
}

impl Settled {
    pub fn sent(&self) -> &Json {
        &self.sent
    }

    pub fn seen(&self) -> &Json {
        &self.seen
    }

    pub fn is_converted(&self) -> bool {
        matches!(self.delivery, Delivery::Converted(_))
    }

    /// The arguments to give the tool's owner, and, if it converts them, the values that it must
    /// come to.
    pub fn for_owner(&self) -> (&Json, Option<&Json>) {
        match &self.delivery {
            Delivery::AsTheyAre(arguments) => (arguments, None),
            Delivery::Converted(arguments) => (arguments, Some(&self.seen)),
        }
    }

    /// Asks the owner of a tool that `validates` whether it would take the call. If it has
    /// converted the call, it has already said so.
    pub async fn validate_with_owner(&self, invocation: &Invocation) -> Result<(), Error> {
        if invocation.tool.validates
            && let Delivery::AsTheyAre(arguments) = &self.delivery
        {
            job::ask_owner(invocation, OwnerRequest::Validate(arguments)).await?;
        }
        Ok(())
    }

    /// The call with the values that were `shown` for it earlier, in which masks stand for its
    /// secrets. `None` if the tool can no longer be given those values.
    pub async fn with_values_shown(self, invocation: &Invocation, shown: &Json) -> Option<Self> {
        let masked = invocation.mask_arguments(&self.seen).await;
        if !self.is_converted() {
            return is_same(&masked, shown).await.then_some(self);
        }
        Some(Self { seen: self.unmask(&masked, shown).await, ..self })
    }

    /// The call after a hook or an approver was `shown` its values, and has sent them back
    /// `edited`. A value that is left as it was shown stays as it is: a mask stands for its secret,
    /// and nothing is converted twice.
    pub async fn edit(
        &self,
        invocation: &Invocation,
        shown: &Json,
        edited: &Json,
    ) -> Result<Self, Error> {
        let written = self.unmask(shown, edited).await;
        let changed = self.sent_with_edit(invocation, &written, &written).await?;
        let fresh = self.settle_again(invocation, &changed).await?;
        if !fresh.is_converted() {
            return Ok(fresh);
        }

        // The owner has converted the edit. If that changed nothing, the edit stands as written.
        let seen = fresh.seen.clone();
        let rename = move |_: &ToolSpec, written: &Json| {
            without_defaults_beside_aliases(written, &changed, &seen)
        };
        let written = invocation.with_spec(&written, rename).await;
        let once = self.with_edited_parts(&written, &self.seen, &fresh.seen).await;
        if is_same(&once, &written).await {
            return Ok(Self { seen: once, ..fresh });
        }

        // The edit may have been written in the converted form, as it was shown. Converting it once
        // more reveals the values that each conversion changes, and those are kept as written.
        let texts = written.clone();
        let unparse = move |_: &ToolSpec, once: &Json| with_parsed_texts_as_written(&texts, once);
        let second_input = invocation.with_spec(&once, unparse).await;
        let changed = self.sent_with_edit(invocation, &written, &second_input).await?;
        let again = self.settle_again(invocation, &changed).await?;
        if !again.is_converted() {
            return Ok(Self { seen: once, ..fresh });
        }
        let twice = self.with_edited_parts(&written, &self.seen, &again.seen).await;
        let restore =
            move |_: &ToolSpec, once: &Json| as_written_where_unstable(&written, once, &twice);
        let seen = invocation.with_spec(&once, restore).await.map_err(|name| {
            let problem = "would change each time that the tool converts it, so write it out in \
                           full and in the form in which it was shown";
            invalid_argument(invocation.name(), &name, problem)
        })?;
        Ok(Self { seen, ..fresh })
    }

    /// Returns `edited`, with the real values wherever it is the same as `shown`.
    async fn unmask(&self, shown: &Json, edited: &Json) -> Json {
        let unmasked =
            Merge { old: shown, new: edited, where_same: &self.seen, where_changed: edited };
        merge(unmasked, Shapes::Match).await
    }

    async fn settle_again(&self, invocation: &Invocation, changed: &Json) -> Result<Self, Error> {
        settle(invocation, validate::check(invocation, changed).await?, self.audience).await
    }

    /// The arguments as they were sent, with the parts that were edited in `written` taken from
    /// `values`.
    async fn sent_with_edit(
        &self,
        invocation: &Invocation,
        written: &Json,
        values: &Json,
    ) -> Result<Json, Error> {
        let sent = invocation.with_spec(&self.sent, ToolSpec::without_fixed).await;
        let changed = self.with_edited_parts(written, &sent, values).await;
        if !invocation.secrets().is_empty() {
            let find = move |_: &ToolSpec, changed: &Json| argument_with_new_mask(changed, &sent);
            if let Some(name) = invocation.with_spec(&changed, find).await {
                let problem = "is edited but still holds a mask; write it out in full";
                return Err(invalid_argument(invocation.name(), &name, problem));
            }
        }
        Ok(changed)
    }

    /// Returns `base`, with the parts in which `written` differs from what was seen taken from
    /// `edited`.
    async fn with_edited_parts(&self, written: &Json, base: &Json, edited: &Json) -> Json {
        let shapes = if self.is_converted() { Shapes::MayDiffer } else { Shapes::Match };
        let inputs =
            Merge { old: &self.seen, new: written, where_same: base, where_changed: edited };
        merge(inputs, shapes).await
    }
}
