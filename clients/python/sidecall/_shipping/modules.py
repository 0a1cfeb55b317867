"""Telling the user's own modules from libraries, and inspecting values without side effects."""

from __future__ import annotations

import contextlib
import inspect
import os
import sys
from types import FunctionType, ModuleType
from typing import Any

#: Packages that have made an executor. They are the user's own even if they are installed.
APPLICATIONS: set[str] = set()

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_INSTALLED = f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}"


def namespace_of(module: object) -> dict[str, Any]:
    """A module's variables, read without `getattr`, which would make a lazy module load."""
    return object.__getattribute__(module, "__dict__") if is_a(module, ModuleType) else {}


def is_a(value: object, kind: Any) -> bool:
    """As `isinstance`, without asking for `__class__`, which a lazy proxy would act on."""
    return issubclass(type(value), kind)


def is_own(module_name: object) -> bool:
    """Whether the module is the user's own code, as opposed to Python's or an installed library."""
    if not isinstance(module_name, str):
        return False
    package = module_name.partition(".")[0]
    if package == "sidecall":
        return False
    if package == "__main__" or package in APPLICATIONS:
        return True
    namespace = namespace_of(sys.modules.get(module_name))
    place = namespace.get("__file__") or next(iter(namespace.get("__path__", ())), None)
    return isinstance(place, str) and is_own_place(place)


def is_own_place(place: str) -> bool:
    return not place.startswith(_STANDARD_LIBRARY) and not any(map(place.__contains__, _INSTALLED))


def is_own_instance(value: object) -> bool:
    return not is_a(value, type) and is_own(type(value).__module__)


def home_of(value: Any) -> Any:
    """The name of the module that defines the value or its class. For a module, its own name."""
    if is_a(value, ModuleType):
        return namespace_of(value).get("__name__")
    return value.__module__ if is_a(value, type | FunctionType) else type(value).__module__


def is_bookkeeping(name: str) -> bool:
    """Whether this attribute is Python's, pytest's or ours, and holds nothing of the user's."""
    holds_fields = name in ("__pydantic_private__", "__pydantic_extra__")
    return name.startswith(("__", "_abc_", "_sidecall_", "@")) and not holds_fields


def attributes_of(value: object) -> dict[str, Any]:
    """What an instance holds in its dictionary and its slots."""
    attributes: dict[str, Any] = {}
    for cls in type(value).__mro__:
        for name, member in vars(cls).items():
            if inspect.ismemberdescriptor(member) and not is_bookkeeping(name):
                with contextlib.suppress(AttributeError):  # an empty slot
                    attributes[name] = member.__get__(value)
    with contextlib.suppress(AttributeError):
        attributes |= object.__getattribute__(value, "__dict__")
    return attributes


def file_stamp(path: str | None) -> tuple[int, int] | None:
    try:
        status = os.stat(path or "")
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns
