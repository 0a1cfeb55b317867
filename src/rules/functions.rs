//! The operators and functions of conditions.

use std::cmp::Ordering;

use num_rational::BigRational;

use super::allowance::Allowance;
use super::failure::{EvalError, EvalResult};
use super::input::InputReader;
use super::number::ExactNumber;
use super::pattern::Re2Pattern;
use super::text::CelText;
use super::value::CelValue;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CelFunction {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Negate,
    Not,
    In,
    Index,
    Size,
    Contains,
    StartsWith,
    EndsWith,
    Matches,
    LowerAscii,
    UpperAscii,
    Trim,
    Split,
    Int,
    Double,
    String,
    Type,
    Dyn,
}

/// Each function's name as the parser gives it, and its number of operands, with the receiver.
pub const FUNCTIONS: &[(&str, usize, CelFunction)] = &[
    ("_==_", 2, CelFunction::Equal),
    ("_!=_", 2, CelFunction::NotEqual),
    ("_<_", 2, CelFunction::Less),
    ("_<=_", 2, CelFunction::LessOrEqual),
    ("_>_", 2, CelFunction::Greater),
    ("_>=_", 2, CelFunction::GreaterOrEqual),
    ("_+_", 2, CelFunction::Add),
    ("_-_", 2, CelFunction::Subtract),
    ("_*_", 2, CelFunction::Multiply),
    ("_/_", 2, CelFunction::Divide),
    ("_%_", 2, CelFunction::Remainder),
    ("-_", 1, CelFunction::Negate),
    ("!_", 1, CelFunction::Not),
    ("@in", 2, CelFunction::In),
    ("_[_]", 2, CelFunction::Index),
    ("size", 1, CelFunction::Size),
    ("contains", 2, CelFunction::Contains),
    ("startsWith", 2, CelFunction::StartsWith),
    ("endsWith", 2, CelFunction::EndsWith),
    ("matches", 2, CelFunction::Matches),
    ("lowerAscii", 1, CelFunction::LowerAscii),
    ("upperAscii", 1, CelFunction::UpperAscii),
    ("trim", 1, CelFunction::Trim),
    ("split", 2, CelFunction::Split),
    ("int", 1, CelFunction::Int),
    ("double", 1, CelFunction::Double),
    ("string", 1, CelFunction::String),
    ("type", 1, CelFunction::Type),
    ("dyn", 1, CelFunction::Dyn),
];

/// The functions that are called by a name, which leaves out the operators.
pub fn function_names() -> impl Iterator<Item = &'static str> {
    FUNCTIONS.iter().map(|(name, ..)| *name).filter(|name| name.starts_with(char::is_alphabetic))
}

impl CelFunction {
    pub fn apply<'a>(
        self,
        operands: &[CelValue<'a>],
        reader: &InputReader<'a>,
    ) -> EvalResult<CelValue<'a>> {
        use CelValue::{Bool, List, Map, Text};
        let allowance = reader.allowance;
        let computed =
            |bytes, make: &dyn Fn() -> String| CelText::computed(bytes, allowance, make).map(Text);
        let owned = |text: String| CelText::of(text.into(), allowance).map(Text);
        for operand in operands {
            match operand {
                Text(text) if self.reads_all_text() => allowance.spend_on_text(text)?,
                CelValue::Number(number) => allowance.spend_on_number(number)?,
                _ => {}
            }
        }
        Ok(match (self, operands) {
            (Self::Equal, [a, b]) => Bool(a.equals(b, reader)?),
            (Self::NotEqual, [a, b]) => Bool(!a.equals(b, reader)?),
            (Self::Less, _) => Bool(self.order(operands)?.is_lt()),
            (Self::LessOrEqual, _) => Bool(self.order(operands)?.is_le()),
            (Self::Greater, _) => Bool(self.order(operands)?.is_gt()),
            (Self::GreaterOrEqual, _) => Bool(self.order(operands)?.is_ge()),
            (Self::Not, [Bool(value)]) => Bool(!value),
            (Self::Dyn, [value]) => value.clone(),
            (Self::Type, [value]) => CelValue::Type(type_of(value)),
            (Self::In, [item, List(items)]) => Bool(items.contains(item, reader)?),
            (Self::In, [key, Map(fields)]) => Bool(fields.get(key, reader)?.is_some()),
            (Self::Index, [List(items), CelValue::Number(index)]) => {
                let index = index.as_index().ok_or("an index is not a whole number from 0")?;
                items.at(index, reader)?
            }
            (Self::Index, [Map(fields), key]) => {
                fields.get(key, reader)?.ok_or("a key in [ ] is missing from its map")?
            }
            (Self::Size, [Text(text)]) => count(text.chars().count()),
            (Self::Size, [List(items)]) => count(items.len()),
            (Self::Size, [Map(fields)]) => count(fields.len()),
            (Self::Add, [List(a), List(b)]) => {
                CelValue::list(a.items(reader).chain(b.items(reader)), allowance)?
            }
            (Self::Add, [Text(a), Text(b)]) => {
                computed(a.len() + b.len(), &|| [&**a, &**b].concat())?
            }
            (Self::Contains, [Text(text), Text(part)]) => Bool(text.contains(&**part)),
            (Self::StartsWith, [Text(text), Text(part)]) => Bool(text.starts_with(&**part)),
            (Self::EndsWith, [Text(text), Text(part)]) => Bool(text.ends_with(&**part)),
            (Self::Matches, [text, Text(source)]) => {
                search(text, &Re2Pattern::computed(source, allowance)?, allowance)?
            }
            (Self::LowerAscii, [Text(text)]) => {
                computed(text.len(), &|| text.to_ascii_lowercase())?
            }
            (Self::UpperAscii, [Text(text)]) => {
                computed(text.len(), &|| text.to_ascii_uppercase())?
            }
            (Self::Trim, [Text(text)]) => Text(text.part(text.trim(), allowance)?),
            (Self::Split, [Text(text), Text(separator)]) => split(text, separator, allowance)?,
            (Self::Int | Self::Double, [Text(text)]) => {
                let number = ExactNumber::parse(text).ok_or("a string does not hold a number")?;
                self.apply(&[CelValue::Number(number)], reader)?
            }
            (Self::Double, [same @ CelValue::Number(_)]) | (Self::String, [same @ Text(_)]) => {
                same.clone()
            }
            (Self::String, [Bool(value)]) => owned(value.to_string())?,
            (Self::String, [CelValue::Number(number)]) => {
                owned(number.to_decimal().ok_or("a fraction has no end as a decimal")?)?
            }
            _ => self.calculate(operands, allowance)?,
        })
    }

    fn calculate<'a>(
        self,
        operands: &[CelValue<'a>],
        allowance: &Allowance,
    ) -> EvalResult<CelValue<'a>> {
        use CelValue::Number as N;
        allowance.spend(8)?;
        let exact: BigRational = match (self, operands) {
            (Self::Divide | Self::Remainder, [N(_), N(b)]) if b.is_zero() => {
                return Err("it divides by zero".into());
            }
            (Self::Add, [N(a), N(b)]) => a.exact() + b.exact(),
            (Self::Subtract, [N(a), N(b)]) => a.exact() - b.exact(),
            (Self::Multiply, [N(a), N(b)]) => a.exact() * b.exact(),
            (Self::Divide, [N(a), N(b)]) => a.exact() / b.exact(),
            (Self::Remainder, [N(a), N(b)]) => a.exact() % b.exact(),
            (Self::Negate, [N(a)]) => -a.exact(),
            (Self::Int, [N(a)]) => a.exact().trunc(),
            _ => return Err(self.mismatch(operands)),
        };
        match ExactNumber::from(exact) {
            number if number.is_too_large() => Err("a result has too many digits".into()),
            number => Ok(N(number)),
        }
    }

    fn order(self, operands: &[CelValue]) -> EvalResult<Ordering> {
        match operands {
            [CelValue::Number(a), CelValue::Number(b)] => Ok(a.cmp(b)),
            [CelValue::Text(a), CelValue::Text(b)] => Ok(str::cmp(a, b)),
            [CelValue::Bool(a), CelValue::Bool(b)] => Ok(a.cmp(b)),
            _ => Err(self.mismatch(operands)),
        }
    }

    /// Whether string operands are paid for in full. The others pay for what they compare.
    fn reads_all_text(self) -> bool {
        !matches!(self, Self::Equal | Self::NotEqual | Self::In | Self::Type)
    }

    fn mismatch(self, operands: &[CelValue]) -> EvalError {
        let name = FUNCTIONS.iter().find(|(.., it)| *it == self).map_or("", |(name, ..)| name);
        let kinds: Vec<_> = operands.iter().map(CelValue::kind).collect();
        format!("'{}' does not work on {}", name.replace(['_', '@'], ""), kinds.join(" and "))
            .into()
    }
}

pub fn search<'a>(
    text: &CelValue,
    pattern: &Re2Pattern,
    allowance: &Allowance,
) -> EvalResult<CelValue<'a>> {
    let CelValue::Text(text) = text else {
        return Err(format!("'matches' does not work on {}", text.kind()).into());
    };
    allowance.spend(text.len() / 4)?;
    Ok(CelValue::Bool(pattern.is_found_in(text)))
}

fn split<'a>(
    text: &CelText<'a>,
    separator: &str,
    allowance: &'a Allowance,
) -> EvalResult<CelValue<'a>> {
    // With an empty separator, Rust gives an empty part at each end, and CEL does not.
    let parts = text.split(separator).filter(|part| !(part.is_empty() && separator.is_empty()));
    let to_value = |part| {
        allowance.spend(4)?;
        text.part(part, allowance).map(CelValue::Text)
    };
    CelValue::list(parts.map(to_value), allowance)
}

fn count<'a>(size: usize) -> CelValue<'a> {
    CelValue::Number(ExactNumber::Small(size as i64, 1))
}

pub const TYPES: [&str; 8] =
    ["null_type", "bool", "int", "double", "string", "type", "list", "map"];

fn type_of(value: &CelValue) -> &'static str {
    match value {
        CelValue::Null => "null_type",
        CelValue::Bool(_) => "bool",
        CelValue::Number(number) => number.type_name(),
        CelValue::Text(_) => "string",
        CelValue::Type(_) => "type",
        CelValue::List(_) => "list",
        CelValue::Map(_) => "map",
    }
}
