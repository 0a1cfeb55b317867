//! The values that conditions compute with. A call's arguments are borrowed, never converted, and
//! whatever a condition computes holds its memory in the allowance.

use std::rc::Rc;

use super::allowance::Allowance;
use super::computed::Computed;
use super::failure::EvalResult;
use super::input::{InputNode, InputReader, ScanPosition};
use super::number::ExactNumber;
use super::text::CelText;
use crate::json::{Kind, Members, Parts};
use crate::protocol::Json;

#[derive(Debug, Clone)]
pub enum CelValue<'a> {
    Null,
    Bool(bool),
    Number(ExactNumber),
    Text(CelText<'a>),
    Type(&'static str),
    List(CelList<'a>),
    Map(CelMap<'a>),
}

#[derive(Debug, Clone)]
pub enum CelList<'a> {
    Input(InputNode<'a>),
    Computed(Rc<Computed<'a, Vec<CelValue<'a>>>>),
}

#[derive(Debug, Clone)]
pub enum CelMap<'a> {
    Input(InputNode<'a>),
    Computed(Rc<Computed<'a, Vec<[CelValue<'a>; 2]>>>),
}

impl<'a> CelValue<'a> {
    /// A value of the call's JSON. A list or a map stays in the text, and is read when it is used.
    pub fn read(given: InputNode<'a>, reader: &InputReader<'a>) -> EvalResult<Self> {
        reader.check_readable(given.node)?;
        Ok(match given.node.kind() {
            Kind::Null => Self::Null,
            Kind::Bool => Self::Bool(given.node.as_bool() == Some(true)),
            Kind::Number => Self::Number(reader.number(given)?),
            Kind::String => Self::Text(reader.string(given.node)?),
            Kind::Array => Self::List(CelList::Input(given)),
            Kind::Object => Self::Map(CelMap::Input(given)),
        })
    }

    pub fn list(
        items: impl Iterator<Item = EvalResult<Self>>,
        allowance: &'a Allowance,
    ) -> EvalResult<Self> {
        Ok(Self::List(CelList::Computed(Computed::collect(items, allowance)?)))
    }

    pub fn map(
        entries: impl Iterator<Item = EvalResult<[Self; 2]>>,
        allowance: &'a Allowance,
    ) -> EvalResult<Self> {
        Ok(Self::Map(CelMap::Computed(Computed::collect(entries, allowance)?)))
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

    pub fn truth(&self) -> EvalResult<bool> {
        match self {
            Self::Bool(value) => Ok(*value),
            other => Err(format!("it gives {} where true or false is needed", other.kind()).into()),
        }
    }

    pub fn write_json(&self, out: &mut String, reader: &InputReader<'a>) -> EvalResult<()> {
        let before = out.len();
        match self {
            Self::Null => out.push_str("null"),
            Self::Bool(value) => out.push_str(&value.to_string()),
            Self::Number(number) => {
                reader.allowance.spend_on_number(number)?;
                out.push_str(&number.to_decimal().ok_or("it gives a fraction that never ends")?);
            }
            Self::Text(text) => out.push_str(Json::of(&&**text).text()),
            Self::Type(name) => out.push_str(Json::of(name).text()),
            Self::List(CelList::Input(given)) | Self::Map(CelMap::Input(given)) => {
                out.push_str(given.node.text());
            }
            Self::List(CelList::Computed(list)) => {
                out.push('[');
                for (index, item) in list.contents.iter().enumerate() {
                    if index > 0 {
                        out.push(',');
                    }
                    item.write_json(out, reader)?;
                }
                out.push(']');
            }
            Self::Map(CelMap::Computed(_)) => {
                return Err("it makes a map, where a list would do".into());
            }
        }
        // The reservation is dropped at once: it only tests that the text so far would fit.
        reader.allowance.reserve(out.len())?;
        reader.allowance.spend_on_bytes(out.len() - before)
    }

    pub fn equals(&self, other: &Self, reader: &InputReader<'a>) -> EvalResult<bool> {
        let allowance = reader.allowance;
        allowance.spend(1)?;
        Ok(match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Type(a), Self::Type(b)) => a == b,
            (Self::Number(a), Self::Number(b)) => {
                allowance.spend_on_number(a)?;
                allowance.spend_on_number(b)?;
                a == b
            }
            (Self::Text(a), Self::Text(b)) if a.len() == b.len() => {
                allowance.spend_on_text(a)?;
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

impl<'a> CelList<'a> {
    pub fn len(&self) -> usize {
        match self {
            Self::Input(list) => list.node.len(),
            Self::Computed(list) => list.contents.len(),
        }
    }

    pub fn at(&self, index: usize, reader: &InputReader<'a>) -> EvalResult<CelValue<'a>> {
        reader.allowance.spend(1)?;
        let past_end = "an index is past the end of its list";
        match self {
            Self::Input(list) => {
                let node = reader.item(list.node, index)?.ok_or(past_end)?;
                CelValue::read(InputNode { node, ..*list }, reader)
            }
            Self::Computed(list) => Ok(list.contents.get(index).ok_or(past_end)?.clone()),
        }
    }

    pub fn contains(&self, wanted: &CelValue<'a>, reader: &InputReader<'a>) -> EvalResult<bool> {
        for item in self.items(reader) {
            if item?.equals(wanted, reader)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn items<'r>(&'r self, reader: &'r InputReader<'a>) -> Elements<'r, 'a> {
        let source = match self {
            Self::Input(list) => ElementSource::GivenItems(*list, ScanPosition::items(list.node)),
            Self::Computed(list) => ElementSource::MadeItems(list.contents.iter()),
        };
        Elements { source, reader }
    }
}

impl<'a> CelMap<'a> {
    pub fn len(&self) -> usize {
        match self {
            Self::Input(object) => object.node.len(),
            Self::Computed(map) => map.contents.len(),
        }
    }

    pub fn keys<'r>(&'r self, reader: &'r InputReader<'a>) -> Elements<'r, 'a> {
        let source = match self {
            Self::Input(object) => ElementSource::GivenKeys(ScanPosition::members(object.node)),
            Self::Computed(map) => ElementSource::MadeKeys(map.contents.iter()),
        };
        Elements { source, reader }
    }

    pub fn get(
        &self,
        key: &CelValue<'a>,
        reader: &InputReader<'a>,
    ) -> EvalResult<Option<CelValue<'a>>> {
        match (self, key) {
            (Self::Input(object), CelValue::Text(key)) => {
                reader.allowance.spend_on_text(key)?;
                let Some(node) = reader.member(object.node, key)? else { return Ok(None) };
                CelValue::read(InputNode { node, ..*object }, reader).map(Some)
            }
            (Self::Input(_), _) => Ok(None),
            (Self::Computed(map), _) => {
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

/// An iterator over the items of a list or the keys of a map. Each one costs a step.
pub struct Elements<'r, 'a> {
    source: ElementSource<'r, 'a>,
    reader: &'r InputReader<'a>,
}

enum ElementSource<'r, 'a> {
    GivenItems(InputNode<'a>, ScanPosition<Parts<'a>>),
    GivenKeys(ScanPosition<Members<'a>>),
    MadeItems(std::slice::Iter<'r, CelValue<'a>>),
    MadeKeys(std::slice::Iter<'r, [CelValue<'a>; 2]>),
}

impl<'a> Iterator for Elements<'_, 'a> {
    type Item = EvalResult<CelValue<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        let reader = self.reader;
        let next = match &mut self.source {
            ElementSource::GivenItems(list, items) => {
                let node = reader.next_item(items).transpose()?;
                node.and_then(|node| CelValue::read(InputNode { node, ..*list }, reader))
            }
            ElementSource::GivenKeys(members) => {
                reader.next_key(members).transpose()?.map(CelValue::Text)
            }
            ElementSource::MadeItems(items) => Ok(items.next()?.clone()),
            ElementSource::MadeKeys(entries) => Ok(entries.next()?[0].clone()),
        };
        Some(reader.allowance.spend(1).and(next))
    }
}
