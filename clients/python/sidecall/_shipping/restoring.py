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

# This logger is not in the tree of loggers, where a module's `dictConfig` would disable it.
_log = logging.Logger("sidecall")
_MISSING: Any = object()
_CONTAINERS = dict, list, set, deque
_MOST_MATCHED = 100_000


class Restorer:
    """An import hook, so that a module gets its values before another can copy one out of it."""

    def __init__(self) -> None:
        self._wanted: dict[str, ModuleValues] = {}
        self._applied: dict[str, ModuleValues] = {}
        #: The names through which a module reads its pool's settings. Values made from those are
        #: kept.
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
        wanted = self._wanted[name]
        earlier = self._applied.get(name)
        self._applied[name] = wanted
        module = sys.modules[name]
        update = _ModuleUpdate(module, self._pool_words)
        update.apply_to(
            module, namespace_of(module), wanted.values, earlier.values if earlier else {}
        )
        for variable in update.left_behind:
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


class _ModuleUpdate:
    """Brings one module in line with the host's."""

    def __init__(self, module: ModuleType, pool_words: Collection[str]) -> None:
        #: The paths of the values that differ, and could not be set.
        self.left_behind: list[str] = []
        self._module = module
        self._pool_words = pool_words
        self._derived: set[str] | None = None
        #: By id, the objects that already equal one of the host's. They must not be changed in
        #: place.
        self._matched: dict[int, object] = {}

    def apply_to(
        self,
        holder: Any,
        in_worker: Mapping[str, Any],
        in_host: Mapping[str, Description],
        earlier: Mapping[str, Description],
        prefix: str = "",
    ) -> None:
        """Gives the module, object or dictionary `holder` the host's values.

        A value that the host has not changed since the `earlier` snapshot is left alone, as it may
        be a tool's state by now.
        """
        plain = {}
        left_behind_before = len(self.left_behind)
        for name, description in in_host.items():
            value = in_worker.get(name, _MISSING)
            before = earlier.get(name)
            if description == before or _matches(value, description):
                self._mark_matched(value)
            elif isinstance(description, Fields) and kind_of(value) == description.kind:
                fields = fields_of(value) or {}
                old = before.fields if isinstance(before, Fields) else {}
                self.apply_to(value, fields, description.fields, old, f"{prefix}{name}.")
            elif self._is_set_by_pool(holder, name):
                self._mark_matched(value)
                message = "%s.%s%s keeps the value that it gets in a worker."
                _log.info(message, self._module.__name__, prefix, name, extra={"once": True})
            elif isinstance(description, Plain):
                plain[name] = description
            else:
                self.left_behind.append(prefix + name)
        if type(holder) is dict:
            for name in (earlier or in_worker).keys() - in_host.keys():
                holder.pop(name, None)
        for name in self._setup_flags(holder, plain, self.left_behind[left_behind_before:]):
            del plain[name]
            # Otherwise the warning names the value that the flag is about.
            if len(self.left_behind) == left_behind_before:
                self.left_behind.append(prefix + name)
        for name, description in plain.items():
            try:
                new = self._merged(in_worker.get(name, _MISSING), _value_of(description))
                _set(holder, name, self._equal_matched_object(new))
            except Exception:
                self.left_behind.append(prefix + name)

    def _setup_flags(self, holder: Any, names: Collection[str], left_behind: list[str]) -> set[str]:
        """Those of `names` that may say that a value which is left behind has been set up."""
        if names and holder is self._module:
            return exempt.setup_flags_of(holder, left_behind).intersection(names)
        return {name for name in names if left_behind and name.startswith("_")}

    def _is_set_by_pool(self, holder: Any, name: str) -> bool:
        if self._derived is None:
            self._derived = exempt.derived_from(self._module, {"getpid", *self._pool_words})
        if name in self._derived:
            return True
        if not any(each.__name__ == "BaseSettings" for each in type(holder).__mro__):
            return False
        prefix = getattr(holder, "model_config", {}).get("env_prefix", "")
        return f"{prefix}{name}".lower() in {word.lower() for word in self._pool_words}

    def _equal_matched_object(self, new: Any) -> Any:
        """After `CURRENT = TEST` in the host, `CURRENT is TEST` should hold here too."""
        if is_own_instance(new) and id(new) not in self._matched:
            alike = (each for each in self._matched.values() if type(each) is type(new))
            return next((each for each in alike if as_plain(each) == as_plain(new)), new)
        return new

    def _merged(self, old: Any, new: Any) -> Any:
        """The value to set. If possible it is `old`, changed in place, as others may hold it."""
        if type(old) is not type(new) or not _is_mutable(old):
            return new
        if id(old) in self._matched:
            return old if as_plain(old) == as_plain(new) else new
        self._matched[id(old)] = old
        if is_a(old, dict):
            merged = {key: self._merged(old.get(key, _MISSING), each) for key, each in new.items()}
            old.clear()
            for key, each in merged.items():
                old[key] = each
        elif is_a(old, _CONTAINERS):
            old.clear()
            if is_a(old, set):
                old.update(new)
            else:
                old.extend(new)
        else:
            in_worker = fields_of(old) or {}
            for key, each in (fields_of(new) or {}).items():
                if not self._is_set_by_pool(old, key):
                    _set(old, key, self._merged(in_worker.get(key, _MISSING), each))
        return old

    def _mark_matched(self, value: Any) -> None:
        waiting = [value]
        while waiting and len(self._matched) < _MOST_MATCHED:
            each = waiting.pop()
            if _is_mutable(each) and id(each) not in self._matched:
                self._matched[id(each)] = each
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


def _set(holder: Any, name: str, value: Any) -> None:
    if type(holder) is dict:
        holder[name] = value
    elif is_a(holder, type | ModuleType):
        setattr(holder, name, value)
    else:
        object.__setattr__(holder, name, value)  # it may be frozen
