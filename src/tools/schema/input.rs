//! A tool's compiled input schema, and checking a call's arguments against it.

use std::collections::{HashMap, HashSet};
use std::sync::OnceLock;

use jsonschema::Validator;
use serde_json::Value;

use super::bounds::{self, Explainable};
use super::compile::{compile_in_its_draft, validator};
use super::graph::{self, SchemaGraph};
use super::nulls::AddedNulls;
use super::parameters::Parameters;
use super::problem::{self, SchemaProblem, Violation};
use super::render::{self, ModelSchema, Strictness};
use super::repair::{self, Repair};
use super::secret_places::{self, SecretPlaces};
use super::text_nodes::TextNodes;
use super::{aliases, wording};
use crate::json::{Document, Node};
use crate::protocol::{Arguments, Issue, Json, ToolOptions};
use crate::suggest;

/// Each round reads one more layer of JSON that was sent as a string.
const REPAIR_ROUNDS: usize = 4;

pub struct ToolSchema {
    pub(super) parameters: Parameters,
    pub(super) validator: Validator,
    /// The option `repair`.
    pub(super) repair: bool,
    // The rest is worked out at its first use, because many tools never need it.
    text_validator: OnceLock<Option<Validator<TextNodes>>>,
    has_aliases: OnceLock<bool>,
    has_defaults: OnceLock<bool>,
    for_models: OnceLock<ModelSchema>,
}

impl ToolSchema {
    /// Fails with a sentence if the schema is unusable, or if `fixed` or `secret` does not fit it.
    pub fn compile(input_schema: &Value, options: &ToolOptions) -> Result<Self, String> {
        if !input_schema.is_object() || !graph::allows_type(input_schema, "object") {
            return Err(
                "The input schema must describe an object, as in {\"type\": \"object\"}.".into()
            );
        }
        let (draft, validator) = compile_in_its_draft(input_schema)
            .map_err(|cause| format!("The input schema is not valid: {cause}."))?;
        let schema = Self {
            parameters: Parameters::new(SchemaGraph { root: input_schema, draft }, options),
            validator,
            repair: options.repair.unwrap_or(true),
            text_validator: OnceLock::new(),
            has_aliases: OnceLock::new(),
            has_defaults: OnceLock::new(),
            for_models: OnceLock::new(),
        };
        schema.check_options()?;
        Ok(schema)
    }

    /// The arguments that the tool will get, with `fixed` filled in, or everything that is wrong
    /// with them.
    pub fn check(&self, arguments: Value) -> Result<Arguments, Vec<Issue>> {
        let mut fields = self.fields(arguments).map_err(|message| vec![wording::whole(message)])?;
        if let Some(nulls) = self.added_nulls() {
            nulls.remove_from(&mut fields);
        }
        let refused = self.rename_and_check_names(&mut fields);
        fields.extend(
            self.parameters.fixed.iter().map(|(name, value)| (name.clone(), value.clone())),
        );
        let mut arguments = Value::Object(fields);
        let mut problems = self.problems_after_repairs(&mut arguments);
        if !refused.is_empty() {
            let paths: HashSet<_> = refused.iter().map(|problem| problem.path.clone()).collect();
            problems.retain(|problem| !paths.contains(&problem.path));
            problems.splice(0..0, refused);
        }
        match arguments {
            Value::Object(fields) if problems.is_empty() => Ok(fields),
            _ => Err(wording::issues(&self.parameters, &arguments, problems)),
        }
    }

    /// Whether the arguments are valid as they are, without a repair.
    pub(super) fn is_valid(&self, fields: Node) -> bool {
        let compiled = self.text_validator.get_or_init(|| validator(self.graph()).ok());
        compiled.as_ref().is_some_and(|validator| validator.is_valid(fields))
    }

    pub(super) fn is_valid_text(&self, arguments: &Json) -> bool {
        self.is_valid(Document::parse(arguments.text()).root())
    }

    pub fn secret_places(&self) -> &SecretPlaces {
        &self.parameters.secret_places
    }

    /// Gives `found` each secret in one argument, in the order of its text.
    pub fn find_secrets<'a>(
        &self,
        argument: &str,
        value: Node<'a>,
        found: &mut impl FnMut(Node<'a>),
    ) {
        self.secret_places().find(self.graph(), argument, value, found);
    }

    /// See [`Parameters::hides_value_of`].
    pub fn hides_value_of(&self, argument: &str) -> bool {
        self.parameters.hides_value_of(argument)
    }

    /// The schema as it was declared, but without its defaults, some of which may be secrets.
    pub fn without_defaults(&self) -> Value {
        secret_places::without_defaults(&self.parameters.source)
    }

    /// The names of the tool's arguments, or `None` if it also takes others.
    pub fn argument_names(&self) -> Option<Vec<String>> {
        let names = &self.parameters.names;
        (!names.is_open()).then(|| names.declared().map(String::from).collect())
    }

    /// The schema as a model is shown it.
    pub fn plain(&self) -> &Json {
        &self.for_models().schema
    }

    /// Sentences for the conditions among the arguments that [`Self::plain`] cannot hold.
    pub fn conditions(&self) -> &str {
        &self.for_models().conditions
    }

    /// Whether [`Self::plain`] is in the form that OpenAI's strict mode takes.
    pub fn is_strict(&self) -> bool {
        self.added_nulls().is_some()
    }

    /// Why the schema is not strict, although the tool asks for that.
    pub fn obstacle_to_strict(&self) -> Option<&str> {
        match self.strictness() {
            Strictness::Impossible(obstacle) => Some(obstacle),
            Strictness::NotAsked | Strictness::Strict(_) => None,
        }
    }

    fn added_nulls(&self) -> Option<&AddedNulls> {
        match self.strictness() {
            Strictness::Strict(nulls) => Some(nulls),
            Strictness::NotAsked | Strictness::Impossible(_) => None,
        }
    }

    /// This avoids rendering the schema of a tool that does not ask to be strict, which may never
    /// be listed.
    fn strictness(&self) -> &Strictness {
        static NOT_ASKED: Strictness = Strictness::NotAsked;
        if self.parameters.asks_for_strict { &self.for_models().strictness } else { &NOT_ASKED }
    }

    fn for_models(&self) -> &ModelSchema {
        self.for_models.get_or_init(|| render::render(&self.parameters))
    }

    pub(super) fn graph(&self) -> SchemaGraph<'_> {
        self.parameters.graph()
    }

    /// Refuses `fixed` and `secret` options that name no argument, and `fixed` values that do not
    /// fit.
    fn check_options(&self) -> Result<(), String> {
        let Parameters { names, fixed, secret_places, .. } = &self.parameters;
        let secret = secret_places.arguments().iter().map(|name| ("secret", name));
        let mut named = fixed.keys().map(|name| ("fixed", name)).chain(secret);
        if let Some((option, name)) = named.find(|(_, name)| !names.takes(name)) {
            let hint = suggest::did_you_mean(name, names.declared());
            return Err(format!(
                "'{option}' names '{name}', which is not an argument of the tool.{hint}"
            ));
        }
        if fixed.is_empty() {
            return Ok(());
        }
        let arguments = Value::Object(fixed.clone());
        let mut problems = self.problems(&arguments);
        problems.retain(|problem| {
            problem.violation != Violation::Unknown
                && problem.segments().first().is_some_and(|name| fixed.contains_key(name))
        });
        match wording::issues(&self.parameters, &arguments, problems).first() {
            Some(issue) => {
                Err(format!("A value in 'fixed' does not fit the schema: {}", issue.message))
            }
            None => Ok(()),
        }
    }

    /// The arguments as an object. With `repair`, they may have been sent as a string.
    fn fields(&self, arguments: Value) -> Result<Arguments, String> {
        let arguments = if self.repair {
            repair::decode_arguments(arguments)
                .map_err(|cause| format!("The arguments are not valid JSON: {cause}."))?
        } else {
            arguments
        };
        match arguments {
            Value::Object(fields) => Ok(fields),
            Value::Null => Ok(Arguments::new()),
            other => Err(format!(
                "The arguments must be a JSON object, not {}.",
                wording::kind(&other, &[])
            )),
        }
    }

    pub(super) fn has_aliases(&self) -> bool {
        *self.has_aliases.get_or_init(|| self.graph().uses_keyword(aliases::KEYWORD))
    }

    pub(super) fn has_defaults(&self) -> bool {
        *self.has_defaults.get_or_init(|| self.graph().uses_keyword("default"))
    }

    /// Renames aliases. Returns the problems of the names that are given twice, fixed or unknown.
    fn rename_and_check_names(&self, fields: &mut Arguments) -> Vec<SchemaProblem> {
        let mut problems = Vec::new();
        if self.has_aliases() {
            problems = aliases::rename(self.graph(), fields);
        }
        let repeated: HashSet<_> = problems.iter().map(|problem| problem.path.clone()).collect();
        let refused = fields.keys().filter_map(|name| self.refusal_of(name));
        problems.extend(refused.filter(|problem| !repeated.contains(&problem.path)));
        problems
    }

    /// The problem with sending an argument of this name, if there is one.
    pub(super) fn refusal_of(&self, name: &str) -> Option<SchemaProblem> {
        if self.parameters.fixed.contains_key(name) {
            Some(SchemaProblem::at_key("", name, Violation::Fixed))
        } else if self.repair && !self.parameters.names.takes(name) {
            Some(SchemaProblem::at_key("", name, Violation::Unknown))
        } else {
            None
        }
    }

    fn problems_after_repairs(&self, arguments: &mut Value) -> Vec<SchemaProblem> {
        let mut problems = self.problems(arguments);
        if !self.repair {
            return problems;
        }
        let mut left_out = HashMap::new();
        for _ in 0..REPAIR_ROUNDS {
            let mut changed = false;
            for problem in &problems {
                let repair = repair::apply(self.graph(), arguments, problem);
                changed |= repair.is_some();
                if repair == Some(Repair::NullRemoved) {
                    left_out.insert(problem.path.clone(), problem.violation.clone());
                }
            }
            if !changed {
                break;
            }
            problems = self.problems(arguments);
        }
        // If a removed null was for a required field, the model is told about the null that it
        // sent, and not that the field is missing.
        for problem in &mut problems {
            if let Some(violation) = left_out.remove(&problem.path) {
                problem.violation = violation;
            }
        }
        problems
    }

    /// The problems of the arguments. There are none only if the validator accepts them.
    fn problems(&self, arguments: &Value) -> Vec<SchemaProblem> {
        if self.validator.is_valid(arguments) {
            return Vec::new();
        }
        let errors = match bounds::explainable(self.graph(), arguments) {
            Explainable::Everything => self.validator.iter_errors(arguments).collect(),
            Explainable::FirstProblem => Vec::from_iter(self.validator.validate(arguments).err()),
            Explainable::Nothing => Vec::new(),
        };
        let problems = problem::gather(errors.iter().flat_map(problem::problems));
        if !problems.is_empty() {
            return problems;
        }
        let violation =
            Violation::Other("do not fit the schema, and are too large to say where".into());
        vec![SchemaProblem { path: String::new(), violation }]
    }
}
