"""Which specs one sidecar knows, and under which ids. The sidecar decides who gets a name."""

from __future__ import annotations

import functools
import threading
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sidecall._errors import LimitExceededError, SidecallError, ToolDefinitionError
from sidecall._host.isolation import Isolation
from sidecall._host.serving import Host
from sidecall._tools.spec import ToolSpec
from sidecall._wire import codec
from sidecall._wire.transport import Loop, Reply

if TYPE_CHECKING:
    from sidecall._shipping.watch import Watch


class _Batch:
    """One `tools/register`. No name is in it twice, because the answer goes by name."""

    def __init__(self, reply: Reply) -> None:
        self.reply = reply

    @functools.cached_property
    def registered(self) -> dict[str, dict[str, Any]]:
        return {each["name"]: each for each in self.reply.result()["registered"]}

    def reason(self, name: str) -> str:
        skipped = self.reply.result()["skipped"]
        return next(str(each["reason"]) for each in skipped if each["name"] == name)


class Registration:
    """A spec as one sidecar knows it. An unlisted tool is unregistered once nothing holds this."""

    batch: _Batch
    tool_id: str | None = None
    #: Whether its name reaches it.
    is_listed = False
    #: Its entry in `tools/list`, once that has been asked for.
    item: dict[str, Any] | None = None
    #: For an isolated tool, the variables whose values were shipped with it.
    watch: Watch | None = None

    def __init__(self, spec: ToolSpec) -> None:
        self.declaration = spec._declaration()
        #: Of equal specs, the one whose life this shares.
        self.spec = weakref.ref(spec)


Submitted = dict[ToolSpec, Registration]


class Registrations:
    def __init__(self, host: Host, isolation: Isolation) -> None:
        self._host = host
        self._isolation = isolation
        self.lock = threading.RLock()
        self._known: weakref.WeakKeyDictionary[ToolSpec, Registration] = weakref.WeakKeyDictionary()
        self._dropped: list[str] = []

    def known(self, spec: ToolSpec) -> Registration | None:
        registration = self._known.get(spec)
        return registration if registration and registration.tool_id else None

    async def register(self, specs: Sequence[ToolSpec], loop: Loop | None) -> list[Registration]:
        """Make the sidecar know each spec: listed if its name is free, else by its id alone."""
        held = self.submit(specs)
        await self.wait(held, loop)
        self.confirm(held)
        return [held[spec] for spec in specs]

    def submit(self, specs: Sequence[ToolSpec], *, replace: bool = False) -> Submitted:
        """Sends those that have not been sent. With `replace`, they take their names over."""
        held = {spec: found for spec in specs if (found := self._known.get(spec))}
        while missing := {spec.name: spec for spec in reversed(specs) if spec not in held}:
            fresh = self._declare([spec for spec in specs if missing.get(spec.name) is spec])
            with self.lock:
                if not any(spec in self._known for spec in fresh):  # else another caller was first
                    self._send_batch(fresh, "replace" if replace else "unlistedIfTaken")
                held |= {spec: found for spec in specs if (found := self._known.get(spec))}
        return held

    async def wait(self, submitted: Submitted, loop: Loop | None) -> None:
        for registration in submitted.values():
            await self._host.connection.wait(registration.batch.reply, loop)

    def confirm(self, submitted: Submitted) -> None:
        """Reads the answers, which have come. Raises the first refusal, and forgets the refused."""
        failures = []
        with self.lock:
            for spec, registration in submitted.items():
                try:
                    if registration.tool_id is None:  # else another caller was first
                        self._accept(spec, registration)
                except SidecallError as error:
                    failures.append(error)
                    if self._known.get(spec) is registration:
                        del self._known[spec]
                if self._host.unconfirmed.get(spec.name) is registration.spec():
                    self._host.unconfirmed.pop(spec.name, None)
        if failures:
            raise self._explained(failures[0], list(submitted))

    def forget(self, spec: ToolSpec) -> str | None:
        """Its next use registers it afresh. Gives its id if it is listed, for `unregister`."""
        registration = self._known.pop(spec, None)
        return registration.tool_id if registration and registration.is_listed else None

    def forget_if_unlisted(self, spec: ToolSpec) -> None:
        if (registration := self.known(spec)) and not registration.is_listed:
            self.forget(spec)

    def unregister(self, tool_ids: list[str]) -> None:
        if tool_ids:
            self._send("tools/unregister", {"toolIds": tool_ids})
            self._host.lists.clear()

    def unregister_dropped(self) -> None:
        if self._dropped:
            with self.lock:
                dropped = [self._dropped.pop() for _ in range(len(self._dropped))]
                self._send("tools/unregister", {"toolIds": dropped})

    def _declare(self, specs: Sequence[ToolSpec]) -> Submitted:
        fresh = {spec: Registration(spec) for spec in specs}
        pools: dict[object, list[ToolSpec]] = {}
        for spec, registration in fresh.items():
            if self._isolation.ships(spec):
                pools.setdefault((spec.workers, spec.sandbox, spec._service), []).append(spec)
            else:
                registration.declaration.pop("workers", None)
                registration.declaration.pop("service", None)
                if self._isolation.is_wanted(spec):  # an import in a worker only describes it
                    registration.declaration.pop("sandbox", None)
                registration.declaration["cancellable"] = spec.is_async
        for first, *others in pools.values():
            from sidecall._shipping.packing import pack

            sandbox = first.sandbox or self._isolation.default_sandbox
            shipment = pack(
                first,
                *others,
                pool_defaults=self._isolation.pool_defaults,
                sandbox=sandbox,
                withheld=self._isolation.withheld_texts(),
            )
            fresh[first].declaration["pickle"] = shipment.text
            for spec in others:
                fresh[spec].declaration["pickledWith"] = first.name
            for spec in (first, *others):
                fresh[spec].watch = shipment.watch
                if sandbox is not None:
                    fresh[spec].declaration["importPath"] = shipment.import_path
            for warning in shipment.warnings:
                self._host.telemetry.warn_once(warning)
        return fresh

    def _send_batch(self, fresh: Submitted, naming: str) -> None:
        self.unregister_dropped()
        for spec in fresh:
            if naming == "replace" or spec.name not in self._host.unconfirmed:
                self._host.unconfirmed[spec.name] = spec
        tools = [each.declaration for each in fresh.values()]
        batch = _Batch(self._send("tools/register", {"tools": tools, naming: True}))
        for registration in fresh.values():
            registration.batch, registration.declaration = batch, {}
        self._known.update(fresh)

    def _accept(self, spec: ToolSpec, registration: Registration) -> None:
        answer = registration.batch.registered.get(spec.name)
        if answer is None:
            reason = registration.batch.reason(spec.name)
            raise ToolDefinitionError(f"Tool '{spec.name}' is refused: {reason}")
        tool_id = answer["toolId"]
        self._host.specs[tool_id] = registration.spec() or spec
        registration.is_listed = not answer.get("nameTaken")
        registration.tool_id = tool_id
        if registration.is_listed:
            self._host.lists.clear()
        else:
            weakref.finalize(registration, self._dropped.append, tool_id).atexit = False

    def _explained(self, error: SidecallError, specs: Sequence[ToolSpec]) -> SidecallError:
        isolated = list(filter(self._isolation.ships, specs))
        if isolated and isinstance(error, LimitExceededError) and error.limit == "frame_bytes":
            from sidecall._shipping.blame import too_large

            return ToolDefinitionError(too_large(isolated, error.max or 0), error.data)
        return error

    def _send(self, method: str, params: Any) -> Reply:
        return self._host.connection.request(method, codec.encode(params))
