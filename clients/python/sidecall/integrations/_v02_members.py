"""Finding the agents of an AutoGen 0.2 chat, refusing those that cannot pause, and their state."""

from __future__ import annotations

import json
from typing import Any

from autogen import ConversableAgent, GroupChat, GroupChatManager

from sidecall._errors import CannotPauseError
from sidecall._pausing.shape import RunShape
from sidecall.integrations._code import code_tool_in
from sidecall.integrations._v02_routing import RoutedFunction, is_group_executor, note_message

#: AutoGen's own reply functions, whose every step `_v02_steps` records.
_REPLIES = (
    "check_termination_and_human_reply",
    "generate_oai_reply",
    "generate_tool_calls_reply",
    "generate_function_call_reply",
    "generate_code_execution_reply",
    "_generate_code_execution_reply_using_executor",
    "run_chat",
)
_KNOWN_REPLIES = [
    note_message,
    *(getattr(GroupChatManager, prefix + name, None) for name in _REPLIES for prefix in ("", "a_")),
]
_TURN_METHODS = ("generate_reply", "a_generate_reply", "receive", "a_receive")


class ChatMembers:
    def __init__(self, first: list[Any], shape: RunShape) -> None:
        self.agents: list[Any] = []
        for agent in first:
            self._add(agent, shape)

    def save_history(self) -> dict[str, Any]:
        history = {}
        for agent in self.agents:
            peers = agent.chat_messages.items()
            history[agent.name] = {
                "messages": {peer.name: each for peer, each in peers if peer in self.agents},
                "group": agent.groupchat.messages if isinstance(agent, GroupChatManager) else None,
            }
            if not is_json(history[agent.name]):
                raise CannotPauseError(
                    f"The chat cannot pause: '{agent.name}' has a message that is not JSON."
                )
        return history

    def load_history(self, history: dict[str, Any]) -> None:
        for agent in self.agents:
            saved = history[agent.name]
            for peer in self.agents:
                agent.chat_messages.pop(peer, None)
                if peer.name in saved["messages"]:
                    agent.chat_messages[peer] = saved["messages"][peer.name]
            if saved["group"] is not None:
                agent.groupchat.messages[:] = saved["group"]

    def save_variables(self) -> dict[str, Any]:
        """AG2's context variables. Those that are not JSON must be set again by whoever resumes."""
        return {
            agent.name: {key: each for key, each in variables.items() if is_json(each)}
            for agent in self.agents
            if (variables := getattr(agent, "context_variables", None))
        }

    def load_variables(self, variables: dict[str, Any]) -> None:
        for agent in self.agents:
            for key, value in variables.get(agent.name, {}).items():
                agent.context_variables[key] = value

    def _add(self, agent: Any, shape: RunShape) -> None:
        if agent in self.agents:
            return
        if why := _why_it_cannot_pause(agent):
            raise CannotPauseError(
                f"The {type(agent).__name__} '{agent.name}' cannot pause: {why}."
            )
        if any(each.name == agent.name for each in self.agents):
            raise CannotPauseError(f"The chat cannot pause: two agents are named '{agent.name}'.")
        self.agents.append(agent)
        group = agent.groupchat.agents if isinstance(agent, GroupChatManager) else []
        shape.add_structure(f"the agent '{agent.name}'", [each.name for each in group])
        for tool in (agent.llm_config or {}).get("tools") or ():
            name = tool.get("function", {}).get("name")
            shape.add_wording(f"the tool '{name}' of '{agent.name}'", tool)
        for name, function in agent.function_map.items():
            if isinstance(function, RoutedFunction):
                shape.add_tool(function.tool.executor, function.tool.listing)
                shape.add_wording(f"the function '{name}' that '{agent.name}' executes", None)
        if code_tool := code_tool_in(vars(agent).get("_code_executor")):
            shape.add_tool(code_tool.executor, code_tool.listing)
        for each in group:
            self._add(each, shape)


class SavedHistories:
    """The agents' histories, to be put back if the chat pauses or cannot be resumed."""

    def __init__(self, members: ChatMembers) -> None:
        self._agents = [
            (
                agent,
                {peer: [*each] for peer, each in agent.chat_messages.items()},
                agent.client_cache,
            )
            for agent in members.agents
        ]
        self._groups = [(chat, [*chat.messages]) for it in members.agents for chat in chats_of(it)]

    def restore(self) -> None:
        for agent, messages, cache in self._agents:
            agent.chat_messages.clear()
            agent.chat_messages.update(messages)
            agent.client_cache = cache
        for chat, group_messages in self._groups:
            chat.messages[:] = group_messages


def chats_of(agent: Any) -> list[Any]:
    """A manager's group chats. Each of its reply functions has its own copy."""
    configs = [entry["config"] for entry in agent._reply_func_list]
    return [each for each in configs if isinstance(each, GroupChat)]


def is_json(value: Any) -> bool:
    """Whether the value comes back from JSON unchanged."""
    try:
        return bool(json.loads(json.dumps(value)) == value)
    except (TypeError, ValueError):
        return False


def _why_it_cannot_pause(agent: Any) -> str | None:
    if not isinstance(agent, ConversableAgent) or is_group_executor(agent):
        return "what it does cannot be replayed"
    for name in _TURN_METHODS:
        if getattr(type(agent), name) is not getattr(ConversableAgent, name):
            return f"it has its own {name}, whose work cannot be replayed"
    for entry in agent._reply_func_list:
        function = entry["reply_func"]
        if function not in _KNOWN_REPLIES:
            name = getattr(function, "__name__", function)
            return f"it has the reply function {name}, whose work cannot be replayed"
    for hook in (each for hooks in agent.hook_lists.values() for each in hooks):
        capability = type(getattr(hook, "__self__", None))
        is_autogens = ".contrib.capabilities." in capability.__module__
        if is_autogens and capability.__name__ != "TransformMessages":
            return f"it has the capability {capability.__name__}, whose work cannot be replayed"
    return None
