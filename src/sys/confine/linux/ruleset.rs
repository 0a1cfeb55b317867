//! The Landlock ruleset: which files a program reaches. Landlock also keeps it from tracing any
//! process outside, and from reading one's memory or environment through /proc.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, Scope,
};
use rustix::fs::{FileType, fstat};
use rustix::io::Errno;

use super::files::open_without_links;
use super::{GUARDS_SIGNALS, GUARDS_UNIX_SOCKETS, cannot};
use crate::sys::confine::plan::{Failure, Plan};

/// Version 1 forbids every move of a file to another folder, which ordinary code needs.
const OLDEST_USABLE: i32 = 2;
const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];

/// The kernel's version of Landlock, or what is missing.
#[expect(unsafe_code)]
pub fn landlock_version() -> Result<i32, String> {
    const ASK_FOR_VERSION: libc::c_long = 1;
    // SAFETY: with this flag, the kernel reads no memory.
    let version =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0_i64, 0_i64, ASK_FOR_VERSION) };
    let missing = match (version as i32, io::Error::last_os_error().raw_os_error()) {
        (version @ OLDEST_USABLE.., _) => return Ok(version),
        (1, _) => "this kernel's Landlock is too old",
        (_, Some(libc::EOPNOTSUPP)) => "it is turned off: add `landlock` to the kernel's lsm= list",
        _ => "this kernel has none, or a container's seccomp profile hides it",
    };
    Err(format!("a sandbox needs the Landlock of Linux 5.19 or later, and {missing}"))
}

/// `writable` is all that the program may change.
pub fn build(plan: &Plan, writable: &[PathBuf]) -> Result<RulesetCreated, Failure> {
    let abi = ABI::from(plan.landlock.min(GUARDS_UNIX_SOCKETS));
    let mut ruleset = empty(plan, abi).map_err(cannot("use Landlock"))?;
    let read = AccessFs::from_read(abi);
    // Without `ResolveUnix`, only the sockets that were made inside can be reached.
    let write = AccessFs::from_all(abi)
        & !(AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::ResolveUnix);

    let mut grant = |path: &Path, access: BitFlags<AccessFs>| {
        let failed = || format!("grant {}", path.display());
        let (file, is_folder) = match open(path) {
            Ok(opened) => opened,
            Err(Errno::NOENT | Errno::ACCESS) => return Ok(()),
            Err(Errno::LOOP) => return Err(cannot(failed())("it has become a link")),
            Err(error) => return Err(cannot(failed())(error)),
        };
        let access = if is_folder { access } else { access & AccessFs::from_file(abi) };
        (&mut ruleset).add_rule(PathBeneath::new(file, access)).map(drop).map_err(cannot(failed()))
    };
    for path in &plan.read {
        grant(path, read)?;
    }
    for path in writable.iter().map(PathBuf::as_path).chain(DEVICES.map(Path::new)) {
        grant(path, write)?;
    }
    Ok(ruleset)
}

fn empty(plan: &Plan, abi: ABI) -> Result<RulesetCreated, RulesetError> {
    let mut ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(abi))?;
    if plan.landlock >= GUARDS_SIGNALS {
        ruleset = ruleset.scope(Scope::Signal | Scope::AbstractUnixSocket)?;
    }
    ruleset.create()
}

/// A link could have been planted since the path was checked, so none is followed.
fn open(path: &Path) -> Result<(OwnedFd, bool), Errno> {
    let file = open_without_links(path)?;
    let is_folder = FileType::from_raw_mode(fstat(&file)?.st_mode).is_dir();
    Ok((file, is_folder))
}
