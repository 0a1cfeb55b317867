//! The runtime and its threads.
//!
//! tokio and tracing-appender panic if the system refuses them a thread, and tools can use up all
//! the threads that it allows. So the sidecar takes the threads that it needs before any tool runs.

use std::any::Any;
use std::io;
use std::sync::Arc;
use std::thread::Builder;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::RwLock;
use tokio::runtime::Runtime;
use tokio::task::{JoinError, JoinHandle};

/// How many threads the sidecar needs: two for blocking work, two for logs, one that writes to the
/// store, and one that watches the host.
const NEEDED_THREADS: usize = 6;
/// The most threads for blocking work. They never end, and further work waits for one of them.
const MOST_BLOCKING: usize = 32;
/// Work on this much input takes a few milliseconds at most.
const MOST_INLINE_BYTES: usize = 64 << 10;

pub fn runtime() -> io::Result<Runtime> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(MOST_BLOCKING)
        .thread_keep_alive(Duration::from_secs(u32::MAX.into()))
        .build()
}

/// `tokio::spawn`, for a boxed future. tokio's task is compiled anew for each type of future, which
/// came to a seventh of this crate's functions.
pub fn spawn_task<T: Send + 'static>(
    task: impl Future<Output = T> + Send + 'static,
) -> JoinHandle<T> {
    tokio::spawn(Box::pin(task) as BoxFuture<'static, T>)
}

/// Whether [`compute`] hands work on this much input to another thread.
pub fn is_large(bytes: usize) -> bool {
    bytes > MOST_INLINE_BYTES
}

/// Does pure work on `bytes` of input. A small input is handled inline, and a large one on another
/// thread, so that no timeout or cancel has to wait for it.
pub async fn compute<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> T {
    if !is_large(bytes) {
        return work();
    }
    offload(work).await
}

/// Does work that may block, such as reading files, on another thread.
pub async fn offload<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match try_offload(work).await.map_err(JoinError::try_into_panic) {
        Ok(done) => done,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is ending, and drops this task next.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// Like [`offload`], but a panic is an error. The work and its result are boxed, for the same reason
/// as in [`spawn_task`].
pub async fn try_offload<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, JoinError> {
    let work: Box<dyn FnOnce() -> Box<dyn Any + Send> + Send> = Box::new(|| Box::new(work()));
    let result = tokio::task::spawn_blocking(work).await?;
    Ok(*result.downcast().expect("the work gives a T"))
}

/// Fails if the system would refuse the sidecar its threads. Otherwise it starts two threads for
/// blocking work, because one may be reading a terminal for good.
pub fn reserve_threads() -> io::Result<()> {
    let gate = Arc::new(RwLock::new(()));
    let wait_at_gate = || {
        let gate = Arc::clone(&gate);
        move || drop(gate.read())
    };

    let closed = gate.write();
    let trial: Vec<_> = (0..NEEDED_THREADS).map(|_| Builder::new().spawn(wait_at_gate())).collect();
    drop(closed);
    for thread in trial {
        _ = thread?.join();
    }

    let _closed = gate.write();
    tokio::task::spawn_blocking(wait_at_gate());
    tokio::task::spawn_blocking(wait_at_gate());
    Ok(())
}
