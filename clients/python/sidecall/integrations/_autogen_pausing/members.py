"""The agents and teams of a run: which of them can pause, and their state."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from autogen_agentchat.agents import (
    AssistantAgent,
    CodeExecutorAgent,
    MessageFilterAgent,
    UserProxyAgent,
)
from autogen_agentchat.teams import GraphFlow, RoundRobinGroupChat, SelectorGroupChat, Swarm
from autogen_agentchat.tools._task_runner_tool import TaskRunnerTool
from autogen_core import AgentId
from autogen_core.tools import StaticWorkbench
from pydantic_core import PydanticSerializationError, to_jsonable_python

from sidecall._errors import CannotPauseError
from sidecall._pausing.shape import RunShape, as_data
from sidecall._tools.attachment import EVENTS
from sidecall.integrations._autogen_pausing.call_order import CallOrder
from sidecall.integrations._autogen_tool import ExportedTool
from sidecall.integrations._autogen_workbench import SidecallWorkbench
from sidecall.integrations._bridge import BridgedTool
from sidecall.integrations._code import code_tool_in

_AGENTS = (AssistantAgent, UserProxyAgent, CodeExecutorAgent, MessageFilterAgent)
_TEAMS = (RoundRobinGroupChat, SelectorGroupChat, Swarm, GraphFlow)
_TURN_METHODS = ("on_messages", "on_messages_stream")


class StateMethods(NamedTuple):
    save: Callable[[], Awaitable[Any]]
    load: Callable[[Any], Awaitable[Any]]

    @classmethod
    def of(cls, holder: Any) -> StateMethods:
        return cls(holder.save_state, holder.load_state)


@dataclass(eq=False)
class Member:
    """An agent or a team."""

    runner: Any
    #: The names from the outermost team down to this member, joined by slashes.
    place: str
    #: Its participants, the agent that it wraps, or those that are its tools.
    inner: list[Member] = field(default_factory=list)
    #: For a team: the runtime's agent that picks the speakers, and one for each participant.
    manager: Any = None
    containers: list[Any] = field(default_factory=list)
    #: Once set, it takes no further turn in this run.
    is_halted: bool = False
    #: For a member that is used as a tool: the order of its callers.
    calls: CallOrder = field(default_factory=CallOrder)

    @property
    def has_halted_part(self) -> bool:
        return self.is_halted or any(each.has_halted_part for each in self.inner)


class RunMembers:
    def __init__(self) -> None:
        self.shape = RunShape()
        #: The ids of the agent tools that an executor runs, and that have been checked already.
        self._inspected_tools: set[int] = set()
        #: By the id of a tool or a workbench: the step whose state it has been given.
        self.state_steps: dict[int, str] = {}
        self._by_id: dict[int, Member] = {}
        #: Everything that has state, under the name that the state has in `Paused`.
        self._states: dict[str, StateMethods] = {}
        self._tool_states: dict[str, StateMethods] = {}

    def __iter__(self) -> Iterator[Member]:
        return iter(self._by_id.values())

    def of(self, runner: Any) -> Member:
        return self._by_id[id(runner)]

    async def add_top(self, runner: Any, place: str | None = None) -> Member:
        """Adds an agent or a team that is not part of a team, and so has a state of its own."""
        member = await self._add(runner, place or _name_of(runner))
        self._states = {member.place: StateMethods.of(runner)} | self._states
        return member

    @property
    def has_branches(self) -> bool:
        """Whether some members may work at the same time."""
        return any(
            isinstance(each.runner, GraphFlow)
            or (isinstance(each.runner, AssistantAgent) and each.inner)
            for each in self
        )

    async def save_state(self) -> dict[str, Any]:
        return await _saved(self._states)

    async def save_agents_at(self, places: set[str]) -> dict[str, Any]:
        agents = [each for each in self if each.place in places and each.manager is None]
        return await _saved({each.place: StateMethods.of(each.runner) for each in agents})

    async def load_agents(self, states: dict[str, Any]) -> None:
        for member in self:
            if member.place in states:
                await member.runner.load_state(states[member.place])

    async def save_tool_states(self) -> dict[str, Any]:
        return await _saved(self._tool_states)

    async def load_state(self, states: dict[str, Any]) -> None:
        for name, methods in self._states.items():
            if name in states:
                await methods.load(states[name])
        for name, methods in self._tool_states.items():
            if name in states:
                await restore(methods, states[name])
        for member in self:
            if (condition := getattr(member.runner, "_termination_condition", None)) is not None:
                await condition.reset()

    async def _add(self, runner: Any, place: str) -> Member:
        if id(runner) in self._by_id:
            return self.of(runner)
        member = Member(runner, place)
        kind = _kind_of(member)
        self._by_id[id(runner)] = member
        self.shape.add_structure(f"the {kind.__name__} '{member.place}'", None)
        if kind in _TEAMS:
            await self._add_team(member)
        elif kind is AssistantAgent:
            await self._add_assistant(member)
        elif kind is MessageFilterAgent:
            wrapped = await self._add(runner._wrapped_agent, f"{place}/{runner.name}")
            member.inner.append(wrapped)
            self._add_state(wrapped.place, wrapped.runner)
        elif kind is CodeExecutorAgent:
            self._add_state(f"the context of {member.place}", runner._model_context)
            if tool := code_tool_in(runner._code_executor):
                self.shape.add_tool(tool.executor, tool.listing)
        return member

    async def _add_team(self, member: Member) -> None:
        team = member.runner
        if not team._embedded_runtime:
            raise CannotPauseError(
                f"The team '{member.place}' cannot pause: it was given a runtime."
            )
        for each in team._participants:
            member.inner.append(await self._add(each, f"{member.place}/{each.name}"))
        self.shape.add_structure(f"the order in '{member.place}'", team._participant_names)
        if not team._initialized:
            await team._init(team._runtime)
        types = [team._group_chat_manager_topic_type, *team._participant_topic_types]
        agents = [await team._runtime._get_agent(AgentId(each, team._team_id)) for each in types]
        member.manager, *member.containers = agents
        if isinstance(team, SelectorGroupChat):
            self.shape.add_wording(f"the prompt of '{member.place}'", team._selector_prompt)
            self._add_state(f"the context of {member.place}", member.manager._model_context)
        if isinstance(team, GraphFlow):
            self._add_state(f"the activations of {member.place}", _Activations(member.manager))

    async def _add_assistant(self, member: Member) -> None:
        agent = member.runner
        place = member.place
        self.shape.add_wording(f"the system message of '{place}'", agent._system_messages)
        self.shape.add_wording(f"the handoffs of '{place}'", [*agent._handoffs.values()])
        rounds = [agent._max_tool_iterations, agent._reflect_on_tool_use]
        self.shape.add_wording(f"max_tool_iterations or the reflection of '{place}'", rounds)
        for workbench in agent._workbench:
            _refuse_wrapper(workbench, place)
            for schema in await workbench.list_tools():
                name = schema["name"]
                self.shape.add_wording(f"the tool '{name}' of '{place}'", schema)
                tool = tool_in(workbench, name)
                if isinstance(tool, TaskRunnerTool):
                    member.inner.append(await self.add_top(tool._task_runner, f"{place}/{name}"))
                    continue
                if bridged := sidecar_tool_in(tool):
                    self.shape.add_tool(bridged.executor, bridged.listing)
                if isinstance(tool, ExportedTool):
                    await self._refuse_pauses_inside(tool)
                self._tool_states[f"the tool {name} of {place}"] = state_methods(workbench, tool)

    async def _refuse_pauses_inside(self, tool: ExportedTool) -> None:
        """An agent that an executor runs as a tool is one call, which cannot be stopped halfway."""
        original = tool._tool.spec._original if tool._tool.uses(EVENTS) else None
        if not isinstance(original, TaskRunnerTool) or id(original) in self._inspected_tools:
            return
        self._inspected_tools.add(id(original))
        inside = RunMembers()
        inside._inspected_tools = self._inspected_tools
        with suppress(CannotPauseError):  # it need not pause, if none of its tools waits
            await inside.add_top(original._task_runner)
        if inside.shape.deferred_tools:
            raise CannotPauseError(
                f"The agent in the tool '{tool.name}' cannot pause: an executor runs that tool. "
                "Give it to its agent directly, in `tools` or in a StaticStreamWorkbench."
            )

    def _add_state(self, name: str, holder: Any) -> None:
        """Adds a state that AutoGen omits or loads wrongly. It is loaded after AutoGen's own."""
        self._states[name] = StateMethods.of(holder)


class _Activations:
    def __init__(self, manager: Any) -> None:
        self._manager = manager

    async def save_state(self) -> dict[str, Any]:
        groups = self._manager._triggered_activation_groups
        return {"triggered": {target: sorted(each) for target, each in groups.items()}}

    async def load_state(self, state: dict[str, Any]) -> None:
        groups = {target: set(each) for target, each in state["triggered"].items()}
        self._manager._triggered_activation_groups = groups


def tool_in(workbench: Any, name: str) -> Any:
    """The object behind a name, or None in a workbench that has no such objects."""
    if isinstance(workbench, SidecallWorkbench):
        return (workbench._offered or {}).get(name)
    if not isinstance(workbench, StaticWorkbench):
        return None
    name = workbench._override_name_to_original.get(name, name)
    return next((tool for tool in workbench._tools if tool.name == name), None)


def sidecar_tool_in(tool: Any) -> BridgedTool | None:
    """What the sidecar runs for our tool, or for a `PythonCodeExecutionTool` with our executor."""
    if isinstance(tool, ExportedTool):
        return tool._tool
    is_code_tool = type(tool).__name__ == "PythonCodeExecutionTool"
    return code_tool_in(tool._executor) if is_code_tool else None


def state_methods(workbench: Any, tool: Any) -> StateMethods:
    """Those of the tool, or those of its workbench if that has no object for the tool."""
    if tool is None:
        return StateMethods(partial(_state_if_any, workbench), workbench.load_state)
    return StateMethods(tool.save_state_json, tool.load_state_json)


async def restore(methods: StateMethods, state: Any) -> None:
    """Loads the state only if it differs, so that a tool without one is never asked to."""
    if as_data(await methods.save()) != state:
        await methods.load(state)


async def _state_if_any(workbench: Any) -> Any:
    with suppress(NotImplementedError):
        return await workbench.save_state()


def _name_of(runner: Any) -> str:
    return str(getattr(runner, "name", None) or type(runner).__name__)


def _refuse_wrapper(workbench: Any, place: str) -> None:
    """Refuses a wrapped `SidecallWorkbench`, whose waiting calls would look like failures."""
    if isinstance(workbench, StaticWorkbench):
        return
    for held in vars(workbench).values():
        items = held if isinstance(held, list | tuple) else [held]
        for each in items:
            if isinstance(each, SidecallWorkbench) and each._executor._engine.can_defer:
                raise CannotPauseError(
                    f"The {type(workbench).__name__} of '{place}' cannot pause: it wraps a "
                    "SidecallWorkbench. Make it a subclass of that, or use a hook."
                )


async def _saved(states: dict[str, StateMethods]) -> dict[str, Any]:
    saved = {}
    for name, methods in states.items():
        try:
            saved[name] = to_jsonable_python(await methods.save())
        except PydanticSerializationError as error:
            why = f"The run cannot pause: the state of {name} is not JSON ({error})."
            raise CannotPauseError(why) from None
    return saved


def _kind_of(member: Member) -> type:
    cls = type(member.runner)
    kind = next((each for each in (*_AGENTS, *_TEAMS) if issubclass(cls, each)), None)
    if kind is None:
        known = ", ".join(each.__name__ for each in (*_AGENTS, *_TEAMS))
        why = f"what it does cannot be replayed. These can pause: {known}"
    elif own := [name for name in _TURN_METHODS if _method(cls, name) is not _method(kind, name)]:
        why = f"it has its own {own[0]}, whose work cannot be replayed"
    else:
        return kind
    raise CannotPauseError(f"The {cls.__name__} '{member.place}' cannot pause: {why}.")


def _method(cls: type, name: str) -> object:
    return getattr(cls, name, None)
