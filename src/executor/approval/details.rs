//! The details that an approver is shown beside a request. They come from the stored request, so a
//! process without the tool can show them.

use serde_json::{Value, json};

use super::snapshot::{CallSnapshot, StoredCost};
use crate::config::Limits;
use crate::json;
use crate::protocol::{ApprovalMode, Error};
use crate::rules::Amount;
use crate::store::{Account, Approval, Store};

pub struct RequestDetails {
    /// The tool's description. It is empty in a request that release 1 stored.
    pub description: String,
    /// The arguments' schema, as a model is shown it.
    pub schema: Value,
    /// The arguments that no edit can change.
    pub fixed: Vec<String>,
    /// Whether the rules are applied to an edit before it is stored. For a call with a secret, they
    /// are applied only when it runs.
    pub can_judge: bool,
    pub budgets: Vec<BudgetShare>,
}

/// What a waiting call would take from one budget.
pub struct BudgetShare {
    pub budget: String,
    pub amount: Amount,
    /// What is left before this call.
    pub left: Amount,
    pub max: Amount,
}

pub async fn read(
    approval: &Approval,
    store: &Store,
    limits: &Limits,
) -> Result<RequestDetails, Error> {
    let mut snapshot = CallSnapshot::read(approval)?;
    let costs = std::mem::take(&mut snapshot.costs);
    let accounts = store.accounts(costs.iter().map(|cost| cost.account.clone()).collect()).await?;
    let mode = approval.request.mode;
    let budgets = costs.into_iter().filter_map(|cost| share(cost, &accounts, mode)).collect();
    let (description, mut fixed) = (snapshot.description.clone(), snapshot.fixed.clone());
    let can_judge = snapshot.can_judge();
    let spec = snapshot.into_spec(&approval.request.call.tool, limits)?;
    fixed.extend(spec.options().fixed.iter().flat_map(|values| values.keys().cloned()));
    let mut schema = json::parse(spec.schema.plain().text()).unwrap_or_default();
    // A model is not shown the fixed arguments, but an approver is.
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        for name in &fixed {
            properties.entry(name).or_insert(json!({}));
        }
    }
    Ok(RequestDetails { description, schema, fixed, can_judge, budgets })
}

/// The share of one stored cost. `None` if its amount is masked as a secret.
fn share(cost: StoredCost, accounts: &[Account], mode: ApprovalMode) -> Option<BudgetShare> {
    let (amount, max) = (Amount::parse(&cost.amount)?, Amount::parse(&cost.max)?);
    let account = accounts.iter().find(|account| account.terms.account == cost.account);
    let mut used = account.map(Account::used).unwrap_or_default();
    // A held call has reserved its amount already.
    if mode != ApprovalMode::Defer {
        used = &used - &amount;
    }
    Some(BudgetShare { budget: cost.budget, amount, left: &max - &used, max })
}
