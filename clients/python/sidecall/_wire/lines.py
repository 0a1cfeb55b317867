"""Reading frames, one a line, from a pipe. The host and the worker share it."""

from __future__ import annotations

import contextlib
import fcntl
import os
import sys

_USUAL_PIPE_BYTES = 1 << 16
_LARGE_PIPE_BYTES = 1 << 20


class LineReader:
    """Reads the pipe `source`. For large frames it enlarges that, and `sink`, which leads back."""

    def __init__(self, source: int, sink: int) -> None:
        self._source = source
        self._sink = sink
        #: The pieces of a line whose end has not been read yet.
        self._partial: list[bytes] = []
        self._has_large_pipes = False

    def read(self) -> list[bytes] | None:
        """The lines that one read completes, or None at the end of input."""
        most_bytes = _LARGE_PIPE_BYTES if self._partial else _USUAL_PIPE_BYTES
        chunk = os.read(self._source, most_bytes)
        if not chunk:
            return None
        if len(chunk) == _USUAL_PIPE_BYTES and not self._has_large_pipes:
            self._enlarge_pipes()
        *lines, rest = chunk.split(b"\n")
        if lines and self._partial:
            lines[0] = b"".join([*self._partial, lines[0]])
            self._partial = []
        if rest:
            self._partial.append(rest)
        return lines

    def _enlarge_pipes(self) -> None:
        """Done only once a read fills the pipe: Linux limits the total size of a user's pipes."""
        self._has_large_pipes = True
        if sys.platform == "linux":
            for pipe in (self._source, self._sink):
                with contextlib.suppress(OSError):
                    fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _LARGE_PIPE_BYTES)
