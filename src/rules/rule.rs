//! One rule.

use serde::{Deserialize, Serialize};

use super::allowance::{Allowance, Outcome};
use super::expression::{Call, CalledTool, Expression};
use super::glob::ToolGlob;
use super::pattern::Syntax;
use super::reader::{Given, Numbers};
use super::{Action, Approvers, Facts, Flaw, Ruling, Traits, compile};
use crate::json::Document;
use crate::protocol::Json;

/// A rule as it was written. It is stored with approvals, so its format must stay readable.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RuleText {
    pub label: String,
    pub tool: String,
    pub when: Option<String>,
    pub action: Action,
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "Approvers::is_anybody")]
    pub approvers: Approvers,
}

/// A rule that is ready to be evaluated.
#[derive(Debug)]
pub struct Rule {
    pub(super) text: RuleText,
    pub glob: ToolGlob,
    pub condition: Option<Expression>,
}

impl Rule {
    pub fn compile(text: RuleText) -> Result<Self, Flaw> {
        Self::compile_with(text, Syntax::Re2)
    }

    pub(super) fn compile_with(text: RuleText, patterns: Syntax) -> Result<Self, Flaw> {
        let glob = ToolGlob::new(&text.tool).map_err(Flaw::Glob)?;
        let condition = text.when.as_deref().map(|when| compile::condition(when, patterns));
        Ok(Self { glob, condition: condition.transpose().map_err(Flaw::in_key("when"))?, text })
    }

    /// Whether the condition holds, or why it cannot be evaluated.
    pub fn holds(&self, facts: Facts, traits: &Traits) -> Outcome<bool> {
        let (context, run) = (Json::of(facts.context), Json::of(facts.run));
        let (context, run) = (Document::parse(context.text()), Document::parse(run.text()));
        let args = Given { node: facts.args, numbers: Numbers::AsWritten };
        let allowance = Allowance::for_call(args.node.text().len());
        let annotations = Json::of(&traits.annotations);
        let annotations = Document::parse(annotations.text());
        let tool = CalledTool {
            name: facts.tool,
            server: &traits.server,
            annotations: annotations.root(),
        };
        self.holds_for(&Call::new(tool, args, context.root(), run.root(), &allowance))
    }

    pub(super) fn holds_for<'a>(&'a self, call: &Call<'a>) -> Outcome<bool> {
        self.condition.as_ref().map_or(Ok(true), |condition| condition.holds(call))
    }

    pub(super) fn ruling(&self) -> Ruling {
        Ruling::new(self.text.action, Some(&self.text.label), self.text.reason.clone())
    }
}
