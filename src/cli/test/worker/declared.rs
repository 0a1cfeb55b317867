//! What a sidecar would make of a worker's declarations. They are registered in the sidecar's own
//! registry, so the kit and a sidecar cannot differ.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::Value;

use super::mistake::Mistake;
use crate::config::{Config, Limits};
use crate::protocol::{RegisterParams, RegisterResult, Request, ToolDeclaration};
use crate::rpc::parse_params;
use crate::tools::{Ending, Job, Naming, Offer, Registry, Runner, source_digest};

pub struct CheckedDeclarations {
    pub registry: Registry,
    pub result: RegisterResult,
    /// By the tool's name, the digest by which a sidecar tells that its code has changed.
    sources: BTreeMap<String, Option<String>>,
}

/// The kit sends calls itself, so nothing runs through the registry.
struct NeverRuns;

impl Runner for NeverRuns {
    fn provider(&self) -> &'static str {
        "worker"
    }

    fn run<'a>(&'a self, _: Job<'a>) -> BoxFuture<'a, Ending> {
        Box::pin(std::future::ready(Ending::NeverStarted))
    }
}

impl CheckedDeclarations {
    pub fn read(params: &Value) -> Result<Self, Mistake> {
        let RegisterParams { tools, .. } =
            parse_params(RegisterParams::METHOD, &params.to_string(), &Limits::default())
                .map_err(|error| Mistake::BadParams(error.message))?;
        let source = |tool: &ToolDeclaration| (tool.name.clone(), source_digest(tool));
        let sources = tools.iter().map(source).collect();
        // A sidecar would start the worker again in a tool's sandbox, and so would not skip it.
        let offer =
            |tool| -> Offer { (ToolDeclaration { sandbox: None, ..tool }, Arc::new(NeverRuns)) };
        let registry = Registry::new(Arc::new(Config::default()));
        let result = registry.register(tools.into_iter().map(offer).collect(), Naming::SkipIfTaken);
        let result = result.map_err(|error| Mistake::BadParams(error.message))?;
        Ok(Self { registry, result, sources })
    }

    /// The names of the tools, if every one of them would be served.
    pub fn served(&self) -> Result<Vec<&str>, Mistake> {
        let RegisterResult { registered, skipped } = &self.result;
        if !skipped.is_empty() {
            return Err(Mistake::SkippedTools(skipped.clone()));
        }
        if registered.is_empty() {
            return Err(Mistake::NoTools);
        }
        Ok(registered.iter().map(|tool| tool.name.as_str()).collect())
    }

    /// A second process of a worker must declare the same tools as the first.
    pub fn check_same_as(&self, other: &Self) -> Result<(), Mistake> {
        let added = other.sources.keys().filter(|name| !self.sources.contains_key(*name));
        let differs = |name: &&String| self.sources.get(*name) != other.sources.get(*name);
        let names: Vec<_> = self.sources.keys().filter(differs).chain(added).cloned().collect();
        if names.is_empty() { Ok(()) } else { Err(Mistake::OtherTools(names)) }
    }
}
