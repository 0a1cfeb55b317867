"""What tells one tool from another of the same name and schema: its code and what it is bound to.

Immutable plain values go into the digest with the code. Any other object is state, which can only
be known by its identity in this process.
"""

from __future__ import annotations

import functools
import hashlib
import inspect
import sys
import types
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from sidecall._tools import introspect, plain_values
from sidecall._tools.code_facts import facts_of
from sidecall._tools.instances import Instance, instance_of

#: A value that is nested more deeply than this counts as state.
_MOST_DEPTH = 64
_KEPT_INSTANCES = "_sidecall_instances"
_BOUND_METHODS = (types.BuiltinMethodType, types.MethodWrapperType)
_DESCRIPTORS = (types.MethodDescriptorType, types.WrapperDescriptorType)


class Definition(NamedTuple):
    digest: str
    #: The objects whose state the tool depends on. Their tokens last while these are held.
    instances: list[Instance]


def definition_of(code: Any, others: Iterable[Any], known_defaults: Collection[str]) -> Definition:
    """Describes a tool's callable, and `others` that decide what it does.

    The defaults of the parameters in `known_defaults` are left out: the schema has them.
    """
    main = introspect.innermost(code)  # described by itself too, as a wrapper in C would hide it
    digester = _Digester(main, known_defaults)
    digest = _hashed([digester.describe(each) for each in (code, main, *others)])
    return Definition(digest, list(digester.instances.values()))


class _Digester:
    """Describes values as text. Stored approvals hold the digest, so that text must not change."""

    def __init__(self, main: Any, known_defaults: Collection[str]) -> None:
        self._main = main
        self._known_defaults = known_defaults
        #: The tool's own module is left out of names: it may be `__main__` in only some processes.
        self._main_module = getattr(main, "__module__", None)
        #: Each value's description, by its id. The value is held too, so that its id is not reused.
        self._described: dict[int, tuple[object, str]] = {}
        self._depth = 0
        self.instances: dict[int, Instance] = {}

    def describe(self, value: Any) -> str:
        if type(value) is int:
            return hex(value)
        if type(value) is functools.partial and not value.args and not value.keywords:
            return self.describe(value.func)  # `tool` wraps a method in one, to hold its options
        if known := self._described.get(id(value)):
            return known[1]
        if self._depth >= _MOST_DEPTH:
            return self._state(value)
        self._described[id(value)] = value, f"cycle {self._depth}"
        self._depth += 1
        text = _hashed(self._parts(value))
        self._depth -= 1
        self._described[id(value)] = value, text
        return text

    def _parts(self, value: Any) -> list[str]:
        cls = type(value)  # `isinstance` would make a lazy proxy load its target
        if cls is types.FunctionType:
            return self._keeping_instances(value, self._function(value))
        if issubclass(cls, functools.partial):
            return self._keeping_instances(value, self._partial(value))
        if cls is types.MethodType:
            return ["method", self.describe(value.__func__), self.describe(value.__self__)]
        if issubclass(cls, _BOUND_METHODS):
            return ["built-in", value.__qualname__, self.describe(value.__self__)]
        if issubclass(cls, _DESCRIPTORS):
            return ["built-in", value.__qualname__]
        if issubclass(cls, types.ModuleType):
            return ["module", str(object.__getattribute__(value, "__dict__").get("__name__"))]
        if issubclass(cls, type):
            return ["class", self._name(value), *self._methods_of_local(value)]
        if introspect.has_base(cls, "functools", "_lru_cache_wrapper"):
            return [self.describe(value.__wrapped__)]
        if introspect.has_base(cls, "pydantic", "FieldInfo"):
            return ["field", self.describe(value.default), self.describe(value.default_factory)]
        return [*self._data(value), *map(self.describe, _called_through(value))]

    def _data(self, value: Any) -> list[str]:
        cls = type(value)
        fields = None
        if issubclass(cls, tuple):
            parts = list(map(self.describe, value))
        elif issubclass(cls, frozenset):
            parts = sorted(map(self.describe, value))
        elif (text := plain_values.text_of(value)) is not None:
            parts = [text]
        elif (fields := plain_values.fields_of(value)) is not None:
            parts = list(self._named(fields))
        else:
            return [self._state(value)]
        if plain_values.has_other_attributes(value, fields or {}):
            self._state(value)
        return [self._name(cls), *parts]

    def _function(self, function: types.FunctionType) -> Iterator[str]:
        code = function.__code__
        module = function.__globals__.get("__name__")
        is_main = function is self._main
        if not is_main and _is_library_function(function):
            yield from ("library", self._name(function))
            return
        facts = facts_of(code)
        yield facts.digest
        if not is_main and module != self._main_module:
            yield str(module)  # equal code in another module reads other globals
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            try:
                value = cell.cell_contents
            except ValueError:  # not assigned yet
                yield self._state(cell)
            else:
                yield self._state(cell) if name in facts.rebound else self.describe(value)
        defaults = introspect.defaults_of(function)
        known = self._known_defaults if is_main else ()
        yield from self._named({k: v for k, v in defaults.items() if k not in known})
        if (wrapped := vars(function).get("__wrapped__")) is not None:
            yield self.describe(wrapped)

    def _partial(self, partial: functools.partial[Any]) -> Iterator[str]:
        yield from ("partial", self.describe(partial.func), self.describe(partial.args))
        yield from self._named(partial.keywords)

    def _methods_of_local(self, cls: type) -> Iterator[str]:
        """The methods of a class that a function has defined, which may close over its values.

        The objects that they hold do not count as the tool's state.
        """
        if "<locals>" not in cls.__qualname__:
            return
        instances = dict(self.instances)
        described = dict(self._described)
        yield from self._named({k: v for k, v in vars(cls).items() if _is_authors_method(k, v)})
        self.instances, self._described = instances, described

    def _named(self, values: Mapping[str, Any]) -> Iterator[str]:
        for name in sorted(values):
            yield from (name, self.describe(values[name]))

    def _name(self, item: Any) -> str:
        module = str(item.__module__)
        if (package := module.partition(".")[0]) in sys.stdlib_module_names:
            module = package  # its inner modules differ between versions
        return f"{'' if item.__module__ == self._main_module else module}:{item.__qualname__}"

    def _state(self, value: object) -> str:
        self.instances[id(value)] = instance_of(value)
        return "state"

    def _keeping_instances(self, holder: Any, parts: Iterator[str]) -> list[str]:
        """Runs `parts`, and stores the instances that it finds on `holder`, to keep them alive."""
        before = len(self.instances)
        described = list(parts)
        if len(self.instances) > before:
            vars(holder)[_KEPT_INSTANCES] = tuple(self.instances.values())[before:]
        return described


def _called_through(value: Any) -> list[Any]:
    """The code of a callable object, and the function that it wraps if a decorator made it."""
    if not callable(value):
        return []
    call = next(vars(each)["__call__"] for each in type(value).__mro__ if "__call__" in vars(each))
    inner = [call, inspect.getattr_static(value, "__wrapped__", None)]
    return [each for each in inner if callable(each) and not issubclass(type(each), _DESCRIPTORS)]


def _is_library_function(function: types.FunctionType) -> bool:
    """Whether to describe it by its name alone, as its code would change with each upgrade."""
    if function.__closure__ or "<" in function.__qualname__ or "__wrapped__" in vars(function):
        return False
    package = str(function.__globals__.get("__name__")).partition(".")[0]
    return package in sys.stdlib_module_names or "-packages/" in function.__code__.co_filename


def _is_authors_method(name: str, member: Any) -> bool:
    """False for the methods that `dataclasses` generates, which have no file."""
    if type(member) is not types.FunctionType:
        return False
    return member.__qualname__.endswith(f".{name}") and member.__code__.co_filename != "<string>"


def _hashed(parts: list[str]) -> str:
    text = "".join([f"{len(part)}:{part}" for part in parts])
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
