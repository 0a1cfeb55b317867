"""Runs of AutoGen 0.7 that pause for approval, and go on in another process."""

from __future__ import annotations

import asyncio
from collections import defaultdict, deque
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from datetime import datetime
from typing import Any

from autogen_agentchat.base import TaskResult, TaskRunner
from autogen_agentchat.messages import BaseAgentEvent, BaseChatMessage
from autogen_core import CancellationToken
from pydantic import PrivateAttr, TypeAdapter

from sidecall._errors import CannotResumeError
from sidecall._pausing.patching import Patches
from sidecall._pausing.paused import Paused, SavedRun
from sidecall._pausing.recording import Recording, Rehearsal
from sidecall._pausing.shape import as_data, digest, misfit
from sidecall.integrations._autogen_pausing.halting import is_marker
from sidecall.integrations._autogen_pausing.members import Members
from sidecall.integrations._autogen_pausing.running import record_steps, run_items
from sidecall.integrations._autogen_pausing.tools import is_chunk
from sidecall.integrations._autogen_tool import as_event

Task = str | BaseChatMessage | Sequence[BaseChatMessage] | None
Stream = AsyncGenerator[BaseAgentEvent | BaseChatMessage | TaskResult, None]

_MADE_BY = "sidecall.integrations.autogen"
_TIME = TypeAdapter(datetime)


async def run_or_pause(
    agent_or_team: TaskRunner,
    task: Task = None,
    *,
    cancellation_token: CancellationToken | None = None,
    output_task_messages: bool = True,
) -> TaskResult | Paused:
    """As `agent_or_team.run`, but a call that needs approval pauses the run.

    The agents are then as they were before it. What cannot pause raises `CannotPauseError`.
    """
    start = {"task": task, "output_task_messages": output_task_messages}
    return await _outcome(_stream(agent_or_team, start, cancellation_token, strict=True))


async def resume(
    agent_or_team: TaskRunner,
    paused: Paused,
    *,
    cancellation_token: CancellationToken | None = None,
    strict: bool = True,
) -> TaskResult | Paused:
    """Go on with a paused run. It may be called at any time, and any number of times.

    The agents take the run's history in place of their own. Those that no longer fit it raise
    `CannotResumeError`; without `strict`, their prompts and tools may have changed.
    """
    return await _outcome(_stream(agent_or_team, paused, cancellation_token, strict=strict))


def stream_or_pause(
    agent_or_team: TaskRunner,
    task: Task = None,
    *,
    cancellation_token: CancellationToken | None = None,
    output_task_messages: bool = True,
) -> Stream:
    """As `run_stream`. If the run pauses, the last item is a `Paused`, and a `TaskResult` too."""
    start = {"task": task, "output_task_messages": output_task_messages}
    return _stream(agent_or_team, start, cancellation_token, strict=True)


def resume_stream(
    agent_or_team: TaskRunner,
    paused: Paused,
    *,
    cancellation_token: CancellationToken | None = None,
    strict: bool = True,
) -> Stream:
    """As `resume`, with the events that follow the pause. The result has those before it too."""
    return _stream(agent_or_team, paused, cancellation_token, strict=strict)


class _PausedResult(TaskResult, Paused):
    """`Console` returns a stream's last item only if that is a `TaskResult`."""

    _saved: SavedRun = PrivateAttr()


async def _outcome(stream: Stream) -> TaskResult | Paused:
    last = None
    async with aclosing(stream):
        async for item in stream:
            last = item
    assert isinstance(last, TaskResult)
    return Paused(last._saved) if isinstance(last, Paused) else last


async def _stream(
    runner: Any, origin: dict[str, Any] | Paused, token: CancellationToken | None, *, strict: bool
) -> Stream:
    """`origin` is the arguments of a new run, or a paused one."""
    loop, members = asyncio.get_running_loop(), Members()
    await members.add_top(runner)
    state_as_given = await members.save_state()
    given_paused = None if isinstance(origin, dict) else origin
    if given_paused is not None and members.has_branches:
        await _rehearse(runner, given_paused, token, strict=strict)
    with Recording(_MADE_BY, members.shape, given_paused, strict=strict) as recording:
        with Patches() as patches:
            record_steps(members, recording, patches)
            await _open(recording, token)
            if isinstance(origin, dict):
                arguments = origin
                state = state_as_given | await members.save_tool_states()
                recording.note("start", origin | {"task": _saved(origin["task"]), "state": state})
            else:
                arguments = await _restart(members, recording)
            events = _Events(recording)
            async with aclosing(run_items(runner, token, **arguments)) as items:
                async for item in items:
                    if isinstance(item, TaskResult):
                        result = item
                    elif is_chunk(item) or events.is_new(item):
                        yield item
        if recording.failure is not None and token is not None and token.is_cancelled():
            raise asyncio.CancelledError
        events.save()
        try:
            paused = await recording.conclude(loop)
        except CannotResumeError:
            await members.load_state(state_as_given)
            raise
    if paused is not None:
        await members.load_state(state_as_given)
        messages = [each for each in result.messages if not is_marker(each)]
        result = _PausedResult(messages=messages, stop_reason="Paused for approval.")
        result._saved = paused._saved
    yield result


async def _rehearse(
    runner: Any, paused: Paused, token: CancellationToken | None, *, strict: bool
) -> None:
    members = Members()
    await members.add_top(runner)
    state_as_given = await members.save_state()
    rehearsal = Rehearsal(_MADE_BY, members.shape, paused, strict=strict)
    with Patches() as patches:
        record_steps(members, rehearsal, patches)
        async for _ in run_items(runner, token, **await _restart(members, rehearsal)):
            pass
    await members.load_state(state_as_given)
    rehearsal.raise_if_failed()


async def _restart(members: Members, recording: Recording) -> dict[str, Any]:
    """Put the agents where the run began, and give its arguments."""
    arguments: dict[str, Any] = recording.get("start")
    arguments["task"] = _loaded(arguments["task"])
    await members.load_state(arguments.pop("state"))
    return arguments


async def _open(recording: Recording, token: CancellationToken | None) -> None:
    opening = asyncio.ensure_future(recording.open(asyncio.get_running_loop()))
    await (opening if token is None else token.link_future(opening))


class _Events:
    """Tells the events that a replay makes again from new ones, and gives them their first ids."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        #: Each event's digest, id and time.
        self._sent: list[list[str]] = recording.get("events") or []
        self._to_come: defaultdict[str, deque[list[str]]] = defaultdict(deque)
        for content, *identity in self._sent:
            self._to_come[content].append(identity)

    def is_new(self, event: BaseAgentEvent | BaseChatMessage) -> bool:
        data = as_data(event)
        identity = [data.pop("id"), data.pop("created_at")]
        data.pop("request_id", None)
        content = digest(data)
        if not self._to_come[content]:
            self._sent.append([content, *identity])
            return True
        event.id, time = self._to_come[content].popleft()
        event.created_at = _TIME.validate_python(time)
        return False

    def save(self) -> None:
        self._recording.note("events", self._sent)


def _saved(task: Task) -> Any:
    if task is None or isinstance(task, str):
        return task
    return [as_data(each) for each in ([task] if isinstance(task, BaseChatMessage) else task)]


def _loaded(task: Any) -> Task:
    if not isinstance(task, list):
        return None if task is None else str(task)
    messages = [as_event(each) for each in task]
    for each in messages:
        if isinstance(each, dict):
            raise misfit(f"its task is a {each['type']}, and no such class has been made here")
    return messages
