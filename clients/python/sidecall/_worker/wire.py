"""The worker's end of the pipes, out of reach of its tools and their children."""

from __future__ import annotations

import contextlib
import json
import os
import select
import signal
import sys
import threading
from collections import deque
from collections.abc import Sequence
from typing import Any, NoReturn

from sidecall._wire.lines import LineReader
from sidecall._worker import streams


class Stop(BaseException):
    """Raised in the running code on SIGTERM. `except Exception` does not catch it."""


class Wire:
    """The pipes to the sidecar.

    They are moved off descriptors 0 and 1, where tools could use them.
    """

    def __init__(self) -> None:
        # These duplicates are closed on exec, so the programs that a tool runs do not get them.
        self.input = os.dup(0)
        self._output = os.dup(1)
        self._errors = os.dup(2)
        self._null = os.open(os.devnull, os.O_RDWR)
        #: The frames that are yet to be handled. None is the end of input.
        self.inbox: deque[bytes | None] = deque()
        self._reset()
        streams.replace_standard()
        os.register_at_fork(after_in_child=self._disconnect_in_child)

    @property
    def is_ours(self) -> bool:
        """False in a child that a tool has forked."""
        return os.getpid() == self._pid

    def adopt(self, pipes: Sequence[int]) -> None:
        """In a fork of the template: replaces the template's pipes with the fork's own three."""
        for pipe, ours in zip(pipes, (self.input, self._output, self._errors), strict=True):
            os.dup2(pipe, ours, inheritable=False)
            os.close(pipe)
        self._reset()

    def restore_standard_descriptors(self) -> None:
        """Points descriptor 0 at the null device, and 1 and 2 at stderr."""
        os.dup2(self._null, 0)
        os.dup2(self._errors, 1)
        os.dup2(self._errors, 2)

    def receive(self) -> None:
        """Adds the frames that one read completes to the inbox."""
        frames = self._lines.read()
        self.inbox.extend([None] if frames is None else frames)

    def has_input(self) -> bool:
        return bool(select.select([self.input], [], [], 0)[0])

    def send(self, frame: bytes) -> None:
        with self._writing:
            try:
                written = os.write(self._output, frame)
                while written < len(frame):
                    written += os.write(self._output, memoryview(frame)[written:])
            except BrokenPipeError:
                exit_now(0)

    def notify(self, method: str, params: dict[str, Any]) -> None:
        """Sends a notification without pydantic, so it works even if that cannot be imported."""
        message = {"jsonrpc": "2.0", "method": method, "params": params}
        text = json.dumps(message, ensure_ascii=False, allow_nan=False)
        self.send(text.encode(errors="replace") + b"\n")

    def fail(self, failure: dict[str, Any]) -> NoReturn:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        self.notify("worker/failed", failure)
        exit_now(1)

    def _reset(self) -> None:
        self._pid = os.getpid()
        self._lines = LineReader(self.input, self._output)
        self._writing = threading.RLock()
        self.inbox.clear()
        self.restore_standard_descriptors()

    def _disconnect_in_child(self) -> None:
        """A forked child that kept the pipes open would hide the worker's death."""
        os.dup2(self._null, self.input, inheritable=False)
        os.dup2(self._null, self._output, inheritable=False)
        self._writing = threading.RLock()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()


def exit_now(status: int) -> NoReturn:
    """Exit without waiting for threads that a tool left running."""
    flush_output()
    os._exit(status)
