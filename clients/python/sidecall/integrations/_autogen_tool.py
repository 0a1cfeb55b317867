"""One sidecall tool as an AutoGen 0.7 `BaseTool`, with its events and its state."""

from __future__ import annotations

import asyncio
import logging
import sys
import weakref
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Mapping
from contextlib import aclosing, contextmanager
from typing import Any, NoReturn, cast

from autogen_core import (
    EVENT_LOGGER_NAME,
    CancellationToken,
    MessageHandlerContext,
    trace_tool_span,
)
from autogen_core.logging import ToolCallEvent
from autogen_core.tools import BaseTool, ParametersSchema, ToolSchema
from pydantic import BaseModel

from sidecall._errors import SidecallError
from sidecall._host.call import CallOptions, CallResult
from sidecall._host.executor import Executor
from sidecall._host.telemetry import has_tracer_provider
from sidecall._tools.attachment import EVENTS, STATE
from sidecall._tools.context import AutoGenCall
from sidecall._tools.introspect import subclass_named
from sidecall._wire import codec
from sidecall.integrations._bridge import (
    BridgedTool,
    agent_context,
    as_text,
    logged_result,
    value_for_model,
)
from sidecall.integrations._streams import items_until_done

TARGET = "autogen"
#: A stream tool waits while this many of its events are unread.
_MOST_UNREAD_EVENTS = 256

_events = logging.getLogger(EVENT_LOGGER_NAME)
_OnEvent = Callable[[Any], Awaitable[object]]


def exported(tool: BridgedTool, agent: str | None = None) -> ExportedTool:
    return ExportedStreamTool(tool, agent) if tool.uses(EVENTS) else ExportedTool(tool, agent)


class ExportedTool(BaseTool[BaseModel, Any]):
    def __init__(self, tool: BridgedTool, agent: str | None = None) -> None:
        # These values are placeholders. The properties below ask the sidecar when they are needed.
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
        strict = self._tool.listing.get("strict", False)
        return ToolSchema(
            name=self.name, description=self.description, parameters=parameters, strict=strict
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
        with _ending_as_cancelled(cancellation_token):
            return value_for_model(await self.execute(args, cancellation_token, call_id))

    async def save_state_json(self) -> Mapping[str, Any]:
        return await self._state_holder().save_state_json() if self._tool.uses(STATE) else {}

    async def load_state_json(self, state: Mapping[str, Any]) -> None:
        if self._tool.uses(STATE):
            await self._state_holder().load_state_json(state)

    async def execute(
        self,
        arguments: Any,
        token: CancellationToken,
        call_id: str | None,
        on_event: _OnEvent | None = None,
    ) -> CallResult:
        """One call, with the span and the event that AutoGen's own tools give."""
        options = CallOptions(
            call_id,
            context=agent_context(self._agent or team_member()),
            extras={TARGET: AutoGenCall(call_id, token, self)},
            on_start=token.add_callback,
        )
        # Until a provider is set, a span records nothing, and costs a fifth of the call.
        if has_tracer_provider():
            with trace_tool_span(
                self.name, tool_description=self.description, tool_call_id=call_id
            ) as span:
                options.span = span
                result = await self._call(arguments, options, on_event)
        else:
            result = await self._call(arguments, options, on_event)
        if _events.isEnabledFor(logging.INFO):
            logged = self._tool.logged_arguments(arguments, result)
            text = logged_result(result)
            _events.info(ToolCallEvent(tool_name=self.name, arguments=logged, result=text))
        return result

    def _call(
        self, arguments: Any, options: CallOptions, on_event: _OnEvent | None
    ) -> Awaitable[CallResult]:
        if on_event is None and not self._tool.uses(STATE):
            return self._tool.acall(arguments, options)
        return self._call_with_attachment(arguments, options, on_event)

    async def _call_with_attachment(
        self, arguments: Any, options: CallOptions, on_event: _OnEvent | None
    ) -> CallResult:
        options.attachment = attachment = self._tool.new_attachment()
        if attachment.is_live:
            attachment.on_event = on_event
            return await self._tool.acall(arguments, options)
        if on_event is not None:
            options.on_progress = lambda data: on_event(as_event(data))
        if not self._tool.uses(STATE):
            return await self._tool.acall(arguments, options)
        # The state goes to the worker and comes back. Two calls at once would lose one's changes.
        holder = self._state_holder()
        key = id(asyncio.get_running_loop()), id(holder)
        async with _state_locks.setdefault(key, asyncio.Lock()):
            attachment.given[STATE] = await holder.save_state_json() or None
            result = await self._tool.acall(arguments, options)
            if STATE in attachment.returned:
                await holder.load_state_json(attachment.returned[STATE])
        return result

    def _state_holder(self) -> Any:
        spec = self._tool.spec
        if spec.function is not None:
            return spec._original
        states = _file_states.setdefault(self._tool.executor, {})
        return states.setdefault(spec.name, _StateOfFileTool())

    def dump_component(self) -> NoReturn:
        refuse_dump(f"The tool {self.name!r}")


class ExportedStreamTool(ExportedTool):
    """AutoGen knows a stream tool by its `run_json_stream`."""

    async def run_json_stream(
        self,
        args: Mapping[str, Any],
        cancellation_token: CancellationToken,
        call_id: str | None = None,
    ) -> AsyncGenerator[Any, None]:
        with _ending_as_cancelled(cancellation_token):
            async with aclosing(self.stream(args, cancellation_token, call_id)) as items:
                async for item in items:
                    yield value_for_model(item) if isinstance(item, CallResult) else item

    async def stream(
        self, arguments: Any, token: CancellationToken, call_id: str | None
    ) -> AsyncGenerator[Any, None]:
        """The call's events, then its `CallResult`. Closing this cancels the call."""
        unread: asyncio.Queue[Any] = asyncio.Queue(_MOST_UNREAD_EVENTS)
        call = asyncio.create_task(self.execute(arguments, token, call_id, unread.put))
        try:
            async with aclosing(items_until_done(call, unread)) as events:
                async for event in events:
                    yield event
            yield await call
        finally:
            call.cancel()


class _StateOfFileTool:
    """Keeps the state of a tool from a tools file, whose own object exists only in workers."""

    def __init__(self) -> None:
        self._state: Mapping[str, Any] = {}

    async def save_state_json(self) -> Mapping[str, Any]:
        return self._state

    async def load_state_json(self, state: Mapping[str, Any]) -> None:
        self._state = state


#: By executor and by name, the state of each tool from a tools file that has one.
_file_states: weakref.WeakKeyDictionary[Executor, dict[str, _StateOfFileTool]] = (
    weakref.WeakKeyDictionary()
)
#: By the ids of a loop and of a state's holder. An entry lasts while a call holds its lock.
_state_locks: weakref.WeakValueDictionary[tuple[int, int], asyncio.Lock] = (
    weakref.WeakValueDictionary()
)


@contextmanager
def _ending_as_cancelled(token: CancellationToken) -> Iterator[None]:
    """Raises `CancelledError` if the token was cancelled during the block."""
    try:
        yield
    except SidecallError as error:
        # Only the token's own cancel becomes `CancelledError`, as AutoGen's tools raise it. Any
        # other, such as a scope's, stays an error, because `CancelledError` hangs the agent.
        if token.is_cancelled():
            raise asyncio.CancelledError(str(error)) from error
        raise
    if token.is_cancelled():
        raise asyncio.CancelledError


def as_event(data: Any) -> Any:
    """The message that this JSON stands for. Any other event stays JSON data."""
    messages = sys.modules.get("autogen_agentchat.messages")
    if messages is None or not isinstance(data, dict):
        return data
    cls = subclass_named(messages.BaseMessage, str(data.get("type")))
    return data if cls is None else cls.load(data)


def team_member() -> str | None:
    """The name of the agent whose turn it is, inside a team."""
    try:
        agent = MessageHandlerContext.agent_id()
    except RuntimeError:
        return None
    # A team registers each member as the type `<name>_<team id>`, with the team's id as the key.
    return agent.type.removesuffix(f"_{agent.key}")


def refuse_dump(what: str) -> NoReturn:
    raise NotImplementedError(
        f"{what} does not support dump_component(): it is bound to a running sidecall executor. "
        "Dump the agent without it, and add it in code after loading."
    )
