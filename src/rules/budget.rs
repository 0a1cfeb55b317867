//! What a call would cost a budget. Only the store knows whether the budget has that much left.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::action::Action;
use super::amount::Amount;
use super::compile::{self, CompileError};
use super::expression::{CallScope, Expression};
use super::failure::EvalResult;
use super::glob::ToolGlob;
use super::number::ExactNumber;
use super::pattern::Syntax;
use super::value::CelValue;
use crate::json;

/// A budget as it was written.
#[derive(Debug)]
pub struct BudgetText {
    pub name: Option<String>,
    pub tool: String,
    pub when: Option<String>,
    pub amount: Option<String>,
    pub per: Option<String>,
    pub window: Option<Duration>,
    pub max: Amount,
    /// What becomes of a call that does not fit.
    pub action: Action,
    pub reason: Option<String>,
}

#[derive(Debug)]
pub struct Budget {
    pub text: BudgetText,
    /// Sidecars share a budget if this is equal. It is part of the store's format.
    pub identity: String,
    pub glob: ToolGlob,
    when: Option<Expression>,
    amount: Option<Expression>,
    per: Option<Expression>,
}

/// What a call would take from a budget.
#[derive(Debug, Clone)]
pub struct Cost {
    pub budget: Arc<Budget>,
    /// The value of `per`, as JSON.
    pub per: Option<String>,
    /// A digest of the budget and of that value.
    pub account: String,
    pub amount: Amount,
}

impl PartialEq for Cost {
    fn eq(&self, other: &Self) -> bool {
        self.account == other.account && self.amount == other.amount
    }
}

impl Budget {
    pub fn compile(text: BudgetText) -> Result<Self, CompileError> {
        let BudgetText { name, tool, when, amount, per, window, action, .. } = &text;
        // `max` is left out, so that changing it does not forget what has been used.
        let window = window.map(|window| window.as_micros().to_string());
        let identity = match name {
            Some(name) => json!([name, window]),
            None => json!([tool, when, amount, per, window, action]),
        };
        let when = when.as_deref().map(|when| compile::condition(when, Syntax::Re2));
        let value_of = |key, source: &Option<String>| {
            source
                .as_deref()
                .map(compile::expression)
                .transpose()
                .map_err(CompileError::in_key(key))
        };
        Ok(Self {
            identity: json::digest(&identity),
            glob: ToolGlob::new(tool).map_err(CompileError::Glob)?,
            when: when.transpose().map_err(CompileError::in_key("when"))?,
            amount: value_of("amount", amount)?,
            per: value_of("per", per)?,
            text,
        })
    }

    /// What messages and the ledger call it.
    pub fn label(&self) -> &str {
        self.text.name.as_ref().unwrap_or(&self.text.tool)
    }

    /// The budget's expressions, each with its key in the `[[budget]]` table.
    pub fn expressions(&self) -> impl Iterator<Item = (&'static str, &Expression)> {
        let all = [("when", &self.when), ("amount", &self.amount), ("per", &self.per)];
        all.into_iter().filter_map(|(key, expression)| Some((key, expression.as_ref()?)))
    }

    /// `None` for a call that costs nothing.
    pub(super) fn cost<'a>(self: &'a Arc<Self>, scope: &CallScope<'a>) -> EvalResult<Option<Cost>> {
        if let Some(when) = &self.when
            && !when.holds(scope)?
        {
            return Ok(None);
        }
        let amount = match &self.amount {
            Some(amount) => amount_of(&amount.value(scope)?)?,
            None => Amount::one(),
        };
        let per = self.per.as_ref().map(|per| per.json(scope)).transpose()?;
        if amount.is_zero() {
            return Ok(None);
        }
        let meaning = per.as_deref().map(json::digest_of_meaning);
        let account = json::digest(&json!([self.identity, meaning]));
        Ok(Some(Cost { budget: Arc::clone(self), per, account, amount }))
    }
}

/// A `Decimal` reaches the rules as a string, so a string of digits counts too.
fn amount_of(value: &CelValue) -> EvalResult<Amount> {
    let number = match value {
        CelValue::Number(number) => Some(number.clone()),
        CelValue::Text(text) => ExactNumber::parse(text),
        _ => None,
    };
    let number = number.ok_or_else(|| format!("the amount is {}, not a number", value.kind()))?;
    match Amount::of(&number) {
        None => Err("the amount is negative".into()),
        Some(amount) if amount.is_too_large() => Err("the amount is too large".into()),
        Some(amount) => Ok(amount),
    }
}
