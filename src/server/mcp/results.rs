//! Outcomes in MCP's terms, as the members of a result. They are written as text, around rmcp.

use rmcp::model::{ErrorData, ProtocolVersion};
use serde_json::{Value, json};

use super::blocks;
use crate::config::Limits;
use crate::json::Document;
use crate::protocol::{CallResult, Error, ErrorKind, Json, Ran};
use crate::providers::is_of_one_connection;
use crate::rpc::check_tree_size;
use crate::rpc::mcp::{RawMembers, typed_result};
use crate::tools::{OutputSchema, Revision, Structure, Tool, content, media};

/// The key in a result's `_meta` that ties it to the ledger.
const META_KEY: &str = "sidecall/call";
const STRUCTURED: &str = "structuredContent";
/// What the Python SDK gives, with no block, for a tool that has nothing to say.
const WRAPPED_NOTHING: [&str; 2] = [r#"{"result":null}"#, r#"{"result":[]}"#];
/// With this error a server wants the person to open a page first, which only the client can do.
const URL_ELICITATION_REQUIRED: i32 = -32042;

/// Who a call's result is written for.
pub struct Reader {
    pub version: ProtocolVersion,
    pub revision: Revision,
    pub limits: Limits,
}

/// A failure is a result, so that the model reads it. Only a tool that is not there is an error.
pub fn of_call(
    outcome: Result<CallResult, Error>,
    tool: Option<&Tool>,
    reader: &Reader,
) -> Result<RawMembers, ErrorData> {
    let result = outcome.and_then(|result| {
        let about = json!({"invocationId": result.invocation_id, "cached": result.cached});
        Ok(with_meta(success(&result, tool, reader)?, Some(about)))
    });
    result.or_else(|error| failure(error, tool, reader))
}

/// A server's result, less what rmcp says anew for the client's revision.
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
    meta.retain(|key, _| !is_of_one_connection(key));
    meta.extend(about_call.map(|about| (META_KEY.to_owned(), Json::of(&about))));
    members.extend((!meta.is_empty()).then(|| ("_meta".to_owned(), Json::of(&meta))));
    members
}

fn failure(
    mut error: Error,
    tool: Option<&Tool>,
    reader: &Reader,
) -> Result<RawMembers, ErrorData> {
    if matches!(error.kind(), ErrorKind::UnknownTool { .. } | ErrorKind::InvalidParams) {
        return Err(ErrorData::invalid_params(error.message, Some(json!(error.data))));
    }
    let mut members = members_in(error.data.mcp_members.as_ref());
    let content = error.data.content.take();
    let refusal =
        error.data.server_error.as_ref().and_then(|it| serde_json::from_str(it.text()).ok());
    if let Some(refusal) = refusal.filter(|it: &ErrorData| it.code.0 == URL_ELICITATION_REQUIRED) {
        return Err(refusal);
    }
    let mut blocks = content.and_then(|content| read_blocks(&content, reader).ok());
    // The message stands in for too long a text, as it is cut already.
    if let Some(max) = tool.and_then(|tool| tool.options().max_result_chars) {
        blocks.take_if(|blocks| content::text(blocks).chars().count() > max);
        members.shift_remove(STRUCTURED);
    }
    let blocks = blocks.unwrap_or_else(|| vec![blocks::text(&error.message)]);
    members
        .retain(|name, value| name != STRUCTURED || allows_as_structured(value, reader.revision));
    members.insert("content".into(), Json::of(&blocks));
    members.insert("isError".into(), Json::of(&true));
    Ok(with_meta(members, Some(json!(error.data))))
}

fn success(result: &CallResult, tool: Option<&Tool>, reader: &Reader) -> Result<RawMembers, Error> {
    let mut members = members_in(result.mcp_members.as_ref());
    let is_servers = tool.is_some_and(|tool| tool.from_server.is_some());
    let promised = tool.and_then(|tool| tool.structured_output(reader.revision));
    // Any other value of a server's is only the text of its blocks.
    let is_data = result.value.text().trim_ascii_start().starts_with(['{', '['])
        || promised.is_some() && !is_servers;
    let data = members.shift_remove(STRUCTURED).or_else(|| is_data.then(|| result.value.clone()));
    let structured = data.clone().filter(|_| !result.is_cut).and_then(|data| match promised {
        Some((_, Structure::Wrapped)) => {
            Some(Json::of(&RawMembers::from([("result".into(), data)])))
        }
        _ => allows_as_structured(&data, reader.revision).then_some(data),
    });

    let mut blocks = match &result.content {
        Some(content) => read_blocks(content, reader)?,
        None => Vec::new(),
    };
    let needs_text = match &data {
        _ if !is_servers => blocks.is_empty(),
        None => false,
        // Many clients show a model nothing but the blocks.
        Some(_) if blocks.is_empty() => !WRAPPED_NOTHING.contains(&result.value.text()),
        Some(data) => structured.is_none() && !begins_with(&blocks, data),
    };
    if let Some(text) = result.text.as_ref().filter(|_| result.is_cut || result.repeats.is_some()) {
        blocks.retain(media::has_base64);
        blocks.insert(0, blocks::text(text));
    } else if needs_text {
        blocks.insert(0, blocks::text(&content::text_of_value(&result.value)));
    }

    // A server's tool is judged by the client, as it would be without us.
    let misfit =
        promised.filter(|_| !is_servers).and_then(|(schema, _)| misfit(schema, result, reader));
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

/// A client throws away a result that breaks its tool's schema, unless it is marked as an error.
fn misfit(schema: &OutputSchema, result: &CallResult, reader: &Reader) -> Option<String> {
    let value: Value = typed_result(result.value.text(), &reader.limits).ok()?;
    let misfit = schema.misfit(&value)?;
    Some(format!(
        "The tool ran, and this is its result. It does not fit the tool's return type: {misfit}."
    ))
}

/// Whether the first block is a text that says this.
fn begins_with(blocks: &[Value], data: &Json) -> bool {
    let first = blocks.first().and_then(|block| block["text"].as_str());
    first.is_some_and(|text| content::says(text, Document::parse(data.text()).root()))
}

fn allows_as_structured(data: &Json, revision: Revision) -> bool {
    revision == Revision::Modern || data.text().trim_ascii_start().starts_with('{')
}

fn read_blocks(content: &Json, reader: &Reader) -> Result<Vec<Value>, Error> {
    check_tree_size(content.text(), &[], &reader.limits).map_err(|error| {
        let message = format!("The tool ran, but its result was lost. {error} Ask for less.");
        error.kind().clone().error(message).ran(Ran::Yes)
    })?;
    let all: Vec<Value> = serde_json::from_str(content.text()).unwrap_or_default();
    Ok(all.into_iter().map(|block| blocks::readable(block, &reader.version)).collect())
}
