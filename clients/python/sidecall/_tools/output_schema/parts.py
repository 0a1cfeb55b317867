"""The pieces that an output schema is built from. The empty schema stands for any value."""

from __future__ import annotations

import enum
import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

from sidecall._tools import images, introspect, results
from sidecall._tools.docstrings import unwrapped
from sidecall._tools.loosening import Schema

NULL = {"type": "null"}
STRING = {"type": "string"}
#: What the encoder writes for the floats that JSON has no number for.
NOT_FINITE = {"type": "string", "enum": ["NaN", "Infinity", "-Infinity"]}

_DEFS = "#/$defs/"
_TYPE_NAMES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}


class Definitions:
    """The named types of one schema. Each is described once, so a type may hold itself."""

    def __init__(self) -> None:
        self._names: dict[Hashable, str] = {}
        self._schemas: dict[str, Schema] = {}
        self._used_again: set[str] = set()

    def reference(self, key: Hashable, title: str, describe: Callable[[], Schema]) -> Schema:
        if (name := self._names.get(key)) is not None:
            self._used_again.add(name)
        else:
            name = re.sub(r"\W", "_", title, flags=re.ASCII)
            if name in self._schemas:
                name = f"{name}-{len(self._schemas)}"
            self._names[key] = name
            self._schemas[name] = {"$ref": _DEFS + name}
            described = describe()
            is_circular = self._schemas[name] in described.get("anyOf", [described])
            self._schemas[name] = {} if is_circular else described
        return {"$ref": _DEFS + name} if self._schemas[name] else {}

    def finish(self, root: Schema) -> Schema:
        """The whole schema. Its root is spelt out, as MCP looks there for `"type": "object"`."""
        while "$ref" in root:
            name = root["$ref"].removeprefix(_DEFS)
            root = self._schemas[name] if name in self._used_again else self._schemas.pop(name)
        kept = {name: it for name, it in self._schemas.items() if it or name in self._used_again}
        return root | {"$defs": kept} if root and kept else root


def any_of(choices: Iterable[Schema]) -> Schema:
    distinct: list[Schema] = []
    for choice in choices:
        if not choice:
            return {}
        inner = choice["anyOf"] if choice.keys() == {"anyOf"} else [choice]
        distinct += [each for each in inner if each not in distinct]
    if len(distinct) > 1:
        return {"anyOf": distinct}
    return distinct[0] if distinct else {}


def array(items: Schema) -> Schema:
    return {"type": "array", "items": items} if items else {"type": "array"}


def fixed_array(items: list[Schema]) -> Schema:
    schema = {"type": "array", "minItems": len(items), "maxItems": len(items)}
    return schema | {"prefixItems": items} if items else schema


def mapping(values: Schema) -> Schema:
    return {"type": "object", "additionalProperties": values} if values else {"type": "object"}


def record(properties: Mapping[str, Schema], required: Iterable[str]) -> Schema:
    may_be_text = [name for name, each in properties.items() if _may_be_text(each)]
    if images.may_replace_object(properties.keys(), may_be_text):
        return {}
    return {"type": "object", "properties": dict(properties), "required": list(required)}


def one_of_values(values: Iterable[Any]) -> Schema:
    values = list(values)
    if any(isinstance(getattr(each, "value", each), bytes) for each in values):
        return {}  # a model has its own setting for how bytes are written
    written = results.as_json(values)
    if any(type(each) not in _TYPE_NAMES for each in written):
        return {}
    return any_of(
        {"type": name, "enum": distinct}
        for kind, name in _TYPE_NAMES.items()
        if (distinct := list(dict.fromkeys(each for each in written if type(each) is kind)))
    )


def enumeration(cls: type[enum.Enum]) -> Schema:
    if issubclass(cls, enum.Flag):
        return {"type": "integer"}
    makes_members = any("_missing_" in vars(each) for each in cls.__mro__ if each is not enum.Enum)
    return {} if makes_members else one_of_values(cls)


def with_description(schema: Schema, text: object) -> Schema:
    if not schema or not isinstance(text, str) or not text.strip():
        return schema
    return schema | {"description": unwrapped(text)}


def has_own_form(cls: type) -> bool:
    """Whether the class is written otherwise than its fields say.

    An AG2 handoff becomes its text, and an ORM object has only the columns that are loaded.
    """
    is_handoff = any(
        introspect.has_base(cls, "autogen", name) for name in ("ReplyResult", "TransitionTarget")
    )
    return is_handoff or hasattr(cls, "_sa_class_manager")


def _may_be_text(schema: Schema) -> bool:
    choices = schema.get("anyOf", [schema])
    return any("$ref" not in each and each.get("type", "string") == "string" for each in choices)
