"""What a running tool can know about its call, and say to its caller."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from sidecall._tools.attachment import Attachment


class ToolContext:
    """What a tool can know about its call. Annotate a parameter with this class to receive it.

    The model never sees that parameter. A test can build a context by hand, and call the tool as
    the plain function that it is.

    Attributes:
        call_id: The id that the model gave the call, if it gave one.
        context: The context of the caller's scope, with keys such as `runId` and `userId`.
        extras: Objects from the caller, or from a bridge, such as an `AutoGenCall` under "autogen".
        idempotency_key: A key to pass to the API that the tool calls. It is the same for a call's
            retries, its resumes, and its repeats under `once`.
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
    #: Set by the `Execution` that makes the context.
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
        self.idempotency_key = idempotency_key
        self._on_progress = on_progress
        self._cancelled = False
        self._on_cancel: list[Callable[[], object]] = []

    @property
    def run_id(self) -> str | None:
        """The `run_id` of the caller's scope, if it has one."""
        return self.context.get("runId")

    @property
    def cancelled(self) -> bool:
        """Whether the call has timed out or been cancelled.

        Nothing can interrupt a sync tool in the agent's own process, so a slow one should check
        this and return.
        """
        return self._cancelled

    def progress(self, value: Any) -> None:
        """Send a JSON value to the caller's `on_progress`.

        Without a listener, this does nothing.
        """
        if self._on_progress is not None:
            self._on_progress(value)

    def _when_cancelled(self, callback: Callable[[], object]) -> None:
        """It takes no lock, as a signal handler may cancel.

        In a race the callback may run twice.
        """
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
    """What AutoGen 0.7 knows about a call. A tool finds it in `ctx.extras["autogen"]`.

    Attributes:
        call_id: The id that the model gave the call.
        cancellation_token: AutoGen's token for the call. It is None in a worker.
        tool: The `BaseTool` that AutoGen has called. It is None in a worker.
    """

    call_id: str | None
    cancellation_token: Any = None
    tool: Any = None
