"""The host of a chaos run: it calls, cancels, approves and resumes, and does harm at random."""

import asyncio
import collections
import contextlib
import itertools
import signal
import time

import processes
from checker import ASK_ABOVE, DENY_ABOVE, leaks, outcome_of
from effects import TICK, Attempt

PATIENCE = 30
STOPPED_PLANS = ["hang", "stubborn", "child"]
# Each provider's share of the calls, and how many of those go badly wrong. Spawning a Python
# worker takes a thousand times as long as a call, so those are spared.
PROVIDERS = {
    "python": (12, 0.04),
    "isolated": (3, 0.04),
    "service": (4, 0.04),
    "spawned": (3, 0.012),
    "sandboxed": (3, 0.012),
    "worker": (25, 0.03),
    "command": (4, 0.15),
    "mcp": (12, 0.02),
    "async": (22, 0.08),
    "sync": (11, 0.08),
    "rust": (4, 0.2),
}
# The kinds of process that are harmed, in turn, so that a short run meets each.
VICTIMS = [
    *("template", "light", "fork", "light", "command", "fork"),
    *("light", "spawned", "light", "sandboxed"),
]


class Storm:
    """What happens to one sidecar. `run` is the `Run` that outlives it."""

    IN_FLIGHT = 48

    def __init__(self, run):
        self.run, self.random = run, run.random
        self.tasks, self.host_tools, self.ignored = set(), {}, set()
        self.kinds_to_harm = collections.defaultdict(lambda: itertools.cycle(VICTIMS))
        self.calls_by_key, self.to_cancel, self.killed, self.is_calm = {}, set(), set(), False

    def spawn(self, work):
        task = asyncio.ensure_future(work)
        self.tasks.add(task)
        task.add_done_callback(self._forget)

    def _forget(self, task):
        self.tasks.remove(task)
        if not task.cancelled() and task.exception():
            self.run.errors.append(task.exception())

    async def dawdle(self, longest=0.02):
        await asyncio.sleep(self.random.choice([0, 0, self.random.uniform(0, longest)]))

    async def begin(self, sidecar):
        self.sidecar = sidecar
        await sidecar.result("tools/register", {"tools": self.run.host_tools})
        await sidecar.result("hooks/register", {"before": ["*_again"], "after": ["do_sync*"]})
        names = {tool["name"] for tool in (await sidecar.result("tools/list", {}))["tools"]}
        self.providers = [name for name in PROVIDERS if name != "rust" or "pause" in names]
        self.weights = [PROVIDERS[name][0] for name in self.providers]
        sidecar.life["descriptors"] = [processes.spare_descriptors(sidecar.process.pid)]
        for _ in range(len(self.run.deferred)):
            self.spawn(self.resume(*self.run.deferred.popleft()))

    async def blow(self, calls, kills):
        """Returns once the last of the calls is sent, with many still in flight."""
        self.is_calm, room = False, asyncio.Semaphore(self.IN_FLIGHT)
        kill_at = collections.Counter(self.random.choices(range(calls), k=kills))
        stalls = self.random.choices(range(calls), k=3)
        pauses = self.random.choices(range(calls), k=3)
        for number in range(calls):
            await (asyncio.wait_for(room.acquire(), PATIENCE) if room.locked() else room.acquire())
            self.spawn(self.call(room))
            for _ in range(kill_at[number]):
                while not self.harm_a_child(self.kill) and not self.sidecar.ended.is_set():
                    await asyncio.sleep(TICK)
            if number in pauses:
                self.harm_a_child(self.pause)
            if number in stalls and self.random.random() < 0.5:
                self.spawn(self.random.choice([self.stop_reading, self.pause_sidecar])())
        await asyncio.sleep(0)

    async def settle(self):
        """Waits for every answer, then shows that each provider works and nothing has piled up."""
        self.is_calm = True
        while self.ignored:
            self.sidecar.cancel(self.ignored.pop())
        deadline = time.monotonic() + PATIENCE
        while (self.tasks or self.sidecar.waiting) and time.monotonic() < deadline:
            await asyncio.sleep(TICK)
        await asyncio.wait_for(asyncio.gather(*map(self.probe, self.providers)), PATIENCE)
        life, pid = self.sidecar.life, self.sidecar.process.pid
        life["descriptors"].append(processes.spare_descriptors(pid))
        while leaks(life) and time.monotonic() < deadline:
            await asyncio.sleep(TICK)
            life["descriptors"][1] = processes.spare_descriptors(pid)

    async def probe(self, provider):
        """A worker that was killed while idle may cost a call, and the checker counts those."""
        for _ in range(self.sidecar.life["kills"] + 2):
            answer = await self.quick_call(provider)
            if not answer or "result" in answer:
                return
        self.sidecar.life["strays"].append(answer)

    async def quick_call(self, provider):
        params = self.params(provider, "quick", 1)
        return await self.sidecar.ask("tools/call", params, key=params["callId"])[1]

    # Calls

    def params(self, provider, plan, amount):
        key = f"k{next(self.run.keys)}"
        if provider == "rust":
            seconds = {"hang": 4, "slow": TICK, "fail": -1}.get(plan, 0)
            return {"name": "pause", "arguments": {"seconds": seconds}, "callId": key}
        name = f"do_{provider}{self.random.choice(['', '', '_again'])}"
        arguments = {"key": key, "amount": amount, "plan": plan}
        return {"name": name, "arguments": arguments, "callId": key, "progressToken": key}

    def choose_plan(self, provider):
        if self.random.random() > PROVIDERS[provider][1]:
            return self.random.choices(["quick", "slow", "noisy", "fail"], [85, 6, 3, 6])[0]
        if provider in (
            "python",
            "isolated",
            "service",
            "spawned",
            "sandboxed",
            "worker",
            "command",
        ):
            return self.random.choice([*STOPPED_PLANS, "crash"])
        if provider == "mcp":
            return self.random.choices(["hang", "crash"], [5, 1])[0]
        return self.random.choice(["hang", "hang", "hang" if provider == "rust" else "stubborn"])

    def choose_call(self):
        """Its params, and the seconds after which it is to be cancelled, if it is."""
        random = self.random
        provider = random.choices(self.providers, self.weights)[0]
        plan = self.choose_plan(provider)
        amount = random.choices([1, ASK_ABOVE + 1, DENY_ABOVE + 1], [84, 15, 1])[0]
        params = self.params(provider, plan, amount + random.randrange(ASK_ABOVE))
        params["approval"] = random.choices(["wait", "external", "defer", "deny"], [9, 3, 7, 1])[0]
        # Some good calls are cut short too, at about the moment when they would end.
        cut = None
        if plan in STOPPED_PLANS:
            cut = random.uniform(0.01, 0.2)
        elif random.random() < PROVIDERS[provider][1] / 2:
            cut = random.uniform(0.0001, 0.01)
        if cut and random.random() < 0.5:
            params["timeout"], cut = cut, None
        return params, cut

    async def call(self, room):
        params, cut = self.choose_call()
        key = params["callId"]
        answer = await self.ask_and_cancel("tools/call", params, key, cut)
        room.release()
        if answer and outcome_of(answer) == "approval_pending":
            # What hangs is cancelled, unless the call's own timeout comes first.
            cut = 0.1 if params["arguments"]["plan"] in STOPPED_PLANS else cut
            deferred = (answer["error"]["data"]["approvalId"], key, cut)
            if self.sidecar.doomed or self.random.random() < 0.05:
                self.run.deferred.append(deferred)
            await self.resume(*deferred)

    async def ask_and_cancel(self, method, params, key, after):
        id, answer = self.sidecar.ask(method, params, key=key)
        self.calls_by_key[key] = id
        if after:
            self.to_cancel.add(id)
            await asyncio.wait([answer], timeout=after)
            self.sidecar.cancel(id)
        return await answer

    async def resume(self, approval_id, key, cut):
        """Two at once, and before the answer as well as after it."""
        for _ in range(2):
            await self.dawdle(0.05)
            params = {"approvalId": approval_id}
            hosts = [self.choose_resumer(), self.choose_resumer()]
            await asyncio.gather(
                *(host.ask_and_cancel("tools/resume", params, key, cut) for host in hosts)
            )

    def choose_resumer(self):
        return self

    def choose_approver(self):
        return self.run.approver

    async def decide(self, request):
        await self.dawdle()
        random, key, shown = self.random, request["callId"], request["arguments"]
        choice = random.choices(["yes", "edit", "no", "race", "none"], [50, 20, 10, 19, 1])[0]
        if choice == "none" and not self.is_calm:
            self.ignored.add(self.calls_by_key[key])
            return

        def respond(decision, amount=None):
            params = {"approvalId": request["approvalId"], "decision": decision}
            if amount:
                params["arguments"] = shown | {"amount": amount}
            elsewhere = request["mode"] != "wait" and random.random() < 0.5
            sidecar = self.choose_approver() if elsewhere else self.sidecar
            notes = {"key": key, "shown": shown, "earlier": request.get("earlier")}
            return sidecar.ask("approval/respond", params, **notes)[1]

        if choice == "edit":
            await respond("approve", random.choice([DENY_ABOVE + 1, "much"]))
        edit = random.randrange(1, DENY_ABOVE)
        answers = {
            "edit": [("approve", edit)],
            "no": [("deny",)],
            "race": random.sample([("approve",), ("approve", edit), ("deny",)], 3),
        }
        pending = [respond(*answer) for answer in answers.get(choice, [("approve",)])]
        if choice == "race" and random.random() < 0.05:
            self.sidecar.cancel(self.calls_by_key[key])
        await asyncio.gather(*pending)

    # What the sidecar asks of its host

    def handle(self, sidecar, message):
        method, params = message["method"], message["params"]
        if method == "approval/requested":
            self.spawn(self.decide(params))
        elif method == "tools/execute":
            self.host_tools[message["id"]] = cancelled = asyncio.Event()
            self.spawn(self.execute(message["id"], params, cancelled))
        elif method == "$/cancelRequest" and params["id"] in self.host_tools:
            self.host_tools[params["id"]].set()
        elif method.startswith("hooks/"):
            sidecar.send(id=message["id"], result={})

    async def execute(self, id, call, cancelled):
        """Only an async tool that is not stubborn heeds a cancel."""
        key, amount, plan = map(call["arguments"].get, ("key", "amount", "plan"))
        attempt, heeds = Attempt(key, amount), "async" in call["tool"] and plan != "stubborn"
        seconds = {"slow": TICK, "hang": PATIENCE if heeds else 0.25, "stubborn": 0.45}
        until = time.monotonic() + seconds.get(plan, 0)
        while time.monotonic() < until and not (heeds and cancelled.is_set()):
            attempt.note("tick")
            await asyncio.sleep(TICK)
        if heeds and cancelled.is_set():
            self.sidecar.send(id=id, error={"code": -32800, "message": "cancelled"})
        elif plan == "fail":
            self.sidecar.send(id=id, error={"code": 1006, "message": "as planned"})
        else:
            self.sidecar.send(id=id, result={"value": attempt.end()})
        del self.host_tools[id]

    # Harm

    def harm_a_child(self, harm):
        """False if the one that was picked had gone. The sidecar's own shell is left alone."""
        kind = next(self.kinds_to_harm[harm])
        found = processes.of_tools(self.sidecar.process.pid)
        if victims := [process for process in found if process.kind == kind]:
            with contextlib.suppress(ProcessLookupError):
                return harm(processes.Child(self.random.choice(victims)))
        return False

    def kill(self, child):
        """True only for a process that had not been killed already."""
        with contextlib.closing(child):
            if child.pid in self.killed or not child.send(signal.SIGKILL):
                return False
        self.killed.add(child.pid)
        self.sidecar.life["kills"] += 1
        self.run.counts[f"kills of a {child.kind} process"] += 1
        return True

    def pause(self, child):
        async def wake():
            try:
                await asyncio.sleep(self.random.uniform(0, 0.3))
            finally:
                child.send(signal.SIGCONT)
                child.close()

        self.run.counts["worker pauses"] += child.send(signal.SIGSTOP)
        self.spawn(wake())

    async def pause_sidecar(self):
        self.run.counts["sidecar pauses"] += 1
        self.sidecar.process.send_signal(signal.SIGSTOP)
        await asyncio.sleep(self.random.uniform(0, 0.3))
        self.sidecar.process.send_signal(signal.SIGCONT)

    async def stop_reading(self):
        self.run.counts["spells of not reading"] += 1
        self.sidecar.pause_reading()
        await asyncio.sleep(self.random.uniform(0, 0.3))
        self.sidecar.resume_reading()

    async def end(self, ending):
        sidecar = self.sidecar
        sidecar.life["ending"] = ending
        if ending == "end of input":
            # Nobody can cancel from here on, and a drain waits for what hangs.
            for id in sidecar.waiting:
                if id in self.to_cancel:
                    sidecar.cancel(id)
            sidecar.input.close()
        else:
            sidecar.process.send_signal(signal.Signals[ending])
        sidecar.resume_reading()
        await asyncio.wait_for(sidecar.ended.wait(), PATIENCE)
        sidecar.life["status"] = await asyncio.to_thread(sidecar.process.wait, PATIENCE)
        sidecar.input.close()
        for cancelled in self.host_tools.values():
            cancelled.set()
