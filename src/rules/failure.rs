//! Why an expression could not be evaluated.

pub type EvalResult<T> = Result<T, EvalError>;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum EvalError {
    /// The cause in words, which never quote an argument's value.
    #[error("{0}")]
    Failed(String),
    /// The expression needs a value of a recorded call that the ledger does not have.
    #[error("the ledger does not have a value that it needs")]
    Gap(Gap),
}

/// Why the ledger does not have a value as it was sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Gap {
    Cut,
    Masked,
}

impl From<String> for EvalError {
    fn from(cause: String) -> Self {
        Self::Failed(cause)
    }
}

impl From<&str> for EvalError {
    fn from(cause: &str) -> Self {
        Self::Failed(cause.to_owned())
    }
}
