"""Dispatching the sidecar's requests and notifications: host tools, hooks, approvals and logs."""

from __future__ import annotations

import contextvars
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

from sidecall._host.approval import (
    DeferredApproval,
    ExternalApproval,
    request_from_wire,
)
from sidecall._host.asking import ask_port
from sidecall._host.call import Call
from sidecall._host.hooks import Hooks
from sidecall._host.jobs import Job
from sidecall._host.scopes import SCOPE, Scope
from sidecall._host.telemetry import Telemetry
from sidecall._host.work_queue import WorkQueue
from sidecall._tools.attachment import Attachment
from sidecall._tools.execution import (
    Execution,
    cancelled_frame,
    finish,
    is_pending,
    unknown_method_frame,
)
from sidecall._tools.spec import ToolSpec
from sidecall._wire import codec
from sidecall._wire.transport import Connection


class Dispatcher:
    """The listener of one sidecar's connection, with the tables that it needs to serve a message.

    It holds users' objects only weakly. They may refer to the executor, which must stay
    collectable.
    """

    connection: Connection

    def __init__(self, scope_key: object, hooks: Hooks) -> None:
        #: This process's requests in flight, by their id. The sidecar's messages refer to them.
        self.calls: dict[int, Call] = {}
        #: The `Executor.respond` calls in flight, by the approval that each answers.
        self.responders: dict[str, Call] = {}
        self.jobs: dict[Any, Job] = {}
        #: The registered tools, by their id.
        self.specs: weakref.WeakValueDictionary[str, ToolSpec] = weakref.WeakValueDictionary()
        #: By name, the tools whose id is in an answer to `tools/register` that is not read yet.
        self.unconfirmed: weakref.WeakValueDictionary[str, ToolSpec] = weakref.WeakValueDictionary()
        self.telemetry = Telemetry()
        #: The replies to `tools/list` by their params, until the list changes.
        self.lists: dict[bytes, Any] = {}
        #: One queue for each tool's name, so that a tool with slow validators holds up no other.
        self._validation_queues: weakref.WeakValueDictionary[str, WorkQueue] = (
            weakref.WeakValueDictionary()
        )
        self._scope_key = scope_key
        self._hooks = weakref.ref(hooks)

    def on_message(self, message: dict[str, Any], frame: bytes) -> None:
        params = message.get("params") or {}
        match message["method"]:
            case "tools/execute":
                self._execute(message, frame)
            case "tools/validate":
                self._validate(message, frame)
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

    def _execute(self, request: dict[str, Any], frame: bytes) -> None:
        call = self.calls.get(request["params"].get("requestId"))
        spec = self._spec_for(request["params"], call)
        if call is None or spec is None:  # the caller has given up
            self.connection.send(cancelled_frame(request["id"]))
            return
        execution, job = self._prepare(spec, call, request, frame)
        # The calls that the tool makes itself get the context of this call.
        outer = job.variables.get(SCOPE)
        inside = Scope(self._scope_key, execution.context.context, outer, replaces_outer=True)
        job.variables.run(SCOPE.set, inside)

        async def complete(start: Callable[[], Any]) -> bytes:
            return execution.succeeded(await finish(start()))

        def run_sync_tool() -> bytes | None:
            value = execution.start()
            if not is_pending(value):
                return execution.succeeded(value)
            job.run_on_loop(partial(complete, lambda: value))
            return None

        if spec.is_async:
            job.run_on_loop(partial(complete, execution.start))
        else:
            job.run_on_thread(run_sync_tool)

    def _validate(self, request: dict[str, Any], frame: bytes) -> None:
        call = self.calls.get(request["params"].get("requestId"))
        spec = self._spec_for(request["params"], call)
        if spec is None:  # the tool has been dropped
            self.connection.send(cancelled_frame(request["id"]))
            return
        call = call or Call(None, [])  # an edit to a stored request has no call in this process
        execution, job = self._prepare(spec, call, request, frame)
        # An async tool's validators run on its caller's loop, as they do when the tool itself runs.
        # An approver's edit is the exception, as its sender may be blocking that loop.
        if spec.is_async and call.loop is not None and call.asked is None:
            job.run_on_loop(lambda: finish(execution.validate()))
        else:
            queue = self._validation_queues.setdefault(spec.name, WorkQueue())
            job.run_in_queue(queue, execution.validate)

    def _prepare(
        self, spec: ToolSpec, call: Call, request: dict[str, Any], frame: bytes
    ) -> tuple[Execution, Job]:
        attachment = call.attachment or Attachment(is_live=True)
        execution = Execution(spec, request, frame, call.extras, attachment, self.connection.send)
        job = Job(
            self.connection, self.jobs, call, request["id"], request["params"]["invocationId"]
        )
        job.context = execution.context
        return execution, job

    def _spec_for(self, params: dict[str, Any], call: Call | None) -> ToolSpec | None:
        if call is not None and call.spec is not None:
            return call.spec
        return self.specs.get(params["toolId"]) or self.unconfirmed.get(params["tool"])

    def _run_hooks(self, request: dict[str, Any], frame: bytes) -> None:
        params = request["params"]
        # An edit to a stored request has no call in this process.
        call = self.calls.get(params.get("requestId")) or Call(None, [])
        if call.asked and request["method"] == "hooks/before":
            # The hooks check an approver's edit. They run where the edit was sent from, as its
            # sender may be blocking the loop of the original caller until they are done.
            call = self.responders.get(call.asked.id, call)

        async def run() -> bytes:
            if (hooks := self._hooks()) is None:
                return cancelled_frame(request["id"])
            if request["method"] == "hooks/before":
                return codec.result_frame(request["id"], await hooks.before(frame))
            return codec.result_frame(request["id"], await hooks.after(frame, call.cause))

        job = Job(self.connection, self.jobs, call, request["id"], params["invocationId"])
        job.run_on_loop(run)

    def _ask(self, params: dict[str, Any], frame: bytes) -> None:
        call = self.calls.get(params.get("requestId", 0))
        if call is None:
            return
        request = request_from_wire(codec.decode_keeping_digits(frame)["params"])
        call.asked = request
        if isinstance(call.approval, ExternalApproval | DeferredApproval | None):
            return
        key = "approval", request.id
        job = Job(self.connection, self.jobs, call, key, params["invocationId"], is_request=False)
        job.run_on_loop(partial(ask_port, self.connection, job, call, request))
