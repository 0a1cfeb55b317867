"""The background event loops on which the async tools, hooks and ports of sync callers run.

Each depth of nesting has its own loop, because an async tool that makes a sync call blocks the loop
that it is on. The loops of the first few depths are kept, so that clients which tools bind to a
loop stay usable. A deeper loop ends with its work.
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

from sidecall._wire.loops import Loop

_KEPT_DEPTHS = 4
#: Each loop takes three descriptors and a thread.
_MOST_LOOPS = 200

#: How many tools, hooks and ports the current code is nested in.
DEPTH = contextvars.ContextVar("sidecall_depth", default=0)


class BackgroundLoop:
    """An event loop on its own thread. Each `borrow` must be followed by one `give_back`."""

    def __init__(self, depth: int) -> None:
        self.loop = asyncio.new_event_loop()
        self.borrowers = 0
        self._depth = depth
        self._has_ended = False
        try:
            threading.Thread(target=self._run, name="sidecall-loop", daemon=True).start()
        except BaseException:
            self.loop.close()
            raise

    def give_back(self) -> None:
        """It takes no lock, because a finalizer may call it."""
        if self._depth >= _KEPT_DEPTHS:
            self.loop.call_soon_threadsafe(self._on_given_back)

    def _on_given_back(self) -> None:
        with _lock:
            self.borrowers -= 1
        self._end_if_unused()

    def _end_if_unused(self, _: object = None) -> None:
        if self.borrowers or self._has_ended:
            return
        if tasks := asyncio.all_tasks(self.loop):  # a tool may have left one running
            tasks.pop().add_done_callback(self._end_if_unused)
            return
        with _lock:
            if not self.borrowers:
                del _loops[self._depth]
                self._has_ended = True
                self.loop.stop()

    def _run(self) -> None:
        while not self._has_ended:
            # A tool has raised it, and its job has reported it.
            with contextlib.suppress(SystemExit, KeyboardInterrupt):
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
    """Awaits what a callback has returned, if that is awaitable. Without a loop, this blocks."""
    if not inspect.isawaitable(value):
        return
    if loop is not None:
        await value
        return
    depth = DEPTH.get()
    background = borrow(depth)
    try:
        asyncio.run_coroutine_threadsafe(
            _await_one_level_deeper(value, depth), background.loop
        ).result()
    finally:
        background.give_back()


async def _await_one_level_deeper(value: Awaitable[Any], depth: int) -> None:
    DEPTH.set(depth + 1)
    await value


def _forget_loops() -> None:
    global _lock
    _lock = threading.RLock()
    _loops.clear()


os.register_at_fork(after_in_child=_forget_loops)
