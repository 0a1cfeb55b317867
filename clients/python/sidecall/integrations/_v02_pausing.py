"""Chats of AutoGen 0.2 and AG2 classic that pause for approval, and go on in another process."""

from __future__ import annotations

from asyncio import get_running_loop, to_thread
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from autogen import ChatResult, ConversableAgent
from autogen.io import IOStream

from sidecall._errors import CannotResumeError
from sidecall._host.own_loop import run_to_end
from sidecall._pausing.patching import Patches
from sidecall._pausing.paused import Paused
from sidecall._pausing.recording import Recording, start_of
from sidecall._pausing.shape import RunShape
from sidecall._pausing.step import Halted
from sidecall._wire.loops import Loop, run_blocking
from sidecall.integrations._v02_members import ChatMembers, SavedHistories, is_json
from sidecall.integrations._v02_steps import RecordedAgent

_MADE_BY = "sidecall.integrations.autogen_v02"


def chat_or_pause(
    sender: ConversableAgent, recipient: ConversableAgent, **options: Any
) -> ChatResult | Paused:
    """Hold a chat as `sender.initiate_chat(recipient, **options)` does, but let it pause.

    If a call needs approval, this returns a `Paused`, and the agents' histories are as they were
    before the chat. Agents that do not support pausing raise `CannotPauseError` before anything
    runs.
    """
    return run_blocking(_chat(None, sender, recipient, None, options, strict=True))


async def a_chat_or_pause(
    sender: ConversableAgent, recipient: ConversableAgent, **options: Any
) -> ChatResult | Paused:
    """The async form of `chat_or_pause`, for `a_initiate_chat`."""
    return await _chat(get_running_loop(), sender, recipient, None, options, strict=True)


def resume(
    sender: ConversableAgent,
    recipient: ConversableAgent,
    paused: Paused,
    *,
    strict: bool = True,
    **options: Any,
) -> ChatResult | Paused:
    """Continue a paused chat, and return its result, or a `Paused` if it has to wait again.

    This may be called at any time and any number of times: no step is taken twice. The chat keeps
    the options that it began with, but those that are not JSON, such as a `cache`, must be given
    again.

    Agents that differ from those of the paused chat raise `CannotResumeError`. With `strict=False`,
    their prompts and tools may differ.
    """
    if _began_async(paused):
        return run_to_end(a_resume(sender, recipient, paused, strict=strict, **options))
    return run_blocking(_chat(None, sender, recipient, paused, options, strict=strict))


async def a_resume(
    sender: ConversableAgent,
    recipient: ConversableAgent,
    paused: Paused,
    *,
    strict: bool = True,
    **options: Any,
) -> ChatResult | Paused:
    """The async form of `resume`. A chat that `chat_or_pause` began continues on a thread."""
    if not _began_async(paused):
        return await to_thread(resume, sender, recipient, paused, strict=strict, **options)
    return await _chat(get_running_loop(), sender, recipient, paused, options, strict=strict)


@contextmanager
def recorded(
    members: ChatMembers, recording: Recording, *, outer: str, is_async: bool
) -> Iterator[None]:
    with Patches() as patches:
        for agent in members.agents:
            recorder = RecordedAgent(agent, members, recording, outer=outer, is_async=is_async)
            recorder.install(patches)
        yield


async def _chat(
    loop: Loop | None,
    sender: Any,
    recipient: Any,
    given_paused: Paused | None,
    options: dict[str, Any],
    *,
    strict: bool,
) -> ChatResult | Paused:
    is_async = loop is not None
    shape = RunShape()
    members = ChatMembers([sender, recipient], shape)
    shape.add_structure("the sender", sender.name)
    with (
        Recording(_MADE_BY, shape, given_paused, strict=strict) as recording,
        recorded(members, recording, outer="", is_async=is_async),
    ):
        histories = SavedHistories(members)
        await recording.open(loop)
        if given_paused is None:
            recording.note("start", _start(members, options, is_async=is_async))
        else:
            options = _restart(members, recording.get("start"), options)
        console: Any = _QuietInReplay(IOStream.get_default(), recording)
        with suppress(Halted), IOStream.set_default(console):
            if is_async:
                result: ChatResult = await sender.a_initiate_chat(recipient, **options)
            else:
                result = sender.initiate_chat(recipient, **options)
        try:
            paused = await recording.conclude(loop)
        except CannotResumeError:
            histories.restore()
            raise
    if paused is None:
        return result
    histories.restore()
    return paused


def _began_async(paused: Paused) -> bool:
    """A chat goes on as it began, because an async one takes other steps."""
    return bool(start_of(paused, _MADE_BY)["isAsync"])


def _start(members: ChatMembers, options: dict[str, Any], *, is_async: bool) -> dict[str, Any]:
    return {
        "isAsync": is_async,
        "options": {name: each for name, each in options.items() if is_json(each)},
        "otherOptions": [name for name, each in options.items() if not is_json(each)],
        "history": None if options.get("clear_history", True) else members.save_history(),
        "variables": members.save_variables(),
    }


def _restart(members: ChatMembers, start: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Put the agents where the chat began, and give its options."""
    if missing := [name for name in start["otherOptions"] if name not in given]:
        raise CannotResumeError(
            f"This chat began with `{missing[0]}`, which is not JSON. Give it to resume() again."
        )
    if start["history"] is not None:
        members.load_history(start["history"])
    members.load_variables(start["variables"])
    options: dict[str, Any] = start["options"] | given
    return options


class _QuietInReplay:
    """AutoGen's console, silenced while the part of the chat before the pause is replayed."""

    def __init__(self, console: Any, recording: Recording) -> None:
        self._console = console
        self._recording = recording

    def __getattr__(self, name: str) -> Any:
        if name in ("print", "send") and not self._recording.is_past_pause:
            return lambda *_, **__: None
        return getattr(self._console, name)
