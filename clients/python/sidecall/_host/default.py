"""The executor that bridges use when they are given none, and finding a bridge by name."""

from __future__ import annotations

import importlib
import pkgutil
from typing import Any

from sidecall._host.executor import Executor

# A dictionary for its atomic `setdefault`: a lock could be held across a fork.
_default: dict[None, Executor] = {}


def set_default_executor(executor: Executor | None) -> None:
    """Set the executor of bridged tools that name none, for calls from now on. None unsets it."""
    if executor is None:
        _default.clear()
    else:
        _default[None] = executor


def default_executor() -> Executor:
    return _default.get(None) or _default.setdefault(None, Executor())


def get_integration(name: str) -> Any:
    """The bridge to a framework, such as "autogen". That framework is imported now."""
    package = importlib.import_module("sidecall.integrations")
    names = [m.name for m in pkgutil.iter_modules(package.__path__) if not m.name.startswith("_")]
    module = name.replace("-", "_")
    if module not in names:
        raise ValueError(f"There is no integration named '{name}'. There are: {', '.join(names)}.")
    return importlib.import_module(f"sidecall.integrations.{module}").INTEGRATION
