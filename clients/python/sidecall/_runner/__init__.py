"""`AgentsRunner`: the sidecar reads agents.yaml into a plan, and this runs it on AutoGen."""

from __future__ import annotations

import asyncio
import contextvars
import os
from collections.abc import Coroutine, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from sidecall._host.approval import Approver
from sidecall._host.executor import Executor
from sidecall._runner.progress import Progress, ReportedTool
from sidecall._runner.team import MAX_ROUNDS, Message, Model, Role, SetupError, Team, new_team
from sidecall._tools.spec import ToolSpec, each_tool
from sidecall.integrations._bridge import BridgedTool, ToolLike, usable_specs

T = TypeVar("T")
_Json = dict[str, Any]


@dataclass(frozen=True)
class TaskResult:
    """One task's answer, and the conversation that led to it, in OpenAI's message format."""

    name: str
    agent: str
    description: str
    output: str
    messages: list[Message]


@dataclass(frozen=True)
class RunResult:
    """What a team made. `output`, which is also `str()`, is the last task's."""

    output: str
    tasks: list[TaskResult]
    warnings: list[str]

    def __str__(self) -> str:
        return self.output


class AgentsRunner:
    """Runs the tasks of an agents.yaml file in order, on whichever AutoGen is installed.

    Args:
        agent_file: The file.
        tools: What the file's roles may name, beside the tools of `executor`.
        topic: Takes the place of the file's.
        llm: The model for every role: a name, or a mapping with `model`, `base_url` or `api_key`.
        executor: Runs the tools, and stays open. By default each run has one of its own.
        approval: The port of the run's own executor.
        tool_timeout: Seconds for each tool call. Takes the place of each role's.
        isolate: Whether the run's own executor runs `tools` in workers.
    """

    def __init__(
        self,
        agent_file: str | os.PathLike[str] = "agents.yaml",
        tools: Iterable[ToolLike] | None = None,
        *,
        topic: str | None = None,
        llm: str | Mapping[str, str] | None = None,
        executor: Executor | None = None,
        approval: Approver | None = None,
        tool_timeout: float | None = None,
        isolate: bool = False,
    ) -> None:
        if executor is not None and (approval is not None or isolate):
            raise ValueError("With `executor`, give `approval` and `isolate` to that Executor.")
        self._file = os.fspath(agent_file)
        self._path = os.path.abspath(agent_file)
        self._tools = each_tool(tools or ())
        self._topic = None if topic is None else str(topic)
        self._llm = llm
        self._executor = executor
        self._approval = approval
        self._tool_timeout = tool_timeout
        self._isolate = isolate
        self._progress = Progress()

    def run(self) -> RunResult:
        """Run the team. It works inside a running event loop too, as in a notebook."""
        return _run_to_end(self.arun())

    async def arun(self) -> RunResult:
        """Run the team. Cancelling this stops the tools that are running."""
        async with AsyncExitStack() as stack:
            executor = self._executor
            if executor is None:
                own = Executor(approval=self._approval, isolate=self._isolate)
                executor = await stack.enter_async_context(own)
            stack.enter_context(executor.scope())
            run = _Run(executor, self._progress)
            await run.find_tools(self._tools)
            plan = await self._load(executor, list(run.tools))
            for each in plan["warnings"]:
                run.warn(f"{self._file}:{each['line']}:{each['column']}: {each['message']}")
            if not plan["tasks"]:
                raise SetupError(f"{self._file} has no tasks, so there is nothing to run.")
            roles = {agent["key"]: run.role(agent, self._llm) for agent in plan["agents"]}
            team = await asyncio.to_thread(new_team)  # importing AutoGen takes seconds
            stack.push_async_callback(team.close)
            for task in plan["tasks"]:
                await run.perform(team, roles[task["agent"]], task, of=len(plan["tasks"]))
            return RunResult(run.results[-1].output, run.results, run.warnings)

    async def _load(self, executor: Executor, tools: list[str]) -> _Json:
        params = {"path": self._path, "topic": self._topic, "toolTimeout": self._tool_timeout}
        given = {key: value for key, value in params.items() if value is not None}
        plan: _Json = await executor._arequest("agents/load", {**given, "tools": tools})
        return plan


class _Run:
    """The state of one run, so that a runner can be used again."""

    def __init__(self, executor: Executor, progress: Progress) -> None:
        self._executor = executor
        self._progress = progress
        self.tools: dict[str, BridgedTool] = {}
        self.warnings: list[str] = []
        self.results: list[TaskResult] = []

    def warn(self, text: str) -> None:
        self.warnings.append(text)
        self._progress.warning(text)

    async def find_tools(self, given: list[ToolLike]) -> None:
        executor, specs = self._executor, self._first_of_each_name(given)
        found = [BridgedTool(item["name"], executor, item) for item in await executor._alist()]
        for spec, item in zip(specs, await executor._adescribe(specs), strict=True):
            found.append(BridgedTool(spec, executor, item))
        offered = [tool for tool in found if tool.targets("autogen")]
        # PraisonAI's files name a tool by its class, which its own name need not match.
        by_class = {t.listing["className"]: t for t in offered if "className" in t.listing}
        self.tools = by_class | {tool.listing["name"]: tool for tool in offered}

    def _first_of_each_name(self, given: list[ToolLike]) -> list[ToolSpec]:
        kept: dict[str, ToolSpec] = {}
        for spec in usable_specs(given, self._executor, self._skip):
            if kept.setdefault(spec.name, spec) != spec:
                self._skip(spec.name, "a different tool of that name came first")
        return list(kept.values())

    def _skip(self, tool: object, why: str) -> None:
        self.warn(f"Skipped the tool {tool!r}: {why}")

    def role(self, agent: _Json, llm: str | Mapping[str, str] | None) -> Role:
        tools, timeout = [], agent.get("toolTimeout") or None
        named = {self.tools[name].listing["name"]: self.tools[name] for name in agent["tools"]}
        for name, found in named.items():
            tool = ReportedTool(found.spec, self._executor, found.listing, self._progress)
            tool.timeout = timeout
            tools.append(tool)
            if timeout and 0 < (own := found.listing["timeout"]) < timeout:
                self.warn(
                    f"{agent['key']}: tool_timeout is {timeout:g}s, but {name} stops at its own "
                    f"timeout of {own:g}s"
                )
        model = Model.choose(llm, agent.get("model"))
        return Role(agent["name"], agent["systemMessage"], model, tools)

    async def perform(self, team: Team, role: Role, task: _Json, *, of: int) -> None:
        self._progress.task(len(self.results) + 1, of, role.name, task["description"])
        with role.model.failures():
            messages = await team.perform(role, self._prompt(task))
        rounds = [message["tool_calls"] for message in messages if "tool_calls" in message]
        # AutoGen refuses these itself, so neither the progress nor the ledger has shown them.
        called = {call["function"]["name"] for calls in rounds for call in calls}
        for name in sorted(called - {tool.name for tool in role.tools}):
            self.warn(f"{task['name']}: the model called {name!r}, which {role.name} does not have")
        if len(rounds) >= MAX_ROUNDS:
            self.warn(f"{task['name']}: had to answer after {MAX_ROUNDS} rounds of tool calls")
        output = messages[-1]["content"]
        self.results.append(
            TaskResult(task["name"], task["agent"], task["description"], output, messages)
        )

    def _prompt(self, task: _Json) -> str:
        parts: list[str] = task["promptParts"]
        prompt = (self.results[-1].output if self.results else "").join(parts)
        # A task that places the last result itself does not get it twice.
        earlier = self.results[:-1] if len(parts) > 1 else self.results
        notes = [f"Result of the earlier task {each.name}:\n{each.output}" for each in earlier]
        return "\n\n".join([*notes, prompt])


def _run_to_end(work: Coroutine[Any, Any, T]) -> T:
    """Run on a loop in another thread: this one may have a loop already, and gets Ctrl-C."""
    loop = asyncio.new_event_loop()
    task = contextvars.copy_context().run(loop.create_task, work)

    def drive() -> T:
        try:
            return loop.run_until_complete(task)
        finally:
            rest = asyncio.all_tasks(loop)
            for each in rest:
                each.cancel()
            if rest:
                loop.run_until_complete(asyncio.wait(rest))
            loop.run_until_complete(loop.shutdown_asyncgens())
            loop.close()  # unlike asyncio.run, not waiting for a thread that waits for the model

    with ThreadPoolExecutor(1, "sidecall-run") as thread:
        future: Future[T] = thread.submit(drive)
        try:
            return future.result()
        finally:
            with suppress(RuntimeError):  # it has ended, and the loop is closed
                loop.call_soon_threadsafe(task.cancel)
