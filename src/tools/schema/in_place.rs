//! Checking large arguments as the text that they came in. Their tree can be fifty times its size.

use std::borrow::Cow;

use serde_json::Value;

use super::text_nodes::Text;
use super::{ToolSchema, aliases, repair, validator, wording};
use crate::json::{self, Document, Kind, Node, Rewrite};
use crate::protocol::{Issue, Json};

/// Shorter arguments are checked as a tree at once.
const LARGE_BYTES: usize = 64 << 10;

/// Why arguments were not taken.
#[derive(Debug)]
pub enum Unfit {
    Issues(Vec<Issue>),
    /// They would have to be changed, and have too many values for a tree.
    TooManyValues,
}

impl ToolSchema {
    /// [`Self::check`] from text to text. A tree is built of at most `tree_values` values.
    pub fn check_text(&self, arguments: &Json, tree_values: usize) -> Result<Json, Unfit> {
        if arguments.text().len() <= LARGE_BYTES {
            return self.check_as_tree(arguments);
        }
        let decoded = self.repair.then(|| repair::decode_text(arguments)).flatten();
        let arguments = decoded.as_ref().unwrap_or(arguments);
        let document = Document::parse_strictly(arguments.text()).map_err(unreadable)?;
        let fields = document.root();
        let needs_changes = self.needs_changes(fields);
        if !needs_changes && let Some(accepted) = self.accept_in_place(arguments, fields) {
            return Ok(accepted);
        }
        if json::count_values(arguments.text()) <= tree_values {
            return self.check_as_tree(arguments);
        }
        Err(if needs_changes {
            Unfit::TooManyValues
        } else {
            Unfit::Issues(self.issues_in_place(fields))
        })
    }

    fn check_as_tree(&self, arguments: &Json) -> Result<Json, Unfit> {
        let tree = json::parse(arguments.text()).map_err(unreadable)?;
        self.check(tree).map(|fields| Json::of(&fields)).map_err(Unfit::Issues)
    }

    /// Whether an alias may have to be renamed, or a strict tool's null taken out.
    pub(super) fn needs_changes(&self, fields: Node) -> bool {
        let has_null = || fields.any(&mut |node| node.kind() == Kind::Null);
        (self.is_strict() && has_null())
            || (self.has_aliases() && aliases::are_used(self.outline(), fields))
    }

    /// The arguments with `fixed` filled in, if they are valid without any repair.
    pub(super) fn accept_in_place(&self, arguments: &Json, fields: Node) -> Option<Json> {
        let has_refused_name = fields.members().any(|(name, _)| self.refusal_of(&name).is_some());
        if fields.kind() != Kind::Object || has_refused_name {
            return None;
        }
        let mut rewrite = Rewrite::of(fields);
        for (name, value) in &self.fixed {
            rewrite.extend(fields, name, &value.to_string());
        }
        match rewrite.finish() {
            Some(filled) => self.is_valid(Document::parse(filled.text()).root()).then_some(filled),
            None => self.is_valid(fields).then(|| arguments.clone()),
        }
    }

    pub(super) fn is_valid(&self, fields: Node) -> bool {
        let compiled = self.text_validator.get_or_init(|| validator::<Text>(self.outline()).ok());
        compiled.as_ref().is_some_and(|validator| validator.is_valid(fields))
    }

    /// What can be said without a tree: the names that are refused.
    fn issues_in_place(&self, fields: Node) -> Vec<Issue> {
        let refused =
            fields.members().map(|(name, _)| name).filter(|name| self.refusal_of(name).is_some());
        let names: Vec<Cow<str>> = refused.take(wording::MOST_ISSUES).collect();
        if names.is_empty() {
            let message = "The arguments do not fit the schema, and are too large to say where.";
            return vec![wording::whole(message.into())];
        }
        let problems = names.iter().filter_map(|name| self.refusal_of(name)).collect();
        let outline: Value = names.into_iter().map(|name| (name, Value::Null)).collect();
        wording::issues(self, &outline, problems)
    }
}

fn unreadable(cause: impl std::fmt::Display) -> Unfit {
    Unfit::Issues(vec![wording::whole(format!("the arguments cannot be read: {cause}"))])
}
