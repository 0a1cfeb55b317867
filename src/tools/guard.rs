//! Checking and masking a call's arguments. This needs no running tool, so it can be rebuilt from a
//! stored approval request.

use std::sync::Arc;

use serde_json::Value;

use super::runner::{invalid_argument, invalid_arguments};
use super::schema::{Filled, MOST_DEFAULT_BYTES, ToolSchema, Unfit};
use super::secrets::{MASK, QUOTED_MASK, Secrets};
use crate::config::Limits;
use crate::json::{self, Document, Kind, Node, Rewrite};
use crate::protocol::{Error, ErrorKind, Issue, Json, ToolOptions};
use crate::rules::Rules;

pub struct Guard {
    pub name: String,
    pub schema: ToolSchema,
    pub options: ToolOptions,
    pub rules: Rules,
    /// Those that no call sends: defaults, `fixed` values, and what the owner has declared.
    own_secrets: Arc<Secrets>,
    tree_values: usize,
}

impl Guard {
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

    /// Has the tool's own secrets, and these, masked for every call.
    pub fn with_own_secrets(mut self, declared: &[Value]) -> Result<Self, String> {
        if self.schema.secret_places().is_empty() && declared.is_empty() {
            return Ok(self);
        }
        let too_large = || format!("it has a secret of over {} bytes", Secrets::LARGEST);
        let fixed = Json::of(&self.options.fixed.clone().unwrap_or_default());
        let unsent = self.schema.with_defaults(&fixed).map_err(|_| too_large())?;
        let mut secrets = self.secrets_in(&unsent).map_err(|_| too_large())?;
        for value in declared.iter().chain(self.schema.secret_places().marked_defaults()) {
            secrets.add(value).then_some(()).ok_or_else(too_large)?;
        }
        self.own_secrets = Arc::new(secrets);
        Ok(self)
    }

    pub fn own_secrets(&self) -> &Arc<Secrets> {
        &self.own_secrets
    }

    pub fn takes_secrets(&self) -> bool {
        !self.schema.secret_places().is_empty()
    }

    /// Arguments that fit the schema, with `fixed` filled in.
    pub fn check(&self, arguments: &Json) -> Result<Json, Error> {
        let (name, max) = (&self.name, self.tree_values);
        self.schema.check_text(arguments, max).map_err(|unfit| match unfit {
            Unfit::Issues(issues) => invalid_arguments(name, issues),
            Unfit::TooManyValues => ErrorKind::limit("tree_values", max).error(format!(
                "Tool '{name}' did not run: its arguments hold an alias or a null that must be \
                 rewritten, and over {max} values (limits.tree_values). Send less."
            )),
        })
    }

    /// The arguments that a hook or an approver has sent back: an object, or a string that holds one.
    pub fn read_edit(&self, edit: &Json) -> Result<Json, Error> {
        let held =
            Node::scalar(edit.text()).as_str().map(|text| Json::from_text(text.into_owned()));
        let edit = held.as_ref().unwrap_or(edit);
        let message = match Document::parse_strictly(edit.text()) {
            Ok(document) if document.root().kind() == Kind::Object => return Ok(edit.clone()),
            Ok(_) => "the edited arguments must be a JSON object".to_owned(),
            Err(cause) => format!("the arguments cannot be read: {cause}"),
        };
        Err(invalid_arguments(&self.name, vec![Issue { path: String::new(), message }]))
    }

    pub fn with_defaults(&self, checked: &Json) -> Result<Json, Error> {
        self.schema.with_defaults(checked).map_err(|_| self.too_many_defaults())
    }

    pub fn with_valid_defaults(&self, checked: &Json) -> Result<Filled, Error> {
        self.schema.with_valid_defaults(checked).map_err(|_| self.too_many_defaults())
    }

    fn too_many_defaults(&self) -> Error {
        ErrorKind::limit("default_bytes", MOST_DEFAULT_BYTES).error(format!(
            "Tool '{}' did not run: defaults would add over {MOST_DEFAULT_BYTES} bytes to its \
             arguments. Send less.",
            self.name
        ))
    }

    /// Checked arguments as a model would send them.
    pub fn without_fixed(&self, checked: &Json) -> Json {
        let Some(fixed) = &self.options.fixed else { return checked.clone() };
        let unfixed =
            json::retain(Document::parse(checked.text()).root(), |name| !fixed.contains_key(name));
        unfixed.unwrap_or_else(|| checked.clone())
    }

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

    /// The first argument that holds a secret's value, and not just its mask.
    pub fn argument_with_secret(&self, arguments: &Json) -> Option<String> {
        let document = Document::parse(arguments.text());
        let found = document.root().members().find(|(name, value)| {
            let mut holds_one = false;
            self.schema.find_secrets(name, *value, &mut |secret| {
                holds_one |= secret.text() != QUOTED_MASK
            });
            holds_one
        });
        found.map(|(name, _)| name.into_owned())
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

    /// In arguments that were refused, a secret may stand under a misspelt name, or anywhere in a
    /// text that is no object.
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

    /// A model that repeats an argument as a secret could hide it from the approver.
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

    fn mask_repeats<'a>(&self, value: Node<'a>, secrets: &Secrets, rewrite: &mut Rewrite<'a>) {
        let places = self.schema.secret_places();
        secrets.mask_node(value, &|key| places.is_public_key(key), rewrite);
    }
}
