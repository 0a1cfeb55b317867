//! What a program needs in order to run at all: its file, its interpreter's, and its own code.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::code_files::{CodeFolder, Language};
use super::python::{Interpreters, PythonInstall};
use super::{system, variables};
use crate::config::Launch;

const JAVASCRIPT_EXTENSIONS: [&str; 6] = ["js", "mjs", "cjs", "ts", "mts", "cts"];
const OTHER_SCRIPT_EXTENSIONS: [&str; 8] = ["sh", "bash", "rb", "pl", "php", "lua", "R", "jar"];
/// The interpreters beside Python and Node whose first argument is a script, whatever its name.
const OTHER_INTERPRETERS: [&str; 7] = ["sh", "bash", "dash", "zsh", "perl", "ruby", "php"];
const PACKAGE_FOLDERS: [&str; 2] = ["site-packages", "dist-packages"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ProgramKind {
    /// The sidecar's own interpreter, which imports from these files and folders too.
    Python { import_path: Vec<PathBuf> },
    /// Any other program. Its command line tells what it needs.
    Other,
}

/// The files that a program needs. The paths are absolute, but may lead through links, and may not
/// exist.
#[derive(Default)]
pub struct ProgramNeeds {
    /// What to execute in place of the first words of the command line.
    pub command: Vec<PathBuf>,
    pub python: Option<Arc<PythonInstall>>,
    /// The interpreter's files and folders.
    pub installed: Vec<PathBuf>,
    /// The user's own files and folders, each readable as a whole.
    pub own: Vec<PathBuf>,
    /// The user's folders of which only the source files are readable.
    pub code: Vec<CodeFolder>,
}

impl ProgramNeeds {
    /// `is_writable` tells which paths the sandbox can change. The contents of a program at such a
    /// path are not trusted, and the program is never run outside the sandbox.
    pub async fn of(
        program: &ProgramKind,
        launch: &Launch,
        interpreters: &Interpreters,
        is_writable: impl Fn(&Path) -> bool,
    ) -> Result<Self, String> {
        let mut needs = Self::default();
        let folder =
            std::path::absolute(launch.cwd.join(".")).map_err(|error| error.to_string())?;
        let find =
            |name: &str| which::which_in(name, variables::value("PATH", launch), &folder).ok();
        // Without a program there is nothing to grant. The start will fail, and report that.
        let Some(file) = launch.argv.first().and_then(|name| find(name)) else { return Ok(needs) };
        needs.command = vec![file.clone()];

        // A version manager's shim lets a file in the working folder say which program it runs.
        let ask_in = if is_writable(&folder) { Path::new("/") } else { &folder };
        if let ProgramKind::Python { import_path } = program {
            let python = interpreters.ask(&file, ask_in).await?;
            needs.command = vec![python.executable.clone()];
            needs.add_python(python, launch, &folder);
            for entry in import_path {
                needs.add_import_entry(folder.join(entry));
            }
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
            if interpreter.is_some() {
                needs.command.push(file.clone());
            }
            needs.add_python(python, launch, &folder);
            if launch.argv.iter().any(|word| word == "-m") {
                needs.add_import_entry(folder.clone());
            }
        } else {
            needs.add_executable(executable);
        }
        let takes_script =
            language.is_some() || OTHER_INTERPRETERS.iter().any(|it| file.ends_with(it));
        let first_argument =
            launch.argv.get(1).map(|word| folder.join(word)).filter(|it| !is_writable(it));
        if interpreter.is_some() {
            needs.add_script(file, language);
        } else if takes_script && let Some(script) = first_argument {
            needs.add_script(script, language);
        }
        let arguments = launch.argv.iter().skip(1).map(|word| folder.join(word));
        for file in arguments.filter(|file| !is_writable(file)) {
            needs.add_if_script(file);
        }
        Ok(needs)
    }

    /// Adds an argument whose extension shows that it is a script.
    fn add_if_script(&mut self, file: PathBuf) {
        let language = match file.extension().and_then(|it| it.to_str()).unwrap_or_default() {
            "py" => Some(Language::Python),
            other if JAVASCRIPT_EXTENSIONS.contains(&other) => Some(Language::JavaScript),
            other if OTHER_SCRIPT_EXTENSIONS.contains(&other) => None,
            _ => return,
        };
        self.add_script(file, language);
    }

    fn add_python(&mut self, python: Arc<PythonInstall>, launch: &Launch, folder: &Path) {
        self.installed.push(python.executable.clone());
        for prefix in &python.prefixes {
            // A user's other programs keep their private data in ~/.local/share.
            let folders = system::under_prefix(prefix).into_iter();
            self.installed.extend(folders.filter(|folder| !folder.ends_with(".local/share")));
            // A virtual environment's settings, and conda's certificates and fonts.
            let others = ["pyvenv.cfg", "ssl/cacert.pem", "ssl/openssl.cnf", "etc/fonts", "fonts"];
            self.installed.extend(others.map(|name| prefix.join(name)));
        }
        let listed = variables::value("PYTHONPATH", launch).unwrap_or_default();
        if !listed.is_empty() {
            for entry in std::env::split_paths(&listed) {
                self.add_import_entry(folder.join(entry));
            }
        }
        for entry in &python.path {
            self.add_import_entry(folder.join(entry));
        }
        self.python = Some(python);
    }

    fn add_import_entry(&mut self, path: PathBuf) {
        if path.is_file() || PACKAGE_FOLDERS.iter().any(|name| path.ends_with(name)) {
            self.own.push(path);
        } else {
            self.code.push(CodeFolder { path, language: Language::Python });
        }
    }

    /// Adds a program. If it is in a `bin` folder, its libraries are in the `lib` beside that.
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
        if let Some(language) = language {
            self.code.push(CodeFolder { path: folder, language });
        }
        self.own.push(real);
    }
}

/// The program that a script's first line names. A shim for Python counts as Python itself.
fn interpreter_of(file: &Path) -> Option<String> {
    if language_of_interpreter(file) == Some(Language::Python) {
        return None;
    }
    let mut start = Vec::new();
    File::open(file).ok()?.take(256).read_to_end(&mut start).ok()?;
    let line = start.strip_prefix(b"#!")?.split(|byte| *byte == b'\n').next()?;
    let mut words = str::from_utf8(line).ok()?.split_whitespace();
    let named = words.find(|word| !word.ends_with("/env") && !word.starts_with('-'))?;
    Some(named.to_owned())
}

fn language_of_interpreter(executable: &Path) -> Option<Language> {
    let name = executable.file_name()?.to_str()?;
    match name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') {
        "python" | "pypy" => Some(Language::Python),
        "node" | "nodejs" => Some(Language::JavaScript),
        _ => None,
    }
}
