//! The process under test: starting it, its three pipes, and making sure that it ends.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::codec::Decoder;
use tokio_util::task::AbortOnDropHandle;

use crate::rpc::{Codec, Frame, Framing};
use crate::sys::{self, ProcessGroup, Reaper};

pub const MOST_FRAME_BYTES: usize = 128 << 20;
/// Reading goes on while the transcript writes, up to this many frames.
const MOST_UNREAD: usize = 1024;
const READ_BYTES: usize = 8 << 10;
/// How many bytes are kept from the end of stderr.
const STDERR_TAIL: usize = 16 << 10;
/// The time between SIGTERM and SIGKILL. The protocol gives a server this long to end.
const GRACE: Duration = Duration::from_secs(2);
/// How long the end of stderr is awaited, since a child of the server may hold it open for ever.
const STDERR_WAIT: Duration = Duration::from_millis(200);

/// How to start the process under test.
pub struct TestCommand {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    pub folder: PathBuf,
    pub env: Vec<(String, String)>,
}

pub struct ReceivedFrame {
    pub frame: Frame,
    pub framing: Option<Framing>,
    /// Whether the output ended in the middle of the frame, as it does without a last line break.
    pub is_unfinished: bool,
}

pub struct TestedProcess {
    child: Child,
    group: ProcessGroup,
    reaper: Reaper,
    input: Option<ChildStdin>,
    frames: mpsc::Receiver<ReceivedFrame>,
    reader: Option<AbortOnDropHandle<()>>,
    stderr: Arc<Mutex<Vec<u8>>>,
    stderr_reader: Option<AbortOnDropHandle<()>>,
}

impl TestedProcess {
    pub fn start(server: &TestCommand, state: &Path) -> io::Result<Self> {
        let mut command = Command::new(&server.program);
        command.args(&server.arguments).current_dir(&server.folder);
        command.env("SIDECALL_STATE", state).envs(server.env.iter().cloned());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let reaper = Reaper::default();
        let spawned = reaper.spawn(&mut command);
        // The command holds the reaper's input open, which would keep the reaper from finishing.
        drop(command);
        let (mut child, group) = spawned.inspect_err(|_| reaper.finish())?;

        let (sender, frames) = mpsc::channel(MOST_UNREAD);
        let stderr = Arc::default();
        let reader = child.stdout.take().map(|pipe| sys::spawn_task(read_frames(pipe, sender)));
        let stderr_reader =
            child.stderr.take().map(|pipe| sys::spawn_task(keep_tail(pipe, Arc::clone(&stderr))));
        Ok(Self {
            input: child.stdin.take(),
            reader: reader.map(AbortOnDropHandle::new),
            stderr_reader: stderr_reader.map(AbortOnDropHandle::new),
            child,
            group,
            reaper,
            frames,
            stderr,
        })
    }

    pub async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.input.as_mut().ok_or(io::ErrorKind::BrokenPipe)?.write_all(bytes).await
    }

    /// `None` at the end of the output.
    pub async fn read(&mut self) -> Option<ReceivedFrame> {
        self.frames.recv().await
    }

    pub fn close_input(&mut self) {
        self.input = None;
    }

    pub async fn close_output(&mut self) {
        if let Some(reader) = self.reader.take() {
            reader.abort();
            _ = reader.await;
        }
    }

    pub fn signal(&self, name: &str) {
        if let (Some(id), Some(signal)) = (self.child.id(), sys::signal_named(name)) {
            sys::send_signal(id, signal);
        }
    }

    /// Sends SIGTERM to its group, as a sidecar does.
    pub fn terminate(&self) {
        self.group.terminate();
    }

    /// Its exit status, or the name of the signal that ended it.
    pub async fn exited(&mut self) -> io::Result<String> {
        let status = self.child.wait().await?;
        let code = status.code().map(|code| code.to_string());
        Ok(code.or_else(|| sys::signal_name(status)).unwrap_or_default())
    }

    /// The end of its stderr. Call this once it has exited.
    pub async fn stderr(&mut self) -> String {
        if let Some(reader) = self.stderr_reader.take() {
            _ = timeout(STDERR_WAIT, reader).await;
        }
        String::from_utf8_lossy(&self.stderr.lock()).into_owned()
    }

    pub async fn stop(&mut self) {
        self.input = None;
        if self.child.id().is_some() {
            self.group.terminate();
            if timeout(GRACE, self.child.wait()).await.is_err() {
                self.group.kill();
                _ = self.child.wait().await;
            }
        }
    }
}

impl Drop for TestedProcess {
    fn drop(&mut self) {
        if self.group.is_empty() {
            self.reaper.forget(self.group);
        }
        self.reaper.finish();
    }
}

async fn read_frames(mut pipe: ChildStdout, sender: mpsc::Sender<ReceivedFrame>) {
    let (mut codec, mut buffer) = (Codec::new(MOST_FRAME_BYTES), BytesMut::new());
    let mut has_ended = false;
    loop {
        let frame =
            if has_ended { codec.decode_eof(&mut buffer) } else { codec.decode(&mut buffer) };
        if let Ok(Some(frame)) = frame {
            let received =
                ReceivedFrame { frame, framing: codec.framing(), is_unfinished: has_ended };
            if sender.send(received).await.is_err() {
                break;
            }
        } else if has_ended {
            break;
        } else {
            buffer.reserve(READ_BYTES);
            has_ended = !matches!(pipe.read_buf(&mut buffer).await, Ok(1..));
        }
    }
}

async fn keep_tail(mut pipe: ChildStderr, tail: Arc<Mutex<Vec<u8>>>) {
    let mut chunk = vec![0; STDERR_TAIL];
    while let Ok(length @ 1..) = pipe.read(&mut chunk).await {
        let mut tail = tail.lock();
        tail.extend_from_slice(&chunk[..length]);
        let excess = tail.len().saturating_sub(STDERR_TAIL);
        tail.drain(..excess);
    }
}
