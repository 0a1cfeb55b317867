"""One step of a run: whatever costs money, has an effect or asks a person."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

from sidecall._wire.loops import Loop

#: Puts a value on record under a name.
Put = Callable[[Loop | None, str, Any], Awaitable[None]]


class Halted(BaseException):
    """Unwinds a run that waits or has failed. A framework's `except Exception` cannot catch it."""


class Step:
    def __init__(
        self, name: str, request: str, record: dict[str, Any] | None, put: Put | None
    ) -> None:
        """`request` is a digest of what is asked. Without `put`, the step stays off the record."""
        self.name = name
        self._request = request
        self._record = record or {}
        self._put = put

    @property
    def is_off_the_record(self) -> bool:
        return self._put is None

    @property
    def is_recorded(self) -> bool:
        return "value" in self._record

    @property
    def value(self) -> Any:
        return self._record["value"]

    @property
    def was_cut_off(self) -> bool:
        """Whether an earlier resume began this step, and died before it had ended."""
        return bool(self._record) and not self.is_recorded

    @property
    def fits(self) -> bool:
        """Whether the step asks for the same as it did when it was recorded."""
        return not self._record or self._record["request"] == self._request

    async def begin(self, loop: Loop | None) -> None:
        """Records the start of a step that has an effect, and that the sidecar does not run."""
        if self._put is not None:
            await self._put(loop, self.name, {"request": self._request})

    async def end(self, loop: Loop | None, value: Any) -> None:
        if self._put is not None:
            await self._put(loop, self.name, {"request": self._request, "value": value})


def cut_off_text(what: str) -> str:
    """What the model reads of a step that `was_cut_off`."""
    return (
        f"{what} was cut off, and its outcome is unknown: it may have done its work. Do not "
        "repeat it; check what happened, or tell the user."
    )
