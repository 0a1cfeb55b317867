"""What comes between the sidecars of a fleet and their database, and the record of when it did."""

import asyncio
import contextlib
import itertools
import signal
import time

from effects import TICK

# How long a sidecar waits for a database that does not answer.
STORE_PATIENCE = 5


class Outages:
    """Each is a `{"life", "from", "until"}` in the history. A `life` of None is every sidecar."""

    def __init__(self, run, server):
        self.run, self.server, self.random = run, server, run.random
        self.record = run.history["outages"] = []
        self.tasks, self.restarting = [], asyncio.Lock()
        # In turn, so that a short run meets each, and the long ones first so that it ends soon.
        self.kinds = itertools.cycle(
            [
                *(self.long_stall, self.pause_past_lease, self.lost_answer, self.cut),
                *(self.immediate_restart, self.short_stall, self.lost_answer, self.fast_restart),
                *(self.cut, self.lost_answer, self.pause_past_lease, self.short_stall),
                *(self.lost_answer, self.cut, self.lost_answer, self.short_stall),
            ]
        )

    def begin_next(self, storm):
        self.tasks.append(asyncio.ensure_future(next(self.kinds)(storm)))

    async def finish(self):
        await asyncio.gather(*self.tasks)

    @contextlib.contextmanager
    def recorded(self, life):
        began = time.monotonic()
        yield
        self.record.append({"life": life, "from": began, "until": time.monotonic()})

    async def fast_restart(self, _):
        await self.restart("fast")

    async def immediate_restart(self, _):
        await self.restart("immediate")

    async def restart(self, mode):
        self.run.counts[f"{mode} restarts of the database"] += 1
        # Now and then it stays away until every lease has ended and every wait has been given up.
        is_long = self.run.counts[f"{mode} restarts of the database"] % 4 == 0
        async with self.restarting:
            with self.recorded(None):
                await asyncio.to_thread(self.server.stop, mode)
                await asyncio.sleep(STORE_PATIENCE + 1 if is_long else self.random.uniform(0, 0.3))
                await asyncio.to_thread(self.server.start)

    async def cut(self, storm):
        self.run.counts["cuts"] += 1
        with self.recorded(storm.sidecar.number):
            storm.proxy.refuse(True)
            storm.proxy.cut()
            await storm.dawdle(1)
            storm.proxy.refuse(False)

    async def lost_answer(self, storm):
        with self.recorded(storm.sidecar.number):
            async with storm.losing:
                lost = storm.proxy.lose_next_answer(containing=b"sidecall.commit")
                while not lost.is_set() and not storm.sidecar.ended.is_set():
                    await asyncio.sleep(TICK)
        if lost.is_set():
            self.run.counts["lost answers to commits"] += 1

    async def short_stall(self, storm):
        """What was held back arrives late, or never."""
        self.run.counts["short stalls"] += 1
        await self.stall(storm, self.random.uniform(0, 1), self.random.random() < 0.5)

    async def long_stall(self, storm):
        """A commit that the sidecar has given up on reaches the database after all."""
        self.run.counts["stalls past a sidecar's patience"] += 1
        await self.stall(storm, STORE_PATIENCE + self.random.uniform(0.5, 1.5), False)

    async def stall(self, storm, seconds, ends_in_a_cut):
        with self.recorded(storm.sidecar.number):
            async with storm.stalling:
                storm.proxy.stall()
                await asyncio.sleep(seconds)
                if ends_in_a_cut:
                    storm.proxy.cut()
                storm.proxy.resume()

    async def pause_past_lease(self, storm):
        self.run.counts["pauses past the lease"] += 1
        with self.recorded(storm.sidecar.number):
            async with storm.pausing:
                storm.sidecar.process.send_signal(signal.SIGSTOP)
                await asyncio.sleep(self.run.options.lease + self.random.uniform(0.3, 1.5))
                storm.sidecar.process.send_signal(signal.SIGCONT)
