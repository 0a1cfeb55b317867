//! Reading a call's JSON in place. Finding a member, an item or a string's contents takes time in
//! proportion to the text, so what a loop would find again and again is remembered.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use super::allowance::{Allowance, Outcome};
use super::number::{MOST_DIGITS, Number};
use super::value::{Fields, List, Text, Value};
use crate::json::{Kind, Members, Node, Parts};

/// A value of up to this many bytes is read anew each time.
const SHORT: usize = 256;
/// Most calls look up no more members than this, and so build no index.
const FIRST_SCANS: usize = 16;
/// The indexes of objects may take this much, and twice the call's size.
const LEAST_INDEX_BYTES: usize = 8 << 20;
/// The index of a list has the place of every so manyth item.
const STRIDE: usize = 16;

/// How the numbers in a text are read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Numbers {
    AsWritten,
    /// One with a fraction or an exponent is the shortest decimal of its nearest double.
    AsDoubles,
}

/// Says why a value of a recorded call cannot be read, if it is not the one that was sent.
pub type Unreadable = fn(Node) -> Option<&'static str>;

/// A value in the call's arguments or context.
#[derive(Debug, Clone, Copy)]
pub struct Given<'a> {
    pub node: Node<'a>,
    pub numbers: Numbers,
}

/// The items or the members that are left, and the address of the text up to which it has read.
#[derive(Clone)]
pub struct Cursor<T> {
    rest: T,
    at: usize,
}

impl<'a> Cursor<Parts<'a>> {
    pub fn items(list: Node<'a>) -> Self {
        Self { rest: list.items(), at: start_of(list) }
    }
}

impl<'a> Cursor<Members<'a>> {
    pub fn members(object: Node<'a>) -> Self {
        Self { rest: object.members(), at: start_of(object) }
    }
}

type SortedMembers<'a> = Vec<(Cow<'a, str>, Node<'a>)>;

/// Its tables go by the address of a value's text, and only hold values longer than [`SHORT`].
pub struct Reader<'a> {
    pub allowance: &'a Allowance,
    pub unreadable: Option<Unreadable>,
    strings: RefCell<HashMap<*const u8, Text<'a>>>,
    lists: RefCell<HashMap<*const u8, Vec<Cursor<Parts<'a>>>>>,
    objects: RefCell<HashMap<*const u8, SortedMembers<'a>>>,
    index_room: Cell<usize>,
    scans: Cell<usize>,
}

impl<'a> Reader<'a> {
    pub fn new(allowance: &'a Allowance, call_bytes: usize) -> Self {
        Self {
            allowance,
            unreadable: None,
            strings: RefCell::default(),
            lists: RefCell::default(),
            objects: RefCell::default(),
            index_room: Cell::new(call_bytes.saturating_mul(2).saturating_add(LEAST_INDEX_BYTES)),
            scans: Cell::new(0),
        }
    }

    pub fn value(&self, given: Given<'a>) -> Outcome<Value<'a>> {
        if let Some(cause) = self.unreadable.and_then(|unreadable| unreadable(given.node)) {
            return Err(cause.to_owned());
        }
        Ok(match given.node.kind() {
            Kind::Null => Value::Null,
            Kind::Bool => Value::Bool(given.node.as_bool() == Some(true)),
            Kind::Number => Value::Number(self.number(given)?),
            Kind::String => Value::Text(self.string(given.node)?),
            Kind::Array => Value::List(List::Given(given)),
            Kind::Object => Value::Map(Fields::Given(given)),
        })
    }

    fn number(&self, given: Given) -> Outcome<Number> {
        let digits = given.node.text();
        let number = match given.numbers {
            Numbers::AsWritten => Number::parse(digits),
            Numbers::AsDoubles => Number::parse_as_double(digits),
        };
        let number = number.ok_or_else(|| format!("a number has over {MOST_DIGITS} digits"))?;
        self.allowance.compute(&number).map(|()| number)
    }

    fn string(&self, node: Node<'a>) -> Outcome<Text<'a>> {
        let decode =
            || Text::of(node.as_str().ok_or("a string is not valid Unicode")?, self.allowance);
        if node.text().len() <= SHORT {
            return decode();
        }
        if let Some(known) = self.strings.borrow().get(&node.text().as_ptr()) {
            return Ok(known.clone());
        }
        let text = decode()?;
        self.strings.borrow_mut().insert(node.text().as_ptr(), text.clone());
        Ok(text)
    }

    /// The next item, paid for with the spaces and the digits on the way to it.
    pub fn next_item(&self, items: &mut Cursor<Parts<'a>>) -> Outcome<Option<Node<'a>>> {
        items.rest.next().map(|item| self.pay_up_to(item, &mut items.at).map(|()| item)).transpose()
    }

    /// The next member's key, likewise.
    pub fn next_key(&self, members: &mut Cursor<Members<'a>>) -> Outcome<Option<Text<'a>>> {
        let Some((key, value)) = members.rest.next() else { return Ok(None) };
        self.pay_up_to(value, &mut members.at)?;
        Text::of(key, self.allowance).map(Some)
    }

    fn pay_up_to(&self, node: Node, at: &mut usize) -> Outcome<()> {
        let (start, end) = (start_of(node), start_of(node) + node.text().len());
        let scanned_to = if node.kind() == Kind::Number { end } else { start };
        self.allowance.read_bytes(scanned_to.saturating_sub(std::mem::replace(at, end)))
    }

    pub fn item(&self, list: Node<'a>, index: usize) -> Outcome<Option<Node<'a>>> {
        if index >= list.len() {
            return Ok(None);
        }
        let (mut items, skipped) = if list.text().len() <= SHORT || index < STRIDE {
            (Cursor::items(list), index)
        } else {
            let mut lists = self.lists.borrow_mut();
            let places = lists.entry(list.text().as_ptr()).or_insert_with(|| places_in(list));
            let Some(place) = places.get(index / STRIDE) else { return Ok(None) };
            (place.clone(), index % STRIDE)
        };
        for _ in 0..skipped {
            self.next_item(&mut items)?;
        }
        self.next_item(&mut items)
    }

    pub fn member(&self, object: Node<'a>, key: &str) -> Outcome<Option<Node<'a>>> {
        if object.text().len() <= SHORT || self.scans.replace(self.scans.get() + 1) < FIRST_SCANS {
            return Ok(object.get(key));
        }
        let (mut objects, address) = (self.objects.borrow_mut(), object.text().as_ptr());
        if !objects.contains_key(&address) {
            let bytes = (object.len() + 2) * size_of::<(Cow<str>, Node)>();
            let Some(room) = self.index_room.get().checked_sub(bytes) else {
                self.allowance.spend(object.len() / 4)?;
                self.allowance.read(object.text())?;
                return Ok(object.get(key));
            };
            self.index_room.set(room);
        }
        let members = objects.entry(address).or_insert_with(|| sorted_members(object));
        let found = members.binary_search_by(|(name, _)| name.as_ref().cmp(key));
        Ok(found.ok().map(|at| members[at].1))
    }
}

fn start_of(node: Node) -> usize {
    node.text().as_ptr().addr()
}

fn places_in(list: Node<'_>) -> Vec<Cursor<Parts<'_>>> {
    let mut items = Cursor::items(list);
    let mut next_place = || {
        let place = items.clone();
        items.at = items.rest.nth(STRIDE - 1).map_or(0, |last| start_of(last) + last.text().len());
        place
    };
    (0..list.len().div_ceil(STRIDE)).map(|_| next_place()).collect()
}

fn sorted_members(object: Node<'_>) -> SortedMembers<'_> {
    let mut members = Vec::with_capacity(object.len());
    members.extend(object.members());
    members.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
    members
}
