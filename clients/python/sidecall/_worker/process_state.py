"""Keeping what one call has done to the process from reaching the next."""

from __future__ import annotations

import contextlib
import os
import resource
import sys
from typing import Any

from sidecall._worker import streams
from sidecall._worker.wire import Wire

# The bytes behind `os.environ`. Comparing these costs a fiftieth of comparing the text.
_variables: dict[bytes, bytes] = getattr(os.environ, "_data")  # noqa: B009


class ProcessState:
    """Compares the process with a baseline after each call, and undoes the call's changes."""

    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        #: In a pool of one, calls may rely on the folder and the variables that earlier ones set.
        self.keeps_state = False
        self.take_baseline()

    def take_baseline(self) -> None:
        """Called after tools have loaded, because loading may set up the process as it likes."""
        self._folder = _working_folder()
        self._variables = dict(_variables)
        self._streams = sys.stdout, sys.stderr
        limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        in_use = self._lowest_free_descriptor() or 0
        # Half of the other descriptors stay free, so no call fails for what earlier ones leaked.
        self._most_descriptors = (limit + in_use) // 2 if limit > 0 else sys.maxsize

    def reason_to_retire(self) -> str | None:
        """Why this worker must be replaced, if it must. This also reopens descriptors 0 to 2."""
        free = self._lowest_free_descriptor()
        if free is None or free > self._most_descriptors:
            return "its tools have left too many files open"
        if free <= 2:
            self._wire.restore_standard_descriptors()
        return None

    def restore(self) -> None:
        if not self.keeps_state:
            sys.stdout, sys.stderr = self._streams
            if _variables != self._variables:
                self._restore_variables()
            if self._folder is not None and _working_folder() != self._folder:
                with contextlib.suppress(OSError):  # it has been deleted
                    os.chdir(self._folder)
        if not (_is_open(sys.stdout) and _is_open(sys.stderr)):
            streams.replace_standard()
            self._streams = sys.stdout, sys.stderr
        if "asyncio" in sys.modules:
            _forget_closed_loop()

    def _lowest_free_descriptor(self) -> int | None:
        """All descriptors below this one are open, so it counts them without listing them."""
        try:
            descriptor = os.dup(self._wire.input)
        except OSError:
            return None
        os.close(descriptor)
        return descriptor

    def _restore_variables(self) -> None:
        for name in _variables.keys() - self._variables.keys():
            del os.environb[name]
        os.environb.update(self._variables)


def _working_folder() -> str | None:
    try:
        return os.getcwd()
    except OSError:
        return None


def _is_open(stream: Any) -> bool:
    try:
        return not getattr(stream, "closed", False)
    except ValueError:  # its buffer was detached
        return False


def _forget_closed_loop() -> None:
    """Makes `get_event_loop()` create a loop again, as in a new process. No API does this."""
    policy = getattr(sys.modules.get("asyncio.events"), "_event_loop_policy", None)
    state = getattr(policy, "_local", None)
    if state and (not state._loop or state._loop.is_closed()):
        vars(state).clear()
