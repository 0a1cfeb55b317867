"""Finding the machine's Chromium, for the tests, the benchmark and the README's picture."""

from __future__ import annotations

import os
import shutil

NO_CHROMIUM = "Chromium is not on the PATH, and SIDECALL_CHROMIUM does not name it"
NAMES = [
    "chromium",
    "chromium-browser",
    "google-chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
]


def find_chromium() -> str | None:
    return os.environ.get("SIDECALL_CHROMIUM") or next(filter(None, map(shutil.which, NAMES)), None)
