//! A child's stderr: always drained, passed on to ours with secrets masked, and its end kept.

use std::io::Write;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::logging;
use crate::tools::Secrets;

const TAIL_BYTES: usize = 4 * 1024;
const READ_BYTES: usize = 16 * 1024;

#[derive(Default)]
pub struct Stderr(Mutex<State>);

#[derive(Default)]
struct State {
    secrets: Secrets,
    /// Read, but held back because a secret may go on in the next read.
    held: Vec<u8>,
    tail: Vec<u8>,
    capture: Option<Capture>,
}

/// All that was written, up to a little over `most` bytes.
struct Capture {
    bytes: Vec<u8>,
    most: usize,
}

impl Stderr {
    /// Masks these from now on. A process can print a secret long after its call.
    pub fn mask(&self, secrets: &Secrets) {
        if !secrets.is_empty() {
            self.0.lock().secrets.remember(secrets);
        }
    }

    /// Keeps what is written for [`Self::captured`], and does not pass it on.
    pub fn capture(&self, most: usize) {
        self.0.lock().capture = Some(Capture { bytes: Vec::new(), most });
    }

    /// `None` if it was too much. Call it when the process has ended.
    pub fn captured(&self) -> Option<String> {
        let Capture { bytes, most } = self.0.lock().capture.take()?;
        (bytes.len() <= most).then(|| String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Lends out the secrets that the process has been given.
    pub fn with_secrets<T>(&self, read: impl FnOnce(&Secrets) -> T) -> T {
        read(&self.0.lock().secrets)
    }

    pub(super) async fn drain(self: Arc<Self>, mut pipe: impl AsyncRead + Unpin) {
        let mut chunk = vec![0; READ_BYTES];
        while let Ok(read @ 1..) = pipe.read(&mut chunk).await {
            let mut state = self.0.lock();
            state.held.extend_from_slice(&chunk[..read]);
            let safe = state.safe_length();
            state.release(safe);
        }
    }

    /// The last few kilobytes. Call it when the process has ended.
    pub(super) fn tail(&self) -> String {
        let mut state = self.0.lock();
        let rest = state.held.len();
        state.release(rest);
        String::from_utf8_lossy(&state.tail).into_owned()
    }
}

impl State {
    /// How much of what is held cannot be the start of a secret.
    fn safe_length(&self) -> usize {
        let whole_lines = memchr::memrchr(b'\n', &self.held).map_or(0, |end| end + 1);
        let cut = whole_lines.max(self.held.len().saturating_sub(self.secrets.longest()));
        let across = self.secrets.find(&self.held).into_iter().find(|found| found.contains(&cut));
        across.map_or(cut, |found| found.end)
    }

    fn release(&mut self, length: usize) {
        if length == 0 {
            return;
        }
        let masked = self.secrets.mask_bytes(&self.held[..length]);
        match &mut self.capture {
            Some(capture) if capture.bytes.len() > capture.most => {}
            Some(capture) => capture.bytes.extend_from_slice(&masked),
            None => _ = logging::stderr().write_all(&masked),
        }
        self.tail.extend_from_slice(&masked);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
        self.held.drain(..length);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_secret_that_is_split_between_reads_is_masked() {
        let text = b"key hunter2 and hunter2";
        for cut in 0..text.len() {
            let (stderr, mut secrets) = (Arc::new(Stderr::default()), Secrets::default());
            secrets.add(&"hunter2".into());
            stderr.mask(&secrets);
            Arc::clone(&stderr).drain(text[..cut].chain(&text[cut..])).await;
            assert_eq!(stderr.tail(), "key [secret] and [secret]");
        }
    }
}
