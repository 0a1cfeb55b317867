"""The bridge to Microsoft Agent Framework."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from typing import Any

from pydantic import BaseModel

from sidecall._errors import SidecallError
from sidecall._host.call import CallOptions
from sidecall._host.executor import Executor
from sidecall._wire import codec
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

with needs("Microsoft Agent Framework", extra="maf"):
    from agent_framework import Content, FunctionInvocationContext, FunctionTool

__all__ = ["INTEGRATION", "maf_tool", "maf_tools"]

#: The call's id, and its `FunctionInvocationContext`.
_invocation: ContextVar[tuple[str | None, object]] = ContextVar(
    "sidecall_maf", default=(None, None)
)


def maf_tool(spec: ToolLike, *, executor: Executor | None = None) -> FunctionTool:
    """Make an Agent Framework tool, which runs through the sidecar, of a function or a spec.

    Without `executor`, each call uses whichever executor is the default at that moment.
    """
    return _Tool(*bridge([spec], executor))


def maf_tools(
    registry: Iterable[ToolLike], *, executor: Executor | None = None
) -> list[FunctionTool]:
    """Make Agent Framework tools, for an agent's `tools=`, of a registry or a list.

    Tools whose `targets` leave out "maf" are skipped. Without `executor`, each call uses whichever
    executor is the default at that moment.
    """
    return [_Tool(tool) for tool in bridge(registry, executor) if tool.targets("maf")]


class _Tool(FunctionTool):
    """The framework's own `invoke` still runs, with its checks, limits and telemetry."""

    def __init__(self, tool: BridgedTool) -> None:
        async def call(
            given: Mapping[str, Any] | None = None, /, **named: Any
        ) -> str | list[Content]:
            call_id, context = _invocation.get()
            _invocation.set((None, None))  # the tool inherits this, and may call other tools
            options = CallOptions(call_id, attachment=tool.new_attachment(context))
            try:
                result = await tool.acall(given or named, options)
            except SidecallError as error:
                # The text of an exception is hidden from the model.
                return _with_images(error_text(error), blocks_of(error))
            return _with_images(as_text(value_for_model(result)), result.content)

        super().__init__(
            name=tool.name, description=tool.description, func=call, input_model=tool.parameters
        )

    async def invoke(self, *, tool_call_id: str | None = None, **options: Any) -> Any:
        context = options.get("context") or FunctionInvocationContext(
            function=self, arguments=options.get("arguments") or {}
        )
        before = _invocation.set((tool_call_id, context))
        try:
            return await super().invoke(tool_call_id=tool_call_id, **options)
        finally:
            _invocation.reset(before)

    def _prepare_arguments(self, arguments: BaseModel | Mapping[str, Any] | None) -> dict[str, Any]:
        """Leave validation to the sidecar: the framework's refusals tell the model nothing."""
        if isinstance(arguments, BaseModel):
            return codec.arguments_of(arguments)
        return dict(arguments or {})

    async def _invoke_function(self, call_kwargs: Mapping[str, Any]) -> Any:
        """Passes the arguments as one mapping, because one of them may be named `self`."""
        return await self(call_kwargs)


def _with_images(text: str, blocks: Iterable[Any] | None) -> str | list[Content]:
    """A client whose API takes no image in a tool's result leaves them out by itself."""
    images = [Content.from_data(each.data, each.media_type) for each in images_in(blocks)]
    return [Content.from_text(text), *images] if images else text


INTEGRATION = Integration("maf", maf_tools)
