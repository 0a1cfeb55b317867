//! Rules and budgets: which calls are allowed, asked about or denied, and what they cost. The
//! strictest match wins, and whatever cannot be evaluated denies.

mod action;
mod allowance;
mod amount;
mod approvers;
mod budget;
mod compile;
mod computed;
pub mod cursor;
mod expression;
mod facts;
mod failure;
mod functions;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod glob;
mod input;
mod mentions;
mod number;
mod pattern;
mod rule;
mod rule_set;
mod ruling;
#[cfg(test)]
mod tests;
mod text;
mod traits;
mod tree;
mod value;

pub use self::action::Action;
pub use self::amount::Amount;
pub use self::approvers::Approvers;
pub use self::budget::{Budget, BudgetText, Cost};
pub use self::compile::{CompileError, VARIABLES};
pub use self::expression::Expression;
pub use self::facts::{Facts, Run};
pub use self::failure::{EvalError, Gap};
pub use self::glob::ToolGlob;
pub use self::mentions::{Mention, TypeTest};
pub use self::rule::{Rule, RuleText};
pub use self::rule_set::Rules;
pub use self::ruling::Ruling;
pub use self::traits::{HINTS, ToolTraits};
