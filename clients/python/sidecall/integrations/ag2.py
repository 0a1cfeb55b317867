"""The bridge to `ag2` 1.x. AG2's older `autogen` package takes `autogen_v02` instead."""

from __future__ import annotations

from collections.abc import Iterable

from sidecall._errors import SidecallError
from sidecall._host.executor import Executor
from sidecall.integrations import Integration
from sidecall.integrations._bridge import (
    BridgedTool,
    ToolLike,
    as_text,
    bridge,
    error_text,
    needs,
    shown,
)

with needs("ag2 1.x", extra="ag2"):
    from ag2.annotations import Context
    from ag2.events import ToolCallEvent, ToolErrorEvent, ToolResult, ToolResultEvent
    from ag2.middleware import ToolExecution
    from ag2.tools import tool as function_tool
    from ag2.tools.final import FunctionTool

__all__ = ["INTEGRATION", "ag2_tool", "ag2_tools"]


def ag2_tool(spec: ToolLike, *, executor: Executor | None = None) -> FunctionTool:
    """Export one tool. Without `executor`, each call uses the default one of that moment."""
    return _export(*bridge([spec], executor))


def ag2_tools(
    registry: Iterable[ToolLike], *, executor: Executor | None = None
) -> list[FunctionTool]:
    """Export each tool that targets `ag2`, for an agent's `tools=`."""
    return [_export(tool) for tool in bridge(registry, executor) if tool.targets("ag2")]


def _export(tool: BridgedTool) -> FunctionTool:
    # Middleware gets the call's id and raw arguments. A handler gets neither.
    async def run(_: ToolExecution, event: ToolCallEvent, context: Context) -> ToolResultEvent:
        try:
            attachment = tool.new_attachment(context)
            result = await tool.acall(event.arguments, call_id=event.id, attachment=attachment)
        except SidecallError as error:
            # `from_call` would show the model a traceback.
            text = ToolResult(error_text(error))
            return ToolErrorEvent(parent_id=event.id, name=event.name, error=error, result=text)
        return ToolResultEvent.from_call(event, as_text(shown(result)))

    def handler() -> None:
        raise RuntimeError(f"The tool {tool.name!r} runs only through an agent.")

    return function_tool(
        handler,
        name=tool.name,
        description=tool.description,
        schema=tool.parameters,
        middleware=[run],
    )


INTEGRATION = Integration("ag2", ag2_tools)
