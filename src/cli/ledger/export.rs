//! `sidecall ledger export`: the ledger for other programs.

use std::io::{self, Write};
use std::process::ExitCode;

use super::filter;
use crate::cli::error::{CliError, CliResult};
use crate::report::{ExportFormat, Pages};
use crate::store::Store;

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, value_enum, default_value_t)]
    format: ExportFormat,
    #[command(flatten)]
    filter: filter::Args,
}

pub async fn run(args: Args, store: &Store) -> CliResult {
    write(&args.format.header())?;
    let mut pages = Pages::of(store, args.filter.in_store(store)).await?;
    while let Some(histories) = pages.next().await? {
        write(&args.format.rows(&histories))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Unlike other output, a failed write is an error, so that an export that a full disk has cut
/// short does not pass for a whole one. A reader that has left, as `head` does, is no error.
fn write(bytes: &[u8]) -> Result<(), CliError> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => std::process::exit(0),
        result => {
            result.map_err(|error| io::Error::other(format!("The export failed: {error}.")).into())
        }
    }
}
