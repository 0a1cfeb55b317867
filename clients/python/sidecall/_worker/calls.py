"""Which call the running code belongs to."""

from __future__ import annotations

import contextvars
from typing import Any

Params = dict[str, Any]

#: The params of the calls that have not been answered, by their request's id.
OPEN: dict[Any, Params] = {}
CURRENT: contextvars.ContextVar[Params | None] = contextvars.ContextVar("call", default=None)


def current() -> Params:
    """A thread that a tool starts has no context, so it counts as part of the only open call."""
    open_calls = list(OPEN.values())
    return CURRENT.get() or (open_calls[0] if len(open_calls) == 1 else {})
