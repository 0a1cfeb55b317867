//! What is wrong with a sandbox's settings, wherever they were written.

use super::hosts::HostPattern;
use crate::protocol::{Network, Sandbox};

/// Each problem, with a JSON pointer to its place in the settings.
pub fn sandbox_problems(sandbox: &Sandbox) -> Vec<(String, String)> {
    let mut problems = Vec::new();
    for (key, paths) in [("read", &sandbox.read), ("write", &sandbox.write)] {
        for (index, path) in paths.iter().enumerate() {
            if path.is_empty() || path.contains('\0') {
                problems.push((format!("/{key}/{index}"), format!("{path:?} is not a path")));
            }
        }
    }
    for (index, name) in sandbox.env.iter().enumerate() {
        // The text is not shown, as what follows a '=' may be a credential.
        if name.is_empty() || name.contains(['=', '\0', '*']) {
            let message = "a sandbox's 'env' takes the names of variables, without values or '*'";
            problems.push((format!("/env/{index}"), message.to_owned()));
        }
    }
    if let Network::Hosts(hosts) = &sandbox.network {
        for (index, host) in hosts.iter().enumerate() {
            if let Err(message) = host.parse::<HostPattern>() {
                problems.push((format!("/network/{index}"), message));
            }
        }
    }
    problems
}
