"""A collection of tools by name."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from sidecall._errors import ToolDefinitionError, UnknownToolError
from sidecall._tools.spec import ToolSpec, as_spec, each_tool


class Registry:
    """Holds callables, AutoGen tools and specs, and yields a `ToolSpec` for each, in order."""

    def __init__(self, tools: Iterable[Any] = ()) -> None:
        self._specs: dict[str, ToolSpec] = {}
        # What an executor's sidecar serves from elsewhere. It comes and goes; `_specs` only grows.
        self._remote: dict[str, ToolSpec] = {}
        self._remote_source: object = None
        for each in each_tool(tools):
            self.add(each)

    def add(self, tool: Any) -> ToolSpec:
        """Add a tool. Adding the same one again does nothing; another under its name is refused."""
        spec = as_spec(tool)
        _ = spec.schema  # a bad signature fails here, where the traceback leads to its author
        kept = self._specs.setdefault(spec.name, spec)
        if kept != spec:
            raise ToolDefinitionError(
                f"Another tool is already named '{spec.name}'. Rename one: tool(fn, name=...)."
            )
        return kept

    def __getitem__(self, name: str) -> ToolSpec:
        spec = self._remote.get(name) or self._specs.get(name)
        if spec is None:
            import difflib

            close = difflib.get_close_matches(name, list(self._all()))
            advice = f" Did you mean '{close[0]}'?" if close else ""
            raise _MissingTool(f"No tool is named '{name}'.{advice}", {"suggestions": close})
        return spec

    def __contains__(self, name: object) -> bool:
        return name in self._specs or name in self._remote

    def __iter__(self) -> Iterator[ToolSpec]:
        return iter(self._all().values())

    def __len__(self) -> int:
        return len(self._all())

    def __repr__(self) -> str:
        return f"<Registry of {', '.join(self._all()) or 'no tools'}>"

    def _all(self) -> dict[str, ToolSpec]:
        return self._specs | self._remote


class _MissingTool(UnknownToolError, KeyError):
    __str__ = Exception.__str__  # KeyError would put the text in quotes
