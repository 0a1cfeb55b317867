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
from sidecall._pausing.recording import DryRun, Recording
from sidecall._pausing.shape import as_data, digest, mismatch_error
from sidecall.integrations._autogen_pausing.halting import is_marker
from sidecall.integrations._autogen_pausing.members import RunMembers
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
    """Run a task as `agent_or_team.run` does, but let the run pause.

    If a call needs approval, this returns a `Paused`, and the agents are as they were before the
    run. Agents and teams that do not support pausing raise `CannotPauseError` before anything runs.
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
    """Continue a paused run, and return its result, or a `Paused` if it has to wait again.

    This may be called at any time and any number of times: no step is taken twice. The agents' own
    history is replaced by that of the run.

    Agents that differ from those of the paused run raise `CannotResumeError`. With `strict=False`,
    their prompts and tools may differ.
    """
    return await _outcome(_stream(agent_or_team, paused, cancellation_token, strict=strict))


def stream_or_pause(
    agent_or_team: TaskRunner,
    task: Task = None,
    *,
    cancellation_token: CancellationToken | None = None,
    output_task_messages: bool = True,
) -> Stream:
    """The streaming form of `run_or_pause`, which yields what `run_stream` does.

    If the run pauses, the last item is both a `Paused` and a `TaskResult`.
    """
    start = {"task": task, "output_task_messages": output_task_messages}
    return _stream(agent_or_team, start, cancellation_token, strict=True)


def resume_stream(
    agent_or_team: TaskRunner,
    paused: Paused,
    *,
    cancellation_token: CancellationToken | None = None,
    strict: bool = True,
) -> Stream:
    """The streaming form of `resume`.

    It yields only the events that follow the pause. The final result has the earlier ones too.
    """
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
    loop = asyncio.get_running_loop()
    members = RunMembers()
    await members.add_top(runner)
    state_as_given = await members.save_state()
    given_paused = None if isinstance(origin, dict) else origin
    if given_paused is not None and members.has_branches:
        await _check_by_dry_run(runner, given_paused, token, strict=strict)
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
            events = _EventHistory(recording)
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


async def _check_by_dry_run(
    runner: Any, paused: Paused, token: CancellationToken | None, *, strict: bool
) -> None:
    members = RunMembers()
    await members.add_top(runner)
    state_as_given = await members.save_state()
    dry_run = DryRun(_MADE_BY, members.shape, paused, strict=strict)
    with Patches() as patches:
        record_steps(members, dry_run, patches)
        async for _ in run_items(runner, token, **await _restart(members, dry_run)):
            pass
    await members.load_state(state_as_given)
    dry_run.raise_if_failed()


async def _restart(members: RunMembers, recording: Recording) -> dict[str, Any]:
    """Put the agents where the run began, and give its arguments."""
    arguments: dict[str, Any] = recording.get("start")
    arguments["task"] = _loaded(arguments["task"])
    await members.load_state(arguments.pop("state"))
    return arguments


async def _open(recording: Recording, token: CancellationToken | None) -> None:
    opening = asyncio.ensure_future(recording.open(asyncio.get_running_loop()))
    await (opening if token is None else token.link_future(opening))


class _EventHistory:
    """Tells replayed events from new ones, and gives replayed ones their original ids and times."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        #: Each event's digest, id and time.
        self._sent: list[list[str]] = recording.get("events") or []
        self._expected: defaultdict[str, deque[list[str]]] = defaultdict(deque)
        for content, *identity in self._sent:
            self._expected[content].append(identity)

    def is_new(self, event: BaseAgentEvent | BaseChatMessage) -> bool:
        data = as_data(event)
        identity = [data.pop("id"), data.pop("created_at")]
        data.pop("request_id", None)
        content = digest(data)
        if not self._expected[content]:
            self._sent.append([content, *identity])
            return True
        event.id, time = self._expected[content].popleft()
        event.created_at = _TIME.validate_python(time)
        return False

    def save(self) -> None:
        self._recording.note("events", self._sent)


def _saved(task: Task) -> Any:
    if task is None or isinstance(task, str):
        return task
    messages = [task] if isinstance(task, BaseChatMessage) else task
    return [as_data(each) for each in messages]


def _loaded(task: Any) -> Task:
    if not isinstance(task, list):
        return None if task is None else str(task)
    messages = [as_event(each) for each in task]
    for each in messages:
        if isinstance(each, dict):
            raise mismatch_error(
                f"its task is a {each['type']}, and no such class has been made here"
            )
    return messages
