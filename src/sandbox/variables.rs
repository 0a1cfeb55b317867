//! The environment of a child, and of a sandboxed one.

use std::collections::BTreeSet;
use std::env;
use std::ffi::{OsStr, OsString};
use std::process::Command;
use std::sync::OnceLock;

use indexmap::IndexMap;
use parking_lot::Mutex;

use super::Grants;
use crate::config::{Config, Launch, SANDBOX_VARIABLE, WORKERS_VARIABLE};
use crate::store::{KEY_VARIABLE, Location};

/// These are meant for the sidecar, and reach no child, sandboxed or not.
const OUR_VARIABLES: [&str; 3] = [KEY_VARIABLE, WORKERS_VARIABLE, SANDBOX_VARIABLE];
/// Every sandbox is given these, and those that begin with `LC_`.
const USUAL: [&str; 4] = ["PATH", "LANG", "PYTHONPATH", "LD_LIBRARY_PATH"];
/// Few programs work without these, and those that begin with `LC_`.
const ALWAYS_INHERITED: [&str; 9] =
    ["HOME", "LANG", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER"];
/// The warden sets these.
const REPLACED: [&str; 2] = ["HOME", "TMPDIR"];

/// What stands in for the variables that hold the state's password. Like the environment itself, it
/// is one for the whole process.
static WITHOUT_PASSWORD: OnceLock<Vec<(&str, Option<String>)>> = OnceLock::new();

pub fn withhold_password_of(state: &Location) {
    WITHOUT_PASSWORD.get_or_init(|| state.variables_for_children());
}

/// The variables that the configuration takes credentials from.
static CREDENTIALS: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

pub fn withhold_credentials_of(config: &Config) {
    let names = config.notify.iter().flat_map(|target| target.variables());
    let names = names.chain(config.withheld_variables.iter().map(String::as_str));
    CREDENTIALS.lock().extend(names.map(str::to_owned));
}

/// Applies `inherit_env`.
pub fn limit_inherited(command: &mut Command, launch: &Launch) {
    if launch.inherited.is_some() {
        for (name, _) in env::vars_os().filter(|(name, _)| !is_inherited(name, launch)) {
            command.env_remove(name);
        }
    }
}

fn is_inherited(name: &OsStr, launch: &Launch) -> bool {
    let name = name.to_str().unwrap_or_default();
    let is_named = |names: &Vec<String>| names.iter().any(|it| it == name);
    ALWAYS_INHERITED.contains(&name)
        || name.starts_with("LC_")
        || launch.inherited.as_ref().is_none_or(is_named)
}

/// Takes out what is meant for the sidecar alone. A credential that the command sets itself stays.
pub fn withhold_our_variables(command: &mut Command) {
    for name in OUR_VARIABLES {
        command.env_remove(name);
    }
    let credentials = CREDENTIALS.lock();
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

pub fn of(grants: &Grants, launch: &Launch) -> Vec<(OsString, OsString)> {
    let mut variables = IndexMap::new();
    if let Some(folder) = grants.python.as_ref().and_then(|python| python.user_base.as_ref()) {
        variables.insert("PYTHONUSERBASE".into(), folder.into());
    }
    let inherited = env::vars_os().filter(|(name, _)| is_inherited(name, launch));
    variables.extend(inherited.filter(|(name, _)| is_given(name, grants)));
    variables.extend(launch.env.iter().map(|(name, value)| (name.into(), value.into())));
    let path = search_path(variables.get(OsStr::new("PATH")), grants);
    variables.insert("PATH".into(), path);
    let is_ours = |name: &OsString| OUR_VARIABLES.iter().any(|ours| name == ours);
    variables.into_iter().filter(|(name, _)| !is_ours(name)).collect()
}

/// Whether the sidecar has this variable, and only `env` is needed to pass it on.
pub fn is_withheld(name: &str, grants: &Grants) -> bool {
    let can_be_given = !REPLACED.contains(&name) && !OUR_VARIABLES.contains(&name);
    can_be_given && env::var_os(name).is_some() && !is_given(name.as_ref(), grants)
}

/// The value that a launch would have without a sandbox.
pub fn value(name: &str, launch: &Launch) -> Option<OsString> {
    launch.env.get(name).map(OsString::from).or_else(|| env::var_os(name))
}

fn is_given(name: &OsStr, grants: &Grants) -> bool {
    let name = name.to_str().unwrap_or_default();
    USUAL.contains(&name)
        || name.starts_with("LC_")
        || grants.settings.env.iter().any(|it| it == name)
}

/// The interpreter's folder, then those of `path` that can be read. A shell would otherwise find a
/// program, such as a version manager's shim, that it cannot run.
fn search_path(path: Option<&OsString>, grants: &Grants) -> OsString {
    let first = grants.python.as_ref().and_then(|python| python.executable.parent());
    let listed =
        env::split_paths(path.map_or("/usr/local/bin:/usr/bin:/bin".as_ref(), |it| it.as_os_str()));
    let readable = listed.filter(|folder| folder.canonicalize().is_ok_and(|it| grants.reads(&it)));
    env::join_paths(first.map(Into::into).into_iter().chain(readable)).unwrap_or_default()
}
