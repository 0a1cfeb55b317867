"""The heavy tool under `isolate=True`, beside pebble's fork server with the module preloaded."""

from __future__ import annotations

import collections
import itertools
import json
import os
import subprocess
import sys

from measure import Results
from servers import HERE, Servers

#: By the key of its samples: a row's name, a short one for it, its unit and its target.
ROWS = {
    "one": ("the call after a timeout", "after a timeout", "ms", 2),
    "five": ("the call after five timeouts in a row", "after five", "ms", 2),
    "burst": ("a first burst of eight 0.3 s calls", "burst", "ms", 1.2),
    "memory": ("memory after that burst", "memory", "MB", 1.2),
}


def compare(results: Results, servers: Servers) -> None:
    samples: dict[tuple[str, str], list[float]] = collections.defaultdict(list)
    path = os.pathsep.join([str(HERE), str(HERE.parent / "clients/python")])
    rounds = range(results.count(4))
    for _, part, host in itertools.product(rounds, ("burst", "timeouts"), ("sidecall", "pebble")):
        env = os.environ | {"PYTHONPATH": path, "SIDECALL_STATE": str(servers.new_state())}
        argv = [sys.executable, str(HERE / "heavy_host.py"), host, part]
        for key, taken in json.loads(subprocess.check_output(argv, env=env)).items():
            samples[host, key] += taken
    for key, (measure, short, unit, at_most) in ROWS.items():
        for host in ("sidecall", "pebble"):
            results.add(f"{host}, {short}", unit, samples[host, key])
        ours, theirs = f"sidecall, {short}", f"pebble, {short}"
        results.compare(f"Heavy tool: {measure}", ours, theirs, at_most=at_most)
