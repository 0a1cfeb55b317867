"""Naming the part of a tool that keeps it from being shipped."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence
from types import FunctionType, MethodType
from typing import Any

import cloudpickle

from sidecall._shipping.modules import attributes_of, is_a, is_own_instance
from sidecall._shipping.reach import names_in
from sidecall._tools import introspect
from sidecall._tools.spec import ToolSpec

_MOST_DEPTH = 8
_MOST_ITEMS = 100


def unpicklable(specs: Sequence[ToolSpec], error: Exception) -> str:
    """The message for tools that cannot be pickled, with the path to the object at fault."""
    spec = next((each for each in specs if _size(each) is None), specs[0])
    path, value = "", _root(spec)
    seen = {id(value)}
    for _ in range(_MOST_DEPTH):
        unseen = (each for each in _parts(path, value) if id(each[1]) not in seen)
        faulty = next(((name, part) for name, part in unseen if _size(part) is None), None)
        if faulty is None:
            break
        path, value = faulty
        seen.add(id(value))
    where = f"'{path}' is a {type(value).__name__}, which cannot be pickled: " if path else ""
    return (
        f"Tool '{spec.name}' cannot be shipped to a worker: {where}{error}. Have the worker build "
        "that object, with service(...) or inside the tool, or keep the tool in this process "
        "with isolate=False."
    )


def too_large(specs: Iterable[ToolSpec], most_bytes: float) -> str:
    """The message for tools whose pickle is too large, with the variable that holds most of it."""
    spec = max(specs, key=lambda each: _size(each) or 0)
    path, value = "", _root(spec)
    size = _size(spec) or 0
    for _ in range(_MOST_DEPTH):
        sized = [(_size(part) or 0, name, part) for name, part in _parts(path, value)]
        largest = max(sized, key=lambda each: each[0], default=None)
        if largest is None or largest[0] < size / 2:
            break
        _, path, value = largest
    where = f" Its variable '{path}' holds {(_size(value) or 0) / 1e6:.0f} MB." if path else ""
    return (
        f"Tool '{spec.name}' is too large to ship to a worker: a message takes {most_bytes:.0f} "
        f"bytes (limits.frame_bytes).{where} Load that in a module that the tool imports, or in "
        "a service(...)."
    )


def _root(spec: ToolSpec) -> Any:
    return spec._service.factory if spec._service else spec._code


def _size(value: Any) -> int | None:
    """The length of the value's pickle, or None if it cannot be pickled."""
    try:
        return len(cloudpickle.dumps(value))
    except Exception:
        return None


def _parts(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    """What the value holds, each under the name that its author knows.

    A library's objects are not looked into.
    """
    if is_a(value, functools.partial):
        yield path, value.func
        yield from ((f"argument {at + 1}", each) for at, each in enumerate(value.args))
        yield from value.keywords.items()
    elif is_a(value, MethodType):
        yield path or "self", value.__self__
        yield path, value.__func__
    elif is_a(value, FunctionType):
        yield from _variables_of(value)
    elif is_a(value, type):
        yield from ((path, each) for each in vars(value).values() if is_a(each, FunctionType))
    elif type(value) is dict and len(value) <= _MOST_ITEMS:
        yield from ((f"{path}[{key!r}]", each) for key, each in value.items())
    elif type(value) in (list, tuple) and len(value) <= _MOST_ITEMS:
        yield from ((f"{path}[{at}]", each) for at, each in enumerate(value))
    elif is_own_instance(value):
        yield from ((f"{path or 'self'}.{key}", each) for key, each in attributes_of(value).items())
        yield path, type(value)


def _variables_of(function: FunctionType) -> Iterator[tuple[str, Any]]:
    yield from introspect.closed_over(function).items()
    for name in names_in(function.__code__):
        if name in function.__globals__:
            yield name, function.__globals__[name]
    yield from introspect.defaults_of(function).items()
