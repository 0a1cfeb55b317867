"""A state that is a database's URL. It may hold a password, so it stays in this process."""

from __future__ import annotations

import os
import re
from typing import Any, SupportsIndex
from urllib.parse import unquote

STATE_VARIABLE = "SIDECALL_STATE"


class DatabaseUrl(str):
    """A URL that is hidden from tracebacks that show variables, and never pickles a password."""

    def __repr__(self) -> str:
        return "<the URL of a database>"

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        if re.search(r"(?is)://.*:.*@|password", unquote(self)):
            raise TypeError("the URL of its state has a password, which stays in this process")
        return DatabaseUrl, (str(self),)


def is_url(state: str) -> bool:
    """Whether the state is a URL of any scheme. The sidecar refuses an unknown scheme."""
    return "://" in state


def database_url(state: str | os.PathLike[str] | None) -> DatabaseUrl | None:
    """The state as a URL, or None if it is a folder, ":memory:" or not given."""
    text = "" if state is None else os.fspath(state)
    if is_url(text):
        return DatabaseUrl(text)
    if re.match(r"postgres(ql)?:/", text):  # a Path has folded the two slashes into one
        raise ValueError("'state' takes a URL as a str that begins with postgresql://, not a path.")
    return None
