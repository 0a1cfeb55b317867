"""Keeping exact a large integer that is written as a float, such as 12345678901234567.0."""

from __future__ import annotations

import re
from typing import Any

from sidecall._tools import places
from sidecall._tools.loosening import Schema
from sidecall._wire import codec

#: From here on, a float does not hold every integer.
_LARGE = 2.0**53
#: The two ways in which such a float is encoded. Each pattern starts with a literal, which the
#: engine finds quickly in a long text.
_LARGE_FLOATS = (re.compile(rb"\.0(?<=\d{16}\.0)"), re.compile(rb"e\+?\d\d+[,}\]]"))
_NO_FLOATS = frozenset({str, int, bool, type(None)})


def made_exact(arguments: dict[str, Any], frame: bytes, root: Schema) -> Any:
    """The arguments, with an `int` for each large float where the schema wants an integer."""
    if _NO_FLOATS.issuperset(map(type, arguments.values())):
        return arguments
    try:
        encoded = codec.encode(arguments)
        if not (_LARGE_FLOATS[0].search(encoded) or _LARGE_FLOATS[1].search(encoded)):
            return arguments
    except codec.NotJsonError:  # too deep for the fast search
        pass
    written = codec.decode_as_decimals(frame)["params"]["arguments"]
    return _exact(arguments, written, places.possible([root], root), root)


def _exact(value: Any, written: Any, schemas: list[Schema], root: Schema) -> Any:
    def part(step: Any) -> Any:
        if not isinstance(value[step], dict | list | float):
            return value[step]
        return _exact(value[step], written[step], places.below(schemas, step, root), root)

    if not schemas:
        return value
    if isinstance(value, dict):
        return {key: part(key) for key in value}
    if isinstance(value, list):
        return [part(index) for index in range(len(value))]
    if not _LARGE <= abs(value) < float("inf") or written != int(written):
        return value
    types = {each for schema in schemas for each in _types(schema)}
    # Where a float is taken too, pydantic makes an `int` of none past 64 bits.
    is_integer = "integer" in types and ("number" not in types or abs(value) <= 2.0**63)
    return int(written) if is_integer else value


def _types(schema: Schema) -> list[Any]:
    declared = schema.get("type")
    return declared if isinstance(declared, list) else [declared]
