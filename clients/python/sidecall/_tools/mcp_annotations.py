"""The option `annotations`: MCP's hints of what a tool does."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Protocol

from sidecall._errors import ToolDefinitionError

_HINTS = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")


class AnnotationsModel(Protocol):
    """The shape of the mcp package's `ToolAnnotations`."""

    def model_dump(self, *, by_alias: bool, exclude_none: bool) -> dict[str, Any]: ...


def as_dict(annotations: Any) -> Any:
    """The hints that are set, under MCP's names. A value of a wrong type is given back as it is."""
    if hasattr(type(annotations), "model_dump"):
        annotations = annotations.model_dump(by_alias=True, exclude_none=True)
    if not isinstance(annotations, Mapping):
        return annotations
    return {key: value for key, value in annotations.items() if value is not None}


def check(annotations: Mapping[str, Any]) -> None:
    """Rules read the hints, so a misspelt one must not pass for one that is absent."""
    for key, value in annotations.items():
        if key not in (*_HINTS, "title"):
            import difflib

            close = difflib.get_close_matches(str(key), (*_HINTS, "title"), 1, 0.5)
            advice = f"Did you mean '{close[0]}'?" if close else f"They are {', '.join(_HINTS)}."
            raise ToolDefinitionError(f"{key!r} is not one of a tool's annotations. {advice}")
        kind, wanted = (str, "a string") if key == "title" else (bool, "True or False")
        if not isinstance(value, kind):
            raise ToolDefinitionError(f"The annotation '{key}' must be {wanted}, not {value!r}.")
