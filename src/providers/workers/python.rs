//! Finding Python and starting it as a worker, and the messages that only that worker knows.
//!
//! The worker itself is in the Python client. Its version always equals ours, so these messages are
//! no part of the published protocol.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::launch::{LaunchSpec, WorkerKind};
use crate::config::{Launch, PythonTarget};
use crate::protocol::{WorkerFailed, method};
use crate::sys;

/// The interpreter that was named, else the one beside the binary, else the active virtual
/// environment's, else `python3` in PATH.
pub fn interpreter(named: Option<PathBuf>) -> PathBuf {
    if let Some(named) = named {
        // Workers may have another working directory, so a path is made absolute. A bare name is
        // left to be looked up in PATH.
        let is_bare_name = named.components().count() <= 1;
        return if is_bare_name { named } else { std::path::absolute(&named).unwrap_or(named) };
    }
    let beside_binary = sys::own_binary().ok().map(|binary| binary.with_file_name("python3"));
    let active = std::env::var_os("VIRTUAL_ENV").map(|it| PathBuf::from(it).join("bin/python"));
    let mut candidates = beside_binary.into_iter().chain(active);
    candidates.find(|path| path.is_file()).unwrap_or_else(|| "python3".into())
}

/// A script for `python -c` that runs `main` of one of the client's modules. It takes the working
/// directory off the path first, so that a file there cannot stand in for a package.
pub fn bootstrap(module: &str) -> String {
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    format!(
        "import sys\n\
         if not sys.path[0]: del sys.path[0]\n\
         try: import sidecall\n\
         except ModuleNotFoundError: sys.exit(f'{{sys.executable}} has no sidecall package, which \
         Python tools need. Install version {VERSION} there with pip, or name another interpreter \
         with --python.')\n\
         from sidecall.{module} import main; main()"
    )
}

/// The file of a target. A module's file is known only if it lies under the module's root.
pub fn file_of(target: &PythonTarget) -> Option<PathBuf> {
    match target {
        PythonTarget::File(file) => Some(file.clone()),
        PythonTarget::Module { name, root } => {
            let path = root.join(name.replace('.', "/"));
            [path.join("__init__.py"), path.with_extension("py")]
                .into_iter()
                .find(|file| file.is_file())
        }
    }
}

/// How to start a Python worker for `target`. Without a target, the worker serves pickled tools.
pub fn launch_spec(interpreter: &Path, target: Option<&PythonTarget>) -> LaunchSpec {
    let version = env!("CARGO_PKG_VERSION");
    let (label, settings) = match target {
        Some(PythonTarget::File(file)) => {
            let file = file.to_string_lossy();
            (file.to_string(), json!({ "version": version, "file": file }))
        }
        Some(PythonTarget::Module { name, root }) => (
            name.clone(),
            json!({ "version": version, "module": name, "root": root.to_string_lossy() }),
        ),
        None => ("the isolated callables".to_owned(), json!({ "version": version })),
    };
    let argv = vec![
        interpreter.to_string_lossy().into(),
        "-c".into(),
        bootstrap("_worker"),
        settings.to_string(),
    ];
    let launch = Launch { argv, ..Launch::default() };
    let file = target.and_then(file_of);
    let import_path = target.map(import_path).unwrap_or_default();
    LaunchSpec { file, import_path, ..LaunchSpec::new(WorkerKind::Python, label, launch) }
}

/// Where the worker imports the target from. A file in a package is imported under its full name,
/// from the folder above the package.
fn import_path(target: &PythonTarget) -> Vec<PathBuf> {
    match target {
        PythonTarget::Module { root, .. } => vec![root.clone()],
        PythonTarget::File(file) => {
            let root = file.ancestors().skip(1).find(|it| !it.join("__init__.py").is_file());
            [file.as_path()].into_iter().chain(root).map(Path::to_owned).collect()
        }
    }
}

/// Tools of the host that were pickled together. Sending it asks a process to load them.
#[derive(Serialize)]
pub struct Pickle {
    pub id: String,
    pub text: String,
}
method!("python/load", Pickle => LoadResult);

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LoadResult {
    Loaded(PickleLoad),
    Failed(WorkerFailed),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PickleLoad {
    /// The pickle needed modules to be imported, so any other process may take long to load it too.
    WithImports,
    WithoutImports,
}

/// Frees a pickle's tools.
#[derive(Serialize)]
pub struct Unload<'a> {
    pub id: &'a str,
}
method!("python/unload", Unload<'_>);

/// Makes a process a worker of one pool. It then forks no more, and builds the pool's service.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Begin<'a> {
    pub keeps_state: bool,
    pub service: Option<&'a str>,
}
method!("python/begin", Begin<'_> => Begun);

#[derive(Deserialize)]
pub struct Begun {
    /// The ids of the pickles that the worker has. A fork has those of its template.
    pub pickles: Vec<String>,
}

/// A template has loaded something that is not safe to fork.
#[derive(Deserialize)]
pub struct ForkHazard {
    pub reason: String,
}
method!("python/hazard", ForkHazard);

/// A worker must not be given another call. It says so before it answers the last one.
#[derive(Deserialize)]
pub struct Damaged {
    pub reason: String,
}
method!("python/damaged", Damaged);
