"""Short pieces of users' code, run on as few threads as keep up with them."""

from __future__ import annotations

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable

from sidecall._host.threads import in_thread

#: This many threads start as soon as there is work. More are added only if the work is slow.
_FIRST_THREADS = 2
#: Beyond this many threads, one more is added only when no work has ended for `_STALLED_CHECKS`
#: checks in a row. So the queue keeps moving even if all its threads hang.
_MOST_THREADS = 32
_CHECK_SECONDS = 0.1
_STALLED_CHECKS = 10
#: Work counts as slow if each thread finishes fewer items than this between two checks.
_SLOW_BELOW_ITEMS = 3


class WorkQueue:
    """A queue of functions that never raise. The sidecar's limit on calls bounds its length."""

    def __init__(self) -> None:
        self._waiting: deque[Callable[[], object]] = deque()
        self._lock = threading.RLock()
        self._threads = 0
        self._ended = 0
        self._has_monitor = False

    def add(self, work: Callable[[], object]) -> None:
        """Raises `RuntimeError` if the system has no thread to give."""
        with self._lock:
            if self._threads < _FIRST_THREADS:
                self._add_thread()
            elif not self._has_monitor:
                in_thread(self._monitor)
                self._has_monitor = True
            self._waiting.append(work)

    def _add_thread(self) -> None:
        in_thread(self._serve)
        self._threads += 1

    def _serve(self) -> None:
        while work := self._take():
            work()
            self._ended += 1

    def _take(self) -> Callable[[], object] | None:
        with self._lock:
            if self._waiting:
                return self._waiting.popleft()
            self._threads -= 1
            return None

    def _monitor(self) -> None:
        """Adds threads for as long as work is waiting and the present ones do not keep up."""
        stalled_checks = 0
        while self._monitor_is_needed():
            before = self._ended
            time.sleep(_CHECK_SECONDS)
            ended = self._ended - before
            stalled_checks = 0 if ended else stalled_checks + 1
            # If the system gives no thread now, the next check tries again.
            with self._lock, contextlib.suppress(RuntimeError):
                wanted = self._threads_to_add(ended, stalled_checks)
                for _ in range(min(wanted, len(self._waiting))):
                    self._add_thread()
                    stalled_checks = 0

    def _monitor_is_needed(self) -> bool:
        with self._lock:
            self._has_monitor = bool(self._waiting)
            return self._has_monitor

    def _threads_to_add(self, ended: int, stalled_checks: int) -> int:
        if self._threads >= _MOST_THREADS:
            return 1 if stalled_checks >= _STALLED_CHECKS else 0
        is_slow = ended < _SLOW_BELOW_ITEMS * self._threads
        return min(self._threads, _MOST_THREADS - self._threads) if is_slow else 0
