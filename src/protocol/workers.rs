//! The settings of a pool of workers.

use std::num::NonZeroUsize;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::common::Seconds;

/// The settings of a pool of workers. A setting that is left out takes its default.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct WorkerOptions {
    /// The most workers at once. The default is 64 for forked workers, 1 for a service, and
    /// otherwise 8.
    pub count: Option<NonZeroUsize>,
    /// The most calls that one worker runs at once: 1 by default.
    pub calls_per_worker: Option<NonZeroUsize>,
    /// Seconds after which an idle worker is ended, unless it is the last one: 60 by default, 0 for
    /// never.
    pub idle_timeout: Option<Seconds>,
    /// A worker is replaced after this many calls. By default it never is.
    pub recycle_after: Option<NonZeroUsize>,
    pub start: Option<Start>,
    /// Seconds that a worker may take to load its tools: 30 by default.
    pub start_timeout: Option<Seconds>,
    /// Variables that are added to the environment.
    pub env: IndexMap<String, String>,
    /// The working directory: the sidecar's by default.
    pub cwd: Option<String>,
}

/// How Python workers are started. `fork` copies a process that has already loaded the tools.
/// `spawn` loads them in each worker. `auto` forks on Linux when that is safe, and otherwise
/// spawns.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    #[default]
    Auto,
    Fork,
    Spawn,
}
