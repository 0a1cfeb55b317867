"""The progress that a caller has not taken yet."""

from __future__ import annotations

import contextlib
from collections import deque
from typing import Any

#: Past either of these, the oldest report is dropped.
_MOST_REPORTS = 10_000
_MOST_BYTES = 32 << 20


class ProgressQueue:
    """Whoever reads the wire adds, and the caller takes. Each counts for itself, with no lock."""

    def __init__(self) -> None:
        #: Each report, with the number of bytes that had been added before it.
        self._reports: deque[tuple[Any, int]] = deque(maxlen=_MOST_REPORTS)
        self._added_bytes = 0

    def __bool__(self) -> bool:
        return bool(self._reports)

    def add(self, report: Any, size: int) -> None:
        with contextlib.suppress(IndexError):  # it is empty
            while self._added_bytes + size - self._reports[0][1] > _MOST_BYTES:
                self._reports.popleft()
        self._reports.append((report, self._added_bytes))
        self._added_bytes += size

    def take(self) -> list[Any]:
        """The oldest report in a list, which is empty if there is none."""
        try:
            return [self._reports.popleft()[0]]
        except IndexError:
            return []
