//! The sandbox of a running process, and what it adds to the errors of the process's calls.

use std::path::PathBuf;
use std::sync::Arc;

use crate::protocol::{Error, ErrorKind};
use crate::sandbox::{self, GrantedFiles, Grants, Proxy, RefusedHost};
use crate::tools::{Ending, Job};

pub struct ProcessSandbox {
    pub grants: Arc<Grants>,
    pub granted: GrantedFiles,
    pub proxy: Arc<Proxy>,
    /// The working directory that the process was started in.
    pub folder: PathBuf,
}

impl ProcessSandbox {
    /// What the sandbox refused, for a failure of the whole process and not of one call.
    pub fn explain(&self, failure: &str) -> Option<String> {
        self.explain_text(failure, &self.proxy.refused_since(0))
    }

    fn explain_text(&self, text: &str, refused: &[RefusedHost]) -> Option<String> {
        sandbox::explain(text, refused, &self.grants, &self.granted, &self.folder)
    }

    /// Awaits a call. Notes the hosts that are refused meanwhile, and explains its error.
    pub async fn watch_call(&self, job: Job<'_>, call: impl Future<Output = Ending>) -> Ending {
        let before = self.proxy.refusal_count();
        let mut ending = call.await;
        let refused = self.proxy.refused_since(before);
        job.refused_hosts.lock().extend(refused.iter().map(|host| host.target.clone()));
        if let Ending::Failed(error) = &mut ending
            && let Some(explanation) = self.explain_error(error, &refused)
        {
            error.message = format!("{}\n{explanation}", error.message);
        }
        ending
    }

    fn explain_error(&self, error: &Error, refused: &[RefusedHost]) -> Option<String> {
        let details = match error.kind() {
            ErrorKind::ToolFailed { traceback, .. } => traceback.as_deref().unwrap_or_default(),
            ErrorKind::Crashed { stderr, .. } => stderr,
            _ => return None,
        };
        self.explain_text(&error.message, refused).or_else(|| self.explain_text(details, refused))
    }
}
