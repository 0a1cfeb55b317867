"""Repeating a request while the store is unreachable, for work that would otherwise be lost."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from sidecall._errors import StoreFailedError
from sidecall._host.telemetry import log
from sidecall._wire.loops import Loop

T = TypeVar("T")

_FIRST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 1.0


async def retry_while_store_fails(
    loop: Loop | None, purpose: str, attempt: Callable[[], Awaitable[T]], seconds: float = math.inf
) -> T:
    """`attempt` must be safe to repeat. After `seconds`, its `StoreFailedError` is raised."""
    deadline = time.monotonic() + seconds
    pause = _FIRST_PAUSE_SECONDS
    while True:
        try:
            return await attempt()
        except StoreFailedError as error:
            if time.monotonic() >= deadline:
                raise
            if pause == _FIRST_PAUSE_SECONDS:
                log.warning("Waiting for the store, to %s. %s", purpose, error)
        if loop is None:
            time.sleep(pause)
        else:
            await asyncio.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
