//! The settings of a pool of workers.

use std::num::NonZeroUsize;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Seconds;

/// How a pool of workers is run. What is left out takes its default.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct WorkerOptions {
    /// The most workers at once: 64 where they are forked, 1 for a service, and else 8.
    pub count: Option<NonZeroUsize>,
    /// How many calls share one worker: 1 by default.
    pub calls_per_worker: Option<NonZeroUsize>,
    /// Seconds after which an idle worker leaves, unless it is the last: 60 by default, 0 for never.
    pub idle_timeout: Option<Seconds>,
    /// A worker is replaced after this many calls. By default it never is.
    pub recycle_after: Option<NonZeroUsize>,
    pub start: Option<Start>,
    /// Seconds that loading may take: 30 by default.
    pub start_timeout: Option<Seconds>,
    /// Variables that are added to the environment.
    pub env: IndexMap<String, String>,
    /// The working directory: the sidecar's by default.
    pub cwd: Option<String>,
}

/// How Python workers are started. `fork` copies a process that has loaded the tools, `spawn` loads
/// them in each worker, and `auto` forks on Linux where that is safe.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    #[default]
    Auto,
    Fork,
    Spawn,
}
