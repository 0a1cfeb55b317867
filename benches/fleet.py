"""Sidecars that share a PostgreSQL: calls, decisions, budgets, and figures for sizing a fleet."""

from __future__ import annotations

import contextlib
import json
import subprocess
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from time import perf_counter

import database
from database import BareClient, Database
from growth import FLAT, grow
from measure import Results, expect
from resuming import watch_delays
from servers import Server, Servers

POSTGRES, LOCAL = "PostgreSQL", "the local store"
BARE = "the bare client"
SIDECARS = 4
BUDGET = '[[budget]]\ntool = "add"\namount = "args.b"\nwindow = 86400\nmax = {}\n'
#: No run spends this much.
AMPLE = 10**9
#: Once filling a store has taken this long, the rest of its entries are charged to no budget.
CHARGING_SECONDS = 180
FILL_BATCH = 200
CALLS_PER_THREAD, FEWEST_CALLS_PER_USER, PAGE = 10, 100, 50
_CALL_IN_CONTEXT = (
    b'{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"add",'
    b'"arguments":{"a":%d,"b":1},"context":{"threadId":"thread-%d","userId":"user-%d"}}}\n'
)


def calls(results: Results, servers: Servers) -> None:
    with database.server(servers.scratch) as postgres:
        shared = Database(postgres)
        bare = BareClient(shared, servers.scratch)
        with (
            servers.rust_tool(shared.url).initialize() as remote,
            servers.rust_tool(servers.new_state()).initialize() as local,
        ):
            _alone(results, "", bare, remote, local)
            slow = Database(postgres)
            slow.delay_commits(1000)
            with servers.rust_tool(slow.url).initialize() as delayed:
                slow_bare = BareClient(slow, servers.scratch)
                _alone(results, ", at 1 ms more a commit", slow_bare, delayed, local)
            rates = {
                f"{POSTGRES}, busy": partial(remote.throughput, results.count(5_000)),
                f"{BARE}'s rate": partial(bare.throughput, results.count(500)),
            }
            results.interleave("calls/s", 7, rates)
            results.compare(f"64 in flight on {POSTGRES}", *rates, at_least=3)
            for how, in_flight, count in (("alone", 1, 4_000), ("among 64", 64, 30_000)):
                work = partial(remote.throughput, in_flight=in_flight)
                _database_costs(results, shared, f"a call {how}", work, results.count(count))


def _alone(results: Results, setting: str, bare: BareClient, remote: Server, local: Server) -> None:
    ours, of_local, of_bare = (name + setting for name in (POSTGRES, LOCAL, BARE))
    contenders: dict[str, BareClient | Server] = {ours: remote, of_local: local, of_bare: bare}
    rounds = {name: partial(each.round_trips, 200) for name, each in contenders.items()}
    results.interleave("µs", 15, rounds)
    allowed = 1.5 * results.figures[of_bare]["median"] + results.figures[of_local]["median"]
    results.add(target := f"1.5 times {BARE}, plus {LOCAL}{setting}", "µs", [allowed])
    results.compare(f"One call on {ours}", ours, of_bare)
    results.compare(f"One call on {ours}", ours, target, at_most=1)


def _database_costs(
    results: Results, shared: Database, what: str, work: Callable[[int], object], count: int
) -> None:
    logged, seconds = shared.logged_bytes(), shared.processor_seconds()
    work(count)
    seconds, logged = shared.processor_seconds() - seconds, shared.logged_bytes() - logged
    _note(results, f"The database's processor time for {what}", "µs", seconds / count * 1e6)
    _note(results, f"Its write-ahead log for {what}", "bytes", logged / count)


def _note(results: Results, measure: str, unit: str, value: float) -> None:
    results.add(measure, unit, [value])
    results.compare(measure, measure)


def decisions(results: Results, servers: Servers) -> None:
    config = servers.scratch / "confirm.toml"
    config.write_text("tool.add.confirm = true")
    count = results.count(200)
    with database.server(servers.scratch) as postgres:
        shared = Database(postgres)
        # On stderr, each request comes with the command that answers it.
        start = partial(
            servers.rust_tool, shared.url, "--config", config, stderr=subprocess.DEVNULL
        )
        with start().initialize() as approver, start().initialize() as other:
            held = [*_held_delays(approver, other, count)]
            watched = [delay / 1e3 for delay in watch_delays(approver, other, count)]
            # By now each has written, read and listened.
            for each in (approver, other):
                each.ask("ledger/query", {"limit": 1})
            connections = shared.connections() / 2
    for measure, samples in {
        "From an approval to the result of a call that another sidecar holds": held,
        "From an answer to `approval/watch` in another sidecar": watched,
    }.items():
        results.add(measure, "ms", samples)
        results.compare(measure, measure, at_most=50)
    results.add("connections", "connections", [connections])
    results.compare("A sidecar that has called, watched and queried", "connections", at_most=3)


def _held_delays(approver: Server, holder: Server, count: int) -> Iterator[float]:
    for number in range(count):
        call = {"name": "add", "arguments": {"a": number, "b": 1}, "approval": "external"}
        holder.send("tools/call", call)
        while (message := json.loads(holder.read_line())).get("method") != "approval/requested":
            expect(message.get("error"), None)
        answer = {"approvalId": message["params"]["approvalId"], "decision": "approve"}
        began = perf_counter()
        approver.ask("approval/respond", answer)
        value = holder.receive()["result"]["value"]
        yield (perf_counter() - began) * 1e3
        expect(value, number + 1)


def shared_budget(results: Results, servers: Servers) -> None:
    share, made = results.count(1_000), 0
    with contextlib.ExitStack() as stack:
        shared = Database(stack.enter_context(database.server(servers.scratch)))
        threads = stack.enter_context(ThreadPoolExecutor(SIDECARS))
        charged, free = (
            [
                stack.enter_context(servers.rust_tool(shared.url, *flags).initialize())
                for _ in range(SIDECARS)
            ]
            for flags in (_budget_flags(servers, AMPLE), [])
        )

        def rate(sidecars: list[Server]) -> list[float]:
            nonlocal made
            made += share * SIDECARS if sidecars is charged else 0
            began = perf_counter()
            list(threads.map(lambda each: each.throughput(share, 64 // SIDECARS), sidecars))
            return [share * SIDECARS / (perf_counter() - began)]

        rates = {"under one budget": partial(rate, charged), "under none": partial(rate, free)}
        results.interleave("calls/s", 5, rates)
        _expect_spent(servers, shared.url, made)
    results.compare(f"64 in flight from {SIDECARS} sidecars, under one budget", *rates)


def _budget_flags(servers: Servers, most: int) -> list[str | Path]:
    config = servers.scratch / f"budget-{most}.toml"
    config.write_text(BUDGET.format(most))
    return ["--config", config]


def _expect_spent(servers: Servers, state: str | Path, spent: int) -> None:
    """With a `max` of one more than that, there is room for just one call."""
    with servers.rust_tool(state, *_budget_flags(servers, spent + 1)) as server:
        list(server.round_trips(1))
        server.send("tools/call", {"name": "add", "arguments": {"a": 1, "b": 1}})
        expect(server.receive().get("error", {}).get("data", {}).get("ran"), "no")


def growth(results: Results, servers: Servers) -> None:
    usual = results.count(100_000)
    sizes, users = (usual, usual * 10), usual // FEWEST_CALLS_PER_USER
    with database.server(servers.scratch) as postgres:
        databases = {size: Database(postgres) for size in sizes}
        stores: dict[str, dict[int, str | Path]] = {
            POSTGRES: {size: databases[size].url for size in sizes},
            LOCAL: {size: servers.new_state() for size in sizes},
        }

        def fill(states: dict[int, str | Path]) -> dict[int, int]:
            deadline = perf_counter() + CHARGING_SECONDS
            return {size: _fill(servers, states[size], size, users, deadline) for size in sizes}

        with ThreadPoolExecutor() as threads:
            charged = dict(zip(stores, threads.map(fill, stores.values()), strict=True))
        stored = databases[sizes[1]].stored_bytes() / sizes[1]
        for store, states in stores.items():
            _at_both_sizes(results, servers, store, states, charged[store])
    _note(results, f"Tables and indexes in {POSTGRES}, for a call", "bytes", stored)


def _fill(servers: Servers, state: str | Path, size: int, users: int, deadline: float) -> int:
    """Gives how many of the calls were charged to the budget."""
    batches = [range(first, min(first + FILL_BATCH, size)) for first in range(0, size, FILL_BATCH)]

    def send(server: Server, batch: range) -> int:
        numbers = ((n, n, n // CALLS_PER_THREAD, n % users) for n in batch)
        server.call_together([_CALL_IN_CONTEXT % each for each in numbers])
        return len(batch)

    charged, remaining = 0, iter(batches)
    with servers.rust_tool(state, *_budget_flags(servers, AMPLE)) as server:
        while perf_counter() < deadline and (batch := next(remaining, None)):
            charged += send(server, batch)
    with servers.rust_tool(state) as server:
        for batch in remaining:
            send(server, batch)
    return charged


def _at_both_sizes(
    results: Results,
    servers: Servers,
    store: str,
    states: dict[int, str | Path],
    charged: dict[int, int],
) -> None:
    usual, large = states
    spent = dict(charged)
    with contextlib.ExitStack() as stack:
        flags = _budget_flags(servers, AMPLE)
        running = {n: stack.enter_context(servers.rust_tool(states[n], *flags)) for n in states}

        def call(size: int) -> Iterator[float]:
            spent[size] += 100
            return running[size].round_trips(100)

        def query(filters: dict[str, str], found: int, size: int) -> Iterator[float]:
            for _ in range(20):
                began = perf_counter()
                entries = running[size].ask("ledger/query", filters | {"limit": PAGE})["entries"]
                yield (perf_counter() - began) * 1e6
                expect(
                    [each["context"] | filters == each["context"] for each in entries],
                    [True] * found,
                )

        measures: dict[str, Callable[[int], Iterator[float]]] = {
            "A call under a budget": call,
            "Finding an old thread": partial(query, {"threadId": "thread-1"}, CALLS_PER_THREAD),
            f"Finding a user's last {PAGE}": partial(query, {"userId": "user-1"}, PAGE),
        }
        for measure, take in measures.items():
            grow(results, f"{measure}, {{}} entries in {store}", (usual, large), take, "µs", FLAT)
    for size, state in states.items():
        _expect_spent(servers, state, spent[size])
    _note(results, f"Of the {large:,} in {store}, charged to the budget", "entries", charged[large])
