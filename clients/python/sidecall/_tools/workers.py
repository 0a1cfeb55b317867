"""`Workers`: the settings of a pool of worker processes."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from sidecall._errors import ToolDefinitionError


@dataclass(frozen=True)
class Workers:
    """How a pool of workers is run. What is left out comes from the executor, or is the default.

    Args:
        count: The most workers at once: 64 where they are forked, 1 for a service, and else 8.
        calls_per_worker: How many async calls share one worker. Stopping one stops them all.
        idle_timeout: Seconds after which an idle worker leaves, unless it is the last. 0 is never.
        recycle_after: A worker is replaced after this many calls.
        start: "fork" loads the tools once and copies that process, "spawn" loads them in each
            worker, and "auto" forks on Linux where that is safe.
        start_timeout: Seconds that loading may take.
        env: Variables that are added to the environment.
        cwd: The working directory.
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
            value = getattr(self, name)
            self._require(name, "a whole number, 1 or more", type(value) is int and value > 0)
        self._require("idle_timeout", "seconds, 0 or more", is_seconds(self.idle_timeout))
        is_positive = is_seconds(self.start_timeout) and self.start_timeout != 0
        self._require("start_timeout", "seconds, more than 0", is_positive)
        is_method = self.start in ("auto", "fork", "spawn")
        self._require("start", "'auto', 'fork' or 'spawn'", is_method)
        self._require("cwd", "a path", isinstance(self.cwd, str | os.PathLike))
        # Both are copied, so that a later `chdir` or a change to the mapping moves nothing.
        if self.cwd is not None:
            object.__setattr__(self, "cwd", os.path.abspath(self.cwd))
        if self.env is not None:
            object.__setattr__(self, "env", _checked_variables(self.env))

    def _require(self, name: str, wanted: str, fits: bool) -> None:
        if (value := getattr(self, name)) is not None and not fits:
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
