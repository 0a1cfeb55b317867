"""Which of a file's objects and classes from other frameworks are its tools."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterator, Mapping
from types import FunctionType, ModuleType
from typing import Any

from sidecall._shipping.reach import names_in
from sidecall._tools.foreign import layers_of
from sidecall._tools.marks import is_framework_tool, is_marked
from sidecall._worker.selection import Selection


def add_from(
    module: ModuleType, names: list[str], selection: Selection, *, is_exported: bool
) -> None:
    """Offers those of `names` that are such tools. An exported one need not be the file's own."""
    members = {name: getattr(module, name) for name in names}
    found = {
        n: each for n, each in members.items() if is_framework_tool(each) and not is_marked(each)
    }
    if not found:
        return
    everything = list(vars(module).values())
    marked = [spec._original for spec in selection.specs if is_marked(spec._source)]
    imported = set() if is_exported else _ids_in_other_modules(module)
    used = set() if is_exported else _names_in_code_of(module)
    for name, member in found.items():
        if id(member) in imported or _stands_behind_another(member, everything, marked):
            continue
        # Such as a shell that a narrow function is built on. Serving it would undo that function.
        if name in used and (marked or not _is_written_in(module, member)):
            why = "The file's own code uses it, so it is taken for a helper"
            selection.pass_over(name, f"{why}. To serve it, put it in a list named TOOLS.")
        else:
            selection.offer(name, member)


def _stands_behind_another(member: Any, everything: list[Any], marked: list[Any]) -> bool:
    """Whether it has a marked copy or, for a class, an instance or a subclass."""
    if not isinstance(member, type):
        return any(each is member for each in marked)
    if inspect.isabstract(member) and not hasattr(member, "_run"):
        return True
    lists = [each for each in everything if type(each) in (list, tuple)]
    for each in (*everything, *(entry for entries in lists for entry in entries)):
        if issubclass(type(each), member):
            return True
        is_subclass = isinstance(each, type) and each is not member and issubclass(each, member)
        if is_subclass and (is_marked(each) or not _is_named(member)):
            return True
    return False


def _is_named(cls: type) -> bool:
    field = getattr(cls, "model_fields", {}).get("name")
    name = field.default if field else getattr(cls, "name", None)
    return isinstance(name, str) and bool(name)


def _ids_in_other_modules(module: ModuleType) -> set[int]:
    """An object does not say where it was made, but its maker still holds it."""
    others = [each for each in list(sys.modules.values()) if type(each) is ModuleType]
    return {
        id(value) for each in others if each is not module for value in list(vars(each).values())
    }


def _is_written_in(module: ModuleType, member: Any) -> bool:
    homes = (getattr(each, "__module__", None) for each in layers_of(member))
    return module.__name__ in homes


def _names_in_code_of(module: ModuleType) -> set[str]:
    return {
        name for each in _functions_in(vars(module), module) for name in names_in(each.__code__)
    }


def _functions_in(members: Mapping[str, Any], module: ModuleType) -> Iterator[FunctionType]:
    for member in list(members.values()):
        if isinstance(member, type):
            if member.__module__ == module.__name__ and members is vars(module):
                yield from _functions_in(vars(member), module)
        elif type(member) is FunctionType or is_framework_tool(member):
            for each in layers_of(member):
                if type(each) is FunctionType and each.__globals__ is vars(module):
                    yield each
