//! What a program needs in order to run at all: its file, its interpreter's, and its own code.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use serde::Deserialize;
use tokio::process::Command;
use tokio::sync::Mutex;

use super::code_files::{CodeFolder, Language};
use super::{system, variables};
use crate::config::{Launch, START_TIMEOUT};

const JAVASCRIPT: [&str; 6] = ["js", "mjs", "cjs", "ts", "mts", "cts"];
const OTHER_SCRIPTS: [&str; 8] = ["sh", "bash", "rb", "pl", "php", "lua", "R", "jar"];
/// As for Python and Node, the first argument of these is a script, whatever its name.
const OTHER_INTERPRETERS: [&str; 7] = ["sh", "bash", "dash", "zsh", "perl", "ruby", "php"];
const INSTALLED: [&str; 2] = ["site-packages", "dist-packages"];

/// Prints a [`Python`]. It is run in isolated mode, so it imports nothing of the user's.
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

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Program {
    /// The sidecar's own interpreter, which imports from these files and folders too.
    Python { import_path: Vec<PathBuf> },
    /// Any other. Its command line tells what it needs.
    Other,
}

/// Where an interpreter keeps its files.
#[derive(Debug, Deserialize)]
pub struct Python {
    /// The real one, where a version manager's shim was named.
    pub executable: PathBuf,
    prefixes: Vec<PathBuf>,
    path: Vec<PathBuf>,
    /// Set if `pip install --user` has put packages there.
    pub user_base: Option<PathBuf>,
}

/// Each interpreter is asked once for each folder, which may choose a shim's version.
#[derive(Default)]
pub struct Interpreters(Mutex<HashMap<(PathBuf, PathBuf), Arc<Python>>>);

/// The paths are absolute, but may lead through links, and may not exist.
#[derive(Default)]
pub struct Needs {
    /// What to execute in place of the first words of the command line.
    pub command: Vec<PathBuf>,
    pub python: Option<Arc<Python>>,
    /// The interpreter's files and folders.
    pub installed: Vec<PathBuf>,
    /// The user's own, each readable as a whole.
    pub own: Vec<PathBuf>,
    pub code: Vec<CodeFolder>,
}

impl Needs {
    /// `is_writable` tells the paths that the sandbox can change. Nothing is concluded from what
    /// such a program holds, and it is never run outside.
    pub async fn of(
        program: &Program,
        launch: &Launch,
        interpreters: &Interpreters,
        is_writable: impl Fn(&Path) -> bool,
    ) -> Result<Self, String> {
        let mut needs = Self::default();
        let folder =
            std::path::absolute(launch.cwd.join(".")).map_err(|error| error.to_string())?;
        let find =
            |name: &str| which::which_in(name, variables::value("PATH", launch), &folder).ok();
        // The start then fails, and says so.
        let Some(file) = launch.argv.first().and_then(|name| find(name)) else { return Ok(needs) };
        needs.command = vec![file.clone()];

        // A version manager's shim lets a file in the working folder say which program it runs.
        let ask_in = if is_writable(&folder) { Path::new("/") } else { &folder };
        if let Program::Python { import_path } = program {
            let python = interpreters.ask(&file, ask_in).await?;
            needs.command = vec![python.executable.clone()];
            needs.add_python(python, launch, &folder);
            import_path.iter().for_each(|entry| needs.add_import_entry(folder.join(entry)));
            return Ok(needs);
        }
        let interpreter = interpreter_of(&file).and_then(|name| find(&name));
        let executable = interpreter.as_ref().unwrap_or(&file);
        if is_writable(&file) || is_writable(executable) {
            return Ok(needs);
        }
        let language = language_of_interpreter(executable);
        if language == Some(Language::Python) {
            let python = interpreters.ask(executable, ask_in).await?;
            needs.command = vec![python.executable.clone()];
            needs.command.extend(interpreter.is_some().then(|| file.clone()));
            needs.add_python(python, launch, &folder);
            if launch.argv.iter().any(|word| word == "-m") {
                needs.add_import_entry(folder.clone());
            }
        } else {
            needs.add_executable(executable);
        }
        let takes_script =
            language.is_some() || OTHER_INTERPRETERS.iter().any(|it| file.ends_with(it));
        let first = launch.argv.get(1).map(|word| folder.join(word)).filter(|it| !is_writable(it));
        if interpreter.is_some() {
            needs.add_script(file, language);
        } else if let Some(script) = first.filter(|_| takes_script) {
            needs.add_script(script, language);
        }
        let arguments = launch.argv.iter().skip(1).map(|word| folder.join(word));
        for file in arguments.filter(|file| !is_writable(file)) {
            match file.extension().and_then(|extension| extension.to_str()).unwrap_or_default() {
                "py" => needs.add_script(file, Some(Language::Python)),
                other if JAVASCRIPT.contains(&other) => {
                    needs.add_script(file, Some(Language::JavaScript));
                }
                other if OTHER_SCRIPTS.contains(&other) => needs.add_script(file, None),
                _ => {}
            }
        }
        Ok(needs)
    }

    fn add_python(&mut self, python: Arc<Python>, launch: &Launch, folder: &Path) {
        self.installed.push(python.executable.clone());
        for prefix in &python.prefixes {
            // A user's other programs keep their private data there.
            let folders = system::under_prefix(prefix).into_iter();
            self.installed.extend(folders.filter(|folder| !folder.ends_with(".local/share")));
            // A virtual environment's settings, and conda's certificates and fonts.
            let others = ["pyvenv.cfg", "ssl/cacert.pem", "ssl/openssl.cnf", "etc/fonts", "fonts"];
            self.installed.extend(others.map(|name| prefix.join(name)));
        }
        let listed = variables::value("PYTHONPATH", launch).unwrap_or_default();
        let listed = std::env::split_paths(&listed).filter(|_| !listed.is_empty());
        for entry in listed.chain(python.path.iter().cloned()) {
            self.add_import_entry(folder.join(entry));
        }
        self.python = Some(python);
    }

    fn add_import_entry(&mut self, path: PathBuf) {
        if path.is_file() || INSTALLED.iter().any(|name| path.ends_with(name)) {
            self.own.push(path);
        } else {
            self.code.push(CodeFolder { path, language: Language::Python });
        }
    }

    /// A program in a `bin` folder keeps its libraries beside that.
    fn add_executable(&mut self, file: &Path) {
        let Ok(file) = file.canonicalize() else { return };
        if let Some(bin) = file.parent().filter(|folder| folder.ends_with("bin")) {
            self.installed.push(bin.with_file_name("lib"));
        }
        self.installed.push(file);
    }

    fn add_script(&mut self, file: PathBuf, language: Option<Language>) {
        // An interpreter looks for a script's imports beside its real file.
        let Some(real) = file.canonicalize().ok().filter(|real| real.is_file()) else { return };
        let Some(folder) = real.parent().map(Path::to_owned) else { return };
        if language == Some(Language::JavaScript) {
            for above in folder.ancestors() {
                self.own.extend([above.join("node_modules"), above.join("package.json")]);
            }
        }
        self.code.extend(language.map(|language| CodeFolder { path: folder, language }));
        self.own.push(real);
    }
}

impl Interpreters {
    async fn ask(&self, executable: &Path, folder: &Path) -> Result<Arc<Python>, String> {
        let (mut known, key) = (self.0.lock().await, (executable.to_owned(), folder.to_owned()));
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

/// The program that a script's first line names. A shim for Python counts as Python itself.
fn interpreter_of(file: &Path) -> Option<String> {
    let mut start = Vec::new();
    File::open(file).ok()?.take(256).read_to_end(&mut start).ok()?;
    let line = start.strip_prefix(b"#!")?.split(|byte| *byte == b'\n').next()?;
    let mut words = str::from_utf8(line).ok()?.split_whitespace();
    let named = words.find(|word| !word.ends_with("/env") && !word.starts_with('-'))?;
    (language_of_interpreter(file) != Some(Language::Python)).then(|| named.to_owned())
}

fn language_of_interpreter(executable: &Path) -> Option<Language> {
    let name = executable.file_name()?.to_str()?;
    match name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') {
        "python" | "pypy" => Some(Language::Python),
        "node" | "nodejs" => Some(Language::JavaScript),
        _ => None,
    }
}
