"""What the host bounds: nested calls, queued progress, and the threads of validators."""

import asyncio
import os
import threading
import time
from typing import Annotated

import pytest
from pydantic import AfterValidator

from sidecall import (
    AutoApprove,
    Executor,
    LimitExceededError,
    SidecallError,
    ToolCancelledError,
    ToolContext,
    ToolTimeoutError,
    tool,
)
from sidecall._wire.progress import ProgressQueue
from wire import PATIENCE, wait_until


def echo(value=None):
    return value


def loop_threads():
    return sum(each.name == "sidecall-loop" for each in threading.enumerate())


def first_cause(error):
    return first_cause(error.__cause__) if error.__cause__ else error


@pytest.mark.parametrize("place", ["before_tool", "after_tool", "approval"])
@pytest.mark.parametrize("executors", [1, 2])
def test_recursion_is_refused_and_leaves_nothing_open(serve, write, place, executors):
    levels, errors = [], []

    def recurse(*_):
        levels.append(None)
        assert len(levels) < 30
        try:
            ring[len(levels) % executors].call("echo")
        except SidecallError as error:
            errors.append(error)
            raise

    recurse.__name__ = place
    config = write("sidecall.toml", "[limits]\ncall_depth = 12")
    options = {"approval": recurse} if place == "approval" else {"hooks": [recurse]}
    guarded = tool(echo, confirm=place == "approval")
    ring = [serve(guarded, config=config, **options) for _ in range(executors)]
    for each in ring:
        each.start()
    descriptors = len(os.listdir("/dev/fd"))
    with pytest.raises(SidecallError) as refusal:
        ring[0].call("echo")
    assert str(errors[0]).rstrip(".") in str(refusal.value)
    assert isinstance(errors[0], LimitExceededError)
    assert 12 * executors <= len(levels) <= 13 * executors
    wait_until(lambda: loop_threads() <= 4 and len(os.listdir("/dev/fd")) <= descriptors + 3 * 4)


def test_so_is_recursion_through_new_executors(binary):
    def deeper():
        with Executor([deeper], state=":memory:") as executor:
            return executor.call("deeper")

    with pytest.raises(SidecallError) as refusal:
        deeper()
    assert first_cause(refusal.value).limit == "call_depth"


async def test_a_chain_of_tasks_that_outlive_their_tools_is_no_nesting(serve):
    done, tasks = asyncio.Event(), []

    async def after(task, n):
        await task
        await executor.acall("step", {"n": n})

    async def step(n: int):
        if n == 80:
            return done.set()
        tasks.append(asyncio.create_task(after(tasks[-1], n + 1)))

    executor = serve(step)
    tasks.append(asyncio.create_task(executor.acall("step", {"n": 0})))
    await asyncio.wait_for(done.wait(), PATIENCE)
    await asyncio.gather(*tasks)


def test_a_hooks_call_has_its_callers_scope_and_needs_no_slot_of_its_parent(serve):
    seen = []

    @tool(max_concurrency=1)
    def whose(ctx: ToolContext):
        return dict(ctx.context)

    def before_tool(call, _=None):
        if "agent" in call.context:
            seen.append(executor.call("whose"))

    def after_tool(call, value):
        before_tool(call)

    executor = serve(whose, hooks=[before_tool, after_tool])
    with executor.scope(user_id="ana"):
        executor.call("whose", context={"agent": "clerk"})
    assert seen == [{"userId": "ana"}] * 2


@pytest.mark.parametrize("ending", [ToolTimeoutError, ToolCancelledError])
@pytest.mark.parametrize("caller", ["sync", "async"])
async def test_a_stopped_call_does_not_wait_behind_its_progress(serve, ending, caller):
    sent, heard = threading.Event(), []

    def chatty(ctx: ToolContext):
        for line in range(5000):
            ctx.progress(line)
        sent.set()
        wait_until(lambda: ctx.cancelled)

    def show(line):
        if not heard and ending is ToolCancelledError:
            sent.wait(PATIENCE)
            scope.__exit__(None, None, None)
        heard.append(line)
        time.sleep(0.005)

    executor = serve(chatty)
    options = {"on_progress": show, "timeout": 0.3 if ending is ToolTimeoutError else None}
    scope = executor.scope()
    with scope, pytest.raises(ending):
        if caller == "sync":
            executor.call("chatty", **options)
        else:
            await executor.acall("chatty", **options)
    assert heard == list(range(len(heard))) and len(heard) < 2500


def test_a_slow_listener_hears_all_of_a_call_that_succeeds(serve):
    def chatty(ctx: ToolContext):
        for line in range(30):
            ctx.progress(line)

    heard = []
    serve(chatty).call("chatty", on_progress=lambda line: heard.append(line) or time.sleep(0.01))
    assert heard == list(range(30))


@pytest.mark.parametrize("size, kept", [(1, 10_000), (1 << 20, 32), (1 << 30, 1)])
def test_queued_progress_is_bounded_and_keeps_the_newest(size, kept):
    queue, reports = ProgressQueue(), []
    for report in range(20_000):
        queue.add(report, size)
    while queue:
        reports += queue.take()
    assert reports == list(range(20_000 - kept, 20_000))


@pytest.mark.parametrize("is_async", [True, False])
async def test_a_burst_of_validations_shares_threads(serve, is_async):
    threads = set()

    def note(value):
        threads.add(threading.current_thread())
        return value

    def pay(amount: Annotated[int, AfterValidator(note)]):
        return amount

    async def pay_async(amount: Annotated[int, AfterValidator(note)]):
        return amount

    async def approve(request):  # a sync tool that ran would take a thread of its own
        return is_async

    before = threading.active_count()
    guarded = tool(pay_async if is_async else pay, name="pay", confirm=True)
    executor = serve(guarded, approval=approve, state=":memory:")
    amounts = list(range(300))
    calls = (executor.acall("pay", {"amount": n}) for n in amounts)
    outcomes = await asyncio.gather(*calls, return_exceptions=True)
    if is_async:
        assert outcomes == amounts
    else:
        assert {error.kind for error in outcomes} == {"denied"}
    assert 0 < len(threads) < 40 and threading.active_count() < before + 40


async def test_validators_that_block_hold_up_no_other_for_good(serve):
    last_has_come = threading.Event()

    def wait_for_the_last(value):
        if value == 32:
            last_has_come.set()
        assert last_has_come.wait(PATIENCE)
        return value

    @tool(confirm=True)
    def pay(amount: Annotated[int, AfterValidator(wait_for_the_last)]):
        return amount

    executor = serve(pay, approval=AutoApprove())
    executor.start()
    amounts = list(range(33))
    assert await asyncio.gather(*(executor.acall("pay", {"amount": n}) for n in amounts)) == amounts
