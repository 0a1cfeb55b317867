"""Keeping the order of a graph's branches.

Speakers that work at once are heard in the order in which they finish, and a later speaker's
request shows that order. A replay takes no time, so the order must be on record.
"""

from __future__ import annotations

import asyncio
import math
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from autogen_agentchat.teams._group_chat._events import GroupChatError, GroupChatMessage

from sidecall._pausing.patching import Patches
from sidecall._pausing.recording import Recording
from sidecall._pausing.step import Halted
from sidecall.integrations._autogen_pausing.members import Member


@dataclass
class _Turn:
    name: str
    #: How many turns of its round had finished before this one. Infinite until it has finished.
    rank: float
    is_published: asyncio.Event = field(default_factory=asyncio.Event)


class TurnOrder:
    def __init__(self, team: Member, recording: Recording) -> None:
        self._team = team
        self._recording = recording
        self._round: dict[str, _Turn] = {}
        #: Held while a speaker takes its rank and publishes its message.
        self._publishing = asyncio.Lock()
        self._announce = team.manager._log_speaker_selection

    def install(self, patches: Patches) -> None:
        team = self._team
        patches.replace(team.manager, "_log_speaker_selection", self._begin_round)
        for container, speaker in zip(team.containers, team.inner, strict=True):
            patches.replace(container, "publish_message", self._publisher(container, speaker))

    async def _begin_round(self, speakers: list[str]) -> None:
        self._round = {}
        if len(speakers) > 1:
            for speaker in speakers:
                name = self._recording.next_name("turn", f"{self._team.place}/{speaker}")
                rank = self._recording.get(name)
                self._round[speaker] = _Turn(name, math.inf if rank is None else rank)
        await self._announce(speakers)

    def _publisher(self, container: Any, speaker: Member) -> Any:
        publish = container.publish_message

        async def publish_message(message: Any, **options: Any) -> None:
            turn = self._round.get(speaker.runner.name)
            if turn is None or isinstance(message, GroupChatMessage):
                await publish(message, **options)
                return
            # A speaker that is cancelled publishes nothing, and must hold up no other.
            await self._wait_for_earlier(turn, options["cancellation_token"])
            async with self._publishing:
                if not (speaker.has_halted_part or isinstance(message, GroupChatError)):
                    await self._take_rank(turn)
                await publish(message, **options)
                turn.is_published.set()

        return publish_message

    async def _wait_for_earlier(self, turn: _Turn, cancellation_token: Any) -> None:
        for earlier in [each for each in self._round.values() if each.rank < turn.rank]:
            await cancellation_token.link_future(asyncio.ensure_future(earlier.is_published.wait()))

    async def _take_rank(self, turn: _Turn) -> None:
        if turn.rank == math.inf:
            turn.rank = sum(each.rank != math.inf for each in self._round.values())
            with suppress(Halted):  # the run then halts at its next step
                await self._recording.put(asyncio.get_running_loop(), turn.name, turn.rank)
