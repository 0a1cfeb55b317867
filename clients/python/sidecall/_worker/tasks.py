"""The worker's event loop, made for its first async call and kept, with what tools bind to it."""

from __future__ import annotations

import asyncio
import contextlib
from collections import deque
from typing import Any

from sidecall._tools.execution import Execution, cancelled_frame, failure_frame, finish
from sidecall._worker.wire import Wire


class Tasks:
    def __init__(self, wire: Wire, inbox: deque[bytes]) -> None:
        self._wire = wire
        self._inbox = inbox
        self._open: dict[Any, tuple[asyncio.Task[None], Execution]] = {}
        self._loop = asyncio.new_event_loop()
        self._loop.add_reader(wire.input, self._read)

    def start(self, request_id: Any, execution: Execution, value: Any) -> None:
        task = self._loop.create_task(self._complete(request_id, execution, value))
        self._open[request_id] = task, execution

    def run(self) -> None:
        """Run until a frame comes. It is handled outside the loop: a sync tool may start one."""
        asyncio.set_event_loop(self._loop)
        # asyncio lets these out of a task that a tool started; whoever awaits it gets them too.
        with contextlib.suppress(SystemExit, KeyboardInterrupt):
            self._loop.run_forever()

    def cancel(self, request_id: Any) -> None:
        if request_id in self._open:
            task, execution = self._open[request_id]
            execution.context._cancel()
            self._loop.call_soon(task.cancel)  # after its first step, so that it answers

    def interrupt(self) -> bool:
        """From the signal handler: whether the loop is running, and has been told to stop."""
        if not self._loop.is_running():
            return False
        self._loop.call_soon_threadsafe(self._loop.stop)
        if (current := asyncio.current_task(self._loop)) is None:
            return True
        # This task may be blocking the loop, where no cancel would reach it.
        for task, execution in self._open.values():
            if task is current:
                execution.context._cancel()
        raise asyncio.CancelledError

    def cancel_all(self) -> None:
        """Returns once every `finally` has run."""
        self._loop.remove_reader(self._wire.input)
        for request_id in list(self._open):
            if not self._open[request_id][1].context.cancelled:
                self.cancel(request_id)
        for task, _ in list(self._open.values()):
            task.add_done_callback(lambda _: self._loop.stop())
            while not task.done():
                self.run()

    def _read(self) -> None:
        self._inbox.extend(self._wire.receive())
        if self._inbox:
            self._loop.stop()

    async def _complete(self, request_id: Any, execution: Execution, value: Any) -> None:
        try:
            answer = execution.succeeded(await finish(value))
        except BaseException as error:
            stopped = isinstance(error, asyncio.CancelledError) and execution.context.cancelled
            answer = cancelled_frame(request_id) if stopped else failure_frame(request_id, error)
        del self._open[request_id]
        self._wire.answer(answer)
