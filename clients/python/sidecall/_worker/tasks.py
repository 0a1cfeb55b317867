"""The worker's event loop.

It is made for the first async call and kept, as tools bind clients to it.
"""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

from sidecall._tools.execution import Execution, cancelled_frame, failure_frame, finish
from sidecall._worker.wire import Stop, Wire


class _OpenCall(NamedTuple):
    task: asyncio.Task[None]
    execution: Execution


class AsyncCalls:
    """The async calls in flight, and their loop. `answer` sends a call's answer."""

    def __init__(self, wire: Wire, answer: Callable[[Any, bytes], None]) -> None:
        self._wire = wire
        self._answer = answer
        self._open: dict[Any, _OpenCall] = {}
        # True only inside `run`. A sync tool may also run this loop, with `run_until_complete`.
        self._is_running = False
        self._was_interrupted = False
        self.loop = asyncio.new_event_loop()
        self.loop.add_reader(wire.input, self._read)
        # Such a tool often closes the loop afterwards, which would break other tools' connections.
        self.loop.close = lambda: None  # type: ignore[method-assign]

    def start(self, request_id: Any, execution: Execution, value: Any) -> None:
        task = self.loop.create_task(self._complete(request_id, execution, value))
        self._open[request_id] = _OpenCall(task, execution)

    def run(self) -> None:
        """Runs the loop until a frame arrives.

        The frame is handled outside the loop, because a sync tool may start a loop of its own.
        """
        asyncio.set_event_loop(self.loop)
        self._is_running = True
        try:
            # asyncio raises these here if a tool's own task does. Whoever awaits that task gets
            # them too.
            with contextlib.suppress(SystemExit, KeyboardInterrupt):
                self.loop.run_forever()
        finally:
            self._is_running = False

    def complete(self, future: asyncio.Future[Any]) -> None:
        """Runs the loop until the future is done, and raises its exception.

        SIGTERM raises `Stop`.
        """
        future.add_done_callback(lambda _: self.loop.stop())
        self._was_interrupted = False
        while not future.done() and not self._was_interrupted:
            self.run()
        if self._was_interrupted:
            raise Stop
        future.result()

    def cancel(self, request_id: Any) -> None:
        if request_id in self._open:
            task, execution = self._open[request_id]
            execution.context._cancel()
            self.loop.call_soon(task.cancel)  # after its first step, so that it answers

    def interrupt(self) -> bool:
        """Stops the loop, from the signal handler. False if `run` is not running it."""
        if not (self._is_running and self.loop.is_running()):
            return False
        self._was_interrupted = True
        self.loop.call_soon_threadsafe(self.loop.stop)
        if (current := asyncio.current_task(self.loop)) is None:
            return True
        # This task may be blocking the loop, where no cancel would reach it.
        for task, execution in self._open.values():
            if task is current:
                execution.context._cancel()
        raise asyncio.CancelledError

    def cancel_all(self) -> None:
        """Cancels every call, and returns once their `finally` blocks have run."""
        self.loop.remove_reader(self._wire.input)
        for request_id, call in list(self._open.items()):
            if not call.execution.context.cancelled:
                self.cancel(request_id)
        for task, _ in list(self._open.values()):
            with contextlib.suppress(asyncio.CancelledError):
                self.complete(task)

    def _read(self) -> None:
        self._wire.receive()
        if self._wire.inbox and self._wire.inbox[-1] is None:
            self.loop.remove_reader(self._wire.input)
        if self._wire.inbox and self._is_running:
            self.loop.stop()

    async def _complete(self, request_id: Any, execution: Execution, value: Any) -> None:
        try:
            answer = execution.succeeded(await finish(value))
        except BaseException as error:
            stopped = isinstance(error, asyncio.CancelledError) and execution.context.cancelled
            answer = cancelled_frame(request_id) if stopped else failure_frame(request_id, error)
        del self._open[request_id]
        self._answer(request_id, answer)
