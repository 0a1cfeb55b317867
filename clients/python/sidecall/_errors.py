"""The exceptions, and their mapping from the wire's errors.

SidecallError
├── ToolDefinitionError     a callable cannot become a tool
├── SidecarError            the sidecar cannot start, or ended under a call
├── CannotPauseError        a run has a part that could not be resumed
├── CannotResumeError       a paused run is damaged, or the agents no longer fit it
└── one class for each of the wire's kinds, from UnknownToolError to ToolCancelledError
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Generic, TypeVar, cast

T = TypeVar("T")


class _FromData(Generic[T]):
    """An attribute that reads one field of the error's `data`."""

    def __init__(self, key: str, default: T) -> None:
        self._key = key
        self._default = default

    def __get__(self, error: SidecallError | None, owner: type | None = None) -> T:
        return self._default if error is None else cast(T, error.data.get(self._key, self._default))


class SidecallError(Exception):
    """The base of all sidecall's errors. Its text is written for the model that made the call.

    Attributes:
        kind: What went wrong, by its name in the protocol, such as "timeout".
        ran: Whether the tool ran: "no", "yes" or "unknown".
        call_id: The id that the model gave the call, if it gave one.
        invocation_id: The id of the call's entry in the ledger, if it has one.
        data: All that the sidecar said about the error, under the protocol's names.
    """

    kind: str = "error"
    ran = _FromData[str]("ran", "no")
    call_id = _FromData[str | None]("callId", None)
    invocation_id = _FromData[str | None]("invocationId", None)

    def __init__(self, message: str, data: Mapping[str, Any] | None = None) -> None:
        super().__init__(message)
        self.data: dict[str, Any] = dict(data or {})


class ToolDefinitionError(SidecallError, ValueError):
    """Something cannot become a tool, or one of its options is wrong."""

    kind = "invalid_tool"


class SidecarError(SidecallError):
    """The sidecar could not start, or ended before it answered."""

    kind = "sidecar_failed"


class CannotPauseError(SidecallError):
    """An agent, a team or a tool does not support pausing. Nothing has run."""

    kind = "cannot_pause"


class CannotResumeError(SidecallError):
    """A paused run is damaged, or the agents no longer fit it."""

    kind = "cannot_resume"


class UnknownToolError(SidecallError):
    """No tool has the name that was called. `suggestions` lists similar names."""

    kind = "unknown_tool"
    suggestions = _FromData[list[str]]("suggestions", [])


class InvalidArgumentsError(SidecallError):
    """The arguments do not fit the tool. Each of `issues` has a `path` and a `message`."""

    kind = "invalid_arguments"
    issues = _FromData[list[dict[str, str]]]("issues", [])


class ToolDeniedError(SidecallError):
    """A rule, a hook or the approver refused the call."""

    kind = "denied"
    reason = _FromData[str | None]("reason", None)


class ApprovalPending(SidecallError):
    """The call needs approval, and has been stored instead of run.

    Once the request `approval_id` is approved, `Executor.resume(approval_id)` runs the call.
    """

    kind = "approval_pending"
    approval_id = _FromData[str]("approvalId", "")
    #: True if an equal call has been approved already, and only waits to be resumed.
    approved = _FromData[bool]("approved", False)


class ToolTimeoutError(SidecallError):
    """The tool ran out of time. If `stopped` is false, it may still be running."""

    kind = "timeout"
    stopped = _FromData[bool]("stopped", False)


class ToolFailedError(SidecallError):
    """The tool raised an exception, or returned something that cannot become JSON.

    `type` and `traceback` describe the exception. For a tool that ran in this process, the
    exception itself is the `__cause__`.
    """

    kind = "tool_failed"
    type = _FromData[str | None]("type", None)
    traceback = _FromData[str | None]("traceback", None)
    #: The blocks of an MCP tool's error, such as a screenshot.
    content = _FromData[list[dict[str, Any]]]("content", [])


class ToolCrashedError(SidecallError):
    """The process that ran the tool died. `signal`, `exit_status` and `stderr` say how."""

    kind = "crashed"
    signal = _FromData[int | str | None]("signal", None)
    exit_status = _FromData[int | None]("exitStatus", None)
    stderr = _FromData[str]("stderr", "")


class OverloadedError(SidecallError):
    """Too many calls are in flight. Try again later."""

    kind = "overloaded"


class LimitExceededError(SidecallError):
    """The call would exceed a limit. `limit` is that limit's name, and `max` its value."""

    kind = "limit"
    limit = _FromData[str]("limit", "")
    max = _FromData[float | None]("max", None)


class UnknownApprovalError(SidecallError):
    """No open request has this approval id. `why` says what became of the request."""

    kind = "unknown_approval"
    why = _FromData[str]("why", "")


class InvalidFileError(SidecallError):
    """A tools file or an agents file cannot be loaded."""

    kind = "invalid_file"
    file = _FromData[str | None]("file", None)
    line = _FromData[int | None]("line", None)
    column = _FromData[int | None]("column", None)


class StoreFailedError(SidecallError):
    """The ledger cannot be read or written."""

    kind = "store_failed"


class ApprovalExpiredError(SidecallError):
    """Nobody answered the approval request in time."""

    kind = "approval_expired"


class OutcomeUnknownError(SidecallError):
    """The call was started earlier, but its outcome was not recorded. It is not run again."""

    kind = "outcome_unknown"


class UnknownConversationError(SidecallError):
    """The state does not have the paused run: it is another state, or the run has been pruned."""

    kind = "unknown_conversation"


class ReplayMismatchError(SidecallError):
    """During a replay, a call has no matching record, or is decided differently than it was."""

    kind = "replay_mismatch"


class ToolCancelledError(SidecallError):
    """The call was cancelled. If `stopped` is false, the tool may still be running."""

    kind = "cancelled"
    stopped = _FromData[bool]("stopped", False)


_BY_KIND = {error.kind: error for error in SidecallError.__subclasses__()}


def from_wire(error: Mapping[str, Any]) -> SidecallError:
    """The exception for a JSON-RPC error. An unknown kind gives a plain `SidecallError`."""
    data = error.get("data")
    message = str(error.get("message", ""))
    if not isinstance(data, dict):
        if data is not None:
            message = f"{message}: {data}"
        data = {}
    kind = data.get("kind", "protocol")
    exception = _BY_KIND.get(kind, SidecallError)(message, data)
    exception.kind = kind
    return exception
