//! A run or a thread along one axis of time, with each nested call under the one that made it.

use std::collections::{BTreeSet, HashSet};

use askama::Template;
use axum::extract::Query;
use axum::http::StatusCode;

use super::filters::{FilterParams, PageStart};
use crate::protocol::ApprovalState;
use crate::report::format_duration;
use crate::store::clock::Micros;
use crate::store::{CallHistory, Event, Order, outcome};
use crate::ui::page::{PageFrame, ProblemPage, Rendered, Visit, render};
use crate::ui::wording::CallLine;

const PAGE: usize = 200;
const DEEPEST_INDENT: usize = 4;
/// The least width of a bar, in percent of the axis, so that the shortest call can be seen.
const LEAST_PERCENT: f64 = 0.6;

#[derive(Template)]
#[template(path = "timeline.html")]
struct TimelinePage {
    frame: PageFrame,
    filters: FilterParams,
    rows: Vec<TimelineRow>,
    errors: usize,
    took: String,
    next: Option<i64>,
}

struct TimelineRow {
    call: CallLine,
    depth: usize,
    bars: Vec<Bar>,
    /// Such as "waited 4 min 2 s, ran 12 ms".
    times: String,
}

struct Bar {
    class: &'static str,
    left: f64,
    width: f64,
}

#[derive(Clone, Copy, PartialEq)]
enum CallPhase {
    Checking,
    Waiting,
    Running,
}

/// The time that a call spent in one phase.
struct PhaseInterval {
    phase: CallPhase,
    start: Micros,
    end: Micros,
}

pub async fn show(
    visit: Visit,
    Query(filters): Query<FilterParams>,
    Query(start): Query<PageStart>,
) -> Rendered {
    let filters =
        FilterParams { run: filters.run, thread: filters.thread, ..FilterParams::default() };
    if filters.is_empty() {
        return Err(ProblemPage::bad_request(
            "A timeline needs a run or a thread. Open one from a call.",
        ));
    }
    let frame = visit.frame("/ledger");
    let store = visit.store();
    let filter = filters.in_store(store).map_err(ProblemPage::bad_request)?;
    let page = store.page(filter, Order::OldestFirst, start.from, PAGE).await?;
    let now = frame.now.0.as_microsecond();
    let intervals: Vec<_> = page.histories.iter().map(|history| intervals(history, now)).collect();
    let axis = Axis::of(&intervals.iter().flatten().collect::<Vec<_>>());
    let row = |(index, depth): (usize, usize)| {
        TimelineRow::of(&page.histories[index], depth, &intervals[index], &axis)
    };
    let timeline = TimelinePage {
        frame,
        filters,
        rows: nested(&page.histories).into_iter().map(row).collect(),
        errors: page
            .histories
            .iter()
            .filter(|history| outcome::is_error(&history.entry.outcome))
            .count(),
        took: format_duration(axis.micros() as f64 / 1e6),
        next: page.next,
    };
    Ok(render(StatusCode::OK, &timeline))
}

/// Each call's index and depth, with every call after the call that made it. A parent is an id that
/// a host has sent, so it may be missing, or be part of a circle.
fn nested(histories: &[CallHistory]) -> Vec<(usize, usize)> {
    let is_child = |child: usize, parent: usize| {
        histories[child].entry.parent.as_ref() == Some(&histories[parent].entry.invocation_id)
    };
    let all = || 0..histories.len();
    let (roots, children): (Vec<_>, Vec<_>) =
        all().partition(|&index| !all().any(|other| is_child(index, other)));
    let mut ahead: Vec<_> =
        roots.into_iter().chain(children).rev().map(|index| (index, 0)).collect();
    let mut ordered = Vec::new();
    let mut seen = HashSet::new();
    while let Some((index, depth)) = ahead.pop() {
        if seen.insert(index) {
            ordered.push((index, depth));
            let children = all().rev().filter(|&other| is_child(other, index));
            ahead.extend(children.map(|child| (child, depth + 1)));
        }
    }
    ordered
}

fn intervals(history: &CallHistory, now: Micros) -> Vec<PhaseInterval> {
    let start = history.entry.received_at.0.as_microsecond();
    let mut intervals = vec![PhaseInterval { phase: CallPhase::Checking, start, end: start }];
    for recorded in
        history.events.iter().filter(|recorded| !matches!(recorded.event, Event::Late { .. }))
    {
        let Some(last) = intervals.last_mut() else { break };
        last.end = last.end.max(recorded.at.0.as_microsecond());
        let phase = match recorded.event {
            Event::Asked { .. } => CallPhase::Waiting,
            Event::Approval { state: ApprovalState::Used, .. } => CallPhase::Checking,
            Event::Started { .. } => CallPhase::Running,
            _ => continue,
        };
        let start = last.end;
        intervals.push(PhaseInterval { phase, start, end: start });
    }
    if history.is_under_way()
        && let Some(last) = intervals.last_mut()
    {
        last.end = last.end.max(now);
    }
    intervals
}

/// The axis of time. A person may take a million times as long as a tool, so each pause in which no
/// tool runs is drawn no longer than a quarter of all the running time.
struct Axis {
    /// Each moment at which a phase begins or ends, and its position on the axis.
    places: Vec<(Micros, f64)>,
}

impl Axis {
    fn of(intervals: &[&PhaseInterval]) -> Self {
        let moments: BTreeSet<_> =
            intervals.iter().flat_map(|interval| [interval.start, interval.end]).collect();
        let runs: Vec<_> =
            intervals.iter().filter(|interval| interval.phase == CallPhase::Running).collect();
        let is_busy = |from: Micros| runs.iter().any(|run| (run.start..run.end).contains(&from));
        let gaps =
            || moments.iter().zip(moments.iter().skip(1)).map(|(from, to)| (*from, to - from));
        let busy: Micros =
            gaps().filter(|(from, _)| is_busy(*from)).map(|(_, length)| length).sum();
        let longest_pause = (busy / 4).max(1000);
        let mut places = Vec::from_iter(moments.first().map(|first| (*first, 0.0)));
        let mut place = 0.0;
        for (from, length) in gaps() {
            let drawn = if is_busy(from) { length } else { length.min(longest_pause) };
            place += drawn as f64;
            places.push((from + length, place));
        }
        Self { places }
    }

    fn micros(&self) -> Micros {
        self.places.last().zip(self.places.first()).map_or(0, |(last, first)| last.0 - first.0)
    }

    fn percent(&self, moment: Micros) -> f64 {
        let place =
            self.places.iter().find(|(time, _)| *time >= moment).map_or(0.0, |(_, place)| *place);
        let whole = self.places.last().map_or(1.0, |(_, place)| place.max(1.0));
        place / whole * (100.0 - LEAST_PERCENT)
    }
}

impl TimelineRow {
    fn of(history: &CallHistory, depth: usize, intervals: &[PhaseInterval], axis: &Axis) -> Self {
        let has_failed = outcome::is_error(&history.entry.outcome);
        let bar = |(index, interval): (usize, &PhaseInterval)| {
            let class = match interval.phase {
                CallPhase::Waiting => "wait",
                _ if has_failed && index + 1 == intervals.len() => "bad",
                CallPhase::Running => "run",
                CallPhase::Checking => "idle",
            };
            let left = axis.percent(interval.start);
            Bar { class, left, width: (axis.percent(interval.end) - left).max(LEAST_PERCENT) }
        };
        let time_in = |(phase, verb): (CallPhase, &str)| {
            let lengths = intervals
                .iter()
                .filter(|interval| interval.phase == phase)
                .map(|interval| interval.end - interval.start);
            lengths
                .reduce(|a, b| a + b)
                .map(|micros| format!("{verb} {}", format_duration(micros as f64 / 1e6)))
        };
        let times = [(CallPhase::Waiting, "waited"), (CallPhase::Running, "ran")]
            .into_iter()
            .filter_map(time_in);
        Self {
            call: CallLine::of(&history.entry),
            depth: depth.min(DEEPEST_INDENT),
            bars: intervals.iter().enumerate().map(bar).collect(),
            times: times.collect::<Vec<_>>().join(", "),
        }
    }
}
