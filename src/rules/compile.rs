//! From CEL text to an expression. Whatever can be found wrong without a call is found here.

use std::ops::Range;

use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, LiteralValue, SelectExpr, operators};
use cel::parser::{ParseError, Parser};

use super::expression::{Expression, LoopKind, Node};
use super::functions::{FUNCTIONS, Function, TYPES};
use super::lint::{Mentions, Positions};
use super::number::Number;
use super::pattern::{Flaw, Pattern, Syntax};
use super::traits::HINTS;
use crate::suggest;

pub const LONGEST_EXPRESSION: usize = 16 << 10;
const DEEPEST_EXPRESSION: usize = 64;
/// The parser recurses once for each operator of a chain, with large frames.
const PARSER_STACK: usize = 256 << 20;
/// Each with its meaning, in Markdown.
pub const VARIABLES: [(&str, &str); 6] = [
    ("tool", "The tool's name."),
    ("args", "The validated arguments, with the schema's defaults and `fixed` filled in."),
    ("context", "The call's context, such as `runId`, `threadId`, `userId` and `agent`."),
    ("run", "What the run has done so far: the lists `run.tools` and `run.tags`."),
    ("server", "The name of the tool's MCP server, or `''`."),
    ("annotations", "The tool's hints. One that it does not give assumes the worst."),
];
const RUN_FIELDS: [&str; 2] = ["tools", "tags"];
pub const MACROS: [&str; 6] = ["has", "all", "exists", "exists_one", "map", "filter"];

/// What is wrong with an expression, and where in its text.
#[derive(Debug)]
pub struct Mistake {
    pub message: String,
    pub help: Option<String>,
    pub span: Option<Range<usize>>,
}

impl Mistake {
    fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), help: None, span: None }
    }

    fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}

pub fn condition(source: &str, patterns: Syntax) -> Result<Expression, Mistake> {
    if source.trim().is_empty() {
        return Err(
            Mistake::new("the condition is empty").help("leave out 'when' to match every call")
        );
    }
    let condition = compile(source, "the condition", patterns)?;
    if !may_be_boolean(&condition.root) {
        return Err(Mistake::new("the condition does not give true or false")
            .help("compare it with something, as in: args.amount > 100"));
    }
    Ok(condition)
}

/// An expression that may give any value.
pub fn expression(source: &str) -> Result<Expression, Mistake> {
    if source.trim().is_empty() {
        return Err(Mistake::new("the expression is empty"));
    }
    compile(source, "the expression", Syntax::Re2)
}

/// `subject` is what messages call the source.
fn compile(source: &str, subject: &str, patterns: Syntax) -> Result<Expression, Mistake> {
    if source.len() > LONGEST_EXPRESSION {
        return Err(Mistake::new(format!("{subject} is over {LONGEST_EXPRESSION} bytes long")));
    }
    // A thread of its own also contains the parser's panics.
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(PARSER_STACK);
        let thread = thread.spawn_scoped(scope, || parse(source, subject, patterns));
        let thread =
            thread.map_err(|error| Mistake::new(format!("cannot start the parser: {error}")))?;
        thread.join().unwrap_or_else(|_| Err(not_cel(subject)))
    })
}

fn parse(source: &str, subject: &str, patterns: Syntax) -> Result<Expression, Mistake> {
    // Without macros, `all` and its kin stay calls, which are simpler to evaluate than folds.
    let (parsed, positions) = parser().parse_with_source_info(source).map_err(|failure| {
        let first = failure.errors.first();
        first.map_or_else(|| not_cel(subject), |error| syntax(source, subject, error))
    })?;
    let mut lowering = Lowering {
        source,
        subject,
        positions: Positions { source, info: &positions },
        patterns,
        mentions: Mentions::default(),
        locals: Vec::new(),
        depth: 0,
        loops: false,
        reads_context: false,
        reads_run: false,
        reads_traits: false,
    };
    let root = lowering.node(&parsed)?;
    let Lowering { loops, reads_context, reads_run, reads_traits, mentions, .. } = lowering;
    Ok(Expression { root, loops, reads_context, reads_run, reads_traits, mentions })
}

fn not_cel(subject: &str) -> Mistake {
    Mistake::new(format!("{subject} is not valid CEL"))
}

fn parser() -> Parser {
    cel::Env::default().parser().enable_optional_syntax(false)
}

fn syntax(source: &str, subject: &str, error: &ParseError) -> Mistake {
    let (line, column) = (error.pos.0.max(1) as usize - 1, error.pos.1.max(1) as usize - 1);
    let before: usize = source.split_inclusive('\n').take(line).map(str::len).sum();
    let at = source[before..].char_indices().nth(column).map(|(at, c)| (before + at, c.len_utf8()));
    let cause = error.msg.trim_start_matches("Syntax error: ");
    let cause = cause.split(" expecting ").next().unwrap_or(cause).replace("'<EOF>'", "at its end");
    let words: Vec<_> = source.split_whitespace().collect();
    let help = if cause.contains("int literal") {
        Some("write a very large whole number with '.0' at its end")
    } else if words.iter().any(|word| ["and", "or", "not"].contains(&&*word.to_lowercase())) {
        Some("CEL writes 'and' as &&, 'or' as || and 'not' as !")
    } else {
        words.contains(&"=").then_some("compare with ==")
    };
    Mistake {
        message: format!("{subject} is not valid CEL: {cause}"),
        help: help.map(String::from),
        span: at.map(|(at, length)| at..at + length),
    }
}

fn may_be_boolean(node: &Node) -> bool {
    use Function::*;
    match node {
        Node::Apply(Add | Subtract | Multiply | Divide | Remainder | Negate, _) => false,
        Node::Apply(Size | LowerAscii | UpperAscii | Trim | Split, _) => false,
        Node::Apply(function, _) => !matches!(function, Int | Double | String | Type),
        Node::Loop { kind, .. } => !matches!(kind, LoopKind::Collect),
        Node::Null | Node::Number(_) | Node::Text(_) | Node::Type(_) => false,
        Node::Tool | Node::Args | Node::Context | Node::Run => false,
        Node::Server | Node::Annotations => false,
        Node::List(_) | Node::Map(_) => false,
        _ => true,
    }
}

struct Lowering<'a> {
    source: &'a str,
    subject: &'a str,
    positions: Positions<'a>,
    patterns: Syntax,
    mentions: Mentions,
    locals: Vec<&'a str>,
    depth: usize,
    loops: bool,
    reads_context: bool,
    reads_run: bool,
    reads_traits: bool,
}

impl<'a> Lowering<'a> {
    fn node(&mut self, expression: &'a IdedExpr) -> Result<Node, Mistake> {
        if self.depth == DEEPEST_EXPRESSION {
            let subject = self.subject;
            return Err(Mistake::new(format!("{subject} nests over {DEEPEST_EXPRESSION} deep")));
        }
        self.depth += 1;
        let node = match &expression.expr {
            Expr::Literal(literal) => self.literal(literal, expression.id)?,
            Expr::Ident(name) => self.variable(name)?,
            Expr::Select(select) => Node::Field {
                of: self.holder(select)?,
                name: select.field.clone(),
                path: path(expression).unwrap_or_else(|| format!("the field '{}'", select.field)),
            },
            Expr::List(list) => Node::List(self.nodes(&list.elements)?),
            Expr::Map(map) => {
                let entries = map.entries.iter().map(|entry| match &entry.expr {
                    EntryExpr::MapEntry(entry) => {
                        Ok([self.node(&entry.key)?, self.node(&entry.value)?])
                    }
                    EntryExpr::StructField(_) => Err(unsupported("messages")),
                });
                Node::Map(entries.collect::<Result<_, _>>()?)
            }
            Expr::Call(call) => self.call(call)?,
            Expr::Struct(_) | Expr::Comprehension(_) | Expr::Unspecified => {
                return Err(unsupported("messages"));
            }
        };
        self.depth -= 1;
        Ok(node)
    }

    fn boxed(&mut self, expression: &'a IdedExpr) -> Result<Box<Node>, Mistake> {
        self.node(expression).map(Box::new)
    }

    /// What a field is read from.
    fn holder(&mut self, select: &'a SelectExpr) -> Result<Box<Node>, Mistake> {
        let of = self.boxed(&select.operand)?;
        if matches!(*of, Node::Run) && !RUN_FIELDS.contains(&&*select.field) {
            let otherwise = "there are run.tools and run.tags".to_owned();
            return Err(self.unknown("field", &select.field, RUN_FIELDS, otherwise));
        }
        if matches!(*of, Node::Annotations)
            && select.field != "title"
            && !HINTS.contains(&&*select.field)
        {
            let otherwise =
                format!("there are {}; write annotations['NAME'] for another", HINTS.join(", "));
            return Err(self.unknown("hint", &select.field, HINTS, otherwise));
        }
        self.mentions.note_field(&of, &select.operand, &select.field, self.positions);
        Ok(of)
    }

    fn nodes(&mut self, all: impl IntoIterator<Item = &'a IdedExpr>) -> Result<Vec<Node>, Mistake> {
        all.into_iter().map(|expression| self.node(expression)).collect()
    }

    fn literal(&self, literal: &LiteralValue, id: u64) -> Result<Node, Mistake> {
        Ok(match literal {
            LiteralValue::Null => Node::Null,
            LiteralValue::Boolean(value) => Node::Bool(*value.inner()),
            LiteralValue::String(text) => Node::Text(text.inner().to_owned()),
            LiteralValue::Int(value) => Node::Number(Number::whole(*value.inner())),
            LiteralValue::UInt(value) => Node::Number(Number::whole(*value.inner())),
            LiteralValue::Double(rounded) => {
                let digits =
                    self.digits(id, *rounded.inner()).and_then(|text| Number::parse(&text));
                Node::Number(digits.ok_or_else(|| Mistake::new("a number has too many digits"))?)
            }
            LiteralValue::Bytes(_) => return Err(unsupported("bytes")),
        })
    }

    /// A decimal as it was written, before the parser rounded it.
    fn digits(&self, id: u64, rounded: f64) -> Option<String> {
        let (start, stop) = self.positions.info.offset_for(id)?;
        let digits = self.source.get(start as usize..=stop as usize)?.trim_start_matches('-');
        let sign = if rounded.is_sign_negative() { "-" } else { "" };
        (digits.parse() == Ok(rounded.abs())).then(|| format!("{sign}{digits}"))
    }

    fn variable(&mut self, name: &str) -> Result<Node, Mistake> {
        if let Some(place) = self.locals.iter().rposition(|local| *local == name) {
            return Ok(Node::Local(place));
        }
        match (name, TYPES.into_iter().find(|known| *known == name)) {
            ("tool", _) => Ok(Node::Tool),
            ("args", _) => Ok(Node::Args),
            ("context", _) => {
                self.reads_context = true;
                Ok(Node::Context)
            }
            ("run", _) => {
                self.reads_run = true;
                Ok(Node::Run)
            }
            ("server" | "annotations", _) => {
                self.reads_traits = true;
                Ok(if name == "server" { Node::Server } else { Node::Annotations })
            }
            ("uint", _) => Err(Mistake {
                help: Some("numbers are of one kind: write x % 1 == 0 && x >= 0".into()),
                ..self.unknown("type", name, [], String::new())
            }),
            (_, Some(known)) => Ok(Node::Type(known)),
            _ => {
                let known =
                    VARIABLES.into_iter().map(|(name, _)| name).chain(["true", "false", "null"]);
                let otherwise = format!(
                    "a rule sees tool, args, context, run, server and annotations: try args.{name} or context.{name}"
                );
                Err(self.unknown("variable", name, known.chain(self.locals.clone()), otherwise))
            }
        }
    }

    fn call(&mut self, call: &'a CallExpr) -> Result<Node, Mistake> {
        let name = call.func_name.as_str();
        let operands: Vec<_> = call.target.as_deref().into_iter().chain(&call.args).collect();
        Ok(match (name, operands.as_slice()) {
            (operators::LOGICAL_AND | operators::LOGICAL_OR, [left, right]) => Node::Logic {
                decisive: name == operators::LOGICAL_OR,
                sides: Box::new([self.node(left)?, self.node(right)?]),
            },
            (operators::CONDITIONAL, [test, yes, no]) => {
                Node::Choice(Box::new([self.node(test)?, self.node(yes)?, self.node(no)?]))
            }
            ("has", [IdedExpr { expr: Expr::Select(select), .. }]) => {
                Node::Has { of: self.holder(select)?, name: select.field.clone() }
            }
            ("has", _) => return Err(Mistake::new("'has' takes one field, as in has(args.note)")),
            (
                "matches",
                [
                    text,
                    written @ IdedExpr { expr: Expr::Literal(LiteralValue::String(source)), .. },
                ],
            ) => {
                self.loops = true;
                let pattern = Pattern::written(source.inner(), self.patterns).map_err(
                    |Flaw { cause, fix }| {
                        let mistake = Mistake::new(format!("the pattern is not valid: {cause}"));
                        Mistake { span: self.positions.of(written), ..mistake.help(fix) }
                    },
                )?;
                Node::Matches(self.boxed(text)?, pattern)
            }
            _ if MACROS.contains(&name) => self.looping(name, &operands)?,
            _ => {
                let function = self.function(name, operands.len())?;
                self.loops |= function == Function::Matches;
                let nodes = self.nodes(operands.iter().copied())?;
                self.mentions.note_call(function, &nodes, &operands, self.positions);
                Node::Apply(function, nodes)
            }
        })
    }

    fn looping(&mut self, name: &str, operands: &[&'a IdedExpr]) -> Result<Node, Mistake> {
        let usage =
            || Mistake::new(format!("'{name}' is written as list.{name}(item, expression)"));
        let [over, item @ IdedExpr { expr: Expr::Ident(variable), .. }, rest @ ..] = operands
        else {
            return Err(usage());
        };
        let (kind, only_if, body) = match (name, rest) {
            ("all", [body]) => (LoopKind::Quantifier { decisive: false }, None, body),
            ("exists", [body]) => (LoopKind::Quantifier { decisive: true }, None, body),
            ("exists_one", [body]) => (LoopKind::ExistsOne, None, body),
            ("map", [body]) => (LoopKind::Collect, None, body),
            ("map", [test, body]) => (LoopKind::Collect, Some(test), body),
            ("filter", [test]) => (LoopKind::Collect, Some(test), item),
            _ => return Err(usage()),
        };
        self.loops = true;
        let over = self.boxed(over)?;
        self.locals.push(variable);
        let only_if = only_if.map(|test| self.boxed(test)).transpose()?;
        let body = self.boxed(body)?;
        self.locals.pop();
        Ok(Node::Loop { kind, over, only_if, body })
    }

    fn function(&self, name: &str, operands: usize) -> Result<Function, Mistake> {
        match FUNCTIONS.iter().find(|entry| entry.0 == name) {
            Some(&(_, wanted, function)) if wanted == operands => Ok(function),
            Some(&(_, 1, _)) => Err(Mistake::new(format!("'{name}' works on one value"))),
            Some(_) => Err(Mistake::new(format!("'{name}' is written as text.{name}(other)"))),
            None => {
                let names = FUNCTIONS.iter().map(|entry| entry.0).chain(MACROS);
                let names: Vec<_> =
                    names.filter(|name| name.starts_with(char::is_alphabetic)).collect();
                let otherwise = format!("the functions are {}", names.join(", "));
                Err(self.unknown("function", name, names, otherwise))
            }
        }
    }

    fn unknown<'k>(
        &self,
        what: &str,
        name: &str,
        known: impl IntoIterator<Item = &'k str>,
        otherwise: String,
    ) -> Mistake {
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let span =
            self.source.match_indices(name).map(|(at, _)| at..at + name.len()).find(|span| {
                !self.source[..span.start].ends_with(is_word)
                    && !self.source[span.end..].starts_with(is_word)
            });
        let help =
            suggest::best(name, known).map_or(otherwise, |best| format!("did you mean '{best}'?"));
        Mistake { message: format!("unknown {what} '{name}'"), help: Some(help), span }
    }
}

/// `args.order.id`, if the expression is such a chain of fields.
fn path(expression: &IdedExpr) -> Option<String> {
    match &expression.expr {
        Expr::Ident(name) => Some(name.clone()),
        Expr::Select(select) => Some(format!("{}.{}", path(&select.operand)?, select.field)),
        _ => None,
    }
}

fn unsupported(what: &str) -> Mistake {
    Mistake::new(format!("a rule cannot use {what}, as it only sees JSON"))
}
