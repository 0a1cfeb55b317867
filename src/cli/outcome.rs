//! How a command ends: with an exit status, or with a failure to print.

use std::io;
use std::process::ExitCode;

use serde::Serialize;

use super::output::{DIM, RED, json, note, visible_lines};
use crate::diagnostic::Report;
use crate::protocol::{Error, ErrorKind};
use crate::store::StoreError;

pub type Outcome = Result<ExitCode, Failure>;

/// Why a command did not do its work. With `--json` it is printed as `{error}`.
#[derive(Debug)]
pub struct Failure {
    error: Error,
    /// What to show people instead of the error's message.
    rendered: Option<String>,
    status: u8,
}

impl Failure {
    /// Wrong usage or configuration: exit status 2.
    pub fn usage(message: impl Into<String>) -> Self {
        Self::setup(ErrorKind::InvalidParams.error(message))
    }

    /// An error that kept the sidecar from starting: exit status 2.
    pub fn setup(error: impl Into<Error>) -> Self {
        Self { error: error.into(), rendered: None, status: 2 }
    }

    pub fn into_error(self) -> Error {
        self.error
    }

    pub fn print(self, as_json: bool) -> ExitCode {
        #[derive(Serialize)]
        struct Printed<'a> {
            error: &'a Error,
        }
        match &self.rendered {
            _ if as_json => _ = json(&Printed { error: &self.error }),
            Some(rendered) => note(rendered.trim_end()),
            None => {
                if let ErrorKind::ToolFailed { traceback: Some(traceback), .. } = self.error.kind()
                {
                    note(format_args!("{DIM}{}{DIM:#}", visible_lines(traceback)));
                }
                note(format_args!("{RED}error:{RED:#} {}", visible_lines(&self.error.message)));
            }
        }
        ExitCode::from(self.status)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let is_setup =
            matches!(error.kind(), ErrorKind::InvalidFile { .. } | ErrorKind::InvalidParams);
        Self { error, rendered: None, status: if is_setup { 2 } else { 1 } }
    }
}

impl From<Box<Report>> for Failure {
    fn from(report: Box<Report>) -> Self {
        Self { error: report.to_error(), rendered: Some(report.render()), status: 2 }
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Error::from(error).into()
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        ErrorKind::InternalError.error(error.to_string()).into()
    }
}
