//! From the file's tables to a `Config`, noting each thing that has the right shape but no sense.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use indexmap::{IndexMap, IndexSet};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::document::{Document, child};
use super::file::{CommandTable, Credential, PythonTable, SandboxTable, WorkerTable};
use super::template::{ArgvTemplate, placeholders};
use super::warnings::GuardKind;
use super::*;
use crate::json::{allows_type, branches, has_type};
use crate::protocol::Seconds;
use crate::rules::HINTS;
use crate::suggest;

pub fn config(source: &SourceFile) -> Result<Config, Vec<Diagnostic>> {
    let document = Document::parse(&source.text).map_err(|problems| {
        if !mcp_file::lists_servers(&source.text) {
            return problems;
        }
        let problem = Diagnostic::error("this file is JSON, and the configuration is TOML");
        vec![
            problem
                .help("give a list of MCP servers to --mcp-config, or name it in an [[mcp_file]]"),
        ]
    })?;
    let path = std::path::absolute(&source.path).unwrap_or_else(|_| source.path.clone());
    let mut resolver = Resolver {
        source,
        document: &document,
        path,
        sandboxes: IndexMap::new(),
        guards: Vec::new(),
        ruled_arguments: Vec::new(),
        names_in_run: Vec::new(),
        ruled_servers: Vec::new(),
        refinements: Vec::new(),
        credentials: Vec::new(),
        withheld_variables: Vec::new(),
        unset: Vec::new(),
        budget_identities: IndexSet::new(),
        warnings: Vec::new(),
        problems: Vec::new(),
    };
    match serde_path_to_error::deserialize::<_, ConfigFile>(&document.value) {
        Ok(file) => {
            let config = resolver.config(file);
            if resolver.problems.is_empty() {
                return Ok(config);
            }
        }
        Err(failure) => {
            resolver.problems = shape::problems(&document);
            if resolver.problems.is_empty() {
                let at = failure.path().iter().fold(String::new(), |at, step| {
                    child(&at, step.to_string().trim_matches(['[', ']']))
                });
                resolver.problem(
                    &at,
                    format!("'{}' is not valid: {}", failure.path(), failure.inner()),
                );
            }
            resolver.check_sound_tables("command", Resolver::command);
            resolver.check_sound_tables("mcp", Resolver::mcp);
            resolver.check_sound_tables("rule", Resolver::rule);
            resolver.check_sound_tables("budget", Resolver::budget);
            resolver.check_sound_tables("notify", Resolver::notify);
        }
    }
    Err(resolver.problems)
}

pub(super) struct Resolver<'a> {
    pub source: &'a SourceFile,
    pub document: &'a Document,
    path: PathBuf,
    sandboxes: IndexMap<String, Sandbox>,
    pub guards: Vec<Guard>,
    pub ruled_arguments: Vec<RuledArgument>,
    pub names_in_run: Vec<NameInRun>,
    pub ruled_servers: Vec<(String, Range<usize>)>,
    pub refinements: Vec<Refinement>,
    pub credentials: Vec<String>,
    pub withheld_variables: Vec<String>,
    pub unset: Vec<Diagnostic>,
    pub budget_identities: IndexSet<String>,
    pub warnings: Vec<Diagnostic>,
    pub problems: Vec<Diagnostic>,
}

impl<'a> Resolver<'a> {
    fn config(&mut self, file: ConfigFile) -> Config {
        let defaults = Config::default();
        self.refuse_twins("command", file.command.iter().map(|table| &table.name));
        self.refuse_twins("mcp", file.mcp.iter().map(|table| &table.name));
        self.limits(&file.limits);
        if file.lease.is_some_and(|lease| lease.0 < LEAST_LEASE) {
            self.problem("/lease", "'lease' must be 1 or more");
        }
        for (name, table) in &file.tool {
            self.check_hints(&child(&child("/tool", name), "annotations"), &table.0);
            let span = self.document.key_span(&child("/tool", name));
            self.guards.push(Guard { name: name.clone(), span, kind: GuardKind::Options });
        }
        for (name, table) in file.sandbox {
            let sandbox = self.sandbox(&child("/sandbox", &name), table);
            self.sandboxes.insert(name, sandbox);
        }
        Config {
            source: None,
            sandboxes: self.sandboxes.clone(),
            default_sandbox: None,
            python: self.each("python", file.python, Self::python),
            python_defaults: defaults.python_defaults,
            commands: self.each("command", file.command, Self::command),
            mcp: self.each("mcp", file.mcp, Self::mcp),
            mcp_files: self.each("mcp_file", file.mcp_file, Self::mcp_file),
            workers: self.each("worker", file.worker, Self::worker),
            tools: file.tool.into_iter().map(|(name, table)| (name, table.0)).collect(),
            rules: Rules::new(self.each("rule", file.rule, Self::rule), file.default_action)
                .with_budgets(self.each("budget", file.budget, Self::budget)),
            notify: self.each("notify", file.notify, Self::notify),
            approval_timeout: self.positive("/approval_timeout", file.approval_timeout),
            hook_timeout: self
                .positive("/hook_timeout", file.hook_timeout)
                .unwrap_or(defaults.hook_timeout),
            grace: file.grace.map_or(defaults.grace, |grace| grace.0),
            durability: file.durability,
            retention: self.positive("/retention", file.retention),
            lease: file.lease.map_or(defaults.lease, |lease| lease.0),
            limits: file.limits,
            guards: std::mem::take(&mut self.guards),
            ruled_arguments: std::mem::take(&mut self.ruled_arguments),
            names_in_run: std::mem::take(&mut self.names_in_run),
            ruled_servers: std::mem::take(&mut self.ruled_servers),
            warnings: std::mem::take(&mut self.warnings),
            refinements: std::mem::take(&mut self.refinements),
            credentials: std::mem::take(&mut self.credentials),
            withheld_variables: std::mem::take(&mut self.withheld_variables),
            unset: std::mem::take(&mut self.unset),
            ..Config::default()
        }
    }

    /// A misspelt hint would leave the server's own in force.
    fn check_hints(&mut self, at: &str, options: &ToolOptions) {
        for (name, value) in
            options.annotations.iter().flatten().filter(|(name, _)| *name != "title")
        {
            let place = child(at, name);
            if !HINTS.contains(&name.as_str()) {
                let problem =
                    error(format!("'{name}' is not a hint"), self.document.key_span(&place));
                let problem = problem.help(format!("the hints are {}", HINTS.join(", ")));
                self.problems.push(problem.suggest(suggest::best(name, HINTS)));
            } else if !value.is_boolean() {
                self.problem(&place, format!("'{name}' must be true or false"));
            }
        }
    }

    fn each<T, R>(
        &mut self,
        key: &str,
        tables: Vec<T>,
        resolve: fn(&mut Self, &str, T) -> Option<R>,
    ) -> Vec<R> {
        let tables = tables.into_iter().enumerate();
        tables
            .filter_map(|(index, table)| resolve(self, &format!("/{key}/{index}"), table))
            .collect()
    }

    /// Finds the problems of the tables that have the right shape, in a file that has not.
    fn check_sound_tables<T: Deserialize<'a>, R>(
        &mut self,
        key: &str,
        resolve: fn(&mut Self, &str, T) -> Option<R>,
    ) {
        for (index, table) in self.document.value[key].as_array().into_iter().flatten().enumerate()
        {
            if let Ok(table) = T::deserialize(table) {
                resolve(self, &format!("/{key}/{index}"), table);
            }
        }
    }

    fn python(&mut self, at: &str, table: PythonTable) -> Option<PythonSource> {
        let pool = WorkerOptions {
            count: self.count(at, table.count, table.workers),
            calls_per_worker: table.calls_per_worker,
            idle_timeout: table.idle_timeout,
            recycle_after: table.recycle_after,
            start: table.start,
            start_timeout: self.start_timeout(at, table.start_timeout).map(Seconds),
            env: self.env(at, &table.env),
            cwd: table.cwd.map(|cwd| self.path_of(&cwd).display().to_string()),
        };
        let target = match (table.file, table.module) {
            (Some(file), None) => PythonTarget::File(self.path_of(&file)),
            (None, Some(name)) if name.ends_with(".py") || name.contains('/') => {
                self.problem(
                    &format!("{at}/module"),
                    "'module' takes a dotted name; for a path, use 'file'",
                );
                return None;
            }
            (None, Some(name)) => PythonTarget::Module { name, root: self.folder().into() },
            _ => {
                self.problem(at, "[[python]] needs either 'file' or 'module'");
                return None;
            }
        };
        Some(PythonSource { target, sandbox: self.named_sandbox(at, table.sandbox), pool })
    }

    fn worker(&mut self, at: &str, table: WorkerTable) -> Option<WorkerSource> {
        let pool = WorkerOptions {
            count: self.count(at, table.count, table.workers),
            calls_per_worker: table.calls_per_worker,
            idle_timeout: table.idle_timeout,
            recycle_after: table.recycle_after,
            start_timeout: self.start_timeout(at, table.start_timeout).map(Seconds),
            ..WorkerOptions::default()
        };
        let launch = self.launch(at, table.argv, table.cwd, &table.env)?;
        Some(WorkerSource { launch, sandbox: self.named_sandbox(at, table.sandbox), pool })
    }

    fn command(&mut self, at: &str, table: CommandTable) -> Option<CommandSource> {
        let used: IndexSet<_> = table.argv.iter().flat_map(|word| placeholders(word)).collect();
        let input_schema = table.input_schema.map(Value::Object).unwrap_or_else(|| {
            let strings: Map<_, _> =
                used.iter().map(|name| (name.clone(), json!({"type": "string"}))).collect();
            json!({"type": "object", "properties": strings, "required": used})
        });
        self.check_placeholders(at, &table.argv, &input_schema);
        for (index, name) in
            table.allow_dash.iter().enumerate().filter(|(_, name)| !used.contains(*name))
        {
            let message = format!("'allow_dash' names '{name}', which is no placeholder in 'argv'");
            self.problem(&format!("{at}/allow_dash/{index}"), message).help =
                suggest::best(name, used.iter().map(String::as_str))
                    .map(|best| format!("did you mean '{best}'?"));
        }
        for (index, flag) in
            table.flags.iter().enumerate().filter(|(_, flag)| !table.argv.contains(flag))
        {
            self.problem(
                &format!("{at}/flags/{index}"),
                format!("'flags' names '{flag}', which is not in 'argv'"),
            );
        }
        if table.name.trim().is_empty() {
            self.problem(&format!("{at}/name"), "'name' is empty");
        }
        let launch = self.launch(at, table.argv, table.cwd, &table.env)?;
        let template = ArgvTemplate::new(&launch.argv, table.allow_dash, table.flags);
        self.warn_of_gaps(at, &table.name, &template, &input_schema);
        let (line, _) = self.source.line_column(self.document.span(at).start);
        Some(CommandSource {
            name: table.name,
            description: table.description,
            template,
            launch,
            sandbox: self.named_sandbox(at, table.sandbox),
            input_schema,
            location: Some(Location { file: self.path.display().to_string(), line }),
        })
    }

    fn sandbox(&mut self, at: &str, table: SandboxTable) -> Sandbox {
        let SandboxTable { read, write, network, env, memory, processes, file_size } = table;
        let mut sandbox = Sandbox { read, write, network, env, memory, processes, file_size };
        for (place, message) in sandbox_problems(&sandbox) {
            self.problem(&format!("{at}{place}"), message);
        }
        for path in sandbox.read.iter_mut().chain(&mut sandbox.write) {
            *path = self.path_in_home_or_here(path).display().to_string();
        }
        sandbox
    }

    pub fn named_sandbox(&mut self, at: &str, name: Option<String>) -> Option<Sandbox> {
        let (name, document) = (name?, self.document);
        let tables = document.value["sandbox"].as_object().into_iter().flatten();
        let written: Vec<_> = tables.map(|(name, _)| name.as_str()).collect();
        if !written.contains(&name.as_str()) {
            let span = document.span(&format!("{at}/sandbox"));
            let problem = error(format!("there is no [sandbox.{name}]"), span);
            self.problems.push(suggest_quoted(problem, suggest::best(&name, written)));
        }
        self.sandboxes.get(&name).cloned()
    }

    /// Warns of each word that a call may leave out, and would be refused for.
    fn warn_of_gaps(&mut self, at: &str, tool: &str, template: &ArgvTemplate, schema: &Value) {
        let fixed = &self.document.value["tool"][tool]["fixed"];
        for slot in template.option_slots() {
            let may_be_missing = |name: &&str| {
                fixed.get(name).is_none()
                    && (may_be_null(name, schema) || slot.takes_list && may_be_empty(name, schema))
            };
            let Some(name) = slot.names.iter().copied().find(may_be_missing) else { continue };
            let option = slot.option;
            let message = format!(
                "a call without a value for '{name}' is refused: '{option}' could take the next word in its place"
            );
            let joined = if option.starts_with("--") { "=" } else { "" };
            let help = format!(
                "if '{option}' takes no value, add flags = [\"{option}\"]; else write \
                 \"{option}{joined}{{{name}}}\" as one word, or make the schema require a value"
            );
            let span = self.document.span(&format!("{at}/argv/{}", slot.index));
            self.warnings.push(Diagnostic::warning(message).at(span).help(help));
        }
    }

    fn check_placeholders(&mut self, at: &str, argv: &[String], schema: &Value) {
        let properties = schema["properties"].as_object().into_iter().flatten();
        let declared: Vec<_> = properties.map(|(name, _)| name.as_str()).collect();
        for (index, word) in argv.iter().enumerate() {
            let at = format!("{at}/argv/{index}");
            for name in placeholders(word) {
                if index == 0 {
                    self.problem(
                        &at,
                        "the program cannot be a placeholder: the model would choose what runs",
                    );
                } else if !declared.contains(&name.as_str()) {
                    let help = match suggest::best(&name, declared.iter().copied()) {
                        Some(best) => format!("did you mean '{{{best}}}'?"),
                        None => {
                            format!("declare it, or write {{{{{name}}}}} for the text {{{name}}}")
                        }
                    };
                    let message =
                        format!("'{{{name}}}' is not among the properties of 'input_schema'");
                    self.problem(&at, message).help = Some(help);
                }
            }
        }
    }

    pub fn launch(
        &mut self,
        at: &str,
        mut argv: Vec<String>,
        cwd: Option<String>,
        env: &IndexMap<String, Credential>,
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

    fn count(
        &mut self,
        at: &str,
        count: Option<NonZeroUsize>,
        workers: Option<NonZeroUsize>,
    ) -> Option<NonZeroUsize> {
        if count.is_some() && workers.is_some() {
            self.problem(
                &format!("{at}/workers"),
                "'workers' is another name for 'count'; keep one",
            );
        }
        count.or(workers)
    }

    pub fn start_timeout(&mut self, at: &str, seconds: Option<Seconds>) -> Option<Duration> {
        self.positive(&format!("{at}/start_timeout"), seconds)
    }

    /// A tool's `timeout = 0` means "never", so elsewhere 0 must not quietly mean "at once".
    pub fn positive(&mut self, at: &str, seconds: Option<Seconds>) -> Option<Duration> {
        if seconds.is_some_and(|seconds| seconds.0.is_zero()) {
            self.problem(
                at,
                format!("'{}' must be more than 0", at.rsplit('/').next().unwrap_or(at)),
            );
        }
        seconds.map(|seconds| seconds.0)
    }

    fn limits(&mut self, limits: &Limits) {
        for (name, _) in
            json!(limits).as_object().into_iter().flatten().filter(|(_, max)| **max == 0)
        {
            self.problem(&child("/limits", name), format!("'{name}' must be 1 or more"));
        }
        let deepest = Limits::default().json_depth;
        if limits.json_depth > deepest {
            self.problem("/limits/json_depth", format!("'json_depth' must be {deepest} or less"));
        }
    }

    fn refuse_twins<'n>(&mut self, key: &str, names: impl Iterator<Item = &'n String>) {
        let mut seen = IndexSet::new();
        for (index, name) in names.enumerate().filter(|(_, name)| !seen.insert(*name)) {
            self.problem(
                &format!("/{key}/{index}/name"),
                format!("another [[{key}]] is named '{name}'"),
            );
        }
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    fn path_of(&self, relative: &str) -> PathBuf {
        self.folder().join(relative).components().collect()
    }

    pub fn path_in_home_or_here(&self, written: &str) -> PathBuf {
        in_home_or(self.folder(), written)
    }

    pub fn problem(&mut self, at: &str, message: impl Into<String>) -> &mut Diagnostic {
        let index = self.problems.len();
        self.problems.push(error(message, self.document.span(at)));
        &mut self.problems[index]
    }
}

/// Whether an argument may be absent or null. A schema that does not say is taken to forbid null.
fn may_be_null(name: &str, schema: &Value) -> bool {
    let property = &schema["properties"][name];
    let is_required =
        schema["required"].as_array().is_some_and(|names| names.contains(&name.into()));
    (!is_required && property["default"].is_null()) || allows_type(property, "null")
}

fn may_be_empty(name: &str, schema: &Value) -> bool {
    let mut lists =
        branches(&schema["properties"][name]).filter(|branch| has_type(branch, "array"));
    lists.any(|list| list["minItems"].as_u64().unwrap_or(0) == 0)
}
