"""What it costs to do nothing twice, to hear of a decision, and to resume a run."""

from __future__ import annotations

import asyncio
import json
import logging
import subprocess
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from time import perf_counter

from autogen_agentchat.agents import AssistantAgent
from autogen_core import EVENT_LOGGER_NAME, FunctionCall
from autogen_core.models import CreateResult, ModelInfo, RequestUsage
from autogen_ext.models.replay import ReplayChatCompletionClient

from measure import Results, expect
from servers import Server, Servers
from sidecall import Executor, tool
from sidecall.integrations.autogen import Paused, SidecallWorkbench, resume, run_or_pause
from tools import add

CALLS_TOOLS = ModelInfo(
    vision=False,
    function_calling=True,
    json_output=False,
    structured_output=False,
    family="unknown",
)


def once(results: Results, servers: Servers) -> None:
    config = servers.scratch / "once.toml"
    config.write_text("tool.add.once = 60")
    with (
        servers.rust_tool(servers.new_state()) as plain,
        servers.rust_tool(servers.new_state(), "--config", config) as guarded,
    ):
        contenders = {"with `once`": guarded, "without `once`": plain}
        rounds = {name: partial(each.round_trips, 200) for name, each in contenders.items()}
        results.interleave("µs", 10, rounds)
    results.compare("A first call of a Rust tool with `once`", "with `once`", "without `once`")


def decisions(results: Results, servers: Servers) -> None:
    state = servers.new_state()
    with (
        servers.sidecar(state, stderr=subprocess.DEVNULL) as approver,
        servers.sidecar(state) as listener,
    ):
        results.add("decision", "µs", [*watch_delays(approver, listener, results.count(300))])
        time.sleep(12 * results.scale)  # threads that were needed once end after ten quiet seconds
        before = listener.wake_ups()
        time.sleep(5 * results.scale)
        results.add("listening", "wake-ups", [max(0, listener.wake_ups() - before)])
    results.compare("From an answer to `approval/watch` in another sidecar", "decision")
    results.compare("Watching for five seconds", "listening", at_most=0)


def watch_delays(approver: Server, listener: Server, count: int) -> Iterator[float]:
    """Microseconds. The listener is left watching."""
    pay = {"name": "pay", "inputSchema": {}, "confirm": True}
    approver.ask("tools/register", {"tools": [pay]})
    listener.send("approval/watch", {})
    for _ in range(count):
        approver.send("tools/call", {"name": "pay", "approval": "defer"})
        approval_id = approver.receive()["error"]["data"]["approvalId"]
        began = perf_counter()
        approver.ask("approval/respond", {"approvalId": approval_id, "decision": "deny"})
        page = listener.receive()["result"]
        yield (perf_counter() - began) * 1e6
        expect([each["request"]["approvalId"] for each in page["decisions"]], [approval_id])
        listener.send("approval/watch", {"cursor": page["cursor"]})


def replays(results: Results, servers: Servers) -> None:
    # The scripted model warns of each message whose tokens it cannot count.
    logging.getLogger(EVENT_LOGGER_NAME).setLevel(logging.ERROR)
    for rounds in (10, 100):
        samples = asyncio.run(_resumes(servers.new_state(), rounds, results.count(10)))
        results.add(f"after {rounds} rounds", "ms", samples)
    results.compare(
        "Resuming a run after 100 rounds of calls", "after 100 rounds", "after 10 rounds"
    )


async def _resumes(state: Path, rounds: int, count: int) -> list[float]:
    """Of a run that still waits, so that all of the time is the replay's."""

    def agent(calls: list[str]) -> AssistantAgent:
        model = ReplayChatCompletionClient([*map(_reply, calls)], model_info=CALLS_TOOLS)
        workbench = SidecallWorkbench(executor)
        return AssistantAgent("clerk", model, workbench=workbench, max_tool_iterations=rounds + 1)

    samples = []
    async with Executor([add, tool(add, name="pay", confirm=True)], state=state) as executor:
        paused = await run_or_pause(agent(["add"] * rounds + ["pay"]), task="Go.")
        assert isinstance(paused, Paused)
        for _ in range(count):
            began = perf_counter()
            outcome = await resume(agent([]), Paused.from_json(paused.to_json()))
            samples.append((perf_counter() - began) * 1e3)
            expect(getattr(outcome, "approvals", None), paused.approvals)
    return samples


def _reply(name: str) -> CreateResult:
    call = FunctionCall("call", json.dumps({"a": 1, "b": 2}), name)
    usage = RequestUsage(prompt_tokens=0, completion_tokens=0)
    return CreateResult(finish_reason="function_calls", content=[call], usage=usage, cached=False)
