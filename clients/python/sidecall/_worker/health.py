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


class Health:
    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        #: In a pool of one, calls may rely on the folder and the variables that earlier ones set.
        self.keeps_state = False
        self.accept_as_normal()

    def accept_as_normal(self) -> None:
        """After loading, which may set up the process as it likes."""
        self._folder = _working_folder()
        self._variables = dict(_variables)
        self._streams = sys.stdout, sys.stderr
        limit, in_use = resource.getrlimit(resource.RLIMIT_NOFILE)[0], self._free_descriptor() or 0
        # Half of the rest stays free, so that no call fails because of what earlier ones leaked.
        self._most_descriptors = (limit + in_use) // 2 if limit > 0 else sys.maxsize

    def damage(self) -> str | None:
        """What is wrong, and cannot be mended."""
        free = self._free_descriptor()
        if free is None or free > self._most_descriptors:
            return "its tools have left too many files open"
        if free <= 2:
            self._wire.restore_standard_descriptors()
        return None

    def mend(self) -> None:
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

    def _free_descriptor(self) -> int | None:
        """The lowest. All below it are open, which counts them without listing them."""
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
    """`get_event_loop()` then makes another, as in a new process. No public call does this."""
    policy = getattr(sys.modules.get("asyncio.events"), "_event_loop_policy", None)
    if (state := getattr(policy, "_local", None)) and (not state._loop or state._loop.is_closed()):
        vars(state).clear()
