"""The threads that users' sync code runs on.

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
from collections.abc import Callable
from typing import Any

from sidecall._tools import introspect

_IDLE_SECONDS = 30
#: While this many are idle, a further thread waits only briefly for work.
_FEW_IDLE = 8
_SURPLUS_IDLE_SECONDS = 1

_idle: list[queue.SimpleQueue[Callable[[], object]]] = []


def in_thread(work: Callable[[], object]) -> None:
    """Start at once, on the thread that was last idle, else on a new one."""
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = queue.SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name="sidecall", daemon=True).start()
    inbox.put(work)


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


def _serve(inbox: queue.SimpleQueue[Callable[[], object]]) -> None:
    while True:
        try:
            inbox.get(timeout=_IDLE_SECONDS if len(_idle) <= _FEW_IDLE else _SURPLUS_IDLE_SECONDS)()
        except queue.Empty:
            with contextlib.suppress(ValueError):  # just taken, so work is on its way
                return _idle.remove(inbox)
        else:
            _idle.append(inbox)


os.register_at_fork(after_in_child=_idle.clear)
