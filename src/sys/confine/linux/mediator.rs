//! Answering the system calls that neither Landlock nor a filter can judge.
//!
//! A program can change a path after the warden has read it. So the warden carries out the call
//! itself, on its own copy of the path, or lets it proceed only where Landlock still checks it.

use std::collections::HashSet;
use std::ffi::{OsStr, c_int};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libc::{AT_FDCWD, AT_SYMLINK_NOFOLLOW};
use rustix::fs::{self, AtFlags, Gid, Mode, OFlags, Timespec, Timestamps, Uid};
use rustix::io::{Errno, Result};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use super::caller::{CallingThread, SyscallReply};
use super::files::{current_path, proc_path};
use super::tree;

pub struct Mediator {
    /// The files and folders whose modes, owners and times may be changed.
    pub writable: Vec<PathBuf>,
    /// The program's own folder, and the only place whose sockets it may reach.
    pub temporary: PathBuf,
    /// Stands in for /dev/shm, which holds the memory of other programs.
    pub shared_memory: OwnedFd,
    /// The folders that may be listed, by device and inode. Landlock cannot grant that without also
    /// granting it for every subfolder.
    pub listable: HashSet<(u64, u64)>,
}

/// A file as a system call names it. A `path` of 0 means the descriptor itself.
struct NamedFile {
    descriptor: c_int,
    path: u64,
    flags: c_int,
}

impl Mediator {
    pub fn decide(&self, caller: &CallingThread) -> Result<SyscallReply> {
        // The arguments by position. Each call's manual page gives their meanings.
        let [a, b, c, d, e, _] = caller.arguments();
        let at = |descriptor: u64, path, flags: u64| {
            self.open_if_writable(
                caller,
                NamedFile { descriptor: descriptor as _, path, flags: flags as _ },
            )
        };
        #[cfg(target_arch = "x86_64")]
        const HERE: u64 = AT_FDCWD as u64;
        match caller.syscall_number() {
            libc::SYS_fchmod => change_mode(&at(a, 0, 0)?, b),
            libc::SYS_fchmodat => change_mode(&at(a, b, 0)?, c),
            libc::SYS_fchown => change_owner(&at(a, 0, 0)?, b, c),
            libc::SYS_fchownat => change_owner(&at(a, b, e)?, c, d),
            libc::SYS_utimensat => change_times(&at(a, b, d)?, caller, c),
            libc::SYS_openat => self.open(caller, a as c_int, b, c),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_chmod => change_mode(&at(HERE, a, 0)?, b),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_chown => change_owner(&at(HERE, a, 0)?, b, c),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_lchown => change_owner(&at(HERE, a, AT_SYMLINK_NOFOLLOW as u64)?, b, c),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_open => self.open(caller, AT_FDCWD, a, b),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_link => self.link(caller, a, b),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_unlink => self.unlink(caller, a),
            libc::SYS_linkat => self.link(caller, b, d),
            libc::SYS_unlinkat => self.unlink(caller, b),
            libc::SYS_connect => self.connect(caller, a as c_int, b, c),
            libc::SYS_setpriority | libc::SYS_ioprio_set => allow_if_inside(b),
            libc::SYS_fcntl => allow_if_inside(c),
            // The remaining calls act on the process or thread that their first argument names.
            _ => allow_if_inside(a),
        }
    }

    fn open_if_writable(&self, caller: &CallingThread, file: NamedFile) -> Result<OwnedFd> {
        let path = if file.path == 0 { PathBuf::new() } else { caller.path(file.path)? };
        if file.path != 0 && path.as_os_str().is_empty() && file.flags & libc::AT_EMPTY_PATH == 0 {
            return Err(Errno::NOENT);
        }
        let mut flags = OFlags::PATH;
        flags.set(OFlags::NOFOLLOW, file.flags & AT_SYMLINK_NOFOLLOW != 0);
        let file = caller.open(file.descriptor, &path, flags)?;
        let real_path = current_path(&file)?;
        if self.writable.iter().any(|root| real_path.starts_with(root)) {
            Ok(file)
        } else {
            Err(Errno::ACCESS)
        }
    }

    fn open(
        &self,
        caller: &CallingThread,
        folder: c_int,
        path: u64,
        flags: u64,
    ) -> Result<SyscallReply> {
        let flags = OFlags::from_bits_retain(flags as u32);
        let Ok(path) = caller.path(path) else { return Ok(SyscallReply::Proceed) };
        if let Some(name) = name_in_shared_memory(&path) {
            let kept = OFlags::ACCMODE | OFlags::CREATE | OFlags::EXCL | OFlags::TRUNC;
            // A grant of all /tmp would let the program put a link or a pipe there.
            let ours = (flags & kept) | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
            let file = fs::openat(&self.shared_memory, name, ours, Mode::RUSR | Mode::WUSR)?;
            return Ok(SyscallReply::Opened(file, flags));
        }
        let purpose = flags & (OFlags::DIRECTORY | OFlags::PATH | OFlags::ACCMODE);
        let is_listing = purpose == OFlags::DIRECTORY;
        if is_listing
            && !path.as_os_str().is_empty()
            && let Ok(opened) = caller.open(folder, &path, purpose | (flags & OFlags::NOFOLLOW))
            && let Ok(stat) = fs::fstat(&opened)
            && self.listable.contains(&(stat.st_dev, stat.st_ino))
        {
            return Ok(SyscallReply::Opened(opened, flags));
        }
        Ok(SyscallReply::Proceed)
    }

    fn link(&self, caller: &CallingThread, old: u64, new: u64) -> Result<SyscallReply> {
        let folder = &self.shared_memory;
        match [old, new].map(|path| name_in_shared_memory(&caller.path(path).ok()?)) {
            [Some(old), Some(new)] => fs::linkat(folder, old, folder, new, AtFlags::empty())?,
            _ => return Ok(SyscallReply::Proceed),
        }
        Ok(SyscallReply::Done)
    }

    fn unlink(&self, caller: &CallingThread, path: u64) -> Result<SyscallReply> {
        match caller.path(path).ok().and_then(|path| name_in_shared_memory(&path)) {
            Some(name) => fs::unlinkat(&self.shared_memory, name, AtFlags::empty())?,
            None => return Ok(SyscallReply::Proceed),
        }
        Ok(SyscallReply::Done)
    }

    /// Connects a socket of our own, and puts it in the place of the caller's.
    fn connect(
        &self,
        caller: &CallingThread,
        socket: c_int,
        address: u64,
        size: u64,
    ) -> Result<SyscallReply> {
        let address = caller.read(address, (size as usize).min(size_of::<libc::sockaddr_un>()))?;
        let path = address.get(size_of::<libc::sa_family_t>()..).unwrap_or_default();
        let path = path.split(|byte| *byte == 0).next().filter(|path| !path.is_empty());
        let path = Path::new(OsStr::from_bytes(path.ok_or(Errno::PERM)?));
        let target = caller.open(AT_FDCWD, path, OFlags::PATH)?;
        if !current_path(&target)?.starts_with(&self.temporary) {
            return Err(Errno::ACCESS);
        }
        // The socket must not block, or a program that never accepts could hold up the warden.
        let ours = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let connected = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, ours, None)?;
        net::connect(&connected, &SocketAddrUnix::new(proc_path(&target))?)?;
        // The program could move another process's socket into its temporary folder, from a folder
        // that it may write to.
        let listening_process = net::sockopt::socket_peercred(&connected)?.pid.as_raw_pid();
        if tree::contains(listening_process) != Some(true) {
            return Err(Errno::ACCESS);
        }
        let theirs = caller.flags_of(socket)?;
        fs::fcntl_setfl(&connected, theirs & OFlags::NONBLOCK)?;
        caller.replace(socket, &connected, theirs)?;
        Ok(SyscallReply::Done)
    }
}

fn name_in_shared_memory(path: &Path) -> Option<PathBuf> {
    if path.parent() != Some(Path::new("/dev/shm")) {
        return None;
    }
    path.file_name().map(PathBuf::from)
}

/// Lets a call proceed if its target process is inside the sandbox. As for `kill`, a negative id
/// names a group.
fn allow_if_inside(id: u64) -> Result<SyscallReply> {
    let is_inside = match id as i32 {
        0 => true,
        -1 => false,
        group @ ..0 => tree::has_group(group.wrapping_neg()).ok_or(Errno::SRCH)?,
        id => tree::contains(id).ok_or(Errno::SRCH)?,
    };
    if is_inside { Ok(SyscallReply::Proceed) } else { Err(Errno::PERM) }
}

fn change_mode(file: &OwnedFd, mode: u64) -> Result<SyscallReply> {
    let mode = Mode::from_bits_truncate(mode as u32) - (Mode::SUID | Mode::SGID);
    fs::chmod(proc_path(file), mode).map(|()| SyscallReply::Done)
}

fn change_owner(file: &OwnedFd, user: u64, group: u64) -> Result<SyscallReply> {
    let given = |id: u64| Some(id as u32).filter(|id| *id != u32::MAX);
    let user = given(user).map(Uid::from_raw);
    let group = given(group).map(Gid::from_raw);
    fs::chownat(file, "", user, group, AtFlags::EMPTY_PATH).map(|()| SyscallReply::Done)
}

fn change_times(file: &OwnedFd, caller: &CallingThread, address: u64) -> Result<SyscallReply> {
    let mut numbers = [0, fs::UTIME_NOW, 0, fs::UTIME_NOW];
    if address != 0 {
        let bytes = caller.read(address, size_of_val(&numbers))?;
        let words = <[[u8; 8]; 4]>::try_from(bytes.as_chunks().0).map_err(|_| Errno::FAULT)?;
        numbers = words.map(i64::from_ne_bytes);
    }
    let time = |at: usize| Timespec { tv_sec: numbers[at], tv_nsec: numbers[at + 1] };
    let times = Timestamps { last_access: time(0), last_modification: time(2) };
    fs::utimensat(file, "", &times, AtFlags::EMPTY_PATH).map(|()| SyscallReply::Done)
}
