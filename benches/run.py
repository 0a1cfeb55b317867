"""Measures sidecall and its peers side by side. `make bench` builds what it needs and runs it."""

from __future__ import annotations

import argparse
import compileall
import json
import os
import platform
import re
import sys
import tempfile
from pathlib import Path

import growth
import heavy
import on_the_wire
import report
import resuming
import sandbox
import strain
import through_autogen
from measure import Results
from servers import HERE, Servers

PARTS = {
    "autogen": through_autogen.calls,
    "heavy": heavy.compare,
    "sandbox": sandbox.calls,
    "code": sandbox.code_blocks,
    "wire": on_the_wire.calls,
    "starts": on_the_wire.starts,
    "cancels": on_the_wire.cancels,
    "payloads": on_the_wire.payloads,
    "idle": on_the_wire.idle,
    "tools": growth.tools,
    "in-flight": growth.in_flight,
    "rules": growth.rules,
    "ledger": growth.ledger,
    "large": strain.large_arguments,
    "approvals": strain.open_approvals,
    "once": resuming.once,
    "decisions": resuming.decisions,
    "replays": resuming.replays,
}


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = model[1] if model else platform.machine()
    python = platform.python_version()
    return f"Measured on {os.cpu_count()} cores of {processor}, Linux, Python {python}."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path, help="cargo's release folder")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--scale", type=float, default=1, help="the share of samples to take")
    parser.add_argument("--publish", action="store_true", help="rewrite docs/performance.*")
    options = parser.parse_args()

    release = options.release.resolve()
    os.environ["SIDECALL_BIN"] = str(release / "sidecall")
    # As pip does for the peers. Python may be set not to keep bytecode by itself.
    compileall.compile_dir(HERE.parent / "clients/python", quiet=1)
    results = Results(options.scale)
    # Beside the build, because the system's temporary folder may be in memory.
    with tempfile.TemporaryDirectory(dir=release) as scratch:
        servers = Servers(release, Path(scratch), HERE.parent / ".venvs/successors/bin/python")
        for part in options.only:
            print(part, file=sys.stderr)
            PARTS[part](results, servers)

    run = {"machine": machine()} | results.as_json()
    text = json.dumps(run, indent=1, ensure_ascii=False) + "\n"
    (release / "bench.json").write_text(text)
    print(f"{report.table(run)}\n\nAs JSON: {release / 'bench.json'}")
    if options.publish:
        page = HERE.parent / "docs/performance.md"
        page.write_text(report.page_with_table(page.read_text(), run))
        page.with_suffix(".json").write_text(text)
        page.with_suffix(".svg").write_text(report.chart(run))


if __name__ == "__main__":
    main()
