"""Which call the running code belongs to."""

from __future__ import annotations

import contextvars
from typing import Any

Params = dict[str, Any]

#: The params of the calls that have not been answered, by their request's id.
OPEN: dict[Any, Params] = {}
#: The params of the call that has started the running code.
CURRENT: contextvars.ContextVar[Params | None] = contextvars.ContextVar("call", default=None)


def current() -> Params:
    """The params of the running code's call, or an empty dictionary if that is unknown.

    A thread that a tool has started has no context. It counts as part of the open call, if there is
    only one.
    """
    open_calls = list(OPEN.values())
    return CURRENT.get() or (open_calls[0] if len(open_calls) == 1 else {})
