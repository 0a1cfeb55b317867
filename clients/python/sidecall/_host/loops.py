"""The event loops for the async code of sync callers.

Each depth of nesting has its own, because an async tool that makes a sync call blocks the one it
is on. The first few last, and so does what tools bind to them. A deeper one ends with its work.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import inspect
import os
import threading
from collections.abc import Awaitable
from typing import Any

from sidecall._wire.transport import Loop

_LASTING_DEPTHS = 4
#: Each takes three descriptors and a thread.
_MOST_LOOPS = 200

#: How many tools, hooks and ports the current code was started from, one inside the other.
DEPTH = contextvars.ContextVar("sidecall_depth", default=0)


class BackgroundLoop:
    """`borrow` gives one, and each borrower must call `give_back` once."""

    def __init__(self, depth: int) -> None:
        self.loop = asyncio.new_event_loop()
        self.borrowers = 0
        self._depth = depth
        self._has_ended = False
        try:
            threading.Thread(target=self._spin, name="sidecall-loop", daemon=True).start()
        except BaseException:
            self.loop.close()
            raise

    def give_back(self) -> None:
        """Takes no lock, as a finalizer may call it."""
        if self._depth >= _LASTING_DEPTHS:
            self.loop.call_soon_threadsafe(self._on_given_back)

    def _on_given_back(self) -> None:
        with _lock:
            self.borrowers -= 1
        self._end_if_unused()

    def _end_if_unused(self, _: object = None) -> None:
        if self.borrowers or self._has_ended:
            return
        if tasks := asyncio.all_tasks(self.loop):  # a tool may have left one running
            return tasks.pop().add_done_callback(self._end_if_unused)
        with _lock:
            if not self.borrowers:
                del _loops[self._depth]
                self._has_ended = True
                self.loop.stop()

    def _spin(self) -> None:
        while not self._has_ended:
            with contextlib.suppress(SystemExit, KeyboardInterrupt):  # a tool's, already reported
                self.loop.run_forever()
        self.loop.close()


_loops: dict[int, BackgroundLoop] = {}
_lock = threading.RLock()


def borrow(depth: int) -> BackgroundLoop:
    with _lock:
        if depth not in _loops:
            if len(_loops) >= _MOST_LOOPS:
                raise RuntimeError(f"sync calls are nested more than {_MOST_LOOPS} deep")
            _loops[depth] = BackgroundLoop(depth)
        _loops[depth].borrowers += 1
        return _loops[depth]


async def finish_callback(value: Any, loop: Loop | None) -> None:
    """Finish what a callback returned, if it was async. Without a loop, this blocks."""
    if not inspect.isawaitable(value):
        return
    if loop is not None:
        await value
        return
    depth = DEPTH.get()
    background = borrow(depth)
    try:
        asyncio.run_coroutine_threadsafe(_deeper(value, depth), background.loop).result()
    finally:
        background.give_back()


async def _deeper(value: Awaitable[Any], depth: int) -> None:
    DEPTH.set(depth + 1)
    await value


def _forget_loops() -> None:
    global _lock
    _lock = threading.RLock()
    _loops.clear()


os.register_at_fork(after_in_child=_forget_loops)
