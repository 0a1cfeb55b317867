"""Numbers keep their digits through hooks and approvers."""

import copy
import io
import json
import pickle
import subprocess
from decimal import Decimal

import pytest
from pydantic import TypeAdapter

from sidecall import ApprovalPending, ConsoleApproval, Decision, DeferredApproval, tool

LONG = "1.123456789012345678"
SENT = f'{{"amounts": [{LONG}, 1.10, 2.5, 12345678901234567890.0, {10**30}]}}'
DIGITS = [LONG, "1.10", "2.5", "12345678901234567890.0", str(10**30)]


def send(amounts: list[Decimal], memo: str = ""):
    return [memo, *map(str, amounts)]


guarded = tool(send, confirm=True)


def edit(request):
    return Decision.approve(request.arguments | {"memo": "x"})


@pytest.mark.parametrize("copied", [dict, copy.deepcopy, lambda v: pickle.loads(pickle.dumps(v))])
def test_a_hooks_edit_leaves_the_other_numbers_alone(serve, copied):
    def before_tool(call):
        return copied(call.arguments) | {"memo": "x"}

    assert serve(send, hooks=[before_tool]).call("send", SENT) == ["x", *DIGITS]


def test_so_does_an_approvers(serve):
    assert serve(guarded, approval=edit).call("send", SENT) == ["x", *DIGITS]

    with pytest.raises(ApprovalPending):
        serve(guarded, approval=DeferredApproval()).call("send", SENT)
    later = serve(guarded)
    [request] = later.approvals()
    later.respond(request.id, edit(request))
    assert later.resume(request.id) == ["x", *DIGITS]


@pytest.mark.parametrize(
    "typed, got",
    [
        ('{"memo": "x"}', ["x", *DIGITS]),
        (f'{{"amounts": [{LONG}9, 3.0e0]}}', ["", f"{LONG}9", "3.0"]),
    ],
)
def test_the_console_shows_and_reads_every_digit(serve, monkeypatch, capsys, typed, got):
    monkeypatch.setattr("sys.stdin", io.StringIO(f"e\n{typed}\n"))
    assert serve(guarded, approval=ConsoleApproval()).call("send", SENT) == got
    assert LONG in capsys.readouterr().out


def test_what_users_code_sees(serve):
    seen = []
    executor = serve(guarded, approval=lambda request: seen.append(request.arguments) or True)
    executor.call("send", SENT)
    long, short, *_ = seen[0]["amounts"]
    assert type(short) is float and short == 1.1
    assert {str(long), repr(long), f"{long}", f"{long:.18f}", f"{long:>9}"} == {LONG}
    assert (f"{long:.2f}", f"{long:.3g}") == ("1.12", "1.12")
    nearest = float(LONG)
    assert (long, long + 0.5, hash(long)) == (nearest, nearest + 0.5, hash(nearest))
    assert json.dumps(long) == TypeAdapter(object).dump_json(long).decode() == repr(nearest)


def test_a_number_that_a_hook_changes_is_changed(serve):
    def before_tool(call):
        long, short, *_ = call.arguments["amounts"]
        return {"amounts": [float(long), short * 2, long, Decimal(LONG) * 2]}

    got = serve(send, hooks=[before_tool]).call("send", SENT)
    assert got == ["", "1.1234567890123457", "2.2", LONG, "2.246913578024691356"]


def test_a_decimal_is_a_number_for_any_type(serve):
    @tool(confirm=True, repair=False)
    def scale(by: float):
        return by

    executor = serve(scale, approval=lambda _: Decision.approve({"by": Decimal("2.50")}))
    assert executor.call("scale", {"by": 1}) == 2.5


def test_hooks_pass_exact_numbers_to_other_calls_and_into_results(serve, binary):
    def fail(amounts: list[Decimal]):
        raise ValueError

    def on_tool_error(call, error):
        long = call.arguments["amounts"][0]
        return [long, executor.call("send", {"amounts": [long]})]

    def after_tool(call, value):
        return call.arguments["amounts"][0] if call.tool == "after" else None

    executor = serve(send, fail, tool(send, name="after"), hooks=[on_tool_error, after_tool])
    assert executor.call("fail", SENT) == [float(LONG), ["", LONG]]
    assert executor.call("after", SENT) == float(LONG)
    ledger = subprocess.run([binary, "ledger", "export"], capture_output=True, check=True).stdout
    values = [json.loads(line, parse_float=str)["value"] for line in ledger.splitlines()]
    assert LONG in values and [LONG, ["", LONG]] in values
