"""Bringing agents and teams to a halt, with no exception passing through AutoGen's runtime.

An agent with a call that waits ends its turn with a marker, once its other calls have ended. A team
that sees a marker lets its other speakers finish, and then stops.
"""

from __future__ import annotations

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Any

from autogen_agentchat.base import Response
from autogen_agentchat.messages import StopMessage, TextMessage, ToolCallExecutionEvent

from sidecall._pausing.patching import Patches
from sidecall._pausing.step import Halted
from sidecall.integrations._autogen_pausing.members import Member

_MARK = {"sidecall": "halted"}


def is_marker(message: object) -> bool:
    return getattr(message, "metadata", None) == _MARK


def halt_agent(member: Member, patches: Patches) -> None:
    agent = member.runner
    take_turn = agent.on_messages_stream

    async def on_messages_stream(
        messages: Any, cancellation_token: Any
    ) -> AsyncGenerator[Any, None]:
        if not member.is_halted:
            with suppress(Halted):
                async with aclosing(take_turn(messages, cancellation_token)) as items:
                    async for item in items:
                        has_results = isinstance(item, ToolCallExecutionEvent)
                        if member.is_halted and has_results and item.source == agent.name:
                            raise Halted
                        yield item
                return
        member.is_halted = True
        yield Response(chat_message=TextMessage(source=agent.name, content="", metadata=_MARK))

    patches.replace(agent, "on_messages_stream", on_messages_stream)


def halt_team(member: Member, patches: Patches) -> None:
    manager = member.manager
    original_update = manager.update_message_thread
    original_condition = manager._apply_termination_condition
    original_transition = manager._transition_to_next_speakers

    async def stop() -> None:
        member.is_halted = True
        marker = StopMessage(source=member.runner.name, content="", metadata=_MARK)
        await manager._output_message_queue.put(marker)  # for a team that this one is part of
        await manager._signal_termination(marker)

    async def update_message_thread(messages: Any) -> None:
        member.is_halted |= any(map(is_marker, messages))
        if not member.is_halted:
            await original_update(messages)

    async def apply_termination_condition(*arguments: Any, **keywords: Any) -> bool:
        if member.is_halted:
            await stop()
        return member.is_halted or bool(await original_condition(*arguments, **keywords))

    async def transition_to_next_speakers(cancellation_token: Any) -> None:
        try:
            await original_transition(cancellation_token)
        except Halted:
            await stop()

    patches.replace(manager, "update_message_thread", update_message_thread)
    patches.replace(manager, "_apply_termination_condition", apply_termination_condition)
    patches.replace(manager, "_transition_to_next_speakers", transition_to_next_speakers)
