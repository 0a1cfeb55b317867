"""Which specs one sidecar knows, and under which ids. The sidecar decides who gets a name."""

from __future__ import annotations

import functools
import threading
import weakref
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from sidecall._errors import LimitExceededError, SidecallError, ToolDefinitionError
from sidecall._host.dispatcher import Dispatcher
from sidecall._host.isolation import Isolation
from sidecall._tools.spec import ToolSpec
from sidecall._wire import codec
from sidecall._wire.loops import Loop
from sidecall._wire.transport import Reply

if TYPE_CHECKING:
    from sidecall._shipping.stale_values import StaleValueDetector


class _Batch:
    """One `tools/register` request. No name is in it twice, because the answer goes by name."""

    def __init__(self, reply: Reply) -> None:
        self.reply = reply

    @functools.cached_property
    def registered(self) -> dict[str, dict[str, Any]]:
        return {each["name"]: each for each in self.reply.result()["registered"]}

    def reason(self, name: str) -> str:
        skipped = self.reply.result()["skipped"]
        return next(str(each["reason"]) for each in skipped if each["name"] == name)


class Registration:
    """A spec as one sidecar knows it.

    An unlisted tool is unregistered when its `Registration` is collected.
    """

    batch: _Batch
    tool_id: str | None = None
    #: Whether a call by the tool's name reaches it. If not, only its id does.
    is_listed = False
    #: The tool's item in `tools/list`, once that has been asked for.
    item: dict[str, Any] | None = None
    #: For an isolated tool: notices changes to the variables that were shipped with it.
    stale_values: StaleValueDetector | None = None

    def __init__(self, spec: ToolSpec) -> None:
        self.declaration = spec._declaration()
        #: Equal specs share a registration, which is dropped when this first one is collected.
        self.spec = weakref.ref(spec)


#: Registrations that have been sent, and whose answers may not have been read yet.
Submitted = dict[ToolSpec, Registration]


class Registrations:
    """Registers tools in three steps: `submit`, `wait` and `confirm`."""

    def __init__(self, dispatcher: Dispatcher, isolation: Isolation) -> None:
        self._dispatcher = dispatcher
        self._isolation = isolation
        self.lock = threading.RLock()
        self._known: weakref.WeakKeyDictionary[ToolSpec, Registration] = weakref.WeakKeyDictionary()
        #: The ids of the unlisted tools that have been collected, and are yet to be unregistered.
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
        """Sends the specs that have not been sent. With `replace`, they take over their names."""
        held = self._sent(specs)
        while unsent := _first_of_each_name(spec for spec in specs if spec not in held):
            fresh = self._declare(unsent)  # pickling is slow, so it is done outside the lock
            with self.lock:
                if not self._sent(unsent):  # otherwise another caller has been quicker
                    self._send_batch(fresh, replace=replace)
                held |= self._sent(specs)
        return held

    def _sent(self, specs: Sequence[ToolSpec]) -> Submitted:
        return {spec: found for spec in specs if (found := self._known.get(spec))}

    async def wait(self, submitted: Submitted, loop: Loop | None) -> None:
        for registration in submitted.values():
            await self._dispatcher.connection.wait(registration.batch.reply, loop)

    def confirm(self, submitted: Submitted) -> None:
        """Reads the answers, after `wait`.

        It forgets each refused tool, and raises the first error.
        """
        failures = []
        with self.lock:
            for spec, registration in submitted.items():
                try:
                    if registration.tool_id is None:  # otherwise another caller has confirmed it
                        self._accept(spec, registration)
                except SidecallError as error:
                    failures.append(error)
                    if self._known.get(spec) is registration:
                        del self._known[spec]
                if self._dispatcher.unconfirmed.get(spec.name) is registration.spec():
                    self._dispatcher.unconfirmed.pop(spec.name, None)
        if failures:
            raise self._explained(failures[0], list(submitted))

    def forget(self, spec: ToolSpec) -> str | None:
        """Makes the spec's next use register it again.

        For a listed tool this gives its id, which the caller must pass to `unregister`.
        """
        registration = self._known.pop(spec, None)
        return registration.tool_id if registration and registration.is_listed else None

    def forget_if_unlisted(self, spec: ToolSpec) -> None:
        if (registration := self.known(spec)) and not registration.is_listed:
            self.forget(spec)

    def unregister(self, tool_ids: list[str]) -> None:
        if tool_ids:
            self._send("tools/unregister", {"toolIds": tool_ids})
            self._dispatcher.lists.clear()

    def unregister_dropped(self) -> None:
        if self._dropped:
            with self.lock:
                dropped = [self._dropped.pop() for _ in range(len(self._dropped))]
                self._send("tools/unregister", {"toolIds": dropped})

    def _declare(self, specs: Sequence[ToolSpec]) -> Submitted:
        fresh = {spec: Registration(spec) for spec in specs}
        pools: dict[object, Submitted] = {}
        for spec, registration in fresh.items():
            if self._isolation.ships(spec):
                pool = pools.setdefault((spec.workers, spec.sandbox, spec._service), {})
                pool[spec] = registration
            else:
                self._declare_as_host_tool(spec, registration.declaration)
        for pool in pools.values():
            self._add_pickle(pool)
        return fresh

    def _declare_as_host_tool(self, spec: ToolSpec, declaration: dict[str, Any]) -> None:
        declaration.pop("workers", None)
        declaration.pop("service", None)
        if self._isolation.is_wanted(spec):  # a worker is importing, and may only describe the tool
            declaration.pop("sandbox", None)
        declaration["cancellable"] = spec.is_async

    def _add_pickle(self, pool: Submitted) -> None:
        """The tools of one pool share a pickle, which the declaration of the first one carries."""
        from sidecall._shipping.packing import pack

        first = next(iter(pool))
        sandbox = first.sandbox or self._isolation.default_sandbox
        shipment = pack(
            *pool,
            pool_defaults=self._isolation.pool_defaults,
            sandbox=sandbox,
            withheld=self._isolation.withheld_texts(),
        )
        for spec, registration in pool.items():
            registration.stale_values = shipment.stale_values
            if spec is first:
                registration.declaration["pickle"] = shipment.text
            else:
                registration.declaration["pickledWith"] = first.name
            if sandbox is not None:
                registration.declaration["importPath"] = shipment.import_path
        for warning in shipment.warnings:
            self._dispatcher.telemetry.warn_once(warning)

    def _send_batch(self, fresh: Submitted, *, replace: bool) -> None:
        self.unregister_dropped()
        for spec in fresh:
            if replace or spec.name not in self._dispatcher.unconfirmed:
                self._dispatcher.unconfirmed[spec.name] = spec
        tools = [each.declaration for each in fresh.values()]
        naming = "replace" if replace else "unlistedIfTaken"
        batch = _Batch(self._send("tools/register", {"tools": tools, naming: True}))
        for registration in fresh.values():
            registration.batch = batch
            registration.declaration = {}  # it may hold a large pickle
        self._known.update(fresh)

    def _accept(self, spec: ToolSpec, registration: Registration) -> None:
        answer = registration.batch.registered.get(spec.name)
        if answer is None:
            reason = registration.batch.reason(spec.name)
            raise ToolDefinitionError(f"Tool '{spec.name}' is refused: {reason}")
        tool_id = answer["toolId"]
        self._dispatcher.specs[tool_id] = registration.spec() or spec
        registration.is_listed = not answer.get("nameTaken")
        registration.tool_id = tool_id
        if registration.is_listed:
            self._dispatcher.lists.clear()
        else:
            weakref.finalize(registration, self._dropped.append, tool_id).atexit = False

    def _explained(self, error: SidecallError, specs: Sequence[ToolSpec]) -> SidecallError:
        """For a request that was too large, an error that names the variable which made it so."""
        isolated = list(filter(self._isolation.ships, specs))
        if isolated and isinstance(error, LimitExceededError) and error.limit == "frame_bytes":
            from sidecall._shipping.diagnosis import too_large

            return ToolDefinitionError(too_large(isolated, error.max or 0), error.data)
        return error

    def _send(self, method: str, params: Any) -> Reply:
        return self._dispatcher.connection.request(method, codec.encode(params))


def _first_of_each_name(specs: Iterable[ToolSpec]) -> list[ToolSpec]:
    by_name: dict[str, ToolSpec] = {}
    for spec in specs:
        by_name.setdefault(spec.name, spec)
    return list(by_name.values())
