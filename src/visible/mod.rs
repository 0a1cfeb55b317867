//! Other people's text, for a person to read: whatever a screen would obey or hide is spelt out.

pub mod approval;
mod escape;
mod sandbox;
mod width;

pub use escape::{visible, visible_json};
pub use sandbox::describe_sandbox;
pub use width::{padded, wrapped};
