//! A sandboxed thread that is blocked in a system call: reading the call's arguments, and replying.

use std::ffi::{CStr, OsStr, c_int};
use std::fs::{self, File};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::io::{Errno, Result};

pub struct CallingThread<'a> {
    listener: BorrowedFd<'a>,
    notification: libc::seccomp_notif,
}

pub enum SyscallReply {
    /// The kernel carries out the call. The program can still change the memory that the arguments
    /// point to, so this reply must never depend on what was read there.
    Proceed,
    /// The warden has carried out the call in the program's place.
    Done,
    /// The call returns this descriptor. Of the flags, only `CLOEXEC` counts.
    Opened(OwnedFd, OFlags),
}

impl<'a> CallingThread<'a> {
    /// Fails if the thread has been interrupted or killed meanwhile.
    pub fn receive(listener: BorrowedFd<'a>) -> Result<Self> {
        let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
        let mut notification = libc::seccomp_notif { id: 0, pid: 0, flags: 0, data };
        seccomp_ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notification)?;
        Ok(Self { listener, notification })
    }

    pub fn syscall_number(&self) -> libc::c_long {
        self.notification.data.nr.into()
    }

    pub fn arguments(&self) -> [u64; 6] {
        self.notification.data.args
    }

    /// Reads up to `length` bytes of the thread's memory.
    pub fn read(&self, address: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        let memory = File::open(self.in_proc("mem")).map_err(|_| Errno::PERM)?;
        let read = memory.read_at(&mut bytes, address).map_err(|_| Errno::FAULT)?;
        bytes.truncate(read);
        let mut id = self.notification.id;
        // If the thread was killed during the read, its id may belong to another process by now.
        seccomp_ioctl(self.listener, libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut id)?;
        Ok(bytes)
    }

    pub fn path(&self, address: u64) -> Result<PathBuf> {
        let bytes = self.read(address, libc::PATH_MAX as usize)?;
        let text = CStr::from_bytes_until_nul(&bytes).map_err(|_| Errno::NAMETOOLONG)?;
        Ok(OsStr::from_bytes(text.to_bytes()).into())
    }

    /// Opens what `path` means to the caller, from its descriptor `folder`. An empty path means
    /// that descriptor itself.
    pub fn open(&self, folder: c_int, path: &Path, flags: OFlags) -> Result<OwnedFd> {
        let flags = flags | OFlags::CLOEXEC;
        let open_in_proc =
            |name: &str, flags| rustix::fs::open(self.in_proc(name), flags, Mode::empty());
        let start = match folder {
            libc::AT_FDCWD => "cwd".to_owned(),
            descriptor => format!("fd/{descriptor}"),
        };
        if path.as_os_str().is_empty() {
            return open_in_proc(&start, flags - OFlags::NOFOLLOW);
        }
        // The C library uses this path to change the mode of a file that it holds open.
        let number = path.to_str().and_then(|path| path.strip_prefix("/proc/self/fd/"));
        if let Some(number) = number.and_then(|number| number.parse::<c_int>().ok()) {
            return open_in_proc(&format!("fd/{number}"), flags);
        }
        // The links in /proc would lead to the warden's own files, or into other processes.
        let resolve = ResolveFlags::NO_MAGICLINKS;
        if path.is_absolute() {
            return openat2(CWD, path, flags, Mode::empty(), resolve);
        }
        openat2(
            open_in_proc(&start, OFlags::PATH | OFlags::CLOEXEC)?,
            path,
            flags,
            Mode::empty(),
            resolve,
        )
    }

    /// The flags of one of the thread's descriptors.
    pub fn flags_of(&self, descriptor: c_int) -> Result<OFlags> {
        let fdinfo = fs::read_to_string(self.in_proc(&format!("fdinfo/{descriptor}")));
        let fdinfo = fdinfo.map_err(|_| Errno::BADF)?;
        let octal = fdinfo.lines().find_map(|line| line.strip_prefix("flags:")).unwrap_or_default();
        let bits = u32::from_str_radix(octal.trim(), 8).map_err(|_| Errno::BADF)?;
        Ok(OFlags::from_bits_retain(bits))
    }

    /// Puts `file` in the place of one of the thread's descriptors.
    pub fn replace(&self, descriptor: c_int, file: &OwnedFd, flags: OFlags) -> Result<()> {
        self.add(file, flags, libc::SECCOMP_ADDFD_FLAG_SETFD, descriptor)
    }

    pub fn reply(self, reply: Result<SyscallReply>) {
        let (error, flags) = match reply {
            Ok(SyscallReply::Opened(file, flags)) => {
                match self.add(&file, flags, libc::SECCOMP_ADDFD_FLAG_SEND, 0) {
                    Ok(()) => return,
                    Err(error) => (-error.raw_os_error(), 0),
                }
            }
            Ok(SyscallReply::Proceed) => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Ok(SyscallReply::Done) => (0, 0),
            Err(error) => (-error.raw_os_error(), 0),
        };
        let mut response =
            libc::seccomp_notif_resp { id: self.notification.id, val: 0, error, flags };
        _ = seccomp_ioctl(self.listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response);
    }

    fn add(&self, file: &OwnedFd, flags: OFlags, how: libc::c_ulong, number: c_int) -> Result<()> {
        let mut request = libc::seccomp_notif_addfd {
            id: self.notification.id,
            flags: how as u32,
            srcfd: file.as_raw_fd() as u32,
            newfd: number as u32,
            newfd_flags: (flags & OFlags::CLOEXEC).bits(),
        };
        seccomp_ioctl(self.listener, libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut request)
    }

    fn in_proc(&self, name: &str) -> String {
        format!("/proc/{}/{name}", self.notification.pid)
    }
}

#[expect(unsafe_code)]
fn seccomp_ioctl<T>(listener: BorrowedFd, request: libc::Ioctl, argument: &mut T) -> Result<()> {
    // SAFETY: every use in this file passes the type that its request is defined with.
    match unsafe { libc::ioctl(listener.as_raw_fd(), request, std::ptr::from_mut(argument)) } {
        -1 => Err(Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO)),
        _ => Ok(()),
    }
}
