//! Loads sidecall.toml or a tools file again when it is saved, and shows why one does not load.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use gen_lsp_types as lsp;
use indexmap::IndexSet;

use super::document::file_uri;
use super::state::Editor;
use super::watch::SaveWatcher;
use super::{diagnostics, dialog};
use crate::config::unread_warning;
use crate::diagnostic::Diagnostic;
use crate::protocol::{Error, ErrorKind};
use crate::rpc::Peer;
use crate::server::reload::{refusal, restart_warning};

struct Reloader<'a> {
    editor: &'a Editor,
    config_file: Option<PathBuf>,
    /// The file that kept the last saved configuration from loading. When it is saved, the
    /// configuration is tried again.
    failing_file: Option<PathBuf>,
    /// The errors of tools files that loaded once and no longer do. The registry knows only of
    /// files that never loaded.
    broken: HashMap<PathBuf, Error>,
    saves: SaveWatcher,
    watched: IndexSet<PathBuf>,
}

/// Reloads files as they are saved, for as long as the server runs.
pub async fn follow(editor: &Editor) {
    let peer = editor.peer();
    let registry = editor.registry();
    let config = registry.config();
    let mut reloader = Reloader {
        editor,
        config_file: config.source.as_ref().and_then(|it| std::path::absolute(&it.path).ok()),
        failing_file: None,
        broken: HashMap::new(),
        saves: SaveWatcher::default(),
        watched: IndexSet::new(),
    };
    let watching = reloader.watch();

    registry.loaded().await;
    for file in config.unread_files() {
        dialog::show_message(peer, lsp::MessageType::Warning, &unread_warning(&file));
    }
    for error in registry.failures() {
        dialog::show_message(peer, lsp::MessageType::Error, &error.message);
    }
    reloader.report_watching(watching);
    let mut marked = HashSet::new();
    loop {
        marked = publish_errors(
            peer,
            registry.failures().iter().chain(reloader.broken.values()),
            marked,
        );
        let saved = reloader.saves.next().await;
        reloader.reload(&saved).await;
        let watching = reloader.watch();
        reloader.report_watching(watching);
    }
}

impl Reloader<'_> {
    /// Watches the files that matter now.
    fn watch(&mut self) -> notify::Result<()> {
        let mut files: IndexSet<_> = self.editor.connection.sidecar.sources.files().collect();
        self.broken.retain(|file, _| files.contains(file));
        files.extend(self.config_file.iter().chain(&self.failing_file).cloned());
        if files == self.watched {
            return Ok(());
        }
        self.watched = files;
        self.saves.watch(&self.watched)
    }

    fn report_watching(&self, watching: notify::Result<()>) {
        if let Err(error) = watching {
            let message = format!("Files will not be reloaded when they are saved: {error}");
            dialog::show_message(self.editor.peer(), lsp::MessageType::Warning, &message);
        }
    }

    async fn reload(&mut self, saved: &IndexSet<PathBuf>) {
        for file in saved {
            self.broken.remove(file);
            if let Err(error) = self.editor.connection.sidecar.sources.reload(file).await {
                let message = format!("The tools stay as they were. {}", error.message);
                dialog::show_message(self.editor.peer(), lsp::MessageType::Error, &message);
                self.broken.insert(file.clone(), error);
            }
        }
        if self.config_file.iter().chain(&self.failing_file).any(|file| saved.contains(file)) {
            self.reload_config().await;
        }
    }

    /// The file's own warnings are not repeated here, because its diagnostics show them.
    async fn reload_config(&mut self) {
        let peer = self.editor.peer();
        self.failing_file = None;
        match self.editor.connection.sidecar.reload().await {
            Ok(reloaded) => {
                if let Some(warning) = restart_warning(&reloaded) {
                    dialog::show_message(peer, lsp::MessageType::Warning, &warning);
                }
            }
            Err(error) => {
                if let ErrorKind::InvalidFile { file: Some(file), .. } = error.kind() {
                    self.failing_file = std::path::absolute(file).ok();
                }
                dialog::show_message(peer, lsp::MessageType::Error, &refusal(&error));
            }
        }
    }
}

/// Marks the line of each error, which may be in a module that a tools file imports, and clears
/// the `earlier` files that now have none. Gives the files that are marked.
fn publish_errors<'a>(
    peer: &Peer,
    errors: impl Iterator<Item = &'a Error>,
    earlier: HashSet<lsp::Uri>,
) -> HashSet<lsp::Uri> {
    let found: HashMap<_, _> = errors.filter_map(diagnostic_of).collect();
    for uri in earlier.into_iter().filter(|uri| !found.contains_key(uri)) {
        diagnostics::publish(peer, uri, None, Vec::new());
    }
    for (uri, diagnostic) in &found {
        diagnostics::publish(peer, uri.clone(), None, vec![diagnostic.clone()]);
    }
    found.into_keys().collect()
}

fn diagnostic_of(error: &Error) -> Option<(lsp::Uri, lsp::Diagnostic)> {
    let ErrorKind::InvalidFile { file: Some(file), line, .. } = error.kind() else { return None };
    // For a program that did not start, `file` is its command line.
    if !Path::new(file).is_file() {
        return None;
    }
    let uri = file_uri(file)?;
    let line = line.unwrap_or(1);
    let at = |line| lsp::Position { line, character: 0 };
    let range = lsp::Range { start: at(line.saturating_sub(1)), end: at(line) };
    Some((uri, diagnostics::at_range(&Diagnostic::of_load_failure(error), range)))
}
