//! Writing the response to a request.

use std::io;

use serde::Serialize;

use crate::protocol::{Error, RequestId};
use crate::sys;

#[derive(Serialize)]
struct Response<'a, R> {
    jsonrpc: &'static str,
    id: Option<&'a RequestId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<&'a R>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a Error>,
}

pub fn response<R: Serialize>(id: Option<&RequestId>, outcome: Result<&R, &Error>) -> Vec<u8> {
    let response = Response { jsonrpc: "2.0", id, result: outcome.ok(), error: outcome.err() };
    serde_json::to_vec(&response).unwrap_or_default()
}

pub fn error_response(id: Option<&RequestId>, error: &Error) -> Vec<u8> {
    response::<()>(id, Err(error))
}

/// The size of a value as JSON, counted only until it is plain that writing it belongs on another
/// thread.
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
