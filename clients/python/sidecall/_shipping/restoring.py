"""Giving a worker's modules the values that the host's have, as each is imported."""

from __future__ import annotations

import contextlib
import enum
import importlib
import logging
import pickle
import sys
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from sidecall._shipping import exempt
from sidecall._shipping.modules import is_a, is_own_instance, namespace_of
from sidecall._shipping.snapshot import ModuleValues
from sidecall._shipping.values import (
    Description,
    Fields,
    Plain,
    as_opaque,
    as_plain,
    fields_of,
    kind_of,
)

# Outside the tree of loggers, where a module's `dictConfig` would disable it.
_log = logging.Logger("sidecall")
_MISSING: Any = object()
_CONTAINERS = dict, list, set, deque
_MOST_SETTLED = 100_000


class Restorer:
    """An import hook. A module gets its values before any other can copy one out of it."""

    def __init__(self) -> None:
        self._wanted: dict[str, ModuleValues] = {}
        self._applied: dict[str, ModuleValues] = {}
        #: The variables and the like that this pool sets for itself. They outrank the host's.
        self._pool_words: Collection[str] = ()

    def update(self, snapshot: Mapping[str, ModuleValues], pool_words: Collection[str]) -> None:
        self._pool_words = pool_words
        if snapshot and self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        later = {}
        for name, values in snapshot.items():
            if name not in self._wanted or self._wanted[name].serial < values.serial:
                later[name] = values
        self._wanted |= later
        for name in [name for name in later if name in sys.modules]:
            if _was_reloaded(self._applied.get(name), later[name]):
                importlib.reload(sys.modules[name])
            else:
                self.apply(name)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self._wanted:
            return None
        for finder in sys.meta_path:
            if finder is not self and (spec := finder.find_spec(name, path, target)):
                self._applied.pop(name, None)
                if spec.loader is not None:
                    spec.loader = _RestoringLoader(spec, self)  # type: ignore[assignment]
                return spec
        return None

    def apply(self, name: str) -> None:
        wanted, earlier = self._wanted[name], self._applied.get(name)
        self._applied[name] = wanted
        module = sys.modules[name]
        changes = _Changes(module, self._pool_words)
        changes.make(module, namespace_of(module), wanted.values, earlier.values if earlier else {})
        for variable in changes.left_behind:
            _log.warning(
                "%s.%s differs in this process and in its workers, and cannot be carried there. "
                "Isolated tools see the value that importing the module gives. Set it in the "
                "module, or build it in a service(...).",
                name,
                variable,
                extra={"once": True},
            )


def _was_reloaded(earlier: ModuleValues | None, later: ModuleValues) -> bool:
    if earlier is None:
        return False
    return earlier.import_serial != later.import_serial and earlier.file_stamp != later.file_stamp


class _RestoringLoader:
    """Stands in for a module's loader until the module runs, so the module never sees it."""

    def __init__(self, spec: ModuleSpec, restorer: Restorer) -> None:
        self._spec = spec
        self._loader: Any = spec.loader
        self._restorer = restorer

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        self._restorer.apply(self._spec.name)


class _Changes:
    """Brings one module in line with the host's."""

    def __init__(self, module: ModuleType, pool_words: Collection[str]) -> None:
        #: The paths of the values that differ, and could not be set.
        self.left_behind: list[str] = []
        self._module = module
        self._pool_words = pool_words
        self._derived: set[str] | None = None
        #: By id, the objects that already stand for one of the host's, and so must not change.
        self._settled: dict[int, object] = {}

    def make(
        self,
        owner: Any,
        ours: Mapping[str, Any],
        theirs: Mapping[str, Description],
        earlier: Mapping[str, Description],
        prefix: str = "",
    ) -> None:
        """What the host has not changed since `earlier` is left alone: it may be a tool's state."""
        plain, known = {}, len(self.left_behind)
        for name, description in theirs.items():
            value, before = ours.get(name, _MISSING), earlier.get(name)
            if description == before or _matches(value, description):
                self._settle(value)
            elif isinstance(description, Fields) and kind_of(value) == description.kind:
                fields = fields_of(value) or {}
                old = before.fields if isinstance(before, Fields) else {}
                self.make(value, fields, description.fields, old, f"{prefix}{name}.")
            elif self._is_pools(owner, name):
                self._settle(value)
                message = "%s.%s%s keeps the value that it gets in a worker."
                _log.info(message, self._module.__name__, prefix, name, extra={"once": True})
            elif isinstance(description, Plain):
                plain[name] = description
            else:
                self.left_behind.append(prefix + name)
        if type(owner) is dict:
            for name in (earlier or ours).keys() - theirs.keys():
                owner.pop(name, None)
        for name in self._guards(owner, plain, self.left_behind[known:]):
            del plain[name]
            if len(self.left_behind) == known:  # else the warning names what it guards
                self.left_behind.append(prefix + name)
        for name, description in plain.items():
            try:
                new = self._merged(ours.get(name, _MISSING), _value_of(description))
                _set(owner, name, self._settled_equal(new))
            except Exception:
                self.left_behind.append(prefix + name)

    def _guards(self, owner: Any, names: Collection[str], left_behind: list[str]) -> set[str]:
        if names and owner is self._module:
            return exempt.guards_of(owner, left_behind).intersection(names)
        return {name for name in names if left_behind and name.startswith("_")}

    def _is_pools(self, owner: Any, name: str) -> bool:
        if self._derived is None:
            self._derived = exempt.derived_from(self._module, {"getpid", *self._pool_words})
        if name in self._derived:
            return True
        if not any(each.__name__ == "BaseSettings" for each in type(owner).__mro__):
            return False
        prefix = getattr(owner, "model_config", {}).get("env_prefix", "")
        return f"{prefix}{name}".lower() in {word.lower() for word in self._pool_words}

    def _settled_equal(self, new: Any) -> Any:
        """After `CURRENT = TEST` in the host, `CURRENT is TEST` should hold here too."""
        if is_own_instance(new) and id(new) not in self._settled:
            alike = (each for each in self._settled.values() if type(each) is type(new))
            return next((each for each in alike if as_plain(each) == as_plain(new)), new)
        return new

    def _merged(self, old: Any, new: Any) -> Any:
        """`old`, changed in place if it can be, as a default argument or the like may hold it."""
        if type(old) is not type(new) or not _is_mutable(old):
            return new
        if id(old) in self._settled:
            return old if as_plain(old) == as_plain(new) else new
        self._settled[id(old)] = old
        if is_a(old, dict):
            merged = {key: self._merged(old.get(key, _MISSING), each) for key, each in new.items()}
            old.clear()
            for key, each in merged.items():
                old[key] = each
        elif is_a(old, _CONTAINERS):
            old.clear()
            (old.update if is_a(old, set) else old.extend)(new)
        else:
            ours = fields_of(old) or {}
            for key, each in (fields_of(new) or {}).items():
                if not self._is_pools(old, key):
                    _set(old, key, self._merged(ours.get(key, _MISSING), each))
        return old

    def _settle(self, value: Any) -> None:
        waiting = [value]
        while waiting and len(self._settled) < _MOST_SETTLED:
            if _is_mutable(each := waiting.pop()) and id(each) not in self._settled:
                self._settled[id(each)] = each
                waiting += _parts(each)


def _matches(value: Any, description: Description) -> bool:
    if value is _MISSING or isinstance(description, Fields):
        return False
    if not isinstance(description, Plain):
        return as_opaque(value).resembles(description)
    if as_plain(value) == description:
        return True
    with contextlib.suppress(Exception):  # a set has its own order in each process
        return is_a(value, set | frozenset) and bool(value == _value_of(description))
    return False


def _value_of(description: Plain) -> Any:
    return pickle.loads(description.pickled)


def _is_mutable(value: Any) -> bool:
    if is_a(value, _CONTAINERS):
        return True
    is_value = is_a(value, (tuple, str, int, float, bytes, frozenset, enum.Enum))
    return is_own_instance(value) and not is_value


def _parts(value: Any) -> list[Any]:
    if is_a(value, _CONTAINERS):
        return list(value.values() if is_a(value, dict) else value)
    return list((fields_of(value) or {}).values())


def _set(owner: Any, name: str, value: Any) -> None:
    if type(owner) is dict:
        owner[name] = value
    elif is_a(owner, type | ModuleType):
        setattr(owner, name, value)
    else:
        object.__setattr__(owner, name, value)  # it may be frozen
