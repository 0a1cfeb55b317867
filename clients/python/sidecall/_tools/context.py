"""What a running tool can know about its call, and say to its caller."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from sidecall._tools.attachment import Attachment


class ToolContext:
    """Annotate a parameter with this class to receive it. The model never sees that parameter.

    A test can build one by hand, and call the tool as the plain function that it is.
    """

    __slots__ = (
        "_attachment",
        "_cancelled",
        "_on_cancel",
        "_on_progress",
        "call_id",
        "context",
        "extras",
        "idempotency_key",
    )
    #: The execution that makes a context sets this.
    _attachment: Attachment

    def __init__(
        self,
        *,
        call_id: str | None = None,
        context: Mapping[str, Any] | None = None,
        extras: Mapping[str, Any] | None = None,
        on_progress: Callable[[Any], object] | None = None,
        idempotency_key: str | None = None,
    ) -> None:
        self.call_id = call_id
        self.context: Mapping[str, Any] = context or {}
        self.extras: Mapping[str, Any] = extras or {}
        #: For the tool's own API: the same for a call's retries, resumes and repeats under `once`.
        self.idempotency_key = idempotency_key
        self._on_progress = on_progress
        self._cancelled = False
        self._on_cancel: list[Callable[[], object]] = []

    @property
    def run_id(self) -> str | None:
        """The `run_id` of the caller's scope."""
        return self.context.get("runId")

    @property
    def cancelled(self) -> bool:
        """Whether the call has timed out or been cancelled. A long sync host tool should look."""
        return self._cancelled

    def progress(self, value: Any) -> None:
        """Send any JSON value to the caller. It costs nothing if nobody listens."""
        if self._on_progress is not None:
            self._on_progress(value)

    def _when_cancelled(self, callback: Callable[[], object]) -> None:
        """No lock, as a signal handler may cancel; so in a race the callback can run twice."""
        self._on_cancel.append(callback)
        if self._cancelled:
            callback()

    def _cancel(self) -> None:
        if not self._cancelled:
            self._cancelled = True
            for callback in self._on_cancel:
                callback()


@dataclass(frozen=True)
class AutoGenCall:
    """`ctx.extras["autogen"]`. A worker has only `call_id`: the rest are live objects."""

    call_id: str | None
    cancellation_token: Any = None
    tool: Any = None
