"""The bridge to AutoGen 0.7: a workbench over an executor, or single tools."""

from __future__ import annotations

import asyncio
import difflib
import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NoReturn, cast

from pydantic import BaseModel

from sidecall._errors import SidecallError
from sidecall._host.call import CallResult
from sidecall._host.executor import Executor
from sidecall._host.telemetry import has_tracer_provider
from sidecall._tools.context import AutoGenCall
from sidecall._tools.spec import as_spec, each_tool
from sidecall._wire import codec
from sidecall.integrations import Integration
from sidecall.integrations._bridge import BridgedTool, ToolLike, as_text, bridge, needs, shown

with needs("AutoGen 0.7", extra="autogen"):
    from autogen_core import (
        EVENT_LOGGER_NAME,
        CancellationToken,
        Image,
        MessageHandlerContext,
        trace_tool_span,
    )
    from autogen_core.logging import ToolCallEvent
    from autogen_core.tools import (
        BaseTool,
        ImageResultContent,
        ParametersSchema,
        TextResultContent,
        ToolResult,
        ToolSchema,
        Workbench,
    )

__all__ = ["INTEGRATION", "AutoGenCall", "SidecallWorkbench", "autogen_tool", "autogen_tools"]

_TARGET = "autogen"
_log = logging.getLogger(__name__)
_events = logging.getLogger(EVENT_LOGGER_NAME)


def autogen_tool(spec: ToolLike, *, executor: Executor | None = None) -> BaseTool[BaseModel, Any]:
    """Export one tool. Without `executor`, each call uses the default one of that moment."""
    return _Tool(BridgedTool(as_spec(spec), executor))


def autogen_tools(
    registry: Iterable[ToolLike], *, executor: Executor | None = None
) -> list[BaseTool[BaseModel, Any]]:
    """Export each tool that targets `autogen`, for an agent's `tools=`.

    An agent that is given `tools=` hangs if its token is cancelled during a call.
    One that is given a `SidecallWorkbench` does not.
    """
    return [_Tool(tool) for tool in bridge(registry, executor) if tool.targets(_TARGET)]


class _Tool(BaseTool[BaseModel, Any]):
    def __init__(self, tool: BridgedTool, agent: str | None = None) -> None:
        # The properties below replace these, so that nothing is asked of the sidecar yet.
        super().__init__(BaseModel, object, name="", description="")
        self._tool = tool
        self._agent = agent

    @property
    def name(self) -> str:
        return self._tool.name

    @property
    def description(self) -> str:
        return self._tool.description

    @property
    def schema(self) -> ToolSchema:
        parameters = cast(ParametersSchema, self._tool.parameters)
        return ToolSchema(
            name=self.name, description=self.description, parameters=parameters, strict=False
        )

    def args_type(self) -> type[BaseModel]:
        return self._tool.spec.args_model

    def return_value_as_string(self, value: Any) -> str:
        return as_text(value)

    async def run(self, args: BaseModel, cancellation_token: CancellationToken) -> Any:
        return await self.run_json(codec.arguments_of(args), cancellation_token)

    async def run_json(
        self,
        args: Mapping[str, Any],
        cancellation_token: CancellationToken,
        call_id: str | None = None,
    ) -> Any:
        try:
            result = await self.execute(args, cancellation_token, call_id)
        except SidecallError as error:
            # Any other cancel, such as a scope's, stays an error: this one hangs AutoGen's agent.
            if cancellation_token.is_cancelled():
                raise asyncio.CancelledError(str(error)) from error
            raise
        if cancellation_token.is_cancelled():
            raise asyncio.CancelledError
        return shown(result)

    async def execute(
        self, arguments: Any, token: CancellationToken, call_id: str | None
    ) -> CallResult:
        """One call, with the span and the event that AutoGen's own tools give."""
        with self._span(call_id) as span:
            result = await self._tool.acall(
                arguments,
                call_id=call_id,
                agent=self._agent or _team_member(),
                extras={_TARGET: AutoGenCall(call_id, token, self)},
                on_start=token.add_callback,
                span=span,
            )
        if _events.isEnabledFor(logging.INFO):
            listing = self._tool.listing
            private = listing["confirm"] or listing.get("secret")
            logged = dict(arguments) if isinstance(arguments, Mapping) and not private else {}
            text = as_text(shown(result))
            _events.info(ToolCallEvent(tool_name=self.name, arguments=logged, result=text))
        return result

    def _span(self, call_id: str | None) -> AbstractContextManager[object]:
        # Until a provider is set, a span records nothing, and costs a fifth of the call.
        if not has_tracer_provider():
            return nullcontext()
        return trace_tool_span(self.name, tool_description=self.description, tool_call_id=call_id)

    def dump_component(self) -> NoReturn:
        _refuse_dump(f"The tool {self.name!r}")


class SidecallWorkbench(Workbench):
    """The executor's tools that target `autogen`, as they are at each turn.

    Every failure, and a cancelled token, gives a result with `is_error`. An exception here would
    leave `AssistantAgent.run()` waiting for ever.

    Args:
        executor: Runs the tools. It stays open when the workbench stops.
        tools: Offer only these: names of the executor's tools, functions or specs.
        tags: Offer only tools with one of these tags.
        agent: The agent's name for rules and the ledger. In a team it is found without this.
    """

    def __init__(
        self,
        executor: Executor,
        *,
        tools: Iterable[str | ToolLike] | None = None,
        tags: Sequence[str] | None = None,
        agent: str | None = None,
    ) -> None:
        if not isinstance(executor, Executor):
            raise TypeError("A workbench takes an executor: SidecallWorkbench(Executor(tools)).")
        if isinstance(tools, str) or isinstance(tags, str):
            raise TypeError("`tools` and `tags` are lists, not single strings.")
        chosen = None if tools is None else each_tool(tools)
        self._executor = executor
        self._names = None if chosen is None else {t for t in chosen if isinstance(t, str)}
        self._specs = [as_spec(tool) for tool in chosen or () if not isinstance(tool, str)]
        self._tags = None if tags is None else list(tags)
        self._agent = agent
        self._offered: dict[str, _Tool] | None = None
        #: The list that those were chosen from. The executor gives the same one until it changes.
        self._listed: list[dict[str, Any]] | None = None

    async def list_tools(self) -> list[ToolSchema]:
        return [tool.schema for tool in (await self._current()).values()]

    async def call_tool(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        cancellation_token: CancellationToken | None = None,
        call_id: str | None = None,
    ) -> ToolResult:
        try:
            # A tool that was offered is called as it is. The sidecar knows if it has gone since.
            offered = self._offered or {}
            if name not in offered and name not in (offered := await self._current()):
                return _failure(name, _no_such_tool(name, offered))
            result = await offered[name].execute(
                arguments, cancellation_token or CancellationToken(), call_id
            )
            text = TextResultContent(content=as_text(shown(result)))
            return ToolResult(name=name, result=[text, *_images(result)])
        except Exception as error:
            return _failure(name, str(error))

    async def _current(self) -> dict[str, _Tool]:
        try:
            listed = await self._executor._alist(target=_TARGET, tags=self._tags)
            if self._offered is None or listed is not self._listed:
                chosen = await self._select(listed)
                self._offered = {tool.name: _Tool(tool, self._agent) for tool in chosen}
                self._listed = listed
        except Exception as error:
            # Before the first list no call is open, so it is safe, and kinder, to raise.
            if self._offered is None:
                raise
            _log.warning("Serving the last list of tools: %s", error)
        return self._offered

    async def _select(self, listed: list[dict[str, Any]]) -> list[BridgedTool]:
        if self._tags == []:  # on the wire, no tags means no filter
            return []
        executor, names = self._executor, self._names
        if names is not None:
            listed = [item for item in listed if item["name"] in names or item["alias"] in names]
            if self._offered is None:
                for name in names - {item[key] for item in listed for key in ("name", "alias")}:
                    _log.warning("The workbench names %r, but has no such tool to offer.", name)
        tools = [BridgedTool(item["name"], executor, item) for item in listed]
        for spec, item in zip(self._specs, await executor._adescribe(self._specs), strict=True):
            tool = BridgedTool(spec, executor, item)
            if tool.targets(_TARGET) and (not self._tags or {*self._tags} & {*item["tags"]}):
                tools.append(tool)
        return tools

    async def start(self) -> None:
        """Load the tools now, so that a broken tools file shows before the first turn."""
        await self._current()

    async def stop(self) -> None:
        """Nothing to do: the executor belongs to whoever made it."""

    async def reset(self) -> None:
        """Nothing to do: a workbench keeps no state."""

    async def save_state(self) -> Mapping[str, Any]:
        return {}

    async def load_state(self, state: Mapping[str, Any]) -> None:
        """Nothing to do: a workbench keeps no state."""

    def dump_component(self) -> NoReturn:
        _refuse_dump("A SidecallWorkbench")


def _team_member() -> str | None:
    """The name of the agent whose turn it is, inside a team."""
    try:
        agent = MessageHandlerContext.agent_id()
    except RuntimeError:
        return None
    # A team registers each member as the type `<name>_<team id>`, with the team's id as the key.
    return agent.type.removesuffix(f"_{agent.key}")


def _images(result: CallResult) -> list[ImageResultContent]:
    blocks = [block for block in result.content or () if block.get("type") == "image"]
    return [ImageResultContent(content=Image.from_base64(block["data"])) for block in blocks]


def _no_such_tool(name: str, offered: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, offered, 1)
    advice = f" Did you mean {close[0]!r}?" if close else ""
    return f"There is no tool {name!r} in this workbench.{advice}"


def _failure(name: str, message: str) -> ToolResult:
    return ToolResult(name=name, result=[TextResultContent(content=message)], is_error=True)


def _refuse_dump(what: str) -> NoReturn:
    raise NotImplementedError(
        f"{what} does not support dump_component(): it is bound to a running sidecall executor. "
        "Dump the agent without it, and add it in code after loading."
    )


INTEGRATION = Integration("autogen", autogen_tools)
