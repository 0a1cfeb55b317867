"""Serving what the sidecar asks of this process: host tools, hooks and approvals.

Each becomes a job that runs where its caller is: with the caller's context variables, and on the
caller's loop if both are async.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import weakref
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from sidecall._errors import (
    InvalidArgumentsError,
    SidecallError,
    ToolDeniedError,
)
from sidecall._host import loops
from sidecall._host.approval import (
    ApprovalRequest,
    Decision,
    DeferredApproval,
    ExternalApproval,
    request_from_wire,
    response,
)
from sidecall._host.call import SCOPE, Call, Scope
from sidecall._host.console import ConsoleApproval
from sidecall._host.hooks import Hooks
from sidecall._host.nesting import ENCLOSING, Enclosing
from sidecall._host.outage import retry_while_store_fails
from sidecall._host.telemetry import Telemetry, log
from sidecall._host.threads import call_off_loop, in_thread
from sidecall._host.work_queue import WorkQueue
from sidecall._tools.attachment import Attachment
from sidecall._tools.context import ToolContext
from sidecall._tools.execution import (
    Execution,
    cancelled_frame,
    failure_frame,
    finish,
    pending,
    text_of,
    unknown_method_frame,
)
from sidecall._tools.spec import ToolSpec
from sidecall._wire import codec
from sidecall._wire.transport import Connection, Loop, soon


class Job:
    """Work for one message. It ends once, and if the message was a request, answers it."""

    def __init__(
        self, host: Host, call: Call, key: Any, invocation_id: str, *, answers: bool = True
    ) -> None:
        self._host = host
        self._call = call
        self._key = key
        self._answers = answers
        self._loop: Loop | None = None
        self._borrowed: loops.BackgroundLoop | None = None
        self._task: asyncio.Task[None] | None = None
        self._is_queued = False
        self.context = ToolContext()
        self.variables = call.variables.copy()
        self._depth = self.variables.get(loops.DEPTH, 0)
        self.variables.run(loops.DEPTH.set, self._depth + 1)
        self._enclosing = Enclosing(host.connection, invocation_id, self.variables.get(ENCLOSING))
        self.variables.run(ENCLOSING.set, self._enclosing)
        host.jobs[key] = self

    def on_thread(self, work: Callable[[], bytes | None]) -> None:
        """`work` gives the answer, or None if it has passed the job to a loop."""
        try:
            in_thread(partial(self._run, work))
        except RuntimeError as error:  # no more threads
            self._fail(error)

    def in_queue(self, queue: WorkQueue, work: Callable[[], bytes]) -> None:
        """For work that has no effect, so that a cancel need not wait for it."""
        self._is_queued = True
        try:
            queue.add(partial(self._run, work))
        except RuntimeError as error:  # no more threads
            self._fail(error)

    def on_loop(self, work: Callable[[], Awaitable[bytes]]) -> None:
        try:
            self._loop = self._call.loop or self._borrow_loop()
        except (OSError, RuntimeError) as error:  # no more descriptors, or threads
            return self._fail(error)
        if not soon(self._loop, partial(self._start_task, work)):
            self._fail(RuntimeError("its caller's event loop is closed"))

    def cancel(self) -> None:
        if self._loop is None:
            self.context._cancel()
            if self._is_queued and self._host.connection.failure is None:
                self._end(cancelled_frame(self._key))
        else:
            with contextlib.suppress(RuntimeError):  # closed, and the task with it
                self._loop.call_soon_threadsafe(self._cancel_task)

    def _borrow_loop(self) -> Loop:
        self._borrowed = loops.borrow(self._depth)
        return self._borrowed.loop

    def _run(self, work: Callable[[], bytes | None]) -> None:
        try:
            if self.context.cancelled:
                raise asyncio.CancelledError
            if (answer := self.variables.copy().run(work)) is not None:
                self._end(answer)
        except BaseException as error:
            self._fail(error)

    def _start_task(self, work: Callable[[], Awaitable[bytes]]) -> None:
        assert self._loop is not None
        # Not `create_task`: an eager task factory would run the tool inside the reader.
        self._task = self.variables.run(asyncio.Task, self._await(work), loop=self._loop)
        self._task.add_done_callback(self._on_task_done)
        if self.context.cancelled:
            self._loop.call_soon(self._task.cancel)

    def _cancel_task(self) -> None:
        self.context._cancel()
        if self._task is not None:
            self._task.cancel()

    async def _await(self, work: Callable[[], Awaitable[bytes]]) -> None:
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
        if task.cancelled():  # before its first step
            self._end(cancelled_frame(self._key))

    def _fail(self, error: BaseException) -> None:
        asked = self.context.cancelled or self._call.cancelled
        if asked and isinstance(error, asyncio.CancelledError):
            self._end(cancelled_frame(self._key))
        else:
            self._call.cause = error
            self._end(failure_frame(self._key, error))

    def _end(self, answer: bytes) -> None:
        self._enclosing.is_running = False
        if self._host.jobs.pop(self._key, None) is not None and self._answers:
            self._host.connection.send(answer)


class Host:
    """Holds users' objects only weakly: they may hold the executor, which must stay collectable."""

    connection: Connection

    def __init__(self, owner: object, hooks: Hooks) -> None:
        self.calls: dict[int, Call] = {}
        #: The `Executor.respond` calls in flight, by the approval that each answers.
        self.responders: dict[str, Call] = {}
        self.jobs: dict[Any, Job] = {}
        #: The registered tools by id, and by name those whose id has not been read yet.
        self.specs: weakref.WeakValueDictionary[str, ToolSpec] = weakref.WeakValueDictionary()
        self.unconfirmed: weakref.WeakValueDictionary[str, ToolSpec] = weakref.WeakValueDictionary()
        self.telemetry = Telemetry()
        #: Answers to `tools/list`, until the list changes.
        self.lists: dict[bytes, Any] = {}
        #: By a tool's name, so that one tool's slow validators hold up no other's.
        self._validations: weakref.WeakValueDictionary[str, WorkQueue] = (
            weakref.WeakValueDictionary()
        )
        self._owner = owner
        self._hooks = weakref.ref(hooks)

    def on_message(self, message: dict[str, Any], frame: bytes) -> None:
        params = message.get("params") or {}
        match message["method"]:
            case "tools/execute" | "tools/validate":
                self._run_tool(message, frame)
            case "hooks/before" | "hooks/after":
                self._run_hooks(message, frame)
            case "approval/requested":
                self._ask(params, frame)
            case "approval/resolved":
                self._cancel(("approval", params["approvalId"]))
            case "$/cancelRequest":
                self._cancel(params["id"])
            case "$/progress":
                if (call := self.calls.get(params["token"])) and call.on_progress:
                    call.reply.add_progress(params.get("value"), len(frame))
            case "telemetry/log" | "telemetry/span":
                call = self.calls.get(params.get("requestId", 0))
                variables = call.variables if call else contextvars.Context()
                self.telemetry.receive(message["method"], params, variables)
            case "tools/listChanged":
                self.lists.clear()
            case _ if "id" in message:
                self.connection.send(unknown_method_frame(message))

    def on_closed(self) -> None:
        for key in list(self.jobs):
            self._cancel(key)

    def _cancel(self, key: Any) -> None:
        if job := self.jobs.get(key):
            job.cancel()

    def _run_tool(self, request: dict[str, Any], frame: bytes) -> None:
        params = request["params"]
        executes = request["method"] == "tools/execute"
        call = self.calls.get(params.get("requestId"))
        spec = (call and call.spec) or self._spec_for(params)
        if spec is None or (call is None and executes):  # its caller has given up
            return self.connection.send(cancelled_frame(request["id"]))
        call = call or Call(None, [])
        attachment = call.attachment or Attachment(is_live=True)
        execution = Execution(spec, request, frame, call.extras, attachment, self.connection.send)
        job = Job(self, call, request["id"], params["invocationId"])
        job.context = execution.context
        if not executes:
            # An async tool's validators run on its caller's loop, as they do without a guard.
            # That loop may be blocked by whoever has sent an edit.
            if spec.is_async and call.loop is not None and call.asked is None:
                return job.on_loop(lambda: finish(execution.validate()))
            queue = self._validations.setdefault(spec.name, WorkQueue())
            return job.in_queue(queue, execution.validate)
        # Calls that the tool makes share its context.
        outer = job.variables.get(SCOPE)
        inside = Scope(self._owner, execution.context.context, outer, replaces_outer=True)
        job.variables.run(SCOPE.set, inside)

        async def complete(start: Callable[[], Any]) -> bytes:
            return execution.succeeded(await finish(start()))

        def run() -> bytes | None:
            if not pending(value := execution.start()):
                return execution.succeeded(value)
            job.on_loop(partial(complete, lambda: value))
            return None

        if spec.is_async:
            job.on_loop(partial(complete, execution.start))
        else:
            job.on_thread(run)

    def _spec_for(self, call: dict[str, Any]) -> ToolSpec | None:
        return self.specs.get(call["toolId"]) or self.unconfirmed.get(call["tool"])

    def _run_hooks(self, request: dict[str, Any], frame: bytes) -> None:
        params = request["params"]
        # An edit to a stored request is checked with no call of this process behind it.
        call = self.calls.get(params.get("requestId")) or Call(None, [])
        if call.asked and request["method"] == "hooks/before":
            # Whoever sent the edit may be blocking the first caller's loop until it is checked.
            call = self.responders.get(call.asked.id, call)

        async def run() -> bytes:
            if (hooks := self._hooks()) is None:
                return cancelled_frame(request["id"])
            if request["method"] == "hooks/before":
                return codec.result_frame(request["id"], await hooks.before(frame))
            return codec.result_frame(request["id"], await hooks.after(frame, call.cause))

        Job(self, call, request["id"], params["invocationId"]).on_loop(run)

    def _ask(self, params: dict[str, Any], frame: bytes) -> None:
        call = self.calls.get(params.get("requestId", 0))
        if call is None:
            return
        request = call.asked = request_from_wire(codec.decode_keeping_digits(frame)["params"])
        if not isinstance(call.approval, ExternalApproval | DeferredApproval | None):
            job = Job(self, call, ("approval", request.id), params["invocationId"], answers=False)
            job.on_loop(partial(self._decide, job, call, request))

    async def _decide(self, job: Job, call: Call, request: ApprovalRequest) -> bytes:
        port: Any = call.approval
        respond = partial(self._respond, request, type(port).__name__)
        try:
            refusal = await respond(await call_off_loop(port.request, request))
            while refusal and isinstance(port, ConsoleApproval):
                refusal = await respond(await port._ask(request, refusal))
            if refusal:  # a function would only repeat itself, and the request is still open
                await respond(Decision.deny(f"the approver's edit was refused: {refusal}"))
        except GeneratorExit:
            raise
        except asyncio.CancelledError:
            if not job.context.cancelled and not call.cancelled:
                await respond(Decision.deny("the approver was interrupted"))
        except BaseException as error:
            call.cause = error
            await respond(port_failure(request, error))
        return b""

    async def _respond(self, request: ApprovalRequest, by: str, decision: Any) -> str | None:
        """Gives the reason if an edit is refused."""
        params = codec.encode(response(request.id, decision, by))
        loop = asyncio.get_running_loop()

        def send() -> Awaitable[Any]:
            return self.connection.answer(self.connection.request("approval/respond", params), loop)

        try:
            await retry_while_store_fails(loop, f"record the answer to {request.id}", send)
        except (InvalidArgumentsError, ToolDeniedError) as error:
            return str(error)
        except SidecallError as error:
            if error.kind == "protocol":
                return str(error)
            log.debug("The answer to approval %s came too late: %s", request.id, error)
        return None


def port_failure(request: ApprovalRequest, error: BaseException) -> Decision:
    log.error("The approval port failed, so '%s' is denied.", request.tool, exc_info=error)
    cause = (isinstance(error, ToolDeniedError) and error.reason) or text_of(error)
    return Decision.deny(codec.sendable(f"the approval port failed: {cause}"))
