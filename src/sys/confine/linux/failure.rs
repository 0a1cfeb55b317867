//! Wording the failures of a warden.

use std::fmt::Display;

use crate::sys::confine::plan::WardenFailure;

/// For `map_err`: says what could not be done.
pub fn cannot<E: Display>(what: impl Display) -> impl FnOnce(E) -> WardenFailure {
    move |error| WardenFailure::Confinement(format!("the sandbox cannot {what}: {error}"))
}
