"""Whether this process is a worker that is importing the user's modules.

A module may start an executor as it is imported. In a worker that executor would start workers,
which would import the module, and so on without end.
"""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Callable, Iterator

#: Is set for a sidecar that such an import has started, and so for its workers.
NESTED_VARIABLE = "SIDECALL_STARTED_BY_IMPORT"

is_active = False
#: Each closes a sidecar that the import has started.
closers: list[Callable[[], object]] = []


@contextlib.contextmanager
def active() -> Iterator[None]:
    global is_active
    is_active = True
    try:
        yield
    finally:
        is_active = False
        if closers:
            while closers:
                closers.pop()()
            gc.collect()  # their pipes close as they are collected, and would forbid a fork
