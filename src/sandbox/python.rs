//! Asking a Python interpreter where it keeps its files.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use serde::Deserialize;
use tokio::process::Command;
use tokio::sync::Mutex;

use super::variables;
use crate::config::START_TIMEOUT;

/// A script that prints a [`PythonInstall`]. It is run in isolated mode, so it imports none of the
/// user's code.
const ASK_PYTHON: &str = "\
import importlib.util, json, os, site, sys
has_user_site = sys.prefix == sys.base_prefix and os.path.isdir(site.getusersitepackages())
if has_user_site: site.addsitedir(site.getusersitepackages())
path = list(sys.path)
for name, module in list(sys.modules.items()):
    if name.startswith('__editable__'):
        path += [p if os.path.isdir(p) else p + '.py' for p in getattr(module, 'MAPPING', {}).values()]
for name in 'sidecall', 'sitecustomize':
    if (spec := importlib.util.find_spec(name)) and spec.origin:
        path += spec.submodule_search_locations or [spec.origin]
print()
print(json.dumps({'executable': sys.executable, 'prefixes': [sys.prefix, sys.base_prefix],
    'path': path, 'user_base': site.getuserbase() if has_user_site else None}))";

/// Where an interpreter keeps its files.
#[derive(Debug, Deserialize)]
pub struct PythonInstall {
    /// The real interpreter, even if a version manager's shim was asked.
    pub executable: PathBuf,
    pub prefixes: Vec<PathBuf>,
    pub path: Vec<PathBuf>,
    /// Set if `pip install --user` has put packages there.
    pub user_base: Option<PathBuf>,
}

/// The answers so far, by interpreter and working folder. The folder counts because it may choose
/// which version a shim runs.
#[derive(Default)]
pub struct Interpreters(Mutex<HashMap<(PathBuf, PathBuf), Arc<PythonInstall>>>);

impl Interpreters {
    pub async fn ask(
        &self,
        executable: &Path,
        folder: &Path,
    ) -> Result<Arc<PythonInstall>, String> {
        let mut known = self.0.lock().await;
        let key = (executable.to_owned(), folder.to_owned());
        if let Some(python) = known.get(&key) {
            return Ok(Arc::clone(python));
        }
        let mut command = Command::new(executable);
        command.args(["-I", "-c", ASK_PYTHON]).current_dir(folder);
        variables::withhold_our_variables(command.as_std_mut());
        let asking = command.stdin(Stdio::null()).kill_on_drop(true).output();
        let failed = |cause: &str| {
            format!("{} does not say where its files are: {cause}", executable.display())
        };
        let output = match tokio::time::timeout(START_TIMEOUT, asking).await {
            Ok(output) => output.map_err(|error| failed(&error.to_string()))?,
            Err(_) => return Err(failed("it took too long")),
        };
        let last_line = output.stdout.trim_ascii_end().rsplit(|byte| *byte == b'\n').next();
        let python = serde_json::from_slice(last_line.unwrap_or_default())
            .map_err(|_| failed(String::from_utf8_lossy(&output.stderr).trim()))?;
        Ok(Arc::clone(known.entry(key).or_insert(Arc::new(python))))
    }
}
