//! Evaluating a compiled expression against one call.
//!
//! The `cel` crate parses expressions, but its interpreter is not used: it rounds numbers to
//! doubles, and nothing bounds its work. A guard can afford neither.

use super::allowance::{Allowance, Outcome};
use super::functions::{Function, search};
use super::lint::Mentions;
use super::number::Number;
use super::pattern::Pattern;
use super::reader::{Given, Numbers, Reader, Unreadable};
use super::value::{Text, Value};
use crate::json;

/// What expressions can see, and the reader whose allowance they share.
pub struct Call<'a> {
    tool: CalledTool<'a>,
    args: Given<'a>,
    context: Given<'a>,
    run: Given<'a>,
    reader: Reader<'a>,
}

pub struct CalledTool<'a> {
    pub name: &'a str,
    pub server: &'a str,
    pub annotations: json::Node<'a>,
}

impl<'a> Call<'a> {
    pub fn new(
        tool: CalledTool<'a>,
        args: Given<'a>,
        context: json::Node<'a>,
        run: json::Node<'a>,
        allowance: &'a Allowance,
    ) -> Self {
        let reader = Reader::new(allowance, args.node.text().len() + context.text().len());
        let [context, run] = [context, run].map(|node| Given { node, numbers: Numbers::AsWritten });
        Self { tool, args, context, run, reader }
    }

    pub fn with_unreadable(mut self, unreadable: Option<Unreadable>) -> Self {
        self.reader.unreadable = unreadable;
        self
    }
}

#[derive(Debug)]
pub struct Expression {
    pub root: Node,
    /// Its cost can grow faster than the arguments do.
    pub loops: bool,
    pub reads_context: bool,
    pub reads_run: bool,
    pub reads_traits: bool,
    pub mentions: Mentions,
}

impl Expression {
    pub fn value<'a>(&'a self, call: &Call<'a>) -> Outcome<Value<'a>> {
        Evaluation { call, locals: Vec::new() }.value(&self.root)
    }

    pub fn holds<'a>(&'a self, call: &Call<'a>) -> Outcome<bool> {
        self.value(call)?.truth()
    }

    pub fn json<'a>(&'a self, call: &Call<'a>) -> Outcome<String> {
        let mut text = String::new();
        self.value(call)?.write_json(&mut text, &call.reader).map(|()| text)
    }
}

/// An expression whose names are resolved, and whose numbers and patterns are parsed.
#[derive(Debug)]
pub enum Node {
    Null,
    Bool(bool),
    Number(Number),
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
    List(Vec<Node>),
    Map(Vec<[Node; 2]>),
    /// `path` is how a message names the field.
    Field {
        of: Box<Node>,
        name: String,
        path: String,
    },
    Has {
        of: Box<Node>,
        name: String,
    },
    /// `||` if `decisive` is true, `&&` if it is false.
    Logic {
        decisive: bool,
        sides: Box<[Node; 2]>,
    },
    Choice(Box<[Node; 3]>),
    Matches(Box<Node>, Pattern),
    Apply(Function, Vec<Node>),
    Loop {
        kind: LoopKind,
        over: Box<Node>,
        only_if: Option<Box<Node>>,
        body: Box<Node>,
    },
}

#[derive(Debug, Clone, Copy)]
pub enum LoopKind {
    /// `exists` if `decisive` is true, `all` if it is false.
    Quantifier {
        decisive: bool,
    },
    ExistsOne,
    /// `map` and `filter`.
    Collect,
}

struct Evaluation<'c, 'a> {
    call: &'c Call<'a>,
    locals: Vec<Value<'a>>,
}

impl<'a> Evaluation<'_, 'a> {
    fn truth(&mut self, node: &'a Node) -> Outcome<bool> {
        self.value(node)?.truth()
    }

    fn value(&mut self, node: &'a Node) -> Outcome<Value<'a>> {
        let Call { tool, args, context, run, reader } = self.call;
        let allowance = reader.allowance;
        allowance.spend(1)?;
        Ok(match node {
            Node::Null => Value::Null,
            Node::Bool(value) => Value::Bool(*value),
            Node::Number(number) => Value::Number(number.clone()),
            Node::Text(text) => Value::Text(Text::Borrowed(text)),
            Node::Type(name) => Value::Type(name),
            Node::Tool => Value::Text(Text::Borrowed(tool.name)),
            Node::Server => Value::Text(Text::Borrowed(tool.server)),
            Node::Annotations => {
                reader.value(Given { node: tool.annotations, numbers: Numbers::AsWritten })?
            }
            Node::Args => reader.value(*args)?,
            Node::Context => reader.value(*context)?,
            Node::Run => reader.value(*run)?,
            Node::Local(place) => self.locals[*place].clone(),
            Node::List(items) => Value::list(items.iter().map(|item| self.value(item)), allowance)?,
            Node::Map(entries) => {
                let entries = entries.iter().map(|[k, v]| Ok([self.value(k)?, self.value(v)?]));
                Value::map(entries, allowance)?
            }
            Node::Field { of, name, path } => {
                self.field(of, name)?.ok_or_else(|| format!("{path} is missing"))?
            }
            Node::Has { of, name } => Value::Bool(self.field(of, name)?.is_some()),
            Node::Logic { decisive, sides } => Value::Bool(decide(
                *decisive,
                allowance,
                sides.iter().map(|side| self.truth(side)),
            )?),
            Node::Choice(parts) => {
                let [test, then, otherwise] = &**parts;
                let chosen = if self.truth(test)? { then } else { otherwise };
                self.value(chosen)?
            }
            Node::Matches(text, pattern) => search(&self.value(text)?, pattern, allowance)?,
            Node::Apply(function, operands) => match operands.as_slice() {
                [left, right] => {
                    function.apply(&[self.value(left)?, self.value(right)?], reader)?
                }
                _ => function.apply(&self.values(operands)?, reader)?,
            },
            Node::Loop { kind, over, only_if, body } => {
                self.run_loop(*kind, over, only_if.as_deref(), body)?
            }
        })
    }

    fn values(&mut self, nodes: &'a [Node]) -> Outcome<Vec<Value<'a>>> {
        nodes.iter().map(|node| self.value(node)).collect()
    }

    fn field(&mut self, of: &'a Node, name: &'a str) -> Outcome<Option<Value<'a>>> {
        match self.value(of)? {
            Value::Map(fields) => fields.get(&Value::Text(Text::Borrowed(name)), &self.call.reader),
            other => Err(format!("{} has no field '{name}'", other.kind())),
        }
    }

    fn run_loop(
        &mut self,
        kind: LoopKind,
        over: &'a Node,
        only_if: Option<&'a Node>,
        body: &'a Node,
    ) -> Outcome<Value<'a>> {
        let reader = &self.call.reader;
        let (allowance, over) = (reader.allowance, self.value(over)?);
        let items = match &over {
            Value::List(list) => list.items(reader),
            Value::Map(fields) => fields.keys(reader),
            other => return Err(format!("it loops over {}, not a list or a map", other.kind())),
        };
        let turns = items.map(|item| self.turn(item?, only_if, body));
        let mut results = turns.filter_map(Result::transpose);
        Ok(match kind {
            LoopKind::Quantifier { decisive } => {
                Value::Bool(decide(decisive, allowance, results.map(|result| result?.truth()))?)
            }
            LoopKind::ExistsOne => {
                let add = |count, result: Outcome<Value>| Ok(count + usize::from(result?.truth()?));
                Value::Bool(results.try_fold::<_, _, Outcome<_>>(0, add)? == 1)
            }
            LoopKind::Collect => Value::list(results, allowance)?,
        })
    }

    fn turn(
        &mut self,
        item: Value<'a>,
        only_if: Option<&'a Node>,
        body: &'a Node,
    ) -> Outcome<Option<Value<'a>>> {
        self.locals.push(item);
        let wanted = only_if.map_or(Ok(true), |test| self.truth(test));
        let result = wanted.and_then(|wanted| wanted.then(|| self.value(body)).transpose());
        self.locals.pop();
        result
    }
}

/// CEL's logic: one decisive operand settles the result, even if another one fails.
fn decide(
    decisive: bool,
    allowance: &Allowance,
    operands: impl Iterator<Item = Outcome<bool>>,
) -> Outcome<bool> {
    let mut result = Ok(!decisive);
    for operand in operands {
        match operand {
            Ok(truth) if truth == decisive => return Ok(decisive),
            Err(_) if allowance.is_spent() => return operand,
            Err(_) if result.is_ok() => result = operand,
            _ => {}
        }
    }
    result
}
