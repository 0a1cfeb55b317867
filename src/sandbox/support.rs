//! What this system can enforce. It is found by trying, as containers and security modules can each
//! take away what the kernel has.

use std::process::Stdio;

use tokio::sync::OnceCell;

use super::system;
use crate::sys::confine::{self, NetworkAccess, SandboxPlan, Warden};

/// The script of the trial. To answer `chmod`, the warden has to read the program's memory, which a
/// security module may forbid.
const TRIAL: &str = "! command -v chmod || chmod 700 \"$TMPDIR\"";

/// The version of Landlock, once a trial has succeeded. A failure is not remembered, because a
/// trial can also fail for want of a process.
#[derive(Default)]
pub struct SystemSupport {
    files: OnceCell<i32>,
    proxy: OnceCell<i32>,
}

impl SystemSupport {
    /// The version of Landlock, or what is missing for a sandbox with this much network.
    pub async fn check(&self, network: NetworkAccess) -> Result<i32, String> {
        let known = if network == NetworkAccess::Proxy { &self.proxy } else { &self.files };
        known.get_or_try_init(|| trial(network)).await.copied()
    }

    /// A sentence for `sidecall check`.
    pub async fn describe(&self) -> String {
        let version = match self.check(NetworkAccess::Nothing).await {
            Ok(version) => version,
            Err(missing) => return format!("This system can enforce no sandbox: {missing}."),
        };
        let hosts = match self.check(NetworkAccess::Proxy).await {
            Ok(_) => "It can enforce a list of hosts too".to_owned(),
            Err(missing) => format!("But {missing}"),
        };
        format!(
            "This system, with version {version} of Landlock, can enforce a sandbox's files, \
             variables and bounds, and network = false. {hosts}."
        )
    }
}

async fn trial(network: NetworkAccess) -> Result<i32, String> {
    let landlock = confine::landlock_version()?;
    let plan = SandboxPlan {
        argv: ["/bin/sh", "-c", TRIAL].map(String::from).into(),
        cwd: "/".into(),
        read: system::paths().filter_map(|path| path.canonicalize().ok()).collect(),
        landlock,
        network,
        ..SandboxPlan::default()
    };
    let mut command = confine::warden_command();
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let (mut warden, _) = Warden::start(command, &plan).await.map_err(|error| error.to_string())?;
    let exit = warden.wait_for_exit().await;
    _ = warden.child.wait().await;
    match exit {
        Some(exit) if exit.status == 0 => Ok(landlock),
        _ => Err(
            "a trial in a sandbox has failed: a parent must be able to read its child's memory, \
                  which kernel.yama.ptrace_scope forbids from 2 on"
                .to_owned(),
        ),
    }
}
