"""The life of one sidecar: the handshake, and the requests that it is sent."""

from __future__ import annotations

import contextvars
import os
from collections.abc import Awaitable, Callable
from typing import Any

from sidecall._errors import SidecallError, SidecarError
from sidecall._host.call import Call
from sidecall._host.dispatcher import Dispatcher
from sidecall._host.hooks import Hooks
from sidecall._host.isolation import Isolation
from sidecall._host.registrations import Registration, Registrations
from sidecall._host.registry_sync import RegistrySync
from sidecall._tools.spec import ToolSpec
from sidecall._version import VERSION
from sidecall._wire import codec
from sidecall._wire.loops import Loop
from sidecall._wire.process import Launch, SidecarProcess
from sidecall._wire.transport import Connection, Reply

_HANDSHAKE_SECONDS = 30


class Session:
    """One sidecar process, and what this process knows of it. The constructor does not wait."""

    def __init__(
        self, launch: Launch, scope_key: object, hooks: Hooks, isolation: Isolation
    ) -> None:
        self.dispatcher = Dispatcher(scope_key, hooks)
        self.connection = self.dispatcher.connection = Connection(
            SidecarProcess(launch), self.dispatcher
        )
        self.registrations = Registrations(self.dispatcher, isolation)
        self._isolation = isolation
        self.registry_sync = RegistrySync(self.dispatcher, self.registrations)
        self._binary = launch.argv[0]
        client = {"name": "sidecall-python", "version": VERSION}
        self._initialize_reply = self._send(
            "initialize", {"processId": os.getpid(), "clientInfo": client, "capabilities": {}}
        )
        self.connection.send(codec.notification_frame("initialized", {}))
        self.dispatcher.telemetry.subscribe(self.connection)
        stages = hooks.registration()
        self._hooks_reply = self._send("hooks/register", stages) if stages else None

    @property
    def alive(self) -> bool:
        return self.connection.failure is None and self.connection.process.running

    @property
    def id(self) -> str:
        """The sidecar's `sessionId`, which is known after the handshake."""
        return str(self._initialize_reply.result()["sessionId"])

    async def handshake(self, loop: Loop | None) -> None:
        await self.connection.wait(self._initialize_reply, loop, _HANDSHAKE_SECONDS)
        try:
            version = self._initialize_reply.result().get("serverInfo", {}).get("version")
            if version != VERSION:
                raise SidecarError(
                    f"It is version {version}, but the Python package is version {VERSION}. "
                    "Install both from one wheel, or point SIDECALL_BIN at a program that matches."
                )
            if self._hooks_reply is not None:
                await self.connection.answer(self._hooks_reply, loop)
        except SidecallError as error:
            self.connection.close(str(error))
            raise SidecarError(f"{self._binary} did not start. {error}") from None
        for warning in self._isolation.warnings_about_sources():
            self.dispatcher.telemetry.warn_once(warning)

    def check_isolated_call(self, spec: ToolSpec | None, name: str) -> None:
        """Checks a call of an isolated tool, given by `spec` or else by `name`, before it is sent.

        It raises during a worker's import, and warns if the workers have an outdated value.
        """
        if spec is None and (addition := self.registry_sync.served.get(name)):
            spec = addition.spec
        if spec is None or not self._isolation.is_wanted(spec):
            return
        self._isolation.refuse_during_import(spec)
        registration = self.registrations.known(spec)
        if registration is None or registration.stale_values is None:
            return
        if warning := registration.stale_values.warning(name):
            self.dispatcher.telemetry.warn_once(warning)

    def perform(self, call: Call, method: str, params: bytes) -> Awaitable[Any]:
        """Sends a request.

        Log records and spans that precede the answer are emitted before it ends.
        """
        flush = self.dispatcher.telemetry.flush
        return call.perform(self.connection, self.dispatcher.calls, method, params, flush)

    def run_tool(
        self,
        call: Call,
        method: str,
        params: dict[str, Any],
        encode: Callable[[dict[str, Any]], bytes],
        tool: str = "",
        given_span: object = None,
    ) -> Awaitable[Any]:
        """As `perform`, and inside a span if a tracer provider is set."""
        if not self.dispatcher.telemetry.wants_spans:
            return self.perform(call, method, encode(params))
        from sidecall._host import spans

        async def in_span() -> Any:
            with spans.of_call(given_span, tool, params.get("callId")) as span:
                # So that a host tool's spans become its children.
                call.variables = contextvars.copy_context()
                traced = params | {"traceparent": spans.traceparent_of(span)}
                result = await self.perform(call, method, encode(traced))
                span.set_attribute(spans.INVOCATION_ID, result["invocationId"])
                return result

        return in_span()

    def emit_last_records(self) -> None:
        """Emits what the workers logged as they ended. Call this once the sidecar has exited."""
        for message in self.connection.last_notifications():
            if message["method"].startswith("telemetry/"):
                self.dispatcher.on_message(message, b"")
        self.dispatcher.telemetry.flush()

    async def tools(self, params: dict[str, Any], loop: Loop | None) -> list[dict[str, Any]]:
        """The result of `tools/list`, which is kept until the sidecar announces a change."""
        key = codec.encode(params)
        lists = self.dispatcher.lists
        reply = lists.get(key)
        if reply is None:
            reply = lists.setdefault(key, self._send("tools/list", params))
        try:
            tools: list[dict[str, Any]] = (await self.connection.answer(reply, loop))["tools"]
        except SidecallError:
            lists.pop(key, None)
            raise
        finally:
            # What the files logged as they loaded, such as why a tool is missing from the list.
            self.dispatcher.telemetry.flush()
        return tools

    async def describe(self, tools: list[Registration], loop: Loop | None) -> None:
        """Fills in `item` for those of the registrations that lack it."""
        if missing := {each.tool_id: each for each in tools if each.item is None}:
            reply = self._send("tools/list", {"toolIds": list(missing)})
            for item in (await self.connection.answer(reply, loop))["tools"]:
                missing[item["toolId"]].item = item

    def _send(self, method: str, params: Any) -> Reply:
        return self.connection.request(method, codec.encode(params))
