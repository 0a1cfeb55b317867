"""Forms. A value's form is the JSON data that guards are shown for it, with exact numbers."""

from __future__ import annotations

import datetime
import enum
import math
import re
from decimal import Decimal
from typing import Any

from pydantic_core import to_jsonable_python

from sidecall._tools.libraries import is_instance
from sidecall._tools.places import Path
from sidecall._wire import codec

#: By module, the classes whose `str` is a canonical spelling of the value.
_SPELT_BY_STR = {
    "uuid": ("UUID",),
    "pathlib": ("PurePath",),
    "fractions": ("Fraction",),
    "ipaddress": ("_IPAddressBase",),
    "zoneinfo": ("ZoneInfo",),
    "pydantic_core": ("Url", "MultiHostUrl"),
    "pydantic.networks": ("_BaseUrl", "_BaseMultiHostUrl", "NameEmail"),
}


class NoForm(Exception):
    """The value is a live object, or a secret that must not be shown."""


class AsSent:
    """The form of a value that has none of its own: the JSON that was sent for it."""

    def __init__(self, form: Any) -> None:
        self.form = form


class Items(list[Any]):
    """The form of a set or an iterator. `values` has the values themselves, in the same order."""

    values: list[Any]


class Unordered(Items):
    """The form of a set."""


class Drained(Items):
    """The form of an iterator, which is now used up."""


def of_scalar(value: Any) -> Any:
    """A scalar's form. A subclass is read as its base, since its own methods could say anything."""
    if isinstance(value, enum.Enum):
        return _of_members_value(value.value)
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int.__int__(value)
    if isinstance(value, float):
        return float.__float__(value) if math.isfinite(value) else str(Decimal(value))
    if isinstance(value, Decimal):
        return Decimal(value) if value.is_finite() else str(value)
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return to_jsonable_python(value)
    if isinstance(value, re.Pattern):
        return of_scalar(value.pattern)
    if isinstance(value, bytes | bytearray):
        try:
            return value.decode()
        except UnicodeError:
            raise NoForm from None
    is_spelt = any(is_instance(value, module, *names) for module, names in _SPELT_BY_STR.items())
    if is_spelt or isinstance(value, complex):
        return str(value)
    raise NoForm


def _of_members_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {of_key(key): _of_members_value(each) for key, each in value.items()}
    if isinstance(value, tuple | list):
        return [_of_members_value(each) for each in value]
    return of_scalar(value)


def of_key(key: Any) -> str:
    form = of_scalar(key)
    return form if isinstance(form, str) else encode(form).decode()


def is_flat(items: list[Any]) -> bool:
    """Whether the list has only JSON scalars, so that it need not be walked item by item."""
    return {*map(type, items)} <= {str, int, float, bool, type(None)}


def encode(form: Any) -> bytes:
    """As `codec.encode`, but a `Decimal` is a number."""
    if isinstance(form, AsSent):
        return encode(form.form)
    if isinstance(form, Decimal):
        return str(form).encode()
    if isinstance(form, dict):
        members = (codec.encode(key) + b":" + encode(each) for key, each in form.items())
        return b"{%b}" % b",".join(members)
    if isinstance(form, list) and not is_flat(form):
        return b"[%b]" % b",".join(map(encode, form))
    return codec.encode(form)


def sort_key(form: Any) -> tuple[int, Any]:
    """A key by which any forms can be sorted. Forms that are the same have equal keys."""
    if isinstance(form, AsSent):
        return sort_key(form.form)
    if isinstance(form, dict):
        return 5, tuple(sorted((key, sort_key(each)) for key, each in form.items()))
    if isinstance(form, list):
        return 4, tuple(map(sort_key, form))
    if isinstance(form, str):
        return 3, form
    if form is None:
        return 0, 0
    if isinstance(form, bool):
        return 1, form
    return 2, Decimal(repr(form)) if isinstance(form, float) else form


def difference(form: Any, settled: Any) -> Path | None:
    """The path of the first place where the two differ, or None if they are the same.

    A used-up iterator differs from everything.
    """
    if isinstance(form, AsSent):
        return difference(form.form, settled)
    steps: Any
    if isinstance(form, dict) and isinstance(settled, dict):
        if form.keys() != settled.keys():
            return (min(form.keys() ^ settled.keys()),)
        steps = form
    elif isinstance(form, list) and isinstance(settled, list):
        if isinstance(form, Drained) or len(form) != len(settled):
            return ()
        if isinstance(form, Unordered):
            settled = sorted(settled, key=sort_key)
        if is_flat(form) and form == settled and [*map(type, form)] == [*map(type, settled)]:
            return None
        steps = range(len(form))
    elif type(form) is type(settled):
        return None if form == settled else ()
    else:
        return None if sort_key(form) == sort_key(settled) else ()
    for step in steps:
        if (place := difference(form[step], settled[step])) is not None:
            return (step, *place)
    return None


def as_data(settled: Any) -> Any:
    """The settled value with floats for its decimals, as an untyped parameter gets it."""
    if isinstance(settled, dict):
        return {key: as_data(each) for key, each in settled.items()}
    if isinstance(settled, list):
        return [as_data(each) for each in settled]
    return float(settled) if isinstance(settled, Decimal) else settled
