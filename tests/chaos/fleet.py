"""A chaos run of several sidecars at once on one PostgreSQL. To the faults of chaos.py it adds
restarts of the database, cut and stalled connections, lost answers, and pauses past a lease.
"""

import asyncio
import collections
import functools
import gc
import json
import os
import subprocess
import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent))

import chaos
import fleet_checker
import processes
from fleet_checker import ONCE_TOOL, TEAM_MAX, TEAM_WINDOW, USER_MAX
from fleet_storm import BACK_OFF, FleetStorm
from outages import Outages
from postgres import Proxy, Server
from storm import PATIENCE

BUDGETS = f"""
[[budget]]
name = "user"
tool = "do_*"
when = "has(context.userId)"
amount = "args.amount"
per = "context.userId"
max = {USER_MAX}

[[budget]]
name = "team"
tool = "do_*"
when = "has(context.team)"
per = "context.team"
window = {TEAM_WINDOW}
max = {TEAM_MAX}
"""


class Fleet(chaos.Run):
    check = staticmethod(fleet_checker.check)

    def __init__(self, server, options, folder):
        super().__init__(options, folder)
        self.server, self.state = server, server.new_database()
        self.servers_processes = processes.children(os.getpid())
        self.outages, self.calls = Outages(self, server), 0
        # Each sidecar's way to the database, and the storms that take others' requests now.
        self.proxies, self.serving = {}, []
        self.host_tools.append({"name": ONCE_TOOL, "inputSchema": {"type": "object"}, "once": 3600})

    def configuration(self):
        return f"lease = {self.options.lease}\n{super().configuration()}\n{BUDGETS}"

    def started(self):
        return super().started() + self.servers_processes

    def count_call(self, storm):
        """The call's number. Outages are spread over the calls, and befall the caller's sidecar."""
        self.calls += 1
        due = self.calls * (self.options.outages + 1) // self.options.calls
        if len(self.outages.tasks) < min(due, self.options.outages):
            self.outages.begin_next(storm)
        return self.calls

    async def start(self, binary, handle, *flags):
        """Tries again for as long as sidecars find the database away."""
        proxy, deadline = Proxy(self.server), time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            sidecar = await super().start(binary, handle, *flags, state=proxy.through(self.state))
            self.proxies[sidecar.number] = proxy
            sidecar.doomed = True
            if await sidecar.ask("tools/list", {})[1]:
                sidecar.doomed = False
                return sidecar
            sidecar.life["ending"] = "no database"
            sidecar.life["status"] = await asyncio.to_thread(sidecar.process.wait, PATIENCE)
            sidecar.input.close()
            await self.look_for_leftovers(sidecar)
            await asyncio.sleep(3 * BACK_OFF)
        raise TimeoutError(f"no sidecar starts: see {self.folder / 'stderr'}")

    async def play(self):
        plans = self.plan_lives()

        async def one_after_another():
            for plan in plans:
                await self.live(FleetStorm(self), *plan)
                assert not self.errors, self.errors

        await asyncio.gather(*(one_after_another() for _ in range(self.options.sidecars)))
        await self.outages.finish()
        for proxy in set(self.proxies.values()):
            proxy.close()

    def export(self):
        """A killed sidecar's calls count as running until its lease ends."""
        leases_end = time.monotonic() + self.options.lease
        while time.monotonic() < leases_end and self.has_running_calls():
            time.sleep(BACK_OFF)
        return super().export()

    def has_running_calls(self):
        return self.ledger("export", "--outcome", "running", stdout=subprocess.PIPE).stdout

    def complete_history(self):
        budgets = self.ledger("budgets", "--json", stdout=subprocess.PIPE, check=True).stdout
        (self.folder / "postgres.log").write_bytes(self.server.log.read_bytes())
        return super().complete_history() | json.loads(budgets)

    def figures(self, history):
        return super().figures(history) | {"fleet": coverage(history)}


def coverage(history):
    """How often the run met what a fleet adds. A zero means that a check had nothing to judge."""
    counts, callers = collections.Counter(), {}
    timeline = fleet_checker.Timeline(history)
    for request in history["requests"]:
        caller = callers.setdefault(request.get("key"), request["life"])
        for answer in request["answers"]:
            if request["method"] == "tools/call":
                is_excused = timeline.is_in_outage(request["life"], request["time"], answer["time"])
                counts["calls that no outage excuses"] += not is_excused
            if fleet_checker.is_store_failure(answer):
                counts[f"store failures with ran: {answer['error']['data'].get('ran')}"] += 1
            elif "result" in answer and "key" in request and request["life"] != caller:
                counts[f"{request['method']} by another sidecar"] += 1
            if "result" in answer and request.get("earlier"):
                counts["approvers told of an equal call"] += 1
    for entry in history["ledger"]:
        counts["repeats that did not run"] += "repeats" in entry
        for budget, field in {"user": "userId", "team": "team"}.items():
            counts[f"ran on the {budget} budget"] += (
                field in entry["context"] and entry["attempts"] > 0
            )
            counts[f"refused by the {budget} budget"] += (
                entry.get("ruling", {}).get("rule") == budget
            )
    return dict(sorted(counts.items()))


def main():
    parser = chaos.command_line(__doc__)
    parser.add_argument("--sidecars", type=int, default=8, help="how many run at once")
    parser.add_argument("--outages", type=int, default=160)
    parser.add_argument("--lease", type=int, default=4)
    parser.set_defaults(sidecar_kills=40)
    options = parser.parse_args()
    # A full collection of the histories would stall every proxy, in an outage that nobody planned.
    gc.set_threshold(700, 10, 10**9)
    with Server(durable=True) as server:
        return chaos.main(options, functools.partial(Fleet, server))


if __name__ == "__main__":
    sys.exit(main())
