//! What resolving any table needs: the document, the problems so far, and the common keys.

use std::path::{Path, PathBuf};
use std::time::Duration;

use indexmap::{IndexMap, IndexSet};

use crate::config::credentials::{is_variable_name, texts_to_mask};
use crate::config::diagnostics::{error_at, suggest_quoted};
use crate::config::document::SpannedDocument;
use crate::config::file::CredentialSource;
use crate::config::references::{NameReference, TableKind, ToolReference};
use crate::config::settings::Config;
use crate::config::sources::Launch;
use crate::diagnostic::{Diagnostic, SourceFile};
use crate::json::child_pointer;
use crate::protocol::{Sandbox, Seconds};
use crate::suggest;

/// Each kind of table adds its methods in a file of its own. Their parameter `at` is the JSON
/// pointer of a table or a value in the document, which gives a problem its place.
pub struct Resolver<'a> {
    pub source: &'a SourceFile,
    pub document: &'a SpannedDocument,
    /// The file's absolute path.
    pub path: PathBuf,
    /// The configuration so far. It is of no use if there are problems.
    pub config: Config,
    pub problems: Vec<Diagnostic>,
    /// The identities of the budgets so far, which must differ.
    pub budget_identities: IndexSet<String>,
}

impl<'a> Resolver<'a> {
    pub fn new(source: &'a SourceFile, document: &'a SpannedDocument) -> Self {
        Self {
            source,
            document,
            path: std::path::absolute(&source.path).unwrap_or_else(|_| source.path.clone()),
            config: Config::default(),
            problems: Vec::new(),
            budget_identities: IndexSet::new(),
        }
    }

    pub fn problem(&mut self, at: &str, message: impl Into<String>) {
        self.problems.push(error_at(message, self.document.span(at)));
    }

    pub fn problem_with_help(
        &mut self,
        at: &str,
        message: impl Into<String>,
        help: impl Into<String>,
    ) {
        self.problems.push(error_at(message, self.document.span(at)).help(help));
    }

    pub fn ok_or_report<T>(&mut self, at: &str, result: Result<T, String>) -> Option<T> {
        match result {
            Ok(value) => Some(value),
            Err(message) => {
                self.problem(at, message);
                None
            }
        }
    }

    /// The folder of the file, where its relative paths start.
    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    pub fn path_of(&self, relative: &str) -> PathBuf {
        self.folder().join(relative).components().collect()
    }

    /// A duration that must be more than 0. A tool's `timeout = 0` means "never", so elsewhere 0
    /// must not quietly mean "at once".
    pub fn positive(&mut self, at: &str, seconds: Option<Seconds>) -> Option<Duration> {
        let duration = seconds?.0;
        if duration.is_zero() {
            let key = at.rsplit('/').next().unwrap_or(at);
            self.problem(at, format!("'{key}' must be more than 0"));
        }
        Some(duration)
    }

    pub fn start_timeout(&mut self, at: &str, seconds: Option<Seconds>) -> Option<Duration> {
        self.positive(&format!("{at}/start_timeout"), seconds)
    }

    /// The text of a table's `tool`. It is noted, for the warning if it matches no tool.
    pub fn tool_glob(&mut self, at: &str, tool: Option<String>, table: TableKind) -> String {
        let Some(text) = tool else { return "*".to_owned() };
        let span = self.document.span(&format!("{at}/tool"));
        let tool = NameReference { name: text.clone(), span };
        self.config.references.tools.push(ToolReference { table, tool });
        text
    }

    pub fn invalid_tool_glob(&mut self, at: &str, cause: &str) {
        self.problem(&format!("{at}/tool"), format!("'tool' is not a valid glob: {cause}"));
    }

    /// The `[sandbox.NAME]` that a table's `sandbox` names.
    pub fn named_sandbox(&mut self, at: &str, name: Option<String>) -> Option<Sandbox> {
        let (name, document) = (name?, self.document);
        // The document is asked, because no sandbox is resolved in a file of the wrong shape.
        let tables = document.value["sandbox"].as_object().into_iter().flatten();
        let written: Vec<_> = tables.map(|(name, _)| name.as_str()).collect();
        if !written.contains(&name.as_str()) {
            let span = document.span(&format!("{at}/sandbox"));
            let problem = error_at(format!("there is no [sandbox.{name}]"), span);
            self.problems.push(suggest_quoted(problem, suggest::best(&name, written)));
        }
        self.config.sandboxes.get(&name).cloned()
    }

    /// A table's `argv`, `cwd` and `env`.
    pub fn launch(
        &mut self,
        at: &str,
        mut argv: Vec<String>,
        cwd: Option<String>,
        env: &IndexMap<String, CredentialSource>,
    ) -> Option<Launch> {
        if argv.iter().any(|text| text.contains('\0')) {
            self.problem(at, "'argv' cannot hold a NUL character");
        }
        let env = self.env(at, env);
        let Some(program) = argv.first_mut().filter(|program| !program.is_empty()) else {
            self.problem(&format!("{at}/argv"), "'argv' must start with the program to run");
            return None;
        };
        // A bare name is looked up in PATH.
        if program.contains('/') {
            *program = self.path_of(program).display().to_string();
        }
        Some(Launch {
            argv,
            cwd: cwd.map_or_else(|| self.folder().into(), |cwd| self.path_of(&cwd)),
            env,
            inherited: None,
        })
    }

    /// The `env` of the table at `at`.
    pub fn env(
        &mut self,
        at: &str,
        written: &IndexMap<String, CredentialSource>,
    ) -> IndexMap<String, String> {
        let mut env = IndexMap::new();
        for (name, credential) in written {
            let place = child_pointer(&format!("{at}/env"), name);
            if !is_variable_name(name) {
                self.problem(&place, format!("{name:?} cannot name a variable"));
            }
            let value = self.credential(&place, credential).unwrap_or_default();
            if value.contains('\0') {
                self.problem(at, "'env' cannot hold a NUL character");
            }
            env.insert(name.clone(), value);
        }
        env
    }

    /// `None` if the credential's variable is not set. That is reported later, and only by a
    /// process that runs tools.
    pub fn credential(&mut self, at: &str, credential: &CredentialSource) -> Option<String> {
        if let CredentialSource::Literal(text) = credential {
            self.warn_of_unexpanded(at, text);
            return Some(text.clone());
        }
        match credential.read() {
            Ok(value) => {
                self.config.credentials.extend(texts_to_mask(&value));
                Some(value)
            }
            Err(cause) => {
                let problem = error_at(cause, self.document.span(at));
                self.config.postponed.unset_variables.push(problem);
                None
            }
        }
    }

    /// Warns of a `${NAME}`, which other programs' files expand, and sidecall.toml does not.
    pub fn warn_of_unexpanded(&mut self, at: &str, text: &str) {
        let Some((inside, _)) = text.split_once("${").and_then(|(_, rest)| rest.split_once('}'))
        else {
            return;
        };
        let name = inside.trim_start_matches("env:").split(':').next().unwrap_or_default();
        let help = if at.contains("/argv/") {
            "write the value out, or give it to the program through 'env'".to_owned()
        } else if !text.starts_with("${") || !text.ends_with('}') {
            "put the whole value, with the text around it, in a variable, and write { from_env = \"NAME\" }".to_owned()
        } else {
            format!("to take the whole value from a variable, write {{ from_env = \"{name}\" }}")
        };
        let message =
            format!("'${{{inside}}}' stays as it is written: sidecall.toml expands nothing");
        self.config
            .warnings
            .push(Diagnostic::warning(message).at(self.document.span(at)).help(help));
    }
}
