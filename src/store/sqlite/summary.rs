//! Summaries, which let a search skip most of the ledger.
//!
//! An index would cost every commit another page. A summary is made afterwards instead, on another
//! thread, for a block of entries at a time. A summary may say that its block could match when it
//! does not, but never the reverse. How a summary is made is part of the format.

use std::ops::RangeInclusive;

use rusqlite::{Connection, OptionalExtension, params};
use sha2::{Digest, Sha256};

use super::error::SqliteError;
use super::ids::{BLOCK, entries_of, ids_within};
use crate::store::model::chain::PLACE_BITS;
use crate::store::model::clock::Micros;
use crate::store::model::event::outcome;
use crate::store::model::filter::Filter;

/// The size of the Bloom filter, which fits one page together with the rest of its row.
const LABEL_BYTES: usize = 3584;

/// An invocation is found by this many characters from the end of its id.
const ID_END: usize = 8;

/// With more open entries than this, reading the whole block is quicker than picking them out.
const MOST_PICKED_ENTRIES: usize = 64;

/// What a value in the Bloom filter is. The byte is hashed with the value.
#[derive(Clone, Copy)]
#[repr(u8)]
enum BloomTag {
    Tool = b't',
    Run = b'r',
    CallId = b'c',
    InvocationEnd = b'i',
    Outcome = b'o',
}

pub struct BlockSummary {
    block: i64,
    /// When the block's first and last calls were received.
    earliest: Micros,
    latest: Micros,
    /// The range of the block's invocation ids.
    least_id: Vec<u8>,
    greatest_id: Vec<u8>,
    /// A bit for each entry whose outcome could still change, and so is not among the labels.
    unsettled: [u8; BLOCK as usize / 8],
    /// A Bloom filter.
    labels: [u8; LABEL_BYTES],
}

impl BlockSummary {
    pub fn load(sql: &Connection, block: i64) -> Result<Option<Self>, SqliteError> {
        let mut find = sql.prepare_cached("SELECT * FROM summaries WHERE block = ?")?;
        let found = find.query_row([block], |row| {
            Ok(Self {
                block,
                earliest: row.get(1)?,
                latest: row.get(2)?,
                least_id: row.get(3)?,
                greatest_id: row.get(4)?,
                unsettled: row.get(5)?,
                labels: row.get(6)?,
            })
        });
        Ok(found.optional()?)
    }

    /// The entries that may match, in rising order.
    pub fn narrow(&self, filter: &Filter) -> Vec<RangeInclusive<i64>> {
        if !self.may_have_call(filter) {
            return Vec::new();
        }
        let all = entries_of(self.block);
        if self.may_have(BloomTag::Outcome, &filter.outcome) {
            return vec![all];
        }
        // No final outcome in the block matches, so only the entries that are still open can.
        let open = all.clone().filter(|&entry| self.is_unsettled(entry));
        let picked: Vec<_> =
            open.take(MOST_PICKED_ENTRIES + 1).map(|entry| entry..=entry).collect();
        if picked.len() > MOST_PICKED_ENTRIES { vec![all] } else { picked }
    }

    /// Whether the block may have a call that the filter matches, whatever the call's outcome.
    fn may_have_call(&self, filter: &Filter) -> bool {
        let has_id = |id: &String| self.has(BloomTag::InvocationEnd, end_of(id.as_bytes()));
        let has_part = |part: &String| {
            self.may_have_id_starting_with(part.as_bytes()) || part.len() < ID_END || has_id(part)
        };
        // A call that was given no id of its own has its invocation's.
        let has_call_id = |id: &String| self.has(BloomTag::CallId, id.as_bytes()) || has_id(id);
        self.may_have(BloomTag::Tool, &filter.tool)
            && self.may_have(BloomTag::Run, &filter.run_id)
            && filter.call_id.as_ref().is_none_or(has_call_id)
            && filter.invocation_id.as_ref().is_none_or(has_id)
            && filter.id_part.as_ref().is_none_or(has_part)
            && filter.since.is_none_or(|since| self.latest >= since.0.as_microsecond())
            && filter.before.is_none_or(|before| self.earliest <= before.0.as_microsecond())
    }

    fn may_have(&self, tag: BloomTag, wanted: &Option<String>) -> bool {
        wanted.as_ref().is_none_or(|value| self.has(tag, value.as_bytes()))
    }

    fn may_have_id_starting_with(&self, start: &[u8]) -> bool {
        let least_start = &self.least_id[..self.least_id.len().min(start.len())];
        least_start <= start && start <= &self.greatest_id[..]
    }

    /// Whether the summary would lead a search to everything that is in its block now.
    pub fn covers_its_block(&self, sql: &Connection) -> Result<bool, SqliteError> {
        let actual = Self::with_unsettled(sql, self.block, self.unsettled)?;
        let has_labels =
            actual.labels.iter().zip(self.labels).all(|(needed, kept)| needed & !kept == 0);
        let has_times = self.earliest <= actual.earliest && actual.latest <= self.latest;
        let has_ids = actual.greatest_id.is_empty()
            || self.least_id <= actual.least_id && actual.greatest_id <= self.greatest_id;
        Ok(actual.unsettled == self.unsettled && has_labels && has_times && has_ids)
    }

    pub fn of(sql: &Connection, block: i64) -> Result<Self, SqliteError> {
        Self::with_unsettled(sql, block, [0; _])
    }

    /// Stores the summary, unless the block has one already.
    pub fn save(&self, sql: &Connection) -> Result<(), SqliteError> {
        let Self { block, earliest, latest, least_id, greatest_id, unsettled, labels } = self;
        sql.prepare_cached("INSERT OR IGNORE INTO summaries VALUES (?,?,?,?,?,?,?)")?
            .execute(params![block, earliest, latest, least_id, greatest_id, unsettled, labels])?;
        Ok(())
    }

    /// Summarizes a block. The entries in `unsettled` count as open whatever their records say.
    fn with_unsettled(
        sql: &Connection,
        block: i64,
        unsettled: [u8; BLOCK as usize / 8],
    ) -> Result<Self, SqliteError> {
        let mut summary = Self {
            block,
            earliest: Micros::MAX,
            latest: Micros::MIN,
            least_id: vec![u8::MAX],
            greatest_id: Vec::new(),
            unsettled,
            labels: [0; LABEL_BYTES],
        };
        let mut read = sql.prepare_cached(
            "SELECT id, time, invocation, outcome, tool, run_id, call_id FROM records
             WHERE id BETWEEN ? AND ? ORDER BY id",
        )?;
        let mut rows = read.query(ids_within(&entries_of(block)))?;
        let mut outcomes: Vec<(i64, Vec<Vec<u8>>)> = Vec::new();
        while let Some(row) = rows.next()? {
            let bytes = |column| row.get_ref(column).ok()?.as_bytes().ok();
            let entry = row.get::<_, i64>(0)? >> PLACE_BITS;
            if outcomes.last().is_none_or(|(last, _)| *last != entry) {
                summary.add_call(row.get(1)?, bytes(2).unwrap_or_default());
                outcomes.push((entry, Vec::new()));
            }
            if let (Some(outcome), Some((_, so_far))) = (bytes(3), outcomes.last_mut()) {
                so_far.push(outcome.to_vec());
            }
            for (tag, column) in [(BloomTag::Tool, 4), (BloomTag::Run, 5), (BloomTag::CallId, 6)] {
                if let Some(label) = bytes(column) {
                    summary.add(tag, label);
                }
            }
        }
        for (entry, outcomes) in outcomes {
            match &outcomes[..] {
                _ if summary.is_unsettled(entry) => {}
                [only] if only != outcome::PENDING.as_bytes() => {
                    summary.add(BloomTag::Outcome, only)
                }
                _ => set(&mut summary.unsettled, (entry % BLOCK) as usize),
            }
        }
        Ok(summary)
    }

    fn add_call(&mut self, time: Micros, id: &[u8]) {
        self.earliest = self.earliest.min(time);
        self.latest = self.latest.max(time);
        if id < &self.least_id[..] {
            id.clone_into(&mut self.least_id);
        }
        if id > &self.greatest_id[..] {
            id.clone_into(&mut self.greatest_id);
        }
        self.add(BloomTag::InvocationEnd, end_of(id));
    }

    fn add(&mut self, tag: BloomTag, label: &[u8]) {
        for bit in bits_of(tag, label) {
            set(&mut self.labels, bit);
        }
    }

    fn has(&self, tag: BloomTag, label: &[u8]) -> bool {
        bits_of(tag, label).into_iter().all(|bit| is_set(&self.labels, bit))
    }

    fn is_unsettled(&self, entry: i64) -> bool {
        is_set(&self.unsettled, (entry % BLOCK) as usize)
    }
}

fn end_of(id: &[u8]) -> &[u8] {
    &id[id.len().saturating_sub(ID_END)..]
}

fn bits_of(tag: BloomTag, label: &[u8]) -> [usize; 6] {
    let hash = Sha256::new().chain_update([tag as u8]).chain_update(label).finalize();
    std::array::from_fn(|n| {
        let word = u32::from_be_bytes([0, hash[3 * n], hash[3 * n + 1], hash[3 * n + 2]]);
        word as usize % (LABEL_BYTES * 8)
    })
}

fn set(bits: &mut [u8], bit: usize) {
    bits[bit / 8] |= 1 << (bit % 8);
}

fn is_set(bits: &[u8], bit: usize) -> bool {
    bits[bit / 8] & (1 << (bit % 8)) != 0
}
