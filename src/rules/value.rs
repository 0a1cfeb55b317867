//! The values that conditions compute with. A call's arguments are borrowed, never converted, and
//! whatever a condition makes holds its memory in the budget.

use std::borrow::Cow;
use std::ops::Deref;
use std::rc::Rc;

use super::budget::{Budget, Outcome, Reservation};
use super::number::Number;
use super::reader::{Cursor, Given, Reader};
use crate::json::{Members, Parts};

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
    fn collect(parts: impl Iterator<Item = Outcome<T>>, budget: &'a Budget) -> Outcome<Rc<Self>> {
        let (mut contents, mut memory) = (Vec::new(), budget.reserve(OVERHEAD)?);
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
    pub fn list(items: impl Iterator<Item = Outcome<Self>>, budget: &'a Budget) -> Outcome<Self> {
        Ok(Self::List(List::Made(Made::collect(items, budget)?)))
    }

    pub fn map(
        entries: impl Iterator<Item = Outcome<[Self; 2]>>,
        budget: &'a Budget,
    ) -> Outcome<Self> {
        Ok(Self::Map(Fields::Made(Made::collect(entries, budget)?)))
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

    pub fn equals(&self, other: &Self, reader: &Reader<'a>) -> Outcome<bool> {
        let budget = reader.budget;
        budget.spend(1)?;
        Ok(match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Type(a), Self::Type(b)) => a == b,
            (Self::Number(a), Self::Number(b)) => {
                budget.compute(a).and(budget.compute(b))?;
                a == b
            }
            (Self::Text(a), Self::Text(b)) if a.len() == b.len() => {
                budget.read(a)?;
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
    pub fn made(bytes: usize, budget: &'a Budget, make: impl FnOnce() -> String) -> Outcome<Self> {
        let memory = budget.reserve(OVERHEAD + bytes)?;
        Ok(Self::Made(Rc::new(Made { contents: make(), _memory: memory })))
    }

    pub fn of(text: Cow<'a, str>, budget: &'a Budget) -> Outcome<Self> {
        match text {
            Cow::Borrowed(text) => Ok(Self::Borrowed(text)),
            Cow::Owned(text) => Self::made(text.len(), budget, || text),
        }
    }

    /// `part`, which is a slice of this text, as a text of its own.
    pub fn part(&self, part: &str, budget: &'a Budget) -> Outcome<Self> {
        let start = part.as_ptr().addr().wrapping_sub(self.as_ptr().addr());
        if let Self::Borrowed(whole) = self
            && let Some(part) = whole.get(start..).and_then(|rest| rest.get(..part.len()))
        {
            return Ok(Self::Borrowed(part));
        }
        Self::made(part.len(), budget, || part.to_owned())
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
        reader.budget.spend(1)?;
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
                reader.budget.read(key)?;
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
        Some(reader.budget.spend(1).and(next))
    }
}
