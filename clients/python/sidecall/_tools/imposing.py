"""Putting settled values in the place of those that a second conversion has made differently.

None of the author's validators runs here. An object that changes is copied, as it may be a
default that other calls share. The result is only an attempt, which the caller verifies.
"""

from __future__ import annotations

import contextlib
import copy
import datetime
import enum
import json
import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from typing import Any

from pydantic import BaseModel
from pydantic_core import SchemaValidator

from sidecall._tools import forms, objects
from sidecall._tools.core_schemas import CoreSchema
from sidecall._tools.places import Path
from sidecall._tools.shapes import RECORDS, SEQUENCES, Record, Shape
from sidecall._tools.showing import Replay, at

#: No value, or no form.
_NOTHING: Any = object()
_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset, "deque": deque}


class Unfit(Exception):
    """No type that is allowed at this place holds the settled value."""

    def __init__(self, path: Path) -> None:
        self.path = path


def impose(value: Any, form: Any, settled: Any, shape: Shape, path: Path = ()) -> Any:
    """`value` has the form `form`. Gives one like it that has the form `settled`."""
    if form is not _NOTHING and forms.difference(form, settled) is None:
        return value
    unfit = Unfit(path)
    if isinstance(form, forms.AsSent):
        raise unfit
    # A tag is no mere string: another one means another member of the union.
    is_tag = all(option["type"] == "literal" for option in shape.options)
    if value is not _NOTHING and value is not None and not is_tag:
        try:
            return _like(value, form, settled, shape, path)
        except Unfit as deeper:
            unfit = deeper
    for option in shape.options if path else ():
        with contextlib.suppress(Unfit):
            return _new(option, settled, shape, path)
    raise unfit


def _like(value: Any, form: Any, settled: Any, shape: Shape, path: Path) -> Any:
    """Of the type of `value`, which a validator may have chosen."""
    if objects.is_secret(value):
        return type(value)(impose(value.get_secret_value(), form, settled, shape.revealed, path))
    if objects.is_root_model(value):
        inner = shape.record_of(value).field("root").shape
        return objects.with_fields(value, {"root": impose(value.root, form, settled, inner, path)})
    if isinstance(value, enum.Enum) or not isinstance(form, dict | list):
        return _checked(lambda: _scalar_like(value, settled), settled, path)
    if isinstance(form, list) and isinstance(settled, list):
        values = form.values if isinstance(form, forms.Items) else list(value)
        return _collection_like(value, _items(values, form, settled, shape, path))
    if not isinstance(form, dict) or not isinstance(settled, dict):
        raise Unfit(path)
    if (fields := objects.fields_of(value)) is not None:
        return _object_like(value, fields, form, settled, shape.record_of(value), path)
    if record := shape.typed_dict_of(value, form):
        members = _fields(value, form, settled, record, path)
        members |= _extras(value, form, settled, record, path)
    else:
        members = _members(value, form, settled, shape, path)
    if not isinstance(value, dict):
        return type(value)(members)
    changed = copy.copy(value)
    changed.clear()
    changed.update(members)
    return changed


def _new(option: CoreSchema, settled: Any, shape: Shape, path: Path) -> Any:
    """Of one of the declared types, where there is no value to go by."""
    kind = option["type"]
    if kind == "any":
        return forms.as_data(settled)
    if kind in SEQUENCES and isinstance(settled, list):
        values = _items([], [], settled, shape, path)
        if named := option.get("cls") or option.get("function"):
            return tuple.__new__(named, values)
        return Replay(values) if kind == "generator" else _COLLECTIONS.get(kind, list)(values)
    if kind == "dict" and isinstance(settled, dict):
        return _members({}, {}, settled, shape, path)
    if kind in RECORDS:
        return _new_record(option, settled, shape.record(option), path)
    if kind in (*SEQUENCES, "dict"):
        raise Unfit(path)
    if kind == "decimal":  # pydantic would read its digits as a float
        return _checked(lambda: Decimal(settled), settled, path)
    if kind in ("str", "int", "float"):  # its constraints were for the value before a validator
        option = {"type": kind}
    text = forms.encode(settled)
    return _checked(lambda: SchemaValidator(option).validate_json(text), settled, path)


def _checked(make: Callable[[], Any], settled: Any, path: Path) -> Any:
    """What `make` gives, if that has the settled form."""
    with contextlib.suppress(Exception):  # a class may refuse a value in any way
        value = make()
        bare = value.get_secret_value() if objects.is_secret(value) else value
        if forms.difference(forms.of_scalar(bare), settled) is None:
            return value
    raise Unfit(path)


def _scalar_like(value: Any, settled: Any) -> Any:
    cls = type(value)
    if isinstance(value, enum.Enum):
        for member in cls:
            if forms.difference(forms.of_scalar(member), settled) is None:
                return member
    for base in (datetime.datetime, datetime.date, datetime.time, datetime.timedelta):
        if isinstance(value, base):
            made = SchemaValidator({"type": base.__name__}).validate_python(settled)
            return _in_zone_of(value, made) if base is datetime.datetime else made
    if isinstance(value, re.Pattern):
        return re.compile(settled, value.flags)
    if isinstance(value, bytes | bytearray):
        return cls(settled.encode())
    if cls is int and not isinstance(settled, int):  # such as the default of `ratio: float = 0`
        raise TypeError
    return cls(settled if isinstance(value, Decimal) else forms.as_data(settled))


def _in_zone_of(value: Any, made: datetime.datetime) -> datetime.datetime:
    """A form has only an offset, and a zone also knows its summer time."""
    if value.tzinfo is None or made.tzinfo is None:
        return made
    zoned = made.astimezone(value.tzinfo)
    return zoned if zoned.utcoffset() == made.utcoffset() else made


def _items(
    values: list[Any], shown: list[Any], settled: list[Any], shape: Shape, path: Path
) -> list[Any]:
    """A value that has only moved is kept, with all that its form does not show."""
    unused: dict[Any, deque[int]] = {}
    for index, form in enumerate(shown):
        unused.setdefault(forms.order(form), deque()).append(index)
    candidates = (unused.get(forms.order(each)) for each in settled)
    same = [indexes.popleft() if indexes else None for indexes in candidates]
    spare = iter(sorted(index for indexes in unused.values() for index in indexes))
    items = []
    for index, (old, each) in enumerate(zip(same, settled, strict=True)):
        old = next(spare, None) if old is None else old
        value, form = (_NOTHING, _NOTHING) if old is None else (values[old], shown[old])
        items.append(impose(value, form, each, shape.item(index), (*path, index)))
    return items


def _collection_like(value: Any, items: list[Any]) -> Any:
    if isinstance(value, Iterator):
        return Replay(items)
    if isinstance(value, deque):
        return type(value)(items, value.maxlen)
    return tuple.__new__(type(value), items) if isinstance(value, tuple) else type(value)(items)


def _members(
    value: Mapping[Any, Any], form: Any, settled: dict[str, Any], shape: Shape, path: Path
) -> dict[Any, Any]:
    keys = {forms.of_key(key): key for key in value}
    members = {key: value[key] for text, key in keys.items() if text not in form}
    for text, each in settled.items():
        key = keys[text] if text in keys else _key(text, next(iter(value), None), shape.keys, path)
        old = value.get(key, _NOTHING) if text in form else _NOTHING
        members[key] = impose(old, form.get(text, _NOTHING), each, shape.values, (*path, text))
    return members


def _key(text: str, other_key: Any, shape: Shape, path: Path) -> Any:
    """In JSON a key is text, also one that is a number."""
    readings = [text]
    with contextlib.suppress(ValueError):
        readings.insert(not isinstance(other_key, int | float), json.loads(text))
    for reading in readings:
        with contextlib.suppress(Unfit):
            return impose(other_key, _NOTHING, reading, shape, (*path, text))
    raise Unfit((*path, text))


def _fields(
    values: Mapping[str, Any], form: Any, settled: dict[str, Any], record: Record, path: Path
) -> dict[str, Any]:
    """Those with a settled value, and those that the guards are not shown."""
    fields = {}
    for name, field in record.fields.items():
        old, each = at(form, field.path, _NOTHING), at(settled, field.path, _NOTHING)
        if each is not _NOTHING:
            value = _NOTHING if old is _NOTHING else values[name]
            fields[name] = impose(value, old, each, field.shape, path + field.path)
        elif old is _NOTHING and name in values:
            fields[name] = values[name]
    return fields


def _extras(
    values: Mapping[str, Any], form: Any, settled: dict[str, Any], record: Record, path: Path
) -> dict[str, Any]:
    taken = {field.path[0] for field in record.fields.values()}
    extras = {k: each for k, each in values.items() if k not in form and k not in record.fields}
    for key in (key for key in settled if key not in taken):
        value, old = values.get(key, _NOTHING), form.get(key, _NOTHING)
        extras[key] = impose(value, old, settled[key], record.extras, (*path, key))
    return extras


def _object_like(
    value: Any, old: dict[str, Any], form: Any, settled: Any, record: Record, path: Path
) -> Any:
    record = record._replace(fields=record.fields | {name: record.field(name) for name in old})
    fields = _fields(old, form, settled, record, path)
    extras = _extras(objects.extras_of(value), form, settled, record, path)
    takes_extras = getattr(value, "__pydantic_extra__", None) is not None
    if lost := [record.fields[name].path for name in old if name not in fields]:
        raise Unfit(path + lost[0])
    if extras and not takes_extras:
        raise Unfit((*path, next(iter(extras))))
    changed = objects.with_fields(value, fields)
    if takes_extras:
        object.__setattr__(changed, "__pydantic_extra__", extras)
    return changed


def _new_record(option: CoreSchema, settled: Any, record: Record, path: Path) -> Any:
    cls: Any = option.get("cls")
    if option.get("root_model"):
        root = impose(_NOTHING, _NOTHING, settled, record.field("root").shape, path)
        return cls.model_construct(root)
    if not isinstance(settled, dict):
        raise Unfit(path)
    fields, extras = _fields({}, {}, settled, record, path), _extras({}, {}, settled, record, path)
    if option["type"] == "typed-dict":
        return fields | extras
    is_whole = fields.keys() == record.fields.keys()  # nothing says what a hidden field held
    if not is_whole or (
        extras and option.get("config", {}).get("extra_fields_behavior") != "allow"
    ):
        raise Unfit(path)
    blank = (
        cls.model_construct(**fields, **extras) if issubclass(cls, BaseModel) else cls.__new__(cls)
    )
    return objects.set_fields(blank, fields)
