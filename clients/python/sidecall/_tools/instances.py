"""Tokens for the live objects that tools are bound to. No token is ever given twice."""

from __future__ import annotations

import hashlib
import itertools
import os
import weakref
from collections.abc import Iterable
from typing import Any

_numbers = itertools.count()
_salt = os.urandom(16)


class Instance:
    """One object's number, which stays the same while the object lives or this is held.

    Lists, dictionaries and cells take no weak reference. For those this holds the object itself, so
    that its id cannot be reused.
    """

    def __init__(self, value: object) -> None:
        self.number = next(_numbers)
        self._held: object = None
        try:
            # The finalizer holds this instance for as long as the object lives.
            weakref.finalize(value, _forget, id(value), self).atexit = False
        except TypeError:
            self._held = value

    def __reduce__(self) -> tuple[Any, ...]:
        """It is pickled as nothing: a shipped copy of a function is bound to other objects."""
        return tuple, ()


_instances: weakref.WeakValueDictionary[int, Instance] = weakref.WeakValueDictionary()


def instance_of(value: object) -> Instance:
    return _instances.get(id(value)) or _instances.setdefault(id(value), Instance(value))


def token_of(instances: Iterable[Instance]) -> str:
    numbers = str([each.number for each in instances])
    return hashlib.sha256(_salt + numbers.encode()).hexdigest()[:32]


def _forget(key: int, _: Instance) -> None:
    _instances.pop(key, None)


def _renew_salt() -> None:
    """A forked child has its own copies of the objects, so their tokens must differ."""
    global _salt
    _salt = os.urandom(16)


os.register_at_fork(after_in_child=_renew_salt)
