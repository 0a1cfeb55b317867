"""Recording and replaying an agent's tool calls, and noticing those that wait for approval."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Mapping
from contextlib import AbstractContextManager, AsyncExitStack, aclosing, nullcontext
from typing import Any

from autogen_agentchat.messages import BaseMessage, ModelClientStreamingChunkEvent
from autogen_agentchat.tools._task_runner_tool import TaskRunnerTool
from autogen_core import CancellationToken
from autogen_core.tools import StaticStreamWorkbench, TextResultContent, ToolResult, ToolSchema

from sidecall._pausing.recording import Recording
from sidecall._pausing.shape import as_data, digest
from sidecall._pausing.step import Halted, Step, cut_off_text
from sidecall.integrations._autogen_pausing.members import (
    Member,
    RunMembers,
    restore,
    sidecar_tool_in,
    state_methods,
    tool_in,
)
from sidecall.integrations._autogen_tool import as_event

Items = AsyncGenerator[Any, None]


# An agent passes on events only from a workbench of this class.
class RecordedWorkbench(StaticStreamWorkbench):
    def __init__(
        self, inner: Any, member: Member, members: RunMembers, recording: Recording
    ) -> None:
        self._inner = inner
        self._member = member
        self._members = members
        self._recording = recording

    async def list_tools(self) -> list[ToolSchema]:
        schemas: list[ToolSchema] = await self._inner.list_tools()
        return schemas

    async def call_tool_stream(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        cancellation_token: CancellationToken | None = None,
        call_id: str | None = None,
    ) -> Items:
        """It does not raise, because an agent whose workbench raises waits for ever."""
        call = {
            "name": name,
            "arguments": arguments,
            "cancellation_token": cancellation_token,
            "call_id": call_id,
        }
        tool = tool_in(self._inner, name)
        perform = self._run_member if isinstance(tool, TaskRunnerTool) else self._run_tool
        try:
            async with aclosing(perform(tool, call)) as items:
                async for item in items:
                    yield item
            return
        except asyncio.CancelledError as error:
            if cancellation_token is None or not cancellation_token.is_cancelled():
                raise
            self._recording.fail(error)
        except Exception as error:
            self._recording.fail(error)
        except Halted:
            pass
        self._member.is_halted = True
        text = "No model reads this: the agent halts before its next request."
        yield _result(name, text, is_error=True)

    async def _run_tool(self, tool: Any, call: dict[str, Any]) -> Items:
        step = self._recording.step(_kind_of(call), self._member.place)
        state = state_methods(self._inner, tool)
        if step.is_recorded:
            for event in step.value["events"]:
                yield as_event(event)
            if self._has_newest_state(step, tool or self._inner):
                await restore(state, step.value["state"])
            await self._members.load_agents(step.value["agents"])
            yield _loaded(call["name"], step.value["result"])
            return
        events = []
        with self._recording.in_tool() as places, await self._begin(step, tool):
            items = _cut_off(call) if step.was_cut_off else self._items(call)
            async for item in items:
                if isinstance(item, ToolResult):
                    result = item
                    continue
                if isinstance(item, BaseMessage) and not is_chunk(item):
                    events.append(as_data(item))
                yield item
        value = {
            "result": _saved(result),
            "events": events,
            "state": as_data(await state.save()),
            "agents": await self._members.save_agents_at(places),
        }
        await step.end(asyncio.get_running_loop(), value)
        yield result

    def _has_newest_state(self, step: Step, holder: object) -> bool:
        """Whether this step ended last. Parallel calls may be replayed in another order."""
        steps = self._members.state_steps
        steps[id(holder)] = self._recording.last_of(step.name, steps.get(id(holder), step.name))
        return steps[id(holder)] == step.name

    async def _begin(self, step: Step, tool: Any) -> AbstractContextManager[None]:
        if bridged := sidecar_tool_in(tool):
            return self._recording.sidecar_call(step, bridged.executor)
        await step.begin(asyncio.get_running_loop())
        return nullcontext()

    async def _run_member(self, tool: TaskRunnerTool, call: dict[str, Any]) -> Items:
        """An agent in a tool runs again on a resume, and its own steps are replayed."""
        recording = self._recording
        inner = self._members.of(tool._task_runner)
        step = recording.enclosing_step(_kind_of(call), self._member.place)
        async with AsyncExitStack() as stack:
            if not step.is_off_the_record:
                await stack.enter_async_context(inner.calls.turn(step, inner.place, recording))
            if step.is_recorded and _loaded(call["name"], step.value["result"]).is_error:
                stack.enter_context(recording.in_failed_step())
            async for item in self._items(call):
                if isinstance(item, ToolResult):
                    result = item
                else:
                    yield item
        if inner.has_halted_part:
            raise Halted
        if step.is_recorded:  # a replay does not have the text of an error
            result = _loaded(call["name"], step.value["result"])
        else:
            await step.end(asyncio.get_running_loop(), {"result": _saved(result)})
        yield result

    async def _items(self, call: dict[str, Any]) -> Items:
        if not isinstance(self._inner, StaticStreamWorkbench):
            yield await self._inner.call_tool(**call)
            return
        async for item in self._inner.call_tool_stream(**call):
            yield item


def is_chunk(item: object) -> bool:
    return isinstance(item, ModelClientStreamingChunkEvent)


def _kind_of(call: dict[str, Any]) -> str:
    """The calls of one reply may reach a workbench in any order, so a count cannot name them."""
    return f"call to '{call['name']}' ({digest([call['call_id'], call['arguments']])[:12]})"


async def _cut_off(call: dict[str, Any]) -> Items:
    yield _result(call["name"], cut_off_text(f"The call to '{call['name']}'"), is_error=True)


def _saved(result: ToolResult) -> list[Any]:
    """The text and the error flag, which are all that an agent reads of a result."""
    return [result.to_text(), result.is_error]


def _loaded(name: str, saved: list[Any]) -> ToolResult:
    text, is_error = saved
    return _result(name, text, is_error=is_error)


def _result(name: str, text: str, *, is_error: bool) -> ToolResult:
    return ToolResult(name=name, result=[TextResultContent(content=text)], is_error=is_error)
