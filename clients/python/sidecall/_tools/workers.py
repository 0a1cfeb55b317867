"""`Workers`: the settings of a pool of worker processes."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from sidecall._errors import ToolDefinitionError

_START_METHODS = ("auto", "fork", "spawn")


@dataclass(frozen=True)
class Workers:
    """The settings of a pool of worker processes, for `workers=` of a tool, service or executor.

    A setting that is left out comes from the executor's `workers`, or else has its default.

    Args:
        count: The most workers at once: 64 where they are forked, 1 for a service, and else 8.
        calls_per_worker: How many async calls may share a worker. Stopping one of them stops them
            all.
        idle_timeout: Seconds after which an idle worker ends, unless it is the last. 0 means never.
        recycle_after: The number of calls after which a worker is replaced.
        start: "fork" loads the tools once and copies that process, "spawn" loads them in each
            worker, and "auto" forks on Linux if that is safe.
        start_timeout: The most seconds that loading the tools may take.
        env: Variables to add to the workers' environment.
        cwd: The workers' working directory.
    """

    count: int | None = None
    calls_per_worker: int | None = None
    idle_timeout: float | None = None
    recycle_after: int | None = None
    start: Literal["auto", "fork", "spawn"] | None = None
    start_timeout: float | None = None
    env: Mapping[str, str] | None = field(default=None, repr=False, hash=False)  # may hold keys
    cwd: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        for name in ("count", "calls_per_worker", "recycle_after"):
            self._require(name, "a whole number, 1 or more", lambda v: type(v) is int and v > 0)
        self._require("idle_timeout", "seconds, 0 or more", is_seconds)
        self._require("start_timeout", "seconds, more than 0", lambda v: is_seconds(v) and v > 0)
        self._require("start", "'auto', 'fork' or 'spawn'", lambda v: v in _START_METHODS)
        self._require("cwd", "a path", lambda v: isinstance(v, str | os.PathLike))
        # Both are copied, so that a later `chdir` or a change to the mapping has no effect.
        if self.cwd is not None:
            object.__setattr__(self, "cwd", os.path.abspath(self.cwd))
        if self.env is not None:
            object.__setattr__(self, "env", _checked_variables(self.env))

    def _require(self, name: str, wanted: str, fits: Callable[[Any], bool]) -> None:
        value = getattr(self, name)
        if value is not None and not fits(value):
            raise ToolDefinitionError(f"The workers' '{name}' must be {wanted}, not {value!r}.")


def as_workers(value: Any) -> Workers:
    """A number is short for `Workers(count)`."""
    if isinstance(value, Workers):
        return value
    if type(value) is int:
        return Workers(value)
    raise ToolDefinitionError(f"'workers' must be Workers(...), not a {type(value).__name__}.")


def is_seconds(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < math.inf


def _checked_variables(env: Any) -> dict[str, str]:
    """The errors never show a value, as it may be a credential."""
    if not isinstance(env, Mapping):
        raise ToolDefinitionError("The workers' 'env' must map names to text.")
    for name, value in env.items():
        if not isinstance(name, str) or not name or "=" in name or "\0" in name:
            raise ToolDefinitionError("A key of the workers' 'env' is not a variable's name.")
        if not isinstance(value, str) or "\0" in value:
            raise ToolDefinitionError(f"'{name}' in the workers' 'env' must be text, with no NUL.")
    return dict(env)
