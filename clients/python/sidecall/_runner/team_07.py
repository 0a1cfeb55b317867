"""Performs tasks on AutoGen 0.7, where each assistant executes its own tools."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.messages import (
    BaseAgentEvent,
    BaseChatMessage,
    TextMessage,
    ThoughtEvent,
    ToolCallExecutionEvent,
    ToolCallRequestEvent,
)
from autogen_core import CancellationToken, FunctionCall
from autogen_core.models import CreateResult, ModelFamily, ModelInfo
from autogen_ext.models.openai import OpenAIChatCompletionClient

from sidecall._runner.team import LAST_TURN, MAX_ROUNDS, Message, Model, Role, TaskRecord
from sidecall.integrations._autogen_pausing.running import run_recorded
from sidecall.integrations._bridge import BridgedTool
from sidecall.integrations.autogen import SidecallWorkbench

# Without this, the client refuses every model name that is not OpenAI's own.
_ANY_MODEL = ModelInfo(
    vision=False,
    function_calling=True,
    json_output=False,
    structured_output=False,
    family=ModelFamily.UNKNOWN,
)


class Team07:
    version = "07"

    def __init__(self) -> None:
        self._clients: dict[Model, OpenAIChatCompletionClient] = {}
        self._assistants: dict[str, AssistantAgent] = {}

    async def perform(self, role: Role, prompt: str, record: TaskRecord | None) -> list[Message]:
        assistant = self._assistants.get(role.name) or self._new_assistant(role)
        token = CancellationToken()
        await assistant.on_reset(token)

        async def run(agent: AssistantAgent, task: str) -> list[BaseAgentEvent | BaseChatMessage]:
            if record is None:
                return [*(await agent.run(task=task, cancellation_token=token)).messages]
            return [*(await run_recorded(agent, task, record.recording, record.place)).messages]

        try:
            events = await run(assistant, prompt)
            if not isinstance(events[-1], TextMessage):
                without_tools = AssistantAgent(
                    role.name,
                    self._clients[role.model],
                    system_message=role.system_message,
                    model_context=assistant.model_context,
                )
                events += await run(without_tools, LAST_TURN)
        finally:
            token.cancel()  # cancelling the task alone would not reach the tools
        return list(_messages(events, role.name))

    async def close(self) -> None:
        for client in self._clients.values():
            await client.close()

    def _new_assistant(self, role: Role) -> AssistantAgent:
        model = role.model
        if model not in self._clients:
            self._clients[model] = _Client(
                model=model.name,
                base_url=model.base_url,
                api_key=model.api_key,
                model_info=_ANY_MODEL,
                include_name_in_message=False,  # some compatible servers refuse the field
            )
        assistant = AssistantAgent(
            role.name,
            self._clients[model],
            system_message=role.system_message,
            workbench=_RoleWorkbench(role) if role.tools else None,
            max_tool_iterations=MAX_ROUNDS,
        )
        self._assistants[role.name] = assistant
        return assistant


class _Client(OpenAIChatCompletionClient):
    async def create(self, *messages: Any, **options: Any) -> CreateResult:
        """Models write "" for no arguments, which the agent refuses before a workbench sees it."""
        result = await super().create(*messages, **options)
        if isinstance(result.content, list):
            for call in result.content:
                call.arguments = call.arguments.strip() or "{}"
        return result


class _RoleWorkbench(SidecallWorkbench):
    def __init__(self, role: Role) -> None:
        super().__init__(role.tools[0].executor, agent=role.name)
        self._role = role

    async def _select(self, listed: list[dict[str, Any]]) -> list[BridgedTool]:
        return list(self._role.tools)


def _messages(
    events: Iterable[BaseAgentEvent | BaseChatMessage], assistant: str
) -> Iterator[Message]:
    remark = None  # what the model wrote beside its tool calls
    for event in events:
        if isinstance(event, TextMessage):
            role = "assistant" if event.source == assistant else "user"
            yield {"role": role, "content": event.content}
        elif isinstance(event, ToolCallRequestEvent):
            calls = [_tool_call(call) for call in event.content]
            yield {"role": "assistant", "content": remark, "tool_calls": calls}
        elif isinstance(event, ToolCallExecutionEvent):
            for result in event.content:
                yield {"role": "tool", "tool_call_id": result.call_id, "content": result.content}
        remark = event.content if isinstance(event, ThoughtEvent) else None


def _tool_call(call: FunctionCall) -> Message:
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": call.id, "type": "function", "function": function}
