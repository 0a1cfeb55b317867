//! Each tool's calls, errors and times, summed up for each step of each range of time.

use std::collections::BTreeMap;

use sketches_ddsketch::{Config, DDSketch};

use crate::store::clock::Micros;
use crate::store::{Event, Story, outcome};

const MINUTE: Micros = 60_000_000;
const HOUR: Micros = 60 * MINUTE;

/// Further tools are not counted, and the page says so.
pub const MOST_TOOLS: usize = 200;

pub struct Range {
    /// As a filter's `since` spells it.
    pub age: &'static str,
    pub name: &'static str,
    pub step_name: &'static str,
    pub step: Micros,
    pub steps: i64,
}

pub const RANGES: [Range; 4] = [
    Range { age: "1h", name: "Hour", step_name: "minute", step: MINUTE, steps: 60 },
    Range { age: "24h", name: "Day", step_name: "half hour", step: HOUR / 2, steps: 48 },
    Range { age: "7d", name: "Week", step_name: "4 hours", step: 4 * HOUR, steps: 42 },
    Range { age: "30d", name: "Month", step_name: "12 hours", step: 12 * HOUR, steps: 60 },
];

impl Range {
    /// The numbers of its steps. The last is the one that `now` lies in.
    pub fn steps_at(&self, now: Micros) -> std::ops::RangeInclusive<i64> {
        now / self.step - (self.steps - 1)..=now / self.step
    }
}

#[derive(Clone)]
pub struct Tally {
    pub calls: u64,
    pub errors: u64,
    seconds: DDSketch,
}

impl Default for Tally {
    /// Times are kept to within 2%.
    fn default() -> Self {
        Self { calls: 0, errors: 0, seconds: DDSketch::new(Config::new(0.02, 768, 1e-6)) }
    }
}

impl Tally {
    pub fn seconds(&self, quantile: f64) -> Option<f64> {
        self.seconds.quantile(quantile).ok().flatten()
    }

    pub fn add(&mut self, other: &Self) {
        self.calls += other.calls;
        self.errors += other.errors;
        self.seconds.merge(&other.seconds).expect("every sketch has the same settings");
    }
}

type Steps = BTreeMap<i64, Tally>;

#[derive(Default)]
pub struct Tallies {
    by_tool: BTreeMap<String, [Steps; RANGES.len()]>,
    pub has_left_out_tools: bool,
}

impl Tallies {
    pub fn count_call(&mut self, story: &Story, now: Micros) {
        self.change(story, now, |tally| tally.calls += 1);
    }

    pub fn count_end(&mut self, story: &Story, now: Micros) {
        let (is_error, seconds) = (outcome::is_error(&story.entry.outcome), seconds_run(story));
        self.change(story, now, |tally| {
            tally.errors += u64::from(is_error);
            seconds.into_iter().for_each(|seconds| tally.seconds.add(seconds));
        });
    }

    fn change(&mut self, story: &Story, now: Micros, change: impl Fn(&mut Tally)) {
        // A model can make up any number of names.
        if story.entry.outcome == "unknown_tool" {
            return;
        }
        let (tool, time) = (&story.entry.tool, story.entry.received_at.0.as_microsecond());
        if !self.by_tool.contains_key(tool) && self.by_tool.len() >= MOST_TOOLS {
            self.has_left_out_tools = true;
            return;
        }
        for (range, steps) in RANGES.iter().zip(self.by_tool.entry(tool.clone()).or_default()) {
            let step = time.min(now) / range.step;
            if range.steps_at(now).contains(&step) {
                change(steps.entry(step).or_default());
            }
        }
    }

    pub fn forget_old(&mut self, now: Micros) {
        for ranges in self.by_tool.values_mut() {
            for (range, steps) in RANGES.iter().zip(ranges) {
                *steps = steps.split_off(range.steps_at(now).start());
            }
        }
        self.by_tool.retain(|_, ranges| ranges.iter().any(|steps| !steps.is_empty()));
    }

    /// Each tool, with a tally for each step of `RANGES[range]`.
    pub fn in_range(
        &self,
        range: usize,
        now: Micros,
    ) -> impl Iterator<Item = (&str, Vec<Option<&Tally>>)> {
        self.by_tool.iter().map(move |(tool, ranges)| {
            let steps = RANGES[range].steps_at(now).map(|step| ranges[range].get(&step));
            (tool.as_str(), steps.collect())
        })
    }
}

/// From the tool's first start to its outcome, so no wait for approval is in it.
fn seconds_run(story: &Story) -> Option<f64> {
    let start = story.steps.iter().find(|step| matches!(step.event, Event::Started { .. }))?;
    Some(story.entry.finished_at?.0.duration_since(start.at.0).as_secs_f64().max(0.0))
}
