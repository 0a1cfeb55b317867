//! Loads a tools file again when it is saved, and shows why one does not load.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use gen_lsp_types as lsp;

use super::document::file_uri;
use super::state::Editor;
use super::watch::Saves;
use super::{diagnostics, dialog};
use crate::diagnostic::Diagnostic;
use crate::protocol::{Error, ErrorKind};
use crate::rpc::Peer;

/// Runs for as long as the server does.
pub async fn follow(editor: &Editor) {
    let (sources, peer) = (&editor.connection.sidecar.sources, editor.peer());
    let registry = editor.registry();
    let files: Vec<_> = sources.files().collect();
    let saves = (!files.is_empty()).then(|| Saves::watch(&files));

    registry.loaded().await;
    for error in registry.failures() {
        dialog::tell(peer, lsp::MessageType::Error, &error.message);
    }
    let mut marked = mark(peer, registry.failures().iter(), HashSet::new());

    let saves = match saves {
        Some(Ok(saves)) => saves,
        Some(Err(error)) => {
            let message = format!("Tools will not be reloaded when they are saved: {error}");
            return dialog::tell(peer, lsp::MessageType::Warning, &message);
        }
        None => return,
    };
    // The registry knows only the failures of sources that have never loaded.
    let mut broken = HashMap::new();
    loop {
        for file in saves.next().await {
            broken.remove(&file);
            if let Err(error) = sources.reload(&file).await {
                let message = format!("The tools stay as they were. {}", error.message);
                dialog::tell(peer, lsp::MessageType::Error, &message);
                broken.insert(file, error);
            }
            marked = mark(peer, registry.failures().iter().chain(broken.values()), marked);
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
