//! How each tool is doing over time: all in a list, or one with its charts.

use askama::Template;
use axum::extract::Query;
use axum::http::StatusCode;
use serde::Deserialize;

use crate::protocol::Time;
use crate::report::format_duration;
use crate::store::clock;
use crate::ui::chart;
use crate::ui::page::{PageFrame, ProblemPage, Rendered, Visit, render};
use crate::ui::usage::{MOST_TOOLS, RANGES, TimeRange, UsageTally};
use crate::ui::wording::grouped;

#[derive(Deserialize)]
pub struct ToolsParams {
    tool: Option<String>,
    range: Option<String>,
}

#[derive(Template)]
#[template(path = "tools.html")]
struct ToolsPage {
    frame: PageFrame,
    only: Option<String>,
    range: &'static TimeRange,
    start: Time,
    tools: Vec<ToolUsage>,
    is_behind: bool,
    reaches_back_to: Option<Time>,
    has_left_out_tools: bool,
}

struct ToolUsage {
    name: String,
    total: Figures,
    buckets: Vec<Figures>,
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
    /// The value at the chart's upper edge.
    top: String,
    /// SVG paths, each with its CSS class.
    paths: Vec<(&'static str, String)>,
}

pub async fn show(visit: Visit, Query(wanted): Query<ToolsParams>) -> Rendered {
    let age = wanted.range.as_deref().unwrap_or("24h");
    let index = RANGES.iter().position(|range| range.age == age);
    let index = index.ok_or_else(|| ProblemPage::bad_request("A range is 1h, 24h, 7d or 30d."))?;
    let counts = visit.app.usage.counts().await;
    if let Some(failure) = &counts.failure {
        return Err(failure.clone().into());
    }
    let frame = visit.frame("/tools");
    let range = &RANGES[index];
    let now = frame.now.0.as_microsecond();
    let is_wanted = |name: &str| wanted.tool.as_ref().is_none_or(|only| only == name);
    let all = counts.tallies.in_range(index, now).filter(|(name, _)| is_wanted(name));
    let mut tools: Vec<_> = all.map(|(name, buckets)| ToolUsage::of(name, &buckets)).collect();
    tools.retain(|tool| tool.total.calls > 0);
    tools.sort_by_key(|tool| std::cmp::Reverse(tool.total.calls));
    let start = clock::time(range.buckets_at(now).start() * range.bucket_length);
    let page = ToolsPage {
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

impl ToolsPage {
    fn starts_of_buckets(&self) -> Vec<Time> {
        let start_of =
            |bucket| clock::time(self.start.0.as_microsecond() + bucket * self.range.bucket_length);
        (0..self.range.buckets).map(start_of).collect()
    }
}

impl ToolUsage {
    fn of(name: &str, buckets: &[Option<&UsageTally>]) -> Self {
        let mut total = UsageTally::default();
        for tally in buckets.iter().flatten() {
            total.add(tally);
        }
        let buckets =
            buckets.iter().map(|tally| tally.map(Figures::of).unwrap_or_default()).collect();
        Self { name: name.to_owned(), total: Figures::of(&total), buckets }
    }

    fn width(&self) -> usize {
        chart::width(self.buckets.len())
    }

    fn series<T>(&self, figure: fn(&Figures) -> T) -> Vec<T> {
        self.buckets.iter().map(figure).collect()
    }

    /// The chart of calls, with the errors drawn over them.
    fn calls_chart(&self) -> Chart {
        let calls = self.series(|figures| figures.calls as f64);
        let errors = self.series(|figures| figures.errors as f64);
        let top = chart::scale(calls.iter().copied());
        let paths = vec![("run", chart::bars(&calls, top)), ("bad", chart::bars(&errors, top))];
        Chart { title: "Calls", top: grouped(top), paths }
    }

    fn charts(&self) -> [Chart; 3] {
        let errors = self.series(|figures| figures.errors as f64);
        let median = self.series(|figures| figures.median);
        let p95 = self.series(|figures| figures.p95);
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
            Chart { title: "Time to run", top: format_duration(longest), paths: times },
        ]
    }
}

impl Figures {
    /// The median and the 95th percentile, in words.
    fn times(&self) -> [String; 2] {
        [self.median, self.p95].map(|seconds| seconds.map_or("–".to_owned(), format_duration))
    }

    fn of(tally: &UsageTally) -> Self {
        Self {
            calls: tally.calls,
            errors: tally.errors,
            median: tally.seconds(0.5),
            p95: tally.seconds(0.95),
        }
    }
}
