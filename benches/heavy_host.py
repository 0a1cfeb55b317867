"""A host of the heavy tool, run afresh for each round. It prints its samples as JSON.

A fork server's workers import the main module again, so this one imports little at its top.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure import expect

#: Takes a row, the seconds to wait and a timeout. Gives None if the call timed out.
Call = Callable[[int, float, float], float | None]

BURST = 8
PATIENCE = 60


@contextlib.contextmanager
def with_sidecall() -> Iterator[Call]:
    from heavy_tool import look_up
    from sidecall import Executor, ToolTimeoutError

    def call(row: int, seconds: float, timeout: float) -> float | None:
        with contextlib.suppress(ToolTimeoutError):
            return float(executor.call(look_up, {"row": row, "seconds": seconds}, timeout=timeout))
        return None

    with Executor([look_up], isolate=True) as executor:
        yield call


@contextlib.contextmanager
def with_pebble() -> Iterator[Call]:
    import concurrent.futures
    import multiprocessing

    from pebble import ProcessPool

    from heavy_tool import look_up

    def call(row: int, seconds: float, timeout: float) -> float | None:
        with contextlib.suppress(concurrent.futures.TimeoutError):
            return float(pool.schedule(look_up, [row, seconds], timeout=timeout).result())
        return None

    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["heavy_tool", "pebble"])
    with ProcessPool(BURST, context=context) as pool:
        yield call


def burst(call: Call) -> dict[str, list[float]]:
    with ThreadPoolExecutor(BURST) as threads:
        began = time.perf_counter()
        values = list(threads.map(lambda row: call(row, 0.3, PATIENCE), range(BURST)))
        elapsed = time.perf_counter() - began
    expect(values, [row * 10.0 for row in range(BURST)])
    time.sleep(1)  # for a spare that is still starting
    return {"burst": [elapsed * 1e3], "memory": [sum(map(megabytes, descendants(os.getpid())))]}


def timeouts(call: Call) -> dict[str, list[float]]:
    def after(count: int) -> float:
        time.sleep(0.2)
        for _ in range(count):
            expect(call(0, PATIENCE, 0.1), None)
        began = time.perf_counter()
        expect(call(7, 0, PATIENCE), 70.0)
        return (time.perf_counter() - began) * 1e3

    return {"one": [after(1) for _ in range(10)], "five": [after(5) for _ in range(5)]}


def descendants(pid: int) -> Iterator[int]:
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in map(int, children.read_text().split()):
            yield child
            yield from descendants(child)


def megabytes(pid: int) -> float:
    """Its proportional set size, in which processes split the pages that they share."""
    found = re.search(r"^Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.MULTILINE)
    return int(found[1]) * 1024 / 1e6 if found else 0


def main() -> None:
    contender = {"sidecall": with_sidecall, "pebble": with_pebble}[sys.argv[1]]
    with contender() as call:
        expect(call(1, 0, PATIENCE), 10.0)
        time.sleep(1)  # for the other workers, or the spare, to start
        print(json.dumps({"burst": burst, "timeouts": timeouts}[sys.argv[2]](call)))


if __name__ == "__main__":
    main()
