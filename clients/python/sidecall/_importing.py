"""Whether this process is a worker that is importing the user's modules.

A module may start an executor as it is imported. In a worker that executor would start workers,
which would import the module, and so on without end.
"""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Callable, Iterator

#: Set in the environment of a sidecar that such an import has started. Its workers inherit it.
NESTED_VARIABLE = "SIDECALL_STARTED_BY_IMPORT"

is_active = False
#: The `close` method of each executor that the running import has started.
closers: list[Callable[[], object]] = []


@contextlib.contextmanager
def active() -> Iterator[None]:
    """Marks the import of the user's modules, and then closes the executors that it has started."""
    global is_active
    is_active = True
    try:
        yield
    finally:
        is_active = False
        if closers:
            while closers:
                closers.pop()()
            # An executor's pipes close when it is collected, and open pipes forbid a fork.
            gc.collect()
