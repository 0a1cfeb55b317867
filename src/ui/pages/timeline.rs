//! A run or a thread along one axis of time, with each nested call under the one that made it.

use std::collections::{BTreeSet, HashSet};

use askama::Template;
use axum::extract::Query;
use axum::http::StatusCode;

use super::filters::{Filters, Start};
use crate::protocol::ApprovalState;
use crate::report::span;
use crate::store::clock::Micros;
use crate::store::{Event, Order, Story, outcome};
use crate::ui::page::{Frame, Problem, Rendered, Visit, render};
use crate::ui::wording::CallLine;

const PAGE: usize = 200;
const DEEPEST_INDENT: usize = 4;
/// Of the axis, so that the shortest call can be seen.
const LEAST_PERCENT: f64 = 0.6;

#[derive(Template)]
#[template(path = "timeline.html")]
struct Timeline {
    frame: Frame,
    filters: Filters,
    lanes: Vec<Lane>,
    errors: usize,
    took: String,
    next: Option<i64>,
}

struct Lane {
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
enum Phase {
    Checking,
    Waiting,
    Running,
}

/// A part of a call's time.
struct Stretch {
    phase: Phase,
    start: Micros,
    end: Micros,
}

pub async fn show(
    visit: Visit,
    Query(filters): Query<Filters>,
    Query(start): Query<Start>,
) -> Rendered {
    let filters = Filters { run: filters.run, thread: filters.thread, ..Filters::default() };
    if filters.is_empty() {
        return Err(Problem::bad_request(
            "A timeline needs a run or a thread. Open one from a call.",
        ));
    }
    let (frame, store) = (visit.frame("/ledger"), visit.store());
    let filter = filters.in_store(store).map_err(Problem::bad_request)?;
    let page = store.page(filter, Order::OldestFirst, start.from, PAGE).await?;
    let now = frame.now.0.as_microsecond();
    let stretches: Vec<_> = page.stories.iter().map(|story| stretches(story, now)).collect();
    let axis = Axis::of(&stretches.iter().flatten().collect::<Vec<_>>());
    let lane = |(index, depth): (usize, usize)| {
        Lane::of(&page.stories[index], depth, &stretches[index], &axis)
    };
    let timeline = Timeline {
        frame,
        filters,
        lanes: nested(&page.stories).into_iter().map(lane).collect(),
        errors: page.stories.iter().filter(|it| outcome::is_error(&it.entry.outcome)).count(),
        took: span(axis.micros() as f64 / 1e6),
        next: page.next,
    };
    Ok(render(StatusCode::OK, &timeline))
}

/// Each story's index and depth, with every call after the one that made it. Parents are ids that a
/// host has sent, so they may be missing, or make a circle.
fn nested(stories: &[Story]) -> Vec<(usize, usize)> {
    let is_child = |child: usize, parent: usize| {
        stories[child].entry.parent.as_ref() == Some(&stories[parent].entry.invocation_id)
    };
    let all = || 0..stories.len();
    let (roots, children): (Vec<_>, Vec<_>) =
        all().partition(|&it| !all().any(|other| is_child(it, other)));
    let mut ahead: Vec<_> =
        roots.into_iter().chain(children).rev().map(|index| (index, 0)).collect();
    let (mut ordered, mut seen) = (Vec::new(), HashSet::new());
    while let Some((index, depth)) = ahead.pop() {
        if seen.insert(index) {
            ordered.push((index, depth));
            ahead.extend(all().rev().filter(|&it| is_child(it, index)).map(|it| (it, depth + 1)));
        }
    }
    ordered
}

fn stretches(story: &Story, now: Micros) -> Vec<Stretch> {
    let start = story.entry.received_at.0.as_microsecond();
    let mut stretches = vec![Stretch { phase: Phase::Checking, start, end: start }];
    for step in story.steps.iter().filter(|step| !matches!(step.event, Event::Late { .. })) {
        let Some(last) = stretches.last_mut() else { break };
        last.end = last.end.max(step.at.0.as_microsecond());
        let phase = match step.event {
            Event::Asked { .. } => Phase::Waiting,
            Event::Approval { state: ApprovalState::Used, .. } => Phase::Checking,
            Event::Started { .. } => Phase::Running,
            _ => continue,
        };
        let start = last.end;
        stretches.push(Stretch { phase, start, end: start });
    }
    if let Some(last) = stretches.last_mut().filter(|_| story.is_under_way()) {
        last.end = last.end.max(now);
    }
    stretches
}

/// A person may take a million times as long as a tool. So each stretch in which no tool runs is drawn
/// no longer than a part of all the running together.
struct Axis {
    /// Each moment at which something begins or ends, and its place.
    places: Vec<(Micros, f64)>,
}

impl Axis {
    fn of(stretches: &[&Stretch]) -> Self {
        let moments: BTreeSet<_> = stretches.iter().flat_map(|it| [it.start, it.end]).collect();
        let runs: Vec<_> = stretches.iter().filter(|it| it.phase == Phase::Running).collect();
        let is_busy = |from: Micros| runs.iter().any(|run| (run.start..run.end).contains(&from));
        let gaps =
            || moments.iter().zip(moments.iter().skip(1)).map(|(from, to)| (*from, to - from));
        let busy: Micros =
            gaps().filter(|(from, _)| is_busy(*from)).map(|(_, length)| length).sum();
        let longest_pause = (busy / 4).max(1000);
        let mut places = Vec::from_iter(moments.first().map(|first| (*first, 0.0)));
        for (from, length) in gaps() {
            let drawn = if is_busy(from) { length } else { length.min(longest_pause) };
            places.push((
                from + length,
                places.last().map_or(0.0, |(_, place)| place + drawn as f64),
            ));
        }
        Self { places }
    }

    fn micros(&self) -> Micros {
        self.places.last().zip(self.places.first()).map_or(0, |(last, first)| last.0 - first.0)
    }

    fn percent(&self, moment: Micros) -> f64 {
        let place = self.places.iter().find(|(time, _)| *time >= moment).map_or(0.0, |it| it.1);
        let whole = self.places.last().map_or(1.0, |(_, place)| place.max(1.0));
        place / whole * (100.0 - LEAST_PERCENT)
    }
}

impl Lane {
    fn of(story: &Story, depth: usize, stretches: &[Stretch], axis: &Axis) -> Self {
        let has_failed = outcome::is_error(&story.entry.outcome);
        let bar = |(index, stretch): (usize, &Stretch)| {
            let class = match stretch.phase {
                Phase::Waiting => "wait",
                _ if has_failed && index + 1 == stretches.len() => "bad",
                Phase::Running => "run",
                Phase::Checking => "idle",
            };
            let left = axis.percent(stretch.start);
            Bar { class, left, width: (axis.percent(stretch.end) - left).max(LEAST_PERCENT) }
        };
        let time_in = |(phase, verb): (Phase, &str)| {
            let lengths =
                stretches.iter().filter(|it| it.phase == phase).map(|it| it.end - it.start);
            lengths
                .reduce(|a, b| a + b)
                .map(|micros| format!("{verb} {}", span(micros as f64 / 1e6)))
        };
        let times =
            [(Phase::Waiting, "waited"), (Phase::Running, "ran")].into_iter().filter_map(time_in);
        Self {
            call: CallLine::of(&story.entry),
            depth: depth.min(DEEPEST_INDENT),
            bars: stretches.iter().enumerate().map(bar).collect(),
            times: times.collect::<Vec<_>>().join(", "),
        }
    }
}
