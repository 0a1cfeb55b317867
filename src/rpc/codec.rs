//! Cutting a byte stream into frames, by `Content-Length` headers or by lines.
//!
//! No input ends the stream: what cannot be a frame is reported, and the next frame is served.

use std::io;

use bytes::{Buf, Bytes, BytesMut};
use tokio_util::codec::Decoder;

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";
const LENGTH_HEADER: &[u8] = b"content-length:";
const LONGEST_HEADER: usize = 8 * 1024;
/// How much of an oversized frame is kept, to find its id in.
pub(super) const HEAD_BYTES: usize = 1024;
/// After a frame of this size the buffer is given back, so that one big call pins no memory.
const LARGE_FRAME: usize = 1 << 20;
pub(super) const READ_BYTES: usize = 64 * 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    /// `Content-Length` headers, as in the Language Server Protocol.
    Headers,
    /// One JSON text a line.
    Lines,
}

impl Framing {
    /// Wraps a JSON text for the wire.
    pub fn frame(self, mut json: Vec<u8>) -> Vec<u8> {
        match self {
            Self::Headers => {
                let header = format!("Content-Length: {}\r\n\r\n", json.len());
                json.splice(..0, header.into_bytes());
            }
            Self::Lines => {
                // Values pass through as their text, which may have line breaks. In JSON a raw line
                // break can only be whitespace, so it may become a space.
                if memchr::memchr2(b'\n', b'\r', &json).is_some() {
                    for byte in json.iter_mut().filter(|byte| matches!(byte, b'\n' | b'\r')) {
                        *byte = b' ';
                    }
                }
                json.push(b'\n');
            }
        }
        json
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Frame {
    Body(Bytes),
    /// A frame that is past the limit, and is skipped. This holds as much of its start as had
    /// arrived.
    TooLarge(Bytes),
    /// Bytes that are no frame, and why.
    Malformed(&'static str),
}

#[derive(Debug)]
pub struct Codec {
    max_bytes: usize,
    framing: Option<Framing>,
    /// How much of the buffer is known to hold no end of a frame.
    scanned: usize,
    /// A bad frame has been reported, and the bytes up to the next frame are part of it.
    skipping: bool,
    headers: HeaderState,
}

#[derive(Debug, Clone, Copy)]
enum HeaderState {
    None,
    /// Some headers have been read. This is the length, if it was among them.
    Begun(Option<usize>),
    /// The body comes next, and has this length.
    Ended(usize),
}

impl Frame {
    /// How many bytes the frame holds.
    pub fn size(&self) -> usize {
        match self {
            Self::Body(bytes) | Self::TooLarge(bytes) => bytes.len(),
            Self::Malformed(_) => 0,
        }
    }
}

impl Codec {
    /// The stream's first bytes choose the framing.
    pub fn new(max_bytes: usize) -> Self {
        Self { max_bytes, framing: None, scanned: 0, skipping: false, headers: HeaderState::None }
    }

    pub fn framing(&self) -> Option<Framing> {
        self.framing
    }

    /// The framing that the stream begins with. `None` until enough of it has arrived.
    fn detect(buffer: &mut BytesMut) -> Option<Framing> {
        const HEADER_START: &[u8] = b"content-";
        let mut rest = buffer.trim_ascii_start();
        while let Some(after) = rest.strip_prefix(BYTE_ORDER_MARK) {
            rest = after.trim_ascii_start();
        }
        buffer.advance(buffer.len() - rest.len());
        let known = buffer.len().min(HEADER_START.len());
        if buffer[..known].eq_ignore_ascii_case(&HEADER_START[..known]) {
            return (known == HEADER_START.len()).then_some(Framing::Headers);
        }
        // The buffer may hold the first bytes of another byte-order mark.
        (!BYTE_ORDER_MARK.starts_with(buffer)).then_some(Framing::Lines)
    }

    fn next_line_end(&mut self, buffer: &[u8]) -> Option<usize> {
        let found = memchr::memchr(b'\n', &buffer[self.scanned..]).map(|at| self.scanned + at);
        self.scanned = found.unwrap_or(buffer.len());
        found
    }

    fn take(&mut self, buffer: &mut BytesMut, length: usize) -> Bytes {
        self.scanned = 0;
        let taken = buffer.split_to(length).freeze();
        if length > LARGE_FRAME {
            // The new buffer has spare capacity, or the reader would go on a few bytes at a time.
            let rest = std::mem::replace(buffer, BytesMut::with_capacity(READ_BYTES));
            buffer.extend_from_slice(&rest);
        }
        taken
    }

    /// Where the text at the start of the buffer ends: with its line or, if it is pretty-printed,
    /// with its closing bracket. A line that is not indented ends it too, so that a stray `{`
    /// swallows nothing.
    fn text_end(&mut self, buffer: &[u8]) -> Option<usize> {
        let pretty = is_pretty(buffer);
        loop {
            let end = self.next_line_end(buffer)?;
            if !pretty || matches!(buffer[..end].trim_ascii_end(), [.., b'\n', b'}' | b']']) {
                return Some(end);
            }
            match buffer.get(end + 1)? {
                b' ' | b'\t' | b'}' | b']' => self.scanned = end + 1,
                _ => return Some(end),
            }
        }
    }

    fn decode_line(&mut self, buffer: &mut BytesMut) -> Option<Frame> {
        while let Some(end) = self.text_end(buffer) {
            let text = self.take(buffer, end + 1).slice(..end);
            if self.skipping {
                self.skipping = false;
            } else if end > self.max_bytes {
                return Some(too_large(&text));
            } else if !text.trim_ascii().is_empty() {
                return Some(Frame::Body(text));
            }
        }
        if without_line_end(buffer).len() <= self.max_bytes && !self.skipping {
            return None;
        }
        let refusal = if self.skipping { None } else { Some(too_large(buffer)) };
        let shortened = shortened(buffer);
        self.take(buffer, buffer.len());
        buffer.reserve(READ_BYTES);
        buffer.extend_from_slice(shortened);
        self.skipping = true;
        refusal
    }

    fn decode_with_headers(&mut self, buffer: &mut BytesMut) -> Option<Frame> {
        loop {
            let malformed = match self.headers {
                HeaderState::Ended(length) if length > self.max_bytes => {
                    // The length may be false, so look for the next header rather than count.
                    self.headers = HeaderState::None;
                    self.skipping = true;
                    return Some(too_large(buffer));
                }
                HeaderState::Ended(length) if buffer.len() < length => return None,
                HeaderState::Ended(length) => {
                    self.headers = HeaderState::None;
                    return Some(Frame::Body(self.take(buffer, length)));
                }
                _ => match self.next_line_end(buffer) {
                    Some(end) => {
                        let line = self.take(buffer, end + 1);
                        self.read_header(line.trim_ascii())
                    }
                    None if buffer.len() > LONGEST_HEADER => {
                        // The end of the buffer is kept, because it may be the start of a real
                        // header.
                        self.take(buffer, buffer.len() - LONGEST_HEADER / 2);
                        self.malformed(NOT_A_HEADER)
                    }
                    None => return None,
                },
            };
            if malformed.is_some() {
                return malformed;
            }
        }
    }

    /// Takes in one line of the headers. Gives a frame only if the line is malformed.
    fn read_header(&mut self, line: &[u8]) -> Option<Frame> {
        if let Some((before, length)) = trailing_length(line) {
            // Any text before the header is the rest of a body whose length was too short.
            let malformed = if before.is_empty() { None } else { self.malformed(NOT_A_HEADER) };
            self.headers = HeaderState::Begun(Some(length));
            self.skipping = false;
            return malformed;
        }
        self.headers = match (line, self.headers) {
            _ if self.skipping => return None,
            ([], HeaderState::Begun(Some(length))) => HeaderState::Ended(length),
            ([], HeaderState::Begun(None)) => return self.malformed(NO_LENGTH),
            ([], headers) => headers,
            _ if !is_header(line) => return self.malformed(NOT_A_HEADER),
            (_, HeaderState::None) => HeaderState::Begun(None),
            (_, headers) => headers,
        };
        None
    }

    /// Begins to skip to the next frame. Of several bad lines in a row, only the first is reported.
    fn malformed(&mut self, why: &'static str) -> Option<Frame> {
        self.headers = HeaderState::None;
        if self.skipping {
            return None;
        }
        self.skipping = true;
        Some(Frame::Malformed(why))
    }
}

const NOT_A_HEADER: &str =
    "expected a Content-Length header; check that the one before it counted bytes, not characters";
const NO_LENGTH: &str = "the headers hold no Content-Length that is a whole number";
const CUT_SHORT: &str = "the input ended in the middle of a frame; check its Content-Length";

fn is_pretty(text: &[u8]) -> bool {
    matches!(text, [b'{' | b'[', b'\n' | b'\r', ..])
}

fn without_line_end(text: &[u8]) -> &[u8] {
    text.strip_suffix(b"\n").unwrap_or(text)
}

/// A few bytes that can take the place of an unfinished, oversized `text`: whatever input would end
/// `text` ends them too. So the text itself need not be kept.
fn shortened(text: &[u8]) -> &'static [u8] {
    match memchr::memrchr(b'\n', text).map(|at| text[at + 1..].trim_ascii_end()) {
        _ if !is_pretty(text) => b"x",
        _ if text.ends_with(b"\n") => b"{\n",
        Some(b"}" | b"]") => b"{\n}",
        _ => b"{\n x",
    }
}

fn too_large(text: &[u8]) -> Frame {
    Frame::TooLarge(Bytes::copy_from_slice(&text[..text.len().min(HEAD_BYTES)]))
}

fn is_header(line: &[u8]) -> bool {
    let name =
        line.iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'-').count();
    name > 0 && line.get(name) == Some(&b':') && line.len() <= LONGEST_HEADER
}

/// Splits a line that ends in a length header into the text before the header, and the length. No
/// line inside a JSON text can end so.
fn trailing_length(line: &[u8]) -> Option<(&[u8], usize)> {
    let digits = line.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    let (rest, digits) = line.split_at(line.len() - digits);
    let rest = rest.trim_ascii_end();
    let (before, name) = rest.split_at(rest.len().checked_sub(LENGTH_HEADER.len())?);
    let length = str::from_utf8(digits).ok()?.parse().unwrap_or(usize::MAX);
    (name.eq_ignore_ascii_case(LENGTH_HEADER) && !digits.is_empty()).then_some((before, length))
}

impl Decoder for Codec {
    type Item = Frame;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Frame>> {
        self.framing = self.framing.or_else(|| Self::detect(buffer));
        Ok(match self.framing {
            Some(Framing::Lines) => self.decode_line(buffer),
            Some(Framing::Headers) => self.decode_with_headers(buffer),
            None => None,
        })
    }

    fn decode_eof(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Frame>> {
        if let Some(frame) = self.decode(buffer)? {
            return Ok(Some(frame));
        }
        let rest = self.take(buffer, buffer.len());
        let at_boundary = rest.trim_ascii().is_empty() && matches!(self.headers, HeaderState::None);
        Ok(match self.framing {
            _ if at_boundary || self.skipping => None,
            Some(Framing::Headers) => self.malformed(CUT_SHORT),
            _ => Some(Frame::Body(rest.slice_ref(without_line_end(&rest)))),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const MAX: usize = 40;

    fn frames<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> Vec<String> {
        let (mut codec, mut buffer, mut frames) = (Codec::new(MAX), BytesMut::new(), Vec::new());
        for chunk in chunks {
            buffer.extend_from_slice(chunk);
            frames.extend(std::iter::from_fn(|| codec.decode(&mut buffer).unwrap()));
            assert!(buffer.len() <= LONGEST_HEADER, "the buffer is bounded");
        }
        frames.extend(std::iter::from_fn(|| codec.decode_eof(&mut buffer).unwrap()));
        let show = |frame| match frame {
            Frame::Body(body) => String::from_utf8_lossy(body.trim_ascii()).into_owned(),
            Frame::TooLarge(_) => "too large".to_owned(),
            Frame::Malformed(_) => "malformed".to_owned(),
        };
        frames.into_iter().map(show).collect()
    }

    #[track_caller]
    fn check(input: &str, expected: &[&str]) {
        assert_eq!(frames([input.as_bytes()]), expected);
        assert_eq!(frames(input.as_bytes().chunks(1)), expected, "a byte at a time");
    }

    #[test]
    fn lines() {
        check("\u{feff}\r\n{}\r\n\n  \n[1]", &["{}", "[1]"]);
        check("{\n  \"a\": [\n  ]\n}\n{}\n", &["{\n  \"a\": [\n  ]\n}", "{}"]);
        check("{\n{}\n", &["{", "{}"]);
        check("con\n{}\n", &["con", "{}"]);
        check(
            &format!("{0}\n{0}1\n{{}}\n", "1".repeat(MAX)),
            &[&"1".repeat(MAX), "too large", "{}"],
        );
        check(&"x".repeat(20_000), &["too large"]);
        check(&format!("[\n{}  {{}}\n]\n[1]", "  {},\n".repeat(20)), &["too large", "[1]"]);
        check(" \u{feff}\u{feff}Content-Length: 2\r\n\r\n{}", &["{}"]);
    }

    #[test]
    fn headers() {
        check("Content-Length: 2\r\n\r\n{}\ncontent-LENGTH:3\n\n[1]\n", &["{}", "[1]"]);
        check("Content-Type: a/b\r\nContent-Length: 2\r\nX: y\r\n\r\n{}", &["{}"]);
        check("Content-Length: 9\r\n\r\n{}", &["malformed"]);
        check("Content-Length: 99\r\n\r\n{", &["too large"]);
    }

    #[test]
    fn the_frame_after_a_bad_one_is_served() {
        for (bad, expected) in [
            ("Content-Length: 2\r\n\r\n[123]", &["[1", "malformed"][..]),
            ("Content-Length: -1\r\n\r\n[]", &["malformed"]),
            ("Content-Type: a/b\r\n\r\n[]", &["malformed"]),
            ("Content-Length: 99999999999999999999999\r\n\r\n[]", &["too large"]),
            (&format!("Content-Type: {}", "x".repeat(20_000)), &["malformed"]),
        ] {
            check(&format!("{bad}Content-Length: 2\r\n\r\n{{}}"), &[expected, &["{}"]].concat());
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn frames_survive_any_split(
            texts in prop::collection::vec("\\[\"[a-zé: ]{0,12}\"\\]", 0..8),
            framing in prop::sample::select(vec![Framing::Headers, Framing::Lines]),
            size in 1..50usize,
        ) {
            let wire: Vec<u8> =
                texts.iter().flat_map(|text| framing.frame(text.clone().into_bytes())).collect();
            prop_assert_eq!(frames(wire.chunks(size)), texts);
        }

        #[test]
        fn noise_gives_the_same_frames_however_it_is_split(
            noise in "(Content-Length: |[0-9]|\r\n|\n|\\{|\\}| |x:){0,24}",
            size in 1..9usize,
        ) {
            prop_assert_eq!(frames(noise.as_bytes().chunks(size)), frames([noise.as_bytes()]));
        }
    }
}
