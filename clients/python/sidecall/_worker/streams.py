"""A stdout and a stderr that a tool cannot close, as later calls and log handlers need them."""

from __future__ import annotations

import io
import sys


class _Unclosable(io.BufferedWriter):
    def close(self) -> None:
        self.flush()


def replace_standard() -> None:
    encoding = getattr(sys.__stderr__, "encoding", None)
    sys.stdout = _stream(1, "<stdout>", encoding)
    sys.stderr = _stream(2, "<stderr>", encoding)


def _stream(descriptor: int, name: str, encoding: str | None) -> io.TextIOWrapper:
    file = io.FileIO(descriptor, "w", closefd=False)
    file.name = name
    stream = io.TextIOWrapper(_Unclosable(file), encoding, "backslashreplace", line_buffering=True)
    vars(stream)["mode"] = "w"  # as `open` sets it
    return stream
