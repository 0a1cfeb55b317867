//! Converting incoming messages to rmcp's types.

use bytes::Bytes;
use rmcp::RoleServer;
use rmcp::model::{
    ClientNotification, ClientRequest, ClientResult, CustomResult, ErrorCode, ErrorData,
    GetExtensions, JsonRpcMessage,
};
use rmcp::service::{RxJsonRpcMessage, ServiceRole};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use serde_json::value::RawValue;

use super::raw::RawArguments;
use crate::config::Limits;
use crate::protocol::{CallParams, Error, ErrorKind, Request, RequestId};
use crate::rpc::codec::Frame;
use crate::rpc::message::{self, Message, Parsed, RequestError, invalid_request};
use crate::rpc::payload::check_tree_size;

/// The code of an error that stands for an answer which could not be read. No peer's error has it.
pub const UNREADABLE: ErrorCode = ErrorCode(i32::MIN);

/// Converts one peer's messages to rmcp's types. Its methods are called in the order of the
/// messages, and may be called on another thread.
pub trait Decoder<R: ServiceRole>: Send + Sync {
    fn request(&self, method: &str, params: &str, limits: &Limits) -> Result<R::PeerReq, Error>;
    /// `None` if the notification is not to be passed to rmcp.
    fn notification(&self, method: &str, params: &str, limits: &Limits) -> Option<R::PeerNot>;
    fn result(&self, text: &str, limits: &Limits) -> Result<R::PeerResp, Error>;
}

/// The error to answer a message with, and the message's id if that is known.
type RefusedMessage = (Option<RequestId>, Error);

pub(super) fn decode<R: ServiceRole>(
    parsed: Parsed,
    limits: &Limits,
    decoder: &dyn Decoder<R>,
) -> Result<Option<RxJsonRpcMessage<R>>, RefusedMessage> {
    let invalid = |why: &str| (None, invalid_request(why));
    Ok(match parsed {
        Parsed::Batch(_) => return Err(invalid("batches are not supported")),
        Parsed::Message(Message::Invalid { id, error }) => return Err((id, error)),
        Parsed::Message(Message::Notification { method, params }) => {
            decoder.notification(&method, params.text(), limits).map(JsonRpcMessage::notification)
        }
        Parsed::Message(Message::Request { id, method, params }) => {
            let own_id =
                mcp_id(&id).ok_or_else(|| invalid("'id' must be an integer or a string"))?;
            let request = decoder.request(&method, params.text(), limits);
            Some(JsonRpcMessage::request(request.map_err(|error| (id, error))?, own_id))
        }
        Parsed::Response { id, outcome } => mcp_id(&id).map(|id| {
            let result = outcome.and_then(|result| {
                decoder.result(result.text(), limits).map_err(RequestError::Unreadable)
            });
            match result {
                Ok(result) => JsonRpcMessage::response(result, id),
                Err(error) => JsonRpcMessage::error(error_data(error), Some(id)),
            }
        }),
    })
}

/// Decodes a message that has come over HTTP. `None` if there is nothing in it for rmcp.
pub fn decode_body<R: ServiceRole>(
    body: Bytes,
    limits: &Limits,
    decoder: &dyn Decoder<R>,
) -> Option<RxJsonRpcMessage<R>> {
    decode(message::parse(&Frame::Body(body), limits), limits, decoder).ok()?
}

/// The decoder for an MCP client's messages.
pub struct FromClient;

impl Decoder<RoleServer> for FromClient {
    fn request(&self, method: &str, params: &str, limits: &Limits) -> Result<ClientRequest, Error> {
        #[derive(Deserialize)]
        struct CallArguments<'a> {
            #[serde(borrow)]
            arguments: Option<&'a RawValue>,
        }
        if method != CallParams::METHOD {
            return typed(method, params, limits);
        }
        let call: CallArguments =
            serde_json::from_str(params).map_err(|_| invalid_params(method))?;
        let Some(arguments) = call.arguments.filter(|arguments| arguments.get().starts_with('{'))
        else {
            return typed(method, params, limits);
        };
        let start = arguments.get().as_ptr().addr() - params.as_ptr().addr();
        let before = &params[..start];
        let after = &params[start + arguments.get().len()..];
        let params = format!("{before}{{}}{after}");
        // Parsing a call directly is quicker than letting rmcp try each kind of request in turn.
        let call = typed(method, &params, limits).map(ClientRequest::CallToolRequest);
        let mut request = call.or_else(|_| typed(method, &params, limits))?;
        request.extensions_mut().insert(RawArguments(arguments.into()));
        Ok(request)
    }

    fn notification(
        &self,
        method: &str,
        params: &str,
        limits: &Limits,
    ) -> Option<ClientNotification> {
        typed(method, params, limits).ok()
    }

    /// An answer may be meant for a server, so it keeps the fields that rmcp does not know.
    fn result(&self, text: &str, limits: &Limits) -> Result<ClientResult, Error> {
        typed_result(text, limits).map(|result| ClientResult::CustomResult(CustomResult(result)))
    }
}

/// Parses a request or a notification. It is parsed from text, because serde cannot take an integer
/// of over 64 bits from a `Value` into an untagged enum.
pub fn typed<T: DeserializeOwned>(method: &str, params: &str, limits: &Limits) -> Result<T, Error> {
    check_tree_size(params, &[], limits)?;
    let name = json!(method);
    let message = serde_json::from_str(&format!(r#"{{"method":{name},"params":{params}}}"#));
    message.map_err(|_| invalid_params(method))
}

pub fn typed_result<T: DeserializeOwned>(text: &str, limits: &Limits) -> Result<T, Error> {
    check_tree_size(text, &[], limits)?;
    serde_json::from_str(text).map_err(invalid_result)
}

pub fn invalid_result(cause: impl std::fmt::Display) -> Error {
    ErrorKind::ParseError.error(format!("the answer is not valid: {cause}"))
}

fn invalid_params(method: &str) -> Error {
    ErrorKind::InvalidParams.error(format!("Invalid params for {method}."))
}

/// The error that takes the place of an answer that could not be read.
pub fn unreadable(error: Error) -> ErrorData {
    ErrorData::new(UNREADABLE, error.message, Some(json!(error.data)))
}

fn error_data(error: RequestError) -> ErrorData {
    match error {
        RequestError::Remote(error) => {
            let code = i32::try_from(error.code).ok().map(ErrorCode);
            let code = code.filter(|code| *code != UNREADABLE).unwrap_or(ErrorCode::INTERNAL_ERROR);
            ErrorData::new(code, error.message, Some(error.data).filter(|data| !data.is_null()))
        }
        RequestError::Unreadable(error) => unreadable(error),
        RequestError::Closed => ErrorData::internal_error("the connection is closed", None),
    }
}

fn mcp_id(id: &Option<RequestId>) -> Option<rmcp::model::RequestId> {
    match id.as_ref()? {
        RequestId::Number(number) => number.as_i64().map(rmcp::model::RequestId::Number),
        RequestId::String(text) => Some(rmcp::model::RequestId::String(text.as_str().into())),
    }
}
