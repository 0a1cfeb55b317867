//! The Landlock ruleset, which says what files a program can reach. Landlock also keeps the program
//! from tracing a process outside, and from reading such a process's memory or environment in
//! /proc.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, Scope,
};
use rustix::fs::{FileType, fstat};
use rustix::io::Errno;

use super::failure::cannot;
use super::files::open_without_links;
use super::landlock_version::{COVERS_SIGNALS, COVERS_UNIX_SOCKETS};
use crate::sys::confine::plan::{SandboxPlan, WardenFailure};

const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];

/// `writable` is all that the program may change.
pub fn build(plan: &SandboxPlan, writable: &[PathBuf]) -> Result<RulesetCreated, WardenFailure> {
    let abi = ABI::from(plan.landlock.min(COVERS_UNIX_SOCKETS));
    let mut ruleset = empty_ruleset(plan, abi).map_err(cannot("use Landlock"))?;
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

fn empty_ruleset(plan: &SandboxPlan, abi: ABI) -> Result<RulesetCreated, RulesetError> {
    let mut ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(abi))?;
    if plan.landlock >= COVERS_SIGNALS {
        ruleset = ruleset.scope(Scope::Signal | Scope::AbstractUnixSocket)?;
    }
    ruleset.create()
}

/// Opens a path to grant, and tells whether it is a folder. No link is followed, because one could
/// have been planted since the path was checked.
fn open(path: &Path) -> Result<(OwnedFd, bool), Errno> {
    let file = open_without_links(path)?;
    let is_folder = FileType::from_raw_mode(fstat(&file)?.st_mode).is_dir();
    Ok((file, is_folder))
}
