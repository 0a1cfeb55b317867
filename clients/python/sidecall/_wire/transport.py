"""JSON-RPC over the sidecar's pipes, for any number of threads and event loops.

There is no reader thread, as the hop to it would cost more than a call. Whoever waits reads:
every event loop with `add_reader`, and one of the blocked threads with `poll`. Whoever reads hands
each message to its owner, so a loop that is blocked or closed holds up nobody else.

Code that waits is written once, as a coroutine that takes the caller's loop. Given None for a
loop it blocks instead of suspending, and `run_blocking` runs it to its end.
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
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, Protocol, TypeVar

from sidecall._errors import SidecarError, from_wire
from sidecall._wire import codec
from sidecall._wire.lines import Lines
from sidecall._wire.process import Process, close_with
from sidecall._wire.progress import ProgressQueue

T = TypeVar("T")
Loop = asyncio.AbstractEventLoop

#: How many reads one catching up may take. They cover what the sidecar holds back.
_MOST_READS_AHEAD = 32


class Listener(Protocol):
    """Is called on whichever thread reads, so it must neither wait nor run users' code."""

    def on_message(self, message: dict[str, Any], frame: bytes) -> None: ...
    def on_closed(self) -> None: ...


class Reply:
    """The answer to one request, and the progress that comes before it."""

    __slots__ = ("frame", "id", "outcome", "progress", "wakers")

    def __init__(self, request_id: int) -> None:
        self.id = request_id
        #: The answer, or why there will be none.
        self.outcome: dict[str, Any] | str | None = None
        #: The answer as it was written.
        self.frame = b""
        self.progress: ProgressQueue | None = None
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
        if (progress := self.progress) is None:
            progress = self.progress = ProgressQueue()
        progress.add(report, size)
        self._wake()

    def _wake(self) -> None:
        for waker in self.wakers[:]:
            waker()


class Connection:
    def __init__(self, process: Process, listener: Listener) -> None:
        self.process = process
        #: Why the connection is closed, once it is.
        self.failure: str | None = None
        self._listener: Listener | None = listener
        self._ids = itertools.count(1)
        self._pending: dict[int, Reply] = {}
        self._writing = threading.RLock()
        self._reading = threading.RLock()
        self._lines = Lines(process.output, process.input)
        self._loops: weakref.WeakSet[Loop] = weakref.WeakSet()
        # The blocked threads, each by its bell. The first polls; the rest sleep until it is rung.
        self._blocked: list[queue.SimpleQueue[None]] = []
        self._nudged, self._nudge = os.pipe()
        close_with(self, self._nudged, self._nudge)
        for descriptor in (process.output, self._nudged, self._nudge):
            os.set_blocking(descriptor, False)

    def expect(self) -> Reply:
        """An id for a request that is about to be sent."""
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
        """The sidecar never stops reading, so this blocks only while the bytes are copied."""
        with self._writing:
            try:
                written = os.write(self.process.input, frame) if not self.failure else len(frame)
                while written < len(frame):
                    written += os.write(self.process.input, memoryview(frame)[written:])
            except BrokenPipeError:
                pass  # whoever waits will read the end of its output
            except BaseException:
                if len(frame) > select.PIPE_BUF:
                    self.close("The host was interrupted in the middle of a message.")
                raise

    async def answer(self, reply: Reply, loop: Loop | None) -> Any:
        """The result of a request that has no progress."""
        await self.wait(reply, loop)
        return reply.result()

    async def wait(self, reply: Reply, loop: Loop | None, timeout: float | None = None) -> None:
        """Until the reply is ready, or the timeout passes."""
        if reply.ready:
            return
        if loop is None:
            return self._block(reply, None if timeout is None else time.monotonic() + timeout)
        if loop not in self._loops:
            # It stays for the next call: adding and removing it costs as much as a round trip.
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
        """For a caller that is busy with progress, whose answer may lie behind more of it."""
        for _ in range(_MOST_READS_AHEAD):
            if reply.outcome is not None or not self.read():
                return

    def read(self) -> bool:
        """Hand out what one read gives, without waiting. False if nothing had arrived."""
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
                self.close("The host was interrupted in the middle of a message.")
                raise
        return False

    def close(self, reason: str) -> None:
        """Fail what is in flight, and stop the sidecar. Takes no lock: a finalizer calls it."""
        self._fail(reason)
        self.process.stop()

    def last_notifications(self) -> list[dict[str, Any]]:
        """Those that the sidecar has sent since this was closed."""
        messages: list[dict[str, Any]] = []
        with self._reading, contextlib.suppress(BlockingIOError, ValueError):
            while (frames := self._lines.read()) is not None:
                messages += map(codec.decode, frames)
        return [each for each in messages if "method" in each and "id" not in each]

    def disown(self) -> None:
        """In a forked child, where the threads that held the locks do not exist."""
        self.failure = "The process forked, and the sidecar belongs to the parent."
        self._writing, self._reading = threading.RLock(), threading.RLock()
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
            self.close(self.failure or self.process.last_words())
        for frame in frames or ():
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
            # Some request will never be answered, and nothing says which.
            self.close(f"The sidecar could not read a message: {from_wire(message['error'])}")

    def _on_readable(self, loop: weakref.ref[Loop]) -> None:
        self.read()
        if self.failure is not None and (running := loop()):
            running.remove_reader(self.process.output)

    def _block(self, reply: Reply, deadline: float | None) -> None:
        bell: queue.SimpleQueue[None] = queue.SimpleQueue()
        waker = partial(self._ring, bell, threading.get_ident())
        poller = select.poll()
        poller.register(self.process.output, select.POLLIN)
        poller.register(self._nudged, select.POLLIN)
        try:
            reply.wakers.append(waker)
            self._blocked.append(bell)
            while not reply.ready:
                left = None if deadline is None else deadline - time.monotonic()
                if left is not None and left <= 0:
                    return
                if self._blocked[0] is not bell:
                    with contextlib.suppress(queue.Empty):
                        bell.get(timeout=left)
                    continue
                for descriptor, _ in poller.poll(None if left is None else left * 1000):
                    if descriptor == self._nudged:
                        os.read(descriptor, select.PIPE_BUF)
                    else:
                        self.read()
        finally:
            with contextlib.suppress(ValueError):
                self._blocked.remove(bell)
                reply.wakers.remove(waker)
            for successor in self._blocked[:1]:
                successor.put(None)

    def _ring(self, bell: queue.SimpleQueue[None], thread: int) -> None:
        bell.put(None)
        if self._blocked[:1] == [bell] and (thread != threading.get_ident() or self.failure):
            with contextlib.suppress(BlockingIOError):
                os.write(self._nudge, b".")


def run_blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    """The result of a coroutine that was given no loop, and so never suspends."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    raise AssertionError("a blocking call suspended")


def soon(loop: Loop, callback: Callable[[], object]) -> bool:
    """Call it on that loop: now, if this is its thread. False if the loop is closed."""
    if asyncio._get_running_loop() is loop:
        callback()
        return True
    try:
        loop.call_soon_threadsafe(callback)
    except RuntimeError:
        return False
    return True


def _wake_future(loop: Loop, future: asyncio.Future[None]) -> None:
    soon(loop, partial(_resolve, future))


def _resolve(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)
