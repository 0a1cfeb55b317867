//! Evaluating a compiled expression against one call.
//!
//! The `cel` crate parses expressions, but its interpreter is not used: it rounds numbers to
//! doubles, and nothing bounds its work. A guard can afford neither.

use super::allowance::Allowance;
use super::failure::EvalResult;
use super::functions::search;
use super::input::{InputNode, InputReader, Unreadable};
use super::mentions::Mentions;
use super::text::CelText;
use super::tree::{CelNode, Connective, LoopKind};
use super::value::CelValue;
use crate::json;

/// The values of the variables that expressions can name.
pub struct Variables<'a> {
    pub tool: &'a str,
    pub server: &'a str,
    pub args: InputNode<'a>,
    pub context: json::Node<'a>,
    pub run: json::Node<'a>,
    pub annotations: json::Node<'a>,
}

impl Variables<'_> {
    /// The size of what the caller has sent, by which the limits on memory grow.
    pub fn call_bytes(&self) -> usize {
        self.args.node.text().len() + self.context.text().len()
    }
}

/// What all the expressions for one call share: its variables, and one reader with one allowance.
pub struct CallScope<'a> {
    variables: Variables<'a>,
    reader: InputReader<'a>,
}

impl<'a> CallScope<'a> {
    pub fn new(
        variables: Variables<'a>,
        allowance: &'a Allowance,
        unreadable: Option<Unreadable>,
    ) -> Self {
        let reader = InputReader::new(allowance, variables.call_bytes(), unreadable);
        Self { variables, reader }
    }
}

#[derive(Debug)]
pub struct Expression {
    pub root: CelNode,
    /// Whether it has a loop or a pattern, so that its cost can grow faster than the arguments.
    pub loops: bool,
    pub reads_context: bool,
    pub reads_run: bool,
    pub reads_traits: bool,
    pub mentions: Mentions,
}

impl Expression {
    pub fn value<'a>(&'a self, scope: &CallScope<'a>) -> EvalResult<CelValue<'a>> {
        Evaluation { scope, locals: Vec::new() }.value(&self.root)
    }

    pub fn holds<'a>(&'a self, scope: &CallScope<'a>) -> EvalResult<bool> {
        self.value(scope)?.truth()
    }

    pub fn json<'a>(&'a self, scope: &CallScope<'a>) -> EvalResult<String> {
        let mut text = String::new();
        self.value(scope)?.write_json(&mut text, &scope.reader)?;
        Ok(text)
    }
}

struct Evaluation<'c, 'a> {
    scope: &'c CallScope<'a>,
    /// The variables of the loops that are running, the outermost first.
    locals: Vec<CelValue<'a>>,
}

impl<'a> Evaluation<'_, 'a> {
    fn truth(&mut self, node: &'a CelNode) -> EvalResult<bool> {
        self.value(node)?.truth()
    }

    fn value(&mut self, node: &'a CelNode) -> EvalResult<CelValue<'a>> {
        let CallScope { variables, reader } = self.scope;
        let allowance = reader.allowance;
        allowance.spend(1)?;
        Ok(match node {
            CelNode::Null => CelValue::Null,
            CelNode::Bool(value) => CelValue::Bool(*value),
            CelNode::Number(number) => CelValue::Number(number.clone()),
            CelNode::Text(text) => CelValue::Text(CelText::Borrowed(text)),
            CelNode::Type(name) => CelValue::Type(name),
            CelNode::Tool => CelValue::Text(CelText::Borrowed(variables.tool)),
            CelNode::Server => CelValue::Text(CelText::Borrowed(variables.server)),
            CelNode::Annotations => {
                CelValue::read(InputNode::as_written(variables.annotations), reader)?
            }
            CelNode::Args => CelValue::read(variables.args, reader)?,
            CelNode::Context => CelValue::read(InputNode::as_written(variables.context), reader)?,
            CelNode::Run => CelValue::read(InputNode::as_written(variables.run), reader)?,
            CelNode::Local(place) => self.locals[*place].clone(),
            CelNode::List(items) => {
                CelValue::list(items.iter().map(|item| self.value(item)), allowance)?
            }
            CelNode::Map(entries) => {
                let entries = entries.iter().map(|[k, v]| Ok([self.value(k)?, self.value(v)?]));
                CelValue::map(entries, allowance)?
            }
            CelNode::Field { of, name, path } => {
                self.field(of, name)?.ok_or_else(|| format!("{path} is missing"))?
            }
            CelNode::Has { of, name } => CelValue::Bool(self.field(of, name)?.is_some()),
            CelNode::Logic(connective, sides) => {
                let operands = sides.iter().map(|side| self.truth(side));
                CelValue::Bool(combine(*connective, operands, allowance)?)
            }
            CelNode::Conditional(parts) => {
                let [test, then, otherwise] = &**parts;
                let chosen = if self.truth(test)? { then } else { otherwise };
                self.value(chosen)?
            }
            CelNode::Matches(text, pattern) => search(&self.value(text)?, pattern, allowance)?,
            CelNode::Apply(function, operands) => match operands.as_slice() {
                // Most functions have two operands, and these need no vector.
                [left, right] => {
                    function.apply(&[self.value(left)?, self.value(right)?], reader)?
                }
                _ => function.apply(&self.values(operands)?, reader)?,
            },
            CelNode::Loop { kind, over, only_if, body } => {
                self.run_loop(*kind, over, only_if.as_deref(), body)?
            }
        })
    }

    fn values(&mut self, nodes: &'a [CelNode]) -> EvalResult<Vec<CelValue<'a>>> {
        nodes.iter().map(|node| self.value(node)).collect()
    }

    fn field(&mut self, of: &'a CelNode, name: &'a str) -> EvalResult<Option<CelValue<'a>>> {
        match self.value(of)? {
            CelValue::Map(fields) => {
                fields.get(&CelValue::Text(CelText::Borrowed(name)), &self.scope.reader)
            }
            other => Err(format!("{} has no field '{name}'", other.kind()).into()),
        }
    }

    fn run_loop(
        &mut self,
        kind: LoopKind,
        over: &'a CelNode,
        only_if: Option<&'a CelNode>,
        body: &'a CelNode,
    ) -> EvalResult<CelValue<'a>> {
        let reader = &self.scope.reader;
        let (allowance, over) = (reader.allowance, self.value(over)?);
        let items = match &over {
            CelValue::List(list) => list.items(reader),
            CelValue::Map(fields) => fields.keys(reader),
            other => {
                return Err(format!("it loops over {}, not a list or a map", other.kind()).into());
            }
        };
        // The body is evaluated as the results are asked for, so a quantifier can stop early.
        let iterations = items.map(|item| self.iteration(item?, only_if, body));
        let results = iterations.filter_map(Result::transpose);
        Ok(match kind {
            LoopKind::Quantifier(connective) => CelValue::Bool(combine(
                connective,
                results.map(|result| result?.truth()),
                allowance,
            )?),
            LoopKind::ExistsOne => {
                let mut count = 0;
                for result in results {
                    count += usize::from(result?.truth()?);
                }
                CelValue::Bool(count == 1)
            }
            LoopKind::Collect => CelValue::list(results, allowance)?,
        })
    }

    /// The value of a loop's body for one item. `None` if `only_if` leaves the item out.
    fn iteration(
        &mut self,
        item: CelValue<'a>,
        only_if: Option<&'a CelNode>,
        body: &'a CelNode,
    ) -> EvalResult<Option<CelValue<'a>>> {
        self.locals.push(item);
        let wanted = only_if.map_or(Ok(true), |test| self.truth(test));
        let result = match wanted {
            Ok(true) => self.value(body).map(Some),
            Ok(false) => Ok(None),
            Err(cause) => Err(cause),
        };
        self.locals.pop();
        result
    }
}

/// Joins truth values as CEL does: one true operand makes an "or" true, and one false operand makes
/// an "and" false, even if another operand fails. Only a spent allowance fails at once.
fn combine(
    connective: Connective,
    operands: impl Iterator<Item = EvalResult<bool>>,
    allowance: &Allowance,
) -> EvalResult<bool> {
    let decisive = connective == Connective::Or;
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
