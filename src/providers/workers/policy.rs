//! Which tools share a pool, and that pool's settings with their defaults.

use std::num::NonZeroUsize;
use std::time::Duration;

use serde_json::json;

use crate::json;
use crate::protocol::{Sandbox, ToolDeclaration, WorkerOptions};
use crate::tools::source_digest;

/// The default size of a pool whose workers are forked, and then of one whose workers are not.
const FORKED_COUNT: usize = 64;
const SPAWNED_COUNT: usize = 8;
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

/// Tools whose policies are equal share a pool.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct PoolPolicy {
    pub options: WorkerOptions,
    pub service: Option<String>,
    pub sandbox: Option<Sandbox>,
    /// The folders whose code the sandbox of pickled tools may read.
    pub import_path: Vec<String>,
}

impl PoolPolicy {
    /// A tool's own settings, over those of its source.
    pub fn of(tool: &ToolDeclaration, source: &WorkerOptions) -> Self {
        let mut inherited = source.clone();
        if tool.service.is_some() {
            // These options could split a service's state or lose it, so a service does not inherit
            // them.
            inherited.count = Some(NonZeroUsize::MIN);
            inherited.calls_per_worker = None;
            inherited.recycle_after = None;
        }
        let options = with_defaults(tool.workers.clone().unwrap_or_default(), inherited);
        let service = tool.service.clone();
        let sandbox = tool.sandbox.clone();
        Self { options, service, sandbox, import_path: Vec::new() }
    }

    pub fn count(&self, is_forked: impl FnOnce() -> bool) -> usize {
        match self.options.count {
            Some(count) => count.get(),
            None if is_forked() => FORKED_COUNT,
            None => SPAWNED_COUNT,
        }
    }

    /// A pool of one worker has one state, which calls may rely on.
    pub fn keeps_state(&self) -> bool {
        self.options.count == Some(NonZeroUsize::MIN)
    }

    pub fn calls_per_worker(&self) -> usize {
        self.options.calls_per_worker.map_or(1, NonZeroUsize::get)
    }

    pub fn recycle_after(&self) -> usize {
        self.options.recycle_after.map_or(usize::MAX, NonZeroUsize::get)
    }

    pub fn idle_timeout(&self) -> Option<Duration> {
        let limit = self.options.idle_timeout.map_or(IDLE_TIMEOUT, |seconds| seconds.0);
        Some(limit).filter(|limit| !limit.is_zero())
    }

    /// Adds the pool's variables and folder to a tool's digest, because the same code with other
    /// variables, or in another folder, is another tool.
    pub fn add_to_digest(&self, tool: &mut ToolDeclaration) {
        let WorkerOptions { env, cwd, .. } = &self.options;
        if !env.is_empty() || cwd.is_some() {
            tool.former_digest = source_digest(tool);
            tool.digest = Some(json::digest(&json!([tool.digest, env, cwd])));
        }
    }
}

/// `own`, with what it leaves out taken from `inherited`.
pub fn with_defaults(own: WorkerOptions, inherited: WorkerOptions) -> WorkerOptions {
    WorkerOptions {
        count: own.count.or(inherited.count),
        calls_per_worker: own.calls_per_worker.or(inherited.calls_per_worker),
        idle_timeout: own.idle_timeout.or(inherited.idle_timeout),
        recycle_after: own.recycle_after.or(inherited.recycle_after),
        start: own.start.or(inherited.start),
        start_timeout: own.start_timeout.or(inherited.start_timeout),
        env: inherited.env.into_iter().chain(own.env).collect(),
        cwd: own.cwd.or(inherited.cwd),
    }
}
