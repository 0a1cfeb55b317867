//! `sidecall schema`: printing the published schemas, which are built into the program.

use std::process::ExitCode;

use super::error::CliResult;
use super::output;

const EXAMPLES: &str = "\
Examples:
  sidecall schema sidecall-toml > sidecall.schema.json
  sidecall schema openrpc";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Which one to print
    name: SchemaName,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum SchemaName {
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

pub fn run(args: &Args) -> CliResult {
    let text = match args.name {
        SchemaName::SidecallToml => include_str!("../../protocol/schemas/sidecall-toml.json"),
        SchemaName::AgentsYaml => include_str!("../../protocol/schemas/agents-yaml.json"),
        SchemaName::Messages => include_str!("../../protocol/schemas/messages.json"),
        SchemaName::Openrpc => include_str!("../../protocol/openrpc.json"),
    };
    output::line(text.trim_end());
    Ok(ExitCode::SUCCESS)
}
