"""Running an agent or a team with its steps on record."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from autogen_agentchat.agents import AssistantAgent, CodeExecutorAgent, UserProxyAgent
from autogen_agentchat.base import TaskResult
from autogen_agentchat.teams import GraphFlow, SelectorGroupChat
from autogen_core import CancellationToken

from sidecall._pausing.patching import Patches
from sidecall._pausing.recording import Recording
from sidecall._pausing.step import Halted
from sidecall.integrations._autogen_pausing.halting import halt_agent, halt_team, is_marker
from sidecall.integrations._autogen_pausing.members import Member, RunMembers
from sidecall.integrations._autogen_pausing.steps import (
    RecordedMemory,
    RecordedModel,
    recorded_code_run,
    recorded_function,
)
from sidecall.integrations._autogen_pausing.tools import RecordedWorkbench
from sidecall.integrations._autogen_pausing.turn_order import TurnOrder
from sidecall.integrations._streams import items_until_done


async def run_recorded(agent: Any, task: str, recording: Recording, outer: str) -> TaskResult:
    """Run an agent that has no history, as one part of a recording. Raises `Halted` if it halts."""
    members = RunMembers()
    member = await members.add_top(agent, f"{outer}/{agent.name}")
    with Patches() as patches:
        record_steps(members, recording, patches)
        async with aclosing(run_items(agent, None, task=task)) as items:
            *_, result = [item async for item in items]
    if member.is_halted:
        raise Halted
    assert isinstance(result, TaskResult)
    return result


def record_steps(members: RunMembers, recording: Recording, patches: Patches) -> None:
    for member in members:
        patches.claim(member.runner)
        if member.manager is None:
            halt_agent(member, patches)
            _record_agent(member, members, recording, patches)
        else:
            halt_team(member, patches)
            _record_team(member, recording, patches)


def _record_agent(
    member: Member, members: RunMembers, recording: Recording, patches: Patches
) -> None:
    agent = member.runner
    if isinstance(agent, AssistantAgent | CodeExecutorAgent) and agent._model_client is not None:
        patches.replace(
            agent, "_model_client", RecordedModel(agent._model_client, member, recording)
        )
    if isinstance(agent, AssistantAgent):
        benches = [RecordedWorkbench(it, member, members, recording) for it in agent._workbench]
        patches.replace(agent, "_workbench", benches)
        memories = [RecordedMemory(it, member, recording) for it in agent._memory or ()]
        patches.replace(agent, "_memory", memories)
    elif isinstance(agent, CodeExecutorAgent):
        run = recorded_code_run(agent.execute_code_block, member, recording)
        patches.replace(agent, "execute_code_block", run)
    elif isinstance(agent, UserProxyAgent):
        ask = recorded_function("input", agent._get_input, member, recording)
        patches.replace(agent, "_get_input", ask)


def _record_team(member: Member, recording: Recording, patches: Patches) -> None:
    manager = member.manager
    if isinstance(member.runner, GraphFlow):
        TurnOrder(member, recording).install(patches)
    if not isinstance(member.runner, SelectorGroupChat):
        return
    patches.replace(
        manager, "_model_client", RecordedModel(manager._model_client, member, recording)
    )
    for name in ("selector_func", "candidate_func"):
        if (function := getattr(manager, f"_{name}")) is not None:
            patches.replace(
                manager, f"_{name}", recorded_function(name, function, member, recording)
            )
            patches.replace(manager, f"_is_{name}_async", True)


async def run_items(
    runner: Any, given_token: CancellationToken | None, **options: Any
) -> AsyncGenerator[Any, None]:
    """What `run_stream` yields, without markers. Leaving early cancels the run and its tools.

    A team whose stream is left runs on to its end, unless its token is cancelled first. So the run
    has a task of its own, which is cancelled only after the token.
    """
    token = CancellationToken()
    if given_token is not None:
        given_token.add_callback(token.cancel)
    items: asyncio.Queue[Any] = asyncio.Queue(1)

    async def run() -> None:
        async with aclosing(runner.run_stream(cancellation_token=token, **options)) as stream:
            async for item in stream:
                if not is_marker(item):
                    await items.put(item)

    running = asyncio.create_task(run())
    try:
        async with aclosing(items_until_done(running, items)) as produced:
            async for item in produced:
                yield item
        await running
    finally:
        if not running.done():
            token.cancel()
            running.cancel()
        await asyncio.gather(running, return_exceptions=True)
