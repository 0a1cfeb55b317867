//! Passing the workers' log records and spans to the host, with secrets masked.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde::Serialize;
use serde_json::{Map, Value};
use tokio::sync::watch;

use crate::logging;
use crate::protocol::{LogRecord, Notification, SpanRecord, Subscribe};
use crate::rpc::Peer;
use crate::tools::Secrets;

/// Records and spans are dropped, and counted, while the host has this much output to read.
const MOST_BACKLOG: usize = 16 << 20;
const DROPS_PER_WARNING: usize = 100_000;
/// The numbers of two of Python's log levels.
const INFO: u32 = 20;
const WARNING: u32 = 30;
const OWN_LOGGER: &str = "sidecall";

/// Which logs and spans the host has asked for.
pub struct HostSubscription {
    host: Arc<Peer>,
    pub wanted: Subscribe,
}

#[derive(Default)]
pub struct Telemetry {
    subscription: watch::Sender<Option<HostSubscription>>,
    dropped: AtomicUsize,
    own_warnings: AtomicUsize,
}

impl Telemetry {
    pub fn subscribe(&self, host: &Arc<Peer>, wanted: Subscribe) {
        self.subscription.send_replace(Some(HostSubscription { host: Arc::clone(host), wanted }));
    }

    /// Follows changes of the subscription. The receiver sees the present one as a change.
    pub fn follow(&self) -> watch::Receiver<Option<HostSubscription>> {
        let mut receiver = self.subscription.subscribe();
        receiver.mark_changed();
        receiver
    }

    /// Passes a record to the host. If the host takes no logs, a warning or worse goes to stderr.
    pub fn log(&self, mut record: LogRecord, secrets: &Secrets) {
        for text in
            [&mut record.logger, &mut record.message].into_iter().chain(&mut record.traceback)
        {
            secrets.mask(text);
        }
        if let Some(fields) = &mut record.fields {
            mask_fields(secrets, fields);
        }
        match self.host_of_logs() {
            Some(host) => self.send(&host, &record),
            None if record.level >= WARNING && record.shown != Some(true) => {
                let traceback =
                    record.traceback.map(|text| format!("{text}\n")).unwrap_or_default();
                let text = format!("{}\n{traceback}", record.message);
                _ = logging::stderr().write_all(text.as_bytes());
                if record.logger == OWN_LOGGER {
                    self.own_warnings.fetch_add(1, Ordering::Relaxed);
                }
            }
            None => {}
        }
    }

    /// How many warnings of sidecall's own the workers have had printed, such as that a tool is
    /// passed over.
    pub fn own_warnings(&self) -> usize {
        self.own_warnings.load(Ordering::Relaxed)
    }

    pub fn span(&self, mut span: SpanRecord, secrets: &Secrets) {
        let Some(host) = self.host_if(|wanted| wanted.spans == Some(true)) else { return };
        secrets.mask(&mut span.name);
        if let Some(text) = &mut span.status_message {
            secrets.mask(text);
        }
        mask_fields(secrets, &mut span.attributes);
        for event in &mut span.events {
            secrets.mask(&mut event.name);
            mask_fields(secrets, &mut event.attributes);
        }
        for link in &mut span.links {
            mask_fields(secrets, &mut link.attributes);
        }
        self.send(&host, &span);
    }

    /// Logs a message about the workers, in our own log and in the host's.
    pub fn inform(&self, message: &str) {
        tracing::info!("{message}");
        self.log(own_record(INFO, message), &Secrets::default());
    }

    /// As [`Self::inform`], and on stderr if the host takes no logs.
    pub fn warn(&self, message: &str) {
        match self.host_of_logs() {
            Some(host) => {
                tracing::info!("{message}");
                self.send(&host, &own_record(WARNING, message));
            }
            None => tracing::warn!("{message}"),
        }
    }

    fn host_of_logs(&self) -> Option<Arc<Peer>> {
        self.host_if(|wanted| wanted.log_levels.is_some())
    }

    fn host_if(&self, wants: fn(&Subscribe) -> bool) -> Option<Arc<Peer>> {
        let subscription = self.subscription.borrow();
        let subscription =
            subscription.as_ref().filter(|subscription| wants(&subscription.wanted))?;
        Some(Arc::clone(&subscription.host))
    }

    fn send(&self, host: &Peer, message: &(impl Notification + Serialize)) {
        if host.backlog() < MOST_BACKLOG {
            host.notify(message);
        } else if self.dropped.fetch_add(1, Ordering::Relaxed).is_multiple_of(DROPS_PER_WARNING) {
            tracing::warn!(
                "log records and spans are being dropped, as the host does not read them"
            );
        }
    }
}

fn own_record(level: u32, message: &str) -> LogRecord {
    LogRecord {
        logger: OWN_LOGGER.to_owned(),
        level,
        message: message.to_owned(),
        ..LogRecord::default()
    }
}

fn mask_fields(secrets: &Secrets, fields: &mut Map<String, Value>) {
    if !secrets.is_empty() {
        let mut masked = Value::Object(std::mem::take(fields));
        secrets.mask_value(&mut masked);
        if let Value::Object(masked) = masked {
            *fields = masked;
        }
    }
}
