"""The sidecar's copy of a resumed run's steps, and the right to go on with that run."""

from __future__ import annotations

import contextlib
import uuid
from typing import Any

from sidecall._errors import SidecallError
from sidecall._host.engine import Engine
from sidecall._wire.transport import Loop, run_blocking


class StoredRun:
    def __init__(self, engine: Engine, run_id: str) -> None:
        self._engine = engine
        self._params = {"conversationId": run_id, "holder": uuid.uuid4().hex}
        self._may_hold = False

    async def hold(self, loop: Loop | None, *, create: bool = False) -> list[str]:
        """The stored steps. This waits while another process or task is resuming the run."""
        self._may_hold = True
        steps: list[str] = (await self._request(loop, "hold", create=create))["steps"]
        return steps

    async def append(self, loop: Loop | None, step: str) -> None:
        await self._request(loop, "append", step=step)

    async def release(self, loop: Loop | None, waits_for: list[str]) -> None:
        await self._request(loop, "release", waitsFor=waits_for)
        self._may_hold = False

    def abandon(self) -> None:
        """Let go after a failure. It blocks, so that a second cancel cannot come in between."""
        if self._may_hold and self._engine.is_running:
            with contextlib.suppress(SidecallError):  # the hold then ends with its sidecar
                run_blocking(self._request(None, "release"))
        self._may_hold = False

    async def _request(self, loop: Loop | None, verb: str, **params: Any) -> Any:
        return await self._engine.request(loop, f"conversation/{verb}", self._params | params)
