//! Resolving `[[python]]` and `[[worker]]`.

use std::num::NonZeroUsize;

use super::resolver::Resolver;
use crate::config::file::{PythonTable, WorkerTable};
use crate::config::sources::{PythonSource, PythonTarget, WorkerSource};
use crate::protocol::{Seconds, WorkerOptions};

impl Resolver<'_> {
    pub fn python(&mut self, at: &str, table: PythonTable) -> Option<PythonSource> {
        let pool = WorkerOptions {
            count: self.count(at, table.count, table.workers),
            calls_per_worker: table.calls_per_worker,
            idle_timeout: table.idle_timeout,
            recycle_after: table.recycle_after,
            start: table.start,
            start_timeout: self.start_timeout(at, table.start_timeout).map(Seconds),
            env: self.env(at, &table.env),
            cwd: table.cwd.map(|cwd| self.path_of(&cwd).display().to_string()),
        };
        let target = match (table.file, table.module) {
            (Some(file), None) => PythonTarget::File(self.path_of(&file)),
            (None, Some(name)) if name.ends_with(".py") || name.contains('/') => {
                self.problem(
                    &format!("{at}/module"),
                    "'module' takes a dotted name; for a path, use 'file'",
                );
                return None;
            }
            (None, Some(name)) => PythonTarget::Module { name, root: self.folder().into() },
            _ => {
                self.problem(at, "[[python]] needs either 'file' or 'module'");
                return None;
            }
        };
        Some(PythonSource { target, sandbox: self.named_sandbox(at, table.sandbox), pool })
    }

    pub fn worker(&mut self, at: &str, table: WorkerTable) -> Option<WorkerSource> {
        let pool = WorkerOptions {
            count: self.count(at, table.count, table.workers),
            calls_per_worker: table.calls_per_worker,
            idle_timeout: table.idle_timeout,
            recycle_after: table.recycle_after,
            start_timeout: self.start_timeout(at, table.start_timeout).map(Seconds),
            ..WorkerOptions::default()
        };
        let launch = self.launch(at, table.argv, table.cwd, &table.env)?;
        Some(WorkerSource { launch, sandbox: self.named_sandbox(at, table.sandbox), pool })
    }

    fn count(
        &mut self,
        at: &str,
        count: Option<NonZeroUsize>,
        workers: Option<NonZeroUsize>,
    ) -> Option<NonZeroUsize> {
        if count.is_some() && workers.is_some() {
            self.problem(
                &format!("{at}/workers"),
                "'workers' is another name for 'count'; keep one",
            );
        }
        count.or(workers)
    }
}
