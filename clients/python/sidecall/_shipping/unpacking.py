"""Loading shipped tools in a worker."""

from __future__ import annotations

import base64
import pickle
import sys
import weakref
from collections.abc import Collection, Mapping
from types import MethodType
from typing import Any, NamedTuple

from sidecall._shipping import modules
from sidecall._shipping.restoring import Restorer
from sidecall._shipping.snapshot import ModuleValues
from sidecall._tools.spec import ToolSpec


class Contents(NamedTuple):
    """What a shipment holds. It is pickled as a plain tuple, which may end after `payload`."""

    #: The host's `sys.path`, because importable code is pickled by name.
    path: list[str]
    #: A spec, or a tuple of them, from cloudpickle.
    payload: bytes
    applications: Collection[str] = ()
    #: The names through which a module reads its pool's settings. See `exempt.derived_from`.
    pool_words: Collection[str] = ()
    snapshot: Mapping[str, ModuleValues] = {}


class _Copy:
    """This worker's copy of a host's object. It is kept while a tool is one of its methods."""

    def __init__(self, value: object) -> None:
        self.value = value


_restorer = Restorer()
_copies: weakref.WeakValueDictionary[str, _Copy] = weakref.WeakValueDictionary()
_copies_being_loaded: list[_Copy] = []


def unpack(text: str) -> tuple[ToolSpec, ...]:
    contents = Contents(*pickle.loads(base64.b64decode(text)))
    sys.path[:] = [*contents.path, *(entry for entry in sys.path if entry not in contents.path)]
    modules.APPLICATIONS.update(contents.applications)
    _restorer.update(contents.snapshot, contents.pool_words)
    try:
        loaded = pickle.loads(contents.payload)
        specs = (loaded,) if isinstance(loaded, ToolSpec) else tuple(loaded)
        for spec in specs:
            spec._live_object = list(_copies_being_loaded)
        return specs
    finally:
        _copies_being_loaded.clear()


def bound_to_shared(key: str, instance: object, function: Any) -> MethodType:
    """The method, bound to the copy of its object from an earlier shipment, if there is one."""
    copy = _copies.setdefault(key, _Copy(instance))
    _copies_being_loaded.append(copy)
    return MethodType(function, copy.value)
