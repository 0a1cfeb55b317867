"""One call through AutoGen 0.7's `call_tool`, for each place where a tool can live.

The ratios differ from one process to the next, so each is measured in five, and has a range.
"""

from __future__ import annotations

import json
import subprocess
import sys

from autogen_host import HOST, MCP, POOL, RMCP, SYNC, TRACED_SYNC, TRACED_WORKER, WORKER
from measure import Results, Samples
from servers import HERE, Servers

RUNS = 5


def run_host(results: Results, servers: Servers, mode: str) -> dict[str, Samples]:
    folders = [servers.release, servers.new_state(), servers.new_state()]
    argv = [sys.executable, HERE / "autogen_host.py", mode, str(results.count(10)), *folders]
    samples: dict[str, Samples] = json.loads(subprocess.check_output(list(map(str, argv))))
    return samples


def calls(results: Results, servers: Servers) -> None:
    runs = [
        run_host(results, servers, "plain") | run_host(results, servers, "traced")
        for _ in range(RUNS)
    ]
    results.add_runs("µs", runs)
    for peer, at_most in {SYNC: 1.3, POOL: 1, RMCP: 1, MCP: 1 / 15}.items():
        results.compare("`call_tool`, Python worker", WORKER, peer, at_most=at_most)
    results.compare("The same, with an OpenTelemetry provider set", TRACED_WORKER, TRACED_SYNC)
    results.compare("`call_tool`, async host tool", HOST, SYNC, at_most=2)
