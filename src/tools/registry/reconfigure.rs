//! Making every tool again under another configuration, and serving all of them at once or none.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::table::{Candidate, LeftOut, Naming, Owner, Remarks, Table};
use super::{Offer, Registry, names_a_secret};
use crate::config::Config;
use crate::protocol::{Error, ErrorKind};

/// The tools of one source of the new configuration.
pub enum SourceTools {
    /// It is the source that has had this place. Its tools keep their ids.
    Kept(usize),
    Loaded(Vec<Offer>, Remarks),
    Failed(Error),
}

impl Registry {
    /// With an error, nothing has changed. Calls keep the tools that they have begun with.
    pub fn reconfigure(&self, config: Arc<Config>, sources: Vec<SourceTools>) -> Result<(), Error> {
        let making = self.making_tools.lock();
        let new = self.table_for(&config, sources, &self.table.read())?;
        self.has_met_secret.fetch_or(names_a_secret(&config), Ordering::Relaxed);
        let old = std::mem::replace(&mut *self.table.write(), new);
        self.config.send_replace(config);
        drop((old, making));
        self.announce();
        Ok(())
    }

    fn table_for(
        &self,
        config: &Config,
        sources: Vec<SourceTools>,
        old: &Table,
    ) -> Result<Table, Error> {
        let mut table = Table::default();
        // The host's tools go first, because it has been told that they have their names.
        for entry in old.in_order().iter().filter(|entry| entry.owner == Owner::Host) {
            let naming = if entry.tool.listed { Naming::SkipIfTaken } else { Naming::Unlisted };
            self.entry(&entry.candidate(), Owner::Host, naming, config)
                .and_then(|entry| table.insert(entry, naming, config.limits.tools))
                .map_err(|reason| would_lose(entry.tool.name(), &reason, config))?;
        }
        for (place, source) in sources.into_iter().enumerate() {
            let (candidates, remarks) = match source {
                SourceTools::Kept(before) => {
                    (old.candidates_of(before), old.remarks.get(&before).cloned())
                }
                SourceTools::Loaded(offers, remarks) => {
                    (offers.into_iter().map(|offer| self.candidate(offer)).collect(), Some(remarks))
                }
                SourceTools::Failed(error) => {
                    table.sources.insert(place, Err(error));
                    continue;
                }
            };
            let left_out = self.add_to(&mut table, place, candidates, config, old)?;
            table.sources.insert(place, Ok(left_out));
            table.remarks.insert(place, remarks.unwrap_or_default());
        }
        Ok(table)
    }

    fn add_to(
        &self,
        table: &mut Table,
        place: usize,
        candidates: Vec<Candidate>,
        config: &Config,
        old: &Table,
    ) -> Result<Vec<LeftOut>, Error> {
        let (naming, mut left_out) = (Naming::SkipIfTaken, Vec::new());
        for candidate in candidates {
            let added = match self.entry(&candidate, Owner::Source(place), naming, config) {
                Err(reason) if was_served(&candidate, old) => {
                    return Err(would_lose(&candidate.declared.name, &reason, config));
                }
                made => made.and_then(|entry| table.insert(entry, naming, config.limits.tools)),
            };
            if let Err(reason) = added {
                left_out.push(LeftOut { candidate, reason });
            }
        }
        Ok(left_out)
    }
}

fn was_served(candidate: &Candidate, old: &Table) -> bool {
    old.by_name.contains_key(&candidate.declared.name)
        && !old.left_out().any(|tool| tool.candidate.number == candidate.number)
}

/// A file whose options do not fit a tool that is served counts as a bad file.
fn would_lose(tool: &str, reason: &str, config: &Config) -> Error {
    let file = config.source.as_ref().map(|source| source.path.display().to_string());
    let place = file.as_ref().map(|file| format!("{file}: ")).unwrap_or_default();
    ErrorKind::InvalidFile { file, line: None, column: None }
        .error(format!("{place}the tool '{tool}' could no longer be served: {reason}"))
}
