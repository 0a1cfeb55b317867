//! The values that conditions compute with. A call's arguments are borrowed, never converted, and
//! whatever a condition makes holds its memory in the allowance.

use std::borrow::Cow;
use std::ops::Deref;
use std::rc::Rc;

use super::allowance::{Allowance, Outcome, Reservation};
use super::number::Number;
use super::reader::{Cursor, Given, Reader};
use crate::json::{Members, Parts};
use crate::protocol::Json;

/// What a made value takes besides its contents: its header, and the allocator's share.
const OVERHEAD: usize = 80;

#[derive(Debug, Clone)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Number(Number),
    Text(Text<'a>),
    Type(&'static str),
    List(List<'a>),
    Map(Fields<'a>),
}

#[derive(Debug, Clone)]
pub enum Text<'a> {
    Borrowed(&'a str),
    Made(Rc<Made<'a, String>>),
}

#[derive(Debug, Clone)]
pub enum List<'a> {
    Given(Given<'a>),
    Made(Rc<Made<'a, Vec<Value<'a>>>>),
}

#[derive(Debug, Clone)]
pub enum Fields<'a> {
    Given(Given<'a>),
    Made(Rc<Made<'a, Vec<[Value<'a>; 2]>>>),
}

#[derive(Debug)]
pub struct Made<'a, T> {
    contents: T,
    _memory: Reservation<'a>,
}

impl<'a, T> Made<'a, Vec<T>> {
    fn collect(
        parts: impl Iterator<Item = Outcome<T>>,
        allowance: &'a Allowance,
    ) -> Outcome<Rc<Self>> {
        let (mut contents, mut memory) = (Vec::new(), allowance.reserve(OVERHEAD)?);
        for part in parts {
            if contents.len() == contents.capacity() {
                let more = 2 + contents.len() / 2;
                memory.grow(more * size_of::<T>())?;
                contents.reserve_exact(more);
            }
            contents.push(part?);
        }
        Ok(Rc::new(Self { contents, _memory: memory }))
    }
}

impl<'a> Value<'a> {
    pub fn list(
        items: impl Iterator<Item = Outcome<Self>>,
        allowance: &'a Allowance,
    ) -> Outcome<Self> {
        Ok(Self::List(List::Made(Made::collect(items, allowance)?)))
    }

    pub fn map(
        entries: impl Iterator<Item = Outcome<[Self; 2]>>,
        allowance: &'a Allowance,
    ) -> Outcome<Self> {
        Ok(Self::Map(Fields::Made(Made::collect(entries, allowance)?)))
    }

    /// The kind of value, as a message names it.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "a boolean",
            Self::Number(_) => "a number",
            Self::Text(_) => "a string",
            Self::Type(_) => "a type",
            Self::List(_) => "a list",
            Self::Map(_) => "a map",
        }
    }

    pub fn truth(&self) -> Outcome<bool> {
        match self {
            Self::Bool(value) => Ok(*value),
            other => Err(format!("it gives {} where true or false is needed", other.kind())),
        }
    }

    pub fn write_json(&self, out: &mut String, reader: &Reader<'a>) -> Outcome<()> {
        let before = out.len();
        match self {
            Self::Null => out.push_str("null"),
            Self::Bool(value) => out.push_str(&value.to_string()),
            Self::Number(number) => {
                reader.allowance.compute(number)?;
                out.push_str(&number.to_decimal().ok_or("it gives a fraction that never ends")?);
            }
            Self::Text(text) => out.push_str(Json::of(&&**text).text()),
            Self::Type(name) => out.push_str(Json::of(name).text()),
            Self::List(List::Given(given)) | Self::Map(Fields::Given(given)) => {
                out.push_str(given.node.text());
            }
            Self::List(List::Made(list)) => {
                out.push('[');
                for (index, item) in list.contents.iter().enumerate() {
                    out.extend((index > 0).then_some(','));
                    item.write_json(out, reader)?;
                }
                out.push(']');
            }
            Self::Map(Fields::Made(_)) => {
                return Err("it makes a map, where a list would do".into());
            }
        }
        reader.allowance.reserve(out.len())?;
        reader.allowance.read_bytes(out.len() - before)
    }

    pub fn equals(&self, other: &Self, reader: &Reader<'a>) -> Outcome<bool> {
        let allowance = reader.allowance;
        allowance.spend(1)?;
        Ok(match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Type(a), Self::Type(b)) => a == b,
            (Self::Number(a), Self::Number(b)) => {
                allowance.compute(a).and(allowance.compute(b))?;
                a == b
            }
            (Self::Text(a), Self::Text(b)) if a.len() == b.len() => {
                allowance.read(a)?;
                **a == **b
            }
            (Self::List(a), Self::List(b)) if a.len() == b.len() => {
                for (a, b) in a.items(reader).zip(b.items(reader)) {
                    if !a?.equals(&b?, reader)? {
                        return Ok(false);
                    }
                }
                true
            }
            (Self::Map(a), Self::Map(b)) if a.len() == b.len() => {
                for key in a.keys(reader) {
                    let key = key?;
                    match (a.get(&key, reader)?, b.get(&key, reader)?) {
                        (Some(a), Some(b)) if a.equals(&b, reader)? => {}
                        _ => return Ok(false),
                    }
                }
                true
            }
            _ => false,
        })
    }
}

impl<'a> Text<'a> {
    /// Makes a text of `bytes`, if there is room for it.
    pub fn made(
        bytes: usize,
        allowance: &'a Allowance,
        make: impl FnOnce() -> String,
    ) -> Outcome<Self> {
        let memory = allowance.reserve(OVERHEAD + bytes)?;
        Ok(Self::Made(Rc::new(Made { contents: make(), _memory: memory })))
    }

    pub fn of(text: Cow<'a, str>, allowance: &'a Allowance) -> Outcome<Self> {
        match text {
            Cow::Borrowed(text) => Ok(Self::Borrowed(text)),
            Cow::Owned(text) => Self::made(text.len(), allowance, || text),
        }
    }

    /// `part`, which is a slice of this text, as a text of its own.
    pub fn part(&self, part: &str, allowance: &'a Allowance) -> Outcome<Self> {
        let start = part.as_ptr().addr().wrapping_sub(self.as_ptr().addr());
        if let Self::Borrowed(whole) = self
            && let Some(part) = whole.get(start..).and_then(|rest| rest.get(..part.len()))
        {
            return Ok(Self::Borrowed(part));
        }
        Self::made(part.len(), allowance, || part.to_owned())
    }
}

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            Self::Borrowed(text) => text,
            Self::Made(text) => &text.contents,
        }
    }
}

impl<'a> List<'a> {
    pub fn len(&self) -> usize {
        match self {
            Self::Given(list) => list.node.len(),
            Self::Made(list) => list.contents.len(),
        }
    }

    pub fn at(&self, index: usize, reader: &Reader<'a>) -> Outcome<Value<'a>> {
        reader.allowance.spend(1)?;
        let item = match self {
            Self::Given(list) => {
                reader.item(list.node, index)?.map(|node| reader.value(Given { node, ..*list }))
            }
            Self::Made(list) => list.contents.get(index).cloned().map(Ok),
        };
        item.unwrap_or_else(|| Err("an index is past the end of its list".into()))
    }

    pub fn items<'r>(&'r self, reader: &'r Reader<'a>) -> Walk<'r, 'a> {
        let rest = match self {
            Self::Given(list) => Rest::GivenItems(*list, Cursor::items(list.node)),
            Self::Made(list) => Rest::MadeItems(list.contents.iter()),
        };
        Walk { rest, reader }
    }
}

impl<'a> Fields<'a> {
    pub fn len(&self) -> usize {
        match self {
            Self::Given(object) => object.node.len(),
            Self::Made(map) => map.contents.len(),
        }
    }

    pub fn keys<'r>(&'r self, reader: &'r Reader<'a>) -> Walk<'r, 'a> {
        let rest = match self {
            Self::Given(object) => Rest::GivenKeys(Cursor::members(object.node)),
            Self::Made(map) => Rest::MadeKeys(map.contents.iter()),
        };
        Walk { rest, reader }
    }

    pub fn get(&self, key: &Value<'a>, reader: &Reader<'a>) -> Outcome<Option<Value<'a>>> {
        match (self, key) {
            (Self::Given(object), Value::Text(key)) => {
                reader.allowance.read(key)?;
                let member = reader.member(object.node, key)?;
                member.map(|node| reader.value(Given { node, ..*object })).transpose()
            }
            (Self::Given(_), _) => Ok(None),
            (Self::Made(map), _) => {
                for [name, value] in &map.contents {
                    if name.equals(key, reader)? {
                        return Ok(Some(value.clone()));
                    }
                }
                Ok(None)
            }
        }
    }
}

/// The items of a list or the keys of a map, at a step each.
pub struct Walk<'r, 'a> {
    rest: Rest<'r, 'a>,
    reader: &'r Reader<'a>,
}

enum Rest<'r, 'a> {
    GivenItems(Given<'a>, Cursor<Parts<'a>>),
    GivenKeys(Cursor<Members<'a>>),
    MadeItems(std::slice::Iter<'r, Value<'a>>),
    MadeKeys(std::slice::Iter<'r, [Value<'a>; 2]>),
}

impl<'a> Iterator for Walk<'_, 'a> {
    type Item = Outcome<Value<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        let reader = self.reader;
        let next = match &mut self.rest {
            Rest::GivenItems(list, items) => {
                let node = reader.next_item(items).transpose()?;
                node.and_then(|node| reader.value(Given { node, ..*list }))
            }
            Rest::GivenKeys(members) => reader.next_key(members).transpose()?.map(Value::Text),
            Rest::MadeItems(items) => Ok(items.next()?.clone()),
            Rest::MadeKeys(entries) => Ok(entries.next()?[0].clone()),
        };
        Some(reader.allowance.spend(1).and(next))
    }
}
