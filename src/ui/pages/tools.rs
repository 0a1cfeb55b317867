//! How each tool is doing over time: all in a list, or one with its charts.

use askama::Template;
use axum::extract::Query;
use axum::http::StatusCode;
use serde::Deserialize;

use crate::protocol::Time;
use crate::report::span;
use crate::store::clock;
use crate::ui::chart;
use crate::ui::page::{Frame, Problem, Rendered, Visit, render};
use crate::ui::usage::{MOST_TOOLS, RANGES, Range, Tally};
use crate::ui::wording::grouped;

#[derive(Deserialize)]
pub struct Wanted {
    tool: Option<String>,
    range: Option<String>,
}

#[derive(Template)]
#[template(path = "tools.html")]
struct Tools {
    frame: Frame,
    only: Option<String>,
    range: &'static Range,
    start: Time,
    tools: Vec<ToolUsage>,
    is_behind: bool,
    reaches_back_to: Option<Time>,
    has_left_out_tools: bool,
}

struct ToolUsage {
    name: String,
    total: Figures,
    steps: Vec<Figures>,
}

#[derive(Default)]
struct Figures {
    calls: u64,
    errors: u64,
    median: Option<f64>,
    p95: Option<f64>,
}

struct Chart {
    title: &'static str,
    /// The value at its upper edge.
    top: String,
    /// Each with its class.
    paths: Vec<(&'static str, String)>,
}

pub async fn show(visit: Visit, Query(wanted): Query<Wanted>) -> Rendered {
    let age = wanted.range.as_deref().unwrap_or("24h");
    let index = RANGES.iter().position(|range| range.age == age);
    let index = index.ok_or_else(|| Problem::bad_request("A range is 1h, 24h, 7d or 30d."))?;
    let counts = visit.app.usage.counts().await;
    if let Some(failure) = &counts.failure {
        return Err(failure.clone().into());
    }
    let (frame, range) = (visit.frame("/tools"), &RANGES[index]);
    let now = frame.now.0.as_microsecond();
    let is_wanted = |name: &str| wanted.tool.as_ref().is_none_or(|only| only == name);
    let all = counts.tallies.in_range(index, now).filter(|(name, _)| is_wanted(name));
    let mut tools: Vec<_> = all.map(|(name, steps)| ToolUsage::of(name, &steps)).collect();
    tools.retain(|tool| tool.total.calls > 0);
    tools.sort_by_key(|tool| std::cmp::Reverse(tool.total.calls));
    let start = clock::time(range.steps_at(now).start() * range.step);
    let page = Tools {
        frame,
        only: wanted.tool,
        range,
        start,
        tools,
        is_behind: counts.is_behind,
        reaches_back_to: counts.reaches_back_to.filter(|time| *time > start),
        has_left_out_tools: counts.tallies.has_left_out_tools,
    };
    Ok(render(StatusCode::OK, &page))
}

impl Tools {
    fn starts_of_steps(&self) -> Vec<Time> {
        let start_of = |step| clock::time(self.start.0.as_microsecond() + step * self.range.step);
        (0..self.range.steps).map(start_of).collect()
    }
}

impl ToolUsage {
    fn of(name: &str, steps: &[Option<&Tally>]) -> Self {
        let mut total = Tally::default();
        steps.iter().flatten().for_each(|tally| total.add(tally));
        let steps = steps.iter().map(|tally| tally.map(Figures::of).unwrap_or_default()).collect();
        Self { name: name.to_owned(), total: Figures::of(&total), steps }
    }

    fn width(&self) -> usize {
        chart::width(self.steps.len())
    }

    fn each<T>(&self, figure: fn(&Figures) -> T) -> Vec<T> {
        self.steps.iter().map(figure).collect()
    }

    /// With the errors drawn over the calls.
    fn calls_chart(&self) -> Chart {
        let (calls, errors) = (self.each(|it| it.calls as f64), self.each(|it| it.errors as f64));
        let top = chart::scale(calls.iter().copied());
        let paths = vec![("run", chart::bars(&calls, top)), ("bad", chart::bars(&errors, top))];
        Chart { title: "Calls", top: grouped(top), paths }
    }

    fn charts(&self) -> [Chart; 3] {
        let (errors, median, p95) =
            (self.each(|it| it.errors as f64), self.each(|it| it.median), self.each(|it| it.p95));
        let most_errors = chart::scale(errors.iter().copied());
        let longest = chart::scale(p95.iter().flatten().copied());
        let errors = vec![("bad", chart::bars(&errors, most_errors))];
        let times = vec![
            ("line slow", chart::line(&p95, longest)),
            ("line", chart::line(&median, longest)),
        ];
        [
            self.calls_chart(),
            Chart { title: "Errors", top: grouped(most_errors), paths: errors },
            Chart { title: "Time to run", top: span(longest), paths: times },
        ]
    }
}

impl Figures {
    /// The median and the 95th percentile, in words.
    fn times(&self) -> [String; 2] {
        [self.median, self.p95].map(|seconds| seconds.map_or("–".to_owned(), span))
    }

    fn of(tally: &Tally) -> Self {
        Self {
            calls: tally.calls,
            errors: tally.errors,
            median: tally.seconds(0.5),
            p95: tally.seconds(0.95),
        }
    }
}
