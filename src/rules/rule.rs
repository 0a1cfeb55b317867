//! One rule, as it is written and as it is compiled.

use serde::{Deserialize, Serialize};

use super::action::Action;
use super::approvers::Approvers;
use super::compile::{self, CompileError};
use super::expression::{CallScope, Expression};
use super::failure::EvalResult;
use super::glob::ToolGlob;
use super::pattern::Syntax;
use super::ruling::Ruling;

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
    pub fn compile(text: RuleText) -> Result<Self, CompileError> {
        Self::compile_with(text, Syntax::Re2)
    }

    pub(super) fn compile_with(text: RuleText, patterns: Syntax) -> Result<Self, CompileError> {
        let glob = ToolGlob::new(&text.tool).map_err(CompileError::Glob)?;
        let condition = text.when.as_deref().map(|when| compile::condition(when, patterns));
        Ok(Self {
            glob,
            condition: condition.transpose().map_err(CompileError::in_key("when"))?,
            text,
        })
    }

    /// Whether the condition holds, or why it cannot be evaluated.
    pub(super) fn holds<'a>(&'a self, scope: &CallScope<'a>) -> EvalResult<bool> {
        self.condition.as_ref().map_or(Ok(true), |condition| condition.holds(scope))
    }

    pub(super) fn ruling(&self) -> Ruling {
        Ruling::new(self.text.action, Some(&self.text.label), self.text.reason.clone())
    }
}
