"""Reading what a task puts in a queue, for as long as the task runs."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator
from typing import Any


async def items_until_done(
    task: asyncio.Task[Any], queue: asyncio.Queue[Any]
) -> AsyncGenerator[Any, None]:
    """The queue's items, until the task has ended and none is left. The task is not awaited."""
    reading = None
    try:
        while not task.done() or not queue.empty():
            reading = asyncio.create_task(queue.get())
            await asyncio.wait([task, reading], return_when=asyncio.FIRST_COMPLETED)
            if reading.done() or not queue.empty():
                yield await reading
    finally:
        if reading is not None:
            reading.cancel()
