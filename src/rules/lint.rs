//! What a valid expression says that its author may not have meant.

use std::ops::Range;

use cel::common::ast::{Expr, IdedExpr, SourceInfo};

use super::expression::Node;
use super::functions::Function;

/// A place in a condition's text, if the parser has kept it.
pub type Span = Option<Range<usize>>;

/// An argument that a condition names.
#[derive(Debug, Clone)]
pub struct NamedArgument {
    pub name: String,
    pub span: Span,
}

/// A name that a condition looks for in `run.tools` or `run.tags`.
#[derive(Debug, Clone)]
pub struct NameInRun {
    pub is_tag: bool,
    pub name: String,
    pub span: Span,
}

/// A comparison of `type(x)` with `int` or `double`.
#[derive(Debug)]
pub struct TypeTest {
    /// Equal for tests of the same `x`.
    subject: String,
    pub name: &'static str,
    pub span: Span,
}

#[derive(Debug, Default)]
pub struct Mentions {
    pub arguments: Vec<NamedArgument>,
    pub names_in_run: Vec<NameInRun>,
    /// The names that `server` is compared with.
    pub servers: Vec<(String, Span)>,
    type_tests: Vec<TypeTest>,
}

/// A condition's text, and where the parser found its parts.
#[derive(Clone, Copy)]
pub struct Positions<'a> {
    pub source: &'a str,
    pub info: &'a SourceInfo,
}

impl Positions<'_> {
    pub fn of(self, expression: &IdedExpr) -> Span {
        let (start, stop) = self.info.offset_for(expression.id)?;
        let span = start as usize..stop as usize + 1;
        self.source.get(span.clone()).map(|_| span)
    }

    fn inside_quotes(self, text: &str, literal: &IdedExpr) -> Span {
        let whole = self.of(literal)?;
        self.find(text, whole.start).filter(|span| span.end < whole.end)
    }

    /// The first `name` from the byte `from` on.
    fn find(self, name: &str, from: usize) -> Span {
        let start = from + self.source.get(from..)?.find(name)?;
        Some(start..start + name.len())
    }
}

impl Mentions {
    /// Notes `args.name`, given the expression before the dot and its node.
    pub fn note_field(&mut self, of: &Node, written: &IdedExpr, name: &str, positions: Positions) {
        if let Node::Args = of {
            let span = positions.of(written).and_then(|args| positions.find(name, args.end));
            self.arguments.push(NamedArgument { name: name.to_owned(), span });
        }
    }

    /// Notes `args['name']`, `'name' in args`, `'name' in run.tags`, and tests of a number's type.
    pub fn note_call(
        &mut self,
        function: Function,
        nodes: &[Node],
        written: &[&IdedExpr],
        positions: Positions,
    ) {
        use Function::{Equal, In, Index, NotEqual};
        match (function, nodes, written) {
            (Index, [Node::Args, Node::Text(name)], [_, key])
            | (In, [Node::Text(name), Node::Args], [key, _]) => {
                let span = positions.inside_quotes(name, key);
                self.arguments.push(NamedArgument { name: name.clone(), span });
            }
            (In, [Node::Text(name), Node::Field { of, name: list, .. }], [key, _])
                if matches!(**of, Node::Run) =>
            {
                let (is_tag, span) = (list == "tags", positions.inside_quotes(name, key));
                self.names_in_run.push(NameInRun { is_tag, name: name.clone(), span });
            }
            (Equal | NotEqual, [Node::Server, Node::Text(name)], [_, key])
            | (Equal | NotEqual, [Node::Text(name), Node::Server], [key, _]) => {
                self.servers.push((name.clone(), positions.inside_quotes(name, key)));
            }
            (Equal | NotEqual, [left, right], [left_written, right_written]) => {
                self.note_type_test(left, right, positions.of(right_written));
                self.note_type_test(right, left, positions.of(left_written));
            }
            (In, [subject, Node::List(types)], [_, IdedExpr { expr: Expr::List(list), .. }]) => {
                for (node, written) in types.iter().zip(&list.elements) {
                    self.note_type_test(subject, node, positions.of(written));
                }
            }
            _ => {}
        }
    }

    fn note_type_test(&mut self, subject: &Node, against: &Node, span: Span) {
        if let (Node::Apply(Function::Type, _), Some(name)) = (subject, number_type(against)) {
            self.type_tests.push(TypeTest { subject: format!("{subject:?}"), name, span });
        }
    }

    /// The tests for one kind of number. One for both kinds asks whether `x` is a number, and works.
    pub fn lone_type_tests(&self) -> impl Iterator<Item = &TypeTest> {
        self.type_tests.iter().filter(|test| {
            !self
                .type_tests
                .iter()
                .any(|other| other.subject == test.subject && other.name != test.name)
        })
    }
}

/// The type that `int`, `double` or `type(1.5)` stands for.
fn number_type(node: &Node) -> Option<&'static str> {
    match node {
        Node::Type(name @ ("int" | "double")) => Some(name),
        Node::Apply(Function::Type, operands) => match operands.as_slice() {
            [Node::Number(number)] => Some(number.type_name()),
            _ => None,
        },
        _ => None,
    }
}
