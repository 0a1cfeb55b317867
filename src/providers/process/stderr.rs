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
pub struct Stderr(Mutex<StderrState>);

#[derive(Default)]
struct StderrState {
    secrets: Secrets,
    /// Bytes that were read but not yet passed on, because a secret may continue in the next read.
    unmasked: Vec<u8>,
    tail: Vec<u8>,
    capture: Option<Capture>,
}

/// All that was written, up to a little over `most` bytes.
struct Capture {
    bytes: Vec<u8>,
    most: usize,
}

impl Stderr {
    /// Masks these secrets from now on, because a process can print a secret long after its call.
    pub fn mask(&self, secrets: &Secrets) {
        if !secrets.is_empty() {
            self.0.lock().secrets.remember(secrets);
        }
    }

    /// Keeps what is written for [`Self::captured`], and does not pass it on.
    pub fn capture(&self, most: usize) {
        self.0.lock().capture = Some(Capture { bytes: Vec::new(), most });
    }

    /// The captured text, or `None` if there was too much. Call this when the process has ended.
    pub fn captured(&self) -> Option<String> {
        let Capture { bytes, most } = self.0.lock().capture.take()?;
        (bytes.len() <= most).then(|| String::from_utf8_lossy(&bytes).into_owned())
    }

    /// A copy of the secrets that the process has been given.
    pub fn secrets(&self) -> Secrets {
        self.0.lock().secrets.clone()
    }

    pub(super) async fn drain(self: Arc<Self>, mut pipe: impl AsyncRead + Unpin) {
        let mut chunk = vec![0; READ_BYTES];
        while let Ok(read @ 1..) = pipe.read(&mut chunk).await {
            let mut state = self.0.lock();
            state.unmasked.extend_from_slice(&chunk[..read]);
            let safe = state.safe_length();
            state.release(safe);
        }
    }

    /// The last few kilobytes. Call it when the process has ended.
    pub(super) fn tail(&self) -> String {
        let mut state = self.0.lock();
        let rest = state.unmasked.len();
        state.release(rest);
        String::from_utf8_lossy(&state.tail).into_owned()
    }
}

impl StderrState {
    /// How many of the unmasked bytes can be passed on without cutting a secret in two.
    fn safe_length(&self) -> usize {
        let whole_lines = memchr::memrchr(b'\n', &self.unmasked).map_or(0, |end| end + 1);
        let cut = whole_lines.max(self.unmasked.len().saturating_sub(self.secrets.longest()));
        let across =
            self.secrets.find(&self.unmasked).into_iter().find(|found| found.contains(&cut));
        across.map_or(cut, |found| found.end)
    }

    /// Masks the first `length` of the unmasked bytes, and passes them on.
    fn release(&mut self, length: usize) {
        if length == 0 {
            return;
        }
        let masked = self.secrets.mask_bytes(&self.unmasked[..length]);
        match &mut self.capture {
            Some(capture) if capture.bytes.len() > capture.most => {}
            Some(capture) => capture.bytes.extend_from_slice(&masked),
            None => _ = logging::stderr().write_all(&masked),
        }
        self.tail.extend_from_slice(&masked);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
        self.unmasked.drain(..length);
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
