"""The worker's event loop, made for its first async call and kept, with what tools bind to it."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any

from sidecall._tools.execution import Execution, cancelled_frame, failure_frame, finish
from sidecall._worker.wire import Stop, Wire


class Tasks:
    def __init__(self, wire: Wire, answer: Callable[[Any, bytes], None]) -> None:
        self._wire = wire
        self._answer = answer
        self._open: dict[Any, tuple[asyncio.Task[None], Execution]] = {}
        # False while a sync tool runs this loop itself, with `run_until_complete`.
        self._is_running = False
        self._was_interrupted = False
        self.loop = asyncio.new_event_loop()
        self.loop.add_reader(wire.input, self._read)
        # Such a tool often closes "its" loop, and with it the other tools' connections.
        self.loop.close = lambda: None  # type: ignore[method-assign]

    def start(self, request_id: Any, execution: Execution, value: Any) -> None:
        task = self.loop.create_task(self._complete(request_id, execution, value))
        self._open[request_id] = task, execution

    def run(self) -> None:
        """Run until a frame comes. It is handled outside the loop: a sync tool may start one."""
        asyncio.set_event_loop(self.loop)
        self._is_running = True
        try:
            # asyncio lets these out of a task that a tool started; whoever awaits it gets them too.
            with contextlib.suppress(SystemExit, KeyboardInterrupt):
                self.loop.run_forever()
        finally:
            self._is_running = False

    def complete(self, future: asyncio.Future[Any]) -> None:
        """Runs until it is done, and raises what it raised. SIGTERM ends the wait."""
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
        """From the signal handler: whether the loop is running, and has been told to stop."""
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
        """Returns once every `finally` has run."""
        self.loop.remove_reader(self._wire.input)
        for request_id in list(self._open):
            if not self._open[request_id][1].context.cancelled:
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
