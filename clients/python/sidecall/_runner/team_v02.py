"""Performs tasks on AutoGen 0.2 and AG2 classic, where one user proxy executes all tools."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from autogen import AssistantAgent, UserProxyAgent
from autogen.io import IOStream

from sidecall._pausing.shape import RunShape
from sidecall._runner.team import LAST_TURN, MAX_ROUNDS, Message, Role, TaskRecord
from sidecall.integrations._v02_caller import advertise, advertisement_of
from sidecall.integrations._v02_members import ChatMembers
from sidecall.integrations._v02_pausing import recorded
from sidecall.integrations._v02_routing import route

# Only `_converse` ends a task. No word in a message or in a tool's result does.
_UNATTENDED: dict[str, Any] = {
    "human_input_mode": "NEVER",
    "code_execution_config": False,
    "is_termination_msg": lambda _: False,
    "max_consecutive_auto_reply": 4 * MAX_ROUNDS,
    "silent": True,
}


class TeamV02:
    version = "v02"

    def __init__(self) -> None:
        self._proxy = UserProxyAgent("user_proxy", **_UNATTENDED)
        self._assistants: dict[str, AssistantAgent] = {}

    async def perform(self, role: Role, prompt: str, record: TaskRecord | None) -> list[Message]:
        if role.name not in self._assistants:
            self._assistants[role.name] = _assistant(role)
            advertise(self._assistants[role.name], [advertisement_of(tool) for tool in role.tools])
        assistant, proxy = self._assistants[role.name], self._proxy
        assistant.reset()
        proxy.reset()
        # The proxy is shared, but a model that guesses another role's tool must not reach it.
        proxy.function_map.clear()
        route(proxy, {tool.name: tool for tool in role.tools})
        with IOStream.set_default(_SilentConsole()), _recorded([assistant, proxy], record):
            await proxy.a_send(prompt, assistant, request_reply=False)
            answer = await self._converse(role, assistant, record)
        history = [
            each
            for message in assistant.chat_messages[proxy]
            for each in _as_openai_messages(message)
        ]
        text = answer.get("content") if isinstance(answer, dict) else answer
        return [*history, {"role": "assistant", "content": text or ""}]

    async def _converse(
        self, role: Role, assistant: AssistantAgent, record: TaskRecord | None
    ) -> Any:
        proxy = self._proxy
        for _ in range(MAX_ROUNDS):
            reply = await assistant.a_generate_reply(sender=proxy)
            if not (isinstance(reply, dict) and reply.get("tool_calls")):
                return reply
            await assistant.a_send(reply, proxy, request_reply=False)
            results: Any = await proxy.a_generate_reply(sender=assistant)
            await proxy.a_send(results, assistant, request_reply=False)
        await proxy.a_send(LAST_TURN, assistant, request_reply=False)
        without_tools = _assistant(role)
        with _recorded([without_tools], record):
            return await without_tools.a_generate_reply(assistant.chat_messages[proxy])

    async def close(self) -> None:
        """Nothing to do: these agents cannot be closed."""


def _assistant(role: Role) -> AssistantAgent:
    model = role.model
    entry = {"model": model.name, "base_url": model.base_url, "api_key": model.api_key}
    # Without a price, AutoGen warns about each reply of an unknown model. Without `cache_seed:
    # None`, 0.2 would write ./.cache and give old replies from it.
    config = {"config_list": [{**entry, "price": [0, 0]}], "cache_seed": None}
    return AssistantAgent(role.name, role.system_message, config, **_UNATTENDED)


def _recorded(agents: list[Any], record: TaskRecord | None) -> AbstractContextManager[None]:
    if record is None:
        return nullcontext()
    members = ChatMembers(agents, RunShape())
    return recorded(members, record.recording, outer=f"{record.place}/", is_async=True)


def _as_openai_messages(message: dict[str, Any]) -> Iterator[Message]:
    if "tool_responses" in message:
        yield from message["tool_responses"]
    else:
        yield {key: message[key] for key in ("role", "content", "tool_calls") if key in message}


class _SilentConsole:
    """Takes the place of AutoGen's console, which would print the model's text unescaped."""

    def print(self, *objects: Any, sep: str = " ", end: str = "\n", flush: bool = False) -> None:
        pass

    def send(self, message: Any) -> None:
        pass

    def input(self, prompt: str = "", *, password: bool = False) -> str:
        return ""
