"""An executor's tools as an AutoGen 0.7 workbench."""

from __future__ import annotations

import difflib
import logging
from collections.abc import AsyncGenerator, Iterable, Mapping, Sequence
from contextlib import aclosing, suppress
from io import BytesIO
from typing import Any, NoReturn

import PIL.Image
from autogen_core import CancellationToken, Image
from autogen_core.tools import (
    ImageResultContent,
    StaticStreamWorkbench,
    TextResultContent,
    ToolResult,
    ToolSchema,
)

from sidecall._host.call import CallResult
from sidecall._host.executor import Executor
from sidecall._tools.spec import as_spec, each_tool
from sidecall.integrations._autogen_tool import (
    TARGET,
    ExportedStreamTool,
    ExportedTool,
    exported,
    refuse_dump,
)
from sidecall.integrations._bridge import BridgedTool, ToolLike, as_text, blocks_of, value_for_model
from sidecall.integrations._images import images_in

_log = logging.getLogger("sidecall.integrations.autogen")


# An agent passes on events only from a workbench of this class.
class SidecallWorkbench(StaticStreamWorkbench):
    """An executor's tools, for an agent's `workbench=`. The list is read again at each turn.

    A call that fails or is cancelled gives a result with `is_error`, and never raises, because an
    exception from a workbench leaves `AssistantAgent.run()` waiting for ever. Tools whose `targets`
    leave out "autogen" are not offered.

    Args:
        executor: Runs the tools. It stays open when the workbench stops.
        tools: Offer only these tools, given as names, functions or specs.
        tags: Offer only the tools that have one of these tags.
        agent: The agent's name, for rules and the ledger. Inside a team it is found without this.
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
        self._offered: dict[str, ExportedTool] | None = None
        #: The list that `_offered` was made from. The executor gives the same object until it
        #: changes.
        self._listed: list[dict[str, Any]] | None = None

    async def list_tools(self) -> list[ToolSchema]:
        """The schemas of the tools. While the sidecar is down, these are the last ones known."""
        return [tool.schema for tool in (await self._current()).values()]

    async def call_tool(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        cancellation_token: CancellationToken | None = None,
        call_id: str | None = None,
    ) -> ToolResult:
        """Run a tool through the sidecar. Any failure gives a result with `is_error`."""
        try:
            tool = await self._find(name)
            token = cancellation_token or CancellationToken()
            return _success(name, await tool.execute(arguments, token, call_id))
        except Exception as error:
            return _failure(name, error)

    async def call_tool_stream(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        cancellation_token: CancellationToken | None = None,
        call_id: str | None = None,
    ) -> AsyncGenerator[Any | ToolResult, None]:
        """A stream tool's events, then the result, as `call_tool` gives it."""
        tool = None
        with suppress(Exception):  # `call_tool` reports it
            tool = await self._find(name)
        if not isinstance(tool, ExportedStreamTool):
            yield await self.call_tool(name, arguments, cancellation_token, call_id)
            return
        token = cancellation_token or CancellationToken()
        try:
            async with aclosing(tool.stream(arguments, token, call_id)) as items:
                async for item in items:
                    yield _success(name, item) if isinstance(item, CallResult) else item
        except Exception as error:
            yield _failure(name, error)

    async def _find(self, name: str) -> ExportedTool:
        # A tool that was offered is called as it is. The sidecar knows if it has gone since.
        offered = self._offered or {}
        if name not in offered:
            offered = await self._current()
        if name not in offered:
            raise LookupError(_no_such_tool(name, offered))
        return offered[name]

    async def _current(self) -> dict[str, ExportedTool]:
        try:
            listed = await self._executor._alist(target=TARGET, tags=self._tags)
            if self._offered is None or listed is not self._listed:
                chosen = await self._select(listed)
                self._offered = {tool.name: exported(tool, self._agent) for tool in chosen}
                self._listed = listed
        except Exception as error:
            # Before the first list, no call is in flight. Raising is safe then, and shows the
            # cause.
            if self._offered is None:
                raise
            _log.warning("Serving the last list of tools: %s", error)
        return self._offered

    async def _select(self, listed: list[dict[str, Any]]) -> list[BridgedTool]:
        if self._tags == []:  # on the wire, no tags means no filter
            return []
        executor = self._executor
        names = self._names
        if names is not None:
            listed = [item for item in listed if item["name"] in names or item["alias"] in names]
            if self._offered is None:
                for name in names - {item[key] for item in listed for key in ("name", "alias")}:
                    _log.warning("The workbench names %r, but has no such tool to offer.", name)
        tools = [BridgedTool(item["name"], executor, item) for item in listed]
        for spec, item in zip(self._specs, await executor._adescribe(self._specs), strict=True):
            tool = BridgedTool(spec, executor, item)
            if tool.targets(TARGET) and (not self._tags or {*self._tags} & {*item["tags"]}):
                tools.append(tool)
        return tools

    async def start(self) -> None:
        """Load the tools now, so that a broken tools file shows before the first turn."""
        await self._current()

    async def stop(self) -> None:
        """Nothing to do: the executor belongs to whoever made it."""

    async def reset(self) -> None:
        """Nothing to do: AutoGen's own workbench leaves its tools' states as they are, too."""

    async def save_state(self) -> Mapping[str, Any]:
        """The tools' states, in the form that `StaticWorkbench` saves and loads."""
        tools = await self._current()
        states = {name: await tool.save_state_json() for name, tool in tools.items()}
        return {"type": "StaticWorkbenchState", "tools": states}

    async def load_state(self, state: Mapping[str, Any]) -> None:
        """Give the tools the states that `save_state` has returned."""
        states = state.get("tools", {})
        for name, tool in (await self._current()).items():
            if name in states:
                await tool.load_state_json(states[name])

    def dump_component(self) -> NoReturn:
        refuse_dump("A SidecallWorkbench")


class _ResultWithImages(ToolResult):
    def to_text(self, replace_image: str | None = None) -> str:
        """An agent gives this to its model. AutoGen's own would spell each image out in base64."""
        if replace_image is not None:
            return super().to_text(replace_image)
        return "\n".join(each.content for each in self.result if isinstance(each.content, str))


def _success(name: str, result: CallResult) -> ToolResult:
    return _result(name, as_text(value_for_model(result)), result.content, is_error=False)


def _failure(name: str, error: Exception) -> ToolResult:
    return _result(name, str(error), blocks_of(error), is_error=True)


def _result(name: str, text: str, blocks: Iterable[Any] | None, *, is_error: bool) -> ToolResult:
    if not blocks:
        return ToolResult(name=name, result=[TextResultContent(content=text)], is_error=is_error)
    images = []
    for image in images_in(blocks):
        with suppress(ValueError):  # AutoGen converts to RGB, which some modes refuse
            images.append(ImageResultContent(content=Image(PIL.Image.open(BytesIO(image.data)))))
    cls = _ResultWithImages if images else ToolResult
    return cls(name=name, result=[TextResultContent(content=text), *images], is_error=is_error)


def _no_such_tool(name: str, offered: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, offered, 1)
    advice = f" Did you mean {close[0]!r}?" if close else ""
    return f"There is no tool {name!r} in this workbench.{advice}"
