//! Writing a response, and telling beforehand whether a message is large.

use std::io;

use serde::Serialize;

use crate::json;
use crate::protocol::{Call, Error, Json, RequestId};
use crate::sys;

#[derive(Serialize)]
struct OutgoingResponse<'a, R> {
    jsonrpc: &'static str,
    id: Option<&'a RequestId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<&'a R>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a Error>,
}

pub fn response<R: Serialize>(id: Option<&RequestId>, outcome: Result<&R, &Error>) -> Vec<u8> {
    let response =
        OutgoingResponse { jsonrpc: "2.0", id, result: outcome.ok(), error: outcome.err() };
    serde_json::to_vec(&response).unwrap_or_default()
}

pub fn error_response(id: Option<&RequestId>, error: &Error) -> Vec<u8> {
    response::<()>(id, Err(error))
}

/// The size of a value as JSON, to give to [`sys::compute`]. Counting stops as soon as the size is
/// known to be large.
pub fn size_for_compute(value: &impl Serialize) -> usize {
    struct Counter(usize);

    impl io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            if sys::is_large(self.0) {
                Err(io::ErrorKind::FileTooLarge.into())
            } else {
                Ok(bytes.len())
            }
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let mut counter = Counter(0);
    _ = serde_json::to_writer(&mut counter, value);
    counter.0
}

/// About the size of a call as JSON, with these values beside it.
pub fn size_of_call<'a>(call: &Call, beside: impl IntoIterator<Item = Option<&'a Json>>) -> usize {
    let beside: usize = beside.into_iter().flatten().map(|value| value.text().len()).sum();
    call.arguments.text().len()
        + call.call_id.len()
        + json::size_of_object(&call.context.0)
        + beside
}
