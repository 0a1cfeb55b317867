"""The bridge to `ag2` 1.x. AG2's older `autogen` package takes `autogen_v02` instead."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from sidecall._errors import SidecallError
from sidecall._host.call import CallOptions
from sidecall._host.executor import Executor
from sidecall.integrations import Integration
from sidecall.integrations._bridge import (
    BridgedTool,
    ToolLike,
    as_text,
    blocks_of,
    bridge,
    error_text,
    needs,
    value_for_model,
)
from sidecall.integrations._images import images_in

with needs("ag2 1.x", extra="ag2"):
    from ag2.annotations import Context
    from ag2.events import (
        BinaryInput,
        BinaryType,
        ToolCallEvent,
        ToolErrorEvent,
        ToolResult,
        ToolResultEvent,
    )
    from ag2.middleware import ToolExecution
    from ag2.tools import tool as function_tool
    from ag2.tools.final import FunctionTool

__all__ = ["INTEGRATION", "ag2_tool", "ag2_tools"]


def ag2_tool(spec: ToolLike, *, executor: Executor | None = None) -> FunctionTool:
    """Make an AG2 tool, which runs through the sidecar, of a function or a spec.

    Without `executor`, each call uses whichever executor is the default at that moment.
    """
    return _export(*bridge([spec], executor))


def ag2_tools(
    registry: Iterable[ToolLike], *, executor: Executor | None = None
) -> list[FunctionTool]:
    """Make AG2 tools, for an agent's `tools=`, of a registry or a list.

    Tools whose `targets` leave out "ag2" are skipped. Without `executor`, each call uses whichever
    executor is the default at that moment.
    """
    return [_export(tool) for tool in bridge(registry, executor) if tool.targets("ag2")]


def _export(tool: BridgedTool) -> FunctionTool:
    # Middleware gets the call's id and raw arguments. A handler gets neither.
    async def run(_: ToolExecution, event: ToolCallEvent, context: Context) -> ToolResultEvent:
        try:
            options = CallOptions(event.id, attachment=tool.new_attachment(context))
            result = await tool.acall(event.arguments, options)
        except SidecallError as error:
            # `from_call` would show the model a traceback.
            for_model = ToolResult(error_text(error), *_images(blocks_of(error), context))
            return ToolErrorEvent(
                parent_id=event.id, name=event.name, error=error, result=for_model
            )
        for_model = ToolResult(as_text(value_for_model(result)), *_images(result.content, context))
        return ToolResultEvent.from_call(event, for_model)

    def handler() -> None:
        raise RuntimeError(f"The tool {tool.name!r} runs only through an agent.")

    return function_tool(
        handler,
        name=tool.name,
        description=tool.description,
        schema=tool.parameters,
        middleware=[run],
    )


def _images(blocks: Iterable[Any] | None, context: Context) -> list[BinaryInput]:
    """The images that the agent's model API takes from a tool. AG2 ends the run on any other."""
    if not blocks:
        return []
    try:
        from ag2.config.input_acceptance import accepts_input, input_modalities
        from ag2.utils import MODEL_CONFIG_CONTEXT_DEPENDENCY_KEY
    except ImportError:  # these are not part of AG2's public API
        return []
    config = context.dependencies.get(MODEL_CONFIG_CONTEXT_DEPENDENCY_KEY)
    if not input_modalities(config):  # `accepts_input` says yes for a config that it does not know
        return []
    images = [
        BinaryInput(each.data, media_type=each.media_type, kind=BinaryType.IMAGE)
        for each in images_in(blocks)
    ]
    return [each for each in images if accepts_input(config, "tool", each)]


INTEGRATION = Integration("ag2", ag2_tools)
