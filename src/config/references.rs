//! The places where a configuration names a tool, an argument, a tag or a server. Whether those
//! exist is known only once the tools have loaded.

use std::ops::Range;

use crate::rules::ToolGlob;

#[derive(Clone, Default)]
pub struct References {
    pub tools: Vec<ToolReference>,
    pub arguments: Vec<ArgumentReference>,
    /// The names that expressions look for in `run.tools`.
    pub run_tools: Vec<NameReference>,
    /// The names that expressions look for in `run.tags`.
    pub run_tags: Vec<NameReference>,
    /// The names that expressions compare `server` with.
    pub servers: Vec<NameReference>,
}

/// A name, and its place in the file.
#[derive(Clone)]
pub struct NameReference {
    pub name: String,
    pub span: Range<usize>,
}

/// The name in a `[tool.NAME]`, or the `tool` glob of another table.
#[derive(Clone)]
pub struct ToolReference {
    pub table: TableKind,
    pub tool: NameReference,
}

/// An argument that an expression names. It belongs to the tools that `glob` covers.
#[derive(Clone)]
pub struct ArgumentReference {
    pub table: TableKind,
    pub glob: ToolGlob,
    pub argument: NameReference,
}

/// The kind of table in which a reference stands.
#[derive(Clone, Copy)]
pub enum TableKind {
    Tool,
    Rule,
    Budget,
    Notify,
}

impl TableKind {
    /// What a message calls such a table.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Tool => "table",
            Self::Rule => "rule",
            Self::Budget => "budget",
            Self::Notify => "notification",
        }
    }
}
