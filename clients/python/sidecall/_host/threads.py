"""Where users' code runs when its caller's own loop or thread will not do.

All threads are daemons: `concurrent.futures` joins its own at exit, so one hung tool would keep
the interpreter alive. Their number is bounded by the sidecar's limit on calls in flight.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import contextvars
import inspect
import os
import queue
import threading
from collections.abc import Awaitable, Callable
from typing import Any

from sidecall._tools import introspect
from sidecall._wire.transport import Loop

_IDLE_SECONDS = 30

#: How many tools, hooks and ports the current code runs inside.
DEPTH = contextvars.ContextVar("sidecall_depth", default=0)

_idle: list[queue.SimpleQueue[Callable[[], object]]] = []
_loops: dict[int, Loop] = {}


def in_thread(work: Callable[[], object]) -> None:
    """Start at once, on the thread that was last idle, else on a new one."""
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = queue.SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name="sidecall", daemon=True).start()
    inbox.put(work)


def background_loop(depth: int) -> Loop:
    """The loop for the async code of sync callers. It lasts, and so does what tools bind to it.

    Each depth has its own, because an async tool that makes a sync call blocks the one it is on.
    """
    if depth not in _loops:
        loop = asyncio.new_event_loop()
        if _loops.setdefault(depth, loop) is loop:
            threading.Thread(target=_spin, args=(loop,), name="sidecall-loop", daemon=True).start()
        else:
            loop.close()
    return _loops[depth]


async def call_off_loop(function: Callable[..., Any], *args: Any) -> Any:
    """Await an async function here, or a sync one on a thread, where it may block."""
    if introspect.is_async(function):
        return await function(*args)
    future: concurrent.futures.Future[Any] = concurrent.futures.Future()
    context = contextvars.copy_context()

    def work() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(context.run(function, *args))
            except StopIteration as error:  # a future refuses this one, and would never end
                future.set_exception(RuntimeError(repr(error)))
            except BaseException as error:
                future.set_exception(error)

    in_thread(work)
    value = await asyncio.wrap_future(future)
    return await value if inspect.isawaitable(value) else value


async def settle(value: Any, loop: Loop | None) -> None:
    """Finish what a callback returned, if it was async. Without a loop, this blocks."""
    if not inspect.isawaitable(value):
        return
    if loop is not None:
        await value
    else:
        depth = DEPTH.get()
        asyncio.run_coroutine_threadsafe(_deeper(value, depth), background_loop(depth)).result()


async def _deeper(value: Awaitable[Any], depth: int) -> None:
    DEPTH.set(depth + 1)
    await value


def _serve(inbox: queue.SimpleQueue[Callable[[], object]]) -> None:
    while True:
        try:
            inbox.get(timeout=_IDLE_SECONDS)()
        except queue.Empty:
            with contextlib.suppress(ValueError):  # just taken, so work is on its way
                return _idle.remove(inbox)
        else:
            _idle.append(inbox)


def _spin(loop: Loop) -> None:
    while True:
        with contextlib.suppress(SystemExit, KeyboardInterrupt):  # a tool's, already reported
            loop.run_forever()


def _forget_threads() -> None:
    _idle.clear()
    _loops.clear()


os.register_at_fork(after_in_child=_forget_threads)
