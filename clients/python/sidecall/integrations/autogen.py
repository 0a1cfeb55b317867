"""The bridge to AutoGen 0.7: a workbench, single tools, a code executor, and runs that pause."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel

from sidecall._host.executor import Executor
from sidecall._pausing.paused import Paused
from sidecall._tools.context import AutoGenCall
from sidecall._tools.spec import as_spec
from sidecall.integrations import Integration
from sidecall.integrations._bridge import BridgedTool, ToolLike, bridge, needs

with needs("AutoGen 0.7", extra="autogen"):
    from autogen_core.tools import BaseTool

    from sidecall.integrations._autogen_code import SidecallCodeExecutor
    from sidecall.integrations._autogen_pausing import (
        resume,
        resume_stream,
        run_or_pause,
        stream_or_pause,
    )
    from sidecall.integrations._autogen_tool import TARGET, exported
    from sidecall.integrations._autogen_workbench import SidecallWorkbench

__all__ = [
    "INTEGRATION",
    "AutoGenCall",
    "Paused",
    "SidecallCodeExecutor",
    "SidecallWorkbench",
    "autogen_tool",
    "autogen_tools",
    "resume",
    "resume_stream",
    "run_or_pause",
    "stream_or_pause",
]


def autogen_tool(spec: ToolLike, *, executor: Executor | None = None) -> BaseTool[BaseModel, Any]:
    """Make an AutoGen `BaseTool`, which runs through the sidecar, of a function or a spec.

    Without `executor`, each call uses whichever executor is the default at that moment.
    """
    return exported(BridgedTool(as_spec(spec), executor))


def autogen_tools(
    registry: Iterable[ToolLike], *, executor: Executor | None = None
) -> list[BaseTool[BaseModel, Any]]:
    """Make AutoGen tools, for an agent's `tools=`, of a registry or a list.

    Tools whose `targets` leave out "autogen" are skipped. Without `executor`, each call uses
    whichever executor is the default at that moment.

    Prefer `SidecallWorkbench`: an agent that is given `tools=` hangs if its token is cancelled
    during a call.
    """
    return [exported(tool) for tool in bridge(registry, executor) if tool.targets(TARGET)]


INTEGRATION = Integration("autogen", autogen_tools)
