"""Approval requests, decisions, and the ports that decide on requests."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Protocol

from pydantic_core import SchemaValidator, core_schema

from sidecall._host import numbers
from sidecall._host.threads import call_off_loop
from sidecall._tools.sandbox import Sandbox, sandbox_from_wire

# Before Python 3.11, `datetime.fromisoformat` does not read RFC 3339.
_TIME = SchemaValidator(core_schema.nullable_schema(core_schema.datetime_schema()))


@dataclass(frozen=True)
class ApprovalRequest:
    """A call that waits for someone to approve or deny it.

    Attributes:
        id: The approval id, which `Executor.respond` and `Executor.resume` take.
        tool: The tool's name.
        arguments: A copy of the call's arguments, with secrets masked.
        reason: Why the call needs approval, if a rule says so.
        call_id: The id that the model gave the call.
        context: The context of the caller's scope, with keys such as `userId`.
        expires_at: When the request expires, if nobody has answered it.
        state: "open", or "approved" for a deferred call that has not been resumed yet.
        text: The request for a person to read, as several lines that are safe to print in a
            terminal.
        earlier: The `invocationId`, `receivedAt` and `outcome` of the newest equal call that has
            run or may have, if there is one.
        sandbox: What the tool will be confined to.
        approvers: The names of those who may answer, if a rule limits that.
    """

    id: str
    tool: str
    arguments: dict[str, Any]
    reason: str | None = None
    call_id: str | None = None
    context: dict[str, Any] = field(default_factory=dict)
    expires_at: datetime | None = None
    state: str = "open"
    text: str | None = field(default=None, repr=False)
    earlier: dict[str, str] | None = None
    sandbox: Sandbox | None = None
    approvers: list[str] | None = None


def request_from_wire(item: Mapping[str, Any]) -> ApprovalRequest:
    """`item` must come from `codec.decode_keeping_digits`, so that an edit keeps the digits."""
    arguments, spellings = numbers.for_users(item.get("arguments") or {})
    numbers.remember(item["approvalId"], spellings)
    return ApprovalRequest(
        id=item["approvalId"],
        tool=item["tool"],
        arguments=arguments,
        reason=item.get("reason"),
        call_id=item.get("callId"),
        context=numbers.for_users(item.get("context") or {})[0],
        expires_at=_TIME.validate_python(item.get("expiresAt")),
        state=item.get("state", "open"),
        text=item.get("text"),
        earlier=item.get("earlier"),
        sandbox=sandbox_from_wire(item.get("sandbox")),
        approvers=item.get("approvers"),
    )


@dataclass(frozen=True)
class Decision:
    """An answer to an approval request. Make one with `approve` or `deny`."""

    approved: bool
    arguments: Mapping[str, Any] | None = None
    reason: str | None = None

    @classmethod
    def approve(cls, arguments: Mapping[str, Any] | None = None) -> Decision:
        """Let the call run.

        `arguments`, if given, replace all of the call's arguments, and are validated and checked by
        the rules again.
        """
        return cls(True, arguments=arguments)

    @classmethod
    def deny(cls, reason: str | None = None) -> Decision:
        """Refuse the call. The model is told the `reason`."""
        return cls(False, reason=reason)

    def __bool__(self) -> bool:
        return self.approved


def respond_params(approval_id: str, decision: Decision | bool, by: str | None) -> dict[str, Any]:
    """The params of `approval/respond`. Other types are refused, as the text "no" is truthy."""
    if isinstance(decision, bool):
        decision = Decision(decision)
    if not isinstance(decision, Decision):
        raise TypeError(f"a decision is a bool or a Decision, not {type(decision).__name__}")
    params = {
        "approvalId": approval_id,
        "decision": "approve" if decision.approved is True else "deny",
        "arguments": numbers.as_arguments(decision.arguments, numbers.remembered(approval_id)),
        "reason": decision.reason,
        "by": by,
    }
    return {key: value for key, value in params.items() if value is not None}


class ApprovalPort(Protocol):
    """The interface of an object that decides on requests, for `Executor(approval=...)`."""

    def request(self, request: ApprovalRequest, /) -> Decision | bool | Awaitable[Decision | bool]:
        """Return True, False or a `Decision`. If this raises, the call is denied.

        A sync method is run on a thread, so it may block. An async one is cancelled if the call
        ends first.
        """


class CallbackApproval:
    """An approval port that asks a function.

    The function, sync or async, takes an `ApprovalRequest` and returns True, False or a `Decision`.
    If it raises, the call is denied.
    """

    def __init__(
        self, fn: Callable[[ApprovalRequest], Decision | bool | Awaitable[Decision | bool]]
    ) -> None:
        self._fn = fn

    async def request(self, request: ApprovalRequest) -> Decision | bool:
        decision: Decision | bool = await call_off_loop(self._fn, request)
        return decision


class AutoApprove:
    """An approval port that approves every request. The ledger records that `AutoApprove` did."""

    async def request(self, request: ApprovalRequest) -> Decision:
        return Decision.approve()


class AutoDeny:
    """An approval port that denies every request."""

    async def request(self, request: ApprovalRequest) -> Decision:
        return Decision.deny("calls that need approval are not allowed here")


class NoPort:
    """The port of an executor that was given none. It denies, and says how to set one."""

    async def request(self, request: ApprovalRequest) -> Decision:
        return Decision.deny(
            "it needs approval, and no approval port is set; "
            "the developer can set one with Executor(approval=ConsoleApproval())"
        )


class ExternalApproval:
    """An approval port that leaves the decision to others.

    The call waits until its request is answered with `sidecall approvals`, in `sidecall ui` or with
    `Executor.respond`.
    """


class DeferredApproval:
    """An approval port that stores the call and raises `ApprovalPending`, instead of waiting.

    Once the request has been approved, `Executor.resume` runs the call, also in another process.

    Args:
        on_request: A function, sync or async, that gets the `ApprovalRequest` before
            `ApprovalPending` is raised. If it raises, the request is denied.
    """

    def __init__(self, on_request: Callable[[ApprovalRequest], object] | None = None) -> None:
        self._on_request = on_request


Approval = ApprovalPort | ExternalApproval | DeferredApproval
#: What `approval=` takes.
Approver = Approval | Callable[[ApprovalRequest], Decision | bool | Awaitable[Decision | bool]]


def as_port(approval: Any) -> Approval:
    if approval is None:
        return NoPort()
    if isinstance(approval, ExternalApproval | DeferredApproval):
        return approval
    if not isinstance(approval, type):
        if callable(getattr(approval, "request", None)):
            port: ApprovalPort = approval
            return port
        if callable(approval):
            return CallbackApproval(approval)
    raise TypeError(
        f"approval={approval!r} is not an approval port. "
        "Pass an instance, such as ConsoleApproval(), or a function of the request."
    )


def mode_of(approval: Approval) -> str:
    """The wire's `approval` for calls under this port."""
    if isinstance(approval, ExternalApproval):
        return "external"
    return "defer" if isinstance(approval, DeferredApproval) else "wait"
