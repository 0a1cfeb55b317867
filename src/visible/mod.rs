//! Other people's text, for a person to read: whatever a screen would obey or hide is spelt out.

pub mod approval;
mod clip;
mod escape;
mod sandbox;
mod width;

pub use clip::clipped;
pub use escape::{is_hidden, visible, visible_json};
pub use sandbox::describe_sandbox;
pub use width::padded;
