"""Following a place in a call's arguments through their JSON Schema."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from sidecall._tools.loosening import Schema, referenced_by

#: The keys and indexes that lead to a value.
Path = tuple[int | str, ...]


def pointer(path: Iterable[int | str]) -> str:
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)


def possible(schemas: Iterable[Any], root: Schema) -> list[Schema]:
    """The schemas, with what they refer to and the members of their unions."""
    waiting = list(schemas)
    found: dict[int, Schema] = {}
    while waiting:
        schema = waiting.pop()
        if isinstance(schema, dict) and id(schema) not in found:
            found[id(schema)] = schema
            waiting.append(referenced_by(schema, root))
            for keyword in ("anyOf", "oneOf", "allOf"):
                waiting += schema.get(keyword, ())
    return list(found.values())


def below(schemas: list[Schema], step: int | str, root: Schema) -> list[Schema]:
    """The possible schemas of a member or an item, from those of its holder."""
    if isinstance(step, int):
        return possible([_item(schema, step) for schema in schemas], root)
    return possible([member for schema in schemas for member in _members(schema, step)], root)


def _members(schema: Schema, key: str) -> list[Any]:
    if key in schema.get("properties", ()):
        return [schema["properties"][key]]
    return [schema.get("additionalProperties"), *schema.get("patternProperties", {}).values()]


def _item(schema: Schema, index: int) -> Any:
    first = schema.get("prefixItems", ())
    return first[index] if index < len(first) else schema.get("items")
