"""What an executor does, written once for sync and async callers (see `transport`)."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from sidecall import _importing
from sidecall._errors import ApprovalPending, SidecallError, ToolDeniedError, UnknownToolError
from sidecall._host.approval import (
    Approval,
    ApprovalRequest,
    DeferredApproval,
    NoPort,
    mode_of,
    request_from_wire,
    response,
)
from sidecall._host.call import (
    KEYED,
    Call,
    CallResult,
    KeyedCall,
    context_of,
    encode_params,
    scopes_of,
    wire_context,
)
from sidecall._host.hooks import Hooks
from sidecall._host.isolation import Isolation
from sidecall._host.loops import finish_callback
from sidecall._host.nesting import parent_on
from sidecall._host.registrations import Registration
from sidecall._host.replay import Replay
from sidecall._host.serving import port_failure
from sidecall._host.session import Session
from sidecall._host.telemetry import log
from sidecall._host.threads import call_off_loop
from sidecall._tools.attachment import Attachment
from sidecall._tools.registry import Entry, Registry
from sidecall._tools.spec import ToolSpec, as_spec
from sidecall._wire import codec
from sidecall._wire.binary import find_binary
from sidecall._wire.process import Launch
from sidecall._wire.transport import Loop

_APPROVALS_PAGE = 1000
_CLOSED = "The executor was closed before the answer came."
# Held across a fork too: a child that caught half-made pipes could not let go of them.
_launching = threading.RLock()
_engines: weakref.WeakSet[Engine] = weakref.WeakSet()


class Engine:
    def __init__(
        self,
        given: Registry,
        sources: list[str],
        flags: list[str],
        approval: Approval,
        hooks: Hooks,
        isolation: Isolation,
        replay: Replay | None,
    ) -> None:
        #: Tells this executor's scopes from others', without keeping it alive.
        self.owner = object()
        # The caller's registry is followed but never changed: other executors may share it.
        self.registry = Registry()
        self._given = given
        self._adopted: dict[str, Entry] = {}
        self._adopted_version = 0
        self._flags = [*sources, *flags]
        # Relative paths and the default state folder must not move with a later `chdir`.
        self._folder = os.getcwd()
        self._origin = self._folder, sources
        self._approval = approval
        self._mode = mode_of(approval)
        self._hooks = hooks
        self._isolation = isolation
        self.replay = replay
        self._session: Session | None = None
        self._stop: Callable[[], object] = lambda: None
        for spec in given:
            if spec.function is None:
                self._name_of_remote(spec)
        self.adopt_given()
        #: Without one of the tools that it began with, it does not start.
        self._last_required = self.registry._version

    async def ready(self, loop: Loop | None) -> Session:
        """A live sidecar that has the hooks and every tool of the registry."""
        session = self._session
        if session is None or not session.alive:
            session = self._launch()
        if session.follower.version < 0:
            await session.handshake(loop)
        session.host.telemetry.subscribe(session.connection)
        session.registrations.unregister_dropped()
        self.adopt_given()
        if session.follower.version < self.registry._version:
            try:
                await session.follower.follow(self.registry, self._last_required, loop)
            finally:
                session.host.telemetry.flush()
        return session

    def adopt_given(self) -> None:
        if self._adopted_version == self._given._version:
            return
        with _launching:
            version, entries = self._given._version, self._given._entries.copy()
            for name, entry in self._adopted.items():
                own = self.registry._entries.get(name)
                if entries.get(name) is entry or own is None or own.spec != entry.spec:
                    continue
                if name in entries and entries[name].spec.function is not None:
                    self.registry._put(entries[name].spec)
                else:
                    self.registry.remove(name)
            for name, entry in entries.items():
                is_new = self._adopted.get(name) is not entry and entry.spec.function is not None
                if is_new and self.registry._put_if_free(entry.spec) != entry.spec:
                    log.warning("The name '%s' reaches another tool, used first.", name)
            self._adopted, self._adopted_version = entries, version

    def close(self) -> None:
        with _launching:
            session, self._session, stop = self._session, None, self._stop
        stop()
        if session is not None:
            session.emit_last_records()

    @property
    def is_running(self) -> bool:
        return self._session is not None and self._session.alive

    @property
    def is_closed(self) -> bool:
        """Closed or never started, as opposed to having lost its sidecar."""
        return self._session is None

    @property
    def can_defer(self) -> bool:
        """Whether a run that can pause defers its calls. It does unless a port answers them."""
        return isinstance(self._approval, DeferredApproval | NoPort)

    def call(
        self, loop: Loop | None, tool: Any, arguments: Any = None, **options: Any
    ) -> Coroutine[Any, Any, CallResult]:
        if (keyed := KEYED.get()) is None:
            return self._call(loop, tool, arguments, **options)
        return self._call_under_key(keyed, loop, tool, arguments, options)

    async def _call_under_key(
        self,
        keyed: KeyedCall,
        loop: Loop | None,
        tool: Any,
        arguments: Any,
        options: dict[str, Any],
    ) -> CallResult:
        KEYED.set(None)  # the tool inherits this context, and may make calls of its own
        try:
            return await self._call(loop, tool, arguments, key=keyed.key, **options)
        except SidecallError as error:
            keyed.error = error
            raise

    async def _call(
        self,
        loop: Loop | None,
        tool: Any,
        arguments: Any,
        *,
        key: str | None = None,
        call_id: str | None = None,
        timeout: float | None = None,
        context: Mapping[str, Any] | None = None,
        extras: Mapping[str, Any] | None = None,
        on_progress: Callable[[Any], object] | None = None,
        on_start: Callable[[Callable[[], None]], object] | None = None,
        span: object = None,
        attachment: Attachment | None = None,
    ) -> CallResult:
        call = Call(loop, scopes_of(self.owner))
        call.extras, call.on_progress, call.approval = extras, on_progress, self._approval
        if on_start is not None:
            on_start(_weak_cancel(call))
        session = await self.ready(loop)
        call.reply = session.connection.expect()
        params: dict[str, Any]
        if not isinstance(tool, str) and (spec := as_spec(tool)).function is not None:
            # Held to the end of the call, which keeps an unlisted tool registered.
            registration = session.registrations.known(spec)
            registration = registration or (await self._register(session, [spec], loop))[0]
            name, call.spec, params = spec.name, spec, {"toolId": registration.tool_id}
        else:
            name = tool if isinstance(tool, str) else self._name_of_remote(spec)
            params = {"name": name}
        session.check_shipped(call.spec, name)
        if call_id is not None:
            params["callId"] = call_id
        if timeout is not None:
            params["timeout"] = timeout
        if self._mode != "wait":
            params["approval"] = self._mode
        if key is not None:
            params["callKey"] = key
            if isinstance(self._approval, NoPort):
                call.approval, params["approval"] = DeferredApproval(), "defer"
        if on_progress is not None:
            params["progressToken"] = call.reply.id
        if call.scopes or context:
            params["context"] = context_of(call.scopes) | wire_context(context or {})
        if parent := parent_on(session.connection):
            params["parent"] = parent
        call.attachment = attachment
        if attachment is not None and attachment.given:
            params["attachment"] = attachment.on_the_wire(attachment.given)
        encode = partial(encode_params, arguments=arguments)
        try:
            result = await session.run_tool(call, "tools/call", params, encode, name, span)
        except ApprovalPending:
            await self._announce(call)
            raise
        if attachment is not None and not attachment.is_live:
            attachment.returned = result.get("attachment", {})
        return _result(result)

    async def resume(
        self,
        loop: Loop | None,
        approval_id: str,
        collect: bool,
        on_progress: Callable[[Any], object] | None,
    ) -> Any:
        call = Call(loop, scopes_of(self.owner))
        call.on_progress = on_progress
        session = await self.ready(loop)
        call.reply = session.connection.expect()
        params: dict[str, Any] = {"approvalId": approval_id, "collect": collect}
        if on_progress is not None:
            params["progressToken"] = call.reply.id
        return _result(await session.run_tool(call, "tools/resume", params, codec.encode)).value

    async def request(self, loop: Loop | None, method: str, params: Any = None) -> Any:
        call = Call(loop, [])
        session = await self.ready(loop)
        call.reply = session.connection.expect()
        return await session.perform(call, method, codec.encode(params or {}))

    async def request_frame(self, loop: Loop | None, method: str, params: Any) -> bytes:
        """The answer as it was written, for a caller that keeps the digits of its numbers."""
        call = Call(loop, [])
        session = await self.ready(loop)
        call.reply = session.connection.expect()
        await session.perform(call, method, codec.encode(params))
        return call.reply.frame

    async def approvals(
        self, loop: Loop | None, filters: dict[str, Any], limit: int | None
    ) -> list[ApprovalRequest]:
        requests: list[ApprovalRequest] = []
        params = dict(filters)
        while limit is None or len(requests) < limit:
            left = _APPROVALS_PAGE if limit is None else limit - len(requests)
            params["limit"] = min(left, _APPROVALS_PAGE)
            frame = await self.request_frame(loop, "approval/list", params)
            page = codec.decode_keeping_digits(frame)["result"]
            requests += map(request_from_wire, page["approvals"])
            if not page.get("nextCursor"):
                break
            params["cursor"] = page["nextCursor"]
        return requests

    async def respond(self, loop: Loop | None, params: dict[str, Any]) -> None:
        call = Call(loop, [])
        session = await self.ready(loop)
        call.reply = session.connection.expect()
        session.host.responders[params["approvalId"]] = call
        try:
            await session.perform(call, "approval/respond", codec.encode(params))
        finally:
            session.host.responders.pop(params["approvalId"], None)

    async def tools(
        self, loop: Loop | None, target: str | None = None, tags: Iterable[str] | None = None
    ) -> list[dict[str, Any]]:
        if self._session is not None:
            self._session.connection.read()  # a change may have been announced with nobody waiting
        params = {"target": target, "tags": None if tags is None else list(tags)}
        session = await self.ready(loop)
        return await session.tools({k: v for k, v in params.items() if v is not None}, loop)

    async def describe(self, loop: Loop | None, tools: Iterable[Any]) -> list[dict[str, Any]]:
        specs = [as_spec(each) for each in tools]
        if not specs:
            return []
        own = [spec for spec in specs if spec.function is not None]
        session = await self.ready(loop)
        known = [each for spec in own if (each := session.registrations.known(spec))]
        registrations = (
            known if len(known) == len(own) else await self._register(session, own, loop)
        )
        await session.describe(registrations, loop)
        items: dict[ToolSpec, Any] = {s: r.item for s, r in zip(own, registrations, strict=True)}
        if remote := [spec for spec in specs if spec.function is None]:
            by_name = {item["name"]: item for item in await self.tools(loop)}
            for spec in remote:
                if self._name_of_remote(spec) not in by_name:
                    raise UnknownToolError(f"This executor has no tool named '{spec.name}'.")
                items[spec] = by_name[spec.name]
        return [items[spec] for spec in specs]

    async def find_remote_tools(self, loop: Loop | None) -> None:
        """Bring the registry's view of the sidecar's other tools up to date."""
        items = await self.tools(loop)
        if items is self.registry._remote_source:
            return
        session = await self.ready(loop)
        own = (
            session.registrations.known(entry.spec)
            for entry in self.registry._entries.copy().values()
        )
        ids = {each.tool_id for each in own if each}
        remote = [
            ToolSpec._remote(item, self._origin) for item in items if item["toolId"] not in ids
        ]
        self.registry._remote = {spec.name: spec for spec in remote}
        self.registry._remote_source = items

    def _name_of_remote(self, spec: ToolSpec) -> str:
        """Elsewhere, that name could reach another function."""
        if spec._origin != self._origin:
            raise UnknownToolError(
                f"Tool '{spec.name}' comes from the modules or the config of another executor. "
                "Use that one, as in autogen_tools(executor.registry, executor=executor)."
            )
        return spec.name

    async def _register(
        self, session: Session, specs: Sequence[ToolSpec], loop: Loop | None
    ) -> list[Registration]:
        registrations = await session.registrations.register(specs, loop)
        session.host.telemetry.flush()
        for spec, registration in zip(specs, registrations, strict=True):
            if registration.is_listed:
                session.follower.adopt(self.registry, registration.spec() or spec)
        return registrations

    async def _announce(self, call: Call) -> None:
        """Tell `on_request` of a stored request. One that nobody heard of is denied."""
        port, request = self._approval, call.asked
        if not (isinstance(port, DeferredApproval) and port._on_request and request):
            return
        try:
            if call.loop is None:
                await finish_callback(port._on_request(request), None)
            else:
                await call_off_loop(port._on_request, request)
        except Exception as error:
            denial = port_failure(request, error)
            await self.respond(call.loop, response(request.id, denial, type(port).__name__))
            message = f"Tool '{request.tool}' was denied: {denial.reason}. Do not repeat the call."
            data = {"reason": denial.reason, "callId": request.call_id}
            raise ToolDeniedError(message, data) from error

    def _launch(self) -> Session:
        with _launching:
            if self._session is None or not self._session.alive:
                if self._session is not None:
                    self._session.connection.read()  # so that its calls hear how it ended
                self._stop()
                argv = [find_binary(), "serve", *self._flags]
                if self.replay is not None:
                    argv += self.replay.flags_for_new_sidecar()
                launch = Launch(argv, self._folder, self._isolation.sidecar_variables())
                self._session = Session(launch, self.owner, self._hooks, self._isolation)
                if _importing.is_active:
                    _importing.closers.append(self.close)
                _engines.add(self)
                # Also runs when the executor is collected, and when the interpreter exits.
                self._stop = weakref.finalize(self, self._session.connection.close, _CLOSED)
            return self._session


def _weak_cancel(call: Call) -> Callable[[], None]:
    """A token keeps its callbacks for life, and should not keep every call with them."""
    reference = weakref.ref(call)

    def cancel() -> None:
        if (alive := reference()) is not None:
            alive.cancel()

    return cancel


def _result(result: dict[str, Any]) -> CallResult:
    get = result.get
    return CallResult(
        get("value"),
        get("text"),
        get("content"),
        get("invocationId"),
        get("callId"),
        get("cached", False),
        get("masked"),
    )


def _after_fork() -> None:
    for engine in list(_engines):
        if engine._session is not None:
            engine._session.connection.disown()
        engine._session = None
    _launching.release()


os.register_at_fork(
    before=_launching.acquire, after_in_parent=_launching.release, after_in_child=_after_fork
)
