"""What a sandbox costs: for a warm call, and for a block of a model's code."""

from __future__ import annotations

import asyncio
import contextlib
import time
import warnings
from functools import partial
from time import perf_counter

from autogen_core import CancellationToken
from autogen_core.code_executor import CodeBlock, CodeExecutor
from autogen_ext.code_executors.local import LocalCommandLineCodeExecutor

from measure import Results, expect
from servers import Servers
from sidecall import Executor, Sandbox, tool
from sidecall.integrations.autogen import SidecallCodeExecutor
from tools import add

SANDBOXED, ISOLATED = "a sandboxed call", "an isolated call"
OURS, LOCAL = "SidecallCodeExecutor", "LocalCommandLineCodeExecutor"


def calls(results: Results, servers: Servers) -> None:
    tools = {
        SANDBOXED: tool(add, name="sandboxed", sandbox=Sandbox()),
        ISOLATED: tool(add, name="isolated", isolate=True),
    }
    with Executor(tools.values(), state=servers.new_state()) as executor:

        def take(name: str) -> list[float]:
            samples = []
            for a in range(50):
                began = perf_counter()
                result = executor.call(name, {"a": a, "b": 1})
                samples.append((perf_counter() - began) * 1e6)
                expect(result, a + 1)
            return samples

        contenders = {SANDBOXED: partial(take, "sandboxed"), ISOLATED: partial(take, "isolated")}
        for warm_up in contenders.values():
            warm_up()
        time.sleep(1)  # for the spare workers to start
        results.interleave("µs", 200, contenders)
    results.compare("A warm call in a sandbox", SANDBOXED, ISOLATED, at_most=1.05)


async def timed_block(runner: CodeExecutor) -> list[float]:
    began = perf_counter()
    blocks = [CodeBlock("print(6 * 7)", "python")]
    result = await runner.execute_code_blocks(blocks, CancellationToken())
    elapsed = (perf_counter() - began) * 1e3
    expect((result.exit_code, result.output), (0, "42\n"))
    await asyncio.sleep(0.02)  # so that no contender pays for what the other does after its answer
    return [elapsed]


def code_blocks(results: Results, servers: Servers) -> None:
    with contextlib.ExitStack() as stack:
        loop = stack.enter_context(contextlib.closing(asyncio.new_event_loop()))
        executor = stack.enter_context(Executor(state=servers.new_state()))
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore")  # the local executor says that it is unsafe
        runners: dict[str, CodeExecutor] = {
            OURS: SidecallCodeExecutor(executor),
            LOCAL: LocalCommandLineCodeExecutor(),
        }

        def take(name: str) -> list[float]:
            return loop.run_until_complete(timed_block(runners[name]))

        results.interleave("ms", 200, {name: partial(take, name) for name in runners})
        for runner in runners.values():
            loop.run_until_complete(runner.stop())
    results.compare("A block of Python in a sandbox", OURS, LOCAL, at_most=1.2)
