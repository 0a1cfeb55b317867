"""A collection of tools by name."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, NoReturn, overload

from sidecall._errors import ToolDefinitionError, UnknownToolError
from sidecall._tools.spec import ToolGroup, ToolSpec, as_spec, each_tool

_serials = itertools.count(1)


class Addition(NamedTuple):
    """A tool as it was added.

    Replacing a tool with itself gives a new serial, and ships it again.
    """

    spec: ToolSpec
    serial: int


class Registry:
    """A collection of tools by name, for an `Executor` or a bridge.

    It takes functions and other callables, specs, services and other frameworks' tools. Iterating
    gives a `ToolSpec` for each tool, and `registry["name"]` gives one. An executor follows later
    changes to its registry.
    """

    def __init__(self, tools: Iterable[Any] = ()) -> None:
        self._additions: dict[str, Addition] = {}
        #: Rises with each change to `_additions`.
        self._version = 0
        # In an executor's registry: the tools of its files and servers, and the list that they are
        # from.
        self._remote: dict[str, ToolSpec] = {}
        self._remote_source: object = None
        for each in each_tool(tools):
            self.add(each)

    @overload
    def add(self, tool: ToolGroup, *, replace: bool = False) -> ToolGroup: ...  # type: ignore[overload-overlap]
    @overload
    def add(self, tool: object, *, replace: bool = False) -> ToolSpec: ...
    def add(self, tool: object, *, replace: bool = False) -> ToolSpec | ToolGroup:
        """Add a tool or a service, and return its spec or the service.

        Adding the same tool again does nothing. A different tool under a name that is taken raises
        `ToolDefinitionError`, unless `replace` is true. Replacing an isolated tool, even with
        itself, ships it again with the values that its variables have now.
        """
        specs = [as_spec(each) for each in each_tool([tool])]
        for spec in specs:
            _ = spec.schema  # a bad signature fails here, where the traceback leads to its author
            holder = self._additions.get(spec.name)
            if not replace and holder is not None and holder.spec != spec:
                _refuse_duplicate(spec)
        for spec in specs:
            if replace:
                self._put(spec)
            elif self._put_if_free(spec) != spec:
                _refuse_duplicate(spec)
        return tool if isinstance(tool, ToolGroup) else self._additions[specs[0].name].spec

    def remove(self, name: str) -> None:
        """Remove the tool with this name. Its calls that are in flight are not affected."""
        if self._additions.pop(name, None) is None:
            raise ToolDefinitionError(
                f"Tool '{self[name].name}' comes from the executor's modules or its config, "
                "so it can only be removed there."
            )
        self._version = next(_serials)

    def __getitem__(self, name: str) -> ToolSpec:
        if spec := self._remote.get(name):
            return spec
        if addition := self._additions.get(name):
            return addition.spec
        import difflib

        close = difflib.get_close_matches(name, list(self._all()))
        advice = f" Did you mean '{close[0]}'?" if close else ""
        raise _MissingTool(f"No tool is named '{name}'.{advice}", {"suggestions": close})

    def __contains__(self, name: object) -> bool:
        return name in self._additions or name in self._remote

    def __iter__(self) -> Iterator[ToolSpec]:
        return iter(self._all().values())

    def __len__(self) -> int:
        return len(self._all())

    def __repr__(self) -> str:
        return f"<Registry of {', '.join(self._all()) or 'no tools'}>"

    def _all(self) -> dict[str, ToolSpec]:
        return {
            name: addition.spec for name, addition in self._additions.copy().items()
        } | self._remote

    def _put(self, spec: ToolSpec) -> None:
        self._additions[spec.name] = Addition(spec, next(_serials))
        self._version = next(_serials)

    def _put_if_free(self, spec: ToolSpec) -> ToolSpec:
        """Adds the tool unless its name is taken, and gives the tool that then has the name."""
        addition = Addition(spec, next(_serials))
        kept = self._additions.setdefault(spec.name, addition)
        if kept is addition:
            self._version = next(_serials)
        return kept.spec


def _refuse_duplicate(spec: ToolSpec) -> NoReturn:
    raise ToolDefinitionError(
        f"Another tool is already named '{spec.name}'. Rename one with tool(fn, name=...), "
        "or replace the first with add(fn, replace=True)."
    )


class _MissingTool(UnknownToolError, KeyError):
    __str__ = Exception.__str__  # KeyError would put the text in quotes
