//! Finding Python and starting it as a worker, and the messages that only that worker knows.
//!
//! The worker itself is in the Python client. Its version always equals ours, so these messages are
//! no part of the published protocol.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::recipe::{Program, Recipe};
use crate::config::{Launch, PythonTarget};
use crate::protocol::{WorkerFailed, method};

/// The one that was named, else the one beside the binary, else the active virtual environment's.
pub fn interpreter(named: Option<PathBuf>) -> PathBuf {
    let beside_binary = || Some(std::env::current_exe().ok()?.parent()?.join("python3"));
    let active = || Some(PathBuf::from(std::env::var_os("VIRTUAL_ENV")?).join("bin/python"));
    // Workers may have another working directory. A bare name is looked up in PATH.
    let anchored = |path: PathBuf| match std::path::absolute(&path) {
        Ok(absolute) if path.components().count() > 1 => absolute,
        _ => path,
    };
    named
        .map(anchored)
        .or_else(|| beside_binary().filter(|path| path.is_file()))
        .or_else(|| active().filter(|path| path.is_file()))
        .unwrap_or_else(|| "python3".into())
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

/// A module's file is known only if it lies under the module's root.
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

/// Without a target, the workers serve pickled tools.
pub fn recipe(interpreter: &Path, target: Option<&PythonTarget>) -> Recipe {
    let version = env!("CARGO_PKG_VERSION");
    let (label, spec) = match target {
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
        spec.to_string(),
    ];
    let launch = Launch { argv, ..Launch::default() };
    let (file, import_path) =
        (target.and_then(file_of), target.map(import_path).unwrap_or_default());
    Recipe { file, import_path, ..Recipe::new(Program::Python, label, launch) }
}

/// The worker imports a file in a package under its full name, from the folder above the package.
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
    Loaded(Loaded),
    Failed(WorkerFailed),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Loaded {
    /// Modules were imported for it, so any other process may take long over it too.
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
    /// The ids of the pickles that it has, which a copy has from its template.
    pub pickles: Vec<String>,
}

/// A template has loaded something that is not safe to fork.
#[derive(Deserialize)]
pub struct Hazard {
    pub reason: String,
}
method!("python/hazard", Hazard);

/// A worker must not be given another call. It says so before it answers the last one.
#[derive(Deserialize)]
pub struct Damaged {
    pub reason: String,
}
method!("python/damaged", Damaged);
