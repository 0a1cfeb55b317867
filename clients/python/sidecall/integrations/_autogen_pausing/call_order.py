"""The calls of an agent that is a tool take turns, because they share its context.

Branches that run at once may call it in any order, so that order must be on record.
"""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from sidecall._pausing.recording import Recording
from sidecall._pausing.shape import mismatch_error
from sidecall._pausing.step import Step

#: How long a replay waits for the recorded next caller. Replayed steps take no time, so a caller
#: that has not come by then is on a branch that the agents no longer take.
_REPLAY_SECONDS = 60


class CallOrder:
    def __init__(self) -> None:
        self._calls_begun = 0
        self._changed = asyncio.Condition()
        self._turn = asyncio.Lock()

    @asynccontextmanager
    async def turn(self, call: Step, place: str, recording: Recording) -> AsyncIterator[None]:
        def next_caller() -> str:
            return f"caller {self._calls_begun + 1} of '{place}'"

        def is_next() -> bool:
            return recording.get(next_caller()) in (None, call.name)

        async def take_number() -> str:
            async with self._changed:
                await self._changed.wait_for(is_next)
                name = next_caller()
                self._calls_begun += 1
                self._changed.notify_all()
            return name

        try:
            name = await asyncio.wait_for(take_number(), _REPLAY_SECONDS)
        except asyncio.TimeoutError:
            missing = recording.get(next_caller())
            raise recording.fail(mismatch_error(f"they never come to {missing}")) from None
        async with self._turn:
            if recording.get(name) is None:
                await recording.put(asyncio.get_running_loop(), name, call.name)
            yield
