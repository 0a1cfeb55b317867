"""Recording and replaying the steps of an AutoGen 0.2 or AG2 classic chat.

Each step is written once, as a coroutine that takes the caller's loop or None (see `_wire.loops`).
"""

from __future__ import annotations

from asyncio import get_running_loop
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

from autogen.coding import CodeResult

from sidecall._pausing.patching import Patches
from sidecall._pausing.recording import Recording
from sidecall._pausing.shape import as_data
from sidecall._pausing.step import Halted, Step, cut_off_text
from sidecall._wire.loops import Loop, run_blocking
from sidecall.integrations._code import code_tool_in
from sidecall.integrations._v02_members import ChatMembers, chats_of, is_json
from sidecall.integrations._v02_routing import RoutedFunction

#: Calls AutoGen's own method, with the arguments that it was given.
Original = Callable[[], Awaitable[Any]]


class RecordedAgent:
    def __init__(
        self, agent: Any, members: ChatMembers, recording: Recording, *, outer: str, is_async: bool
    ) -> None:
        self._agent = agent
        self._members = members
        self._recording = recording
        self._place = outer + agent.name
        self._calls_run_in_order = not is_async
        self._is_asking = False
        self._code_tool = code_tool_in(vars(agent).get("_code_executor"))

    def install(self, patches: Patches) -> None:
        agent = self._agent
        patches.claim(agent)
        _wrap(patches, agent, "_generate_oai_reply_from_client", self._ask_model)
        _wrap(patches, agent, "execute_code_blocks", self._run_code)
        _wrap_sync_and_async(patches, agent, "generate_reply", self._reply)
        _wrap_sync_and_async(patches, agent, "execute_function", self._call)
        _wrap_sync_and_async(patches, agent, "get_human_input", self._ask_person)
        for chat in chats_of(agent):
            _wrap_sync_and_async(patches, chat, "select_speaker", self._select_speaker)
        if (executor := vars(agent).get("_code_executor")) is not None:
            stand_in = _CodeExecutor(executor)  # agents may share the executor itself
            _wrap(patches, stand_in, "execute_code_blocks", self._run_code_in_executor)
            patches.replace(agent, "_code_executor", stand_in)

    async def _reply(self, loop: Loop | None, original: Original, *_: Any, **__: Any) -> Any:
        """Halts the chat once a reply is complete, as an exception in a tool would become text."""
        reply = await original()
        must_halt = self._recording.is_waiting or self._recording.failure is not None
        if must_halt and not self._recording.is_in_tool:
            raise Halted
        return reply

    async def _ask_model(
        self,
        loop: Loop | None,
        original: Original,
        llm_client: Any,
        messages: Any,
        *_: Any,
        **__: Any,
    ) -> Any:
        request = [{key: each[key] for key in each if key != "context"} for each in messages]
        step = self._recording.step("model request", self._place, request)
        if step.is_recorded:
            messages[-1].pop("context", None)  # as the original does
            return step.value
        reply = await original()
        await step.end(loop, as_data(reply))
        return reply

    async def _ask_person(self, loop: Loop | None, original: Original, *_: Any, **__: Any) -> Any:
        if self._is_asking:  # on 0.2, the async method calls the sync one
            return await original()
        step = self._recording.step("input", self._place)
        if step.is_recorded:
            self._agent._human_input += step.value["noted"]
            return step.value["answer"]
        noted_before = len(self._agent._human_input)
        self._is_asking = True
        try:
            answer = await original()
        finally:
            self._is_asking = False
        noted = self._agent._human_input[noted_before:]
        await step.end(loop, as_data({"answer": answer, "noted": noted}))
        return answer

    async def _select_speaker(
        self, loop: Loop | None, original: Original, *_: Any, **__: Any
    ) -> Any:
        step = self._recording.step("choice of a speaker", self._place)
        if step.is_recorded:
            return self._agent.groupchat.agent_by_name(step.value)
        speaker = await original()
        await step.end(loop, speaker.name)
        return speaker

    async def _run_code(self, loop: Loop | None, original: Original, code_blocks: Any) -> Any:
        step = self._recording.step("code run", self._place, code_blocks)
        if step.is_recorded:
            return tuple(step.value)
        if step.was_cut_off:
            result = 1, cut_off_text("The code")
        elif (tool := self._code_tool) is not None:
            with self._recording.in_tool(), self._recording.sidecar_call(step, tool.executor):
                result = await original()
        else:
            await step.begin(loop)
            result = await original()
        await step.end(loop, result)
        return result

    async def _run_code_in_executor(
        self, loop: Loop | None, original: Original, code_blocks: Any
    ) -> CodeResult:
        async def run() -> tuple[int, str]:
            result = await original()
            return result.exit_code, result.output

        exit_code, output = await self._run_code(loop, run, code_blocks)
        return CodeResult(exit_code=exit_code, output=output)

    async def _call(
        self, loop: Loop | None, original: Original, func_call: dict[str, Any], *_: Any, **__: Any
    ) -> tuple[bool, dict[str, Any]]:
        name = func_call.get("name", "")
        try:
            step = self._recording.step(
                f"call to '{name}'", self._place, func_call.get("arguments")
            )
            if step.is_recorded:
                self._members.load_variables(step.value["variables"])
                return step.value["success"], step.value["reply"]
            success, reply = await self._run_function(loop, original, step, name)
            content = reply.get("content")
            saved = reply | {"content": content if is_json(content) else str(content)}
            variables = self._members.save_variables()
            await step.end(loop, {"success": success, "reply": saved, "variables": variables})
        except Halted:
            return _failure(name, "No model reads this: the chat halts before its next request.")
        return success, reply

    async def _run_function(
        self, loop: Loop | None, original: Original, step: Step, name: str
    ) -> tuple[bool, dict[str, Any]]:
        function = self._agent.function_map.get(name)
        tool = function.tool if isinstance(function, RoutedFunction) else None
        # In a sync chat, a call may depend on the one before it. So after a call that waits, a
        # later one is sent only if it is sure to wait too, which puts its request before the
        # approver.
        if self._calls_run_in_order and self._recording.is_waiting and not step.is_off_the_record:
            only_asks = tool and tool.listing["confirm"] and tool.executor._engine.can_defer
            if self._recording.keep_waiting(step) or not only_asks:
                raise Halted
        if step.was_cut_off:
            return _failure(name, cut_off_text(f"The call to '{name}'"))
        if tool is None:
            await step.begin(loop)
        keyed = nullcontext() if tool is None else self._recording.sidecar_call(step, tool.executor)
        with self._recording.in_tool(), keyed:
            outcome: tuple[bool, dict[str, Any]] = await original()
        return outcome


class _CodeExecutor:
    """A proxy for an agent's code executor, which can be patched without affecting other agents."""

    def __init__(self, executor: Any) -> None:
        self._executor = executor

    def __getattr__(self, name: str) -> Any:
        return getattr(self._executor, name)


def _failure(name: str, text: str) -> tuple[bool, dict[str, Any]]:
    return False, {"name": name, "role": "function", "content": f"Error: {text}"}


def _wrap(patches: Patches, target: Any, name: str, step: Callable[..., Any]) -> None:
    method = getattr(target, name)

    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        async def original() -> Any:
            return method(*arguments, **keywords)

        return run_blocking(step(None, original, *arguments, **keywords))

    patches.replace(target, name, wrapper)


def _wrap_sync_and_async(
    patches: Patches, target: Any, name: str, step: Callable[..., Any]
) -> None:
    _wrap(patches, target, name, step)
    method = getattr(target, f"a_{name}")

    async def wrapper(*arguments: Any, **keywords: Any) -> Any:
        original = partial(method, *arguments, **keywords)
        return await step(get_running_loop(), original, *arguments, **keywords)

    patches.replace(target, f"a_{name}", wrapper)
