//! From CEL text to an expression. Whatever can be found wrong without a call is found here.

use std::ops::Range;

use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, LiteralValue, SelectExpr, operators};
use cel::parser::{ParseError, Parser};

use super::expression::Expression;
use super::functions::{CelFunction, FUNCTIONS, TYPES, function_names};
use super::mentions::{Mentions, Positions};
use super::number::ExactNumber;
use super::pattern::{PatternError, Re2Pattern, Syntax};
use super::traits::HINTS;
use super::tree::{CelNode, Connective, LoopKind};
use crate::suggest;

pub const LONGEST_EXPRESSION: usize = 16 << 10;
const DEEPEST_EXPRESSION: usize = 64;
/// The parser recurses once for each operator of a chain, with large frames.
const PARSER_STACK: usize = 256 << 20;
/// The variables of expressions, each with its meaning in Markdown.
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

/// Why a rule or a budget cannot be compiled.
#[derive(Debug, thiserror::Error)]
pub enum CompileError {
    #[error("{0}")]
    Glob(String),
    /// `key` is where the expression stands in its table, such as `when`.
    #[error("{}", error.message)]
    Expression { key: &'static str, error: ExpressionError },
}

impl CompileError {
    pub(super) fn in_key(key: &'static str) -> impl FnOnce(ExpressionError) -> Self {
        move |error| Self::Expression { key, error }
    }
}

/// What is wrong with an expression, and where in its text.
#[derive(Debug)]
pub struct ExpressionError {
    pub message: String,
    pub help: Option<String>,
    pub span: Option<Range<usize>>,
}

impl ExpressionError {
    fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), help: None, span: None }
    }

    fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}

/// Compiles an expression that must give true or false.
pub fn condition(source: &str, patterns: Syntax) -> Result<Expression, ExpressionError> {
    if source.trim().is_empty() {
        return Err(ExpressionError::new("the condition is empty")
            .help("leave out 'when' to match every call"));
    }
    let condition = compile(source, "the condition", patterns)?;
    if !may_be_boolean(&condition.root) {
        return Err(ExpressionError::new("the condition does not give true or false")
            .help("compare it with something, as in: args.amount > 100"));
    }
    Ok(condition)
}

/// Compiles an expression that may give any value.
pub fn expression(source: &str) -> Result<Expression, ExpressionError> {
    if source.trim().is_empty() {
        return Err(ExpressionError::new("the expression is empty"));
    }
    compile(source, "the expression", Syntax::Re2)
}

/// `subject` is what messages call the source.
fn compile(source: &str, subject: &str, patterns: Syntax) -> Result<Expression, ExpressionError> {
    if source.len() > LONGEST_EXPRESSION {
        return Err(ExpressionError::new(format!(
            "{subject} is over {LONGEST_EXPRESSION} bytes long"
        )));
    }
    // The parser gets a thread of its own for the large stack, which also contains its panics.
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(PARSER_STACK);
        let thread = thread.spawn_scoped(scope, || parse(source, subject, patterns));
        let thread = thread
            .map_err(|error| ExpressionError::new(format!("cannot start the parser: {error}")))?;
        thread.join().unwrap_or_else(|_| Err(not_cel(subject)))
    })
}

fn parse(source: &str, subject: &str, patterns: Syntax) -> Result<Expression, ExpressionError> {
    // Without macros, `all`, `map` and the other loops stay calls, which are simpler to evaluate
    // than folds.
    let (parsed, positions) = parser().parse_with_source_info(source).map_err(|failure| {
        let first = failure.errors.first();
        first.map_or_else(|| not_cel(subject), |error| syntax_error(source, subject, error))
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

fn not_cel(subject: &str) -> ExpressionError {
    ExpressionError::new(format!("{subject} is not valid CEL"))
}

fn parser() -> Parser {
    cel::Env::default().parser().enable_optional_syntax(false)
}

fn syntax_error(source: &str, subject: &str, error: &ParseError) -> ExpressionError {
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
    } else if words.contains(&"=") {
        Some("compare with ==")
    } else {
        None
    };
    ExpressionError {
        message: format!("{subject} is not valid CEL: {cause}"),
        help: help.map(String::from),
        span: at.map(|(at, length)| at..at + length),
    }
}

fn may_be_boolean(node: &CelNode) -> bool {
    use CelFunction::*;
    match node {
        CelNode::Apply(Add | Subtract | Multiply | Divide | Remainder | Negate, _) => false,
        CelNode::Apply(Size | LowerAscii | UpperAscii | Trim | Split, _) => false,
        CelNode::Apply(function, _) => !matches!(function, Int | Double | String | Type),
        CelNode::Loop { kind, .. } => !matches!(kind, LoopKind::Collect),
        CelNode::Null | CelNode::Number(_) | CelNode::Text(_) | CelNode::Type(_) => false,
        CelNode::Tool | CelNode::Args | CelNode::Context | CelNode::Run => false,
        CelNode::Server | CelNode::Annotations => false,
        CelNode::List(_) | CelNode::Map(_) => false,
        _ => true,
    }
}

/// Turns the parser's tree into ours, and notes on the way what the expression reads.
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
    fn node(&mut self, expression: &'a IdedExpr) -> Result<CelNode, ExpressionError> {
        if self.depth == DEEPEST_EXPRESSION {
            let subject = self.subject;
            return Err(ExpressionError::new(format!(
                "{subject} nests over {DEEPEST_EXPRESSION} deep"
            )));
        }
        self.depth += 1;
        let node = match &expression.expr {
            Expr::Literal(literal) => self.literal(literal, expression.id)?,
            Expr::Ident(name) => self.variable(name)?,
            Expr::Select(select) => CelNode::Field {
                of: self.field_owner(select)?,
                name: select.field.clone(),
                path: path(expression).unwrap_or_else(|| format!("the field '{}'", select.field)),
            },
            Expr::List(list) => CelNode::List(self.nodes(&list.elements)?),
            Expr::Map(map) => {
                let entries = map.entries.iter().map(|entry| match &entry.expr {
                    EntryExpr::MapEntry(entry) => {
                        Ok([self.node(&entry.key)?, self.node(&entry.value)?])
                    }
                    EntryExpr::StructField(_) => Err(unsupported("messages")),
                });
                CelNode::Map(entries.collect::<Result<_, _>>()?)
            }
            Expr::Call(call) => self.call(call)?,
            Expr::Struct(_) | Expr::Comprehension(_) | Expr::Unspecified => {
                return Err(unsupported("messages"));
            }
        };
        self.depth -= 1;
        Ok(node)
    }

    fn boxed(&mut self, expression: &'a IdedExpr) -> Result<Box<CelNode>, ExpressionError> {
        self.node(expression).map(Box::new)
    }

    /// The node before the dot of a field. The fields of `run` and `annotations` are checked.
    fn field_owner(&mut self, select: &'a SelectExpr) -> Result<Box<CelNode>, ExpressionError> {
        let of = self.boxed(&select.operand)?;
        if matches!(*of, CelNode::Run) && !RUN_FIELDS.contains(&&*select.field) {
            let fallback_help = "there are run.tools and run.tags".to_owned();
            return Err(self.unknown("field", &select.field, RUN_FIELDS, fallback_help));
        }
        if matches!(*of, CelNode::Annotations)
            && select.field != "title"
            && !HINTS.contains(&&*select.field)
        {
            let fallback_help =
                format!("there are {}; write annotations['NAME'] for another", HINTS.join(", "));
            return Err(self.unknown("hint", &select.field, HINTS, fallback_help));
        }
        self.mentions.note_field(&of, &select.operand, &select.field, self.positions);
        Ok(of)
    }

    fn nodes(
        &mut self,
        all: impl IntoIterator<Item = &'a IdedExpr>,
    ) -> Result<Vec<CelNode>, ExpressionError> {
        all.into_iter().map(|expression| self.node(expression)).collect()
    }

    fn literal(&self, literal: &LiteralValue, id: u64) -> Result<CelNode, ExpressionError> {
        Ok(match literal {
            LiteralValue::Null => CelNode::Null,
            LiteralValue::Boolean(value) => CelNode::Bool(*value.inner()),
            LiteralValue::String(text) => CelNode::Text(text.inner().to_owned()),
            LiteralValue::Int(value) => CelNode::Number(ExactNumber::whole(*value.inner())),
            LiteralValue::UInt(value) => CelNode::Number(ExactNumber::whole(*value.inner())),
            LiteralValue::Double(rounded) => {
                let digits =
                    self.digits(id, *rounded.inner()).and_then(|text| ExactNumber::parse(&text));
                CelNode::Number(
                    digits.ok_or_else(|| ExpressionError::new("a number has too many digits"))?,
                )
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

    fn variable(&mut self, name: &str) -> Result<CelNode, ExpressionError> {
        if let Some(place) = self.locals.iter().rposition(|local| *local == name) {
            return Ok(CelNode::Local(place));
        }
        match (name, TYPES.into_iter().find(|known| *known == name)) {
            ("tool", _) => Ok(CelNode::Tool),
            ("args", _) => Ok(CelNode::Args),
            ("context", _) => {
                self.reads_context = true;
                Ok(CelNode::Context)
            }
            ("run", _) => {
                self.reads_run = true;
                Ok(CelNode::Run)
            }
            ("server" | "annotations", _) => {
                self.reads_traits = true;
                Ok(if name == "server" { CelNode::Server } else { CelNode::Annotations })
            }
            ("uint", _) => Err(ExpressionError {
                help: Some("numbers are of one kind: write x % 1 == 0 && x >= 0".into()),
                ..self.unknown("type", name, [], String::new())
            }),
            (_, Some(known)) => Ok(CelNode::Type(known)),
            _ => {
                let known =
                    VARIABLES.into_iter().map(|(name, _)| name).chain(["true", "false", "null"]);
                let fallback_help = format!(
                    "a rule sees tool, args, context, run, server and annotations: try args.{name} or context.{name}"
                );
                Err(self.unknown("variable", name, known.chain(self.locals.clone()), fallback_help))
            }
        }
    }

    fn call(&mut self, call: &'a CallExpr) -> Result<CelNode, ExpressionError> {
        let name = call.func_name.as_str();
        let operands: Vec<_> = call.target.as_deref().into_iter().chain(&call.args).collect();
        Ok(match (name, operands.as_slice()) {
            (operators::LOGICAL_AND, [left, right]) => {
                CelNode::Logic(Connective::And, Box::new([self.node(left)?, self.node(right)?]))
            }
            (operators::LOGICAL_OR, [left, right]) => {
                CelNode::Logic(Connective::Or, Box::new([self.node(left)?, self.node(right)?]))
            }
            (operators::CONDITIONAL, [test, yes, no]) => {
                CelNode::Conditional(Box::new([self.node(test)?, self.node(yes)?, self.node(no)?]))
            }
            ("has", [IdedExpr { expr: Expr::Select(select), .. }]) => {
                CelNode::Has { of: self.field_owner(select)?, name: select.field.clone() }
            }
            ("has", _) => {
                return Err(ExpressionError::new("'has' takes one field, as in has(args.note)"));
            }
            (
                "matches",
                [
                    text,
                    written @ IdedExpr { expr: Expr::Literal(LiteralValue::String(source)), .. },
                ],
            ) => {
                self.loops = true;
                let pattern = self.pattern(source.inner(), written)?;
                CelNode::Matches(self.boxed(text)?, pattern)
            }
            _ if MACROS.contains(&name) => self.loop_call(name, &operands)?,
            _ => {
                let function = self.function(name, operands.len())?;
                self.loops |= function == CelFunction::Matches;
                let nodes = self.nodes(operands.iter().copied())?;
                self.mentions.note_call(function, &nodes, &operands, self.positions);
                CelNode::Apply(function, nodes)
            }
        })
    }

    /// Compiles the pattern `source`, which is the value of the string literal `written`.
    fn pattern(&self, source: &str, written: &IdedExpr) -> Result<Re2Pattern, ExpressionError> {
        Re2Pattern::written(source, self.patterns).map_err(|PatternError { cause, fix }| {
            let error = ExpressionError::new(format!("the pattern is not valid: {cause}"));
            ExpressionError { span: self.positions.of(written), ..error.help(fix) }
        })
    }

    fn loop_call(
        &mut self,
        name: &str,
        operands: &[&'a IdedExpr],
    ) -> Result<CelNode, ExpressionError> {
        let usage = || {
            ExpressionError::new(format!("'{name}' is written as list.{name}(item, expression)"))
        };
        let [over, item @ IdedExpr { expr: Expr::Ident(variable), .. }, rest @ ..] = operands
        else {
            return Err(usage());
        };
        let (kind, only_if, body) = match (name, rest) {
            ("all", [body]) => (LoopKind::Quantifier(Connective::And), None, body),
            ("exists", [body]) => (LoopKind::Quantifier(Connective::Or), None, body),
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
        Ok(CelNode::Loop { kind, over, only_if, body })
    }

    fn function(&self, name: &str, operands: usize) -> Result<CelFunction, ExpressionError> {
        match FUNCTIONS.iter().find(|(known, ..)| *known == name) {
            Some(&(_, wanted, function)) if wanted == operands => Ok(function),
            Some(&(_, 1, _)) => Err(ExpressionError::new(format!("'{name}' works on one value"))),
            Some(_) => {
                Err(ExpressionError::new(format!("'{name}' is written as text.{name}(other)")))
            }
            None => {
                let names: Vec<_> = function_names().chain(MACROS).collect();
                let fallback_help = format!("the functions are {}", names.join(", "));
                Err(self.unknown("function", name, names, fallback_help))
            }
        }
    }

    /// The error for an unknown `name`. Its help is the closest of `known`, or else
    /// `fallback_help`.
    fn unknown<'k>(
        &self,
        what: &str,
        name: &str,
        known: impl IntoIterator<Item = &'k str>,
        fallback_help: String,
    ) -> ExpressionError {
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let span =
            self.source.match_indices(name).map(|(at, _)| at..at + name.len()).find(|span| {
                !self.source[..span.start].ends_with(is_word)
                    && !self.source[span.end..].starts_with(is_word)
            });
        let help = suggest::best(name, known)
            .map_or(fallback_help, |best| format!("did you mean '{best}'?"));
        ExpressionError { message: format!("unknown {what} '{name}'"), help: Some(help), span }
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

fn unsupported(what: &str) -> ExpressionError {
    ExpressionError::new(format!("a rule cannot use {what}, as it only sees JSON"))
}
