//! Which of the sidecar's environment variables a child inherits, sandboxed or not.

use std::collections::BTreeSet;
use std::env;
use std::ffi::{OsStr, OsString};
use std::process::Command;
use std::sync::OnceLock;

use parking_lot::Mutex;

use crate::config::{Config, Launch, SANDBOX_VARIABLE, WORKERS_VARIABLE};
use crate::store::{KEY_VARIABLE, StateLocation};

/// The variables that are meant for the sidecar, and reach no child, sandboxed or not.
pub(super) const OUR_VARIABLES: [&str; 3] = [KEY_VARIABLE, WORKERS_VARIABLE, SANDBOX_VARIABLE];
/// The variables that `inherit_env` cannot leave out, because few programs work without them. Those
/// that begin with `LC_` are inherited too.
const ALWAYS_INHERITED: [&str; 9] =
    ["HOME", "LANG", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER"];

/// The variables that hold the state's password, each with the value that children get instead, if
/// any. This is a static because the environment belongs to the whole process too.
static WITHOUT_PASSWORD: OnceLock<Vec<(&str, Option<String>)>> = OnceLock::new();

pub fn withhold_password_of(state: &StateLocation) {
    WITHOUT_PASSWORD.get_or_init(|| state.variables_for_children());
}

/// The variables that the configuration takes credentials from.
static CREDENTIAL_VARIABLES: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

pub fn withhold_credentials_of(config: &Config) {
    let names = config.notify.iter().flat_map(|target| target.variables());
    let names = names.chain(config.withheld_variables.iter().map(String::as_str));
    CREDENTIAL_VARIABLES.lock().extend(names.map(str::to_owned));
}

/// Removes the variables that the launch's `inherit_env` does not name.
pub fn limit_inherited(command: &mut Command, launch: &Launch) {
    if launch.inherited.is_some() {
        for (name, _) in env::vars_os().filter(|(name, _)| !is_inherited(name, launch)) {
            command.env_remove(name);
        }
    }
}

pub(super) fn is_inherited(name: &OsStr, launch: &Launch) -> bool {
    let name = name.to_str().unwrap_or_default();
    let is_named = |names: &Vec<String>| names.iter().any(|it| it == name);
    ALWAYS_INHERITED.contains(&name)
        || name.starts_with("LC_")
        || launch.inherited.as_ref().is_none_or(is_named)
}

/// Removes the variables that are meant for the sidecar alone. A credential that the command sets
/// itself stays.
pub fn withhold_our_variables(command: &mut Command) {
    for name in OUR_VARIABLES {
        command.env_remove(name);
    }
    let credentials = CREDENTIAL_VARIABLES.lock();
    let credentials = credentials.iter().map(|name| (name.as_str(), None));
    let passwords = WITHOUT_PASSWORD.get().into_iter().flatten().cloned();
    for (name, value) in passwords.chain(credentials) {
        if command.get_envs().any(|(set, _)| set == name) {
            continue;
        }
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
}

/// The value that a variable would have in a launch without a sandbox.
pub fn value(name: &str, launch: &Launch) -> Option<OsString> {
    launch.env.get(name).map(OsString::from).or_else(|| env::var_os(name))
}
