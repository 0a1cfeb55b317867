"""The progress reports that have arrived for a call, until its caller takes them."""

from __future__ import annotations

import contextlib
from collections import deque
from typing import Any

#: When the queue exceeds either bound, its oldest report is dropped.
_MOST_REPORTS = 10_000
_MOST_BYTES = 32 << 20


class ProgressQueue:
    """The thread that reads the sidecar's output adds reports, and the caller takes them.

    It needs no lock, because only the adding side counts bytes.
    """

    def __init__(self) -> None:
        #: Each report, with the number of bytes that had been added before it.
        self._reports: deque[tuple[Any, int]] = deque(maxlen=_MOST_REPORTS)
        self._added_bytes = 0

    def __bool__(self) -> bool:
        return bool(self._reports)

    def add(self, report: Any, size: int) -> None:
        with contextlib.suppress(IndexError):  # the queue is empty
            while self._added_bytes + size - self._reports[0][1] > _MOST_BYTES:
                self._reports.popleft()
        self._reports.append((report, self._added_bytes))
        self._added_bytes += size

    def take(self) -> list[Any]:
        """Removes the oldest report.

        The result is a list of one or none, as a report may be `None`.
        """
        try:
            return [self._reports.popleft()[0]]
        except IndexError:
            return []
