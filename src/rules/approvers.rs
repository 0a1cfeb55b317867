//! Who may answer a request.

use serde::{Deserialize, Serialize};

/// The names of the people who may answer. With `None`, the default, anybody may.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Approvers(pub Option<Vec<String>>);

impl Approvers {
    pub fn is_anybody(&self) -> bool {
        self.0.is_none()
    }

    pub fn is_nobody(&self) -> bool {
        self.0.as_ref().is_some_and(Vec::is_empty)
    }

    pub fn include(&self, name: Option<&str>) -> bool {
        self.0.as_ref().is_none_or(|names| names.iter().any(|it| Some(it.as_str()) == name))
    }

    /// Keeps the people whom `other` includes too.
    pub fn narrow(&mut self, other: &Self) {
        match &mut self.0 {
            Some(names) => names.retain(|name| other.include(Some(name))),
            None => self.clone_from(other),
        }
    }
}
