"""What an executor does, written once for sync and async callers (see `_wire.loops`)."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable, Coroutine, Iterable, Sequence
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
    respond_params,
)
from sidecall._host.asking import deny_for_failure
from sidecall._host.background_loops import finish_callback
from sidecall._host.call import (
    KEYED_CALL,
    Call,
    CallOptions,
    CallResult,
    KeyedCall,
    encode_params,
)
from sidecall._host.hooks import Hooks
from sidecall._host.isolation import Isolation
from sidecall._host.nesting import parent_on
from sidecall._host.paging import read_pages
from sidecall._host.registrations import Registration
from sidecall._host.replay import ReplayReports
from sidecall._host.scopes import context_of, scopes_of, wire_context
from sidecall._host.session import Session
from sidecall._host.telemetry import log
from sidecall._host.threads import call_off_loop
from sidecall._tools.registry import Addition, Registry
from sidecall._tools.spec import ToolSpec, as_spec
from sidecall._wire import codec
from sidecall._wire.binary import find_binary
from sidecall._wire.loops import Loop
from sidecall._wire.process import Launch
from sidecall._wire.transport import Reply

_APPROVALS_PAGE = 1000
_CLOSED = "The executor was closed before the answer came."
# Taken to start a sidecar, and across a fork: a child that inherited half-made pipes could not
# close them.
_launching = threading.RLock()
_engines: weakref.WeakSet[Engine] = weakref.WeakSet()


class Engine:
    """Starts sidecars as they are needed, keeps their tools up to date, and sends them requests."""

    def __init__(
        self,
        given: Registry,
        sources: list[str],
        flags: list[str],
        approval: Approval,
        hooks: Hooks,
        isolation: Isolation,
        replay: ReplayReports | None,
    ) -> None:
        #: Marks this executor's scopes, without keeping the executor alive as a reference would.
        self.scope_key = object()
        # The executor has its own registry, to which tools are also added by being called. The
        # user's is copied into it and never changed, as other executors may share that one.
        self.registry = Registry()
        self._given = given
        #: The user's registry as it was when it was last copied.
        self._copied: dict[str, Addition] = {}
        self._copied_version = 0
        self._flags = [*sources, *flags]
        # Relative paths and the default state folder must not move with a later `chdir`.
        self._folder = os.getcwd()
        #: Two executors with the same origin have the same tools from files and servers.
        self._origin = self._folder, sources
        self._approval = approval
        self._mode = mode_of(approval)
        self._hooks = hooks
        self._isolation = isolation
        self.replay = replay
        self._session: Session | None = None
        self._stop_sidecar: Callable[[], object] = lambda: None
        for spec in given:
            if spec.function is None:
                self._check_origin(spec)
        self.copy_given_registry()
        #: The tools up to this serial were given to the constructor. If the sidecar refuses one of
        #: them, the executor does not start. A later one is only logged.
        self._last_required_serial = self.registry._version

    async def ready(self, loop: Loop | None) -> Session:
        """A live sidecar that has the hooks and every tool of the registry."""
        session = self._session
        if session is None or not session.alive:
            session = self._launch()
        if session.registry_sync.version < 0:  # nothing has been registered yet
            await session.handshake(loop)
        session.dispatcher.telemetry.subscribe(session.connection)
        session.registrations.unregister_dropped()
        self.copy_given_registry()
        if session.registry_sync.version < self.registry._version:
            try:
                await session.registry_sync.follow(self.registry, self._last_required_serial, loop)
            finally:
                session.dispatcher.telemetry.flush()
        return session

    def copy_given_registry(self) -> None:
        """Applies the changes in the user's registry to the executor's own."""
        if self._copied_version == self._given._version:
            return
        with _launching:
            version = self._given._version
            given = self._given._additions.copy()
            for name, earlier in self._copied.items():
                if given.get(name) is not earlier:
                    self._replace_copy(earlier.spec, given.get(name))
            for name, addition in given.items():
                if self._copied.get(name) is addition or addition.spec.function is None:
                    continue
                if self.registry._put_if_free(addition.spec) != addition.spec:
                    log.warning("The name '%s' reaches another tool, used first.", name)
            self._copied = given
            self._copied_version = version

    def _replace_copy(self, spec: ToolSpec, successor: Addition | None) -> None:
        """For a tool that has left the user's registry. Another of its name is left alone."""
        own = self.registry._additions.get(spec.name)
        if own is None or own.spec != spec:
            return
        if successor is not None and successor.spec.function is not None:
            self.registry._put(successor.spec)
        else:
            self.registry.remove(spec.name)

    def close(self) -> None:
        with _launching:
            session = self._session
            stop_sidecar = self._stop_sidecar
            self._session = None
        stop_sidecar()
        if session is not None:
            session.emit_last_records()

    @property
    def is_running(self) -> bool:
        return self._session is not None and self._session.alive

    @property
    def is_closed(self) -> bool:
        """True if it was closed or never started, and false if its sidecar has only died."""
        return self._session is None

    @property
    def can_defer(self) -> bool:
        """Whether a run that can pause defers its calls. It does unless a port answers them."""
        return isinstance(self._approval, DeferredApproval | NoPort)

    def call(
        self, loop: Loop | None, tool: Any, arguments: Any, options: CallOptions
    ) -> Coroutine[Any, Any, CallResult]:
        if (keyed := KEYED_CALL.get()) is None:
            return self._call(loop, tool, arguments, options)
        return self._call_under_key(keyed, loop, tool, arguments, options)

    async def _call_under_key(
        self, keyed: KeyedCall, loop: Loop | None, tool: Any, arguments: Any, options: CallOptions
    ) -> CallResult:
        KEYED_CALL.set(None)  # the tool inherits this context, and may make calls of its own
        options.key = keyed.key
        try:
            return await self._call(loop, tool, arguments, options)
        except SidecallError as error:
            keyed.error = error
            raise

    async def _call(
        self, loop: Loop | None, tool: Any, arguments: Any, options: CallOptions
    ) -> CallResult:
        call = Call(loop, scopes_of(self.scope_key))
        call.extras = options.extras
        call.on_progress = options.on_progress
        call.approval = self._approval
        call.attachment = attachment = options.attachment
        if options.on_start is not None:
            options.on_start(_weak_cancel(call))
        session = await self.ready(loop)
        call.reply = session.connection.expect()
        params: dict[str, Any]
        if isinstance(tool, str):
            name = tool
            params = {"name": name}
        elif (spec := as_spec(tool)).function is None:
            self._check_origin(spec)
            name = spec.name
            params = {"name": name}
        else:
            # This variable lives to the end of the call, and so keeps an unlisted tool registered.
            registration = session.registrations.known(spec)
            if registration is None:
                [registration] = await self._register(session, [spec], loop)
            call.spec = spec
            name = spec.name
            params = {"toolId": registration.tool_id}
        session.check_isolated_call(call.spec, name)
        _add_options(params, options, call)
        if options.key is not None and isinstance(self._approval, NoPort):
            call.approval = DeferredApproval()
            params["approval"] = "defer"
        elif self._mode != "wait":
            params["approval"] = self._mode
        if parent := parent_on(session.connection):
            params["parent"] = parent
        encode = partial(encode_params, arguments=arguments)
        try:
            result = await session.run_tool(call, "tools/call", params, encode, name, options.span)
        except ApprovalPending:
            await self._tell_on_request(call)
            raise
        if attachment is not None and not attachment.is_live:
            attachment.returned = result.get("attachment", {})
        return CallResult.from_wire(result)

    async def resume(
        self,
        loop: Loop | None,
        approval_id: str,
        collect: bool,
        on_progress: Callable[[Any], object] | None,
    ) -> Any:
        call = Call(loop, scopes_of(self.scope_key))
        call.on_progress = on_progress
        session = await self.ready(loop)
        call.reply = session.connection.expect()
        params: dict[str, Any] = {"approvalId": approval_id, "collect": collect}
        if on_progress is not None:
            params["progressToken"] = call.reply.id
        result = await session.run_tool(call, "tools/resume", params, codec.encode)
        return result.get("value")

    async def request(self, loop: Loop | None, method: str, params: Any = None) -> Any:
        """The result of a request that runs no tool."""
        return (await self._answered(loop, method, params or {})).result()

    async def request_frame(self, loop: Loop | None, method: str, params: Any) -> bytes:
        """As `request`, but gives the answer's bytes, in which numbers have all their digits."""
        return (await self._answered(loop, method, params)).frame

    async def _answered(self, loop: Loop | None, method: str, params: Any) -> Reply:
        call = Call(loop, [])
        session = await self.ready(loop)
        call.reply = session.connection.expect()
        await session.perform(call, method, codec.encode(params))
        return call.reply

    async def approvals(
        self, loop: Loop | None, filters: dict[str, Any], limit: int | None
    ) -> list[ApprovalRequest]:
        async def request(params: dict[str, Any]) -> Any:
            frame = await self.request_frame(loop, "approval/list", params)
            return codec.decode_keeping_digits(frame)["result"]

        items = await read_pages(
            request, filters, key="approvals", limit=limit, page_size=_APPROVALS_PAGE
        )
        return [request_from_wire(item) for item in items]

    async def respond(self, loop: Loop | None, params: dict[str, Any]) -> None:
        call = Call(loop, [])
        session = await self.ready(loop)
        call.reply = session.connection.expect()
        session.dispatcher.responders[params["approvalId"]] = call
        try:
            await session.perform(call, "approval/respond", codec.encode(params))
        finally:
            session.dispatcher.responders.pop(params["approvalId"], None)

    async def tools(
        self, loop: Loop | None, target: str | None = None, tags: Iterable[str] | None = None
    ) -> list[dict[str, Any]]:
        if self._session is not None:
            # `tools/listChanged` may be waiting unread, as only callers read.
            self._session.connection.read()
        params = {"target": target, "tags": None if tags is None else list(tags)}
        session = await self.ready(loop)
        return await session.tools({k: v for k, v in params.items() if v is not None}, loop)

    async def describe(self, loop: Loop | None, tools: Iterable[Any]) -> list[dict[str, Any]]:
        """The item of `tools/list` for each tool. One that is not registered yet is registered."""
        specs = [as_spec(each) for each in tools]
        if not specs:
            return []
        own = [spec for spec in specs if spec.function is not None]
        session = await self.ready(loop)
        registrations = [each for spec in own if (each := session.registrations.known(spec))]
        if len(registrations) < len(own):
            registrations = await self._register(session, own, loop)
        await session.describe(registrations, loop)
        items: dict[ToolSpec, Any] = {
            spec: registration.item for spec, registration in zip(own, registrations, strict=True)
        }
        if remote := [spec for spec in specs if spec.function is None]:
            by_name = {item["name"]: item for item in await self.tools(loop)}
            for spec in remote:
                self._check_origin(spec)
                if spec.name not in by_name:
                    raise UnknownToolError(f"This executor has no tool named '{spec.name}'.")
                items[spec] = by_name[spec.name]
        return [items[spec] for spec in specs]

    async def find_remote_tools(self, loop: Loop | None) -> None:
        """Gives the registry a spec for each tool from the executor's files and servers."""
        items = await self.tools(loop)
        if items is self.registry._remote_source:
            return
        session = await self.ready(loop)
        own_specs = [each.spec for each in self.registry._additions.copy().values()]
        own_ids = {each.tool_id for each in map(session.registrations.known, own_specs) if each}
        remote_items = [item for item in items if item["toolId"] not in own_ids]
        remote = [ToolSpec._remote(item, self._origin) for item in remote_items]
        self.registry._remote = {spec.name: spec for spec in remote}
        self.registry._remote_source = items

    def _check_origin(self, spec: ToolSpec) -> None:
        """A remote tool is called by name, which in another executor could reach other code."""
        if spec._origin != self._origin:
            raise UnknownToolError(
                f"Tool '{spec.name}' comes from the modules or the config of another executor. "
                "Use that one, as in autogen_tools(executor.registry, executor=executor)."
            )

    async def _register(
        self, session: Session, specs: Sequence[ToolSpec], loop: Loop | None
    ) -> list[Registration]:
        registrations = await session.registrations.register(specs, loop)
        session.dispatcher.telemetry.flush()
        for spec, registration in zip(specs, registrations, strict=True):
            if registration.is_listed:
                session.registry_sync.adopt(self.registry, registration.spec() or spec)
        return registrations

    async def _tell_on_request(self, call: Call) -> None:
        """Tells `on_request` of a deferred request. If that raises, the request is denied."""
        port = self._approval
        request = call.asked
        if not (isinstance(port, DeferredApproval) and port._on_request and request):
            return
        try:
            if call.loop is None:
                await finish_callback(port._on_request(request), None)
            else:
                await call_off_loop(port._on_request, request)
        except Exception as error:
            denial = deny_for_failure(request, error)
            await self.respond(call.loop, respond_params(request.id, denial, type(port).__name__))
            message = f"Tool '{request.tool}' was denied: {denial.reason}. Do not repeat the call."
            data = {"reason": denial.reason, "callId": request.call_id}
            raise ToolDeniedError(message, data) from error

    def _launch(self) -> Session:
        """Starts a sidecar, unless another caller has just done so."""
        with _launching:
            if self._session is not None:
                if self._session.alive:
                    return self._session
                self._session.connection.read()  # so that its calls learn how it ended
            self._stop_sidecar()
            argv = [find_binary(), "serve", *self._flags]
            if self.replay is not None:
                argv += self.replay.flags_for_new_sidecar()
            launch = Launch(argv, self._folder, self._isolation.sidecar_variables())
            self._session = Session(launch, self.scope_key, self._hooks, self._isolation)
            if _importing.is_active:
                _importing.closers.append(self.close)
            _engines.add(self)
            # A finalizer also runs when the executor is collected, and when the interpreter exits.
            self._stop_sidecar = weakref.finalize(self, self._session.connection.close, _CLOSED)
            return self._session


def _add_options(params: dict[str, Any], options: CallOptions, call: Call) -> None:
    """Adds to the params of `tools/call` those that the options and the call's scopes give."""
    if options.call_id is not None:
        params["callId"] = options.call_id
    if options.timeout is not None:
        params["timeout"] = options.timeout
    if options.key is not None:
        params["callKey"] = options.key
    if options.on_progress is not None:
        params["progressToken"] = call.reply.id
    if call.scopes or options.context:
        params["context"] = context_of(call.scopes) | wire_context(options.context or {})
    if (attachment := options.attachment) is not None and attachment.given:
        params["attachment"] = attachment.on_the_wire(attachment.given)


def _weak_cancel(call: Call) -> Callable[[], None]:
    """Cancels the call without keeping it alive: a cancellation token never drops a callback."""
    reference = weakref.ref(call)

    def cancel() -> None:
        if (alive := reference()) is not None:
            alive.cancel()

    return cancel


def _after_fork() -> None:
    for engine in list(_engines):
        if engine._session is not None:
            engine._session.connection.disown()
        engine._session = None
    _launching.release()


os.register_at_fork(
    before=_launching.acquire, after_in_parent=_launching.release, after_in_child=_after_fork
)
