//! The environment variables of a sandboxed program.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use indexmap::IndexMap;

use super::python::PythonInstall;
use super::variables::{OUR_VARIABLES, is_inherited};
use crate::config::Launch;
use crate::protocol::Sandbox;

/// Every sandbox is given these variables, and those that begin with `LC_`.
const ALWAYS_GIVEN: [&str; 4] = ["PATH", "LANG", "PYTHONPATH", "LD_LIBRARY_PATH"];
/// The warden points these at the program's temporary folder.
const SET_BY_WARDEN: [&str; 2] = ["HOME", "TMPDIR"];
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// `is_readable` tells whether the sandbox can read a folder, given its real path.
pub fn of(
    settings: &Sandbox,
    launch: &Launch,
    python: Option<&PythonInstall>,
    is_readable: impl Fn(&Path) -> bool,
) -> Vec<(OsString, OsString)> {
    let mut variables: IndexMap<OsString, OsString> = IndexMap::new();
    if let Some(folder) = python.and_then(|python| python.user_base.as_ref()) {
        variables.insert("PYTHONUSERBASE".into(), folder.into());
    }
    let inherited = env::vars_os().filter(|(name, _)| is_inherited(name, launch));
    variables.extend(inherited.filter(|(name, _)| is_given(name, settings)));
    variables.extend(launch.env.iter().map(|(name, value)| (name.into(), value.into())));
    let path = variables.entry("PATH".into()).or_insert_with(|| DEFAULT_PATH.into());
    *path = search_path(path, python, is_readable);
    let is_ours = |name: &OsString| OUR_VARIABLES.iter().any(|ours| name == ours);
    variables.into_iter().filter(|(name, _)| !is_ours(name)).collect()
}

/// Whether the sidecar has this variable, and only `env` is needed to pass it on.
pub fn is_withheld(name: &str, settings: &Sandbox) -> bool {
    let can_be_given = !SET_BY_WARDEN.contains(&name) && !OUR_VARIABLES.contains(&name);
    can_be_given && env::var_os(name).is_some() && !is_given(name.as_ref(), settings)
}

fn is_given(name: &OsStr, settings: &Sandbox) -> bool {
    let name = name.to_str().unwrap_or_default();
    ALWAYS_GIVEN.contains(&name)
        || name.starts_with("LC_")
        || settings.env.iter().any(|it| it == name)
}

/// The interpreter's folder, followed by the folders of `path` that the sandbox can read. A shell
/// would otherwise find a program that it cannot run, such as a version manager's shim.
fn search_path(
    path: &OsStr,
    python: Option<&PythonInstall>,
    is_readable: impl Fn(&Path) -> bool,
) -> OsString {
    let first = python.and_then(|python| python.executable.parent()).map(Path::to_owned);
    let readable = env::split_paths(path)
        .filter(|folder| folder.canonicalize().is_ok_and(|real| is_readable(&real)));
    env::join_paths(first.into_iter().chain(readable)).unwrap_or_default()
}
