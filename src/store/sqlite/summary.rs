//! Summaries, which let a search skip most of the ledger.
//!
//! An index would cost every commit another page. A summary is made afterwards, on another
//! thread, for a block of entries at a time. It may claim too much, and never too little.
//! How it is made is part of the format.

use std::ops::RangeInclusive;

use rusqlite::{Connection, OptionalExtension, params};
use sha2::{Digest, Sha256};

use super::fault::Fault;
use super::ids::{BLOCK, entries_of, ids_within};
use crate::store::model::chain::PLACE_BITS;
use crate::store::model::clock::Micros;
use crate::store::model::event::outcome;
use crate::store::model::filter::Filter;

/// With the rest of its row, the Bloom filter fits one page.
const LABEL_BYTES: usize = 3584;

/// An invocation is found by this many characters from the end of its id.
const ID_END: usize = 8;

/// Past this many, reading the whole block is quicker than picking entries out.
const FEW: usize = 64;

pub struct Summary {
    block: i64,
    /// When the calls were received, and their ids: the least and the greatest.
    times: (Micros, Micros),
    ids: (Vec<u8>, Vec<u8>),
    /// A bit for each entry whose outcome could still change, and so is not among the labels.
    unsettled: [u8; BLOCK as usize / 8],
    labels: [u8; LABEL_BYTES],
}

impl Summary {
    pub fn load(sql: &Connection, block: i64) -> Result<Option<Self>, Fault> {
        let mut find = sql.prepare_cached("SELECT * FROM summaries WHERE block = ?")?;
        let found = find.query_row([block], |row| {
            Ok(Self {
                block,
                times: (row.get(1)?, row.get(2)?),
                ids: (row.get(3)?, row.get(4)?),
                unsettled: row.get(5)?,
                labels: row.get(6)?,
            })
        });
        Ok(found.optional()?)
    }

    /// The entries that may match, in rising order.
    pub fn narrow(&self, filter: &Filter) -> Vec<RangeInclusive<i64>> {
        let has = |kind, label: &Option<String>| {
            label.as_ref().is_none_or(|label| self.has(kind, label.as_bytes()))
        };
        let has_id = |id: &String| self.has(b'i', end_of(id.as_bytes()));
        let has_part = |part: &String| {
            let (start, (least, greatest)) = (part.as_bytes(), &self.ids);
            let starts = start <= &greatest[..] && &least[..least.len().min(start.len())] <= start;
            starts || part.len() < ID_END || has_id(part)
        };
        let possible = has(b't', &filter.tool)
            && has(b'r', &filter.run_id)
            && (has(b'c', &filter.call_id) || filter.call_id.as_ref().is_some_and(has_id))
            && filter.invocation_id.as_ref().is_none_or(has_id)
            && filter.id_part.as_ref().is_none_or(has_part)
            && filter.since.is_none_or(|since| self.times.1 >= since.0.as_microsecond())
            && filter.before.is_none_or(|before| self.times.0 <= before.0.as_microsecond());
        let all = entries_of(self.block);
        if !possible {
            return Vec::new();
        }
        if has(b'o', &filter.outcome) {
            return vec![all];
        }
        let unsettled = all.clone().filter(|&entry| self.is_unsettled(entry));
        let few: Vec<_> = unsettled.take(FEW + 1).map(|entry| entry..=entry).collect();
        if few.len() > FEW { vec![all] } else { few }
    }

    /// Whether it would lead a search to everything that is in its block now.
    pub fn is_truthful(&self, sql: &Connection) -> Result<bool, Fault> {
        let actual = Self::with_unsettled(sql, self.block, self.unsettled)?;
        let empty = actual.ids.1.is_empty();
        Ok(actual.unsettled == self.unsettled
            && actual.labels.iter().zip(self.labels).all(|(needed, kept)| needed & !kept == 0)
            && (self.times.0 <= actual.times.0 && actual.times.1 <= self.times.1)
            && (empty || self.ids.0 <= actual.ids.0 && actual.ids.1 <= self.ids.1))
    }

    pub fn of(sql: &Connection, block: i64) -> Result<Self, Fault> {
        Self::with_unsettled(sql, block, [0; _])
    }

    /// One that is there already stays.
    pub fn save(&self, sql: &Connection) -> Result<(), Fault> {
        let Self { block, times, ids, unsettled, labels } = self;
        sql.prepare_cached("INSERT OR IGNORE INTO summaries VALUES (?,?,?,?,?,?,?)")?
            .execute(params![block, times.0, times.1, ids.0, ids.1, unsettled, labels])?;
        Ok(())
    }

    fn with_unsettled(
        sql: &Connection,
        block: i64,
        unsettled: [u8; BLOCK as usize / 8],
    ) -> Result<Self, Fault> {
        let mut summary = Self {
            block,
            times: (Micros::MAX, Micros::MIN),
            ids: (vec![u8::MAX], Vec::new()),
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
            for (kind, column) in [(b't', 4), (b'r', 5), (b'c', 6)] {
                bytes(column).into_iter().for_each(|label| summary.add(kind, label));
            }
        }
        for (entry, outcomes) in outcomes {
            match &outcomes[..] {
                _ if summary.is_unsettled(entry) => {}
                [only] if only != outcome::PENDING.as_bytes() => summary.add(b'o', only),
                _ => set(&mut summary.unsettled, (entry % BLOCK) as usize),
            }
        }
        Ok(summary)
    }

    fn add_call(&mut self, time: Micros, id: &[u8]) {
        self.times = (self.times.0.min(time), self.times.1.max(time));
        if id < &self.ids.0[..] {
            id.clone_into(&mut self.ids.0);
        }
        if id > &self.ids.1[..] {
            id.clone_into(&mut self.ids.1);
        }
        self.add(b'i', end_of(id));
    }

    fn add(&mut self, kind: u8, label: &[u8]) {
        bits_of(kind, label).into_iter().for_each(|bit| set(&mut self.labels, bit));
    }

    fn has(&self, kind: u8, label: &[u8]) -> bool {
        bits_of(kind, label).into_iter().all(|bit| is_set(&self.labels, bit))
    }

    fn is_unsettled(&self, entry: i64) -> bool {
        is_set(&self.unsettled, (entry % BLOCK) as usize)
    }
}

fn end_of(id: &[u8]) -> &[u8] {
    &id[id.len().saturating_sub(ID_END)..]
}

fn bits_of(kind: u8, label: &[u8]) -> [usize; 6] {
    let hash = Sha256::new().chain_update([kind]).chain_update(label).finalize();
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
