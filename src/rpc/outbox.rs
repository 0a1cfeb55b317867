//! The queue of outgoing frames. Sending never waits; the senders keep it bounded by asking for
//! the backlog before they take on more work.

use std::collections::VecDeque;
use std::io;

use parking_lot::Mutex;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::Notify;

use crate::sys;

/// Frames that are ready together go out in one write, up to this size.
const WRITE_BYTES: usize = 64 * 1024;

#[derive(Default)]
pub(super) struct Outbox {
    queue: Mutex<OutboxQueue>,
    changed: Notify,
}

#[derive(Default)]
struct OutboxQueue {
    writes: VecDeque<QueuedWrite>,
    /// The size of the queued writes, and of the one that is under way.
    bytes: usize,
    closed: bool,
}

enum QueuedWrite {
    Ready(Vec<u8>),
    /// A frame of about this size, which is made on another thread when its turn comes.
    Deferred(usize, Box<dyn FnOnce() -> Vec<u8> + Send>),
}

impl Outbox {
    pub fn push(&self, frame: Vec<u8>) {
        let mut queue = self.queue.lock();
        if queue.closed {
            return;
        }
        queue.bytes += frame.len();
        match queue.writes.back_mut() {
            Some(QueuedWrite::Ready(last)) if last.len() + frame.len() <= WRITE_BYTES => {
                last.extend(frame)
            }
            _ => queue.writes.push_back(QueuedWrite::Ready(frame)),
        }
        self.changed.notify_one();
    }

    pub fn push_deferred(&self, size: usize, make: impl FnOnce() -> Vec<u8> + Send + 'static) {
        let mut queue = self.queue.lock();
        if queue.closed {
            return;
        }
        queue.bytes += size;
        queue.writes.push_back(QueuedWrite::Deferred(size, Box::new(make)));
        self.changed.notify_one();
    }

    pub fn backlog(&self) -> usize {
        self.queue.lock().bytes
    }

    /// Takes no more frames. Those that are queued are still written.
    pub fn close(&self) {
        self.queue.lock().closed = true;
        self.changed.notify_one();
    }

    /// Writes frames as they come, until the outbox is closed and empty.
    pub async fn write_to(&self, mut output: impl AsyncWrite + Unpin) -> io::Result<()> {
        loop {
            let (next, closed) = {
                let mut queue = self.queue.lock();
                (queue.writes.pop_front(), queue.closed)
            };
            let (size, bytes) = match next {
                Some(QueuedWrite::Ready(bytes)) => (bytes.len(), bytes),
                Some(QueuedWrite::Deferred(size, make)) => (size, sys::compute(size, make).await),
                None if closed => return Ok(()),
                None => {
                    self.changed.notified().await;
                    continue;
                }
            };
            output.write_all(&bytes).await?;
            output.flush().await?;
            self.queue.lock().bytes -= size;
        }
    }
}
