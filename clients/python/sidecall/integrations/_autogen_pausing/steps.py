"""Recording and replaying what a member asks of a model, a memory, a person or a code executor."""

from __future__ import annotations

import inspect
from asyncio import get_running_loop
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from typing import Any

from autogen_core.code_executor import CodeResult
from autogen_core.memory import UpdateContextResult
from autogen_core.models import CreateResult

from sidecall._pausing.recording import Recording
from sidecall._pausing.shape import as_data
from sidecall._pausing.step import Step, cut_off_text
from sidecall.integrations._autogen_pausing.members import Member
from sidecall.integrations._code import code_tool_in


class RecordedModel:
    """Stands in for a model client."""

    def __init__(self, client: Any, member: Member, recording: Recording) -> None:
        self._client = client
        self._member = member
        self._recording = recording

    def __getattr__(self, name: str) -> Any:
        return getattr(self._client, name)

    async def create(self, messages: Any, **options: Any) -> CreateResult:
        step = self._step(messages)
        if step.is_recorded:
            return CreateResult.model_validate(step.value)
        result: CreateResult = await self._client.create(messages, **options)
        await step.end(get_running_loop(), as_data(result))
        return result

    async def create_stream(self, messages: Any, **options: Any) -> AsyncGenerator[Any, None]:
        """A replayed request yields only its result, without the chunks."""
        step = self._step(messages)
        if step.is_recorded:
            yield CreateResult.model_validate(step.value)
            return
        async with aclosing(self._client.create_stream(messages, **options)) as stream:
            async for chunk in stream:
                if isinstance(chunk, CreateResult):
                    await step.end(get_running_loop(), as_data(chunk))
                yield chunk

    def _step(self, messages: Any) -> Step:
        return self._recording.step("model request", self._member.place, [*map(as_data, messages)])


class RecordedMemory:
    """Stands in for a memory, which may hold other things by the time of a resume."""

    def __init__(self, memory: Any, member: Member, recording: Recording) -> None:
        self._memory = memory
        self._place = member.place
        self._recording = recording

    async def update_context(self, context: Any) -> UpdateContextResult | None:
        step = self._recording.step("memory query", self._place)
        before = as_data(await context.save_state())
        if step.is_recorded:
            messages = before.get("messages", [])[: step.value["kept"]] + step.value["added"]
            await context.load_state(step.value["rest"] | {"messages": messages})
            result = step.value["result"]
            return None if result is None else UpdateContextResult.model_validate(result)
        update: UpdateContextResult | None = await self._memory.update_context(context)
        rest = as_data(await context.save_state())
        after = rest.pop("messages", [])
        earlier = before.get("messages", [])
        kept = len(earlier) if after[: len(earlier)] == earlier else 0
        value = {"kept": kept, "added": after[kept:], "rest": rest, "result": as_data(update)}
        await step.end(get_running_loop(), value)
        return update


def recorded_function(
    kind: str, function: Callable[..., Any], member: Member, recording: Recording
) -> Callable[..., Awaitable[Any]]:
    """For a function, sync or async, whose result is JSON data."""

    async def call(*arguments: Any) -> Any:
        step = recording.step(kind, member.place)
        if step.is_recorded:
            return step.value
        value = function(*arguments)
        if inspect.isawaitable(value):
            value = await value
        await step.end(get_running_loop(), as_data(value))
        return value

    return call


def recorded_code_run(
    execute: Callable[..., Awaitable[CodeResult]], member: Member, recording: Recording
) -> Callable[..., Awaitable[CodeResult]]:
    async def run(code_blocks: Any, cancellation_token: Any) -> CodeResult:
        step = recording.step("code run", member.place, code_blocks)
        if step.is_recorded:
            return CodeResult(*step.value)
        if step.was_cut_off:
            result = CodeResult(1, cut_off_text("The code"))
        elif tool := code_tool_in(member.runner._code_executor):
            with recording.in_tool(), recording.sidecar_call(step, tool.executor):
                result = await execute(code_blocks, cancellation_token)
        else:
            await step.begin(get_running_loop())
            result = await execute(code_blocks, cancellation_token)
        await step.end(get_running_loop(), [result.exit_code, result.output])
        return result

    return run
