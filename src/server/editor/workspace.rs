//! The open documents, and which of them have yet to be checked.

use std::collections::HashMap;
use std::sync::Arc;

use gen_lsp_types::Uri;
use indexmap::IndexSet;

use super::document::{DocumentKind, OpenDocument};

const MOST_DOCUMENTS: usize = 256;
const MOST_MEBIBYTES: usize = 64;

#[derive(Default)]
pub struct Workspace {
    documents: HashMap<Uri, Arc<OpenDocument>>,
    /// This is a set, so that typing faster than the checks run adds no work.
    unchecked: IndexSet<Uri>,
}

impl Workspace {
    /// Keeps `document` in place of its earlier version, or says why there is no room for it.
    pub fn put(&mut self, document: OpenDocument) -> Result<(), String> {
        self.remove(&document.uri);
        let bytes: usize = self.documents.values().map(|open| open.text.len()).sum();
        if self.documents.len() >= MOST_DOCUMENTS
            || bytes + document.text.len() > MOST_MEBIBYTES << 20
        {
            return Err(format!(
                "this file is not checked: sidecall keeps at most {MOST_DOCUMENTS} open documents, \
                 with {MOST_MEBIBYTES} MiB of text"
            ));
        }
        if document.kind != DocumentKind::Tools {
            self.unchecked.insert(document.uri.clone());
        }
        self.documents.insert(document.uri.clone(), Arc::new(document));
        Ok(())
    }

    /// Forgets a document. True if it was open and of a kind that is checked, so that it may have
    /// diagnostics.
    pub fn remove(&mut self, uri: &Uri) -> bool {
        self.unchecked.shift_remove(uri);
        self.documents.remove(uri).is_some_and(|document| document.kind != DocumentKind::Tools)
    }

    pub fn get(&self, uri: &Uri) -> Option<Arc<OpenDocument>> {
        self.documents.get(uri).cloned()
    }

    pub fn is_current(&self, document: &Arc<OpenDocument>) -> bool {
        self.documents.get(&document.uri).is_some_and(|open| Arc::ptr_eq(open, document))
    }

    pub fn check_all_again(&mut self) {
        let checked =
            self.documents.values().filter(|document| document.kind != DocumentKind::Tools);
        self.unchecked.extend(checked.map(|document| document.uri.clone()));
    }

    pub fn next_unchecked(&mut self) -> Option<Arc<OpenDocument>> {
        let uri = self.unchecked.shift_remove_index(0)?;
        self.get(&uri)
    }
}
