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
from sidecall._tools.showing import BufferedIterator, value_at

#: Stands for a value or a form that is missing.
_NOTHING: Any = object()
_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset, "deque": deque}


class CannotImpose(Exception):
    """No type that is allowed at this place holds the settled value."""

    def __init__(self, path: Path) -> None:
        self.path = path


def impose(value: Any, form: Any, settled: Any, shape: Shape, path: Path = ()) -> Any:
    """A value like `value`, whose form is `settled`. `form` is the form that `value` has now."""
    if form is not _NOTHING and forms.difference(form, settled) is None:
        return value
    failure = CannotImpose(path)
    if isinstance(form, forms.AsSent):
        raise failure
    # A literal may be a union's tag. Another tag means another type, so the value is built anew.
    is_tag = all(option["type"] == "literal" for option in shape.options)
    if value is not _NOTHING and value is not None and not is_tag:
        try:
            return _of_same_type(value, form, settled, shape, path)
        except CannotImpose as deeper:
            failure = deeper
    if not path:  # the model of all the arguments is never built anew
        raise failure
    for option in shape.options:
        with contextlib.suppress(CannotImpose):
            return _of_declared_type(option, settled, shape, path)
    raise failure


def _of_same_type(value: Any, form: Any, settled: Any, shape: Shape, path: Path) -> Any:
    """Builds the settled value in the type of `value`, which a validator may have chosen."""
    if objects.is_secret(value):
        return type(value)(impose(value.get_secret_value(), form, settled, shape.revealed, path))
    if objects.is_root_model(value):
        inner = shape.record_of(value).field("root").shape
        return objects.with_fields(value, {"root": impose(value.root, form, settled, inner, path)})
    if isinstance(value, enum.Enum) or not isinstance(form, dict | list):
        return _verified(lambda: _scalar_like(value, settled), settled, path)
    if isinstance(form, list) and isinstance(settled, list):
        values = form.values if isinstance(form, forms.Items) else list(value)
        return _collection_like(value, _items(values, form, settled, shape, path))
    if not isinstance(form, dict) or not isinstance(settled, dict):
        raise CannotImpose(path)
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


def _of_declared_type(option: CoreSchema, settled: Any, shape: Shape, path: Path) -> Any:
    """Builds the settled value in the declared type `option`, with no earlier value to go by."""
    kind = option["type"]
    if kind == "any":
        return forms.as_data(settled)
    if kind in SEQUENCES and isinstance(settled, list):
        values = _items([], [], settled, shape, path)
        if named := option.get("cls") or option.get("function"):
            return tuple.__new__(named, values)
        return (
            BufferedIterator(values)
            if kind == "generator"
            else _COLLECTIONS.get(kind, list)(values)
        )
    if kind == "dict" and isinstance(settled, dict):
        return _members({}, {}, settled, shape, path)
    if kind in RECORDS:
        return _new_record(option, settled, shape.record(option), path)
    if kind in (*SEQUENCES, "dict"):
        raise CannotImpose(path)
    if kind == "decimal":  # pydantic would read its digits as a float
        return _verified(lambda: Decimal(settled), settled, path)
    if kind in ("str", "int", "float"):  # its constraints were for the value before a validator
        option = {"type": kind}
    text = forms.encode(settled)
    return _verified(lambda: SchemaValidator(option).validate_json(text), settled, path)


def _verified(make: Callable[[], Any], settled: Any, path: Path) -> Any:
    """The result of `make`, if that has the settled form. Otherwise it raises `CannotImpose`."""
    with contextlib.suppress(Exception):  # a class may refuse a value in any way
        value = make()
        bare = value.get_secret_value() if objects.is_secret(value) else value
        if forms.difference(forms.of_scalar(bare), settled) is None:
            return value
    raise CannotImpose(path)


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
    """Restores the time zone. A form has only an offset, which does not know of summer time."""
    if value.tzinfo is None or made.tzinfo is None:
        return made
    zoned = made.astimezone(value.tzinfo)
    return zoned if zoned.utcoffset() == made.utcoffset() else made


def _items(
    values: list[Any], shown: list[Any], settled: list[Any], shape: Shape, path: Path
) -> list[Any]:
    """The settled items. One that has only moved is reused, with what its form does not show."""
    unused: dict[Any, deque[int]] = {}
    for index, form in enumerate(shown):
        unused.setdefault(forms.sort_key(form), deque()).append(index)
    # First each settled item takes an equal old one. The rest take those left over, in order.
    matches: list[int | None] = []
    for each in settled:
        equal = unused.get(forms.sort_key(each))
        matches.append(equal.popleft() if equal else None)
    spare = iter(sorted(index for indexes in unused.values() for index in indexes))
    items = []
    for index, (old, each) in enumerate(zip(matches, settled, strict=True)):
        if old is None:
            old = next(spare, None)
        value, form = (_NOTHING, _NOTHING) if old is None else (values[old], shown[old])
        items.append(impose(value, form, each, shape.item(index), (*path, index)))
    return items


def _collection_like(value: Any, items: list[Any]) -> Any:
    if isinstance(value, Iterator):
        return BufferedIterator(items)
    if isinstance(value, deque):
        return type(value)(items, value.maxlen)
    return tuple.__new__(type(value), items) if isinstance(value, tuple) else type(value)(items)


def _members(
    value: Mapping[Any, Any], form: Any, settled: dict[str, Any], shape: Shape, path: Path
) -> dict[Any, Any]:
    keys = {forms.of_key(key): key for key in value}
    members = {key: value[key] for text, key in keys.items() if text not in form}
    for text, each in settled.items():
        if text in keys:
            key = keys[text]
        else:
            key = _mapping_key(text, next(iter(value), None), shape.keys, path)
        old = value.get(key, _NOTHING) if text in form else _NOTHING
        members[key] = impose(old, form.get(text, _NOTHING), each, shape.values, (*path, text))
    return members


def _mapping_key(text: str, other_key: Any, shape: Shape, path: Path) -> Any:
    """The key that JSON writes as `text`.

    It may be a number, and is tried like `other_key` first.
    """
    readings = [text]
    with contextlib.suppress(ValueError):
        parsed = json.loads(text)
        readings = [parsed, text] if isinstance(other_key, int | float) else [text, parsed]
    for reading in readings:
        with contextlib.suppress(CannotImpose):
            return impose(other_key, _NOTHING, reading, shape, (*path, text))
    raise CannotImpose((*path, text))


def _fields(
    values: Mapping[str, Any], form: Any, settled: dict[str, Any], record: Record, path: Path
) -> dict[str, Any]:
    """The fields that have a settled value, and those that the guards are not shown."""
    fields = {}
    for name, field in record.fields.items():
        old = value_at(form, field.path, _NOTHING)
        each = value_at(settled, field.path, _NOTHING)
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
        value = values.get(key, _NOTHING)
        old = form.get(key, _NOTHING)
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
        raise CannotImpose(path + lost[0])
    if extras and not takes_extras:
        raise CannotImpose((*path, next(iter(extras))))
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
        raise CannotImpose(path)
    fields = _fields({}, {}, settled, record, path)
    extras = _extras({}, {}, settled, record, path)
    if option["type"] == "typed-dict":
        return fields | extras
    is_whole = fields.keys() == record.fields.keys()  # nothing says what a hidden field held
    takes_extras = option.get("config", {}).get("extra_fields_behavior") == "allow"
    if not is_whole or (extras and not takes_extras):
        raise CannotImpose(path)
    if issubclass(cls, BaseModel):
        blank = cls.model_construct(**fields, **extras)
    else:
        blank = cls.__new__(cls)
    return objects.set_fields(blank, fields)
