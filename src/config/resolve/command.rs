//! Resolving `[[command]]`.

use indexmap::IndexSet;
use serde_json::{Map, Value, json};

use super::resolver::Resolver;
use crate::config::diagnostics::error_at;
use crate::config::file::CommandTable;
use crate::config::sources::CommandSource;
use crate::config::template::{ArgvTemplate, placeholders};
use crate::diagnostic::Diagnostic;
use crate::json::{allows_type, branches, has_type};
use crate::protocol::Location;
use crate::suggest;

impl Resolver<'_> {
    pub fn command(&mut self, at: &str, mut table: CommandTable) -> Option<CommandSource> {
        let used: IndexSet<_> = table.argv.iter().flat_map(|word| placeholders(word)).collect();
        let input_schema = match table.input_schema.take() {
            Some(schema) => Value::Object(schema),
            None => schema_of_required_strings(&used),
        };
        self.check_placeholders(at, &table.argv, &input_schema);
        self.check_allow_dash_and_flags(at, &table, &used);
        if table.name.trim().is_empty() {
            self.problem(&format!("{at}/name"), "'name' is empty");
        }
        let launch = self.launch(at, table.argv, table.cwd, &table.env)?;
        let template = ArgvTemplate::new(&launch.argv, table.allow_dash, table.flags);
        self.warn_of_optional_values(at, &table.name, &template, &input_schema);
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

    /// `used` are the placeholders in the table's `argv`.
    fn check_allow_dash_and_flags(
        &mut self,
        at: &str,
        table: &CommandTable,
        used: &IndexSet<String>,
    ) {
        for (index, name) in table.allow_dash.iter().enumerate() {
            if !used.contains(name) {
                let message =
                    format!("'allow_dash' names '{name}', which is no placeholder in 'argv'");
                let span = self.document.span(&format!("{at}/allow_dash/{index}"));
                let best = suggest::best(name, used.iter().map(String::as_str));
                let help = best.map(|best| format!("did you mean '{best}'?"));
                self.problems.push(Diagnostic { help, ..error_at(message, span) });
            }
        }
        for (index, flag) in table.flags.iter().enumerate() {
            if !table.argv.contains(flag) {
                let message = format!("'flags' names '{flag}', which is not in 'argv'");
                self.problem(&format!("{at}/flags/{index}"), message);
            }
        }
    }

    /// Warns of each option's value that the schema lets a call leave out. Such a call is refused,
    /// because the option would take the next word as its value.
    fn warn_of_optional_values(
        &mut self,
        at: &str,
        tool: &str,
        template: &ArgvTemplate,
        schema: &Value,
    ) {
        let fixed = &self.document.value["tool"][tool]["fixed"];
        for slot in template.option_slots() {
            let may_be_missing = |name: &&str| {
                let may_be_empty_list = slot.takes_list && may_be_empty(name, schema);
                fixed.get(name).is_none() && (may_be_null(name, schema) || may_be_empty_list)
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
            self.config.warnings.push(Diagnostic::warning(message).at(span).help(help));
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
                    self.problem_with_help(&at, message, help);
                }
            }
        }
    }
}

fn schema_of_required_strings(names: &IndexSet<String>) -> Value {
    let properties: Map<_, _> =
        names.iter().map(|name| (name.clone(), json!({"type": "string"}))).collect();
    json!({"type": "object", "properties": properties, "required": names})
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
