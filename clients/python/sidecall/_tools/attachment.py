"""What a bridge and a tool exchange beside the arguments and the result."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

#: AG2's `ContextVariables`. A worker gets them pickled.
CONTEXT_VARIABLES = "contextVariables"
#: A framework's own object for the call, such as AG2's `ChatContext`. It stays in the host.
CALL_CONTEXT = "callContext"
#: The `ReplyResult` or the target that an AG2 tool has returned.
HANDOFF = "handoff"
#: What an AutoGen tool's `save_state_json` gives.
STATE = "state"
#: The events of an AutoGen stream tool. A worker sends them as progress.
EVENTS = "events"


class Attachment:
    """Values for one call that no model, rule, hook or ledger sees.

    A host tool shares this object with its bridge, so the values are the live objects. A worker has
    a copy, whose values are JSON: nothing that a worker sends is ever unpickled.
    """

    __slots__ = ("given", "is_live", "on_event", "returned")

    def __init__(self, given: dict[str, Any] | None = None, *, is_live: bool) -> None:
        self.given = given or {}
        self.returned: dict[str, Any] = {}
        self.is_live = is_live
        self.on_event: Callable[[Any], Awaitable[object]] | None = None

    def on_the_wire(self, values: dict[str, Any]) -> dict[str, Any] | None:
        """What to send for `values`.

        Live ones become `{}`, which keeps the call out of the cache.
        """
        if not values:
            return None
        return {} if self.is_live else values
