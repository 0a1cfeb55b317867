"""Reading frames, one a line, from a pipe. The host and the worker share it."""

from __future__ import annotations

import contextlib
import fcntl
import os
import sys

_USUAL_BYTES = 1 << 16
_WIDE_BYTES = 1 << 20


class Lines:
    """`source` is read. `sink` is the pipe that leads the other way."""

    def __init__(self, source: int, sink: int) -> None:
        self._pipes = source, sink
        self._partial: list[bytes] = []
        self._is_wide = False

    def read(self) -> list[bytes] | None:
        """The lines that one read completes, or None at the end of input."""
        chunk = os.read(self._pipes[0], _WIDE_BYTES if self._partial else _USUAL_BYTES)
        if not chunk:
            return None
        if len(chunk) == _USUAL_BYTES and not self._is_wide:
            self._widen()
        *lines, rest = chunk.split(b"\n")
        if lines and self._partial:
            lines[0] = b"".join([*self._partial, lines[0]])
            self._partial = []
        if rest:
            self._partial.append(rest)
        return lines

    def _widen(self) -> None:
        """Only once large frames have come, as a user's pipes share one allowance of memory."""
        self._is_wide = True
        if sys.platform == "linux":
            for pipe in self._pipes:
                with contextlib.suppress(OSError):
                    fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _WIDE_BYTES)
