"""The executor that bridges use when they are given none."""

from __future__ import annotations

from sidecall._host.executor import Executor

# Holds at most one executor. A dictionary has an atomic `setdefault`, whereas a lock could be left
# held in a forked child.
_default: dict[None, Executor] = {}


def set_default_executor(executor: Executor | None) -> None:
    """Choose the executor for bridged tools that were made without one.

    It applies to all calls from now on, also of tools that exist already. After `None`, a plain
    `Executor()` is made when one is next needed.
    """
    if executor is None:
        _default.clear()
    else:
        _default[None] = executor


def default_executor() -> Executor:
    return _default.get(None) or _default.setdefault(None, Executor())
