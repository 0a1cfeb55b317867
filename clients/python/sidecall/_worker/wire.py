"""The worker's end of the pipes, out of reach of its tools and their children."""

from __future__ import annotations

import contextlib
import io
import os
import signal
import sys
import threading
from typing import NoReturn

from sidecall._wire.lines import Lines


class Stop(BaseException):
    """Raised in the running code on SIGTERM. `except Exception` does not catch it."""


class Wire:
    def __init__(self) -> None:
        self.input, self._output = os.dup(0), os.dup(1)  # duplicates do not survive an exec
        self._pid = os.getpid()
        self._lines = Lines(self.input, self._output)
        self._writing = threading.RLock()
        self._null = os.open(os.devnull, os.O_RDWR)
        os.dup2(self._null, 0)
        os.dup2(2, 1)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")
        os.register_at_fork(after_in_child=self._drop)

    def receive(self) -> list[bytes]:
        """The frames that one read completes. At the end of input, the process exits."""
        frames = self._lines.read()
        if frames is None:
            leave(0, tidy=True)
        return frames

    def send(self, frame: bytes) -> None:
        with self._writing:
            try:
                written = os.write(self._output, frame)
                while written < len(frame):
                    written += os.write(self._output, memoryview(frame)[written:])
            except BrokenPipeError:
                leave(0)

    def answer(self, frame: bytes, status: int = 0) -> None:
        """Send, unless this is a child that the tool forked and let run on: that one exits."""
        if os.getpid() != self._pid:
            leave(status)
        self.send(frame)

    def _drop(self) -> None:
        """A forked child that kept the pipes open would hide the worker's death."""
        os.dup2(self._null, self.input, inheritable=False)
        os.dup2(self._null, self._output, inheritable=False)
        self._writing = threading.RLock()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def leave(status: int, *, tidy: bool = False) -> NoReturn:
    """Exit without waiting for threads that a tool left running."""
    if tidy:
        import atexit

        atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    os._exit(status)
