"""Scopes: the context that calls inherit from the code around them, and their common end."""

from __future__ import annotations

import contextvars
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

_WIRE_NAMES = {"run_id": "runId", "thread_id": "threadId", "user_id": "userId"}


class Cancellable(Protocol):
    def cancel(self) -> None: ...


@dataclass(eq=False)
class Scope:
    """A `with executor.scope()` block, or the inside of a host tool."""

    #: The `scope_key` of the executor that this scope is for. Other executors ignore the scope.
    key: object
    context: Mapping[str, Any]
    outer: Scope | None
    #: Whether the contexts of outer scopes are ignored, as inside a tool or a resumed run.
    replaces_outer: bool = False
    #: The calls in flight that were made inside the scope.
    calls: set[Cancellable] = field(default_factory=set)
    closed: bool = False


#: The innermost scope, of any executor.
SCOPE: contextvars.ContextVar[Scope | None] = contextvars.ContextVar("sidecall_scope", default=None)


def wire_context(context: Mapping[str, Any]) -> dict[str, Any]:
    """The context with its ids under the protocol's names.

    `user_id` must become `userId` wherever it is given, as the cache keeps users apart by that key.
    """
    wire = {key: value for key, value in context.items() if key not in _WIRE_NAMES}
    for key, wire_name in _WIRE_NAMES.items():
        if context.get(key) is not None:
            wire[wire_name] = str(context[key])
    return wire


def scopes_of(key: object) -> list[Scope]:
    """One executor's scopes that the current code is in, outermost first."""
    found: list[Scope] = []
    scope = SCOPE.get()
    while scope is not None:
        if scope.key is key:
            found.insert(0, scope)
        scope = scope.outer
    return found


def context_of(scopes: list[Scope]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for scope in scopes:
        if scope.replaces_outer:
            merged.clear()
        merged.update(scope.context)
    return merged


@contextmanager
def new_scope(key: object, context: Mapping[str, Any]) -> Iterator[None]:
    """Leaving the block cancels the calls that were made in it and are still in flight."""
    scope = Scope(key, context, SCOPE.get())
    SCOPE.set(scope)
    try:
        yield
    finally:
        scope.closed = True
        # `reset` would raise if a web framework leaves the block in another context.
        SCOPE.set(scope.outer)
        for call in list(scope.calls):
            call.cancel()
