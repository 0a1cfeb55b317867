//! `sidecall schema`.

use std::process::ExitCode;

use super::outcome::Outcome;
use super::output;

const EXAMPLES: &str = "\
Examples:
  sidecall schema sidecall-toml > sidecall.schema.json
  sidecall schema openrpc";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Which one to print
    name: Name,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Name {
    /// The JSON Schema of sidecall.toml
    #[value(aliases = ["sidecall.toml", "sidecall-toml.json"])]
    SidecallToml,
    /// The JSON Schema of agents.yaml
    #[value(aliases = ["agents.yaml", "agents-yaml.json"])]
    AgentsYaml,
    /// The JSON Schema of the protocol's messages
    #[value(alias = "messages.json")]
    Messages,
    /// The protocol's OpenRPC document
    #[value(alias = "openrpc.json")]
    Openrpc,
}

pub fn run(args: &Args) -> Outcome {
    let text = match args.name {
        Name::SidecallToml => include_str!("../../protocol/schemas/sidecall-toml.json"),
        Name::AgentsYaml => include_str!("../../protocol/schemas/agents-yaml.json"),
        Name::Messages => include_str!("../../protocol/schemas/messages.json"),
        Name::Openrpc => include_str!("../../protocol/openrpc.json"),
    };
    output::line(text.trim_end());
    Ok(ExitCode::SUCCESS)
}
