//! What holds for any bytes that a peer sends.

use bytes::{Bytes, BytesMut};
use rmcp::model::{ClientRequest, GetExtensions, JsonRpcMessage};
use serde_json::{Value, json};
use tokio_util::codec::Decoder;

use super::mcp::{FromClient, RawArguments, decode_body};
use super::{Codec, Frame, Framing, Incoming, Message, Peer, error_response};
use crate::config::Limits;
use crate::json;

/// Frames do not depend on how the bytes arrive, JSON survives either framing, and a message is
/// taken for a request exactly if it is one. The first two bytes choose a limit and a split.
pub fn framing(input: &[u8]) {
    let [limit, split, bytes @ ..] = input else { return };
    let limit = 8 + usize::from(*limit) * 2;
    let whole = frames(limit, [bytes]);
    assert_eq!(whole, frames(limit, bytes.chunks(1 + usize::from(*split % 16))));
    assert!(whole.iter().all(|frame| !matches!(frame, Frame::Body(body) if body.len() > limit)));

    let value = str::from_utf8(bytes).ok().and_then(|text| json::parse(text).ok());
    for framing in value.iter().flat_map(|_| [Framing::Lines, Framing::Headers]) {
        let [Frame::Body(body)] = &frames(usize::MAX, [&framing.frame(bytes.to_vec())[..]])[..]
        else {
            panic!("one text is one frame");
        };
        assert_eq!(json::parse(str::from_utf8(body).unwrap()).ok(), value);
    }

    let requests = requests_in(bytes);
    match value {
        Some(Value::Array(batch)) => assert_eq!(requests, as_requests(&batch)),
        Some(one) => assert_eq!(requests, as_requests(&[one])),
        // Only a key or a string that is passed on unread may be what is wrong with it.
        None if !requests.is_empty() => {
            let text = str::from_utf8(bytes).unwrap().trim_start_matches('\u{feff}');
            serde_json::from_str::<serde::de::IgnoredAny>(text.trim_ascii_start()).unwrap();
        }
        None => {}
    }
}

fn frames<'a>(limit: usize, chunks: impl IntoIterator<Item = &'a [u8]>) -> Vec<Frame> {
    let (mut codec, mut buffer, mut frames) = (Codec::new(limit), BytesMut::new(), Vec::new());
    for chunk in chunks {
        buffer.extend_from_slice(chunk);
        frames.extend(std::iter::from_fn(|| codec.decode(&mut buffer).unwrap()));
    }
    frames.extend(std::iter::from_fn(|| codec.decode_eof(&mut buffer).unwrap()));
    // How much of a skipped frame is kept does depend on the split.
    let plain = |frame| match frame {
        Frame::TooLarge(_) => Frame::TooLarge(Bytes::new()),
        other => other,
    };
    frames.into_iter().map(plain).collect()
}

/// The id and method of each request that a peer finds in one frame.
fn requests_in(body: &[u8]) -> Vec<Value> {
    let requests = std::cell::RefCell::new(Vec::new());
    let note = |message| match message {
        Message::Request { id, method, .. } => requests.borrow_mut().push(json!([id, method])),
        Message::Invalid { id, error } => {
            let answer: Value =
                serde_json::from_slice(&error_response(id.as_ref(), &error)).unwrap();
            assert!(answer["error"]["code"].is_i64() && answer["id"] == json!(id));
        }
        Message::Notification { .. } => {}
    };
    let wire = Framing::Headers.frame(body.to_vec());
    let limits = Limits { batch: usize::MAX, json_depth: usize::MAX, ..Limits::default() };
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        let peer = Peer::new(tokio::io::sink());
        peer.read(&wire[..], limits, |incoming| {
            match incoming {
                Incoming::One(message) => note(message),
                Incoming::Batch(messages) => messages.into_iter().for_each(note),
            }
            std::future::ready(())
        })
        .await;
    });
    requests.take()
}

/// The same by JSON-RPC 2.0's own definition of a request, but that params may be null.
fn as_requests(messages: &[Value]) -> Vec<Value> {
    use Value::{Array, Null, Number, Object, String};
    let is_request = |message: &&Value| {
        message["jsonrpc"] == "2.0"
            && message["method"].is_string()
            && matches!(message.get("id"), Some(Null | Number(_) | String(_)))
            && matches!(message["params"], Null | Array(_) | Object(_))
    };
    messages.iter().filter(is_request).map(|one| json!([one["id"], one["method"]])).collect()
}

/// An MCP client's call has the name and the arguments that a plain JSON parser finds in it.
pub fn mcp(text: &str) {
    let body = Bytes::copy_from_slice(text.as_bytes());
    let decoded = decode_body(body, &Limits::default(), &FromClient);
    let (Some(JsonRpcMessage::Request(decoded)), Ok(sent)) = (decoded, json::parse(text)) else {
        return;
    };
    let ClientRequest::CallToolRequest(call) = &decoded.request else { return };
    assert_eq!(sent["params"]["name"], *call.params.name);
    match decoded.request.extensions().get::<RawArguments>() {
        Some(raw) => assert_eq!(json::parse(raw.0.text()).unwrap(), sent["params"]["arguments"]),
        None => assert!(!sent["params"]["arguments"].is_object()),
    }
}
