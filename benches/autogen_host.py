"""One run of `through_autogen`, in a process of its own. It prints its samples as JSON."""

from __future__ import annotations

import asyncio
import contextlib
import json
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from time import perf_counter

from autogen_core.tools import FunctionTool, StaticWorkbench, Workbench
from autogen_ext.tools.mcp import McpWorkbench, StdioServerParams
from opentelemetry import trace
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

from measure import expect
from servers import HERE
from sidecall import Executor, ToolSpec
from sidecall.integrations.autogen import SidecallWorkbench
from tools import add

WORKER, HOST = "sidecall, Python worker", "sidecall, async host tool"
SYNC, POOL = "sync FunctionTool, in process", "FunctionTool, ProcessPoolExecutor"
RMCP, MCP = "McpWorkbench, rmcp", "McpWorkbench, Python mcp 1.x"
TRACED_WORKER, TRACED_SYNC = "sidecall, traced", "the sync tool, traced"


async def add_async(a: int, b: int) -> int:
    return a + b


async def timed_calls(workbench: Workbench, count: int) -> list[float]:
    samples = []
    for a in range(count):
        began = perf_counter()
        result = await workbench.call_tool("add", {"a": a, "b": 1})
        samples.append((perf_counter() - began) * 1e6)
        expect((result.is_error, result.to_text()), (False, str(a + 1)))
    return samples


def set_tracer_provider() -> None:
    """Spans are recorded and batched as in production, and then dropped in place of being sent."""

    class Discarding(SpanExporter):
        def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
            return SpanExportResult.SUCCESS

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(Discarding()))
    trace.set_tracer_provider(provider)


def in_process(function: Callable[..., object]) -> Workbench:
    return StaticWorkbench([FunctionTool(function, "Add.", name="add")])


def mcp_server(command: object, *arguments: object) -> Workbench:
    params = StdioServerParams(command=str(command), args=list(map(str, arguments)))
    return McpWorkbench(params)


async def take_turns(workbenches: dict[str, Workbench], rounds: int) -> dict[str, list[float]]:
    async with contextlib.AsyncExitStack() as stack:
        for workbench in workbenches.values():
            await stack.enter_async_context(workbench)
            await timed_calls(workbench, 30)
        await asyncio.sleep(1)  # for the spare worker to start
        samples: dict[str, list[float]] = {name: [] for name in workbenches}
        for _ in range(rounds):
            for name, workbench in workbenches.items():
                samples[name] += await timed_calls(workbench, 30 if name == MCP else 200)
        return samples


def main(mode: str, rounds: str, release: str, worker_state: str, host_state: str) -> None:
    with (
        Executor(modules=[HERE / "tools.py"], state=worker_state) as with_worker,
        Executor([ToolSpec(add_async, name="add")], state=host_state) as with_host_tool,
        ProcessPoolExecutor(1, get_context("spawn")) as pool,
    ):

        async def add_in_pool(a: int, b: int) -> int:
            return await asyncio.get_running_loop().run_in_executor(pool, add, a, b)

        workbenches: dict[str, Workbench]
        if mode == "traced":
            set_tracer_provider()
            workbenches = {
                TRACED_WORKER: SidecallWorkbench(with_worker),
                TRACED_SYNC: in_process(add),
            }
        else:
            workbenches = {
                WORKER: SidecallWorkbench(with_worker),
                HOST: SidecallWorkbench(with_host_tool),
                SYNC: in_process(add),
                "async FunctionTool, in process": in_process(add_async),
                POOL: in_process(add_in_pool),
                RMCP: mcp_server(f"{release}/examples/rmcp_peer"),
                MCP: mcp_server(sys.executable, HERE / "mcp_server.py"),
            }
        print(json.dumps(asyncio.run(take_turns(workbenches, int(rounds)))))


if __name__ == "__main__":
    main(*sys.argv[1:])
