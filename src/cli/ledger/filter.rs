//! The flags that choose entries.

use crate::protocol::Moment;
use crate::report::parse_outcome;
use crate::store::{Filter, Store};

#[derive(Default, PartialEq, clap::Args)]
#[group(id = "filters")]
#[command(next_help_heading = "Filters")]
pub struct Args {
    /// Only calls of this tool
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// Only this outcome: ok, running, unknown, or an error's kind such as denied or timeout
    #[arg(long, value_name = "KIND", value_parser = parse_outcome)]
    outcome: Option<String>,
    /// Only calls whose context has this runId
    #[arg(long, value_name = "ID")]
    run_id: Option<String>,
    /// Only calls whose context has this threadId
    #[arg(long, value_name = "ID", visible_alias = "thread")]
    thread_id: Option<String>,
    /// Only calls whose context has this userId
    #[arg(long, value_name = "ID", visible_alias = "user")]
    user_id: Option<String>,
    /// Only calls whose context has this agent
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Only calls with this callId
    #[arg(long, value_name = "ID")]
    call_id: Option<String>,
    /// Only calls since an age (90s, 15m, 2h, 7d), a date or a time
    #[arg(long, value_name = "WHEN")]
    since: Option<Moment>,
    /// Only calls before an age, a date or a time
    #[arg(long, value_name = "WHEN")]
    before: Option<Moment>,
}

impl Args {
    /// The filter, with ages such as `2h` counted back from the store's clock.
    pub fn in_store(self, store: &Store) -> Filter {
        let Self { tool, outcome, run_id, thread_id, user_id, agent, call_id, since, before } =
            self;
        let [since, before] = [since, before].map(|moment| Some(moment?.as_of(store.now())));
        Filter {
            tool,
            outcome,
            run_id,
            thread_id,
            user_id,
            agent,
            call_id,
            since,
            before,
            ..Filter::default()
        }
    }
}
