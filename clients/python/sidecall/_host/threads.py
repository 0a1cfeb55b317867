"""The threads that users' sync code runs on.

They are daemons. `concurrent.futures` joins its threads at exit, so with those, one hung tool would
keep the interpreter alive. The sidecar's limit on calls in flight bounds their number.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextvars
import inspect
import os
import queue
import threading
from collections.abc import Callable
from typing import Any

from sidecall._tools import introspect

_IDLE_SECONDS = 30
#: When more threads than this are idle, a further one ends after `_SURPLUS_IDLE_SECONDS`.
_FEW_IDLE = 8
_SURPLUS_IDLE_SECONDS = 1

#: The inbox of each idle thread, with the one that has been idle for the shortest time last.
_idle: list[queue.SimpleQueue[Callable[[], object]]] = []


def in_thread(work: Callable[[], object]) -> None:
    """Starts the work at once, on an idle thread if there is one, and else on a new one."""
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
            except StopIteration as error:
                # An asyncio future refuses this exception, and would hang.
                future.set_exception(RuntimeError(repr(error)))
            except BaseException as error:
                future.set_exception(error)

    in_thread(work)
    value = await asyncio.wrap_future(future)
    return await value if inspect.isawaitable(value) else value


def _serve(inbox: queue.SimpleQueue[Callable[[], object]]) -> None:
    while True:
        timeout = _IDLE_SECONDS if len(_idle) <= _FEW_IDLE else _SURPLUS_IDLE_SECONDS
        try:
            work = inbox.get(timeout=timeout)
        except queue.Empty:
            try:
                _idle.remove(inbox)
            except ValueError:  # `in_thread` has just taken the inbox, so work is on its way
                continue
            return
        work()
        del work  # an idle thread must not keep a tool or an executor alive
        _idle.append(inbox)


os.register_at_fork(after_in_child=_idle.clear)
