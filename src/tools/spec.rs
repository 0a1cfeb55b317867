//! All that is needed to check, mask and rule on a tool's calls. None of it needs the tool's code,
//! so it can be rebuilt from a stored approval request.

use std::sync::Arc;

use serde_json::Value;

use super::errors::{invalid_argument, invalid_arguments, invalid_as_a_whole};
use super::schema::{CheckFailure, MOST_DEFAULT_BYTES, ToolSchema, WithDefaults};
use super::secrets::{MASK, QUOTED_MASK, Secrets};
use crate::config::Limits;
use crate::json::{self, Document, Kind, Node, Rewrite};
use crate::protocol::{Error, ErrorKind, Json, ToolOptions};
use crate::rules::Rules;

/// A tool's name, compiled schema, options and rules.
pub struct ToolSpec {
    name: String,
    pub schema: ToolSchema,
    options: ToolOptions,
    pub rules: Rules,
    /// The secrets that no call sends: defaults, `fixed` values, and those that the owner has
    /// declared.
    own_secrets: Arc<Secrets>,
    /// The setting `limits.tree_values`.
    tree_values: usize,
}

impl ToolSpec {
    /// The error is the reason why the schema or the options cannot be used.
    pub fn new(
        name: String,
        input_schema: &Value,
        options: ToolOptions,
        rules: Rules,
        limits: &Limits,
    ) -> Result<Self, String> {
        let schema = ToolSchema::compile(input_schema, &options)?;
        let own_secrets = Arc::default();
        Ok(Self { name, schema, options, rules, own_secrets, tree_values: limits.tree_values })
    }

    /// Has the tool's secret defaults and `fixed` values, and the `declared` secrets, masked in
    /// every call.
    pub fn with_own_secrets(mut self, declared: &[Value]) -> Result<Self, String> {
        if self.schema.secret_places().is_empty() && declared.is_empty() {
            return Ok(self);
        }
        let too_large = || format!("it has a secret of over {} bytes", Secrets::LARGEST);
        let fixed = Json::of(&self.options.fixed.clone().unwrap_or_default());
        let unsent = self.schema.with_defaults(&fixed).map_err(|_| too_large())?;
        let mut secrets = self.secrets_in(&unsent).map_err(|_| too_large())?;
        for value in declared.iter().chain(self.schema.secret_places().marked_defaults()) {
            if !secrets.add(value) {
                return Err(too_large());
            }
        }
        self.own_secrets = Arc::new(secrets);
        Ok(self)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn options(&self) -> &ToolOptions {
        &self.options
    }

    pub fn own_secrets(&self) -> &Arc<Secrets> {
        &self.own_secrets
    }

    pub fn takes_secrets(&self) -> bool {
        !self.schema.secret_places().is_empty()
    }

    /// Validates and repairs arguments, and fills in the `fixed` ones.
    pub fn check(&self, arguments: &Json) -> Result<Json, Error> {
        let (name, max) = (&self.name, self.tree_values);
        self.schema.check_text(arguments, max).map_err(|failure| match failure {
            CheckFailure::Issues(issues) => invalid_arguments(name, issues),
            CheckFailure::TooManyValues => ErrorKind::limit("tree_values", max).error(format!(
                "Tool '{name}' did not run: its arguments hold an alias or a null that must be \
                 rewritten, and over {max} values (limits.tree_values). Send less."
            )),
        })
    }

    /// Reads the arguments that a hook or an approver has sent back: an object, or a string that
    /// holds one.
    pub fn read_edit(&self, edit: &Json) -> Result<Json, Error> {
        let edit = match Node::scalar(edit.text()).as_str() {
            Some(text) => Json::from_text(text.into_owned()),
            None => edit.clone(),
        };
        let message = match Document::parse_strictly(edit.text()) {
            Ok(document) if document.root().kind() == Kind::Object => return Ok(edit.clone()),
            Ok(_) => "the edited arguments must be a JSON object".to_owned(),
            Err(cause) => format!("the arguments cannot be read: {cause}"),
        };
        Err(invalid_as_a_whole(&self.name, message))
    }

    pub fn with_defaults(&self, checked: &Json) -> Result<Json, Error> {
        self.schema.with_defaults(checked).map_err(|_| self.too_many_defaults())
    }

    pub fn with_valid_defaults(&self, checked: &Json) -> Result<WithDefaults, Error> {
        self.schema.with_valid_defaults(checked).map_err(|_| self.too_many_defaults())
    }

    fn too_many_defaults(&self) -> Error {
        ErrorKind::limit("default_bytes", MOST_DEFAULT_BYTES).error(format!(
            "Tool '{}' did not run: defaults would add over {MOST_DEFAULT_BYTES} bytes to its \
             arguments. Send less.",
            self.name
        ))
    }

    /// Takes the `fixed` arguments out again, so that the rest can be checked like a new call.
    pub fn without_fixed(&self, checked: &Json) -> Json {
        let Some(fixed) = &self.options.fixed else { return checked.clone() };
        let unfixed =
            json::retain(Document::parse(checked.text()).root(), |name| !fixed.contains_key(name));
        unfixed.unwrap_or_else(|| checked.clone())
    }

    /// The values of the secrets in these arguments.
    pub fn secrets_in(&self, arguments: &Json) -> Result<Secrets, Error> {
        let mut secrets = Secrets::default();
        for (name, value) in Document::parse(arguments.text()).root().members() {
            let mut bytes = 0;
            self.schema.find_secrets(&name, value, &mut |secret| {
                bytes += secret.text().len();
                if bytes <= Secrets::LARGEST {
                    secrets.add(&secret.to_value());
                }
            });
            if bytes > Secrets::LARGEST {
                let (tool, max) = (&self.name, Secrets::LARGEST);
                return Err(ErrorKind::limit("secret", max).error(format!(
                    "Tool '{tool}' did not run: '{name}' is a secret of over {max} bytes, which is \
                     too much to mask."
                )));
            }
        }
        Ok(secrets)
    }

    /// The name of the first argument that holds a secret's value, and not just its mask.
    pub fn argument_with_secret(&self, arguments: &Json) -> Option<String> {
        let document = Document::parse(arguments.text());
        for (name, value) in document.root().members() {
            let mut holds_secret = false;
            self.schema.find_secrets(&name, value, &mut |secret| {
                holds_secret |= secret.text() != QUOTED_MASK
            });
            if holds_secret {
                return Some(name.into_owned());
            }
        }
        None
    }

    /// The arguments as the ledger and an approver may see them.
    pub fn mask(&self, arguments: &Json, secrets: &Secrets) -> Json {
        let masked = self.mask_places(arguments);
        if secrets.is_empty() {
            return masked;
        }
        let document = Document::parse(masked.text());
        let mut rewrite = Rewrite::of(document.root());
        for (_, value) in document.root().members() {
            self.mask_repeats(value, secrets, &mut rewrite);
        }
        rewrite.finish().unwrap_or_else(|| masked.clone())
    }

    /// Masks arguments that failed the check, and adds their secrets to `secrets`. This masks more
    /// than [`Self::mask`], because a secret may stand under a misspelt name, or anywhere in a text
    /// that is not an object.
    pub fn mask_refused(&self, arguments: &Json, secrets: &mut Secrets) -> Json {
        if !self.takes_secrets() {
            return secrets.mask_json(arguments);
        }
        let document = match Document::parse_strictly(arguments.text()) {
            Ok(document) if document.root().kind() == Kind::Object => document,
            _ => return Json::of(&MASK),
        };
        let Ok(found) = self.secrets_in(arguments) else { return Json::of(&MASK) };
        secrets.extend(&found);
        let mut rewrite = Rewrite::of(document.root());
        for (name, value) in document.root().members() {
            if self.schema.hides_value_of(&name) {
                rewrite.replace(value, QUOTED_MASK);
            } else {
                self.mask_repeats(value, secrets, &mut rewrite);
            }
        }
        rewrite.finish().unwrap_or_else(|| arguments.clone())
    }

    /// Refuses a call in which another argument repeats a secret. That argument would be masked, so
    /// a model could use this to hide it from the approver.
    pub fn refuse_hidden(&self, arguments: &Json, secrets: &Secrets) -> Result<(), Error> {
        if secrets.is_empty() {
            return Ok(());
        }
        let masked = self.mask_places(arguments);
        for (name, value) in Document::parse(masked.text()).root().members() {
            let mut rewrite = Rewrite::of(value);
            self.mask_repeats(value, secrets, &mut rewrite);
            if rewrite.bytes() > 0 {
                let problem =
                    "repeats the value of a secret, so it could not be shown for approval";
                return Err(invalid_argument(&self.name, &name, problem));
            }
        }
        Ok(())
    }

    /// Masks the values that the schema or the option `secret` marks.
    fn mask_places(&self, arguments: &Json) -> Json {
        if !self.takes_secrets() {
            return arguments.clone();
        }
        let document = Document::parse(arguments.text());
        let mut rewrite = Rewrite::of(document.root());
        for (name, value) in document.root().members() {
            self.schema
                .find_secrets(&name, value, &mut |secret| rewrite.replace(secret, QUOTED_MASK));
        }
        rewrite.finish().unwrap_or_else(|| arguments.clone())
    }

    /// Masks the copies of `secrets` anywhere in `value`.
    fn mask_repeats<'a>(&self, value: Node<'a>, secrets: &Secrets, rewrite: &mut Rewrite<'a>) {
        let places = self.schema.secret_places();
        secrets.mask_node(value, &|key| places.is_public_key(key), rewrite);
    }
}
