"""Writing code that waits once, for both sync and async callers.

Such code is a coroutine that takes the caller's event loop. Given None for a loop, it blocks
instead of suspending, and `run_blocking` runs it to its end.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")
Loop = asyncio.AbstractEventLoop


def run_blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    """The result of a coroutine that was given no loop, and so never suspends."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    raise AssertionError("a blocking call suspended")


def call_on_loop(loop: Loop, callback: Callable[[], object]) -> bool:
    """Runs the callback on the loop's thread, at once if that is this one. False if it closed."""
    if asyncio._get_running_loop() is loop:
        callback()
        return True
    try:
        loop.call_soon_threadsafe(callback)
    except RuntimeError:
        return False
    return True
