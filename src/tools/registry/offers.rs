//! What sources and the host offer to the registry.

use std::sync::Arc;

use crate::diagnostic::Diagnostic;
use crate::protocol::{Error, Skipped, ToolDeclaration};
use crate::tools::runner::Runner;

/// A tool that is offered to the registry: its declaration, and what runs it.
pub type Offer = (ToolDeclaration, Arc<dyn Runner>);

/// What a source reports beside the tools that it offers.
#[derive(Clone, Default)]
pub struct SourceNotes {
    /// The tools that the source has but does not offer, each with the reason that a call to it is
    /// given.
    pub withheld: Vec<Skipped>,
    /// Problems for `sidecall check` to show. The first line of each is also logged.
    pub problems: Vec<Diagnostic>,
}

/// The tools of one source of a reloaded configuration.
pub enum SourceTools {
    /// The source is unchanged, and had this index in the old configuration. Its tools keep their
    /// ids.
    Kept(usize),
    Loaded(Vec<Offer>, SourceNotes),
    Failed(Error),
}

/// An offer with its number, from which the tool can be made again under any configuration.
#[derive(Clone)]
pub struct Candidate {
    pub declared: Arc<ToolDeclaration>,
    pub runner: Arc<dyn Runner>,
    pub number: u64,
}

/// A source's tool that is not served. Another configuration may serve it.
pub struct LeftOut {
    pub candidate: Candidate,
    pub reason: String,
}

impl LeftOut {
    pub fn skipped(&self) -> Skipped {
        Skipped { name: self.candidate.declared.name.clone(), reason: self.reason.clone() }
    }
}
