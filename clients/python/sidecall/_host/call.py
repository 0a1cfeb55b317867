"""One call from the caller's side: its scope, its cancellation, and the wait for its answer."""

from __future__ import annotations

import contextvars
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from sidecall._errors import InvalidArgumentsError, SidecallError, ToolCancelledError
from sidecall._host.loops import finish_callback
from sidecall._host.threads import in_thread
from sidecall._wire import codec
from sidecall._wire.transport import Connection, Loop, Reply

if TYPE_CHECKING:
    from sidecall._host.approval import Approval, ApprovalRequest
    from sidecall._tools.attachment import Attachment
    from sidecall._tools.spec import ToolSpec

#: How long an interrupted caller waits to hear that its tool has stopped.
_CANCEL_SECONDS = 10
#: How long progress is passed on before the caller looks whether its call has been stopped.
_PROGRESS_SECONDS = 0.05
_IDS = {"run_id": "runId", "thread_id": "threadId", "user_id": "userId"}


class CallResult(NamedTuple):
    value: Any
    #: What the model should read instead of `value`, if anything.
    text: str | None
    content: list[dict[str, Any]] | None
    invocation_id: str | None
    call_id: str | None
    cached: bool
    #: For a call with a secret: its `arguments` and `value`, as a log may hold them.
    masked: dict[str, Any] | None


@dataclass(eq=False)
class Scope:
    """A `with executor.scope()` block, or the inside of a host tool."""

    #: Identifies the executor; others ignore this scope.
    owner: object
    context: Mapping[str, Any]
    outer: Scope | None
    #: A tool has the context of its call, and a resumed run its own, whatever the outer scopes say.
    replaces_outer: bool = False
    calls: set[Call] = field(default_factory=set)
    closed: bool = False


SCOPE: contextvars.ContextVar[Scope | None] = contextvars.ContextVar("sidecall_scope", default=None)


@dataclass
class KeyedCall:
    """The next call, made by a run that can pause. Under its key, it can be sent again safely."""

    key: str
    #: What it ended with. A framework turns that into text before the run can see it.
    error: SidecallError | None = None


KEYED: contextvars.ContextVar[KeyedCall | None] = contextvars.ContextVar(
    "sidecall_keyed", default=None
)


def wire_context(context: Mapping[str, Any]) -> dict[str, Any]:
    """Either spelling of an id counts: the cache keeps users apart by `userId` alone."""
    wire = {key: value for key, value in context.items() if key not in _IDS}
    for key in context.keys() & _IDS.keys():
        if context[key] is not None:
            wire[_IDS[key]] = str(context[key])
    return wire


def scopes_of(owner: object) -> list[Scope]:
    """The scopes that the current code is in, outermost first."""
    found: list[Scope] = []
    scope = SCOPE.get()
    while scope is not None:
        if scope.owner is owner:
            found.insert(0, scope)
        scope = scope.outer
    return found


def context_of(scopes: list[Scope]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for scope in scopes:
        if scope.replaces_outer:
            merged.clear()
        merged.update(scope.context)
    return merged


@contextmanager
def entered(owner: object, context: Mapping[str, Any]) -> Iterator[None]:
    scope = Scope(owner, context, SCOPE.get())
    SCOPE.set(scope)
    try:
        yield
    finally:
        scope.closed = True
        SCOPE.set(scope.outer)  # not `reset`: a web framework may leave in another context
        for call in list(scope.calls):
            call.cancel()


class Call:
    """A request in flight, with all that is needed to serve what the sidecar asks on its behalf."""

    spec: ToolSpec | None = None
    #: The tools that were removed or replaced while it was in flight. It may have reached one.
    retired: Sequence[ToolSpec] = ()
    extras: Mapping[str, Any] | None = None
    attachment: Attachment | None = None
    on_progress: Callable[[Any], object] | None = None
    approval: Approval | None = None
    #: The approval that the sidecar has asked for.
    asked: ApprovalRequest | None = None
    #: What the tool, a hook or the port raised.
    cause: BaseException | None = None
    cancelled = False
    _sent_on: Connection | None = None
    reply: Reply

    def __init__(self, loop: Loop | None, scopes: list[Scope]) -> None:
        self.loop = loop
        self.scopes = scopes
        self.variables = contextvars.copy_context()

    def cancel(self) -> None:
        """From any thread, at any time, any number of times."""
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
        """Send the request, and wait. If the caller is interrupted, the request is cancelled."""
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
                    # Collected with its loop, perhaps in the middle of this thread's own write.
                    if connection.failure is None:
                        in_thread(partial(connection.send, self._cancel_frame()))
                    raise
                self.cancel()
                await connection.wait(reply, self.loop, _CANCEL_SECONDS)
            raise

    async def _pass_on_progress(self, connection: Connection) -> None:
        """A slow callback must not hold up the news that the call was stopped."""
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
    """By a timeout, a cancel or the sidecar's end."""
    if not isinstance(reply.outcome, dict):
        return reply.outcome is not None
    data = reply.outcome.get("error", {}).get("data") or {}
    return data.get("kind") in ("timeout", "cancelled")


def encode_params(params: dict[str, Any], arguments: Any) -> bytes:
    """Arguments that are already a JSON object go as they are, so that no digit is rounded."""
    try:
        if isinstance(arguments, str) and codec.is_object(arguments):
            encoded = arguments.encode().replace(b"\n", b" ").replace(b"\r", b" ")
        else:
            encoded = codec.encode_arguments({} if arguments is None else arguments)
    except codec.NotJsonError as error:
        issue = {"path": "", "message": str(error)}
        message = f"The arguments cannot become JSON: {error}."
        raise InvalidArgumentsError(message, {"issues": [issue]}) from None
    return b'%b,"arguments":%b}' % (codec.encode(params)[:-1], encoded)
