//! The host's hooks around a call.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::call::Call;
use super::common::{Empty, Json};
use super::error::Error;
use super::methods::method;

/// Says for which tools the host has hooks. It replaces any earlier registration.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HooksRegisterParams {
    /// Globs of the tools for which `hooks/before` is sent.
    pub before: Option<Vec<String>>,
    /// Globs of the tools for which `hooks/after` is sent.
    pub after: Option<Vec<String>>,
}
method!("hooks/register", HooksRegisterParams => Empty);

/// Lets the host rewrite, answer or deny a call before it runs. If the host answers with an error,
/// or not within `hook_timeout`, the call is denied.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct BeforeParams<'a> {
    #[serde(flatten)]
    pub call: &'a Call,
}
method!("hooks/before", BeforeParams<'_> => Option<BeforeResult>);

/// What a hook decides. Give at most one member. With none, the call goes on unchanged.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BeforeResult {
    /// Go on with these arguments. They are validated again, and the rules are applied to them
    /// again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Json>,
    /// Answer the call with this value. The tool does not run.
    #[serde(default, deserialize_with = "Json::present", skip_serializing_if = "Option::is_none")]
    pub value: Option<Json>,
    /// Deny the call, for this reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deny: Option<String>,
}

/// Shows the host a call's result or error, and lets it replace that. If the host answers with an
/// error, or not within `hook_timeout`, the result is withheld from the caller.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct AfterParams<'a> {
    #[serde(flatten)]
    pub call: &'a Call,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<&'a Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<&'a Error>,
}
method!("hooks/after", AfterParams<'_> => Option<AfterResult>);

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AfterResult {
    /// Answer the call with this value, in place of the tool's result or error.
    #[serde(default, deserialize_with = "Json::present", skip_serializing_if = "Option::is_none")]
    pub value: Option<Json>,
}
