"""Running a coroutine from sync code, wherever that is called."""

from __future__ import annotations

import asyncio
import contextvars
from collections.abc import Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")


def run_to_end(work: Coroutine[Any, Any, T]) -> T:
    """Runs the coroutine on a new loop in another thread, and waits for it.

    The calling thread may be running a loop already, and must stay free to get Ctrl-C.
    """
    loop = asyncio.new_event_loop()
    task = contextvars.copy_context().run(loop.create_task, work)

    def drive() -> T:
        try:
            return loop.run_until_complete(task)
        finally:
            rest = asyncio.all_tasks(loop)
            for each in rest:
                each.cancel()
            if rest:
                loop.run_until_complete(asyncio.wait(rest))
            loop.run_until_complete(loop.shutdown_asyncgens())
            # `asyncio.run` would also wait for its threads, one of which may be waiting for a
            # model.
            loop.close()

    with ThreadPoolExecutor(1, "sidecall-run") as thread:
        future: Future[T] = thread.submit(drive)
        try:
            return future.result()
        finally:
            with suppress(RuntimeError):  # the task has ended, and the loop is closed
                loop.call_soon_threadsafe(task.cancel)
