//! `textDocument/documentSymbol`: the outline of an agents.yaml or a sidecall.toml.

use std::ops::Range;
use std::sync::Arc;

use gen_lsp_types::{self as lsp, SymbolKind};

use super::document::{DocumentKind, OpenDocument};
use super::state::Editor;
use crate::agents::{self, SymbolRole};
use crate::config::outline::{KeyForm, TomlNode, TomlOutline};
use crate::protocol::Error;
use crate::server::requests::OpenRequest;
use crate::sys;

/// A `[[table]]` is named by the first of these keys that it has.
const NAMING_KEYS: [&str; 5] = ["name", "tool", "file", "module", "path"];
const LONGEST_NAME: usize = 80;

pub async fn list(
    editor: Arc<Editor>,
    params: lsp::DocumentSymbolParams,
    _: OpenRequest,
) -> Result<Option<lsp::DocumentSymbolResponse>, Error> {
    let Some(document) = editor.document(&params.text_document.uri) else { return Ok(None) };
    let takes_tree =
        editor.client_can("/textDocument/documentSymbol/hierarchicalDocumentSymbolSupport");
    let bytes = document.text.len();
    let list = move || {
        let tree = match document.kind {
            DocumentKind::Agents => of_agents(&document, agents::symbols(&document.text)),
            DocumentKind::Config => of_config(&document),
            DocumentKind::Tools => return None,
        };
        Some(if takes_tree { tree.into() } else { flattened(&document.uri, tree, None).into() })
    };
    Ok(sys::compute(bytes, list).await)
}

fn of_agents(document: &OpenDocument, symbols: Vec<agents::Symbol>) -> Vec<lsp::DocumentSymbol> {
    let convert = |agents::Symbol { role, name, span, children }| {
        let kind = match role {
            SymbolRole::Key => SymbolKind::Property,
            SymbolRole::Agent => SymbolKind::Class,
            SymbolRole::Task => SymbolKind::Method,
            SymbolRole::Variable => SymbolKind::Variable,
        };
        let children = Some(of_agents(document, children));
        lsp::DocumentSymbol {
            children,
            ..symbol(document, &document.text[name.clone()], kind, &name, &span)
        }
    };
    symbols.into_iter().map(convert).collect()
}

/// The keys that come before the first table, and then each table with its keys.
fn of_config(document: &OpenDocument) -> Vec<lsp::DocumentSymbol> {
    let mut symbols: Vec<lsp::DocumentSymbol> = Vec::new();
    for statement in TomlOutline::read(&document.text, None).statements() {
        let key = document.text[statement.key.clone()].trim_start_matches(['[', ' ']);
        let own = |name: &str, kind| symbol(document, name, kind, &statement.key, &statement.span);
        if statement.form != KeyForm::Pair {
            let name = match name_of_item(statement.node) {
                Some(name) if statement.form == KeyForm::ListItem => format!("{key} {name}"),
                _ => key.to_owned(),
            };
            symbols.push(lsp::DocumentSymbol {
                children: Some(Vec::new()),
                ..own(&name, SymbolKind::Object)
            });
            continue;
        }
        let pair = own(key, SymbolKind::Property);
        match symbols.last_mut() {
            Some(lsp::DocumentSymbol { children: Some(keys), range, .. }) => {
                range.end = pair.range.end;
                keys.push(pair);
            }
            _ => symbols.push(pair),
        }
    }
    symbols
}

fn name_of_item(table: TomlNode<'_>) -> Option<&str> {
    let program = || Some(table.items_of("argv").next()?.scalar()?.text.as_str());
    NAMING_KEYS.iter().find_map(|key| table.text_of(key)).or_else(program)
}

fn symbol(
    document: &OpenDocument,
    name: &str,
    kind: SymbolKind,
    name_span: &Range<usize>,
    span: &Range<usize>,
) -> lsp::DocumentSymbol {
    // VS Code refuses the whole outline for one empty name.
    let name = name.trim().lines().next().unwrap_or("\"\"");
    let range = document.range(span);
    let selection = document.range(name_span);
    let name = format!("{name:.LONGEST_NAME$}");
    lsp::DocumentSymbol::new(name, None, kind, None, None, range, selection, None)
}

fn flattened(
    uri: &lsp::Uri,
    tree: Vec<lsp::DocumentSymbol>,
    container: Option<&str>,
) -> Vec<lsp::SymbolInformation> {
    let mut flat = Vec::new();
    for lsp::DocumentSymbol { name, kind, range, children, .. } in tree {
        let below = flattened(uri, children.unwrap_or_default(), Some(&name));
        let container_name = container.map(str::to_owned);
        let base = lsp::BaseSymbolInformation { name, kind, tags: None, container_name };
        flat.push(lsp::SymbolInformation::new(
            None,
            lsp::Location { uri: uri.clone(), range },
            base,
        ));
        flat.extend(below);
    }
    flat
}
