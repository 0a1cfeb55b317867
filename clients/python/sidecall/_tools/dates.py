"""Refusing digits such as "20260301" for a date, which pydantic reads as seconds since 1970."""

from __future__ import annotations

import contextlib
import dataclasses
import re
from collections import deque
from collections.abc import Iterator
from datetime import date
from typing import Any, NamedTuple

from pydantic import BaseModel
from pydantic_core import SchemaValidator, ValidationError

from sidecall._tools.loosening import Schema, definition

_FORMS = {
    "date": "a date as YYYY-MM-DD",
    "date-time": "a date and time as YYYY-MM-DDTHH:MM:SS, with an offset such as Z if it has one",
}
# A timestamp since 1973 has 9 or 10 digits in seconds, and 12 or 13 in milliseconds. Zero, for
# "since ever", is one too. Of the longer numbers, these are YYYYMMDDHHMM and YYYYMMDDHHMMSS.
_NOT_A_TIMESTAMP = r"\+?(?!0+$)(\d{1,8}|\d{11}|(19|20)\d\d(0[1-9]|1[0-2])\d{6}|\d{14})(\.\d*)?"


class Digits(NamedTuple):
    """Digits that are no timestamp, in a place where the schema allows a date."""

    path: tuple[int | str, ...]
    text: str
    #: The refusal, which says what form is wanted.
    message: str


def has_dates(schema: Any) -> bool:
    if isinstance(schema, dict):
        return str(schema.get("format")) in _FORMS or any(map(has_dates, schema.values()))
    return isinstance(schema, list) and any(map(has_dates, schema))


def find_digits(arguments: dict[str, Any], root: Schema) -> list[Digits]:
    return list(_find(arguments, [root], (), root))


def misread(found: list[Digits], parsed: Any) -> list[Digits]:
    """Those that became a time. A union's other member, or a validator, may have taken some."""
    days = {each.toordinal() for each in _dates_in(parsed)}
    as_time = SchemaValidator({"type": "datetime"}).validate_python
    wrong = []
    for digits in found:
        with contextlib.suppress(ValidationError):
            day = as_time(digits.text).toordinal()
            if days & {day - 1, day, day + 1}:  # a validator may have changed the time zone
                wrong.append(digits)
    return wrong


def _find(
    value: Any, schemas: list[Any], path: tuple[int | str, ...], root: Schema
) -> Iterator[Digits]:
    is_container = isinstance(value, dict | list)
    if not is_container and not re.fullmatch(_NOT_A_TIMESTAMP, str(value)):
        return
    schemas = _possible(schemas, root)
    if not schemas:
        return
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _find(key, [s.get("propertyNames") for s in schemas], (*path, key), root)
            members = [member for s in schemas for member in _members(s, key)]
            yield from _find(each, members, (*path, key), root)
    elif isinstance(value, list):
        for index, each in enumerate(value):
            yield from _find(each, [_item(s, index) for s in schemas], (*path, index), root)
    elif forms := [_FORMS[s["format"]] for s in schemas if s.get("format") in _FORMS]:
        yield Digits(path, str(value), f"Input should be {forms[0]}, not bare digits")


def _possible(schemas: list[Any], root: Schema) -> list[Schema]:
    """The schemas, with what they refer to and the members of their unions."""
    found: dict[int, Schema] = {}
    while schemas:
        schema = schemas.pop()
        if isinstance(schema, dict) and id(schema) not in found:
            found[id(schema)] = schema
            schemas += [
                definition(schema, root),
                *schema.get("anyOf", ()),
                *schema.get("oneOf", ()),
            ]
    return list(found.values())


def _members(schema: Schema, key: str) -> list[Any]:
    if key in schema.get("properties", ()):
        return [schema["properties"][key]]
    return [schema.get("additionalProperties"), *schema.get("patternProperties", {}).values()]


def _item(schema: Schema, index: int) -> Any:
    first = schema.get("prefixItems", ())
    return first[index] if index < len(first) else schema.get("items")


def _dates_in(parsed: Any) -> Iterator[date]:
    waiting, seen = [parsed], set()
    while waiting:
        value = waiting.pop()
        if id(value) in seen:  # a validator may have linked a child to its parent
            continue
        seen.add(id(value))
        if isinstance(value, date):
            yield value
        elif isinstance(value, BaseModel):
            waiting += [each for _, each in value]
        elif isinstance(value, dict):
            waiting += [*value, *value.values()]
        elif isinstance(value, list | tuple | set | frozenset | deque):
            waiting += value
        elif dataclasses.is_dataclass(value):
            waiting += [getattr(value, each.name, None) for each in dataclasses.fields(value)]
