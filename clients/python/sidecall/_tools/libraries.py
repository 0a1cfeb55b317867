"""Recognising other libraries' objects without importing the libraries."""

from __future__ import annotations

import sys
from typing import Any


def is_instance(value: Any, module: str, *classes: str) -> bool:
    """Whether the value is of one of the module's classes. False if that is not imported."""
    loaded = sys.modules.get(module)
    if loaded is None:
        return False
    return isinstance(value, tuple([getattr(loaded, name, ()) for name in classes]))


def has_own_text(value: Any) -> bool:
    """Whether the value's `str` says more than its class and its address."""
    cls: Any = type(value)
    return cls.__str__ is not object.__str__ or cls.__repr__ is not object.__repr__
