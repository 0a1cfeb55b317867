"""Keeping one sidecar's tools in step with a registry.

One update is under way at a time. All its requests are sent at once, and whichever caller first
sees their answers finishes it. So a caller whose loop is blocked holds up no other.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from sidecall._errors import SidecallError, ToolDefinitionError
from sidecall._host.dispatcher import Dispatcher
from sidecall._host.registrations import Registration, Registrations
from sidecall._host.telemetry import log
from sidecall._tools.registry import Addition, Registry
from sidecall._tools.spec import ToolSpec
from sidecall._wire.loops import Loop


class _GroupKey(NamedTuple):
    """Tools with the same key are registered in one request."""

    #: Whether the executor must not start without these tools.
    is_required: bool
    #: Whether they take over names that the sidecar has listed.
    replaces: bool
    #: The serial of a tool that is registered alone, and otherwise 0.
    lone_serial: int


@dataclass
class _Group:
    """Tools that are registered together. They share one pickle, so one error can fail them all."""

    additions: list[Addition]
    is_required: bool
    submitted: dict[ToolSpec, Registration] = field(default_factory=dict)
    error: SidecallError | None = None


@dataclass
class _Update:
    version: int
    groups: list[_Group]
    #: The tools that the update removes or replaces.
    retired: list[ToolSpec]


class RegistrySync:
    def __init__(self, dispatcher: Dispatcher, registrations: Registrations) -> None:
        #: The version of the registry that the sidecar has, or -1 before the first update.
        self.version = -1
        self.served: dict[str, Addition] = {}
        self._dispatcher = dispatcher
        self._registrations = registrations
        self._update: _Update | None = None
        #: The serials of the tools whose group was refused. Each is tried alone, to find the bad
        #: one.
        self._to_retry_alone: set[int] = set()

    async def follow(
        self, registry: Registry, last_required_serial: int, loop: Loop | None
    ) -> None:
        """Registers and unregisters tools until the sidecar has the registry's present version.

        A tool that is refused raises if its serial is at most `last_required_serial`, and is logged
        otherwise.
        """
        wanted = registry._version
        while self.version < wanted:
            with self._registrations.lock:
                if self._update is None:
                    self._update = self._begin(registry, last_required_serial)
                update = self._update
            for group in update.groups:
                await self._registrations.wait(group.submitted, loop)
            with self._registrations.lock:
                if self._update is update:
                    self._update = None
                    self._finish(update)

    def adopt(self, registry: Registry, spec: ToolSpec) -> None:
        """Adds to the registry a tool that the sidecar has listed because it was called."""
        with self._registrations.lock:
            holder = registry._put_if_free(spec)
            addition = registry._additions.get(spec.name)
            if holder is spec and addition is not None:
                self.served.setdefault(spec.name, addition)

    def _begin(self, registry: Registry, last_required_serial: int) -> _Update:
        version = registry._version
        wanted = registry._additions.copy()
        retired = [each.spec for name, each in self.served.items() if wanted.get(name) is not each]
        retired_ids: dict[str, str] = {}
        for spec in retired:
            del self.served[spec.name]
            if tool_id := self._registrations.forget(spec):
                retired_ids[spec.name] = tool_id
        members: dict[_GroupKey, list[Addition]] = {}
        for name, addition in wanted.items():
            if name in self.served:
                continue
            self._registrations.forget_if_unlisted(addition.spec)  # it may get its name now
            key = _GroupKey(
                is_required=addition.serial <= last_required_serial,
                replaces=name in retired_ids,
                lone_serial=addition.serial if addition.serial in self._to_retry_alone else 0,
            )
            members.setdefault(key, []).append(addition)
        groups = [self._submit(key, additions) for key, additions in members.items()]
        self._registrations.unregister(list(retired_ids.values()))
        return _Update(version, groups, retired)

    def _submit(self, key: _GroupKey, additions: list[Addition]) -> _Group:
        group = _Group(additions, key.is_required)
        specs = [each.spec for each in additions]
        try:
            group.submitted = self._registrations.submit(specs, replace=key.replaces)
        except SidecallError as error:
            group.error = error
        return group

    def _finish(self, update: _Update) -> None:
        for call in list(self._dispatcher.calls.values()):
            call.retired = [*call.retired, *update.retired]
        for group in update.groups:
            try:
                self._registrations.confirm(group.submitted)
            except SidecallError as error:
                group.error = error
        is_complete = True
        for group in update.groups:
            failure = group.error
            if failure and (group.is_required or not isinstance(failure, ToolDefinitionError)):
                raise failure
            if failure and len(group.additions) > 1:
                self._to_retry_alone.update(each.serial for each in group.additions)
                is_complete = False
            else:
                self._mark_served(group)
        if is_complete:
            self.version = update.version
            self._to_retry_alone.clear()

    def _mark_served(self, group: _Group) -> None:
        """A tool that was refused is marked too, so that it is not sent again."""
        if group.error:
            log.error("%s", group.error)
        for addition in group.additions:
            spec = addition.spec
            self.served[spec.name] = addition
            if (known := self._registrations.known(spec)) and not known.is_listed:
                log.warning("The name '%s' reaches another tool, loaded first.", spec.name)
