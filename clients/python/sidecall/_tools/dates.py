"""Refusing digits such as "20260301" for a date, which pydantic reads as seconds since 1970."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from datetime import date
from typing import Any, NamedTuple

from pydantic_core import SchemaValidator, ValidationError

from sidecall._tools import objects, places
from sidecall._tools.loosening import Schema
from sidecall._tools.places import Path

_FORMS = {
    "date": "a date as YYYY-MM-DD",
    "date-time": "a date and time as YYYY-MM-DDTHH:MM:SS, with an offset such as Z if it has one",
}
# A timestamp since 1973 has 9 or 10 digits in seconds, and 12 or 13 in milliseconds. Zero, for
# "since ever", is one too. Of the longer numbers, these are YYYYMMDDHHMM and YYYYMMDDHHMMSS.
_NOT_A_TIMESTAMP = r"\+?(?!0+$)(\d{1,8}|\d{11}|(19|20)\d\d(0[1-9]|1[0-2])\d{6}|\d{14})(\.\d*)?"


class Digits(NamedTuple):
    """Digits that are no timestamp, in a place where the schema allows a date."""

    path: Path
    text: str
    #: The refusal, which says what form is wanted.
    message: str


def has_dates(schema: Any) -> bool:
    if isinstance(schema, dict):
        return str(schema.get("format")) in _FORMS or any(map(has_dates, schema.values()))
    return isinstance(schema, list) and any(map(has_dates, schema))


def find_digits(arguments: dict[str, Any], root: Schema) -> list[Digits]:
    return list(_find(arguments, places.possible([root], root), (), root))


def misread(found: list[Digits], parsed: Any) -> list[Digits]:
    """Those that were parsed as a time.

    A union's other member or a validator may have taken some.
    """
    days = {each.toordinal() for each in objects.leaves_of(parsed) if isinstance(each, date)}
    as_time = SchemaValidator({"type": "datetime"}).validate_python
    wrong = []
    for digits in found:
        with contextlib.suppress(ValidationError):
            day = as_time(digits.text).toordinal()
            if days & {day - 1, day, day + 1}:  # a validator may have changed the time zone
                wrong.append(digits)
    return wrong


def _find(value: Any, schemas: list[Schema], path: Path, root: Schema) -> Iterator[Digits]:
    if not schemas:
        return
    if isinstance(value, dict):
        keys = places.possible([schema.get("propertyNames") for schema in schemas], root)
        for key in value:
            yield from _find(key, keys, (*path, key), root)
    if isinstance(value, dict | list):
        members = value.items() if isinstance(value, dict) else enumerate(value)
        for step, each in members:
            if isinstance(each, dict | list) or _is_bare_digits(each):
                yield from _find(each, places.below(schemas, step, root), (*path, step), root)
    elif _is_bare_digits(value):
        forms = [_FORMS[s["format"]] for s in schemas if s.get("format") in _FORMS]
        if forms:
            yield Digits(path, str(value), f"Input should be {forms[0]}, not bare digits")


def _is_bare_digits(value: Any) -> bool:
    return re.fullmatch(_NOT_A_TIMESTAMP, str(value)) is not None
