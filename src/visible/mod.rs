//! Showing untrusted text to a person. Characters that a terminal would obey or hide are escaped.

pub mod approval;
mod clip;
mod escape;
mod sandbox;
mod width;

pub use clip::clipped;
pub use escape::{is_hidden, visible, visible_json};
pub use sandbox::describe_sandbox;
pub use width::padded;
