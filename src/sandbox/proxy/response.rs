//! Passing on the answer to a plain HTTP request.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::request::{LONGEST_HEAD, MOST_HEADERS, write_headers};

/// Copies the server's response, with a header that tells the client that the connection ends after
/// it. Not every server says so, and the client would then send its next request into a connection
/// that is closing.
pub async fn pass_on(
    mut server: impl AsyncRead + Unpin,
    mut client: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let mut received = Vec::with_capacity(4096);
    loop {
        let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
        let mut head = httparse::Response::new(&mut headers);
        match (head.parse(&received), head.code) {
            (Ok(httparse::Status::Partial), _) if (received.len() as u64) < LONGEST_HEAD => {
                if server.read_buf(&mut received).await? == 0 {
                    break;
                }
            }
            // An interim response, such as "100 Continue". The final one comes after it.
            (Ok(httparse::Status::Complete(end)), Some(..200)) => {
                client.write_all(&received[..end]).await?;
                received.drain(..end);
            }
            (Ok(httparse::Status::Complete(end)), Some(code)) => {
                let version = head.version.unwrap_or(1);
                let reason = head.reason.unwrap_or_default();
                let mut rewritten = format!("HTTP/1.{version} {code} {reason}\r\n").into_bytes();
                write_headers(&mut rewritten, head.headers);
                received.splice(..end, rewritten);
                break;
            }
            _ => break,
        }
    }
    tokio::io::copy(&mut received.as_slice().chain(server), &mut client).await?;
    client.shutdown().await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_the_final_head_is_rewritten() {
        let early = "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\n";
        for (sent, expected) in [
            (
                format!("{early}connection: keep-alive\r\nX: 1\r\n\r\nbody"),
                format!("{early}X: 1\r\nConnection: close\r\n\r\nbody"),
            ),
            ("no HTTP at all".to_owned(), "no HTTP at all".to_owned()),
        ] {
            let mut passed = Vec::new();
            pass_on(sent.as_bytes(), &mut passed).await.unwrap();
            assert_eq!(String::from_utf8(passed).unwrap(), expected);
        }
    }
}
