"""Each cost at the usual size and at ten times it."""

from __future__ import annotations

import asyncio
import contextlib
import json
import subprocess
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from time import perf_counter

from autogen_host import add_async, timed_calls
from measure import Results, expect
from servers import Servers
from sidecall import Executor, ToolSpec
from sidecall.integrations.autogen import SidecallWorkbench

#: The most that a flat cost may grow, and one that follows its input. Both leave room for noise.
FLAT, LINEAR = 1.25, 12.5


def grow(
    results: Results,
    measure: str,
    sizes: tuple[int, int],
    take: Callable[[int], Iterable[float]],
    unit: str,
    at_most: float,
) -> None:
    """`measure` has a `{}` for the size."""
    usual, large = (measure.format(f"{size:,}") for size in sizes)
    results.interleave(unit, 10, {usual: partial(take, sizes[0]), large: partial(take, sizes[1])})
    results.compare(large, large, usual, at_most=at_most)


@contextlib.contextmanager
def _timed(samples: list[float]) -> Iterator[None]:
    began = perf_counter()
    yield
    samples.append((perf_counter() - began) * 1e3)


def tools(results: Results, servers: Servers) -> None:
    sizes, state = (100, 1_000), servers.new_state()

    def register_and_list(timed: str, size: int) -> list[float]:
        properties = {
            "a": {"type": "integer"},
            "note": {"type": "string", "description": "A note."},
        }
        schema = {"type": "object", "properties": properties, "required": ["a"]}
        declared = [{"name": f"tool_{n}", "inputSchema": schema} for n in range(size)]
        samples: dict[str, list[float]] = {"register": [], "list": []}
        with servers.sidecar(state).initialize() as server:
            with _timed(samples["register"]):
                expect(server.ask("tools/register", {"tools": declared})["skipped"], [])
            with _timed(samples["list"]):
                expect(len(server.ask("tools/list", {})["tools"]), size)
        return samples[timed]

    grow(
        results, "Registering {} tools", sizes, partial(register_and_list, "register"), "ms", LINEAR
    )
    grow(results, "Listing {} tools", sizes, partial(register_and_list, "list"), "ms", LINEAR)
    with contextlib.ExitStack() as stack:
        loop = stack.enter_context(contextlib.closing(asyncio.new_event_loop()))
        workbenches = {}
        for size in sizes:
            specs = [ToolSpec(add_async, name=f"add{n or ''}") for n in range(size)]
            workbenches[size] = SidecallWorkbench(stack.enter_context(Executor(specs, state=state)))

        def call(size: int) -> list[float]:
            return loop.run_until_complete(timed_calls(workbenches[size], 200))

        grow(results, "`call_tool` among {} tools", sizes, call, "µs", FLAT)


def in_flight(results: Results, servers: Servers) -> None:
    with servers.sidecar(servers.new_state()).initialize() as server:
        server.ask("tools/register", {"tools": [{"name": "held", "inputSchema": {}}]})

        def hold_and_answer(size: int) -> list[float]:
            """The host answers none of its tool's calls until all are in flight."""
            samples: list[float] = []
            with _timed(samples):
                for _ in range(size):
                    server.send("tools/call", {"name": "held"})
                for asked in [server.receive() for _ in range(size)]:
                    server.write(b'{"jsonrpc":"2.0","id":%d,"result":{"value":1}}\n' % asked["id"])
                expect(sum(server.receive()["result"]["value"] for _ in range(size)), size)
            return samples

        grow(results, "{} calls in flight", (1_000, 10_000), hold_and_answer, "ms", LINEAR)


def rules(results: Results, servers: Servers) -> None:
    with contextlib.ExitStack() as stack:
        ruled = {}
        for size in (10, 100):
            rule = '[[rule]]\ntool = "add"\nwhen = "args.b > {} && args.a > 0"\naction = "deny"\n'
            config = servers.scratch / f"rules-{size}.toml"
            config.write_text("".join(rule.format(100 + n) for n in range(size)))
            ruled[size] = stack.enter_context(
                servers.rust_tool(servers.new_state(), "--config", config)
            )
        measure = "One call under {} rules"
        grow(results, measure, (10, 100), lambda size: ruled[size].round_trips(300), "µs", FLAT)


def ledger(results: Results, servers: Servers) -> None:
    usual = results.count(100_000)
    sizes = (usual, usual * 10)
    states = {size: servers.new_state() for size in sizes}
    with servers.rust_tool(states[usual]) as small, servers.rust_tool(states[usual * 10]) as large:
        running = dict(zip(sizes, (small, large), strict=True))
        for size, server in running.items():
            server.throughput(size)
            results.add(f"Memory after {size:,} calls", "MB", [server.megabytes()])
        after = [f"Memory after {size:,} calls" for size in sizes]
        results.compare(after[1], after[1], after[0], at_most=FLAT)
        measure = "One call after {} entries"
        grow(results, measure, sizes, lambda size: running[size].round_trips(300), "µs", FLAT)

    def listed(size: int) -> list[float]:
        samples: list[float] = []
        command: list[str | Path] = [
            servers.release / "sidecall",
            "ledger",
            "list",
            "--json",
            "--state",
            states[size],
        ]
        with _timed(samples):
            output = subprocess.check_output(command)
        expect(json.loads(output)["entries"][0]["outcome"], "ok")
        return samples

    def started(size: int) -> list[float]:
        with servers.sidecar(states[size]).initialize() as server:
            return [(perf_counter() - server.began) * 1e3]

    grow(results, "`ledger list` of {} entries", sizes, listed, "ms", LINEAR)
    grow(results, "Start with {} entries", sizes, started, "ms", LINEAR)
