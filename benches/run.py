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

import database
import fleet
import gateway
import growth
import heavy
import in_the_browser
import on_the_wire
import report
import resuming
import sandbox
import strain
import through_autogen
from measure import Results
from servers import HERE, Servers

HEADLINE_PARTS = {
    "heavy": heavy.compare,
    "cancels": on_the_wire.cancels,
    "idle": on_the_wire.idle,
    "starts": on_the_wire.starts,
}
CALL_PARTS = {
    "autogen": through_autogen.calls,
    "sandbox": sandbox.calls,
    "code": sandbox.code_blocks,
    "wire": on_the_wire.calls,
    "once": resuming.once,
}
SCALE_PARTS = {
    "payloads": on_the_wire.payloads,
    "tools": growth.tools,
    "in-flight": growth.in_flight,
    "rules": growth.rules,
    "ledger": growth.ledger,
    "large": strain.large_arguments,
    "approvals": strain.open_approvals,
    "decisions": resuming.decisions,
    "replays": resuming.replays,
}
MCP_PARTS = {"gateway": gateway.calls}
FLEET_PARTS = {
    "fleet-calls": fleet.calls,
    "fleet-decisions": fleet.decisions,
    "fleet-budget": fleet.shared_budget,
    "fleet-growth": fleet.growth,
}
UI_PARTS = {"ui-folder": in_the_browser.on_a_folder, "ui-postgres": in_the_browser.on_postgres}
#: Each has a table of its own, and can be published without the others.
SECTIONS = {
    "headline": HEADLINE_PARTS,
    "calls": CALL_PARTS,
    "scale": SCALE_PARTS,
    "mcp": MCP_PARTS,
    "fleet": FLEET_PARTS,
    "ui": UI_PARTS,
}
ON_POSTGRES = ("fleet", "ui")


def machine(section: str) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = model[1] if model else platform.machine()
    software = f"Linux, Python {platform.python_version()}"
    if section in ON_POSTGRES:
        software += f", PostgreSQL {database.version()}"
    return f"Measured on {os.cpu_count()} cores of {processor}, {software}."


def as_text(sections: dict[str, report.Run]) -> str:
    return json.dumps(sections, indent=1, ensure_ascii=False) + "\n"


def publish(measured: dict[str, report.Run]) -> None:
    """Sections that were not measured stay as they are."""
    page = HERE.parent / "docs/performance.md"
    sections = json.loads(page.with_suffix(".json").read_text()) | measured
    page.write_text(report.page_with_tables(page.read_text(), sections))
    page.with_suffix(".json").write_text(as_text(sections))
    page.with_suffix(".svg").write_text(report.chart(sections["calls"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path, help="cargo's release folder")
    names = [*SECTIONS, *(part for parts in SECTIONS.values() for part in parts)]
    parser.add_argument(
        "--only", nargs="+", choices=names, default=list(SECTIONS), help="sections, or their parts"
    )
    parser.add_argument("--scale", type=float, default=1, help="the share of samples to take")
    parser.add_argument("--publish", action="store_true", help="rewrite docs/performance.*")
    options = parser.parse_args()
    if options.publish and not set(options.only) <= SECTIONS.keys():
        parser.error(f"--publish takes whole sections: --only {' or --only '.join(SECTIONS)}")

    release = options.release.resolve()
    os.environ["SIDECALL_BIN"] = str(release / "sidecall")
    # As pip does for the peers. Python may be set not to keep bytecode by itself.
    compileall.compile_dir(HERE.parent / "clients/python", quiet=1)
    measured: dict[str, report.Run] = {}
    for section, parts in SECTIONS.items():
        chosen = [part for part in parts if section in options.only or part in options.only]
        if not chosen:
            continue
        if section in ON_POSTGRES and not database.is_installed():
            print(
                f"{section}: skipped, as PostgreSQL with pgbench is not installed", file=sys.stderr
            )
            continue
        results = Results(options.scale)
        # Beside the build, because the system's temporary folder may be in memory.
        with tempfile.TemporaryDirectory(dir=release) as scratch:
            servers = Servers(release, Path(scratch), HERE.parent / ".venvs/successors/bin/python")
            for part in chosen:
                print(part, file=sys.stderr)
                parts[part](results, servers)
        measured[section] = {"machine": machine(section)} | results.as_json()

    (release / "bench.json").write_text(as_text(measured))
    print(*map(report.table, measured.values()), f"As JSON: {release / 'bench.json'}", sep="\n\n")
    if options.publish:
        publish(measured)


if __name__ == "__main__":
    main()
