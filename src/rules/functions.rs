//! The operators and functions of conditions.

use std::cmp::Ordering;

use num_rational::BigRational;

use super::allowance::{Allowance, Outcome};
use super::number::Number;
use super::pattern::Pattern;
use super::reader::Reader;
use super::value::{self, Value};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Function {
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
pub const FUNCTIONS: &[(&str, usize, Function)] = &[
    ("_==_", 2, Function::Equal),
    ("_!=_", 2, Function::NotEqual),
    ("_<_", 2, Function::Less),
    ("_<=_", 2, Function::LessOrEqual),
    ("_>_", 2, Function::Greater),
    ("_>=_", 2, Function::GreaterOrEqual),
    ("_+_", 2, Function::Add),
    ("_-_", 2, Function::Subtract),
    ("_*_", 2, Function::Multiply),
    ("_/_", 2, Function::Divide),
    ("_%_", 2, Function::Remainder),
    ("-_", 1, Function::Negate),
    ("!_", 1, Function::Not),
    ("@in", 2, Function::In),
    ("_[_]", 2, Function::Index),
    ("size", 1, Function::Size),
    ("contains", 2, Function::Contains),
    ("startsWith", 2, Function::StartsWith),
    ("endsWith", 2, Function::EndsWith),
    ("matches", 2, Function::Matches),
    ("lowerAscii", 1, Function::LowerAscii),
    ("upperAscii", 1, Function::UpperAscii),
    ("trim", 1, Function::Trim),
    ("split", 2, Function::Split),
    ("int", 1, Function::Int),
    ("double", 1, Function::Double),
    ("string", 1, Function::String),
    ("type", 1, Function::Type),
    ("dyn", 1, Function::Dyn),
];

impl Function {
    pub fn apply<'a>(self, operands: &[Value<'a>], reader: &Reader<'a>) -> Outcome<Value<'a>> {
        use Value::{Bool, List, Map, Text};
        let allowance = reader.allowance;
        let made =
            |bytes, make: &dyn Fn() -> String| value::Text::made(bytes, allowance, make).map(Text);
        let owned = |text: String| value::Text::of(text.into(), allowance).map(Text);
        for operand in operands {
            match operand {
                Text(text) if self.reads_all_text() => allowance.read(text)?,
                Value::Number(number) => allowance.compute(number)?,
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
            (Self::Type, [value]) => Value::Type(type_of(value)),
            (Self::In, [item, List(items)]) => {
                let mut tests = items.items(reader).map(|other| other?.equals(item, reader));
                Bool(tests.find(|test| *test != Ok(false)).unwrap_or(Ok(false))?)
            }
            (Self::In, [key, Map(fields)]) => Bool(fields.get(key, reader)?.is_some()),
            (Self::Index, [List(items), Value::Number(index)]) => items
                .at(index.as_index().ok_or("an index is not a whole number from 0")?, reader)?,
            (Self::Index, [Map(fields), key]) => {
                fields.get(key, reader)?.ok_or("a key in [ ] is missing from its map")?
            }
            (Self::Size, [Text(text)]) => count(text.chars().count()),
            (Self::Size, [List(items)]) => count(items.len()),
            (Self::Size, [Map(fields)]) => count(fields.len()),
            (Self::Add, [List(a), List(b)]) => {
                Value::list(a.items(reader).chain(b.items(reader)), allowance)?
            }
            (Self::Add, [Text(a), Text(b)]) => made(a.len() + b.len(), &|| [&**a, &**b].concat())?,
            (Self::Contains, [Text(text), Text(part)]) => Bool(text.contains(&**part)),
            (Self::StartsWith, [Text(text), Text(part)]) => Bool(text.starts_with(&**part)),
            (Self::EndsWith, [Text(text), Text(part)]) => Bool(text.ends_with(&**part)),
            (Self::Matches, [text, Text(source)]) => {
                search(text, &Pattern::computed(source, allowance)?, allowance)?
            }
            (Self::LowerAscii, [Text(text)]) => made(text.len(), &|| text.to_ascii_lowercase())?,
            (Self::UpperAscii, [Text(text)]) => made(text.len(), &|| text.to_ascii_uppercase())?,
            (Self::Trim, [Text(text)]) => Text(text.part(text.trim(), allowance)?),
            (Self::Split, [Text(text), Text(separator)]) => {
                let parts =
                    text.split(&**separator).filter(|p| !(p.is_empty() && separator.is_empty()));
                let parts =
                    parts.map(|part| allowance.spend(4).and_then(|()| text.part(part, allowance)));
                Value::list(parts.map(|part| part.map(Text)), allowance)?
            }
            (Self::Int | Self::Double, [Text(text)]) => {
                let number = Number::parse(text).ok_or("a string does not hold a number")?;
                self.apply(&[Value::Number(number)], reader)?
            }
            (Self::Double, [same @ Value::Number(_)]) | (Self::String, [same @ Text(_)]) => {
                same.clone()
            }
            (Self::String, [Bool(value)]) => owned(value.to_string())?,
            (Self::String, [Value::Number(number)]) => {
                owned(number.to_decimal().ok_or("a fraction has no end as a decimal")?)?
            }
            _ => self.calculate(operands, allowance)?,
        })
    }

    fn calculate<'a>(self, operands: &[Value<'a>], allowance: &Allowance) -> Outcome<Value<'a>> {
        use Value::Number as N;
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
        match Number::from(exact) {
            number if number.is_too_large() => Err("a result has too many digits".into()),
            number => Ok(N(number)),
        }
    }

    fn order(self, operands: &[Value]) -> Outcome<Ordering> {
        match operands {
            [Value::Number(a), Value::Number(b)] => Ok(a.cmp(b)),
            [Value::Text(a), Value::Text(b)] => Ok(str::cmp(a, b)),
            [Value::Bool(a), Value::Bool(b)] => Ok(a.cmp(b)),
            _ => Err(self.mismatch(operands)),
        }
    }

    fn reads_all_text(self) -> bool {
        !matches!(self, Self::Equal | Self::NotEqual | Self::In | Self::Type)
    }

    fn mismatch(self, operands: &[Value]) -> String {
        let name = FUNCTIONS.iter().find(|entry| entry.2 == self).map_or("", |entry| entry.0);
        let kinds: Vec<_> = operands.iter().map(Value::kind).collect();
        format!("'{}' does not work on {}", name.replace(['_', '@'], ""), kinds.join(" and "))
    }
}

pub fn search<'a>(text: &Value, pattern: &Pattern, allowance: &Allowance) -> Outcome<Value<'a>> {
    let Value::Text(text) = text else {
        return Err(format!("'matches' does not work on {}", text.kind()));
    };
    allowance.spend(text.len() / 4)?;
    Ok(Value::Bool(pattern.is_found_in(text)))
}

fn count<'a>(size: usize) -> Value<'a> {
    Value::Number(Number::Small(size as i64, 1))
}

pub const TYPES: [&str; 8] =
    ["null_type", "bool", "int", "double", "string", "type", "list", "map"];

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null_type",
        Value::Bool(_) => "bool",
        Value::Number(number) => number.type_name(),
        Value::Text(_) => "string",
        Value::Type(_) => "type",
        Value::List(_) => "list",
        Value::Map(_) => "map",
    }
}
