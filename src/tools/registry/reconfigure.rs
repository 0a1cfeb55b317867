//! Reloading: every tool is made again under the new configuration, and all are swapped in at once
//! or none is.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::offers::{Candidate, LeftOut, SourceTools};
use super::table::{Naming, Provenance, ServedTools};
use super::{Registry, names_a_secret};
use crate::config::Config;
use crate::protocol::{Error, ErrorKind};

impl Registry {
    /// Puts `config` in force. If this fails, nothing has changed. Calls in flight keep the tools
    /// that they began with.
    pub fn reconfigure(&self, config: Arc<Config>, sources: Vec<SourceTools>) -> Result<(), Error> {
        let making = self.making_tools.lock();
        let new = self.table_for(&config, sources, &self.table.read())?;
        self.has_met_secret.fetch_or(names_a_secret(&config), Ordering::Relaxed);
        let old = std::mem::replace(&mut *self.table.write(), new);
        self.config.send_replace(config);
        drop((old, making));
        self.notify_listeners();
        Ok(())
    }

    fn table_for(
        &self,
        config: &Config,
        sources: Vec<SourceTools>,
        old: &ServedTools,
    ) -> Result<ServedTools, Error> {
        let mut table = ServedTools::default();
        // The host's tools go first, because the host has already been told that they got their
        // names.
        for served in old.in_order().iter().filter(|served| served.provenance == Provenance::Host) {
            let naming = if served.tool.listed { Naming::SkipIfTaken } else { Naming::Unlisted };
            self.compile(&served.candidate(), Provenance::Host, naming, config)
                .and_then(|served| table.insert(served, naming, config.limits.tools))
                .map_err(|reason| would_lose(served.tool.name(), &reason, config))?;
        }
        for (place, source) in sources.into_iter().enumerate() {
            let (candidates, notes) = match source {
                SourceTools::Kept(before) => {
                    (old.candidates_of(before), old.notes.get(&before).cloned())
                }
                SourceTools::Loaded(offers, notes) => {
                    (offers.into_iter().map(|offer| self.candidate(offer)).collect(), Some(notes))
                }
                SourceTools::Failed(error) => {
                    table.sources.insert(place, Err(error));
                    continue;
                }
            };
            let left_out = self.add_to(&mut table, place, candidates, config, old)?;
            table.sources.insert(place, Ok(left_out));
            table.notes.insert(place, notes.unwrap_or_default());
        }
        Ok(table)
    }

    fn add_to(
        &self,
        table: &mut ServedTools,
        place: usize,
        candidates: Vec<Candidate>,
        config: &Config,
        old: &ServedTools,
    ) -> Result<Vec<LeftOut>, Error> {
        let naming = Naming::SkipIfTaken;
        let mut left_out = Vec::new();
        for candidate in candidates {
            let added = match self.compile(&candidate, Provenance::Source(place), naming, config) {
                Ok(served) => table.insert(served, naming, config.limits.tools),
                Err(reason) if was_served(&candidate, old) => {
                    return Err(would_lose(&candidate.declared.name, &reason, config));
                }
                Err(reason) => Err(reason),
            };
            if let Err(reason) = added {
                left_out.push(LeftOut { candidate, reason });
            }
        }
        Ok(left_out)
    }
}

fn was_served(candidate: &Candidate, old: &ServedTools) -> bool {
    old.by_name.contains_key(&candidate.declared.name)
        && !old.left_out().any(|tool| tool.candidate.number == candidate.number)
}

/// The error of a configuration whose options do not fit a tool that is being served.
fn would_lose(tool: &str, reason: &str, config: &Config) -> Error {
    let file = config.source.as_ref().map(|source| source.path.display().to_string());
    let place = file.as_ref().map(|file| format!("{file}: ")).unwrap_or_default();
    ErrorKind::InvalidFile { file, line: None, column: None }
        .error(format!("{place}the tool '{tool}' could no longer be served: {reason}"))
}
