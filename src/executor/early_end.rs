//! How a stage ends a call before its tool has run.

use crate::protocol::{Error, Output};

/// Stages return this as their error, so that `?` skips the rest of the pipeline.
pub enum EarlyEnd {
    /// The call has a result already, from a hook or from an equal call.
    Answered(Output),
    Failed(Error),
}

impl EarlyEnd {
    pub fn into_outcome(self) -> Result<Output, Error> {
        match self {
            Self::Answered(output) => Ok(output),
            Self::Failed(error) => Err(error),
        }
    }
}

impl<E: Into<Error>> From<E> for EarlyEnd {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}
