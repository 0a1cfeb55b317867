"""One run of a plan: its tools, its roles, and its tasks in order."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sidecall._host.executor import Executor
from sidecall._pausing.recording import Recording
from sidecall._pausing.shape import RunShape
from sidecall._runner.reporting import ReportedTool, RunReporter
from sidecall._runner.team import MAX_ROUNDS, Message, Model, Role, TaskRecord, Team
from sidecall._tools.code import CodeTool
from sidecall._tools.sandbox import Sandbox
from sidecall._tools.spec import ToolSpec
from sidecall.integrations._bridge import BridgedTool, ToolLike, usable_specs

Json = dict[str, Any]


@dataclass(frozen=True)
class TaskResult:
    """The result of one task.

    Attributes:
        name: The task's key in the file.
        agent: The key of the role that has done it.
        description: The task's description.
        output: The role's answer.
        messages: The conversation that led to the answer, in OpenAI's message format.
    """

    name: str
    agent: str
    description: str
    output: str
    messages: list[Message]


@dataclass(frozen=True)
class RunResult:
    """The result of running an agents.yaml file.

    Attributes:
        output: The last task's answer. `str()` of this object gives it too.
        tasks: The result of each task, in order.
        warnings: The warnings about the file, its tools and the run.
    """

    output: str
    tasks: list[TaskResult]
    warnings: list[str]

    def __str__(self) -> str:
        return self.output


class Run:
    """The state of one run, so that a runner can be used again."""

    def __init__(self, executor: Executor, reporter: RunReporter) -> None:
        self._executor = executor
        self._reporter = reporter
        self.tools: dict[str, BridgedTool] = {}
        self._code_tool: BridgedTool | None = None
        self.warnings: list[str] = []
        self.results: list[TaskResult] = []

    @property
    def result(self) -> RunResult:
        return RunResult(self.results[-1].output, self.results, self.warnings)

    def warn(self, text: str) -> None:
        self.warnings.append(text)
        self._reporter.warning(text)

    async def find_tools(self, given: list[ToolLike]) -> None:
        executor = self._executor
        specs = self._first_of_each_name(given)
        found = [BridgedTool(item["name"], executor, item) for item in await executor._alist()]
        for spec, item in zip(specs, await executor._adescribe(specs), strict=True):
            found.append(BridgedTool(spec, executor, item))
        offered = [tool for tool in found if tool.targets("autogen")]
        # PraisonAI's files name a tool by its class, which its own name need not match.
        by_class = {t.listing["className"]: t for t in offered if "className" in t.listing}
        self.tools = by_class | {tool.listing["name"]: tool for tool in offered}

    async def add_code_tool(self, work_dir: str) -> None:
        spec = CodeTool(work_dir, Sandbox(), timeout=None)
        [listing] = await self._executor._adescribe([spec])
        self._code_tool = BridgedTool(spec, self._executor, listing)

    def _first_of_each_name(self, given: list[ToolLike]) -> list[ToolSpec]:
        kept: dict[str, ToolSpec] = {}
        for spec in usable_specs(given, self._executor, self._skip):
            if kept.setdefault(spec.name, spec) != spec:
                self._skip(spec.name, "a different tool of that name came first")
        return list(kept.values())

    def _skip(self, tool: object, why: str) -> None:
        self.warn(f"Skipped the tool {tool!r}: {why}")

    def role(self, agent: Json, llm: str | Mapping[str, str] | None) -> Role:
        tools = []
        timeout = agent.get("toolTimeout") or None
        named = {self.tools[name].listing["name"]: self.tools[name] for name in agent["tools"]}
        if agent.get("runsCode") and self._code_tool is not None:
            named[self._code_tool.listing["name"]] = self._code_tool
        for name, found in named.items():
            tool = ReportedTool(found.spec, self._executor, found.listing, self._reporter)
            tool.timeout = timeout
            tools.append(tool)
            if timeout and 0 < (own := found.listing["timeout"]) < timeout:
                self.warn(
                    f"{agent['key']}: tool_timeout is {timeout:g}s, but {name} stops at its own "
                    f"timeout of {own:g}s"
                )
        model = Model.choose(llm, agent.get("model"))
        return Role(agent["name"], agent["systemMessage"], model, tools)

    def shape(self, team: Team, tasks: list[Json], roles: dict[str, Role]) -> RunShape:
        shape = RunShape()
        shape.add_executor(self._executor)
        shape.add_structure("the version of AutoGen", team.version)
        for number, task in enumerate(tasks, 1):
            role = roles[task["agent"]]
            shape.add_structure(f"task {number}, '{task['name']}',", role.name)
            shape.add_wording(f"the text of the task '{task['name']}'", task["promptParts"])
            shape.add_wording(f"the text of the role '{role.name}'", role.system_message)
            for tool in role.tools:
                shape.add_tool(self._executor, tool.listing)
                shown = [tool.description, tool.parameters]
                shape.add_wording(f"the tool '{tool.name}' of '{role.name}'", shown)
        return shape

    async def perform(
        self, team: Team, tasks: list[Json], roles: dict[str, Role], recording: Recording | None
    ) -> None:
        for number, task in enumerate(tasks, 1):
            role = roles[task["agent"]]
            place = f"task {number}"
            step = None if recording is None else recording.enclosing_step("answer", place)
            if step is not None and step.is_recorded:
                self._add_result(role, task, step.value)
                continue
            self._reporter.task(number, len(tasks), role.name, task["description"])
            record = None if recording is None else TaskRecord(recording, place)
            with role.model.failures():
                messages = await team.perform(role, self._prompt(task), record)
            if step is not None:
                await step.end(asyncio.get_running_loop(), messages)
            self._add_result(role, task, messages)

    def _add_result(self, role: Role, task: Json, messages: list[Message]) -> None:
        rounds = [message["tool_calls"] for message in messages if "tool_calls" in message]
        # AutoGen itself refuses a call of an unknown tool, so nothing has reported it yet.
        called = {call["function"]["name"] for calls in rounds for call in calls}
        for name in sorted(called - {tool.name for tool in role.tools}):
            self.warn(f"{task['name']}: the model called {name!r}, which {role.name} does not have")
        if len(rounds) >= MAX_ROUNDS:
            self.warn(f"{task['name']}: had to answer after {MAX_ROUNDS} rounds of tool calls")
        output = messages[-1]["content"]
        self.results.append(
            TaskResult(task["name"], task["agent"], task["description"], output, messages)
        )

    def _prompt(self, task: Json) -> str:
        parts: list[str] = task["promptParts"]
        prompt = (self.results[-1].output if self.results else "").join(parts)
        # A task with `{{previous_output}}` has the last result already, and does not get it twice.
        earlier = self.results[:-1] if len(parts) > 1 else self.results
        notes = [f"Result of the earlier task {each.name}:\n{each.output}" for each in earlier]
        return "\n\n".join([*notes, prompt])
