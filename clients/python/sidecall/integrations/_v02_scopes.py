"""Keeping the caller's scope in the chats that AG2 classic holds on a thread of its own."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from autogen.io import IOStream

from sidecall._host.scopes import SCOPE


def carry_scopes_into_runs() -> None:
    """Makes AG2's `run()` and the like keep the caller's scope, which rules may depend on.

    They hold the chat on a new thread, without context variables. Their `IOStream` is the only
    object that is made on the caller's thread and can be found on the new one.
    """
    from autogen.io.thread_io_stream import ThreadIOStream

    stream_class: Any = ThreadIOStream
    if hasattr(stream_class, "_sidecall_scope"):
        return
    initialize = stream_class.__init__

    @functools.wraps(initialize)
    def remember_scope(stream: Any, *positional: Any, **keywords: Any) -> None:
        initialize(stream, *positional, **keywords)
        stream._sidecall_scope = SCOPE.get()

    stream_class.__init__ = remember_scope
    stream_class._sidecall_scope = None


@contextmanager
def scope_of_the_run() -> Iterator[None]:
    token = SCOPE.set(SCOPE.get() or getattr(IOStream.get_default(), "_sidecall_scope", None))
    try:
        yield
    finally:
        SCOPE.reset(token)
