//! Logs: warnings to stderr, and more to rolling files in the state folder.
//!
//! Both go through a bounded queue and a thread, and drop what does not fit, so a slow disk or a
//! stderr that nobody reads never holds up a call.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use parking_lot::Mutex;
use tracing::{Event, Subscriber};
use tracing_appender::non_blocking::{NonBlocking, NonBlockingBuilder, WorkerGuard};
use tracing_appender::rolling::{RollingFileAppender, Rotation};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

use crate::config::Limits;

const QUEUED_WRITES: usize = 1024;
const FLUSH_WAIT: Duration = Duration::from_millis(250);

static WRITER_THREADS: Mutex<Vec<WorkerGuard>> = Mutex::new(Vec::new());

fn in_background(writer: impl Write + Send + 'static) -> NonBlocking {
    let (queue, guard) =
        NonBlockingBuilder::default().buffered_lines_limit(QUEUED_WRITES).finish(writer);
    WRITER_THREADS.lock().push(guard);
    queue
}

/// Our stderr, for writers that must never wait.
pub fn stderr() -> NonBlocking {
    static STDERR: LazyLock<NonBlocking> = LazyLock::new(|| in_background(UnlockedStderr));
    STDERR.clone()
}

/// Writes to stderr without the standard library's lock, which a write to a full pipe would hold
/// for good.
struct UnlockedStderr;

impl Write for UnlockedStderr {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(rustix::io::write(rustix::stdio::stderr(), bytes)?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Starts logging. `SIDECALL_LOG` sets the level of the files, which is `info` by default.
pub fn start(state_folder: Option<&Path>, limits: Limits) {
    // Only sidecall's own events are logged. At their finer levels, libraries print whole requests,
    // with their secrets.
    let ours = |level| Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    let level = std::env::var("SIDECALL_LOG").ok().and_then(|level| level.parse().ok());
    let to_files = state_folder.map(|folder| {
        let files = LogFiles { folder: folder.join("logs"), limits, appender: None };
        tracing_subscriber::fmt::layer()
            .with_writer(in_background(files))
            .with_filter(ours(level.unwrap_or(LevelFilter::INFO)))
    });
    let to_stderr =
        tracing_subscriber::fmt::layer().event_format(PlainFormat).with_writer(stderr());
    _ = tracing_subscriber::registry()
        .with(to_files)
        .with(to_stderr.with_filter(ours(LevelFilter::WARN)))
        .try_init();
}

/// Writes out what is queued. Call it last.
pub fn finish() {
    let threads = std::mem::take(&mut *WRITER_THREADS.lock());
    if !threads.is_empty() {
        // Dropping a `WorkerGuard` waits for its thread, which may be stuck for good on a full
        // stderr. So another thread drops them, and this one waits only briefly.
        let (done, finished) = std::sync::mpsc::channel::<()>();
        _ = std::thread::Builder::new().spawn(move || drop((threads, done)));
        _ = finished.recv_timeout(FLUSH_WAIT);
    }
}

/// The log files of a state folder. Lines are dropped once the day's file, which every sidecar on
/// that state shares, is full.
struct LogFiles {
    folder: PathBuf,
    limits: Limits,
    /// Opened with the first line, so that a quiet sidecar leaves no file.
    appender: Option<RollingFileAppender>,
}

impl LogFiles {
    fn open(&self) -> Option<RollingFileAppender> {
        // A state folder that was deleted is not made again for the sake of a log.
        if !self.folder.parent()?.is_dir() {
            return None;
        }
        std::fs::create_dir_all(&self.folder).ok()?;
        RollingFileAppender::builder()
            .rotation(Rotation::DAILY)
            .filename_suffix("log")
            .max_log_files(self.limits.log_files)
            .build(&self.folder)
            .ok()
    }
}

impl Write for LogFiles {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if self.appender.is_none() {
            self.appender = self.open();
        }
        let today = self.folder.join(jiff::Timestamp::now().strftime("%Y-%m-%d.log").to_string());
        let size = today.metadata().map_or(0, |file| file.len());
        let fits = size + line.len() as u64 <= self.limits.log_bytes as u64;
        match &mut self.appender {
            Some(appender) if fits => appender.write(line),
            _ => Ok(line.len()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.appender.as_mut().map_or(Ok(()), Write::flush)
    }
}

/// Writes an event as `sidecall: MESSAGE`, for a person who reads stderr.
struct PlainFormat;

impl<S, N> FormatEvent<S, N> for PlainFormat
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut out: Writer<'_>,
        event: &Event<'_>,
    ) -> std::fmt::Result {
        write!(out, "sidecall: ")?;
        context.format_fields(out.by_ref(), event)?;
        writeln!(out)
    }
}
