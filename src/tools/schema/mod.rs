//! JSON Schemas of tools. An input schema is compiled once, and then checks and repairs calls, and
//! is rendered for models.

mod aliases;
mod bounds;
mod browse;
mod compile;
mod defaults;
mod graph;
mod in_place;
mod input;
mod names;
mod nulls;
mod output;
mod parameters;
mod problem;
mod render;
mod repair;
mod secret_places;
mod skeleton;
#[cfg(test)]
mod tests;
mod text_nodes;
mod wording;

pub use self::browse::SchemaView;
pub use self::compile::remove_null_keywords;
pub use self::defaults::{MOST_DEFAULT_BYTES, WithDefaults};
pub use self::in_place::CheckFailure;
pub use self::input::ToolSchema;
pub use self::output::{OutputSchema, Structure};
