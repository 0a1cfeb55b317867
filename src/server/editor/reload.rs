//! Loads sidecall.toml or a tools file again when it is saved, and shows why one does not load.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use gen_lsp_types as lsp;
use indexmap::IndexSet;

use super::document::file_uri;
use super::state::Editor;
use super::watch::Saves;
use super::{diagnostics, dialog};
use crate::config::unread_warning;
use crate::diagnostic::Diagnostic;
use crate::protocol::{Error, ErrorKind};
use crate::rpc::Peer;
use crate::server::reload::{refusal, restart_warning};

struct Follower<'a> {
    editor: &'a Editor,
    config_file: Option<PathBuf>,
    /// The file that kept the last saved configuration from loading. Mending it tries that again.
    obstacle: Option<PathBuf>,
    /// Why tools files no longer load. The registry knows only of those that never have.
    broken: HashMap<PathBuf, Error>,
    saves: Saves,
    watched: IndexSet<PathBuf>,
}

/// Runs for as long as the server does.
pub async fn follow(editor: &Editor) {
    let (peer, registry) = (editor.peer(), editor.registry());
    let config = registry.config();
    let mut follower = Follower {
        editor,
        config_file: config.source.as_ref().and_then(|it| std::path::absolute(&it.path).ok()),
        obstacle: None,
        broken: HashMap::new(),
        saves: Saves::default(),
        watched: IndexSet::new(),
    };
    let watching = follower.watch();

    registry.loaded().await;
    for file in config.unread_files() {
        dialog::tell(peer, lsp::MessageType::Warning, &unread_warning(&file));
    }
    for error in registry.failures() {
        dialog::tell(peer, lsp::MessageType::Error, &error.message);
    }
    follower.report_watching(watching);
    let mut marked = HashSet::new();
    loop {
        marked = mark(peer, registry.failures().iter().chain(follower.broken.values()), marked);
        let saved = follower.saves.next().await;
        follower.reload(&saved).await;
        let watching = follower.watch();
        follower.report_watching(watching);
    }
}

impl Follower<'_> {
    /// Watches the files that matter now.
    fn watch(&mut self) -> notify::Result<()> {
        let mut files: IndexSet<_> = self.editor.connection.sidecar.sources.files().collect();
        self.broken.retain(|file, _| files.contains(file));
        files.extend(self.config_file.iter().chain(&self.obstacle).cloned());
        if files == self.watched {
            return Ok(());
        }
        self.watched = files;
        self.saves.watch(&self.watched)
    }

    fn report_watching(&self, watching: notify::Result<()>) {
        if let Err(error) = watching {
            let message = format!("Files will not be reloaded when they are saved: {error}");
            dialog::tell(self.editor.peer(), lsp::MessageType::Warning, &message);
        }
    }

    async fn reload(&mut self, saved: &IndexSet<PathBuf>) {
        for file in saved {
            self.broken.remove(file);
            if let Err(error) = self.editor.connection.sidecar.sources.reload(file).await {
                let message = format!("The tools stay as they were. {}", error.message);
                dialog::tell(self.editor.peer(), lsp::MessageType::Error, &message);
                self.broken.insert(file.clone(), error);
            }
        }
        if self.config_file.iter().chain(&self.obstacle).any(|file| saved.contains(file)) {
            self.reload_config().await;
        }
    }

    /// The file's own warnings are not repeated here, because its diagnostics show them.
    async fn reload_config(&mut self) {
        let peer = self.editor.peer();
        self.obstacle = None;
        match self.editor.connection.sidecar.reload().await {
            Ok(reloaded) => {
                if let Some(warning) = restart_warning(&reloaded) {
                    dialog::tell(peer, lsp::MessageType::Warning, &warning);
                }
            }
            Err(error) => {
                if let ErrorKind::InvalidFile { file: Some(file), .. } = error.kind() {
                    self.obstacle = std::path::absolute(file).ok();
                }
                dialog::tell(peer, lsp::MessageType::Error, &refusal(&error));
            }
        }
    }
}

/// Marks the line of each error, which may be in a module that a tools file imports, and clears
/// the `earlier` files that now have none. Gives the files that are marked.
fn mark<'a>(
    peer: &Peer,
    errors: impl Iterator<Item = &'a Error>,
    earlier: HashSet<lsp::Uri>,
) -> HashSet<lsp::Uri> {
    let found: HashMap<_, _> = errors.filter_map(place).collect();
    for uri in earlier.into_iter().filter(|uri| !found.contains_key(uri)) {
        diagnostics::publish(peer, uri, None, Vec::new());
    }
    for (uri, diagnostic) in &found {
        diagnostics::publish(peer, uri.clone(), None, vec![diagnostic.clone()]);
    }
    found.into_keys().collect()
}

fn place(error: &Error) -> Option<(lsp::Uri, lsp::Diagnostic)> {
    let ErrorKind::InvalidFile { file: Some(file), line, .. } = error.kind() else { return None };
    // A program that did not start is named here too, by its command line.
    let uri = file_uri(file).filter(|_| Path::new(file).is_file())?;
    let (line, at) = (line.unwrap_or(1), |line| lsp::Position { line, character: 0 });
    let range = lsp::Range { start: at(line.saturating_sub(1)), end: at(line) };
    Some((uri, diagnostics::at_range(&Diagnostic::of_load_failure(error), range)))
}
