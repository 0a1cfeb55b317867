//! The generated files of protocol/, and the tests that keep them true to the code.

use std::collections::BTreeSet;
use std::sync::Arc;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::catalog::{MethodCatalog, MethodSpec, Route, lsp, resolve};
use super::{document, errors};
use crate::agents::AgentsFile;
use crate::config::{Config, ConfigFile};
use crate::rpc::Peer;
use crate::server::connection::{HostConnection, Reloading};
use crate::server::methods::table;
use crate::sidecar::{Sidecar, SidecarSettings};
use crate::store::StateLocation;
use crate::testing::assert_generated;

fn reference(name: &str) -> Value {
    json!({ "$ref": format!("#/definitions/{name}") })
}

/// A JSON-RPC message with these members, of which all but `optional` are required.
fn envelope(members: Value, optional: &str) -> Value {
    let mut properties = Map::from_iter([("jsonrpc".to_owned(), json!({ "const": "2.0" }))]);
    properties.extend(members.as_object().unwrap().clone());
    let required: Vec<_> = properties.keys().filter(|key| *key != optional).collect();
    json!({
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": false,
    })
}

/// The schema of a request or a notification. `optional` is as for [`envelope`].
fn method_message(method: Value, params: &Value, kind: MessageKind, optional: &str) -> Value {
    let mut members = json!({ "method": method, "params": params });
    if kind == MessageKind::Request {
        members["id"] = reference("Id");
    }
    envelope(members, optional)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum MessageKind {
    Request,
    Notification,
}

fn kind_of(method: &MethodSpec) -> MessageKind {
    if method.result.is_some() { MessageKind::Request } else { MessageKind::Notification }
}

/// Whatever may travel on `route`: its own methods, and the answers to those that come `back`.
fn messages_on(catalog: &MethodCatalog, route: Route, back: Route) -> Value {
    let definitions = catalog.definitions();
    let own = |method: &MethodSpec| {
        let needs_params = resolve(&definitions, &method.params).get("required").is_some();
        let name = json!({ "const": method.name });
        let optional = if needs_params { "" } else { "params" };
        method_message(name, &method.params, kind_of(method), optional)
    };
    let mut all: Vec<_> = catalog.on(route).map(own).collect();
    let mut results: Vec<_> = catalog.on(back).filter_map(|method| method.result.clone()).collect();

    let of_lsp = match route {
        Route::HostToSidecar => Some((lsp::REQUESTS, lsp::NOTIFICATIONS)),
        Route::SidecarToHost => Some((lsp::SENT_REQUESTS, lsp::SENT_NOTIFICATIONS)),
        Route::WorkerToSidecar | Route::SidecarToWorker => None,
    };
    if let Some((requests, notifications)) = of_lsp {
        let params = json!({ "type": "object" });
        all.push(method_message(json!({ "enum": requests }), &params, MessageKind::Request, ""));
        all.push(method_message(
            json!({ "enum": notifications }),
            &params,
            MessageKind::Notification,
            "",
        ));
        let description = "The result of a method of the Language Server Protocol.";
        let types = ["object", "array", "string", "null"];
        results.push(json!({ "description": description, "type": types }));
    }
    let error = match route {
        Route::HostToSidecar | Route::WorkerToSidecar => reference("PeerError"),
        Route::SidecarToHost | Route::SidecarToWorker => catalog.error.clone(),
    };
    all.push(envelope(json!({ "id": reference("Id"), "result": { "anyOf": results } }), ""));
    all.push(envelope(json!({ "id": reference("Id"), "error": error }), ""));
    json!({ "anyOf": all })
}

fn messages() -> Value {
    use Route::*;
    let catalog = MethodCatalog::new("/definitions");
    let mut frames = Vec::new();
    let mut definitions = Map::new();
    for (name, route, back) in [
        ("HostToSidecar", HostToSidecar, SidecarToHost),
        ("SidecarToHost", SidecarToHost, HostToSidecar),
        ("WorkerToSidecar", WorkerToSidecar, SidecarToWorker),
        ("SidecarToWorker", SidecarToWorker, WorkerToSidecar),
    ] {
        definitions.insert(name.to_owned(), messages_on(&catalog, route, back));
        frames.push(reference(name));
        frames.push(json!({ "type": "array", "minItems": 1, "items": reference(name) }));
    }
    definitions.insert("Id".to_owned(), json!({ "type": ["number", "string", "null"] }));
    let peer_error = json!({
        "description": "An error from a host or a worker.",
        "type": "object",
        "properties": { "code": { "type": "integer" }, "message": { "type": "string" }, "data": {} },
        "required": ["code", "message"],
    });
    definitions.insert("PeerError".to_owned(), peer_error);
    definitions.extend(catalog.definitions());
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "sidecall messages",
        "description": "One message or a batch. Each direction has a definition of its own. A \
            result does not name its method: openrpc.json says which result belongs to which.",
        "anyOf": frames,
        "definitions": definitions,
    })
}

fn file_schema<T: JsonSchema>() -> Value {
    SchemaSettings::draft07().into_generator().into_root_schema_for::<T>().to_value()
}

#[test]
fn generated_protocol_files_are_current() {
    for (path, content) in [
        ("protocol/openrpc.json", document()),
        ("protocol/schemas/messages.json", messages()),
        ("protocol/schemas/sidecall-toml.json", file_schema::<ConfigFile>()),
        ("protocol/schemas/agents-yaml.json", file_schema::<AgentsFile>()),
    ] {
        assert_generated(path, &format!("{content:#}\n"));
    }
}

#[tokio::test]
async fn the_document_lists_exactly_the_method_table() {
    let sidecar = Sidecar::start(SidecarSettings {
        config: Config::default(),
        read_config: None,
        state: StateLocation::Memory,
        other_states: Vec::new(),
        python: None,
        functions: Vec::new(),
        long_lived: false,
        calls: crate::sidecar::CallHandling::NotMade,
        mcp_client: crate::providers::McpClient::absent(),
    });
    let table = table(&HostConnection::new(
        Arc::new(sidecar.await.unwrap()),
        Peer::new(tokio::io::sink()),
        Reloading::Never,
    ));
    let catalog = MethodCatalog::new("/definitions");
    let documented = |kind: MessageKind, of_lsp: &[&'static str]| -> BTreeSet<_> {
        let own = catalog.on(Route::HostToSidecar);
        let own = own.filter(|method| kind_of(method) == kind);
        own.map(|method| method.name).chain(of_lsp.iter().copied()).collect()
    };
    assert_eq!(
        documented(MessageKind::Request, lsp::REQUESTS),
        table.request_names().collect::<BTreeSet<_>>()
    );
    assert_eq!(
        documented(MessageKind::Notification, lsp::NOTIFICATIONS),
        table.notification_names().collect::<BTreeSet<_>>()
    );
}

#[test]
fn a_type_that_is_read_and_written_has_one_schema() {
    let catalog = MethodCatalog::new("/definitions");
    for (name, read) in catalog.read.definitions() {
        assert_eq!(catalog.written.definitions().get(name).unwrap_or(read), read, "{name}");
    }
}

#[test]
fn every_error_kind_states_its_code() {
    let schemas = MethodCatalog::new("/definitions").definitions();
    assert_eq!(errors(&schemas).len(), schemas["ErrorData"]["oneOf"].as_array().unwrap().len());
}
