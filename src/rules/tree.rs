//! The tree of a compiled expression.

use super::functions::CelFunction;
use super::number::ExactNumber;
use super::pattern::Re2Pattern;

/// An expression whose names are resolved, and whose numbers and patterns are parsed.
#[derive(Debug)]
pub enum CelNode {
    Null,
    Bool(bool),
    Number(ExactNumber),
    Text(String),
    Type(&'static str),
    Tool,
    Server,
    Annotations,
    Args,
    Context,
    Run,
    /// A loop's variable, by its place on the stack.
    Local(usize),
    List(Vec<CelNode>),
    Map(Vec<[CelNode; 2]>),
    /// `path` is how a message names the field.
    Field {
        of: Box<CelNode>,
        name: String,
        path: String,
    },
    Has {
        of: Box<CelNode>,
        name: String,
    },
    /// `||` or `&&`.
    Logic(Connective, Box<[CelNode; 2]>),
    /// `test ? then : otherwise`.
    Conditional(Box<[CelNode; 3]>),
    Matches(Box<CelNode>, Re2Pattern),
    Apply(CelFunction, Vec<CelNode>),
    Loop {
        kind: LoopKind,
        over: Box<CelNode>,
        only_if: Option<Box<CelNode>>,
        body: Box<CelNode>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Connective {
    And,
    Or,
}

#[derive(Debug, Clone, Copy)]
pub enum LoopKind {
    /// `exists` joins its results by "or", and `all` by "and".
    Quantifier(Connective),
    ExistsOne,
    /// `map` and `filter`.
    Collect,
}
