//! Reading a call's JSON in place. Finding a member, an item or a string's contents takes time in
//! proportion to the text, so what a loop would find again and again is remembered.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use super::allowance::Allowance;
use super::failure::{EvalError, EvalResult, Gap};
use super::number::{ExactNumber, MOST_DIGITS};
use super::text::CelText;
use crate::json::{Kind, Members, Node, Parts};

/// A value of up to this many bytes is read anew each time.
const SHORT_BYTES: usize = 256;
/// This many lookups of members scan the text. Most calls need no more, and so build no index.
const FIRST_SCANS: usize = 16;
/// The indexes of objects may take this much, and twice the call's size.
const BASE_INDEX_BYTES: usize = 8 << 20;
/// The index of a list keeps the position of one item in this many.
const STRIDE: usize = 16;

/// How the numbers in a text are read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NumberMode {
    AsWritten,
    /// A number with a fraction or an exponent is the shortest decimal of its nearest double.
    AsDoubles,
}

/// For a recorded call: says why a value cannot be read, if the ledger has masked or cut it.
pub type Unreadable = fn(Node) -> Option<Gap>;

/// A value in the JSON of one of the variables, such as `args`.
#[derive(Debug, Clone, Copy)]
pub struct InputNode<'a> {
    pub node: Node<'a>,
    pub numbers: NumberMode,
}

impl<'a> InputNode<'a> {
    pub fn as_written(node: Node<'a>) -> Self {
        Self { node, numbers: NumberMode::AsWritten }
    }
}

/// How far a list or an object has been read.
#[derive(Clone)]
pub struct ScanPosition<T> {
    /// The items or the members that are left.
    rest: T,
    /// The address in the text up to which the reading has been paid for.
    at: usize,
}

impl<'a> ScanPosition<Parts<'a>> {
    pub fn items(list: Node<'a>) -> Self {
        Self { rest: list.items(), at: start_of(list) }
    }
}

impl<'a> ScanPosition<Members<'a>> {
    pub fn members(object: Node<'a>) -> Self {
        Self { rest: object.members(), at: start_of(object) }
    }
}

type SortedMembers<'a> = Vec<(Cow<'a, str>, Node<'a>)>;

/// Reads one call's JSON, and pays for that from the allowance. Its three caches are keyed by the
/// address of a value's text, and only hold values longer than [`SHORT_BYTES`].
pub struct InputReader<'a> {
    pub allowance: &'a Allowance,
    unreadable: Option<Unreadable>,
    strings: RefCell<HashMap<*const u8, CelText<'a>>>,
    lists: RefCell<HashMap<*const u8, Vec<ScanPosition<Parts<'a>>>>>,
    objects: RefCell<HashMap<*const u8, SortedMembers<'a>>>,
    index_bytes_left: Cell<usize>,
    scans: Cell<usize>,
}

impl<'a> InputReader<'a> {
    pub fn new(
        allowance: &'a Allowance,
        call_bytes: usize,
        unreadable: Option<Unreadable>,
    ) -> Self {
        Self {
            allowance,
            unreadable,
            strings: RefCell::default(),
            lists: RefCell::default(),
            objects: RefCell::default(),
            index_bytes_left: Cell::new(
                call_bytes.saturating_mul(2).saturating_add(BASE_INDEX_BYTES),
            ),
            scans: Cell::new(0),
        }
    }

    pub fn check_readable(&self, node: Node) -> EvalResult<()> {
        match self.unreadable.and_then(|unreadable| unreadable(node)) {
            Some(gap) => Err(EvalError::Gap(gap)),
            None => Ok(()),
        }
    }

    pub fn number(&self, given: InputNode) -> EvalResult<ExactNumber> {
        let digits = given.node.text();
        let number = match given.numbers {
            NumberMode::AsWritten => ExactNumber::parse(digits),
            NumberMode::AsDoubles => ExactNumber::parse_as_double(digits),
        };
        let number = number.ok_or_else(|| format!("a number has over {MOST_DIGITS} digits"))?;
        self.allowance.spend_on_number(&number)?;
        Ok(number)
    }

    pub fn string(&self, node: Node<'a>) -> EvalResult<CelText<'a>> {
        let decode =
            || CelText::of(node.as_str().ok_or("a string is not valid Unicode")?, self.allowance);
        if node.text().len() <= SHORT_BYTES {
            return decode();
        }
        if let Some(known) = self.strings.borrow().get(&node.text().as_ptr()) {
            return Ok(known.clone());
        }
        let text = decode()?;
        self.strings.borrow_mut().insert(node.text().as_ptr(), text.clone());
        Ok(text)
    }

    /// The next item of a list. The text that is scanned to find it is paid for.
    pub fn next_item(&self, items: &mut ScanPosition<Parts<'a>>) -> EvalResult<Option<Node<'a>>> {
        let Some(item) = items.rest.next() else { return Ok(None) };
        self.pay_up_to(item, &mut items.at)?;
        Ok(Some(item))
    }

    /// The next key of an object. The text that is scanned to find it is paid for.
    pub fn next_key(
        &self,
        members: &mut ScanPosition<Members<'a>>,
    ) -> EvalResult<Option<CelText<'a>>> {
        let Some((key, value)) = members.rest.next() else { return Ok(None) };
        self.pay_up_to(value, &mut members.at)?;
        CelText::of(key, self.allowance).map(Some)
    }

    /// Pays for the text between `at` and `node`, and moves `at` past the node. Of the nodes
    /// themselves, only a number has to be scanned to find its end.
    fn pay_up_to(&self, node: Node, at: &mut usize) -> EvalResult<()> {
        let (start, end) = (start_of(node), start_of(node) + node.text().len());
        let scanned_to = if node.kind() == Kind::Number { end } else { start };
        let scanned = scanned_to.saturating_sub(*at);
        *at = end;
        self.allowance.spend_on_bytes(scanned)
    }

    pub fn item(&self, list: Node<'a>, index: usize) -> EvalResult<Option<Node<'a>>> {
        if index >= list.len() {
            return Ok(None);
        }
        let (mut items, skipped) = if list.text().len() <= SHORT_BYTES || index < STRIDE {
            (ScanPosition::items(list), index)
        } else {
            let mut lists = self.lists.borrow_mut();
            let positions = lists.entry(list.text().as_ptr()).or_insert_with(|| positions_in(list));
            let Some(position) = positions.get(index / STRIDE) else { return Ok(None) };
            (position.clone(), index % STRIDE)
        };
        for _ in 0..skipped {
            self.next_item(&mut items)?;
        }
        self.next_item(&mut items)
    }

    pub fn member(&self, object: Node<'a>, key: &str) -> EvalResult<Option<Node<'a>>> {
        if object.text().len() <= SHORT_BYTES {
            return Ok(object.get(key));
        }
        if self.scans.get() < FIRST_SCANS {
            self.scans.set(self.scans.get() + 1);
            return Ok(object.get(key));
        }
        let (mut objects, address) = (self.objects.borrow_mut(), object.text().as_ptr());
        if !objects.contains_key(&address) {
            let bytes = (object.len() + 2) * size_of::<(Cow<str>, Node)>();
            let Some(left) = self.index_bytes_left.get().checked_sub(bytes) else {
                // Without memory for an index, each lookup scans the object and pays for that.
                self.allowance.spend(object.len() / 4)?;
                self.allowance.spend_on_text(object.text())?;
                return Ok(object.get(key));
            };
            self.index_bytes_left.set(left);
        }
        let members = objects.entry(address).or_insert_with(|| sorted_members(object));
        let found = members.binary_search_by(|(name, _)| name.as_ref().cmp(key));
        Ok(found.ok().map(|at| members[at].1))
    }
}

fn start_of(node: Node) -> usize {
    node.text().as_ptr().addr()
}

/// The index of a list: the position before every [`STRIDE`]th item.
fn positions_in(list: Node<'_>) -> Vec<ScanPosition<Parts<'_>>> {
    let count = list.len().div_ceil(STRIDE);
    let mut positions = Vec::with_capacity(count);
    let mut items = ScanPosition::items(list);
    for _ in 0..count {
        positions.push(items.clone());
        items.at = items.rest.nth(STRIDE - 1).map_or(0, |last| start_of(last) + last.text().len());
    }
    positions
}

fn sorted_members(object: Node<'_>) -> SortedMembers<'_> {
    let mut members = Vec::with_capacity(object.len());
    members.extend(object.members());
    members.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
    members
}
