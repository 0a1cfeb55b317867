"""A stdout and a stderr that outlive `with sys.stdout:`, as later calls and log handlers need."""

from __future__ import annotations

import io
import sys


class _Unclosable(io.BufferedWriter):
    def close(self) -> None:
        self.flush()


def replace_standard() -> None:
    encoding = getattr(sys.__stderr__, "encoding", None)
    sys.stdout, sys.stderr = _stream(1, encoding), _stream(2, encoding)


def _stream(descriptor: int, encoding: str | None) -> io.TextIOWrapper:
    buffer = _Unclosable(io.FileIO(descriptor, "w", closefd=False))
    return io.TextIOWrapper(buffer, encoding, "backslashreplace", line_buffering=True)
