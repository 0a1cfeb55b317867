//! A sidecar that runs an AI agent's tools: validated, approved, recorded, and stopped for real.
//!
//! Most people want the `sidecall` program. The library builds that same program with Rust
//! functions among its tools:
//!
//! ```no_run
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Greeting {
//!     /// Whom to greet.
//!     name: String,
//! }
//!
//! async fn greet(Greeting { name }: Greeting) -> Result<String, String> {
//!     Ok(format!("Hello, {name}."))
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     sidecall::run([sidecall::Tool::new("greet", "Say hello.", greet)])
//! }
//! ```

mod agents;
mod cli;
mod config;
mod diagnostic;
mod executor;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod https;
mod json;
mod logging;
mod notifications;
mod protocol;
mod providers;
mod report;
mod rpc;
mod rules;
mod sandbox;
mod server;
mod sidecar;
mod store;
mod suggest;
mod sys;
#[cfg(test)]
mod testing;
mod tools;
mod transcript;
mod ui;
mod visible;

pub use providers::Tool;

/// Runs the `sidecall` command line, with `tools` beside those that its flags name.
///
/// Call it once, from `main`, outside any async runtime. It reads the process's arguments, and
/// `serve` takes over stdin and stdout.
pub fn run(tools: impl IntoIterator<Item = Tool>) -> std::process::ExitCode {
    cli::main(tools.into_iter().collect())
}
