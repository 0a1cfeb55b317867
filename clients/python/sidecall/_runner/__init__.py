"""`AgentsRunner`: the sidecar reads agents.yaml into a plan, and this runs it on AutoGen."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from sidecall._host.approval import Approver
from sidecall._host.executor import Executor
from sidecall._host.own_loop import run_to_end
from sidecall._pausing.paused import Paused
from sidecall._pausing.recording import Recording, load_paused, start_of
from sidecall._pausing.step import Halted
from sidecall._runner.installed import new_team
from sidecall._runner.reporting import RunReporter
from sidecall._runner.run import Json, Run, RunResult
from sidecall._runner.team import Role, SetupError, Team
from sidecall._tools.spec import each_tool
from sidecall.integrations._bridge import ToolLike

MADE_BY = "sidecall.AgentsRunner"


class AgentsRunner:
    """Runs the tasks of an agents.yaml file in order, on whichever AutoGen is installed.

    Example:
        result = AgentsRunner("agents.yaml", tools=[get_weather]).run()
        print(result.output)

    Args:
        agent_file: The path of the file.
        tools: The tools that the file's roles may name, besides those of `executor`.
        topic: Replaces the file's `topic`.
        llm: The model for every role: a name, or a mapping with `model`, `base_url` or `api_key`.
        executor: Runs the tools, and is left open. By default each run makes its own.
        approval: The approval port of the executor that a run makes.
        tool_timeout: The most seconds for each tool call. It replaces each role's `tool_timeout`.
        isolate: Whether the executor that a run makes runs `tools` in worker processes.
        allow_code: Whether a role with `allow_code_execution` may run the code that it writes. That
            happens in a sandbox, in the folder `coding` beside the file.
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
        allow_code: bool = False,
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
        self._allow_code = allow_code
        self._reporter = RunReporter()
        #: The options of `sidecall run`, which a resume needs again.
        self._command: Json | None = None

    def run(self) -> RunResult:
        """Run the tasks, and return their results.

        This also works inside a running event loop, as in a notebook.
        """
        return run_to_end(self.arun())

    async def arun(self) -> RunResult:
        """The async form of `run`. Cancelling it stops the tools that are running."""
        async with self._open_executor() as executor, self._prepared(executor, {}) as prepared:
            run, team, tasks, roles = prepared
            await run.perform(team, tasks, roles, None)
            return run.result

    def run_or_pause(self) -> RunResult | Paused:
        """As `run`, but if a call needs approval, store the run and return a `Paused`."""
        return run_to_end(self.arun_or_pause())

    async def arun_or_pause(self) -> RunResult | Paused:
        """The async form of `run_or_pause`."""
        async with self._open_executor() as executor:
            start = {
                "topic": self._topic,
                "toolTimeout": self._tool_timeout,
                "command": self._command,
            }
            return await self._record(executor, start, None, strict=True)

    def resume(self, paused: Paused | str, *, strict: bool = True) -> RunResult | Paused:
        """Continue a paused run, given as a `Paused` or by its id.

        No finished step is taken again.

        If the file's texts or the tools have changed since the pause, this raises
        `CannotResumeError`, unless `strict` is false.
        """
        return run_to_end(self.aresume(paused, strict=strict))

    async def aresume(self, paused: Paused | str, *, strict: bool = True) -> RunResult | Paused:
        """The async form of `resume`."""
        async with self._open_executor() as executor:
            if isinstance(paused, str):
                paused = await load_paused(executor, paused, asyncio.get_running_loop())
            return await self._record(executor, start_of(paused, MADE_BY), paused, strict=strict)

    async def _record(
        self, executor: Executor, start: Json, paused: Paused | None, *, strict: bool
    ) -> RunResult | Paused:
        loop = asyncio.get_running_loop()
        async with self._prepared(executor, start) as (run, team, tasks, roles):
            shape = run.shape(team, tasks, roles)
            with Recording(MADE_BY, shape, paused, strict=strict, is_findable=True) as recording:
                recording.note("start", start)
                await recording.open(loop)
                with suppress(Halted):
                    await run.perform(team, tasks, roles, recording)
                return await recording.conclude(loop) or run.result

    @asynccontextmanager
    async def _open_executor(self) -> AsyncIterator[Executor]:
        async with AsyncExitStack() as stack:
            executor = self._executor
            if executor is None:
                own = Executor(approval=self._approval, isolate=self._isolate)
                executor = await stack.enter_async_context(own)
            stack.enter_context(executor.scope())
            yield executor

    @asynccontextmanager
    async def _prepared(
        self, executor: Executor, start: Json
    ) -> AsyncIterator[tuple[Run, Team, list[Json], dict[str, Role]]]:
        run = Run(executor, self._reporter)
        await run.find_tools(self._tools)
        plan = await self._load(executor, list(run.tools), start)
        for each in plan["warnings"]:
            run.warn(f"{self._file}:{each['line']}:{each['column']}: {each['message']}")
        if not plan["tasks"]:
            raise SetupError(f"{self._file} has no tasks, so there is nothing to run.")
        if any(agent.get("runsCode") for agent in plan["agents"]):
            await run.add_code_tool(os.path.join(os.path.dirname(self._path), "coding"))
        roles = {agent["key"]: run.role(agent, self._llm) for agent in plan["agents"]}
        team = await asyncio.to_thread(new_team)  # importing AutoGen takes seconds
        try:
            yield run, team, plan["tasks"], roles
        finally:
            await team.close()

    async def _load(self, executor: Executor, tools: list[str], start: Json) -> Json:
        """The file's plan.

        A setting that this runner lacks is taken from a paused run's `start`.
        """
        params: Json = {"path": self._path, "tools": tools, "allowCode": self._allow_code}
        for key, given in {"topic": self._topic, "toolTimeout": self._tool_timeout}.items():
            value = start.get(key) if given is None else given
            if value is not None:
                params[key] = value
        plan: Json = await executor._arequest("agents/load", params)
        return plan
