//! Asking a template to fork.
//!
//! A request is its number, in eight bytes, with the descriptors of the fork's stdin, stdout and
//! stderr. The reports are lines: `NUMBER started PID`, from the fork once it leads a session, and
//! `NUMBER exited WAIT_STATUS` or `NUMBER refused ERRNO`, from the template.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;

use futures_util::StreamExt;
use parking_lot::Mutex;
use tokio::io::Interest;
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::{oneshot, watch};
use tokio_util::codec::{FramedRead, LinesCodec};

use crate::sys;

const LONGEST_REPORT: usize = 100;

pub struct ForkChannel {
    requests: Arc<Mutex<ForkRequests>>,
}

struct ForkRequests {
    last_number: u64,
    /// By number. An entry lives until its fork has exited or was refused.
    open: HashMap<u64, ForkRequest>,
    /// `None` once the template has ended, which its forks may long outlive.
    socket: Option<Arc<OwnedWriteHalf>>,
}

struct ForkRequest {
    started: Option<oneshot::Sender<io::Result<i32>>>,
    exited: watch::Sender<Option<ExitStatus>>,
}

impl ForkChannel {
    /// The channel, and the end that the template gets.
    pub(super) fn new() -> io::Result<(Self, OwnedFd)> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let (reports, socket) = UnixStream::from_std(ours)?.into_split();
        let requests =
            ForkRequests { last_number: 0, open: HashMap::new(), socket: Some(socket.into()) };
        let requests = Arc::new(Mutex::new(requests));
        sys::spawn_task(read_reports(reports, Arc::clone(&requests)));
        Ok((Self { requests }, theirs.into()))
    }

    pub fn is_open(&self) -> bool {
        self.requests.lock().socket.is_some()
    }

    pub fn was_used(&self) -> bool {
        self.requests.lock().last_number > 0
    }

    /// Gives the fork's process id.
    pub(super) async fn fork(&self, pipes: [OwnedFd; 3]) -> io::Result<(i32, ExitReport)> {
        let (started, start) = oneshot::channel();
        let (exited, exit) = watch::channel(None);
        let ended = || io::Error::new(io::ErrorKind::BrokenPipe, "it ended as it was forked");
        let request = ForkRequest { started: Some(started), exited };
        let (number, socket) = self.requests.lock().add(request).ok_or_else(ended)?;
        let descriptors = pipes.each_ref().map(AsFd::as_fd);
        let socket: &UnixStream = (*socket).as_ref();
        let send = || sys::send_with_descriptors(socket, &number.to_le_bytes(), &descriptors);
        if let Err(error) = socket.async_io(Interest::WRITABLE, send).await {
            self.requests.lock().open.remove(&number);
            return Err(error);
        }
        drop(pipes);
        let pid = start.await.map_err(|_| ended())??;
        Ok((pid, ExitReport(exit)))
    }
}

impl ForkRequests {
    /// Gives the request's number, and the socket to send it on.
    fn add(&mut self, request: ForkRequest) -> Option<(u64, Arc<OwnedWriteHalf>)> {
        let socket = self.socket.clone()?;
        self.last_number += 1;
        self.open.insert(self.last_number, request);
        Some((self.last_number, socket))
    }

    /// Acts on one line of report. A line that is malformed, or names no open request, is ignored.
    fn receive(&mut self, line: &str) {
        let Some((number, event, value)) = parse_report(line) else { return };
        let Entry::Occupied(mut request) = self.open.entry(number) else { return };
        match event {
            "started" => request.get_mut().resolve_start(Ok(value)),
            "exited" => _ = request.remove().exited.send(Some(ExitStatus::from_raw(value))),
            "refused" => request.remove().resolve_start(Err(io::Error::from_raw_os_error(value))),
            _ => {}
        }
    }
}

impl ForkRequest {
    fn resolve_start(&mut self, outcome: io::Result<i32>) {
        if let Some(started) = self.started.take() {
            _ = started.send(outcome);
        }
    }
}

/// A report's request number, event and value.
fn parse_report(line: &str) -> Option<(u64, &str, i32)> {
    let mut words = line.split(' ');
    Some((words.next()?.parse().ok()?, words.next()?, words.next()?.parse().ok()?))
}

async fn read_reports(reports: OwnedReadHalf, requests: Arc<Mutex<ForkRequests>>) {
    let mut lines = FramedRead::new(reports, LinesCodec::new_with_max_length(LONGEST_REPORT));
    while let Some(Ok(line)) = lines.next().await {
        requests.lock().receive(&line);
    }
    let mut requests = requests.lock();
    requests.socket = None;
    requests.open.clear();
}

/// The template's report that a fork has exited.
pub(super) struct ExitReport(watch::Receiver<Option<ExitStatus>>);

impl ExitReport {
    /// Never resolves if the template has ended first.
    pub async fn received(&mut self) {
        if self.0.wait_for(Option::is_some).await.is_err() {
            std::future::pending::<()>().await;
        }
    }

    pub fn status(&self) -> Option<ExitStatus> {
        *self.0.borrow()
    }
}
