"""A chaos run: many calls of every provider while workers and sidecars are killed and paused.

The seed fixes the choices and not the timing, so a failed run leaves its histories behind.
"""

import argparse
import asyncio
import collections
import itertools
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import checker
import processes
from connection import Connection
from python_tools import do_python
from sidecall import ToolSpec
from sidecall._shipping.packing import pack
from storm import PATIENCE, PROVIDERS, Storm

HERE = Path(__file__).resolve().parent
SCHEMA = {
    "type": "object",
    "properties": {"key": {"type": "string"}, "amount": {"type": "integer"}, "plan": {}},
}


def configuration():
    def light(kind):
        return json.dumps([sys.executable, "-S", str(HERE / "light_server.py"), kind])

    command = json.dumps(["sh", str(HERE / "command.sh"), "{key}", "{amount}", "{plan}"])
    schema = 'type = "object", properties = { key = {}, amount = { type = "integer" }, plan = {} }'
    rule = '[[rule]]\ntool = "do_*"\nwhen = "args.amount > {}"\naction = "{}"'
    tables = [
        "grace = 0.2\napproval_timeout = 2",
        f"[[python]]\nfile = {json.dumps(str(HERE / 'python_tools.py'))}\ncount = 3",
        f"[sandbox.effects]\nwrite = [{json.dumps(os.environ['CHAOS_EFFECTS'])}]",
        f'env = ["CHAOS_EFFECTS", "{processes.MARK}"]',
        f"[[python]]\nfile = {json.dumps(str(HERE / 'sandboxed_tools.py'))}\ncount = 2",
        'sandbox = "effects"',
        f"[[worker]]\nargv = {light('worker')}\ncount = 4",
        f'[[mcp]]\nname = "light"\nargv = {light("mcp")}',
        rule.format(checker.ASK_ABOVE, "ask"),
        rule.format(checker.DENY_ABOVE, "deny"),
    ]
    for name in ("do_command", "do_command_again"):
        tables.append(f'[[command]]\nname = "{name}"\nargv = {command}')
        tables.append(f"input_schema = {{ {schema} }}")
    for provider in sorted(PROVIDERS.keys() - {"rust"}):
        tables.append(f"[tool.do_{provider}_again]\nretries = {checker.RETRIES}")
    return "\n".join(tables)


def host_tools():
    options = {
        "async": {},
        "sync": {"cancellable": False, "maxConcurrency": 6},
        "isolated": {"pickle": pack(ToolSpec(do_python)).text, "maxConcurrency": 1},
    }
    return [
        {"name": f"do_{provider}{suffix}", "inputSchema": SCHEMA, **options[provider]}
        for provider, suffix in itertools.product(options, ("", "_again"))
    ]


class Run:
    """Sidecars on one state folder, one after the other."""

    check = staticmethod(checker.check)

    def __init__(self, options, folder):
        self.options, self.folder, self.random = options, folder, random.Random(options.seed)
        self.history = {"requests": [], "lives": []}
        self.keys, self.host_tools = itertools.count(), host_tools()
        # Deferred calls that the next sidecar is to resume, whether or not they have run.
        self.deferred = collections.deque()
        self.counts, self.errors, self.slowest_cleanup = collections.Counter(), [], 0
        self.state, self.sidecars = str(folder / "state"), []

    def configuration(self):
        return configuration()

    def started(self):
        """The ids of the children that this process has started itself."""
        return [each.process.pid for each in self.sidecars if each.process.returncode is None]

    async def start(self, binary, handle, *flags, state=None):
        argv = [binary, "serve", "--python", sys.executable, *flags]
        with open(self.folder / "stderr", "ab") as stderr:
            headers = self.random.random() < 0.5
            options = {"headers": headers, "stderr": stderr, "state": state or self.state}
            self.sidecars.append(Connection(argv, self.history, handle, **options))
        return await self.sidecars[-1].open()

    def plan_lives(self):
        """For each sidecar: its program, its ending, its calls and its kills of workers."""
        options = self.options
        endings = ["SIGKILL"] * options.sidecar_kills
        endings += ["SIGTERM", "end of input"] * max(1, options.sidecar_kills // 10)
        self.random.shuffle(endings)
        calls, kills = (-(-all // len(endings)) for all in (options.calls, options.worker_kills))
        for binary, ending in zip(itertools.cycle(options.binary), endings, strict=False):
            yield binary, ending, calls, kills

    async def play(self):
        # A second sidecar with no tools shares the store, and answers some of the approvals.
        bystander = Storm(self)
        self.approver = bystander.sidecar = await self.start(
            self.options.binary[0], bystander.handle
        )
        for plan in self.plan_lives():
            await self.live(Storm(self), *plan)
            assert not self.errors, self.errors
        await bystander.end("end of input")

    async def live(self, storm, binary, ending, calls, kills):
        """Two storms with a calm between them. The sidecar ends in the middle of the second."""
        sidecar = await self.start(binary, storm.handle, "--config", self.folder / "sidecall.toml")
        try:
            await storm.begin(sidecar)
            await storm.blow(calls - calls // 4, kills - kills // 4)
            await storm.settle()
            sidecar.doomed = ending != "end of input"
            await storm.blow(calls // 4, kills // 4)
            await storm.dawdle(0.005)
            await storm.end(ending)
        finally:
            sidecar.process.kill()
        await self.look_for_leftovers(sidecar)
        await asyncio.gather(*storm.tasks)

    async def look_for_leftovers(self, sidecar):
        ended = time.monotonic()
        while left := processes.live_orphans(sidecar.number, self.started()):
            if time.monotonic() > ended + PATIENCE / 3:
                for pid in left:
                    sidecar.life["leftovers"].append(processes.read(pid, "cmdline"))
                    os.kill(pid, signal.SIGKILL)
            await asyncio.sleep(0.002)
        self.slowest_cleanup = max(self.slowest_cleanup, time.monotonic() - ended)

    def ledger(self, *arguments, **options):
        variables = os.environ | {"SIDECALL_STATE": self.state}
        argv = [self.options.binary[0], "ledger", *arguments]
        return subprocess.run(argv, cwd=self.folder, env=variables, **options)

    def export(self):
        exported = self.ledger("export", stdout=subprocess.PIPE, check=True).stdout
        return list(map(json.loads, exported.splitlines()))

    def complete_history(self):
        return self.history | {
            "effects": checker.read_effects((self.folder / "effects").read_text()),
            "ledger": self.export(),
            "faults": self.counts,
            "verified": self.ledger("verify").returncode == 0,
        }

    def figures(self, history):
        calls = [r["params"] for r in history["requests"] if r["method"] == "tools/call"]
        lives, count = history["lives"], collections.Counter
        return {
            "requests": count(request["method"] for request in history["requests"]),
            "calls": count(call["name"].removesuffix("_again") for call in calls),
            "outcomes": count(entry["outcome"] for entry in history["ledger"]),
            "effects": count(effect["step"] for effect in history["effects"]),
            "endings": count(life["ending"] for life in lives if "descriptors" in life),
            "faults": {"worker kills": sum(life["kills"] for life in lives), **self.counts},
            "seconds until the last process of a sidecar was gone": round(self.slowest_cleanup, 2),
        }


def command_line(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("binary", nargs="+", help="sidecall, or examples/rust_tools; used in turn")
    parser.add_argument("--calls", type=int, default=150_000)
    parser.add_argument("--worker-kills", type=int, default=1000)
    parser.add_argument("--sidecar-kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--keep", type=Path, help="an empty folder for the histories")
    return parser


def main(options, make_run):
    """Plays a run and judges it. True if it broke a promise."""
    options.binary = [os.path.abspath(binary) for binary in options.binary]
    folder = (options.keep or Path(tempfile.mkdtemp(prefix="sidecall-chaos-"))).resolve()
    (folder / "effects").touch()
    os.environ["CHAOS_EFFECTS"] = str(folder / "effects")
    os.environ["XDG_STATE_HOME"] = str(folder)
    os.environ["SIDECALL_LEDGER_KEY"] = "the key of a chaos run"
    processes.adopt_orphans()
    print(f"seed {options.seed}, in {folder}", flush=True)

    began, run = time.monotonic(), make_run(options, folder)
    (folder / "sidecall.toml").write_text(run.configuration())
    asyncio.run(run.play())
    history = run.complete_history()
    violations = run.check(history)
    print(json.dumps(run.figures(history), indent=2))
    for promise, seen, where in violations[:50]:
        print(f"promise {promise} is broken: {seen} ({where})")
    print(f"{len(violations)} violations in {time.monotonic() - began:.0f} s")
    if violations or options.keep:
        (folder / "history.json").write_text(json.dumps(history))
    else:
        shutil.rmtree(folder)
    return bool(violations)


if __name__ == "__main__":
    sys.exit(main(command_line(__doc__).parse_args(), Run))
