"""Keeping one sidecar's tools in step with a registry.

One change is under way at a time. It is sent in one go, and whichever caller is first to see its
answers finishes it, so a caller whose loop is blocked holds up nobody.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from sidecall._errors import SidecallError, ToolDefinitionError
from sidecall._host.registrations import Registration, Registrations
from sidecall._host.serving import Host
from sidecall._host.telemetry import log
from sidecall._tools.registry import Entry, Registry
from sidecall._tools.spec import ToolSpec
from sidecall._wire.transport import Loop


@dataclass
class _Group:
    """Entries that are registered together, and so share one pickle and its fate."""

    entries: list[Entry]
    is_required: bool
    submitted: dict[ToolSpec, Registration] = field(default_factory=dict)
    error: SidecallError | None = None


@dataclass
class _Change:
    version: int
    groups: list[_Group]
    #: The tools that it removes or replaces.
    retired: list[ToolSpec]


class Follower:
    def __init__(self, host: Host, registrations: Registrations) -> None:
        #: The version of the registry that is served.
        self.version = -1
        self.served: dict[str, Entry] = {}
        self._host = host
        self._registrations = registrations
        self._change: _Change | None = None
        #: The serials of the entries whose group was refused. Each is tried again alone.
        self._suspects: set[int] = set()

    async def follow(self, registry: Registry, last_required: int, loop: Loop | None) -> None:
        """If an entry up to the serial `last_required` is refused, this raises."""
        wanted = registry._version
        while self.version < wanted:
            with self._registrations.lock:
                change = self._change = self._change or self._begin(registry, last_required)
            for group in change.groups:
                await self._registrations.wait(group.submitted, loop)
            with self._registrations.lock:
                if self._change is change:
                    self._change = None
                    self._finish(change)

    def adopt(self, registry: Registry, spec: ToolSpec) -> None:
        """For a tool that was called before it was added, and has been given its name."""
        with self._registrations.lock:
            if registry._put_if_free(spec) is spec and (entry := registry._entries.get(spec.name)):
                self.served.setdefault(spec.name, entry)

    def _begin(self, registry: Registry, last_required: int) -> _Change:
        version, entries = registry._version, registry._entries.copy()
        retired = [each.spec for name, each in self.served.items() if entries.get(name) is not each]
        ids = {spec.name: self._registrations.forget(spec) for spec in retired}
        for spec in retired:
            del self.served[spec.name]
        groups: dict[tuple[bool, bool, int], list[Entry]] = {}
        for name, entry in entries.items():
            if name not in self.served:
                self._registrations.forget_if_unlisted(entry.spec)  # it may get the name now
                alone = entry.serial if entry.serial in self._suspects else 0
                key = entry.serial <= last_required, bool(ids.get(name)), alone
                groups.setdefault(key, []).append(entry)
        change = _Change(version, [], retired)
        for (is_required, replace, _), members in groups.items():
            change.groups.append(group := _Group(members, is_required))
            try:
                specs = [each.spec for each in members]
                group.submitted = self._registrations.submit(specs, replace=replace)
            except SidecallError as error:
                group.error = error
        self._registrations.unregister([each for each in ids.values() if each])
        return change

    def _finish(self, change: _Change) -> None:
        for call in list(self._host.calls.values()):
            call.retired = [*call.retired, *change.retired]
        for group in change.groups:
            try:
                self._registrations.confirm(group.submitted)
            except SidecallError as error:
                group.error = error
        to_retry = [group for group in change.groups if not self._accept(group)]
        if not to_retry:
            self.version = change.version
            self._suspects.clear()

    def _accept(self, group: _Group) -> bool:
        """False if its entries must be tried again."""
        if group.error and (group.is_required or not isinstance(group.error, ToolDefinitionError)):
            raise group.error
        if group.error and len(group.entries) > 1:
            self._suspects.update(each.serial for each in group.entries)
            return False
        if group.error:
            log.error("%s", group.error)
        for entry in group.entries:
            self.served[entry.spec.name] = entry
            if (known := self._registrations.known(entry.spec)) and not known.is_listed:
                log.warning("The name '%s' reaches another tool, loaded first.", entry.spec.name)
        return True
