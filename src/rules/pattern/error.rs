//! Why a text is not a pattern.

/// The error quotes nothing, because the pattern may be a call's argument.
#[derive(Debug, Clone, Copy)]
pub struct PatternError {
    pub cause: &'static str,
    pub fix: &'static str,
}

pub fn invalid<T>(cause: &'static str, fix: &'static str) -> Result<T, PatternError> {
    Err(PatternError { cause, fix })
}
