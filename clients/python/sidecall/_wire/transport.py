"""JSON-RPC over the sidecar's pipes, for any number of threads and event loops.

There is no reader thread, because handing a message over from one would cost more than a call. The
callers that wait do the reading: every event loop with `add_reader`, and one of the blocked threads
with `poll`. The one that reads a message delivers it to whichever caller it is for, so a loop that
is blocked or closed holds up no other caller.
"""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import os
import queue
import select
import threading
import time
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from sidecall._errors import SidecarError, from_wire
from sidecall._wire import codec
from sidecall._wire.lines import LineReader
from sidecall._wire.loops import Loop, call_on_loop
from sidecall._wire.process import SidecarProcess, close_when_collected
from sidecall._wire.progress import ProgressQueue

#: The most reads in one `read_ahead`. That many cover all the progress that the sidecar queues.
_MOST_READS_AHEAD = 32
_INTERRUPTED = "The host was interrupted in the middle of a message."


class Listener(Protocol):
    """Gets the sidecar's requests and notifications.

    Its methods are called on whichever thread is reading, so they must neither wait nor run users'
    code.
    """

    def on_message(self, message: dict[str, Any], frame: bytes) -> None: ...
    def on_closed(self) -> None: ...


class Reply:
    """The answer to one request, and the progress that comes before it."""

    __slots__ = ("frame", "id", "outcome", "progress", "wakers")

    def __init__(self, request_id: int) -> None:
        self.id = request_id
        #: The decoded answer, or a text that says why there will be none. None until either is
        #: known.
        self.outcome: dict[str, Any] | str | None = None
        #: The answer's bytes, for a caller that needs the exact digits of its numbers.
        self.frame = b""
        self.progress: ProgressQueue | None = None
        #: One for each caller that waits. They are called when the answer or a report arrives.
        self.wakers: list[Callable[[], object]] = []

    @property
    def ready(self) -> bool:
        return self.outcome is not None or bool(self.progress)

    def result(self) -> Any:
        if not isinstance(self.outcome, dict):
            raise SidecarError(self.outcome or "The sidecar did not answer.", {"ran": "unknown"})
        if "error" in self.outcome:
            raise from_wire(self.outcome["error"])
        return self.outcome["result"]

    def resolve(self, outcome: dict[str, Any] | str) -> None:
        self.outcome = outcome
        self._wake()

    def add_progress(self, report: Any, size: int) -> None:
        progress = self.progress  # read once, as the caller's thread may set it to None
        if progress is None:
            progress = self.progress = ProgressQueue()
        progress.add(report, size)
        self._wake()

    def _wake(self) -> None:
        for waker in self.wakers[:]:
            waker()


#: A thread that is blocked in `Connection.wait` sleeps on such a queue, until an item is put in it.
_Wakeups = queue.SimpleQueue[None]


class Connection:
    """The host's end of one sidecar's pipes."""

    def __init__(self, process: SidecarProcess, listener: Listener) -> None:
        self.process = process
        #: Why the connection is closed, once it is.
        self.failure: str | None = None
        self._listener: Listener | None = listener
        self._ids = itertools.count(1)
        self._pending: dict[int, Reply] = {}
        self._writing = threading.RLock()
        self._reading = threading.RLock()
        self._lines = LineReader(process.output, process.input)
        #: The event loops that have a reader for the sidecar's output.
        self._loops: weakref.WeakSet[Loop] = weakref.WeakSet()
        #: The threads that are blocked in `wait`. The first polls the pipes, and the others sleep.
        self._blocked_threads: list[_Wakeups] = []
        # A byte in this pipe interrupts the poll, when another thread has read the poller's answer.
        self._interrupt_source, self._interrupt_sink = os.pipe()
        close_when_collected(self, self._interrupt_source, self._interrupt_sink)
        for descriptor in (process.output, self._interrupt_source, self._interrupt_sink):
            os.set_blocking(descriptor, False)

    def expect(self) -> Reply:
        """A `Reply` with a new id, for a caller that needs the id before it sends the request."""
        return Reply(next(self._ids))

    def request(self, method: str, params: bytes, reply: Reply | None = None) -> Reply:
        reply = reply or self.expect()
        self._pending[reply.id] = reply
        self.send(codec.request_frame(reply.id, method, params))
        if self.failure is not None:
            self._pending.pop(reply.id, None)
            reply.resolve(reply.outcome or self.failure)
        return reply

    def send(self, frame: bytes) -> None:
        """Writes a frame. The sidecar never stops reading, so this blocks only briefly."""
        with self._writing:
            if self.failure:
                return
            try:
                written = os.write(self.process.input, frame)
                while written < len(frame):
                    written += os.write(self.process.input, memoryview(frame)[written:])
            except BrokenPipeError:
                pass  # the sidecar has ended, which its callers learn at the end of its output
            except BaseException:
                if len(frame) > select.PIPE_BUF:  # a shorter write is all or nothing
                    self.close(_INTERRUPTED)
                raise

    async def answer(self, reply: Reply, loop: Loop | None) -> Any:
        """Waits for the result of a request that reports no progress."""
        await self.wait(reply, loop)
        return reply.result()

    async def wait(self, reply: Reply, loop: Loop | None, timeout: float | None = None) -> None:
        """Returns when the reply has its answer or some progress, or after `timeout` seconds."""
        if reply.ready:
            return
        if loop is None:
            deadline = None if timeout is None else time.monotonic() + timeout
            self._block_thread(reply, deadline)
            return
        if loop not in self._loops:
            # The reader is never removed, as adding and removing it costs as much as a round trip.
            self._loops.add(loop)
            loop.add_reader(self.process.output, self._on_readable, weakref.ref(loop))
        future = loop.create_future()
        waker = partial(_wake_future, loop, future)
        timer = None if timeout is None else loop.call_later(timeout, waker)
        reply.wakers.append(waker)
        try:
            if not reply.ready:
                await future
        finally:
            reply.wakers.remove(waker)
            if timer is not None:
                timer.cancel()

    def read_ahead(self, reply: Reply) -> None:
        """Reads on towards the reply's answer, which may lie behind many progress reports."""
        for _ in range(_MOST_READS_AHEAD):
            if reply.outcome is not None or not self.read():
                return

    def read(self) -> bool:
        """Reads once without waiting, and delivers the messages. False if nothing had arrived."""
        with self._reading:
            try:
                if self.failure is None:
                    self._read_chunk()
                    return True
            except BlockingIOError:
                pass
            except Exception as error:
                self.close(f"The sidecar sent something that is not its protocol: {error!r}")
            except BaseException:
                # Another caller's answer may be lost, and that caller must not wait for ever.
                self.close(_INTERRUPTED)
                raise
        return False

    def close(self, reason: str) -> None:
        """Fails the requests in flight, and stops the sidecar.

        It takes no lock, because a finalizer may call it.
        """
        self._fail(reason)
        self.process.stop()

    def last_notifications(self) -> list[dict[str, Any]]:
        """The notifications that the sidecar wrote between `close` and its exit."""
        messages: list[dict[str, Any]] = []
        with self._reading, contextlib.suppress(BlockingIOError, ValueError):
            while (frames := self._lines.read()) is not None:
                messages += map(codec.decode, frames)
        return [each for each in messages if "method" in each and "id" not in each]

    def disown(self) -> None:
        """Lets go of the parent's sidecar in a forked child.

        The locks are replaced, because the threads that held them do not exist in the child.
        """
        self.failure = "The process forked, and the sidecar belongs to the parent."
        self._writing = threading.RLock()
        self._reading = threading.RLock()
        self._listener = None
        self.process.disown()

    def _fail(self, reason: str) -> None:
        self.failure = self.failure or reason
        listener, self._listener = self._listener, None
        if listener is not None:
            listener.on_closed()
        for request_id in list(self._pending):
            if reply := self._pending.pop(request_id, None):
                reply.resolve(self.failure)

    def _read_chunk(self) -> None:
        frames = self._lines.read()
        if frames is None:
            self.close(self.failure or self.process.describe_exit())
            return
        for frame in frames:
            self._dispatch(frame)

    def _dispatch(self, frame: bytes) -> None:
        message = codec.decode(frame)
        if "method" in message:
            if listener := self._listener:
                listener.on_message(message, frame)
        elif reply := self._pending.pop(message["id"], None):
            reply.frame = frame
            reply.resolve(message)
        elif message["id"] is None:
            # An error without an id: one of the requests will never be answered, but which is
            # unknown.
            self.close(f"The sidecar could not read a message: {from_wire(message['error'])}")

    def _on_readable(self, loop: weakref.ref[Loop]) -> None:
        self.read()
        if self.failure is not None and (running := loop()):
            running.remove_reader(self.process.output)

    def _block_thread(self, reply: Reply, deadline: float | None) -> None:
        wakeups: _Wakeups = queue.SimpleQueue()
        waker = partial(self._wake_thread, wakeups, threading.get_ident())
        poller = select.poll()
        poller.register(self.process.output, select.POLLIN)
        poller.register(self._interrupt_source, select.POLLIN)
        try:
            reply.wakers.append(waker)
            self._blocked_threads.append(wakeups)
            while not reply.ready:
                seconds_left = None if deadline is None else deadline - time.monotonic()
                if seconds_left is not None and seconds_left <= 0:
                    return
                if self._blocked_threads[0] is wakeups:
                    self._poll_and_read(poller, seconds_left)
                else:
                    with contextlib.suppress(queue.Empty):
                        wakeups.get(timeout=seconds_left)
        finally:
            with contextlib.suppress(ValueError):  # Ctrl-C came before they were added
                self._blocked_threads.remove(wakeups)
                reply.wakers.remove(waker)
            # The next thread takes over the polling. A slice is safe while others leave the list.
            for successor in self._blocked_threads[:1]:
                successor.put(None)

    def _poll_and_read(self, poller: select.poll, seconds: float | None) -> None:
        milliseconds = None if seconds is None else seconds * 1000
        for descriptor, _ in poller.poll(milliseconds):
            if descriptor == self._interrupt_source:
                os.read(descriptor, select.PIPE_BUF)
            else:
                self.read()

    def _wake_thread(self, wakeups: _Wakeups, thread_id: int) -> None:
        wakeups.put(None)
        is_polling = self._blocked_threads[:1] == [wakeups]
        # A thread that has read its own answer has left its poll already. But a failure may come
        # from a signal handler on that thread, after which the poll would go on.
        if is_polling and (thread_id != threading.get_ident() or self.failure):
            with contextlib.suppress(BlockingIOError):  # the pipe is full, so the poll has ended
                os.write(self._interrupt_sink, b".")


def _wake_future(loop: Loop, future: asyncio.Future[None]) -> None:
    call_on_loop(loop, partial(_resolve, future))


def _resolve(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)
