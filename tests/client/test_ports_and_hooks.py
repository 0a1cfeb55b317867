"""Approval through every port, deferred calls across processes, and hooks."""

import asyncio
import io
import json
import os
import pty
import signal
import subprocess
import sys
import threading
from dataclasses import replace
from typing import Annotated

import pytest
from pydantic import AfterValidator

from client_support import start_script
from sidecall import (
    ApprovalExpiredError,
    ApprovalPending,
    AutoApprove,
    AutoDeny,
    CallbackApproval,
    ConsoleApproval,
    Decision,
    DeferredApproval,
    Executor,
    ExternalApproval,
    InvalidArgumentsError,
    SidecallError,
    ToolCancelledError,
    ToolContext,
    ToolDeniedError,
    ToolFailedError,
    UnknownApprovalError,
    tool,
)
from wire import growing_timeouts, wait_until

ORDER = {"order": "A1", "amount": 50}


def known(order):
    if order == "missing":
        raise ValueError("there is no such order")
    return order


@pytest.fixture
def paid():
    return []


@pytest.fixture
def refund(paid):
    @tool(confirm=True)
    def refund(order: Annotated[str, AfterValidator(known)], amount: int):
        paid.append(amount)
        return amount

    return refund


def raises(*_):
    raise RuntimeError("the pager is down")


async def async_yes(request):
    return True


class OwnPort:
    def request(self, request):
        return Decision.approve(request.arguments | {"amount": 5})


@pytest.mark.parametrize(
    "port, amount",
    [
        (AutoApprove(), 50),
        (CallbackApproval(lambda request: True), 50),
        (CallbackApproval(async_yes), 50),
        (CallbackApproval(lambda request: async_yes(request)), 50),
        (OwnPort(), 5),
        (async_yes, 50),
        (OwnPort().request, 5),
    ],
)
async def test_a_yes_runs_the_call(serve, refund, paid, port, amount):
    executor = serve(refund, approval=port)
    assert executor.call("refund", ORDER) == await executor.acall("refund", ORDER) == amount
    assert paid == [amount, amount]


@pytest.mark.parametrize(
    "port, reason",
    [
        (None, r"Executor\(approval="),
        (AutoDeny(), "not allowed"),
        (CallbackApproval(lambda request: False), "refund"),
        (CallbackApproval(lambda request: Decision.deny("too much")), "too much"),
        (CallbackApproval(lambda request: "no"), "bool or a Decision"),
        (CallbackApproval(lambda request: None), "bool or a Decision"),
        (CallbackApproval(raises), "the pager is down"),
        (CallbackApproval(lambda request: sys.exit()), "sys.exit"),
        (CallbackApproval(lambda request: Decision.approve({"amount": "all"})), "edit was refused"),
        (CallbackApproval(lambda request: Decision.approve({"amount": object()})), "type object"),
        (
            CallbackApproval(lambda r: Decision.approve(ORDER | {"order": "missing"})),
            "no such order",
        ),
        (DeferredApproval(on_request=raises), "the pager is down"),
    ],
)
def test_anything_but_a_yes_denies(serve, refund, paid, port, reason):
    executor = serve(refund, approval=port)
    with pytest.raises(ToolDeniedError, match=reason):
        executor.call("refund", ORDER)
    assert paid == executor.approvals() == []


@pytest.mark.parametrize("mistake", [ConsoleApproval, "console", True])
def test_what_is_no_port_is_refused(mistake):
    with pytest.raises(TypeError, match="not an approval port"):
        Executor(approval=mistake)


async def test_a_sync_port_sees_the_request_off_the_loop(serve, refund, write):
    seen = []

    def decide(request):
        seen.append((request, threading.current_thread()))
        return True

    rule = '[[rule]]\ntool = "refund"\nwhen = "args.amount > 9"\naction = "ask"\nreason = "Large."'
    executor = serve(refund, approval=CallbackApproval(decide), config=write("s.toml", rule))
    with executor.scope(user_id="ana"):
        await executor.acall("refund", ORDER, call_id="c1")
    with pytest.raises(InvalidArgumentsError, match="no such order"):
        await executor.acall("refund", ORDER | {"order": "missing"})
    [(request, thread)] = seen
    assert (request.tool, request.arguments, request.reason) == ("refund", ORDER, "Large.")
    assert (request.call_id, request.context["userId"]) == ("c1", "ana")
    assert request.expires_at.tzinfo is not None
    assert thread is not threading.main_thread()


def test_an_edit_keeps_secret_and_fixed_arguments(serve):
    @tool(confirm=True, secret=["card"], fixed={"shop": "Faro"})
    def pay(card: str, shop: str, amount: int):
        return [card == "4111-1111", shop, amount]

    executor = serve(pay, approval=OwnPort())
    assert executor.call("pay", {"card": "4111-1111", "amount": 50}) == [True, "Faro", 5]


async def test_leaving_a_scope_withdraws_its_question(serve, refund, paid):
    asked, withdrawn = asyncio.Event(), asyncio.Event()

    async def dither(request):
        asked.set()
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            withdrawn.set()
        return True

    executor = serve(refund, approval=CallbackApproval(dither))
    with executor.scope():
        call = asyncio.create_task(executor.acall("refund", ORDER))
        await asked.wait()
    with pytest.raises(ToolCancelledError):
        await call
    await withdrawn.wait()
    assert paid == executor.approvals() == []


def test_a_request_that_nobody_answers_expires(serve, refund, write):
    config = write("sidecall.toml", "approval_timeout = 0.1")
    with pytest.raises(ApprovalExpiredError):
        serve(refund, approval=ExternalApproval(), config=config).call("refund", ORDER)


async def test_external_approval_waits_for_the_command_line(serve, refund, binary):
    executor = serve(refund, approval=ExternalApproval())
    call = asyncio.create_task(executor.acall("refund", ORDER))
    [request] = await asyncio.to_thread(wait_until, executor.approvals)
    approve = [binary, "approvals", "approve", request.id]
    await asyncio.to_thread(subprocess.run, approve, check=True)
    assert await call == 50


@pytest.mark.parametrize(
    "typed, amounts",
    [
        ("y\n", [50]),
        ("what?\nYes\n", [50]),
        ("n too much\n", []),
        ("\n", []),
        ("", []),
        ('e\n{oops\ne\n{"amount": "all"}\ne\n{"amount": 5}\n', [5]),
    ],
)
def test_the_console(serve, refund, paid, monkeypatch, capsys, typed, amounts):
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    try:
        serve(refund, approval=ConsoleApproval()).call("refund", ORDER | {"order": "\x1b[2J\u202e"})
    except ToolDeniedError:
        assert amounts == []
    assert paid == amounts
    assert r'"\u001b[2J\u202e"' in capsys.readouterr().out


async def test_the_console_prints_the_requests_text_or_else_ascii(serve, refund, monkeypatch):
    requests = []
    executor = serve(refund, approval=lambda request: requests.append(request) or True)
    await executor.acall("refund", ORDER | {"order": "é\u202e"})

    async def printed(request, encoding):
        monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
        monkeypatch.setattr("sys.stdout", screen := io.TextIOWrapper(io.BytesIO(), encoding))
        assert await ConsoleApproval().request(request)
        screen.seek(0)
        return screen.read()

    assert requests[0].text in await printed(requests[0], "utf-8")
    assert r'"\xe9\u202e"' in await printed(requests[0], "ascii")
    assert r'order = "\xe9\u202e"' in await printed(replace(requests[0], text=None), "utf-8")


def test_the_console_ignores_what_was_typed_before_it_asked(serve, refund, monkeypatch):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"y\n")

    class Screen(io.StringIO):
        def write(self, text):
            if "[y]es" in text:
                os.write(keyboard, b"n typed in time\n")

    with open(terminal) as stdin, monkeypatch.context() as patch:
        patch.setattr("sys.stdin", stdin)
        patch.setattr("sys.stdout", Screen())
        with pytest.raises(ToolDeniedError, match="typed in time"):
            serve(refund, approval=ConsoleApproval()).call("refund", ORDER)
    os.close(keyboard)


def test_the_console_reads_a_pipe_and_lets_go_of_it(binary, tmp_path):
    (tmp_path / "brief.toml").write_text("approval_timeout = 0.2")
    code = """
        from sidecall import *
        @tool(confirm=True)
        def wipe(): return "wiped"
        print(input(), Executor([wipe], approval=ConsoleApproval()).call("wipe"))
        try:
            Executor([wipe], approval=ConsoleApproval(), config="brief.toml").call("wipe")
        except ApprovalExpiredError:
            print("expired")
    """
    with start_script(tmp_path, code) as host:
        print("first\ny", file=host.stdin, flush=True)
        out = host.stdout.read()
        assert (host.wait(), host.stderr.read()) == (0, "")
    assert "first wiped" in out and "expired" in out


async def test_a_deferred_call_outlives_its_scope_and_runs_once(serve):
    @tool(confirm=True)
    async def refund(order: str, amount: int, ctx: ToolContext):
        return [amount, ctx.context["userId"], await executor.acall(whose)]

    def whose(ctx: ToolContext):
        return ctx.context["userId"]

    told = []
    executor = serve(refund, approval=DeferredApproval(on_request=told.append))
    with executor.scope(user_id="ana"), pytest.raises(ApprovalPending) as pending:
        await executor.acall("refund", ORDER)
    approval_id = pending.value.approval_id
    assert [each.id for each in told] == [each.id for each in executor.approvals()] == [approval_id]
    with pytest.raises(ApprovalPending):
        executor.resume(approval_id)
    with pytest.raises(InvalidArgumentsError):
        executor.respond(approval_id, Decision.approve({"amount": "all"}))
    executor.respond(approval_id, Decision.approve(ORDER | {"amount": 5}), by="rui")
    assert [each.state for each in executor.approvals(include_approved=True)] == ["approved"]
    with executor.scope(user_id="rui"):
        assert await executor.aresume(approval_id) == [5, "ana", "ana"]
    with pytest.raises(UnknownApprovalError) as unknown:
        executor.resume(approval_id)
    assert unknown.value.why == "used"
    assert "rui" in json.dumps(executor.ledger(tool="refund"))


def test_a_deferred_refund_survives_kill_9_and_two_resumers(binary, tmp_path):
    code = """
        import sys
        from sidecall import *
        @tool(confirm=True)
        def refund(amount: int):
            with open("refunds", "a") as refunds:
                print(amount, file=refunds)
        with Executor([refund], approval=DeferredApproval()) as executor:
            print(executor._engine._session.connection.process.pid)
            try:
                if sys.argv[1:]:
                    executor.resume(input())
                else:
                    executor.call("refund", {"amount": 50})
                print("ran")
            except ApprovalPending as pending:
                print(pending.approval_id)
                input()
            except UnknownApprovalError as error:
                print(error.why)
    """
    with start_script(tmp_path, code) as host:
        sidecar, approval_id = int(host.stdout.readline()), host.stdout.readline().strip()
        os.kill(sidecar, signal.SIGKILL)
        host.kill()
    edit = ["--arguments", '{"amount": 5}']
    subprocess.run([binary, "approvals", "approve", approval_id, *edit], check=True)
    resumers = [start_script(tmp_path, code, "resume") for _ in range(2)]
    for each in resumers:
        each.stdout.readline()
    for each in resumers:
        print(approval_id, file=each.stdin, flush=True)
    assert sorted(each.communicate()[0] for each in resumers) == ["ran\n", "used\n"]
    assert (tmp_path / "refunds").read_text() == "5\n"


def hook(**methods):
    return type("Hook", (), {name: staticmethod(method) for name, method in methods.items()})()


def double(n: int):
    if n < 0:
        raise ValueError("negative")
    return n * 2


async def async_rewrite(call):
    return {"n": call.arguments["n"] + 1}


def after_tool(call, value):
    return -value


@pytest.mark.parametrize(
    "hooks, n, value",
    [
        (hook(before_tool=async_rewrite), 1, 4),
        ([after_tool, hook(before_tool=async_rewrite)], 1, -4),
        ([hook(on_tool_error=lambda c, error: error), hook(on_tool_error=lambda c, e: 0)], -1, 0),
        ([hook(before_tool=lambda call: None, after_tool=lambda call, value: None)], 1, 2),
        ([hook(before_tool=async_rewrite)] * 2, 1, 6),
        ([hook(before_tool=lambda call: call.arguments.update(n=5))], 1, 10),
        ([hook(before_tool=lambda call: call.answer(None))], -1, None),
        (
            [hook(after_tool=lambda call, value: [call.tool, value])] * 2,
            1,
            ["double", ["double", 2]],
        ),
        (
            [hook(on_tool_error=lambda call, error: [error.kind, str(error.__cause__)])],
            -1,
            ["tool_failed", "negative"],
        ),
    ],
)
async def test_hooks_rewrite_and_answer(serve, hooks, n, value):
    executor = serve(double, hooks=hooks)
    assert executor.call("double", {"n": n}) == await executor.acall("double", {"n": n}) == value


@pytest.mark.parametrize(
    "before, error, message",
    [
        (lambda call: Decision.deny("not today"), ToolDeniedError, "not today"),
        (lambda call: False, ToolDeniedError, "hook"),
        (lambda call: "deny", ToolDeniedError, "returned a str"),
        (raises, ToolDeniedError, "the pager is down"),
        (lambda call: next(iter([])), ToolDeniedError, "StopIteration"),
        (lambda call: ORDER | {"amount": "all"}, InvalidArgumentsError, "amount"),
    ],
)
def test_a_hook_that_refuses_or_fails_stops_the_call(serve, refund, paid, before, error, message):
    with pytest.raises(error, match=message):
        serve(refund, approval=AutoApprove(), hooks=[hook(before_tool=before)]).call(
            "refund", ORDER
        )
    assert paid == []


def test_a_failing_after_hook_withholds_the_result(serve):
    executor = serve(double, hooks=[hook(after_tool=raises, on_tool_error=lambda *_: None)])
    with pytest.raises(SidecallError, match="the pager is down") as failure:
        executor.call("double", {"n": 1})
    assert failure.value.ran == "yes"
    with pytest.raises(ToolFailedError, match="negative"):
        executor.call("double", {"n": -1})


async def test_a_hook_that_hangs_denies_and_is_cancelled(serve, write):
    started, cancelled = asyncio.Event(), asyncio.Event()

    async def hang(call):
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    for seconds in growing_timeouts():
        config = write("sidecall.toml", f"hook_timeout = {seconds}")
        executor = serve(double, hooks=[hook(before_tool=hang)], config=config)
        with pytest.raises(ToolDeniedError, match="hook"):
            await executor.acall("double", {"n": 1})
        if started.is_set():
            break
    await cancelled.wait()


async def test_an_edit_from_the_callers_own_loop_passes_the_hooks(serve, refund):
    seen = []
    watch = hook(before_tool=lambda call: seen.append(call.arguments["amount"]))
    executor = serve(refund, approval=ExternalApproval(), hooks=[watch])
    call = asyncio.create_task(executor.acall("refund", ORDER))
    [request] = await asyncio.to_thread(wait_until, executor.approvals)
    executor.respond(request.id, Decision.approve(ORDER | {"amount": 5}))  # blocks this loop
    assert await call == 5
    assert seen == [50, 5]


@pytest.mark.parametrize(
    "hooks, message",
    [
        ([hook(before_call=raises)], "not a hook"),
        ([raises], "a function with one of those names"),
        ({"before_tool": raises}, "not a hook"),
        ([hook(after_tool=lambda value: value)], r"cannot be called as after_tool\(call, value\)"),
        ([hook(before_tool=True)], "cannot be called as before_tool"),
    ],
)
def test_a_mistaken_hook_is_refused_at_once(hooks, message):
    with pytest.raises(TypeError, match=message):
        Executor(hooks=hooks)


def test_a_misspelt_method_beside_a_good_one_draws_a_warning(caplog):
    Executor(hooks=[hook(before_call=raises, after_tool=after_tool)])
    assert caplog.messages == [
        "A hook's 'before_call' is never called. Did you mean 'before_tool'?"
    ]
