//! A tool's input schema: compiled once, it checks and repairs calls, and is rendered for models.

mod aliases;
mod bounds;
mod browse;
mod defaults;
mod in_place;
mod names;
mod nulls;
mod outline;
mod output;
mod problem;
mod render;
mod repair;
mod secret_places;
mod skeleton;
#[cfg(test)]
mod tests;
mod text_nodes;
mod wording;

use std::collections::{HashMap, HashSet};
use std::sync::OnceLock;

use jsonschema::error::ValidationErrorKind;
use jsonschema::json::Json as Representation;
use jsonschema::{Draft, PatternOptions, Validator};
use serde_json::Value;

use self::bounds::Explainable;
pub use self::browse::Described;
pub use self::defaults::{Filled, MOST_DEFAULT_BYTES};
pub use self::in_place::Unfit;
use self::names::Names;
use self::nulls::AddedNulls;
use self::outline::Outline;
pub use self::output::{OutputSchema, Structure};
use self::problem::{Fault, Problem};
use self::render::Rendering;
use self::repair::Mended;
use self::secret_places::SecretPlaces;
use self::text_nodes::Text;
use crate::json::Node;
use crate::protocol::{Arguments, Issue, Json, ToolOptions};
use crate::suggest;

/// Each round reads one more layer of JSON that was sent as a string.
const REPAIR_ROUNDS: usize = 4;
/// Only patterns with look-around or back-references backtrack at all.
const BACKTRACKING_STEPS: usize = 100_000;

pub struct ToolSchema {
    source: Value,
    draft: Draft,
    validator: Validator,
    text_validator: OnceLock<Option<Validator<Text>>>,
    names: Names,
    repair: bool,
    asks_for_strict: bool,
    fixed: Arguments,
    secret_places: SecretPlaces,
    has_aliases: OnceLock<bool>,
    has_defaults: OnceLock<bool>,
    rendering: OnceLock<Rendering>,
}

impl ToolSchema {
    /// Fails with a sentence if the schema is unusable, or if `fixed` or `secret` does not fit it.
    pub fn compile(input_schema: &Value, options: &ToolOptions) -> Result<Self, String> {
        if !input_schema.is_object() || !outline::allows_type(input_schema, "object") {
            return Err(
                "The input schema must describe an object, as in {\"type\": \"object\"}.".into()
            );
        }
        let (draft, validator) = compile_in_its_draft(input_schema)
            .map_err(|cause| format!("The input schema is not valid: {cause}."))?;
        let outline = Outline { root: input_schema, draft };
        let schema = Self {
            source: input_schema.clone(),
            draft,
            validator,
            text_validator: OnceLock::new(),
            names: Names::of(outline),
            repair: options.repair.unwrap_or(true),
            asks_for_strict: options.strict.unwrap_or(false),
            fixed: options.fixed.clone().unwrap_or_default(),
            secret_places: SecretPlaces::of(outline, options.secret.clone().unwrap_or_default()),
            has_aliases: OnceLock::new(),
            has_defaults: OnceLock::new(),
            rendering: OnceLock::new(),
        };
        schema.check_options()?;
        Ok(schema)
    }

    /// The arguments that the tool will get, with `fixed` filled in, or all that is wrong.
    pub fn check(&self, arguments: Value) -> Result<Arguments, Vec<Issue>> {
        let mut fields = self.fields(arguments).map_err(|message| vec![wording::whole(message)])?;
        if let Some(nulls) = self.added_nulls() {
            nulls.remove_from(&mut fields);
        }
        let mut refused = self.rename_aliases(&mut fields);
        let repeated: HashSet<_> = refused.iter().map(|problem| problem.path.clone()).collect();
        let unwanted = fields.keys().filter_map(|name| self.refusal_of(name));
        refused.extend(unwanted.filter(|problem| !repeated.contains(&problem.path)));
        fields.extend(self.fixed.iter().map(|(name, value)| (name.clone(), value.clone())));
        let mut arguments = Value::Object(fields);
        let mut problems = self.problems_after_repairs(&mut arguments);
        if !refused.is_empty() {
            let paths: HashSet<_> = refused.iter().map(|problem| problem.path.clone()).collect();
            problems.retain(|problem| !paths.contains(&problem.path));
            problems.splice(0..0, refused);
        }
        match arguments {
            Value::Object(fields) if problems.is_empty() => Ok(fields),
            _ => Err(wording::issues(self, &arguments, problems)),
        }
    }

    pub fn secret_places(&self) -> &SecretPlaces {
        &self.secret_places
    }

    /// Gives `found` each secret in one argument, in the order of its text.
    pub fn find_secrets<'a>(
        &self,
        argument: &str,
        value: Node<'a>,
        found: &mut impl FnMut(Node<'a>),
    ) {
        self.secret_places.find(self.outline(), argument, value, found);
    }

    /// The schema as it was declared, less the defaults, among which may be secrets.
    pub fn without_defaults(&self) -> Value {
        secret_places::without_defaults(&self.source)
    }

    pub fn declares(&self, name: &str) -> bool {
        self.names.declares(name)
    }

    /// The schema as a model is shown it.
    pub fn plain(&self) -> &Json {
        &self.rendering().schema
    }

    /// Sentences for the conditions among the arguments that [`Self::plain`] cannot hold.
    pub fn conditions(&self) -> &str {
        &self.rendering().conditions
    }

    /// Whether [`Self::plain`] is in the form that OpenAI's strict mode takes.
    pub fn is_strict(&self) -> bool {
        self.added_nulls().is_some()
    }

    /// Why the schema is not strict, although the tool asks for that.
    pub fn obstacle_to_strict(&self) -> Option<&str> {
        self.strictness()?.as_ref().err().map(String::as_str)
    }

    fn added_nulls(&self) -> Option<&AddedNulls> {
        self.strictness()?.as_ref().ok()
    }

    /// Only a tool that asks to be strict is rendered before somebody lists it.
    fn strictness(&self) -> Option<&Result<AddedNulls, String>> {
        if self.asks_for_strict { self.rendering().strict.as_ref() } else { None }
    }

    fn rendering(&self) -> &Rendering {
        self.rendering.get_or_init(|| render::render(self))
    }

    fn outline(&self) -> Outline<'_> {
        Outline { root: &self.source, draft: self.draft }
    }

    /// An undeclared argument may be a secret one, misspelt.
    pub fn hides_value_of(&self, argument: &str) -> bool {
        self.secret_places.may_be_in(self.outline(), argument) || !self.declares(argument)
    }

    /// A model with one secret field is no secret as a whole, so its problems can be named.
    fn hides_keys_in(&self, argument: &str) -> bool {
        self.secret_places.is_named(argument) || !self.declares(argument)
    }

    fn check_options(&self) -> Result<(), String> {
        let fixed = self.fixed.keys().map(|name| ("fixed", name));
        let secret = self.secret_places.arguments().iter().map(|name| ("secret", name));
        let mut named = fixed.chain(secret);
        if let Some((option, name)) = named.find(|(_, name)| !self.names.takes(name)) {
            let hint = suggest::did_you_mean(name, self.names.declared());
            return Err(format!(
                "'{option}' names '{name}', which is not an argument of the tool.{hint}"
            ));
        }
        if self.fixed.is_empty() {
            return Ok(());
        }
        let fixed = Value::Object(self.fixed.clone());
        let mut problems = self.problems(&fixed);
        problems.retain(|problem| {
            problem.fault != Fault::Unknown
                && problem.segments().first().is_some_and(|name| self.fixed.contains_key(name))
        });
        match wording::issues(self, &fixed, problems).first() {
            Some(issue) => {
                Err(format!("A value in 'fixed' does not fit the schema: {}", issue.message))
            }
            None => Ok(()),
        }
    }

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

    fn has_aliases(&self) -> bool {
        *self.has_aliases.get_or_init(|| aliases::are_declared(self.outline()))
    }

    fn rename_aliases(&self, fields: &mut Arguments) -> Vec<Problem> {
        if self.has_aliases() { aliases::rename(self.outline(), fields) } else { Vec::new() }
    }

    fn refusal_of(&self, name: &str) -> Option<Problem> {
        if self.fixed.contains_key(name) {
            Some(Problem::at_key("", name, Fault::Fixed))
        } else {
            (self.repair && !self.names.takes(name))
                .then(|| Problem::at_key("", name, Fault::Unknown))
        }
    }

    fn problems_after_repairs(&self, arguments: &mut Value) -> Vec<Problem> {
        let mut problems = self.problems(arguments);
        if !self.repair {
            return problems;
        }
        let mut left_out = HashMap::new();
        for _ in 0..REPAIR_ROUNDS {
            let mut changed = false;
            for problem in &problems {
                let mended = repair::mend(self.outline(), arguments, problem);
                changed |= mended.is_some();
                if mended == Some(Mended::LeftOut) {
                    left_out.insert(problem.path.clone(), problem.fault.clone());
                }
            }
            if !changed {
                break;
            }
            problems = self.problems(arguments);
        }
        // A null for a required field is reported as what was sent, not as an absence.
        for problem in &mut problems {
            if let Some(fault) = left_out.remove(&problem.path) {
                problem.fault = fault;
            }
        }
        problems
    }

    /// Empty only if the validator accepts the arguments.
    fn problems(&self, arguments: &Value) -> Vec<Problem> {
        if self.validator.is_valid(arguments) {
            return Vec::new();
        }
        let errors = match bounds::explainable(self.outline(), arguments) {
            Explainable::Everything => self.validator.iter_errors(arguments).collect(),
            Explainable::FirstProblem => Vec::from_iter(self.validator.validate(arguments).err()),
            Explainable::Nothing => Vec::new(),
        };
        let problems = problem::gather(errors.iter().flat_map(problem::problems));
        if !problems.is_empty() {
            return problems;
        }
        let fault = Fault::Other("do not fit the schema, and are too large to say where".into());
        vec![Problem { path: String::new(), fault }]
    }
}

/// A schema that names no draft is read as 2020-12, or else as the older one that it fits.
fn compile_in_its_draft(schema: &Value) -> Result<(Draft, Validator), String> {
    let compile =
        |draft| validator(Outline { root: schema, draft }).map(|validator| (draft, validator));
    match Draft::Unknown.detect(schema) {
        Draft::Unknown => compile(Draft::Draft202012).or_else(|cause| {
            compile(Draft::Draft7).or_else(|_| compile(Draft::Draft4)).map_err(|_| cause)
        }),
        named => compile(named),
    }
}

/// Takes each keyword that is null as absent. Go writes an empty list so, as in `"required": null`.
pub fn remove_null_keywords(schema: &mut Value) {
    outline::edit_all(schema, &mut |keywords, _| {
        keywords.retain(|name, value| !value.is_null() || name == "const" || name == "default");
    });
}

fn validator<F: Representation>(outline: Outline) -> Result<Validator<F>, String> {
    bounds::check_references(outline)?;
    let options = jsonschema::options_for::<F>()
        .offline()
        .with_draft(outline.draft)
        .should_validate_formats(false)
        .with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(BACKTRACKING_STEPS));
    options.build(outline.root).map_err(|error| {
        match (error.kind(), error.instance_path().as_str()) {
            (ValidationErrorKind::Referencing(cause), _) => {
                format!("a '$ref' must point into the schema itself ({cause})")
            }
            (_, "") => error.to_string(),
            (_, at) => format!("at {at}, {error}"),
        }
    })
}
