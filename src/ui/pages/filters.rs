//! The ledger's filters, as they are written in a URL. An empty filter is left out.

use serde::{Deserialize, Serialize};

use crate::protocol::Moment;
use crate::report::parse_outcome;
use crate::store::{Filter, Store};

/// The value of the outcome filter that stands for every error.
pub const ANY_ERROR: &str = "error";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FilterParams {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub q: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub tool: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub outcome: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub user: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub agent: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub run: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub thread: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub since: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub before: String,
}

/// The entry that a page begins with.
#[derive(Deserialize)]
pub struct PageStart {
    pub from: Option<i64>,
}

impl FilterParams {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn query(&self) -> String {
        serde_urlencoded::to_string(self).unwrap_or_default()
    }

    /// The filter that the store takes. An error names the filter that cannot be read.
    pub fn in_store(&self, store: &Store) -> Result<Filter, String> {
        let given = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
        let time = |name, text: &str| match text.trim() {
            "" => Ok(None),
            text => match text.parse::<Moment>() {
                Ok(moment) => Ok(Some(moment.as_of(store.now()))),
                Err(cause) => Err(format!("{name} cannot be read: {cause}.")),
            },
        };
        let outcome = given(&self.outcome).filter(|outcome| outcome != ANY_ERROR);
        let outcome = outcome.as_deref().map(parse_outcome).transpose();
        Ok(Filter {
            text: given(self.q.trim()),
            tool: given(&self.tool),
            outcome: outcome.map_err(|cause| format!("Outcome cannot be read: {cause}."))?,
            only_errors: self.outcome == ANY_ERROR,
            user_id: given(&self.user),
            agent: given(&self.agent),
            run_id: given(&self.run),
            thread_id: given(&self.thread),
            since: time("Since", &self.since)?,
            before: time("Before", &self.before)?,
            ..Filter::default()
        })
    }
}
