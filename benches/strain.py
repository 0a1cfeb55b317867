"""The sidecar under strain: large arguments of awkward shapes, and many open approvals."""

from __future__ import annotations

import json
import os
import subprocess
import threading
import time
from collections.abc import Callable
from pathlib import Path
from time import perf_counter

from measure import Results, expect
from servers import Server, Servers

MEGABYTES = 60
SHAPES: dict[str, Callable[[int], str]] = {
    "text": lambda size: '"' + "a" * size + '"',
    "numbers": lambda size: "[" + "1," * (size // 2) + "1]",
    "lists": lambda size: "[" + "[]," * (size // 3) + "[]]",
    "keys": lambda size: "{" + "".join(f'"{n:x}":1,' for n in range(size // 11)) + '"":1}',
}
GUARDS: dict[str, dict[str, object]] = {
    "rule": {},
    "cache": {"cacheTtl": 60},
    "secret": {"secret": ["key"]},
    "approval": {"confirm": True},
}
RULE = '[[rule]]\ntool = "rule"\nwhen = "size(args.data) < args.n"\naction = "deny"\n'
SCHEMA = {"properties": {"n": {"default": 1}, "key": {}, "data": {}}}
#: Other calls time out this far apart, in seconds, for as long as a large one may take.
PROBE_STEP, PROBES = 0.025, 400


def large_arguments(results: Results, servers: Servers) -> None:
    config = servers.scratch / "strain.toml"
    config.write_text(RULE)
    memory, timeouts, answers = [], [], []
    for shape in SHAPES.values():
        data = shape(MEGABYTES * 10**6)
        for guard in GUARDS:
            with servers.sidecar(servers.new_state(), "--config", config) as server:
                answers.append(_latest_answer(server, guard, data) * 1e3)
                memory.append(server.megabytes("VmHWM") / (len(data) / 1e6))
                timeouts.append(_latest_timeout(server) * 1e3)
    results.add("worst memory", "times the message", [max(memory)])
    results.add("latest timeout", "ms", [max(timeouts)])
    results.add("latest answer", "ms", [max(answers)])
    results.compare(f"{MEGABYTES} MB of arguments: peak memory", "worst memory", at_most=15)
    results.compare("Its delay to another call's timeout", "latest timeout", at_most=100)
    results.compare("Its delay to that call's answer", "latest answer", at_most=100)


def _latest_timeout(server: Server) -> float:
    """The most that a call outlasted its timeout, by the ledger."""
    entries = server.ask("ledger/query", {"tool": "probe", "limit": PROBES})["entries"]
    expect(len(entries), PROBES)
    durations = sorted(float(entry["durationMs"]) / 1e3 for entry in entries)
    return max(duration - step * PROBE_STEP for step, duration in enumerate(durations, 1))


def _latest_answer(server: Server, guard: str, data: str) -> float:
    """Makes one large call while others time out, and gives the most that one of those was late."""
    tools = [
        *({"name": name, "inputSchema": SCHEMA, **options} for name, options in GUARDS.items()),
        {"name": "probe", "inputSchema": {}, "cancellable": False},
    ]
    server.ask("tools/register", {"tools": tools})
    large = (
        '{"jsonrpc":"2.0","id":"large","method":"tools/call","params":'
        f'{{"name":"{guard}","arguments":{{"key":"hunter2","data":{data}}}}}}}\n'
    ).encode()
    due = {}
    for step in range(1, PROBES + 1):
        probe = server.send("tools/call", {"name": "probe", "timeout": step * PROBE_STEP})
        due[probe] = perf_counter() + step * PROBE_STEP
    threading.Thread(target=server.write, args=(large,)).start()
    longest, outcome = 0.0, None
    while due or outcome is None:
        line = server.read_line()
        if len(line) > len(data):
            outcome = "runs"
        elif "method" not in (message := json.loads(line)):
            if message["id"] == "large":
                outcome = message["error"]["data"]["limit"]
            else:
                longest = max(longest, perf_counter() - due.pop(message["id"]))
    expect(outcome, "approval_bytes" if guard == "approval" else "runs")
    return longest


def open_approvals(results: Results, servers: Servers) -> None:
    count, seconds = 10_000, 20
    # On stderr, each request comes with the command that answers it.
    with servers.sidecar(servers.new_state(), stderr=subprocess.DEVNULL) as server:
        server.ask(
            "tools/register", {"tools": [{"name": "pay", "inputSchema": {}, "confirm": True}]}
        )
        for _ in range(count):
            server.send("tools/call", {"name": "pay", "approval": "external"})
            while b"approval/requested" not in server.read_line():
                pass
        before = _processor_seconds(server)
        time.sleep(seconds)
        share = (_processor_seconds(server) - before) / seconds
    results.add("waiting", "% of a core", [share * 100])
    results.compare("10,000 open `external` approvals", "waiting", at_most=2)


def _processor_seconds(server: Server) -> float:
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")
