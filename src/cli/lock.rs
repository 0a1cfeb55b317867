//! `sidecall lock`: pinning the tools of the MCP servers, and showing how they have changed.

use std::collections::BTreeMap;
use std::process::ExitCode;

use super::error::{CliError, CliResult};
use super::interrupt::unless_interrupted;
use super::options::{StateFlag, ToolFlags};
use super::output::{self, counted, visible_lines};
use crate::config::{Lock, Pins};
use crate::providers::McpClient;

const EXAMPLES: &str = "\
Examples:
  sidecall lock
  sidecall lock --mcp-config .vscode/mcp.json

It writes sidecall.lock beside the configuration. From then on, an MCP tool that is new or has
changed is not served until you run this again.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    tools: ToolFlags,
    #[command(flatten)]
    state: StateFlag,
}

pub async fn run(args: Args) -> CliResult {
    let flags = args.tools.clone().or_default_config();
    let mut config = flags.add_to(flags.read_config()?.complete(&flags.mcp_config)?)?;
    let path = match flags.lock_paths().into_iter().next() {
        Some(path) if !config.mcp.is_empty() => path,
        _ => {
            let message = "There is no MCP server to lock: see --config and --mcp-config.";
            return Err(CliError::usage(message));
        }
    };
    // Only the MCP servers are started.
    config.python.clear();
    config.workers.clear();
    config.commands.clear();
    let sidecar =
        flags.start_without_state(config, &args.state, McpClient::with_all_capabilities()).await?;
    let registry = sidecar.executor.registry();
    let loaded = unless_interrupted(registry.loaded()).await;
    sidecar.stop().await;
    loaded?;
    if let Some(failure) = registry.failures().pop() {
        return Err(failure.into());
    }

    // A damaged lock is replaced like a missing one.
    let earlier = Lock::read(&path).ok().flatten().map(|lock| lock.servers);
    let mut servers = BTreeMap::new();
    for server in sidecar.sources.mcp_servers() {
        let name = server.name();
        let old = earlier.as_ref().map(|all| all.get(name).cloned().unwrap_or_default());
        let pins = match server.pins() {
            Some(pins) => pins,
            None => {
                let note =
                    format!("The MCP server '{name}' did not start, so its pins stay as they are.");
                output::note(visible_lines(&note));
                old.clone().unwrap_or_default()
            }
        };
        for change in old.iter().flat_map(|old| changes(name, old, &pins)) {
            output::line(visible_lines(&change));
        }
        servers.insert(name.to_owned(), pins);
    }
    for name in earlier.iter().flat_map(BTreeMap::keys).filter(|name| !servers.contains_key(*name))
    {
        output::line(visible_lines(&format!("{name}: this server is gone, and so are its pins.")));
    }
    let tools = counted(servers.values().map(|pins| pins.len() as u64).sum(), "tool");
    let locked = counted(servers.len() as u64, "server");
    let lock = Lock::new(servers);
    // `sidecall mcp` does not fall back on ./sidecall.toml, and must find a lock by these flags
    // too.
    let by_flags = args.tools.lock_paths().into_iter().next().filter(|other| *other != path);
    for path in std::iter::once(path).chain(by_flags) {
        let place = path.display();
        lock.write(&path)
            .map_err(|error| CliError::usage(format!("{place} could not be written: {error}.")))?;
        output::line(visible_lines(&format!("Locked {tools} of {locked} in {place}.")));
    }
    Ok(ExitCode::SUCCESS)
}

/// A sentence for each of a server's tools that is new, changed or gone.
fn changes(server: &str, old: &Pins, new: &Pins) -> Vec<String> {
    let mut changes = Vec::new();
    for (tool, pin) in new {
        match old.get(tool) {
            None => changes.push(format!("{server}: '{tool}' is new.")),
            Some(before) if before.digest == pin.digest => {}
            Some(before) => {
                changes
                    .push(format!("{server}: '{tool}' has changed:\n{}", before.difference(pin)));
            }
        }
    }
    let gone = old.keys().filter(|tool| !new.contains_key(*tool));
    changes.extend(gone.map(|tool| format!("{server}: '{tool}' is gone.")));
    changes
}
