//! Each tool's calls, errors and times, added up in equal buckets of time for each range that the
//! charts offer.

use std::collections::BTreeMap;

use sketches_ddsketch::{Config, DDSketch};

use crate::store::clock::Micros;
use crate::store::{CallHistory, Event, outcome};

const MINUTE: Micros = 60_000_000;
const HOUR: Micros = 60 * MINUTE;

/// Tools beyond this many are not counted, and the page says so.
pub const MOST_TOOLS: usize = 200;

pub struct TimeRange {
    /// The range's length, as a filter's `since` spells it.
    pub age: &'static str,
    pub name: &'static str,
    pub bucket_name: &'static str,
    pub bucket_length: Micros,
    pub buckets: i64,
}

pub const RANGES: [TimeRange; 4] = [
    TimeRange {
        age: "1h",
        name: "Hour",
        bucket_name: "minute",
        bucket_length: MINUTE,
        buckets: 60,
    },
    TimeRange {
        age: "24h",
        name: "Day",
        bucket_name: "half hour",
        bucket_length: HOUR / 2,
        buckets: 48,
    },
    TimeRange {
        age: "7d",
        name: "Week",
        bucket_name: "4 hours",
        bucket_length: 4 * HOUR,
        buckets: 42,
    },
    TimeRange {
        age: "30d",
        name: "Month",
        bucket_name: "12 hours",
        bucket_length: 12 * HOUR,
        buckets: 60,
    },
];

impl TimeRange {
    /// The numbers of the range's buckets. The last is the bucket that `now` lies in.
    pub fn buckets_at(&self, now: Micros) -> std::ops::RangeInclusive<i64> {
        now / self.bucket_length - (self.buckets - 1)..=now / self.bucket_length
    }
}

#[derive(Clone)]
pub struct UsageTally {
    pub calls: u64,
    pub errors: u64,
    seconds: DDSketch,
}

impl Default for UsageTally {
    /// Times are kept to within 2%.
    fn default() -> Self {
        Self { calls: 0, errors: 0, seconds: DDSketch::new(Config::new(0.02, 768, 1e-6)) }
    }
}

impl UsageTally {
    pub fn seconds(&self, quantile: f64) -> Option<f64> {
        self.seconds.quantile(quantile).ok().flatten()
    }

    pub fn add(&mut self, other: &Self) {
        self.calls += other.calls;
        self.errors += other.errors;
        self.seconds.merge(&other.seconds).expect("every sketch has the same settings");
    }
}

type Buckets = BTreeMap<i64, UsageTally>;

#[derive(Default)]
pub struct Tallies {
    by_tool: BTreeMap<String, [Buckets; RANGES.len()]>,
    pub has_left_out_tools: bool,
}

impl Tallies {
    pub fn count_call(&mut self, history: &CallHistory, now: Micros) {
        self.change(history, now, |tally| tally.calls += 1);
    }

    pub fn count_end(&mut self, history: &CallHistory, now: Micros) {
        let is_error = outcome::is_error(&history.entry.outcome);
        let seconds = seconds_run(history);
        self.change(history, now, |tally| {
            tally.errors += u64::from(is_error);
            if let Some(seconds) = seconds {
                tally.seconds.add(seconds);
            }
        });
    }

    fn change(&mut self, history: &CallHistory, now: Micros, change: impl Fn(&mut UsageTally)) {
        // Calls of unknown tools are not counted, because a model can make up any number of names.
        if history.entry.outcome == "unknown_tool" {
            return;
        }
        let tool = &history.entry.tool;
        let time = history.entry.received_at.0.as_microsecond();
        if !self.by_tool.contains_key(tool) && self.by_tool.len() >= MOST_TOOLS {
            self.has_left_out_tools = true;
            return;
        }
        for (range, buckets) in RANGES.iter().zip(self.by_tool.entry(tool.clone()).or_default()) {
            let bucket = time.min(now) / range.bucket_length;
            if range.buckets_at(now).contains(&bucket) {
                change(buckets.entry(bucket).or_default());
            }
        }
    }

    pub fn forget_old(&mut self, now: Micros) {
        for ranges in self.by_tool.values_mut() {
            for (range, buckets) in RANGES.iter().zip(ranges) {
                *buckets = buckets.split_off(range.buckets_at(now).start());
            }
        }
        self.by_tool.retain(|_, ranges| ranges.iter().any(|buckets| !buckets.is_empty()));
    }

    /// Each tool, with a tally for each bucket of `RANGES[range]`.
    pub fn in_range(
        &self,
        range: usize,
        now: Micros,
    ) -> impl Iterator<Item = (&str, Vec<Option<&UsageTally>>)> {
        self.by_tool.iter().map(move |(tool, ranges)| {
            let buckets = RANGES[range].buckets_at(now).map(|bucket| ranges[range].get(&bucket));
            (tool.as_str(), buckets.collect())
        })
    }
}

/// The time from the tool's first start to its outcome, which leaves out any wait for approval.
fn seconds_run(history: &CallHistory) -> Option<f64> {
    let start =
        history.events.iter().find(|recorded| matches!(recorded.event, Event::Started { .. }))?;
    Some(history.entry.finished_at?.0.duration_since(start.at.0).as_secs_f64().max(0.0))
}
