//! Handing descriptors to another process.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::io::{Errno, FdFlags, fcntl_setfd};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use tokio::io::Interest;
use tokio::net::UnixStream;
use tokio::process::Command;

/// Lets the command's process, and no other child, have `descriptor` under its present number.
#[expect(unsafe_code)]
pub fn inherit(command: &mut Command, descriptor: OwnedFd) {
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(move || Ok(fcntl_setfd(&descriptor, FdFlags::empty())?)) };
}

/// Sends a message of a few bytes, which a Unix socket takes whole, with three descriptors.
pub async fn send_descriptors(
    socket: &UnixStream,
    message: &[u8],
    descriptors: [BorrowedFd<'_>; 3],
) -> io::Result<()> {
    let send = || {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
        sendmsg(socket, &[IoSlice::new(message)], &mut control, SendFlags::empty())?;
        Ok(())
    };
    socket.async_io(Interest::WRITABLE, send).await
}

/// Whether the system has no process, descriptor or memory to give.
pub fn is_exhaustion(error: &io::Error) -> bool {
    matches!(
        Errno::from_io_error(error),
        Some(Errno::AGAIN | Errno::MFILE | Errno::NFILE | Errno::NOMEM | Errno::TOOMANYREFS)
    )
}
