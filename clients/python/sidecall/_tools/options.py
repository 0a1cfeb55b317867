"""A tool's options: their names, their types, and their form on the wire."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, TypedDict

from sidecall._errors import ToolDefinitionError
from sidecall._tools import mcp_annotations
from sidecall._tools.sandbox import Sandbox, sandbox_from_wire, sandbox_to_wire
from sidecall._tools.workers import Workers, as_workers, is_seconds
from sidecall._wire import codec

_LISTS = ("targets", "tags", "secret")
_NOT_ON_THE_WIRE = ("name", "description", "isolate", "output_schema")


class ToolOptions(TypedDict, total=False):
    """The options that a service can give to all its methods. `tool` describes them."""

    confirm: bool | None
    timeout: float | None
    retries: int | None
    idempotent: bool | None
    once: float | None
    cache_ttl: float | None
    cache_scope: Literal["run", "thread", "global"] | None
    targets: Iterable[str] | None
    tags: Iterable[str] | None
    max_concurrency: int | None
    max_calls: int | None
    max_calls_per_minute: int | None
    max_result_chars: int | None
    secret: Iterable[str] | None
    fixed: Mapping[str, Any] | None
    repair: bool | None
    strict: bool | None
    identity: str | int | None
    annotations: Mapping[str, bool | str | None] | mcp_annotations.AnnotationsModel | None
    output_schema: bool | None


class Options(ToolOptions, total=False):
    """All the options of `tool`."""

    name: str | None
    title: str | None
    description: str | None
    isolate: bool | None
    workers: Workers | int | None
    sandbox: Sandbox | None


# The sidecar checks these too, but by then the line that set the option is out of the traceback.
_TYPES: list[tuple[tuple[str, ...], str, Callable[[Any], bool]]] = [
    (("name", "title", "description"), "a string", lambda v: isinstance(v, str)),
    (
        ("isolate", "confirm", "idempotent", "repair", "strict", "output_schema"),
        "True or False",
        lambda v: type(v) is bool,
    ),
    (("timeout", "once", "cache_ttl"), "a number of seconds, 0 or more", is_seconds),
    (
        ("retries", "max_concurrency", "max_calls", "max_calls_per_minute", "max_result_chars"),
        "a whole number, 0 or more",
        lambda v: isinstance(v, int) and not isinstance(v, bool) and v >= 0,
    ),
    (("cache_scope",), "'run', 'thread' or 'global'", lambda v: v in ("run", "thread", "global")),
    (_LISTS, "a list of names", lambda v: type(v) is tuple and all(isinstance(n, str) for n in v)),
    (("identity",), "a string or a whole number", lambda v: isinstance(v, str)),
    (("fixed",), "a mapping of arguments", lambda v: isinstance(v, Mapping)),
    (("annotations",), "a mapping, such as {'readOnlyHint': True}", lambda v: isinstance(v, dict)),
    (("workers",), "Workers(...)", lambda v: isinstance(v, Workers)),
    (("sandbox",), "Sandbox(...)", lambda v: isinstance(v, Sandbox)),
]
_TYPE_OF_OPTION = {key: (wanted, fits) for keys, wanted, fits in _TYPES for key in keys}


def checked(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that are not None. A misspelt name or a wrong type raises."""
    if unknown := options.keys() - _TYPE_OF_OPTION.keys():
        import difflib

        key = min(unknown)
        close = difflib.get_close_matches(key, _TYPE_OF_OPTION, 1)
        advice = f" Did you mean '{close[0]}'?" if close else ""
        raise ToolDefinitionError(f"'{key}' is not an option of a tool.{advice}")
    given = _normalized(options)
    for key, value in given.items():
        wanted, fits = _TYPE_OF_OPTION[key]
        if not fits(value):
            shown = f"a {type(value).__name__}" if key == "fixed" else repr(value)
            raise ToolDefinitionError(f"The option '{key}' must be {wanted}, not {shown}.")
    mcp_annotations.check(given.get("annotations", {}))
    return given


def to_wire(options: Mapping[str, Any]) -> dict[str, Any]:
    sent = {key: value for key, value in options.items() if key not in _NOT_ON_THE_WIRE}
    if "workers" in sent:
        sent["workers"] = workers_to_wire(sent["workers"])
    if "sandbox" in sent:
        sent["sandbox"] = sandbox_to_wire(sent["sandbox"])
    return {_camel(key): codec.revealed(value) for key, value in sent.items()}


def workers_to_wire(workers: Workers) -> dict[str, Any]:
    return {_camel(key): value for key, value in vars(workers).items() if value is not None}


def from_wire(item: Mapping[str, Any]) -> dict[str, Any]:
    options = {key: item.get(_camel(key)) for key in _TYPE_OF_OPTION if key != "output_schema"}
    return _normalized(options | {"sandbox": sandbox_from_wire(item.get("sandbox"))})


def _normalized(options: Mapping[str, Any]) -> dict[str, Any]:
    given = {key: value for key, value in options.items() if value is not None}
    for key in _LISTS:
        if isinstance(value := given.get(key), Iterable):
            given[key] = (value,) if isinstance(value, str) else tuple(value)
    if isinstance(identity := given.get("identity"), int) and not isinstance(identity, bool):
        given["identity"] = str(int(identity))
    if "annotations" in given:
        given["annotations"] = mcp_annotations.as_dict(given["annotations"])
    if "workers" in given:
        given["workers"] = as_workers(given["workers"])
    return given


def _camel(key: str) -> str:
    first, *rest = key.split("_")
    return first + "".join(map(str.title, rest))
