"""`once`, `collect` and `decisions()`, with the tools that Python people write."""

import asyncio
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from uuid import UUID, uuid4

import pytest
from pydantic import BaseModel, Field

from client_support import sidecar_pid, time_out
from sidecall import (
    ApprovalPending,
    Decision,
    DeferredApproval,
    Executor,
    ToolContext,
    ToolDeniedError,
    UnknownApprovalError,
    tool,
)

pytestmark = pytest.mark.usefixtures("binary")


class Payment(BaseModel):
    amount: Decimal
    id: UUID = Field(default_factory=uuid4)


@tool(once=60)
def pay(payment: Payment, ctx: ToolContext) -> str:
    return ctx.idempotency_key


@tool(once=60)
def tip(amount: Decimal, ctx: ToolContext) -> str:
    return ctx.idempotency_key


@tool(confirm=True)
def refund(amount: int, ctx: ToolContext) -> str:
    return ctx.idempotency_key


def defer(executor, amount):
    with pytest.raises(ApprovalPending) as pending:
        executor.call("refund", {"amount": amount})
    return pending.value


@pytest.fixture
def executor():
    with Executor([refund], approval=DeferredApproval()) as executor:
        yield executor


@pytest.mark.parametrize("isolate", [False, True])
def test_neither_a_fresh_default_nor_another_spelling_makes_a_call_new(isolate):
    with Executor([pay, tip], isolate=isolate) as executor:
        keys = [executor.call("pay", {"payment": {"amount": each}}) for each in (5, 5, 6)]
        assert keys[0] == keys[1] != keys[2]
        assert len({executor.call("tip", {"amount": each}) for each in (5, "5.00", 5.0)}) == 1


def test_a_model_that_tries_again_after_a_timeout_gets_the_first_result():
    may_end, runs = threading.Event(), []

    @tool(once=60)
    def slow() -> str:
        runs.append(1)
        may_end.wait()
        return "paid"

    with Executor([slow]) as executor:
        time_out(executor, "slow", saying="It could not be stopped")
        with pytest.raises(ToolDeniedError, match="may have run"):
            executor.call("slow", timeout=0.05)
        may_end.set()
        assert (executor.call("slow"), runs) == ("paid", [1])


def test_a_resumed_call_has_the_key_of_its_first_day_and_can_be_collected(executor):
    pending = defer(executor, 5)
    executor.respond(pending.approval_id, True)
    again = defer(executor, 5)
    assert (pending.approved, again.approved) == (False, True) and "is approved" in str(again)
    with Executor([refund]) as tomorrow:
        assert tomorrow.resume(pending.approval_id) == pending.invocation_id
    with pytest.raises(UnknownApprovalError):
        executor.resume(pending.approval_id)
    assert executor.resume(pending.approval_id, collect=True) == pending.invocation_id


def test_decisions_go_on_after_the_sidecars_death_and_end_with_the_executor(executor):
    first, second = (defer(executor, amount).approval_id for amount in (1, 2))
    executor.respond(first, Decision.deny("late"), by="ada")
    with Executor() as listener, ThreadPoolExecutor() as threads:
        decisions = listener.decisions()
        denied = next(decisions)
        assert (denied.approval_id, denied.approved, denied.reason) == (first, False, "late")

        waiting = threads.submit(next, decisions)
        os.kill(sidecar_pid(listener), signal.SIGKILL)
        executor.respond(second, Decision.approve({"amount": 7}))
        approved = waiting.result()
        assert (approved.outcome, approved.arguments) == ("approved", {"amount": 7})

        rest = threads.submit(list, decisions)
        listener.close()
        assert rest.result() == []


def test_a_decision_is_heard_when_the_loop_comes_back_for_more(executor):
    ids = [defer(executor, amount).approval_id for amount in range(3)]
    for id in ids:
        executor.respond(id, False)
    decisions = executor.decisions()
    assert [next(decisions).approval_id for _ in range(2)] == ids[:2]
    assert next(executor.decisions()).approval_id == ids[1]


async def test_a_wait_for_a_decision_can_be_cancelled_and_loses_none(executor):
    id, decisions = defer(executor, 1).approval_id, executor.decisions()
    waiting = asyncio.ensure_future(anext(decisions))
    await executor._arequest("approval/list")
    waiting.cancel()
    await asyncio.wait([waiting])
    executor.respond(id, True)
    async for decided in decisions:
        assert decided.request.arguments == {"amount": 1}
        break
