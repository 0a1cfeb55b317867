"""Which calls the current code runs inside, as a tool, a hook or an approver."""

from __future__ import annotations

import contextvars
from collections.abc import Iterator

from sidecall._errors import LimitExceededError
from sidecall._wire.transport import Connection

#: Each sidecar bounds the nesting of its own calls. Only the host can count the sidecars.
_MOST_SIDECARS = 16


class EnclosingCall:
    """A call whose tool, hook or port is running.

    A task that such code starts may outlive it, so `is_running` says whether the call still counts.
    """

    __slots__ = ("connection", "invocation_id", "is_running", "outer")

    def __init__(
        self, connection: Connection, invocation_id: str, outer: EnclosingCall | None
    ) -> None:
        self.connection = connection
        self.invocation_id = invocation_id
        self.outer = next(_running(outer), None)
        self.is_running = True


ENCLOSING: contextvars.ContextVar[EnclosingCall | None] = contextvars.ContextVar(
    "sidecall_enclosing", default=None
)


def parent_on(connection: Connection) -> str | None:
    """The invocation id of that sidecar's innermost call which the current code runs inside."""
    innermost = ENCLOSING.get()
    if innermost is None:
        return None
    others = set()
    for each in _running(innermost):
        if each.connection is connection:
            return each.invocation_id
        others.add(each.connection)
    if len(others) >= _MOST_SIDECARS:
        raise LimitExceededError(
            f"The call was refused: it is nested in the calls of {len(others)} other executors. "
            "A tool, a hook or an approver may be calling itself.",
            {"limit": "call_depth", "max": _MOST_SIDECARS},
        )
    return None


def _running(enclosing: EnclosingCall | None) -> Iterator[EnclosingCall]:
    while enclosing is not None:
        if enclosing.is_running:
            yield enclosing
        enclosing = enclosing.outer
