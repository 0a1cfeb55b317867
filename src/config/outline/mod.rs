//! The keys and values of a TOML file that may be half typed, and which of them a cursor is at.

mod builder;
#[cfg(test)]
mod tests;
mod tree;

pub use self::tree::{ITEM, KeyForm, TomlNode, TomlOutline, TomlPosition, Word};
