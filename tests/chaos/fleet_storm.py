"""The host of one sidecar in a fleet. Its calls compete with the other hosts' for budgets and for
`once`, and it has other sidecars answer and resume its approvals."""

import asyncio
import random
import time

import processes
from checker import ASK_ABOVE
from fleet_checker import ONCE_TOOL, is_store_failure
from storm import Storm

# So many calls in a row draw on the same user or order. They are in flight together, on all
# sidecars, so each budget's last room and each first run is raced for.
CALLS_PER_USER, CALLS_PER_ORDER = 70, 50
# Refusals are quick, and a host that did not back off would use up its calls in one outage.
BACK_OFF = 0.1


class FleetStorm(Storm):
    IN_FLIGHT = 12

    def __init__(self, run):
        super().__init__(run)
        # Two faults of a kind take turns, or the end of one would end the other.
        self.pausing, self.stalling, self.losing = asyncio.Lock(), asyncio.Lock(), asyncio.Lock()

    async def begin(self, sidecar):
        self.proxy = self.run.proxies[sidecar.number]
        await super().begin(sidecar)

    async def blow(self, calls, kills):
        self.run.serving.append(self)
        await super().blow(calls, kills)
        self.run.serving.remove(self)

    async def settle(self):
        await super().settle()
        life = self.sidecar.life
        life["connections"] = processes.connections(self.sidecar.process.pid)
        # Once this call is on the record, so is all that an outage has held back before it.
        life["settled"] = time.monotonic()
        await self.probe("async")

    async def quick_call(self, provider):
        while (answer := await super().quick_call(provider)) and is_store_failure(answer):
            await asyncio.sleep(BACK_OFF)
        return answer

    def choose_call(self):
        number = self.run.count_call(self)
        if self.random.random() < 0.08:
            return self.equal_call(number), None
        params, cut = super().choose_call()
        if "amount" in params["arguments"]:
            params["context"] = context = {}
            if self.random.random() < 0.4:
                context["userId"] = f"u{number // CALLS_PER_USER}"
            if self.random.random() < 0.08:
                context["team"] = "t"
        return params, cut

    def equal_call(self, number):
        """Some come late, to meet an earlier call that is over or whose sidecar is."""
        delay = self.random.choice([0, 0, self.random.randrange(10 * CALLS_PER_ORDER)])
        order = f"o{max(0, number - delay) // CALLS_PER_ORDER}"
        alike = random.Random(order)
        plan = alike.choice(["quick", "slow", "fail", "hang"])
        return {
            "name": ONCE_TOOL,
            "arguments": {
                "order": order,
                "amount": alike.choice([1, 1, ASK_ABOVE + 1]),
                "plan": plan,
            },
            "callId": f"k{next(self.run.keys)}",
            "context": {"threadId": "orders"},
            "approval": self.random.choices(["wait", "external", "defer", "deny"], [3, 3, 3, 1])[0],
            "timeout": 0.2 if plan == "hang" else 2,
        }

    async def execute(self, id, call, cancelled):
        if call["tool"] == ONCE_TOOL:
            # Equal calls cannot differ by a key among their arguments.
            call["arguments"]["key"] = call["callId"]
        await super().execute(id, call, cancelled)

    async def ask_and_cancel(self, method, params, key, after):
        answer = await super().ask_and_cancel(method, params, key, after)
        if answer and is_store_failure(answer):
            await asyncio.sleep(BACK_OFF)
        return answer

    def choose_resumer(self):
        return self.random.choice(self.run.serving or [self])

    def choose_approver(self):
        return self.choose_resumer().sidecar

    async def pause_sidecar(self):
        async with self.pausing:
            await super().pause_sidecar()
