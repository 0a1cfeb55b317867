"""`Executor.decisions`: waiting for the decisions on deferred requests."""

from __future__ import annotations

import time
from asyncio import get_running_loop
from dataclasses import dataclass
from functools import partial
from typing import Any

from sidecall._errors import SidecarError
from sidecall._host import numbers
from sidecall._host.approval import ApprovalRequest, request_from_wire
from sidecall._host.engine import Engine
from sidecall._host.outage import retry_while_store_fails
from sidecall._wire import codec
from sidecall._wire.loops import Loop, run_blocking

#: A sidecar that dies is started again, unless it has died twice within this time.
_LEAST_SECONDS_BETWEEN_DEATHS = 5


@dataclass(frozen=True)
class Decided:
    """What has become of a deferred request, as `Executor.decisions` yields it.

    Attributes:
        request: The request that was decided.
        outcome: "approved", "denied", "expired", or "void" if the tool has changed since.
        by: The name of whoever decided, if one was given.
        reason: The reason that was given with the decision.
        arguments: The new arguments, if the approver has edited them.
    """

    request: ApprovalRequest
    outcome: str
    by: str | None = None
    reason: str | None = None
    arguments: dict[str, Any] | None = None

    @property
    def approval_id(self) -> str:
        """The id to pass to `Executor.resume`."""
        return self.request.id

    @property
    def approved(self) -> bool:
        """Whether the call may now be resumed."""
        return self.outcome == "approved"


class Decisions:
    """An iterator, sync and async, over the decisions on deferred requests.

    A decision counts as delivered only when the next one is asked for, so a crash in the loop's
    body loses none.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._params: dict[str, Any] = {"limit": 1}
        self._has_begun = False
        self._last_death = -float("inf")

    def __iter__(self) -> Decisions:
        return self

    def __next__(self) -> Decided:
        if (decided := run_blocking(self._next(None))) is None:
            raise StopIteration
        return decided

    def __aiter__(self) -> Decisions:
        return self

    async def __anext__(self) -> Decided:
        if (decided := await self._next(get_running_loop())) is None:
            raise StopAsyncIteration
        return decided

    async def _next(self, loop: Loop | None) -> Decided | None:
        return await retry_while_store_fails(loop, "hear of decisions", partial(self._watch, loop))

    async def _watch(self, loop: Loop | None) -> Decided | None:
        while not (self._has_begun and self._engine.is_closed):
            try:
                await self._engine.ready(loop)
                self._has_begun = True
                frame = await self._engine.request_frame(loop, "approval/watch", self._params)
            except SidecarError:
                now = time.monotonic()
                keeps_dying = now - self._last_death < _LEAST_SECONDS_BETWEEN_DEATHS
                self._last_death = now
                if not self._has_begun or (keeps_dying and not self._engine.is_closed):
                    raise
                continue
            page = codec.decode_keeping_digits(frame)["result"]
            self._params["cursor"] = page["cursor"]
            return _from_wire(page["decisions"][0])
        return None


def _from_wire(item: dict[str, Any]) -> Decided:
    request = request_from_wire(item["request"])
    edit, _ = numbers.for_users(item.get("arguments"))
    return Decided(request, item["outcome"], item.get("by"), item.get("reason"), edit)
