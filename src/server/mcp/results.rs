//! Outcomes in MCP's terms, as the members of a result. They are written as text, around rmcp.

use rmcp::model::{ErrorData, ProtocolVersion};
use serde_json::{Value, json};

use super::blocks;
use crate::config::Limits;
use crate::json::Document;
use crate::protocol::{CallResult, Error, ErrorKind, Json, Ran};
use crate::rpc::check_tree_size;
use crate::rpc::mcp::{RawMembers, is_connection_key, typed_result};
use crate::tools::{OutputSchema, Revision, Structure, Tool, content, media};

/// The key in a result's `_meta` that ties it to the ledger.
const META_KEY: &str = "sidecall/call";
const STRUCTURED: &str = "structuredContent";
/// What the Python SDK gives, with no block, for a tool that has nothing to say.
const WRAPPED_NOTHING: [&str; 2] = [r#"{"result":null}"#, r#"{"result":[]}"#];
/// With this error a server wants the person to open a page first, which only the client can do.
const URL_ELICITATION_REQUIRED: i32 = -32042;

/// What a result's form depends on: the client's revision, and the limits.
pub struct ClientProfile {
    pub version: ProtocolVersion,
    pub revision: Revision,
    pub limits: Limits,
}

/// A failure is a result, so that the model reads it. Only a tool that is not there is an error.
pub fn of_call(
    outcome: Result<CallResult, Error>,
    tool: Option<&Tool>,
    client: &ClientProfile,
) -> Result<RawMembers, ErrorData> {
    let result = outcome.and_then(|result| {
        let about = json!({"invocationId": result.invocation_id, "cached": result.cached});
        Ok(with_meta(success(&result, tool, client)?, Some(about)))
    });
    result.or_else(|error| failure(error, tool, client))
}

/// A server's result, without the members that rmcp writes anew for the client's revision.
pub fn of_forwarded(result: &str) -> Result<RawMembers, ErrorData> {
    let mut members: RawMembers = serde_json::from_str(result).map_err(|_| {
        ErrorData::internal_error("The MCP server's result is not an object.", None)
    })?;
    members.retain(|name, _| !matches!(name.as_str(), "resultType" | "ttlMs" | "cacheScope"));
    Ok(with_meta(members, None))
}

fn members_in(object: Option<&Json>) -> RawMembers {
    object.and_then(|object| serde_json::from_str(object.text()).ok()).unwrap_or_default()
}

fn with_meta(mut members: RawMembers, about_call: Option<Value>) -> RawMembers {
    let mut meta = members_in(members.shift_remove("_meta").as_ref());
    meta.retain(|key, _| !is_connection_key(key));
    if let Some(about) = about_call {
        meta.insert(META_KEY.to_owned(), Json::of(&about));
    }
    if !meta.is_empty() {
        members.insert("_meta".to_owned(), Json::of(&meta));
    }
    members
}

fn failure(
    mut error: Error,
    tool: Option<&Tool>,
    client: &ClientProfile,
) -> Result<RawMembers, ErrorData> {
    if matches!(error.kind(), ErrorKind::UnknownTool { .. } | ErrorKind::InvalidParams) {
        return Err(ErrorData::invalid_params(error.message, Some(json!(error.data))));
    }
    let mut members = members_in(error.data.mcp_members.as_ref());
    let content = error.data.content.take();
    let server_error =
        error.data.server_error.as_ref().and_then(|it| serde_json::from_str(it.text()).ok());
    if let Some(server_error) =
        server_error.filter(|it: &ErrorData| it.code.0 == URL_ELICITATION_REQUIRED)
    {
        return Err(server_error);
    }
    let mut blocks = content.and_then(|content| read_blocks(&content, client).ok());
    // The error's message is already cut to the limit, so it replaces blocks whose text is too
    // long.
    if let Some(max) = tool.and_then(|tool| tool.options().max_result_chars) {
        blocks.take_if(|blocks| content::text(blocks).chars().count() > max);
        members.shift_remove(STRUCTURED);
    }
    let blocks = blocks.unwrap_or_else(|| vec![blocks::text(&error.message)]);
    members
        .retain(|name, value| name != STRUCTURED || allows_as_structured(value, client.revision));
    members.insert("content".into(), Json::of(&blocks));
    members.insert("isError".into(), Json::of(&true));
    Ok(with_meta(members, Some(json!(error.data))))
}

fn success(
    result: &CallResult,
    tool: Option<&Tool>,
    client: &ClientProfile,
) -> Result<RawMembers, Error> {
    let mut members = members_in(result.mcp_members.as_ref());
    let is_from_server = tool.is_some_and(|tool| tool.from_server.is_some());
    let promised = tool.and_then(|tool| tool.structured_output(client.revision));
    // A server's value that is neither an object nor an array is only the text of its blocks.
    let is_data = result.value.text().trim_ascii_start().starts_with(['{', '['])
        || (promised.is_some() && !is_from_server);
    let data = members.shift_remove(STRUCTURED).or_else(|| is_data.then(|| result.value.clone()));
    let structured = match (&data, promised) {
        _ if result.is_cut => None,
        (Some(data), Some((_, Structure::Wrapped))) => {
            Some(Json::of(&RawMembers::from([("result".into(), data.clone())])))
        }
        (Some(data), _) if allows_as_structured(data, client.revision) => Some(data.clone()),
        _ => None,
    };

    let mut blocks = match &result.content {
        Some(content) => read_blocks(content, client)?,
        None => Vec::new(),
    };
    let needs_text = match &data {
        _ if !is_from_server => blocks.is_empty(),
        None => false,
        // Many clients show a model nothing but the blocks.
        Some(_) if blocks.is_empty() => !WRAPPED_NOTHING.contains(&result.value.text()),
        Some(data) => structured.is_none() && !begins_with(&blocks, data),
    };
    if (result.is_cut || result.repeats.is_some())
        && let Some(text) = &result.text
    {
        blocks.retain(media::has_base64);
        blocks.insert(0, blocks::text(text));
    } else if needs_text {
        blocks.insert(0, blocks::text(&content::text_of_value(&result.value)));
    }

    // The result of a server's tool is left for the client to check, as it would be without
    // sidecall.
    let misfit = match promised {
        Some((schema, _)) if !is_from_server => misfit(schema, result, client),
        _ => None,
    };
    match misfit {
        Some(note) => {
            blocks.push(blocks::text(&note));
            members.insert("isError".into(), Json::of(&true));
        }
        None => members.extend(structured.map(|data| (STRUCTURED.to_owned(), data))),
    }
    members.insert("content".into(), Json::of(&blocks));
    Ok(members)
}

/// A note for a result that breaks its tool's schema. A client throws such a result away unless it
/// is marked as an error.
fn misfit(schema: &OutputSchema, result: &CallResult, client: &ClientProfile) -> Option<String> {
    let value: Value = typed_result(result.value.text(), &client.limits).ok()?;
    let misfit = schema.violation_in(&value)?;
    Some(format!(
        "The tool ran, and this is its result. It does not fit the tool's return type: {misfit}."
    ))
}

/// Whether the first block is `data`, written as text.
fn begins_with(blocks: &[Value], data: &Json) -> bool {
    let first = blocks.first().and_then(|block| block["text"].as_str());
    first.is_some_and(|text| content::is_text_of(text, Document::parse(data.text()).root()))
}

fn allows_as_structured(data: &Json, revision: Revision) -> bool {
    revision == Revision::Modern || data.text().trim_ascii_start().starts_with('{')
}

fn read_blocks(content: &Json, client: &ClientProfile) -> Result<Vec<Value>, Error> {
    check_tree_size(content.text(), &[], &client.limits).map_err(|error| {
        let message = format!("The tool ran, but its result was lost. {error} Ask for less.");
        error.kind().clone().error(message).ran(Ran::Yes)
    })?;
    let all: Vec<Value> = serde_json::from_str(content.text()).unwrap_or_default();
    Ok(all.into_iter().map(|block| blocks::readable(block, &client.version)).collect())
}
