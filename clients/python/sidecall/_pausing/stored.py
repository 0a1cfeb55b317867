"""The sidecar's copy of a resumed run's steps, and the right to go on with that run."""

from __future__ import annotations

import uuid
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

from sidecall._errors import SidecallError, StoreFailedError
from sidecall._host.engine import Engine
from sidecall._host.outage import retry_while_store_fails
from sidecall._host.threads import in_thread
from sidecall._wire.loops import Loop, run_blocking

T = TypeVar("T")

#: How long a run waits for an unreachable store, before it gives up what it has not stored.
_STORE_WAIT_SECONDS = 30


async def retry_saving(loop: Loop | None, request: Callable[[], Awaitable[T]]) -> T:
    """Repeats a request whose failure would lose a model's reply, or a run about to pause."""
    return await retry_while_store_fails(loop, "save a run", request, _STORE_WAIT_SECONDS)


class StoredRun:
    def __init__(self, engine: Engine, run_id: str) -> None:
        self._engine = engine
        self._params = {"conversationId": run_id, "holder": uuid.uuid4().hex}
        self._may_hold = False

    async def hold(self, loop: Loop | None) -> list[str]:
        """The stored steps. This waits while another process or task is resuming the run."""
        self._may_hold = True
        steps: list[str] = (await self._request(loop, "hold"))["steps"]
        return steps

    async def create(self, loop: Loop | None) -> None:
        """Store a run at its first pause, and hold it."""
        self._may_hold = True
        await self._write(loop, "hold", create=True)

    async def append(self, loop: Loop | None, step: str) -> None:
        """A step that is stored twice replaces itself when it is read."""
        await self._write(loop, "append", step=step)

    async def release(self, loop: Loop | None, waits_for: list[str]) -> None:
        await self._write(loop, "release", waitsFor=waits_for)
        self._may_hold = False

    def abandon(self) -> None:
        """Releases the run after a failure.

        It blocks, so that a second cancel cannot interrupt it.
        """
        if not self._may_hold:
            return
        self._may_hold = False
        try:
            run_blocking(self._release_if_running())
        except StoreFailedError:  # keep trying, or other resumes would wait until this sidecar ends
            retrying = partial(
                retry_while_store_fails, None, "let go of a run", self._release_if_running
            )
            in_thread(lambda: run_blocking(retrying()))

    async def _release_if_running(self) -> None:
        try:
            if self._engine.is_running:
                await self._request(None, "release")
        except StoreFailedError:
            raise
        except SidecallError:
            pass  # the hold then ends with its sidecar

    async def _write(self, loop: Loop | None, verb: str, **params: Any) -> None:
        await retry_saving(loop, partial(self._request, loop, verb, **params))

    async def _request(self, loop: Loop | None, verb: str, **params: Any) -> Any:
        return await self._engine.request(loop, f"conversation/{verb}", self._params | params)
