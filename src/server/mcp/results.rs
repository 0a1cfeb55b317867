//! Outcomes in MCP's terms, as the members of a result. They are written as text, around rmcp.

use rmcp::model::{ErrorData, ProtocolVersion};
use serde_json::{Value, json};

use super::blocks;
use crate::config::Limits;
use crate::json::{Document, Kind};
use crate::protocol::{CallResult, Error, ErrorKind, Json, Ran};
use crate::providers::is_of_one_connection;
use crate::rpc::check_tree_size;
use crate::rpc::mcp::RawMembers;
use crate::tools::{Revision, Structure, Tool, content, media};

/// The key in a result's `_meta` that ties it to the ledger.
const META_KEY: &str = "sidecall/call";
const STRUCTURED: &str = "structuredContent";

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
    result.or_else(|error| failure(error, reader))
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

fn failure(mut error: Error, reader: &Reader) -> Result<RawMembers, ErrorData> {
    if matches!(error.kind(), ErrorKind::UnknownTool { .. } | ErrorKind::InvalidParams) {
        return Err(ErrorData::invalid_params(error.message, Some(json!(error.data))));
    }
    let mut members = members_in(error.data.mcp_members.as_ref());
    let content = error.data.content.take();
    let is_refusal =
        matches!(error.kind(), ErrorKind::ToolFailed { r#type, .. } if r#type == "McpError");
    if let Some(passed) = members.get("error").filter(|_| is_refusal)
        && let Ok(passed) = serde_json::from_str(passed.text())
    {
        return Err(passed);
    }
    let blocks = content.and_then(|content| read_blocks(&content, reader).ok());
    let blocks = blocks.unwrap_or_else(|| vec![blocks::text(&error.message)]);
    members
        .retain(|name, value| name != STRUCTURED || allows_as_structured(value, reader.revision));
    members.insert("content".into(), Json::of(&blocks));
    members.insert("isError".into(), Json::of(&true));
    Ok(with_meta(members, Some(json!(error.data))))
}

fn success(result: &CallResult, tool: Option<&Tool>, reader: &Reader) -> Result<RawMembers, Error> {
    let mut blocks = match &result.content {
        Some(content) => read_blocks(content, reader)?,
        None => Vec::new(),
    };
    let mut members = members_in(result.mcp_members.as_ref());
    let from_server = members.shift_remove(STRUCTURED);
    let document = Document::parse(result.value.text());
    let value = document.root();
    let is_container = matches!(value.kind(), Kind::Object | Kind::Array);
    let is_servers = tool.is_some_and(|tool| tool.from_server.is_some());
    let promised = tool.and_then(|tool| tool.structured_output(reader.revision));
    // Any other value of a server's is the text of its blocks.
    let has_data = is_container || from_server.is_some() || promised.is_some() && !is_servers;
    let data = has_data.then(|| from_server.unwrap_or_else(|| result.value.clone()));
    let structured = data.filter(|_| !result.is_cut).and_then(|data| match promised {
        Some((_, Structure::Wrapped)) => {
            Some(Json::of(&RawMembers::from([("result".into(), data)])))
        }
        _ => allows_as_structured(&data, reader.revision).then_some(data),
    });

    if let Some(text) = result.text.as_ref().filter(|_| result.is_cut || result.repeats.is_some()) {
        blocks.retain(media::has_base64);
        blocks.insert(0, blocks::text(text));
    } else {
        let is_said = || {
            blocks
                .first()
                .and_then(|it| it["text"].as_str())
                .is_some_and(|it| content::says(it, value))
        };
        let is_lost = is_servers && has_data && structured.is_none() && !is_said();
        if is_lost || blocks.is_empty() && (has_data || !is_servers) {
            blocks.insert(0, blocks::text(&content::text_of_value(&result.value)));
        }
    }
    // A server's tool is judged by the client, as it would be without us.
    let misfit = promised.filter(|_| !is_servers).and_then(|(schema, _)| {
        check_tree_size(value.text(), &[], &reader.limits).ok()?;
        schema.misfit(&value.to_value())
    });
    match misfit {
        Some(misfit) => {
            let note = format!(
                "The tool ran, and this is its result. It does not fit the tool's return type: {misfit}."
            );
            blocks.push(blocks::text(&note));
            members.insert("isError".into(), Json::of(&true));
        }
        None => members.extend(structured.map(|data| (STRUCTURED.to_owned(), data))),
    }
    members.insert("content".into(), Json::of(&blocks));
    Ok(members)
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
