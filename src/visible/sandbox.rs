//! A sandbox's settings in words.

use bytesize::ByteSize;

use super::escape::visible;
use crate::protocol::{Network, Sandbox, Size};

/// Describes a sandbox as in "reads /data; writes /out; no network". The text is safe for a
/// terminal.
pub fn describe_sandbox(sandbox: &Sandbox) -> String {
    let mut parts = Vec::new();
    for (verb, paths) in [("reads", &sandbox.read), ("writes", &sandbox.write)] {
        if !paths.is_empty() {
            parts.push(format!("{verb} {}", paths.join(", ")));
        }
    }
    if parts.is_empty() {
        parts.push("no files but its own".to_owned());
    }
    parts.push(match &sandbox.network {
        Network::All(true) => "the whole network".to_owned(),
        Network::Hosts(hosts) if !hosts.is_empty() => format!("reaches {}", hosts.join(", ")),
        Network::All(false) | Network::Hosts(_) => "no network".to_owned(),
    });
    if !sandbox.env.is_empty() {
        parts.push(format!("is given {}", sandbox.env.join(", ")));
    }
    parts.extend(sandbox.memory.map(|Size(most)| format!("memory {}", ByteSize(most))));
    parts.extend(sandbox.processes.map(|most| format!("processes {most}")));
    parts.extend(sandbox.file_size.map(|Size(most)| format!("file_size {}", ByteSize(most))));
    visible(&parts.join("; "))
}
