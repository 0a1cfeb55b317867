//! Stage 2: working out the values that the tool will get, so that the guards judge those.
//!
//! A tool's owner may convert what was sent, and converting twice need not give the same. So a call
//! keeps both forms: the owner is always given what was *sent*, and told what the guards have *seen*.

use super::compare::{
    argument_with_new_mask, as_written_where_unstable, is_same, merge,
    with_parsed_texts_as_written, without_defaults_beside_aliases,
};
use super::entry::Entry;
use super::invocation::Invocation;
use super::job::{self, Request};
use super::validate::{self, Checked};
use crate::json::{self, Document, Kind, Merge, Shapes};
use crate::protocol::{Error, Json, Ran};
use crate::tools::{Filled, Guard, Tool, invalid_argument, tool_failed};

/// Who looks at a call's arguments.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    Nobody,
    HookOrCache,
    /// They see the schema's defaults too.
    RuleOrApprover,
}

impl Audience {
    pub fn of(tool: &Tool, has_hooks: impl FnOnce() -> bool) -> Self {
        let may_ask = tool.options().confirm == Some(true) || tool.once().is_some();
        if may_ask || tool.guard.rules.shows_arguments() {
            Self::RuleOrApprover
        } else if tool.cache_ttl().is_some() || has_hooks() {
            Self::HookOrCache
        } else {
            Self::Nobody
        }
    }
}

#[derive(Clone)]
pub struct Settled {
    /// Checked, and not converted.
    sent: Json,
    /// What rules, hooks, the approver, the cache and the ledger see.
    seen: Json,
    delivery: Delivery,
    audience: Audience,
}

/// How the tool comes by the values that were seen.
#[derive(Clone)]
enum Delivery {
    /// It is given these arguments.
    AsTheyAre(Json),
    /// Its owner converts these.
    Converted(Json),
}

/// Settles a new call. Its entry then has the values that were seen.
pub async fn settle_new(
    invocation: &Invocation,
    checked: Checked,
    audience: Audience,
    entry: &mut Entry,
) -> Result<Settled, Error> {
    let settled = settle(invocation, checked, audience).await?;
    if !settled.seen.is_shared_with(&settled.sent) {
        let masked = invocation.mask_arguments(&settled.seen).await;
        entry.begin(invocation.name(), masked, &invocation.context);
        if settled.is_converted() && !is_same(&settled.seen, &settled.sent).await {
            entry.note_sent(invocation.mask_arguments(&settled.sent).await);
        }
    }
    Ok(settled)
}

pub async fn settle(
    invocation: &Invocation,
    checked: Checked,
    audience: Audience,
) -> Result<Settled, Error> {
    let sent = checked.into_json();
    let (tool, is_guarded) = (&invocation.tool, audience != Audience::Nobody);
    // Converting is boxed, so that the many calls of plain tools do not carry its state.
    if is_guarded
        && tool.converts
        && let Some(seen) = Box::pin(convert(invocation, &sent)).await?
    {
        return Ok(Settled { delivery: Delivery::Converted(sent.clone()), sent, seen, audience });
    }
    let Filled { valid, shown } = with_defaults(invocation, &sent, audience).await?;
    let has_long_number =
        |_: &Guard, valid: &Json| json::holds_number_that_may_be_rounded(valid.text());
    if is_guarded
        && tool.validates
        && !tool.converts
        && invocation.with_guard(&valid, has_long_number).await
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
) -> Result<Filled, Error> {
    if audience != Audience::RuleOrApprover {
        return Ok(Filled { valid: sent.clone(), shown: sent.clone() });
    }
    if invocation.tool.runner.takes_every_default() {
        let shown = invocation.with_guard(sent, Guard::with_defaults).await?;
        return Ok(Filled { valid: sent.clone(), shown });
    }
    invocation.with_guard(sent, Guard::with_valid_defaults).await
}

/// `None` if the owner says that nothing changes.
async fn convert(invocation: &Invocation, sent: &Json) -> Result<Option<Json>, Error> {
    let converted = job::ask_owner(invocation, Request::Convert(sent)).await?.value;
    let kind = |_: &Guard, json: &Json| {
        Document::parse_strictly(json.text()).map(|read| read.root().kind())
    };
    let cause = match invocation.with_guard(&converted, kind).await {
        Ok(Kind::Null) => return Ok(None),
        Ok(Kind::Object) => {
            return invocation.add_secrets_in(&converted).await.map(|()| Some(converted));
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

    /// The arguments for the tool's owner, and the values that it must make of them if it converts.
    pub fn for_owner(&self) -> (&Json, Option<&Json>) {
        match &self.delivery {
            Delivery::AsTheyAre(arguments) => (arguments, None),
            Delivery::Converted(arguments) => (arguments, Some(&self.seen)),
        }
    }

    /// Asks a tool that `validates` whether it would take the call, unless converting it has.
    pub async fn validate_with_owner(&self, invocation: &Invocation) -> Result<(), Error> {
        if invocation.tool.validates
            && let Delivery::AsTheyAre(arguments) = &self.delivery
        {
            job::ask_owner(invocation, Request::Validate(arguments)).await?;
        }
        Ok(())
    }

    /// The call with the values that were `shown` for it earlier, masks standing for their secrets.
    /// `None` if the tool can no longer be given those.
    pub async fn with_values_shown(self, invocation: &Invocation, shown: &Json) -> Option<Self> {
        let masked = invocation.mask_arguments(&self.seen).await;
        if !self.is_converted() {
            return is_same(&masked, shown).await.then_some(self);
        }
        Some(Self { seen: self.unmask(&masked, shown).await, ..self })
    }

    /// The call after somebody was `shown` its values, and has sent them back `edited`. A value
    /// that is left as it was shown stays as it is: a mask stands for its secret, and nothing is
    /// converted twice.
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
        let seen = fresh.seen.clone();
        let rename = move |_: &Guard, written: &Json| {
            without_defaults_beside_aliases(written, &changed, &seen)
        };
        let written = invocation.with_guard(&written, rename).await;
        let once = self.with_edited_parts(&written, &self.seen, &fresh.seen).await;
        if is_same(&once, &written).await {
            return Ok(Self { seen: once, ..fresh });
        }
        let texts = written.clone();
        let unparse = move |_: &Guard, once: &Json| with_parsed_texts_as_written(&texts, once);
        let second_input = invocation.with_guard(&once, unparse).await;
        let changed = self.sent_with_edit(invocation, &written, &second_input).await?;
        let again = self.settle_again(invocation, &changed).await?;
        if !again.is_converted() {
            return Ok(Self { seen: once, ..fresh });
        }
        let twice = self.with_edited_parts(&written, &self.seen, &again.seen).await;
        let restore =
            move |_: &Guard, once: &Json| as_written_where_unstable(&written, once, &twice);
        let seen = invocation.with_guard(&once, restore).await.map_err(|name| {
            let problem = "would change each time that the tool converts it, so write it out in \
                           full and in the form in which it was shown";
            invalid_argument(invocation.name(), &name, problem)
        })?;
        Ok(Self { seen, ..fresh })
    }

    /// `edited`, with the real values wherever it is as `shown`.
    async fn unmask(&self, shown: &Json, edited: &Json) -> Json {
        let unmasked =
            Merge { old: shown, new: edited, where_same: &self.seen, where_changed: edited };
        merge(unmasked, Shapes::Match).await
    }

    async fn settle_again(&self, invocation: &Invocation, changed: &Json) -> Result<Self, Error> {
        settle(invocation, validate::check(invocation, changed).await?, self.audience).await
    }

    /// What was sent, with the parts of `values` that were edited in `written`.
    async fn sent_with_edit(
        &self,
        invocation: &Invocation,
        written: &Json,
        values: &Json,
    ) -> Result<Json, Error> {
        let sent = invocation.with_guard(&self.sent, Guard::without_fixed).await;
        let changed = self.with_edited_parts(written, &sent, values).await;
        if !invocation.secrets().is_empty() {
            let find = move |_: &Guard, changed: &Json| argument_with_new_mask(changed, &sent);
            if let Some(name) = invocation.with_guard(&changed, find).await {
                let problem = "is edited but still holds a mask; write it out in full";
                return Err(invalid_argument(invocation.name(), &name, problem));
            }
        }
        Ok(changed)
    }

    /// `base`, with the parts of `edited` in which `written` differs from what was seen.
    async fn with_edited_parts(&self, written: &Json, base: &Json, edited: &Json) -> Json {
        let shapes = if self.is_converted() { Shapes::MayDiffer } else { Shapes::Match };
        merge(
            Merge { old: &self.seen, new: written, where_same: base, where_changed: edited },
            shapes,
        )
        .await
    }
}
