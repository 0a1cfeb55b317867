"""The worker's loop. Sync tools run on the main thread, where a signal can interrupt them."""

from __future__ import annotations

import signal
from collections import deque
from typing import TYPE_CHECKING, Any, NoReturn

from sidecall._tools.context import AutoGenCall
from sidecall._tools.execution import Execution, failure_frame, pending, unknown_method_frame
from sidecall._tools.spec import ToolSpec
from sidecall._wire import codec
from sidecall._worker.wire import Stop, Wire, leave

if TYPE_CHECKING:
    from sidecall._worker.tasks import Tasks


class Server:
    def __init__(self, wire: Wire, specs: list[ToolSpec]) -> None:
        self._wire = wire
        self._by_name = {spec.name: spec for spec in reversed(specs)}
        # Bounded by the sidecar, which retires a worker that has met too many.
        self._shipped: dict[str, ToolSpec | str] = {}
        self._inbox: deque[bytes] = deque()
        self._running: Execution | None = None
        self._tasks: Tasks | None = None
        self._stopping = False
        tools = codec.encode({"tools": [spec._declaration() for spec in specs]})
        self._ready = codec.request_frame(1, "tools/register", tools)

    def serve(self) -> NoReturn:
        signal.signal(signal.SIGTERM, self._on_sigterm)
        try:
            self._wire.send(self._ready)
            while not self._stopping:
                if self._inbox:
                    self._handle(self._inbox.popleft())
                elif self._tasks is None:
                    self._inbox.extend(self._wire.receive())
                else:
                    self._tasks.run()
        except Stop:
            pass
        if self._tasks is not None:
            self._tasks.cancel_all()
        leave(0)

    def _on_sigterm(self, *_: object) -> None:
        if self._stopping:
            return
        self._stopping = True
        if self._tasks is not None and self._tasks.interrupt():
            return
        if self._running is not None:
            self._running.context._cancel()
        raise Stop

    def _handle(self, frame: bytes) -> None:
        if not frame.strip():
            return
        message = codec.decode(frame)
        method = message.get("method")
        if method in ("tools/execute", "tools/validate"):
            self._run(message, frame)
        elif method == "$/cancelRequest" and self._tasks is not None:
            self._tasks.cancel(message["params"]["id"])
        elif method is not None and "id" in message:
            self._wire.send(unknown_method_frame(message))

    def _run(self, request: dict[str, Any], frame: bytes) -> None:
        call = request["params"]
        status = 0
        try:
            spec = self._find(call)
            wanted = spec._signature.uses_context
            extras = {"autogen": AutoGenCall(call.get("callId"))} if wanted else None
            execution = Execution(spec, request, frame, extras, self._wire.send)
            self._running = execution
            if request["method"] == "tools/validate":
                answer = execution.validate()
            elif pending(value := execution.start()):
                self._loop().start(request["id"], execution, value)
                return
            else:
                answer = execution.succeeded(value)
        except Stop:
            raise
        except BaseException as error:
            answer, status = failure_frame(request["id"], error), exit_status(error)
        finally:
            self._running = None
        self._wire.answer(answer, status)

    def _find(self, call: dict[str, Any]) -> ToolSpec:
        tool_id = call.get("toolId", "")
        shipped = self._shipped.get(tool_id) or call.get("pickle")
        if shipped is None:
            if call["tool"] not in self._by_name:
                raise LookupError("its file has changed, and no longer defines it")
            return self._by_name[call["tool"]]
        if isinstance(shipped, str):
            from sidecall._shipping import unpack

            self._shipped[tool_id] = shipped  # it is sent once, and may fail to load each time
            try:
                shipped = self._shipped[tool_id] = unpack(shipped)
            except Exception as error:
                raise ImportError(f"it cannot be loaded in a worker: {error}") from error
        return shipped

    def _loop(self) -> Tasks:
        if self._tasks is None:
            from sidecall._worker.tasks import Tasks

            self._tasks = Tasks(self._wire, self._inbox)
        return self._tasks


def exit_status(error: BaseException) -> int:
    """What a forked child exits with, when this error leaves its copy of the tool."""
    code = error.code if isinstance(error, SystemExit) else 1
    return code if isinstance(code, int) else int(code is not None)
