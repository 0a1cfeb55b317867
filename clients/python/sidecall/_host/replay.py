"""What the sidecars of a replaying executor report as they end."""

from __future__ import annotations

import contextlib
import json
import os
import tempfile
import weakref
from pathlib import Path
from typing import Any

from sidecall._errors import ReplayMismatchError, SidecarError


class ReplayReports:
    def __init__(self, file: str) -> None:
        self._file = file
        #: The paths of the unread reports, one for each sidecar that was started.
        self._reports: list[str] = []
        self.has_started = False

    def flags_for_new_sidecar(self) -> list[str]:
        descriptor, report = tempfile.mkstemp(prefix="sidecall-replay-", suffix=".json")
        os.close(descriptor)
        weakref.finalize(self, _remove, report, os.getpid())
        self._reports.append(report)
        self.has_started = True
        return [f"--replay={self._file}", f"--replay-report={report}"]

    def read_reports(self) -> list[str]:
        """Raises for any mismatch, and else gives the records that the last sidecar did not use.

        A sidecar writes its report as it ends, so call this after closing the executor.
        """
        texts = [Path(each).read_bytes() for each in self._reports]
        self._reports.clear()
        if not all(texts):
            raise SidecarError(f"The sidecar that replayed {self._file} left no report.")
        reports = [json.loads(text) for text in texts]
        if mismatches := [line for each in reports for line in _lines(each["mismatches"])]:
            raise ReplayMismatchError("\n\n".join(mismatches))
        return _lines(reports[-1]["unused"]) if reports else []


def _lines(findings: dict[str, Any]) -> list[str]:
    more = findings["count"] - len(findings["first"])
    return [*findings["first"], *([f"and {more} more"] if more else [])]


def _remove(path: str, creator_pid: int) -> None:
    if os.getpid() == creator_pid:  # a forked child must leave its parent's report alone
        with contextlib.suppress(OSError):
            os.remove(path)
