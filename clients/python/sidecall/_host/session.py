"""The life of one sidecar: the handshake, and which specs it knows under which ids."""

from __future__ import annotations

import functools
import os
import threading
import weakref
from collections.abc import Awaitable, Sequence
from typing import Any

from sidecall._errors import SidecallError, SidecarError, ToolDefinitionError
from sidecall._host.call import Call
from sidecall._host.hooks import Hooks
from sidecall._host.serving import Host
from sidecall._shipping import pack
from sidecall._tools.spec import ToolSpec
from sidecall._version import VERSION
from sidecall._wire import codec
from sidecall._wire.process import Process
from sidecall._wire.transport import Connection, Loop, Reply

_HANDSHAKE_SECONDS = 30


class _Batch:
    """One `tools/register`. No name is in it twice, because the answer goes by name."""

    def __init__(self, reply: Reply, listed: bool) -> None:
        self.reply = reply
        self.listed = listed

    @functools.cached_property
    def ids(self) -> dict[str, str]:
        return {each["name"]: each["toolId"] for each in self.reply.result()["registered"]}

    def reason(self, name: str) -> str:
        skipped = self.reply.result()["skipped"]
        return next(str(each["reason"]) for each in skipped if each["name"] == name)


class Registration:
    """A spec as one sidecar knows it. An unlisted tool is unregistered once nothing holds this."""

    batch: _Batch
    tool_id: str | None = None
    #: Its entry in `tools/list`, once that has been asked for.
    item: dict[str, Any] | None = None

    def __init__(self, declaration: dict[str, Any]) -> None:
        self.declaration = declaration


class Session:
    def __init__(
        self, argv: Sequence[str], folder: str, owner: object, hooks: Hooks, isolate: bool
    ) -> None:
        self.host = Host(owner, hooks)
        self.connection = self.host.connection = Connection(Process(argv, folder), self.host)
        #: How many of the executor's specs are registered; None before the handshake has ended.
        self.served: int | None = None
        self._binary = argv[0]
        self._isolate = isolate
        self._registering = threading.RLock()
        self._known: weakref.WeakKeyDictionary[ToolSpec, Registration] = weakref.WeakKeyDictionary()
        self._dropped: list[str] = []
        client = {"name": "sidecall-python", "version": VERSION}
        self._hello = self._send(
            "initialize", {"processId": os.getpid(), "clientInfo": client, "capabilities": {}}
        )
        self.connection.send(codec.notification_frame("initialized", {}))
        stages = hooks.registration()
        self._hooked = self._send("hooks/register", stages) if stages else None

    @property
    def alive(self) -> bool:
        return self.connection.failure is None and self.connection.process.running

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

    def perform(self, call: Call, method: str, params: bytes) -> Awaitable[Any]:
        return call.perform(self.connection, self.host.calls, method, params)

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

    def known(self, spec: ToolSpec) -> Registration | None:
        registration = self._known.get(spec)
        return registration if registration and registration.tool_id else None

    async def register(self, specs: Sequence[ToolSpec], loop: Loop | None) -> list[Registration]:
        """Make the sidecar know each spec: listed if its name is free, else by its id alone."""
        # Declared outside the lock, as pickling runs users' code.
        held = {spec: self._known.get(spec) or Registration(self._declare(spec)) for spec in specs}
        with self._registering:
            held = {spec: self._known.get(spec, each) for spec, each in held.items()}
            fresh = {spec: each for spec, each in held.items() if not hasattr(each, "batch")}
            for listed in (True, False):
                self._submit(
                    [each for spec, each in fresh.items() if self._claims_name(spec) is listed],
                    listed,
                )
            self._known.update(fresh)
        for spec, registration in held.items():
            await self._settle(spec, registration, loop)
        return [held[spec] for spec in specs]

    def _declare(self, spec: ToolSpec) -> dict[str, Any]:
        if self._isolate if spec.isolate is None else spec.isolate:
            return spec._declaration() | {"pickle": pack(spec)}
        return spec._declaration() | {"cancellable": spec.is_async}

    def _claims_name(self, spec: ToolSpec) -> bool:
        return self.host.listed.setdefault(spec.name, spec) is spec

    def _submit(self, registrations: list[Registration], listed: bool) -> None:
        if registrations and self._dropped:
            dropped = [self._dropped.pop() for _ in range(len(self._dropped))]
            self._send("tools/unregister", {"toolIds": dropped})
        while registrations:
            unique = {each.declaration["name"]: each for each in registrations}
            tools = [each.declaration for each in unique.values()]
            batch = _Batch(self._send("tools/register", {"tools": tools, "listed": listed}), listed)
            for each in unique.values():
                each.batch = batch
            registrations = [r for r in registrations if unique[r.declaration["name"]] is not r]
            if listed:
                self.host.lists.clear()

    async def _settle(self, spec: ToolSpec, registration: Registration, loop: Loop | None) -> None:
        while registration.tool_id is None:
            batch = registration.batch
            try:
                await self.connection.answer(batch.reply, loop)
            except SidecallError:
                self._forget(batch)
                raise
            with self._registering:
                if batch is not registration.batch or registration.tool_id is not None:
                    continue  # another caller got here first
                if tool_id := batch.ids.get(spec.name):
                    registration.tool_id, registration.declaration = tool_id, {}
                    if not batch.listed:
                        weakref.finalize(registration, self._dropped.append, tool_id).atexit = False
                elif batch.listed:  # its name may be taken by a tool from elsewhere
                    self._submit([registration], listed=False)
                else:
                    reason = batch.reason(spec.name)
                    self._release_name(spec)
                    raise ToolDefinitionError(f"Tool '{spec.name}' is refused: {reason}")

    def _forget(self, batch: _Batch) -> None:
        """The whole request failed, perhaps over one tool. The others may be sent again."""
        with self._registering:
            for spec in [spec for spec, each in list(self._known.items()) if each.batch is batch]:
                del self._known[spec]
                self._release_name(spec)

    def _release_name(self, spec: ToolSpec) -> None:
        if self.host.listed.get(spec.name) == spec:
            del self.host.listed[spec.name]

    def _send(self, method: str, params: Any) -> Reply:
        return self.connection.request(method, codec.encode(params))
