//! Reading the head of a request to the proxy.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt};

use crate::config::{NetworkHost, host_and_port};

pub const LONGEST_HEAD: u64 = 64 << 10;
pub const MOST_HEADERS: usize = 128;
/// The headers that are not passed on, because they concern the proxy or are written anew.
const DROPPED_HEADERS: [&str; 5] =
    ["host", "connection", "keep-alive", "proxy-connection", "proxy-authorization"];

pub struct ProxyRequest {
    pub host: NetworkHost,
    pub port: u16,
    /// True for CONNECT.
    pub is_tunnel: bool,
    /// What the server is sent first. The rest of the connection follows as it is.
    pub for_server: Vec<u8>,
}

impl ProxyRequest {
    /// `None` if the client sends anything but a request that a proxy takes.
    pub async fn read(client: impl AsyncRead + Unpin) -> io::Result<Option<Self>> {
        let mut client = client.take(LONGEST_HEAD);
        let mut received = Vec::with_capacity(4096);
        while client.read_buf(&mut received).await? > 0 {
            let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
            let mut head = httparse::Request::new(&mut headers);
            match head.parse(&received) {
                Ok(httparse::Status::Partial) => {}
                Ok(httparse::Status::Complete(end)) => {
                    return Ok(Self::of(&head, &received[end..]));
                }
                Err(_) => break,
            }
        }
        Ok(None)
    }

    fn of(head: &httparse::Request, rest: &[u8]) -> Option<Self> {
        let method = head.method?;
        let target = head.path?;
        let version = head.version?;
        if method == "CONNECT" {
            let (host, port) = host_and_port(target)?;
            return Some(Self { host, port: port?, is_tunnel: true, for_server: rest.to_vec() });
        }
        let target = target.strip_prefix("http://")?;
        let (authority, path) = target.split_at(target.find(['/', '?']).unwrap_or(target.len()));
        let (host, port) = host_and_port(authority)?;
        let slash = if path.starts_with('/') { "" } else { "/" };
        let start = format!("{method} {slash}{path} HTTP/1.{version}\r\nHost: {authority}\r\n");
        let mut for_server = start.into_bytes();
        write_headers(&mut for_server, head.headers);
        for_server.extend(rest);
        Some(Self { host, port: port.unwrap_or(80), is_tunnel: false, for_server })
    }
}

/// Writes the headers, and the end of the head. `Connection: close` is added, because the client
/// would otherwise reuse the connection for another host.
pub fn write_headers(head: &mut Vec<u8>, headers: &[httparse::Header]) {
    for header in headers {
        if !DROPPED_HEADERS.iter().any(|name| header.name.eq_ignore_ascii_case(name)) {
            head.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
        }
    }
    head.extend(b"Connection: close\r\n\r\n");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_request_goes_to_its_urls_host_whatever_its_header_says() {
        let sent = "POST http://A.test:81?q HTTP/1.1\r\nhost: b.test\r\nX: 1\r\n\r\nbody";
        let request = ProxyRequest::read(sent.as_bytes()).await.unwrap().unwrap();
        assert_eq!((request.host.to_string(), request.port), ("a.test".into(), 81));
        assert_eq!(
            String::from_utf8(request.for_server).unwrap(),
            "POST /?q HTTP/1.1\r\nHost: A.test:81\r\nX: 1\r\nConnection: close\r\n\r\nbody"
        );
    }

    #[tokio::test]
    async fn what_a_proxy_does_not_take_is_no_request() {
        let endless = format!("GET http://a.test/{} HTTP/1.1\r\n\r\n", "x".repeat(70_000));
        for sent in [
            "GET / HTTP/1.1\r\n\r\n",
            "GET http://a.test@b.test/ HTTP/1.1\r\n\r\n",
            "CONNECT a.test HTTP/1.1\r\n\r\n",
            "\u{5}\u{1}\0",
            &endless,
        ] {
            assert!(ProxyRequest::read(sent.as_bytes()).await.unwrap().is_none(), "{sent:.40}");
        }
    }
}
