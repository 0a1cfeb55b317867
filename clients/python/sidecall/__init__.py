"""Run an AI agent's tools through a sidecar: validated, approved, recorded, and stopped for real.

Names load on first use, so that a worker, and a tools file that only needs `tool`, start quickly.
"""

from typing import TYPE_CHECKING

from sidecall._version import VERSION

if TYPE_CHECKING:
    from sidecall._errors import (
        ApprovalExpiredError,
        ApprovalPending,
        CannotPauseError,
        CannotResumeError,
        InvalidArgumentsError,
        InvalidFileError,
        LimitExceededError,
        OutcomeUnknownError,
        OverloadedError,
        ReplayMismatchError,
        SidecallError,
        SidecarError,
        StoreFailedError,
        ToolCancelledError,
        ToolCrashedError,
        ToolDefinitionError,
        ToolDeniedError,
        ToolFailedError,
        ToolTimeoutError,
        UnknownApprovalError,
        UnknownConversationError,
        UnknownToolError,
    )
    from sidecall._host.approval import (
        ApprovalPort,
        ApprovalRequest,
        AutoApprove,
        AutoDeny,
        CallbackApproval,
        Decision,
        DeferredApproval,
        ExternalApproval,
    )
    from sidecall._host.console import ConsoleApproval
    from sidecall._host.decisions import Decided
    from sidecall._host.default import set_default_executor
    from sidecall._host.executor import Executor
    from sidecall._host.hooks import ToolCall
    from sidecall._pausing.paused import Paused
    from sidecall._runner import AgentsRunner
    from sidecall._tools.context import ToolContext
    from sidecall._tools.marks import tool
    from sidecall._tools.registry import Registry
    from sidecall._tools.sandbox import Sandbox
    from sidecall._tools.service import service
    from sidecall._tools.spec import ToolSpec
    from sidecall._tools.workers import Workers
    from sidecall.integrations._lookup import get_integration

__version__ = VERSION

__all__ = [
    "AgentsRunner",
    "ApprovalExpiredError",
    "ApprovalPending",
    "ApprovalPort",
    "ApprovalRequest",
    "AutoApprove",
    "AutoDeny",
    "CallbackApproval",
    "CannotPauseError",
    "CannotResumeError",
    "ConsoleApproval",
    "Decided",
    "Decision",
    "DeferredApproval",
    "Executor",
    "ExternalApproval",
    "InvalidArgumentsError",
    "InvalidFileError",
    "LimitExceededError",
    "OutcomeUnknownError",
    "OverloadedError",
    "Paused",
    "Registry",
    "ReplayMismatchError",
    "Sandbox",
    "SidecallError",
    "SidecarError",
    "StoreFailedError",
    "ToolCall",
    "ToolCancelledError",
    "ToolContext",
    "ToolCrashedError",
    "ToolDefinitionError",
    "ToolDeniedError",
    "ToolFailedError",
    "ToolSpec",
    "ToolTimeoutError",
    "UnknownApprovalError",
    "UnknownConversationError",
    "UnknownToolError",
    "Workers",
    "get_integration",
    "service",
    "set_default_executor",
    "tool",
]

#: Where each public name is defined. Those that are not listed are exceptions, from `_errors`.
_MODULE_OF_NAME = {
    "AgentsRunner": "_runner",
    "ApprovalPort": "_host.approval",
    "ApprovalRequest": "_host.approval",
    "AutoApprove": "_host.approval",
    "AutoDeny": "_host.approval",
    "CallbackApproval": "_host.approval",
    "ConsoleApproval": "_host.console",
    "Decided": "_host.decisions",
    "Decision": "_host.approval",
    "DeferredApproval": "_host.approval",
    "Executor": "_host.executor",
    "ExternalApproval": "_host.approval",
    "Paused": "_pausing.paused",
    "Registry": "_tools.registry",
    "Sandbox": "_tools.sandbox",
    "ToolCall": "_host.hooks",
    "ToolContext": "_tools.context",
    "ToolSpec": "_tools.spec",
    "Workers": "_tools.workers",
    "get_integration": "integrations._lookup",
    "service": "_tools.service",
    "set_default_executor": "_host.default",
    "tool": "_tools.marks",
}

if not TYPE_CHECKING:  # or a type checker would accept any misspelt name

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'sidecall' has no attribute '{name}'")
        from importlib import import_module

        module = import_module(f"sidecall.{_MODULE_OF_NAME.get(name, '_errors')}")
        return globals().setdefault(name, getattr(module, name))

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
