//! The names and the type tests in a valid expression, from which the configuration's warnings
//! come.

use std::ops::Range;

use cel::common::ast::{Expr, IdedExpr, SourceInfo};

use super::functions::CelFunction;
use super::tree::CelNode;

/// A name that an expression gives, such as that of an argument.
#[derive(Debug)]
pub struct Mention {
    pub name: String,
    /// The name's place in the expression's text, if the parser has kept it.
    pub span: Option<Range<usize>>,
}

/// A comparison of `type(x)` with `int` or `double`.
#[derive(Debug)]
pub struct TypeTest {
    /// The tree of `type(x)` as text, which is equal for tests of the same `x`.
    subject: String,
    pub name: &'static str,
    pub span: Option<Range<usize>>,
}

#[derive(Debug, Default)]
pub struct Mentions {
    pub arguments: Vec<Mention>,
    /// The names that are looked for in `run.tools`.
    pub tools: Vec<Mention>,
    /// The names that are looked for in `run.tags`.
    pub tags: Vec<Mention>,
    /// The names that `server` is compared with.
    pub servers: Vec<Mention>,
    type_tests: Vec<TypeTest>,
}

/// A condition's text, and where the parser found its parts.
#[derive(Clone, Copy)]
pub struct Positions<'a> {
    pub source: &'a str,
    pub info: &'a SourceInfo,
}

impl Positions<'_> {
    pub fn of(self, expression: &IdedExpr) -> Option<Range<usize>> {
        let (start, stop) = self.info.offset_for(expression.id)?;
        let span = start as usize..stop as usize + 1;
        self.source.get(span.clone()).map(|_| span)
    }

    fn inside_quotes(self, text: &str, literal: &IdedExpr) -> Option<Range<usize>> {
        let whole = self.of(literal)?;
        self.find(text, whole.start).filter(|span| span.end < whole.end)
    }

    /// The first `name` from the byte `from` on.
    fn find(self, name: &str, from: usize) -> Option<Range<usize>> {
        let start = from + self.source.get(from..)?.find(name)?;
        Some(start..start + name.len())
    }
}

impl Mentions {
    /// Notes `args.name`, given the expression before the dot and its node.
    pub fn note_field(
        &mut self,
        of: &CelNode,
        written: &IdedExpr,
        name: &str,
        positions: Positions,
    ) {
        if let CelNode::Args = of {
            let span = positions.of(written).and_then(|args| positions.find(name, args.end));
            self.arguments.push(Mention { name: name.to_owned(), span });
        }
    }

    /// Notes `args['name']`, `'name' in args`, `'name' in run.tags`, and tests of a number's type.
    pub fn note_call(
        &mut self,
        function: CelFunction,
        nodes: &[CelNode],
        written: &[&IdedExpr],
        positions: Positions,
    ) {
        use CelFunction::{Equal, In, Index, NotEqual};
        match (function, nodes, written) {
            (Index, [CelNode::Args, CelNode::Text(name)], [_, key])
            | (In, [CelNode::Text(name), CelNode::Args], [key, _]) => {
                let span = positions.inside_quotes(name, key);
                self.arguments.push(Mention { name: name.clone(), span });
            }
            (In, [CelNode::Text(name), CelNode::Field { of, name: list, .. }], [key, _])
                if matches!(**of, CelNode::Run) =>
            {
                let mentions = if list == "tags" { &mut self.tags } else { &mut self.tools };
                let span = positions.inside_quotes(name, key);
                mentions.push(Mention { name: name.clone(), span });
            }
            (Equal | NotEqual, [CelNode::Server, CelNode::Text(name)], [_, key])
            | (Equal | NotEqual, [CelNode::Text(name), CelNode::Server], [key, _]) => {
                let span = positions.inside_quotes(name, key);
                self.servers.push(Mention { name: name.clone(), span });
            }
            (Equal | NotEqual, [left, right], [left_written, right_written]) => {
                self.note_type_test(left, right, positions.of(right_written));
                self.note_type_test(right, left, positions.of(left_written));
            }
            (In, [subject, CelNode::List(types)], [_, IdedExpr { expr: Expr::List(list), .. }]) => {
                for (node, written) in types.iter().zip(&list.elements) {
                    self.note_type_test(subject, node, positions.of(written));
                }
            }
            _ => {}
        }
    }

    fn note_type_test(&mut self, subject: &CelNode, against: &CelNode, span: Option<Range<usize>>) {
        if let (CelNode::Apply(CelFunction::Type, _), Some(name)) = (subject, number_type(against))
        {
            self.type_tests.push(TypeTest { subject: format!("{subject:?}"), name, span });
        }
    }

    /// The tests for only `int` or only `double`, which likely do not do what their author meant. A
    /// pair of tests for both asks whether `x` is a number, which works.
    pub fn lone_type_tests(&self) -> impl Iterator<Item = &TypeTest> {
        let has_counterpart = |test: &TypeTest| {
            let mut others = self.type_tests.iter();
            others.any(|other| other.subject == test.subject && other.name != test.name)
        };
        self.type_tests.iter().filter(move |test| !has_counterpart(test))
    }
}

/// The type that `int`, `double` or `type(1.5)` stands for.
fn number_type(node: &CelNode) -> Option<&'static str> {
    match node {
        CelNode::Type(name @ ("int" | "double")) => Some(name),
        CelNode::Apply(CelFunction::Type, operands) => match operands.as_slice() {
            [CelNode::Number(number)] => Some(number.type_name()),
            _ => None,
        },
        _ => None,
    }
}
