"""The life of one sidecar: the handshake, and the requests that it is sent."""

from __future__ import annotations

import contextvars
import os
from collections.abc import Awaitable, Callable
from typing import Any

from sidecall._errors import SidecallError, SidecarError
from sidecall._host.call import Call
from sidecall._host.follower import Follower
from sidecall._host.hooks import Hooks
from sidecall._host.isolation import Isolation
from sidecall._host.registrations import Registration, Registrations
from sidecall._host.serving import Host
from sidecall._tools.spec import ToolSpec
from sidecall._version import VERSION
from sidecall._wire import codec
from sidecall._wire.process import Launch, Process
from sidecall._wire.transport import Connection, Loop, Reply

_HANDSHAKE_SECONDS = 30


class Session:
    def __init__(self, launch: Launch, owner: object, hooks: Hooks, isolation: Isolation) -> None:
        self.host = Host(owner, hooks)
        self.connection = self.host.connection = Connection(Process(launch), self.host)
        self.registrations = Registrations(self.host, isolation)
        self._isolation = isolation
        self.follower = Follower(self.host, self.registrations)
        self._binary = launch.argv[0]
        client = {"name": "sidecall-python", "version": VERSION}
        self._hello = self._send(
            "initialize", {"processId": os.getpid(), "clientInfo": client, "capabilities": {}}
        )
        self.connection.send(codec.notification_frame("initialized", {}))
        self.host.telemetry.subscribe(self.connection)
        stages = hooks.registration()
        self._hooked = self._send("hooks/register", stages) if stages else None

    @property
    def alive(self) -> bool:
        return self.connection.failure is None and self.connection.process.running

    @property
    def id(self) -> str:
        """Known after the handshake."""
        return str(self._hello.result()["sessionId"])

    async def handshake(self, loop: Loop | None) -> None:
        await self.connection.wait(self._hello, loop, _HANDSHAKE_SECONDS)
        try:
            version = self._hello.result().get("serverInfo", {}).get("version")
            if version != VERSION:
                raise SidecarError(
                    f"It is version {version}, but the Python package is version {VERSION}. "
                    "Install both from one wheel, or point SIDECALL_BIN at a program that matches."
                )
            if self._hooked is not None:
                await self.connection.answer(self._hooked, loop)
        except SidecallError as error:
            self.connection.close(str(error))
            raise SidecarError(f"{self._binary} did not start. {error}") from None
        for warning in self._isolation.warnings_about_sources():
            self.host.telemetry.warn_once(warning)

    def check_shipped(self, spec: ToolSpec | None, name: str) -> None:
        """Before a call, by a spec or else by a name: warns if its workers have a stale value."""
        if spec is None and (entry := self.follower.served.get(name)):
            spec = entry.spec
        if spec is None or not self._isolation.is_wanted(spec):
            return
        self._isolation.refuse_during_import(spec)
        registration = self.registrations.known(spec)
        if registration and registration.watch and (warning := registration.watch.warning(name)):
            self.host.telemetry.warn_once(warning)

    def perform(self, call: Call, method: str, params: bytes) -> Awaitable[Any]:
        """It ends after the records and spans that came before its answer have been passed on."""
        flush = self.host.telemetry.flush
        return call.perform(self.connection, self.host.calls, method, params, flush)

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
        if not self.host.telemetry.wants_spans:
            return self.perform(call, method, encode(params))
        from sidecall._host import spans

        async def in_span() -> Any:
            with spans.of_call(given_span, tool, params.get("callId")) as span:
                call.variables = contextvars.copy_context()  # a host tool's spans go under it
                traced = params | {"traceparent": spans.traceparent_of(span)}
                result = await self.perform(call, method, encode(traced))
                span.set_attribute(spans.INVOCATION_ID, result["invocationId"])
                return result

        return in_span()

    def emit_last_records(self) -> None:
        """Once the sidecar has ended: what its workers logged as they left."""
        for message in self.connection.last_notifications():
            if message["method"].startswith("telemetry/"):
                self.host.on_message(message, b"")
        self.host.telemetry.flush()

    async def tools(self, params: dict[str, Any], loop: Loop | None) -> list[dict[str, Any]]:
        """`tools/list`, asked again only after the list has changed."""
        key = codec.encode(params)
        lists = self.host.lists
        reply = lists.get(key) or lists.setdefault(key, self._send("tools/list", params))
        try:
            tools: list[dict[str, Any]] = (await self.connection.answer(reply, loop))["tools"]
        except SidecallError:
            lists.pop(key, None)
            raise
        return tools

    async def describe(self, tools: list[Registration], loop: Loop | None) -> None:
        """Fill in their `item`."""
        if missing := {each.tool_id: each for each in tools if each.item is None}:
            reply = self._send("tools/list", {"toolIds": list(missing)})
            for item in (await self.connection.answer(reply, loop))["tools"]:
                missing[item["toolId"]].item = item

    def _send(self, method: str, params: Any) -> Reply:
        return self.connection.request(method, codec.encode(params))
