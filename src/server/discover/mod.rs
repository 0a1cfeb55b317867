//! `rpc.discover`: the OpenRPC document, made from the wire's types.

mod catalog;
#[cfg(test)]
mod published;

use serde_json::{Map, Value, json};

use self::catalog::{COMMON_ERRORS, MethodCatalog, MethodSpec, Route, lsp, resolve};
use crate::protocol::{Discover, Error, PROTOCOL_VERSION};

const DESCRIPTION: &str = "Runs an AI agent's tools. `methods` are what a host may send. The other \
    directions are under `x-sidecar-to-host`, `x-worker-to-sidecar` and `x-sidecar-to-worker`, in \
    the same form. A method without a result is a notification, and any request may give one of \
    `x-common-errors`. `x-lsp` names the language server's methods. The Language Server Protocol \
    defines their types, but for `approval/listChanged`, whose params are empty.";

pub async fn discover(_: Discover) -> Result<Map<String, Value>, Error> {
    Ok(document().as_object().cloned().unwrap_or_default())
}

fn document() -> Value {
    let catalog = MethodCatalog::new("/components/schemas");
    let schemas = catalog.definitions();
    let methods =
        |route| -> Vec<_> { catalog.on(route).map(|method| describe(method, &schemas)).collect() };
    json!({
        "openrpc": "1.3.2",
        "info": {
            "title": "sidecall",
            "version": PROTOCOL_VERSION.to_string(),
            "description": DESCRIPTION,
            "license": { "name": env!("CARGO_PKG_LICENSE") },
        },
        "methods": methods(Route::HostToSidecar),
        "x-sidecar-to-host": methods(Route::SidecarToHost),
        "x-worker-to-sidecar": methods(Route::WorkerToSidecar),
        "x-sidecar-to-worker": methods(Route::SidecarToWorker),
        "x-error": catalog.error,
        "x-common-errors": error_references(COMMON_ERRORS),
        "x-lsp": {
            "host-to-sidecar": { "requests": lsp::REQUESTS, "notifications": lsp::NOTIFICATIONS },
            "sidecar-to-host": {
                "requests": lsp::SENT_REQUESTS,
                "notifications": lsp::SENT_NOTIFICATIONS,
            },
        },
        "components": { "errors": errors(&schemas), "schemas": schemas },
    })
}

/// OpenRPC lists params one by one. `x-params` is the schema of them all together.
fn describe(method: &MethodSpec, schemas: &Map<String, Value>) -> Value {
    let whole = resolve(schemas, &method.params);
    let is_required =
        |name: &str| whole["required"].as_array().is_some_and(|all| all.contains(&name.into()));
    let properties = whole["properties"].as_object().into_iter().flatten();
    let mut params: Vec<_> = properties
        .map(|(name, schema)| {
            json!({ "name": name, "required": is_required(name), "schema": schema })
        })
        .collect();
    // The specification wants the required ones first.
    params.sort_by_key(|param| param["required"] == false);

    let mut described = json!({
        "name": method.name,
        "description": whole["description"],
        "paramStructure": "by-name",
        "params": params,
        "x-params": method.params,
    });
    if let Some(schema) = &method.result {
        described["result"] = json!({ "name": "result", "schema": schema });
    }
    if !method.errors.is_empty() {
        described["errors"] = error_references(method.errors);
    }
    described
}

fn error_references(kinds: &[&str]) -> Value {
    kinds.iter().map(|kind| json!({ "$ref": format!("#/components/errors/{kind}") })).collect()
}

/// The errors by kind. The doc comment of each `ErrorKind` is its code, a colon and its meaning.
fn errors(schemas: &Map<String, Value>) -> Map<String, Value> {
    let error = |variant: &Value| {
        let kind = variant["properties"]["kind"]["const"].as_str()?;
        let (code, message) = variant["description"].as_str()?.split_once(": ")?;
        let code: i32 = code.parse().ok()?;
        let error = json!({ "code": code, "message": message, "data": { "kind": kind } });
        Some((kind.to_owned(), error))
    };
    let variants = schemas.get("ErrorData").and_then(|data| data["oneOf"].as_array());
    variants.into_iter().flatten().filter_map(error).collect()
}
