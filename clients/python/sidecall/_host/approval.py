"""Approval requests, decisions, and the ports that turn one into the other."""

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
    """A call that waits for a decision. `arguments` is a copy, with secrets masked."""

    id: str
    tool: str
    arguments: dict[str, Any]
    reason: str | None = None
    call_id: str | None = None
    context: dict[str, Any] = field(default_factory=dict)
    expires_at: datetime | None = None
    #: `open`, or `approved` for a deferred call that has not been resumed yet.
    state: str = "open"
    #: The request for a person to read: several lines, which are safe to print in a terminal.
    text: str | None = field(default=None, repr=False)
    #: The newest equal call that has run or may have: its `invocationId`, `receivedAt`, `outcome`.
    earlier: dict[str, str] | None = None
    #: What the tool will be confined to.
    sandbox: Sandbox | None = None
    #: The names of those who may answer, if a rule limits that.
    approvers: list[str] | None = None


def request_from_wire(item: Mapping[str, Any]) -> ApprovalRequest:
    """`item` comes from `codec.decode_keeping_digits`."""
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
        """Run the call. `arguments` replace all of the model's, and are checked again."""
        return cls(True, arguments=arguments)

    @classmethod
    def deny(cls, reason: str | None = None) -> Decision:
        """Refuse the call. The model reads the reason."""
        return cls(False, reason=reason)

    def __bool__(self) -> bool:
        return self.approved


def response(approval_id: str, decision: Decision | bool, by: str | None) -> dict[str, Any]:
    """The params of `approval/respond`. A truthy value, such as "no", is not a yes."""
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
    """Any object that answers requests. If it raises, the call is denied."""

    def request(self, request: ApprovalRequest, /) -> Decision | bool | Awaitable[Decision | bool]:
        """Decide. A sync method runs on a thread; an async one is cancelled if the call ends."""


class CallbackApproval:
    """Asks a function, sync or async."""

    def __init__(
        self, fn: Callable[[ApprovalRequest], Decision | bool | Awaitable[Decision | bool]]
    ) -> None:
        self._fn = fn

    async def request(self, request: ApprovalRequest) -> Decision | bool:
        decision: Decision | bool = await call_off_loop(self._fn, request)
        return decision


class AutoApprove:
    """Approves everything. The ledger shows that nobody looked."""

    async def request(self, request: ApprovalRequest) -> Decision:
        return Decision.approve()


class AutoDeny:
    """Denies everything that needs approval."""

    async def request(self, request: ApprovalRequest) -> Decision:
        return Decision.deny("calls that need approval are not allowed here")


class NoPort:
    async def request(self, request: ApprovalRequest) -> Decision:
        return Decision.deny(
            "it needs approval, and no approval port is set; "
            "the developer can set one with Executor(approval=ConsoleApproval())"
        )


class ExternalApproval:
    """Holds the call until `sidecall approvals`, or `Executor.respond`, answers it."""


class DeferredApproval:
    """Stores the call and raises `ApprovalPending`. `Executor.resume` runs it after a yes.

    `on_request`, sync or async, is told first. If it raises, the request is denied.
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
