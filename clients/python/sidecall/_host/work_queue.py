"""Short pieces of users' code, run on as few threads as keep up with them."""

from __future__ import annotations

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable

from sidecall._host.threads import in_thread

#: So many start at once. More are added only if the work turns out to be slow.
_FIRST_THREADS = 2
#: Past this, one is added for each second in which no work ends, so that a queue always moves.
_MOST_THREADS = 32
_LOOK_SECONDS = 0.1
_STUCK_LOOKS = 10
#: Work is slow if a thread ends fewer pieces than this between two looks.
_FEW_PIECES = 3


class WorkQueue:
    """Its length is bounded by the sidecar's limit on calls in flight. Work must not raise."""

    def __init__(self) -> None:
        self._waiting: deque[Callable[[], object]] = deque()
        self._lock = threading.RLock()
        self._threads = 0
        self._ended = 0
        self._is_watched = False

    def add(self, work: Callable[[], object]) -> None:
        """Raises `RuntimeError` if the system has no thread to give."""
        with self._lock:
            if self._threads < _FIRST_THREADS:
                self._add_thread()
            elif not self._is_watched:
                in_thread(self._watch)
                self._is_watched = True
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

    def _watch(self) -> None:
        stuck_looks = 0
        while self._is_needed():
            before = self._ended
            time.sleep(_LOOK_SECONDS)
            ended = self._ended - before
            stuck_looks = 0 if ended else stuck_looks + 1
            with self._lock, contextlib.suppress(RuntimeError):  # no thread now; the next look asks
                for _ in range(min(self._threads_to_add(ended, stuck_looks), len(self._waiting))):
                    self._add_thread()
                    stuck_looks = 0

    def _is_needed(self) -> bool:
        with self._lock:
            self._is_watched = bool(self._waiting)
            return self._is_watched

    def _threads_to_add(self, ended: int, stuck_looks: int) -> int:
        if self._threads >= _MOST_THREADS:
            return int(stuck_looks >= _STUCK_LOOKS)
        is_slow = ended < _FEW_PIECES * self._threads
        return min(self._threads, _MOST_THREADS - self._threads) if is_slow else 0
