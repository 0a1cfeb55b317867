"""Running users' code for one message of the sidecar: a host tool, the hooks or an approval port.

A job runs as its caller would run it: with the caller's context variables, and on the caller's
event loop if both are async.
"""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from sidecall._host import background_loops
from sidecall._host.call import Call
from sidecall._host.nesting import ENCLOSING, EnclosingCall
from sidecall._host.threads import in_thread
from sidecall._host.work_queue import WorkQueue
from sidecall._tools.context import ToolContext
from sidecall._tools.execution import cancelled_frame, failure_frame
from sidecall._wire.loops import Loop, call_on_loop
from sidecall._wire.transport import Connection


class Job:
    """The work for one message. It ends once, and then answers the message if that was a request.

    Until then it is in `running` under `key`, which for a request is the request's id. The work is
    a function that gives the answer's frame.
    """

    def __init__(
        self,
        connection: Connection,
        running: dict[Any, Job],
        call: Call,
        key: Any,
        invocation_id: str,
        *,
        is_request: bool = True,
    ) -> None:
        self._connection = connection
        self._running = running
        self._call = call
        self._key = key
        self._is_request = is_request
        self._loop: Loop | None = None
        self._borrowed: background_loops.BackgroundLoop | None = None
        self._task: asyncio.Task[None] | None = None
        self._is_queued = False
        #: Holds whether the job has been cancelled. A tool's job takes the tool's own context.
        self.context = ToolContext()
        self.variables = call.variables.copy()
        self._depth = self.variables.get(background_loops.DEPTH, 0)
        self.variables.run(background_loops.DEPTH.set, self._depth + 1)
        self._enclosing = EnclosingCall(connection, invocation_id, self.variables.get(ENCLOSING))
        self.variables.run(ENCLOSING.set, self._enclosing)
        running[key] = self

    def run_on_thread(self, work: Callable[[], bytes | None]) -> None:
        """`work` may give None instead of a frame, if it has passed the job on to `run_on_loop`."""
        try:
            in_thread(partial(self._run_sync, work))
        except RuntimeError as error:  # the system gives no more threads
            self._fail(error)

    def run_in_queue(self, queue: WorkQueue, work: Callable[[], bytes]) -> None:
        """For work without side effects. A cancel is answered at once, without waiting for it."""
        self._is_queued = True
        try:
            queue.add(partial(self._run_sync, work))
        except RuntimeError as error:  # the system gives no more threads
            self._fail(error)

    def run_on_loop(self, work: Callable[[], Awaitable[bytes]]) -> None:
        """Runs async work on the caller's loop, or on a background loop for a sync caller."""
        try:
            self._loop = self._call.loop or self._borrow_loop()
        except (OSError, RuntimeError) as error:  # the system gives no more descriptors or threads
            self._fail(error)
            return
        if not call_on_loop(self._loop, partial(self._start_task, work)):
            self._fail(RuntimeError("its caller's event loop is closed"))

    def cancel(self) -> None:
        if self._loop is not None:
            with contextlib.suppress(RuntimeError):  # the loop is closed, so the task cannot run
                self._loop.call_soon_threadsafe(self._cancel_task)
            return
        self.context._cancel()
        if self._is_queued and self._connection.failure is None:
            self._end(cancelled_frame(self._key))

    def _borrow_loop(self) -> Loop:
        self._borrowed = background_loops.borrow(self._depth)
        return self._borrowed.loop

    def _run_sync(self, work: Callable[[], bytes | None]) -> None:
        try:
            if self.context.cancelled:
                raise asyncio.CancelledError
            answer = self.variables.copy().run(work)
            if answer is not None:
                self._end(answer)
        except BaseException as error:
            self._fail(error)

    def _start_task(self, work: Callable[[], Awaitable[bytes]]) -> None:
        assert self._loop is not None
        # With `create_task`, an eager task factory would run the tool while the pipe is being read.
        self._task = self.variables.run(asyncio.Task, self._run_async(work), loop=self._loop)
        self._task.add_done_callback(self._on_task_done)
        if self.context.cancelled:
            self._loop.call_soon(self._task.cancel)

    def _cancel_task(self) -> None:
        self.context._cancel()
        if self._task is not None:
            self._task.cancel()

    async def _run_async(self, work: Callable[[], Awaitable[bytes]]) -> None:
        try:
            self._end(await work())
        except GeneratorExit:
            raise
        except BaseException as error:
            self._fail(error)
            if isinstance(error, KeyboardInterrupt):
                raise

    def _on_task_done(self, task: asyncio.Task[None]) -> None:
        self._task = None
        if self._borrowed is not None:
            self._borrowed.give_back()
        if task.cancelled():  # it was cancelled before it began, so `_run_async` has not answered
            self._end(cancelled_frame(self._key))

    def _fail(self, error: BaseException) -> None:
        was_cancelled = self.context.cancelled or self._call.cancelled
        if was_cancelled and isinstance(error, asyncio.CancelledError):
            self._end(cancelled_frame(self._key))
        else:
            self._call.cause = error
            self._end(failure_frame(self._key, error))

    def _end(self, answer: bytes) -> None:
        self._enclosing.is_running = False
        is_first_end = self._running.pop(self._key, None) is not None
        if is_first_end and self._is_request:
            self._connection.send(answer)
