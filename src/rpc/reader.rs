//! Reading messages in their order, without making a cancel wait for a large one.
//!
//! A large frame is scanned and handled with the help of another thread. Meanwhile the reader reads
//! on, and queues what it finds. A cancel acts at once, and again in its turn, so that it also
//! reaches a request that was still queued. A response or a report of progress passes the queue,
//! unless a notification is ahead of it: what a tool logs must come before its result.

use std::collections::VecDeque;
use std::sync::OnceLock;
use std::time::Duration;

use bytes::BytesMut;
use futures_util::StreamExt;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::timeout;
use tokio_util::codec::FramedRead;
use tokio_util::sync::CancellationToken;

use super::codec::{Codec, Frame, Framing, HEAD_BYTES, READ_BYTES};
use super::message::{Message, Parsed, may_be_notification, parse};
use crate::config::Limits;
use crate::protocol::{CancelRequest, Notification, Progress};
use crate::sys;

/// How long the refusal of an oversized frame waits for its body to begin.
const BODY_WAIT: Duration = Duration::from_millis(250);
/// With this many frames queued, reading pauses.
const MOST_QUEUED: usize = 10_000;
/// Reading also pauses when the queue holds this multiple of the large frame's size, or
/// `limits.frame_bytes`. So a flood of frames that are each handled quickly holds up its sender,
/// and does not pile up here.
const MOST_QUEUED_PER_BYTE: usize = 8;
const CANCEL_METHODS: [&str; 3] =
    [CancelRequest::METHOD, "window/workDoneProgress/cancel", "notifications/cancelled"];
const PROGRESS_METHODS: [&str; 2] = [Progress::METHOD, "notifications/progress"];

pub(super) struct MessageReader<'a, I> {
    frames: FramedRead<I, Codec>,
    /// Set to the framing of the first frame.
    framing: &'a OnceLock<Framing>,
    limits: Limits,
    has_ended: bool,
    queue: VecDeque<QueuedFrame>,
    queued_bytes: usize,
    /// How many frames that may be notifications are queued or being handled. Responses may not
    /// pass those.
    notifications: usize,
}

struct QueuedFrame {
    frame: Frame,
    holds_up_responses: bool,
}

impl<'a, I: AsyncRead + Unpin> MessageReader<'a, I> {
    pub fn new(input: I, framing: &'a OnceLock<Framing>, limits: Limits) -> Self {
        Self {
            frames: FramedRead::with_capacity(input, Codec::new(limits.frame_bytes), READ_BYTES),
            framing,
            limits,
            has_ended: false,
            queue: VecDeque::new(),
            queued_bytes: 0,
            notifications: 0,
        }
    }

    /// Hands over every message until the input ends. Nothing is read while `handle` has a small
    /// message, so it should wait only for work on a large one.
    pub async fn run<F: Future<Output = ()>>(mut self, handle: impl Fn(Parsed) -> F) {
        while let Some(QueuedFrame { frame, holds_up_responses }) = self.next().await {
            let size = frame.size();
            let limits = self.limits;
            if sys::is_large(size) {
                let handled = CancellationToken::new();
                let work = async {
                    handle(sys::compute(size, move || parse(&frame, &limits)).await).await;
                    handled.cancel();
                };
                let most_bytes = limits.frame_bytes.min(size * MOST_QUEUED_PER_BYTE);
                tokio::join!(work, self.read_ahead(most_bytes, &handled, &handle));
            } else {
                handle(parse(&frame, &limits)).await;
            }
            self.notifications -= usize::from(holds_up_responses);
            // Yields now and then, so that the tasks which a flood of frames has started can run.
            tokio::task::coop::consume_budget().await;
        }
    }

    async fn next(&mut self) -> Option<QueuedFrame> {
        if let Some(queued) = self.queue.pop_front() {
            self.queued_bytes -= queued.frame.size();
            return Some(queued);
        }
        let frame = self.read_frame().await?;
        let frame = self.with_head(frame).await;
        let holds_up_responses = sys::is_large(frame.size()) && may_be_notification(&frame);
        self.notifications += usize::from(holds_up_responses);
        Some(QueuedFrame { frame, holds_up_responses })
    }

    /// Reads on while a large frame is being handled, until `until` is cancelled or the queue is
    /// full.
    async fn read_ahead<F: Future<Output = ()>>(
        &mut self,
        most_bytes: usize,
        until: &CancellationToken,
        handle: &impl Fn(Parsed) -> F,
    ) {
        while self.queue.len() < MOST_QUEUED
            && self.queued_bytes < most_bytes
            && let Some(Some(frame)) = until.run_until_cancelled(self.read_frame()).await
        {
            let frame = self.with_head(frame).await;
            let parsed = (!sys::is_large(frame.size())).then(|| parse(&frame, &self.limits));
            match parsed {
                Some(cancel) if is_notification(&cancel, &CANCEL_METHODS) => {
                    handle(cancel).await;
                    self.enqueue(QueuedFrame { frame, holds_up_responses: false });
                }
                Some(answer) if self.notifications == 0 && is_response_or_progress(&answer) => {
                    handle(answer).await;
                }
                _ => {
                    let holds_up_responses = may_be_notification(&frame);
                    self.enqueue(QueuedFrame { frame, holds_up_responses });
                }
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    fn enqueue(&mut self, queued: QueuedFrame) {
        self.queued_bytes += queued.frame.size();
        self.notifications += usize::from(queued.holds_up_responses);
        self.queue.push_back(queued);
    }

    /// `None` at the end of the input. Safe to cancel and call again.
    async fn read_frame(&mut self) -> Option<Frame> {
        if self.has_ended {
            return None;
        }
        let Some(Ok(frame)) = self.frames.next().await else {
            self.has_ended = true;
            return None;
        };
        self.framing.get_or_init(|| self.frames.decoder().framing().unwrap_or(Framing::Lines));
        Some(frame)
    }

    /// Waits briefly for the start of an oversized frame's body, which may come in a write of its
    /// own. The start has the id under which to refuse the frame.
    async fn with_head(&mut self, frame: Frame) -> Frame {
        if !matches!(&frame, Frame::TooLarge(head) if head.is_empty()) {
            return frame;
        }
        let mut start = BytesMut::with_capacity(HEAD_BYTES);
        _ = timeout(BODY_WAIT, self.frames.get_mut().read_buf(&mut start)).await;
        self.frames.read_buffer_mut().extend_from_slice(&start);
        Frame::TooLarge(start.freeze())
    }
}

fn is_notification(parsed: &Parsed, methods: &[&str]) -> bool {
    let Parsed::Message(Message::Notification { method, .. }) = parsed else { return false };
    methods.contains(&method.as_str())
}

fn is_response_or_progress(parsed: &Parsed) -> bool {
    matches!(parsed, Parsed::Response { .. }) || is_notification(parsed, &PROGRESS_METHODS)
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use serde_json::{Value, json};
    use tokio::time::sleep;

    use super::*;

    const LARGE: &str = "large";

    fn request(method: &str) -> Value {
        json!({"jsonrpc": "2.0", "id": 1, "method": method})
    }

    fn notification(method: &str) -> Value {
        json!({"jsonrpc": "2.0", "method": method})
    }

    fn response() -> Value {
        json!({"jsonrpc": "2.0", "id": 1, "result": 1})
    }

    fn padded(mut message: Value, bytes: usize) -> Value {
        message["params"] = json!(["x".repeat(bytes)]);
        message
    }

    /// The methods in the order in which their handling ends. That of [`LARGE`] takes until the
    /// reader has nothing else to do.
    async fn handled(messages: &[Value], limits: Limits) -> Vec<String> {
        let input: String = messages.iter().map(|message| format!("{message}\n")).collect();
        let order = RefCell::new(Vec::new());
        let note = async |parsed| {
            let name = match parsed {
                Parsed::Message(
                    Message::Request { method, .. } | Message::Notification { method, .. },
                ) => method,
                _ => "response".to_owned(),
            };
            if name == LARGE {
                sleep(Duration::from_secs(1)).await;
            }
            order.borrow_mut().push(name);
        };
        MessageReader::new(input.as_bytes(), &OnceLock::new(), limits).run(note).await;
        order.take()
    }

    #[tokio::test(start_paused = true)]
    async fn requests_keep_their_order_and_a_cancel_acts_both_at_once_and_in_its_turn() {
        let cancel = CancelRequest::METHOD;
        let messages =
            [padded(request(LARGE), 100_000), request("a"), notification(cancel), request("b")];
        assert_eq!(handled(&messages, Limits::default()).await, [cancel, LARGE, "a", cancel, "b"]);
    }

    #[tokio::test(start_paused = true)]
    async fn responses_and_reports_pass_requests_and_wait_for_notifications() {
        let report = Progress::METHOD;
        let (large, log) = (padded(request(LARGE), 100_000), notification("log"));
        let messages = [large, request("a"), notification(report), response(), log, response()];
        let order = [report, "response", LARGE, "a", "log", "response"];
        assert_eq!(handled(&messages, Limits::default()).await, order);

        let messages = [padded(notification(LARGE), 100_000), notification(report), response()];
        assert_eq!(handled(&messages, Limits::default()).await, [LARGE, report, "response"]);
    }

    #[tokio::test(start_paused = true)]
    async fn reading_pauses_once_the_queue_is_full() {
        let limits = Limits { frame_bytes: 1_000_000, ..Limits::default() };
        let cases = [
            (100_000, vec![request("a"); MOST_QUEUED]),
            (100_000, vec![padded(request("a"), 450_000); 2]),
            (900_000, vec![padded(request("a"), 500_000); 2]),
        ];
        for (size, queued) in cases {
            for (count, first) in [(queued.len() - 1, CancelRequest::METHOD), (queued.len(), LARGE)]
            {
                let ends = [padded(request(LARGE), size), notification(CancelRequest::METHOD)];
                let messages = [&ends[..1], &queued[..count], &ends[1..]].concat();
                assert_eq!(handled(&messages, limits).await[0], first);
            }
        }
    }
}
