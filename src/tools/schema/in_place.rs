//! Checking large arguments as the text that they came in, because their tree can be fifty times
//! that size.

use std::borrow::Cow;

use serde_json::Value;

use super::input::ToolSchema;
use super::{aliases, repair, wording};
use crate::json::{self, Document, Kind, Node, Rewrite};
use crate::protocol::{Issue, Json};

/// Shorter arguments are checked as a tree at once.
const LARGE_BYTES: usize = 64 << 10;

/// Why arguments were refused.
#[derive(Debug)]
pub enum CheckFailure {
    Issues(Vec<Issue>),
    /// The arguments would have to be rewritten, which needs a tree, and have too many values for
    /// one.
    TooManyValues,
}

impl ToolSchema {
    /// Like [`Self::check`], but from text to text. It builds no tree of more than `tree_values`
    /// values.
    pub fn check_text(&self, arguments: &Json, tree_values: usize) -> Result<Json, CheckFailure> {
        if arguments.text().len() <= LARGE_BYTES {
            return self.check_as_tree(arguments);
        }
        let decoded = if self.repair { repair::decode_text(arguments) } else { None };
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
        if needs_changes {
            return Err(CheckFailure::TooManyValues);
        }
        Err(CheckFailure::Issues(self.issues_in_place(fields)))
    }

    fn check_as_tree(&self, arguments: &Json) -> Result<Json, CheckFailure> {
        let tree = json::parse(arguments.text()).map_err(unreadable)?;
        self.check(tree).map(|fields| Json::of(&fields)).map_err(CheckFailure::Issues)
    }

    /// Whether an alias may have to be renamed, or a strict tool's null taken out.
    pub(super) fn needs_changes(&self, fields: Node) -> bool {
        let has_null = || fields.any(&mut |node| node.kind() == Kind::Null);
        (self.is_strict() && has_null())
            || (self.has_aliases() && aliases::are_used(self.graph(), fields))
    }

    /// The arguments with `fixed` filled in, if they are valid without any repair.
    pub(super) fn accept_in_place(&self, arguments: &Json, fields: Node) -> Option<Json> {
        let has_refused_name = fields.members().any(|(name, _)| self.refusal_of(&name).is_some());
        if fields.kind() != Kind::Object || has_refused_name {
            return None;
        }
        let mut rewrite = Rewrite::of(fields);
        for (name, value) in &self.parameters.fixed {
            rewrite.extend(fields, name, &value.to_string());
        }
        match rewrite.finish() {
            Some(filled) => self.is_valid_text(&filled).then_some(filled),
            None => self.is_valid(fields).then(|| arguments.clone()),
        }
    }

    /// The issues that can be found without a tree, which are the refused names of arguments.
    fn issues_in_place(&self, fields: Node) -> Vec<Issue> {
        let refused =
            fields.members().map(|(name, _)| name).filter(|name| self.refusal_of(name).is_some());
        let names: Vec<Cow<str>> = refused.take(wording::MOST_ISSUES).collect();
        if names.is_empty() {
            let message = "The arguments do not fit the schema, and are too large to say where.";
            return vec![wording::whole(message.into())];
        }
        let problems = names.iter().filter_map(|name| self.refusal_of(name)).collect();
        let without_values: Value = names.into_iter().map(|name| (name, Value::Null)).collect();
        wording::issues(&self.parameters, &without_values, problems)
    }
}

fn unreadable(cause: impl std::fmt::Display) -> CheckFailure {
    CheckFailure::Issues(vec![wording::whole(format!("the arguments cannot be read: {cause}"))])
}
