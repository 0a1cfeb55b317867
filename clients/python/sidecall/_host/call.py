"""One request from the caller's side: sending it, cancelling it, and waiting for its answer."""

from __future__ import annotations

import contextvars
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from sidecall._errors import InvalidArgumentsError, SidecallError, ToolCancelledError
from sidecall._host.background_loops import finish_callback
from sidecall._host.scopes import Scope
from sidecall._host.threads import in_thread
from sidecall._wire import codec
from sidecall._wire.loops import Loop
from sidecall._wire.transport import Connection, Reply

if TYPE_CHECKING:
    from sidecall._host.approval import Approval, ApprovalRequest
    from sidecall._tools.attachment import Attachment
    from sidecall._tools.spec import ToolSpec

#: How long an interrupted caller waits to hear that its tool has stopped.
_CANCEL_SECONDS = 10
#: How long progress is passed on before the caller looks whether its call has been stopped.
_PROGRESS_SECONDS = 0.05


class CallResult(NamedTuple):
    """The result of `tools/call`. Users get only `value`, and the bridges need the rest."""

    value: Any
    #: What the model should read instead of `value`, if anything.
    text: str | None
    content: list[dict[str, Any]] | None
    invocation_id: str | None
    call_id: str | None
    cached: bool
    #: For a call with a secret: its `arguments` and `value`, as a log may hold them.
    masked: dict[str, Any] | None

    @classmethod
    def from_wire(cls, result: dict[str, Any]) -> CallResult:
        get = result.get
        return cls(
            get("value"),
            get("text"),
            get("content"),
            get("invocationId"),
            get("callId"),
            get("cached", False),
            get("masked"),
        )


@dataclass(slots=True)
class CallOptions:
    """How to make one call. The first five are the options of `Executor.call`."""

    call_id: str | None = None
    timeout: float | None = None
    context: Mapping[str, Any] | None = None
    extras: Mapping[str, Any] | None = None
    on_progress: Callable[[Any], object] | None = None
    #: The call's `callKey`.
    key: str | None = None
    #: Is given a function that cancels the call.
    on_start: Callable[[Callable[[], None]], object] | None = None
    #: The span that a framework has made for the call.
    span: object = None
    attachment: Attachment | None = None


@dataclass
class KeyedCall:
    """Gives the next call a `callKey`, with which a run that can pause may safely send it again."""

    key: str
    #: The call's error. The run reads it here, as the framework turns exceptions into text.
    error: SidecallError | None = None


KEYED_CALL: contextvars.ContextVar[KeyedCall | None] = contextvars.ContextVar(
    "sidecall_keyed", default=None
)


class Call:
    """A request in flight, with all that is needed to serve what the sidecar asks on its behalf."""

    spec: ToolSpec | None = None
    #: The tools that were removed or replaced during the call. Holding them keeps them alive, as
    #: the sidecar may already have chosen one of them for this call.
    retired: Sequence[ToolSpec] = ()
    extras: Mapping[str, Any] | None = None
    attachment: Attachment | None = None
    on_progress: Callable[[Any], object] | None = None
    approval: Approval | None = None
    #: The request for approval, once the sidecar has made one.
    asked: ApprovalRequest | None = None
    #: What the tool, a hook or the port raised.
    cause: BaseException | None = None
    cancelled = False
    #: Set while the request is in flight, which is when a cancel has to be sent.
    _sent_on: Connection | None = None
    reply: Reply

    def __init__(self, loop: Loop | None, scopes: list[Scope]) -> None:
        self.loop = loop
        self.scopes = scopes
        #: The caller's context variables, with which its tool, hooks and port are run.
        self.variables = contextvars.copy_context()

    def cancel(self) -> None:
        """Cancels the call. This is safe from any thread, at any time, and more than once."""
        self.cancelled = True
        if (connection := self._sent_on) is not None:
            connection.send(self._cancel_frame())

    async def perform(
        self,
        connection: Connection,
        in_flight: dict[int, Call],
        method: str,
        params: bytes,
        on_end: Callable[[], object],
    ) -> Any:
        """Sends the request and waits for its result. An interrupted caller cancels the request."""
        reply = self.reply
        in_flight[reply.id] = self
        for scope in self.scopes:
            scope.calls.add(self)
        try:
            self._refuse_if_cancelled()
            await self._exchange(connection, method, params)
            return reply.result()
        except SidecallError as error:
            if reply.outcome is not None and error.kind in ("tool_failed", "denied"):
                error.__cause__ = self.cause
            raise
        finally:
            self._sent_on = None
            del in_flight[reply.id]
            for scope in self.scopes:
                scope.calls.discard(self)
            on_end()

    def _refuse_if_cancelled(self) -> None:
        if self.scopes and any(scope.closed for scope in self.scopes):
            message = "The call was cancelled: the scope that it was made in has ended."
            raise ToolCancelledError(message, {"stopped": True})
        if self.cancelled:
            raise ToolCancelledError("The call was cancelled before it began.", {"stopped": True})

    async def _exchange(self, connection: Connection, method: str, params: bytes) -> None:
        reply = self.reply
        try:
            connection.request(method, params, reply)
            self._sent_on = connection
            if self.cancelled:
                self.cancel()
            while reply.outcome is None or reply.progress:
                await connection.wait(reply, self.loop)
                if reply.progress:
                    await self._pass_on_progress(connection)
        except BaseException as interruption:
            if reply.outcome is None:
                self.on_progress = reply.progress = None
                self._sent_on = connection
                if isinstance(interruption, GeneratorExit):
                    # The coroutine is being collected with its loop. That can happen in the middle
                    # of a write on this thread, so another thread sends the cancel.
                    if connection.failure is None:
                        in_thread(partial(connection.send, self._cancel_frame()))
                    raise
                self.cancel()
                await connection.wait(reply, self.loop, _CANCEL_SECONDS)
            raise

    async def _pass_on_progress(self, connection: Connection) -> None:
        """Gives reports to `on_progress` for a short while.

        If reports are left after that, the callback is slow. They are dropped if the call has been
        stopped, so that the caller hears of that at once.
        """
        reply = self.reply
        until = time.monotonic() + _PROGRESS_SECONDS
        while reply.progress and self.on_progress and time.monotonic() < until:
            for report in reply.progress.take():
                await finish_callback(self.on_progress(report), self.loop)
        if reply.progress:
            connection.read_ahead(reply)
            if _was_stopped(reply):
                reply.progress = None

    def _cancel_frame(self) -> bytes:
        return codec.notification_frame("$/cancelRequest", {"id": self.reply.id})


def _was_stopped(reply: Reply) -> bool:
    """Whether a timeout, a cancel or the sidecar's death has ended the call."""
    if not isinstance(reply.outcome, dict):
        return reply.outcome is not None
    data = reply.outcome.get("error", {}).get("data") or {}
    return data.get("kind") in ("timeout", "cancelled")


def encode_params(params: dict[str, Any], arguments: Any) -> bytes:
    """The params of `tools/call`. Arguments in JSON text go as they are, so none is rounded."""
    try:
        if isinstance(arguments, str) and codec.is_object(arguments):
            encoded = arguments.encode().replace(b"\n", b" ").replace(b"\r", b" ")
        elif arguments is None:
            encoded = b"{}"
        else:
            encoded = codec.encode_arguments(arguments)
    except codec.NotJsonError as error:
        issue = {"path": "", "message": str(error)}
        message = f"The arguments cannot become JSON: {error}."
        raise InvalidArgumentsError(message, {"issues": [issue]}) from None
    return b'%b,"arguments":%b}' % (codec.encode(params)[:-1], encoded)
