//! What holds for any bytes that reach a sandbox's proxy. Nothing here opens a connection.

use futures_util::FutureExt;

use super::request::{MOST_HEADERS, ProxyRequest};
use super::response::pass_on;
use crate::config::{HostPattern, host_and_port};

/// The host that a request is checked for is the one that its server is told of, and the only one.
/// As a response, the same bytes keep their end.
pub fn proxy(bytes: &[u8]) {
    let mut passed_on = Vec::new();
    pass_on(bytes, &mut passed_on).now_or_never().unwrap().unwrap();
    assert_eq!(passed_on.last(), bytes.last());

    let Some(request) = ProxyRequest::read(bytes).now_or_never().unwrap().unwrap() else { return };
    let listed: HostPattern = format!("{}:{}", request.host, request.port).parse().unwrap();
    assert!(listed.matches(&request.host, request.port));
    if request.is_tunnel {
        assert!(bytes.ends_with(&request.for_server));
        return;
    }
    let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS + 2];
    let mut head = httparse::Request::new(&mut headers);
    assert!(head.parse(&request.for_server).unwrap().is_complete());
    let is_host = |header: &&httparse::Header| header.name.eq_ignore_ascii_case("host");
    let [told] = head.headers.iter().filter(is_host).collect::<Vec<_>>()[..] else {
        panic!("a request has one Host");
    };
    let (host, port) = host_and_port(str::from_utf8(told.value).unwrap()).unwrap();
    assert_eq!((host, port.unwrap_or(80)), (request.host, request.port));
}
