"""Describing a value, so that another process can compare it with its own, and perhaps take it."""

from __future__ import annotations

import enum
import hashlib
import io
import itertools
import logging
import os
import pickle
import re
import threading
from collections import deque
from collections.abc import Iterable, Mapping
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from sidecall._shipping.modules import (
    attributes_of,
    home_of,
    is_a,
    is_bookkeeping,
    is_own,
    is_own_instance,
)

#: A larger value is compared, and not carried.
_MOST_PLAIN_BYTES = 1 << 20
_MOST_FIELDS = 1000
_MOST_PARTS = 50
_MOST_DEPTH = 4
#: The packages whose objects are values, beside the built-in types and the user's own classes.
_VALUE_PACKAGES = frozenset(
    {"collections", "datetime", "decimal", "fractions", "ipaddress", "pathlib", "re", "uuid"}
    | {"zoneinfo", "pydantic", "pydantic_core", "urllib"}
)
_PER_PROCESS = ModuleType, logging.Logger, logging.Handler, threading.Thread
_CODE = type, FunctionType, BuiltinFunctionType, MethodType
#: What differs between any two processes: addresses, ids and descriptors.
_PROCESS_SPECIFIC = re.compile(r"0x[0-9a-f]+|\d{12,}|\b(fd|pid)=\d+")


class Plain(NamedTuple):
    """A value that can be carried."""

    pickled: bytes


class Fields(NamedTuple):
    """A class, object or dictionary, of which some parts can be carried."""

    kind: str
    fields: dict[str, Description]


class Opaque(NamedTuple):
    """A value that can only be compared."""

    kind: str
    #: A digest of its `repr`.
    fingerprint: bytes
    #: Digests of the text that it holds, by path. A client's `repr` rarely shows its URL.
    texts: dict[str, bytes]

    def resembles(self, other: Opaque) -> bool:
        """Text that only one of the two has is ignored, as using an object fills its caches."""
        shared = self.texts.keys() & other.texts.keys()
        is_alike = self.kind == other.kind and self.fingerprint == other.fingerprint
        return is_alike and all(self.texts[at] == other.texts[at] for at in shared)


Description = Plain | Fields | Opaque


def describe(value: Any, depth: int = 0) -> Description:
    if plain := as_plain(value):
        return plain
    if depth < _MOST_DEPTH and (fields := fields_of(value)) is not None:
        parts = {key: describe(each, depth + 1) for key, each in fields.items()}
        return Fields(kind_of(value), parts)
    return as_opaque(value)


def kind_of(value: Any) -> str:
    return f"class {value.__qualname__}" if is_a(value, type) else type(value).__qualname__


def fields_of(value: Any) -> Mapping[str, Any] | None:
    """The value's parts by name, if they can be set one by one. Otherwise None."""
    if type(value) is dict:
        is_record = len(value) <= _MOST_FIELDS and all(type(key) is str for key in value)
        return value.copy() if is_record else None
    if is_a(value, type):
        has_settings = is_own(value.__module__) and not is_a(value, enum.EnumMeta)
        return variables_in(vars(value)) if has_settings else None
    if is_own_instance(value) or type(value) is SimpleNamespace:
        return variables_in(attributes_of(value))
    return None


def variables_in(namespace: Mapping[str, Any]) -> dict[str, Any]:
    """The namespace without Python's bookkeeping and what is meant to differ between processes."""
    return {
        name: value
        for name, value in dict(namespace).items()
        if isinstance(name, str)
        and not is_bookkeeping(name)
        and not is_a(value, _PER_PROCESS)
        and not str(type(value).__module__).startswith(("sidecall.", "opentelemetry."))
    }


class _NotPlain(Exception):
    pass


class _BoundedBuffer(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() + len(data) > _MOST_PLAIN_BYTES:
            raise _NotPlain
        return super().write(data)


class _PlainPickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Refuses all that is not a plain value.

        `pickle` does not call it for the built-in types.
        """
        if is_a(value, _CODE):
            bound_to = getattr(value, "__self__", None)  # as of `ZoneInfo._unpickle`
            package = str((bound_to if is_a(bound_to, type) else value).__module__).partition(".")[
                0
            ]
            is_helper = package in _VALUE_PACKAGES or package in ("builtins", "copyreg")
            is_plain = is_helper or is_a(value, type)
        else:
            package = type(value).__module__.partition(".")[0]
            is_plain = package in _VALUE_PACKAGES or is_own_instance(value)
            is_plain |= is_a(value, enum.Enum | SimpleNamespace | complex | range)
        # The worker has another `__main__`.
        if not is_plain or package == "__main__":
            raise _NotPlain
        return NotImplemented


def as_plain(value: Any) -> Plain | None:
    if is_a(value, _CODE):
        return None
    buffer = _BoundedBuffer()
    pickler = _PlainPickler(buffer)
    pickler.fast = True  # without the memo, equal values give equal bytes
    try:
        pickler.dump(value)
    except Exception:
        return None
    return Plain(buffer.getvalue())


def as_opaque(value: Any) -> Opaque:
    return Opaque(kind_of(value), _fingerprint(value), _texts(value))


def _fingerprint(value: Any) -> bytes:
    if is_a(value, FunctionType):  # by its code, as a patched one may have the original's name
        return _digest(os.path.basename(value.__code__.co_filename), value.__code__.co_name)
    if is_a(value, ModuleType):
        return _digest(home_of(value))
    if is_a(value, list | tuple | dict | set | frozenset | str | bytes):
        return _digest(len(value))  # it may be huge
    try:
        words = re.split(r"\W+", _PROCESS_SPECIFIC.sub("", repr(value)))
        return _digest(sorted(words))  # a set has its own order in each process
    except Exception:
        return b""


def _texts(root: Any) -> dict[str, bytes]:
    texts = {}
    waiting = deque([("", root, 0)])
    for _ in range(_MOST_FIELDS):
        if not waiting:
            break
        path, value, depth = waiting.popleft()
        if type(value) in (str, bytes):
            texts[path] = _digest(_PROCESS_SPECIFIC.sub("", ascii(value[:1000])))
        elif type(value) is FunctionType:
            texts[path] = _fingerprint(value)
        elif depth < _MOST_DEPTH and not is_a(value, (*_CODE, *_PER_PROCESS)):
            if type(value) is list and value and type(value[0]) is tuple:
                texts[path] = _digest(len(value))  # pairs, such as headers
            parts = itertools.islice(_parts(value), _MOST_PARTS)
            waiting.extend((f"{path}.{key}", each, depth + 1) for key, each in parts)
    return texts


def _parts(value: Any) -> Iterable[tuple[object, Any]]:
    if is_a(value, list | tuple):
        return enumerate(value[:_MOST_PARTS])
    if is_a(value, dict):
        return [
            each
            for each in itertools.islice(dict.items(value), _MOST_PARTS)
            if type(each[0]) is str
        ]
    return attributes_of(value).items()


def _digest(*parts: object) -> bytes:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=8).digest()
