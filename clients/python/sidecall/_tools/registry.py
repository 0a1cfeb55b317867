"""A collection of tools by name."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, NoReturn, overload

from sidecall._errors import ToolDefinitionError, UnknownToolError
from sidecall._tools.spec import ToolGroup, ToolSpec, as_spec, each_tool

_serials = itertools.count(1)


class Entry(NamedTuple):
    """One addition of a tool. Replacing a tool with itself makes another, which ships it again."""

    spec: ToolSpec
    serial: int


class Registry:
    """Holds callables, AutoGen tools, services and specs, and yields a `ToolSpec` for each tool."""

    def __init__(self, tools: Iterable[Any] = ()) -> None:
        self._entries: dict[str, Entry] = {}
        #: Rises with each change to `_entries`.
        self._version = 0
        # What an executor's sidecar serves from elsewhere.
        self._remote: dict[str, ToolSpec] = {}
        self._remote_source: object = None
        for each in each_tool(tools):
            self.add(each)

    @overload
    def add(self, tool: ToolGroup, *, replace: bool = False) -> ToolGroup: ...  # type: ignore[overload-overlap]
    @overload
    def add(self, tool: object, *, replace: bool = False) -> ToolSpec: ...
    def add(self, tool: object, *, replace: bool = False) -> ToolSpec | ToolGroup:
        """Add a tool or a service. Adding the same one again does nothing.

        Another under its name is refused, unless `replace` is true. An isolated tool is then
        shipped again, with the values that its variables have now.
        """
        specs = [as_spec(each) for each in each_tool([tool])]
        for spec in specs:
            _ = spec.schema  # a bad signature fails here, where the traceback leads to its author
            if not replace and self._entries.get(spec.name, Entry(spec, 0)).spec != spec:
                _refuse_duplicate(spec)
        for spec in specs:
            if replace:
                self._put(spec)
            elif self._put_if_free(spec) != spec:
                _refuse_duplicate(spec)
        return tool if isinstance(tool, ToolGroup) else self._entries[specs[0].name].spec

    def remove(self, name: str) -> None:
        """Take a tool out. Its calls that are in flight go on."""
        if self._entries.pop(name, None) is None:
            raise ToolDefinitionError(
                f"Tool '{self[name].name}' comes from the executor's modules or its config, "
                "so it can only be removed there."
            )
        self._version = next(_serials)

    def __getitem__(self, name: str) -> ToolSpec:
        if spec := self._remote.get(name):
            return spec
        if entry := self._entries.get(name):
            return entry.spec
        import difflib

        close = difflib.get_close_matches(name, list(self._all()))
        advice = f" Did you mean '{close[0]}'?" if close else ""
        raise _MissingTool(f"No tool is named '{name}'.{advice}", {"suggestions": close})

    def __contains__(self, name: object) -> bool:
        return name in self._entries or name in self._remote

    def __iter__(self) -> Iterator[ToolSpec]:
        return iter(self._all().values())

    def __len__(self) -> int:
        return len(self._all())

    def __repr__(self) -> str:
        return f"<Registry of {', '.join(self._all()) or 'no tools'}>"

    def _all(self) -> dict[str, ToolSpec]:
        return {name: entry.spec for name, entry in self._entries.copy().items()} | self._remote

    def _put(self, spec: ToolSpec) -> None:
        self._entries[spec.name] = Entry(spec, next(_serials))
        self._version = next(_serials)

    def _put_if_free(self, spec: ToolSpec) -> ToolSpec:
        """Gives the tool that has the name afterwards."""
        entry = Entry(spec, next(_serials))
        kept = self._entries.setdefault(spec.name, entry)
        if kept is entry:
            self._version = next(_serials)
        return kept.spec


def _refuse_duplicate(spec: ToolSpec) -> NoReturn:
    raise ToolDefinitionError(
        f"Another tool is already named '{spec.name}'. Rename one with tool(fn, name=...), "
        "or replace the first with add(fn, replace=True)."
    )


class _MissingTool(UnknownToolError, KeyError):
    __str__ = Exception.__str__  # KeyError would put the text in quotes
