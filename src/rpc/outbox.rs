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
    queue: Mutex<Queue>,
    changed: Notify,
}

#[derive(Default)]
struct Queue {
    writes: VecDeque<Write>,
    /// Includes the write that is under way.
    bytes: usize,
    closed: bool,
}

enum Write {
    Ready(Vec<u8>),
    /// A frame of about this size, which is made on another thread when its turn comes.
    Unmade(usize, Box<dyn FnOnce() -> Vec<u8> + Send>),
}

impl Outbox {
    pub fn push(&self, frame: Vec<u8>) {
        let mut queue = self.queue.lock();
        if queue.closed {
            return;
        }
        queue.bytes += frame.len();
        match queue.writes.back_mut() {
            Some(Write::Ready(last)) if last.len() + frame.len() <= WRITE_BYTES => {
                last.extend(frame)
            }
            _ => queue.writes.push_back(Write::Ready(frame)),
        }
        self.changed.notify_one();
    }

    pub fn push_unmade(&self, size: usize, make: impl FnOnce() -> Vec<u8> + Send + 'static) {
        let mut queue = self.queue.lock();
        if queue.closed {
            return;
        }
        queue.bytes += size;
        queue.writes.push_back(Write::Unmade(size, Box::new(make)));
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
            match next {
                Some(write) => {
                    let (size, bytes) = match write {
                        Write::Ready(bytes) => (bytes.len(), bytes),
                        Write::Unmade(size, make) => (size, sys::compute(size, make).await),
                    };
                    output.write_all(&bytes).await?;
                    output.flush().await?;
                    self.queue.lock().bytes -= size;
                }
                None if closed => return Ok(()),
                None => self.changed.notified().await,
            }
        }
    }
}
