//! Stage 1: from the text that a model wrote to arguments that fit the tool's schema.

use super::entry::Entry;
use super::invocation::Invocation;
use crate::protocol::{Error, Json};
use crate::tools::{Secrets, ToolSpec};

/// Arguments that fit the schema, with `fixed` filled in. Their secrets have been added to the
/// invocation.
pub struct Checked(Json);

impl Checked {
    pub fn into_json(self) -> Json {
        self.0
    }
}

/// Checks a new call, and begins its entry whether or not it passes.
pub async fn receive(
    invocation: &Invocation,
    arguments: Json,
    entry: &mut Entry,
) -> Result<Checked, Error> {
    let checked = check(invocation, &arguments).await;
    let masked = match &checked {
        Ok(Checked(arguments)) => invocation.mask_arguments(arguments).await,
        Err(_) => mask_refused(invocation, &arguments).await,
    };
    entry.begin(invocation.name(), masked, &invocation.context);
    checked
}

pub async fn check(invocation: &Invocation, arguments: &Json) -> Result<Checked, Error> {
    let checked = invocation.with_spec(arguments, ToolSpec::check).await?;
    invocation.add_secrets_in(&checked).await?;
    Ok(Checked(checked))
}

async fn mask_refused(invocation: &Invocation, arguments: &Json) -> Json {
    let mut secrets = Secrets::clone(&invocation.secrets());
    let mask = move |spec: &ToolSpec, arguments: &Json| {
        (spec.mask_refused(arguments, &mut secrets), secrets)
    };
    let (masked, secrets) = invocation.with_spec(arguments, mask).await;
    invocation.add_secrets(&secrets);
    masked
}
