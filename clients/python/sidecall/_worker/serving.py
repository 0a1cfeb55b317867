"""The worker's loop. Sync tools run on the main thread, where a signal can interrupt them."""

from __future__ import annotations

import atexit
import contextlib
import logging
import signal
import sys
from typing import TYPE_CHECKING, Any, NoReturn

from sidecall._tools.attachment import Attachment
from sidecall._tools.context import AutoGenCall
from sidecall._tools.execution import Execution, failure_frame, is_pending, unknown_method_frame
from sidecall._tools.spec import ToolSpec
from sidecall._wire import codec
from sidecall._worker import calls, loading
from sidecall._worker.loaded_tools import LoadedTools
from sidecall._worker.logs import Logs
from sidecall._worker.process_state import ProcessState
from sidecall._worker.template import Template
from sidecall._worker.wire import Stop, Wire, exit_now

if TYPE_CHECKING:
    from sidecall._tools.service import ServiceSpec
    from sidecall._worker.services import RunningService
    from sidecall._worker.spans import Spans
    from sidecall._worker.tasks import AsyncCalls

_log = logging.Logger("sidecall")  # not in the tree of loggers, where `dictConfig` would disable it


class Server:
    def __init__(
        self, wire: Wire, logs: Logs, template: Template | None, specs: list[ToolSpec]
    ) -> None:
        self._wire = wire
        self._logs = logs
        self._template = template
        self._tools = LoadedTools(specs)
        self._process_state = ProcessState(wire)
        self._tasks: AsyncCalls | None = None
        self._spans: Spans | None = None
        self._service: RunningService | None = None
        self._running: Execution | None = None
        self._is_loading = False
        self._stopping = False
        #: What stopped a call, if this worker ends in the middle of one.
        self._interruption: Stop | None = None
        #: A fork inherits the `atexit` handlers. Those of a fork that was never used must not run,
        #: as they could overwrite what a used one has saved.
        self._runs_exit_handlers = True
        tools = codec.encode({"tools": [spec._declaration() for spec in specs]})
        self._registration_frame = codec.request_frame(1, "tools/register", tools)
        logs.lower_levels()
        if template is not None:
            template.examine(specs)

    def serve(self) -> NoReturn:
        signal.signal(signal.SIGTERM, self._on_sigterm)
        inbox = self._wire.inbox
        with contextlib.suppress(Stop):
            self._wire.send(self._registration_frame)
            while not self._stopping:
                if inbox:
                    self._handle(inbox.popleft())
                elif self._template is not None:
                    self._wait_as_template(self._template)
                elif self._tasks is None:
                    self._wire.receive()
                else:
                    self._tasks.run()
        self._end()

    def _wait_as_template(self, template: Template) -> None:
        if template.wait():
            self._template = None
            self._runs_exit_handlers = template.forks == 0

    def _on_sigterm(self, *_: object) -> None:
        if self._stopping:
            return
        if self._template is not None and self._template.children and not self._is_loading:
            self._template.is_stopping = True
            return
        self._note_stop()
        if self._tasks is not None and self._tasks.interrupt():
            return
        if self._running is not None:
            self._running.context._cancel()
        raise Stop

    def _note_stop(self) -> None:
        self._stopping = True
        if calls.OPEN:
            self._interruption = Stop("a call was stopped")

    def _end(self) -> NoReturn:
        self._stopping = True
        if self._tasks is not None:
            self._tasks.cancel_all()
        if self._service is not None:
            try:
                self._service.leave(self._interruption)
            except BaseException as error:
                if error is not self._interruption:
                    _log.exception("A service failed as it was left.")
        has_forked = self._template is not None and self._template.forks > 0
        if self._runs_exit_handlers and not has_forked and self._interruption is None:
            atexit._run_exitfuncs()
        exit_now(0)

    def _handle(self, frame: bytes | None) -> None:
        if frame is None:
            self._note_stop()
            return
        if not frame.strip():
            return
        message = codec.decode(frame)
        params = message.get("params")
        match message.get("method"):
            case "tools/execute" | "tools/validate":
                self._run(message, frame)
            # The sidecar stops a worker's calls with SIGTERM. Release 1's worker took this too.
            case "$/cancelRequest" if self._tasks is not None:
                self._tasks.cancel(params["id"])
            case "python/load":
                self._wire.send(codec.result_frame(message["id"], self._load(params)))
            case "python/unload":
                self._tools.unload(params["id"])
            case "python/begin":
                self._wire.send(codec.result_frame(message["id"], self._begin(params)))
            case "telemetry/subscribe":
                self._subscribe(params)
            case str() if "id" in message:
                self._wire.send(unknown_method_frame(message))

    def _run(self, request: dict[str, Any], frame: bytes) -> None:
        request_id = request["id"]
        call = request["params"]
        calls.OPEN[request_id] = call
        self._runs_exit_handlers = True
        call_token = calls.CURRENT.set(call)
        spans = self._spans if "traceparent" in call else None
        span_token = None if spans is None else spans.enter(call["traceparent"])
        try:
            answer = self._execute(request, frame)
        except Stop:
            raise
        except BaseException as error:
            if not self._wire.is_ours:
                exit_now(_exit_status(error))
            answer = failure_frame(request_id, error)
        finally:
            self._running = None
            calls.CURRENT.reset(call_token)
            if spans is not None:
                spans.leave(span_token)
        if answer is not None:
            self._answer(request_id, answer)

    def _execute(self, request: dict[str, Any], frame: bytes) -> bytes | None:
        """The answer's frame, or None for an async tool, whose task will answer."""
        call = request["params"]
        spec = self._tools.find(call)
        has_injections = bool(spec._signature.injections)
        extras = {"autogen": AutoGenCall(call.get("callId"))} if has_injections else None
        attachment = Attachment(call.get("attachment"), is_live=False)
        execution = Execution(spec, request, frame, extras, attachment, self._wire.send)
        self._running = execution
        if request["method"] == "tools/validate":
            return execution.validate()
        if spec._service is not None and self._service is None:
            self._start_service(spec._service)
        value = execution.start()
        if not is_pending(value):
            return execution.succeeded(value)
        self._async_calls().start(request["id"], execution, value)
        return None

    def _answer(self, request_id: Any, frame: bytes) -> None:
        if not self._wire.is_ours:  # this is a child that the tool has forked, and it has returned
            exit_now(0)
        del calls.OPEN[request_id]
        if reason := self._process_state.reason_to_retire():
            self._wire.notify("python/damaged", {"reason": reason})
        self._wire.send(frame)
        if not calls.OPEN:
            self._process_state.restore()

    def _load(self, pickle: dict[str, str]) -> dict[str, Any]:
        modules_before = len(sys.modules)
        self._is_loading = True
        try:
            with self._logs.muting_what_is_added():
                specs = self._tools.load(pickle["id"], pickle["text"])
            has_imported = len(sys.modules) > modules_before
            result: dict[str, Any] = {
                "loaded": "with_imports" if has_imported else "without_imports"
            }
        except BaseException as error:
            if self._stopping:
                self._wire.fail(loading.explain(error, {}))
            specs = ()
            result = {"failed": loading.explain(error, {})}
        finally:
            self._is_loading = False
        if not calls.OPEN:
            self._process_state.take_baseline()
        if self._template is not None:
            self._template.examine(specs)
        return result

    def _begin(self, pool: dict[str, Any]) -> dict[str, Any]:
        """Serves `python/begin`: the process stops being a template, and starts its service."""
        if self._template is not None:
            self._template.close()
            self._template = None
        self._process_state.keeps_state = pool["keepsState"]
        if pool["service"] and (service_spec := self._tools.service_with_id(pool["service"])):
            try:
                self._start_service(service_spec)
            except BaseException as error:
                failure = loading.explain(error, {})
                failure["message"] = (
                    f"{service_spec.cls.__name__} was not built: {failure['message']}"
                )
                self._wire.fail(failure)
        return {"pickles": self._tools.pickle_ids()}

    def _start_service(self, service_spec: ServiceSpec) -> None:
        from sidecall._worker.services import RunningService

        self._runs_exit_handlers = True
        self._service = RunningService(service_spec, self._async_calls)
        self._process_state.take_baseline()

    def _subscribe(self, wanted: dict[str, Any]) -> None:
        self._logs.subscribe(wanted)
        if wanted.get("spans") and self._spans is None:
            try:
                from sidecall._worker.spans import Spans
            except ImportError as error:
                _log.warning("Workers send no spans, as they need opentelemetry-sdk: %s", error)
            else:
                self._spans = Spans(self._wire)

    def _async_calls(self) -> AsyncCalls:
        if self._tasks is None:
            from sidecall._worker.tasks import AsyncCalls

            self._tasks = AsyncCalls(self._wire, self._answer)
        return self._tasks


def _exit_status(error: BaseException) -> int:
    """The status of a child that a tool has forked, when the tool raises this error in it."""
    if not isinstance(error, SystemExit):
        return 1
    if isinstance(error.code, int):
        return error.code
    return 0 if error.code is None else 1
