"""Budgets, and rules that remember, on both stores."""

import json
import time
from decimal import Decimal

import pytest

from docs_examples import block, blocks, promised, run_shell, write_files
from sidecall import ToolDeniedError
from store_kit import REFUND, defer, printed, run
from wire import files_holding, growing_timeouts, kind, wait_until, write

pytestmark = pytest.mark.usefixtures("each_store")

DAILY = """
[[budget]]
tool = "refund"
amount = "args.amount"
per = "context.userId"
window = 86400
max = 500
"""
U1 = {"context": {"userId": "u1"}}


@pytest.fixture
def shop(sidecar):
    def start(config=DAILY, **options):
        host = sidecar(config)
        host.register("refund", REFUND, digest="1", **options)
        return host

    return start


def of(amount, order="A"):
    return {"order": order, "amount": amount}


def used():
    return {each["per"]: each["used"] for each in printed("ledger", "budgets")["budgets"]}


def message(response):
    assert kind(response) == "denied", response
    return response["error"]["message"]


def test_parallel_calls_from_four_sidecars_pay_out_just_the_budget(shop):
    hosts = [shop() for _ in range(4)]
    calls = [(host, host.start("refund", of(100), **U1)) for host in hosts * 2]
    outcomes = sorted(kind(host.response(id)) for host, id in calls)
    assert outcomes == ["denied"] * 3 + ["ok"] * 5
    assert sum(len(host.ran) for host in hosts) == 5
    hosts[0].value("refund", of(0.1), context={"userId": "u2"})
    assert used() == {"u1": 500, "u2": 0.1}
    assert hosts[0].ledger(outcome="denied")[0]["ruling"]["rule"] == "refund"


def test_what_cannot_be_counted_is_denied_and_a_refusal_says_what_is_left(shop):
    host = shop()
    assert "the amount is negative" in message(host.call("refund", of(-1), **U1))
    assert "too large" in message(host.call("refund", of(10**400), **U1))
    assert "context.userId is missing" in message(host.call("refund", of(1)))
    assert "No more will free up" in message(host.call("refund", of(501), **U1))
    host.value("refund", of(499.99), **U1)
    told = message(host.call("refund", of(0.02), **U1))
    assert "has 0.01 of 500 left, and this call needs 0.02. Enough frees up in 24 h" in told
    assert "never enough" in message(host.call("refund", of(501), **U1))
    host.value("refund", of(0.01), **U1)
    host.value("refund", of(0), **U1)


def test_a_window_rolls(shop):
    host, began = shop("[[budget]]\nwindow = 1\nmax = 1"), time.monotonic()
    host.value("refund", of(1))
    wait_until(lambda: kind(host.call("refund", of(1))) == "ok")
    assert time.monotonic() - began >= 1, "room freed up before the window had passed"


def test_only_a_tool_that_did_not_run_is_given_back(shop):
    host = shop(maxConcurrency=1, retries=1, cacheTtl=600)
    del host.handlers["tools/execute"]
    failing = host.start("refund", of(10), **U1)
    first_attempt = host.execution(failing)
    assert kind(host.call("refund", of(20), timeout=0.01, **U1)) == "timeout"
    host.answer(first_attempt, error={"code": 1006, "message": "no"})
    host.answer(host.execution(failing), error={"code": 1006, "message": "no"})
    assert kind(host.response(failing)) == "tool_failed"
    assert used() == {"u1": 10}

    host.echo()
    host.value("refund", of(400), **U1)
    assert host.call("refund", of(400), **U1)["result"]["cached"]
    del host.handlers["tools/execute"]
    host.execution(host.start("refund", of(5), **U1))
    host.process.kill()
    assert used() == {"u1": 415}


def test_nobody_is_asked_about_more_than_there_is(shop):
    host, other = shop(confirm=True), shop(confirm=True)
    held = host.start("refund", of(300), **U1)
    id = host.expect("approval/requested")["params"]["approvalId"]
    for mode in ("wait", "defer"):
        assert "has 200 of 500" in message(other.call("refund", of(300), approval=mode, **U1))
    assert "has 500 of 500" in message(host.respond(id, arguments=of(501)))
    host.respond(id, arguments=of(450))
    assert host.response(held)["result"]["value"] == of(450)

    refused = host.start("refund", of(50), **U1)
    host.respond(host.expect("approval/requested")["params"]["approvalId"], "deny")
    assert kind(host.response(refused)) == "denied"
    assert used() == {"u1": 450}


def test_a_resume_is_checked_again_and_keeps_its_approval(shop):
    host = shop(confirm=True)
    first, second = (defer(host, of(300, order), **U1) for order in "AB")
    for id in (first, second):
        host.respond(id)
    host.result("tools/resume", {"approvalId": first})
    assert "has 200 of 500" in message(host.ask("tools/resume", {"approvalId": second}))
    raised = shop(DAILY.replace("500", "600"), confirm=True)
    raised.result("tools/resume", {"approvalId": second})
    assert used() == {"u1": 600}


def test_a_budget_that_asks_lets_a_person_pass_it_but_not_one_that_denies(shop):
    host = shop(DAILY + DAILY.replace("500", '100\naction = "ask"\nreason = "Unusual"'))
    host.value("refund", of(100), **U1)
    over = host.start("refund", of(1), **U1)
    request = host.expect("approval/requested")["params"]
    assert request["reason"].startswith("Unusual. The budget 'refund' has 0 of 100 left")
    host.respond(request["approvalId"])
    assert kind(host.response(over)) == "ok"
    assert "has 399 of 500" in message(host.call("refund", of(400), **U1))
    assert "has 0 of 100" in message(host.call("refund", of(1), approval="deny", **U1))
    assert [each["used"] for each in printed("ledger", "budgets")["budgets"]] == [101, 101]


ASKS = DAILY + 'action = "ask"'


def test_a_yes_passes_a_budget_that_asks_only_if_it_was_told(shop):
    host = shop(ASKS, confirm=True)
    held = [host.start("refund", of(300), **U1) for _ in range(2)]
    requests = [host.expect("approval/requested")["params"] for _ in held]
    told, untold = sorted(requests, key=lambda request: "reason" not in request)
    assert "has 200 of 500" in told["reason"] and "reason" not in untold
    for request in (told, untold):
        host.respond(request["approvalId"])
        host.response(request["requestId"])
    assert used() == {"u1": 600}

    u2 = {"context": {"userId": "u2"}}
    first, second = (defer(host, of(300, order), **u2) for order in "AB")
    for id in (first, second):
        host.respond(id)
    host.result("tools/resume", {"approvalId": first})
    assert "was not told" in host.ask("tools/resume", {"approvalId": second})["error"]["message"]
    anew = defer(host, of(300, "B"), **u2)
    host.respond(anew)
    host.result("tools/resume", {"approvalId": anew})
    assert used() == {"u1": 600, "u2": 600}


def test_calls_that_have_queued_past_the_window_do_not_start_together(shop):
    def queue_a_call():
        wait_until(lambda: not used())
        id, began = host.start("refund", of(1), approval="deny"), time.monotonic()
        # A very busy machine can miss the charge, which lasts only for the window.
        wait_until(lambda: used() or time.monotonic() - began > window)
        return id

    for window in growing_timeouts(1):
        host = shop(f'[[budget]]\nwindow = {window}\nmax = 1\naction = "ask"', maxConcurrency=1)
        del host.handlers["tools/execute"]
        blocking = host.execution(host.start("refund", of(1)))
        queued = [queue_a_call(), queue_a_call()]
        host.echo()
        released = time.monotonic()
        host.answer(blocking, {"value": 1})
        outcomes = sorted(kind(host.response(id)) for id in queued)
        if time.monotonic() - released < window:
            break
    assert outcomes == ["denied", "ok"]


def test_a_resume_needs_the_budget_and_a_paused_runs_refusal_is_final(shop):
    host, keyed = shop(confirm=True), {"approval": "defer", "callKey": "k", **U1}
    id = host.call("refund", of(300), **keyed)["error"]["data"]["approvalId"]
    host.respond(id)
    bare = shop("", confirm=True).ask("tools/resume", {"approvalId": id})
    assert "draws on the budget 'refund'" in bare["error"]["message"]
    shop().value("refund", of(300), **U1)
    assert "has 200 of 500" in message(host.call("refund", of(300), **keyed))
    assert not host.result("approval/list", {"includeApproved": True})["approvals"]


def test_a_named_budget_keeps_its_charges_until_its_window_changes(shop):
    named = DAILY + 'name = "daily"'
    shop(named).value("refund", of(500), **U1)
    assert kind(shop(named.replace('"refund"', '"re*"')).call("refund", of(1), **U1)) == "denied"
    shop(named.replace("86400", "3600")).value("refund", of(1), **U1)


def test_a_hooks_rewrite_is_what_is_charged(shop):
    host = shop()
    host.handlers["hooks/before"] = lambda _: {"arguments": of(7)}
    host.result("hooks/register", {"before": ["*"]})
    host.value("refund", of(900), **U1)
    assert used() == {"u1": 7}


def test_a_secret_in_per_is_masked(shop, state):
    host = shop('[[budget]]\nper = "args"\nmax = 9', secret=["order"])
    host.value("refund", of(1, "hunter2"))
    assert printed("ledger", "budgets")["budgets"][0]["per"] == of(1, "[secret]")
    assert not files_holding(state, "hunter2")


def pay(amount: Decimal) -> str:
    return "paid"


def test_a_decimal_is_counted_exactly(serve, tmp_path):
    config = write(tmp_path / "sidecall.toml", '[[budget]]\namount = "args.amount"\nmax = 0.3')
    executor = serve(pay, config=config)
    for amount in ("0.10", 0.1, "1e-1"):
        executor.call("pay", {"amount": amount})
    with pytest.raises(ToolDeniedError, match=r"has 0 of 0\.3 left"):
        executor.call("pay", {"amount": "1e-30"})


def test_the_manuals_budgets(sidecar, tmp_path):
    page = "docs/budgets.md"
    write_files(page, tmp_path)
    script = block(page, "sh")
    output = run_shell(f"exec 2>&1\n{script}", tmp_path)
    assert [line in output for line in promised(script)] == [True, True], output

    _, rate, breaker = (each.text for each in blocks(page, "toml"))
    for config, calls, outcomes in [
        (rate, [{"a": 1}, {"a": 2}, {"a": 3}], ["ok", "ok", "denied"]),
        (breaker, [{"a": 1, "b": 2}, {"b": 2.0, "a": 1}] * 2 + [{}], ["ok"] * 3 + ["denied", "ok"]),
    ]:
        hosts = [sidecar(config), sidecar(config)]
        for host in hosts:
            host.register("search", {"additionalProperties": True})
        assert [kind(hosts[n % 2].call("search", each)) for n, each in enumerate(calls)] == outcomes


def test_a_rule_remembers_what_its_run_did_in_another_sidecar(sidecar):
    config = block("docs/rules.md", "toml", containing="run.tags")
    reader, sender = sidecar("tool.fetch_page.tags = ['untrusted']"), sidecar(config)
    reader.register("fetch_page", cacheTtl=600, cacheScope="global")
    sender.register("send_mail")

    def send(**context):
        return kind(sender.call("send_mail", approval="defer", context=context))

    assert send(runId="a") == "ok"
    reader.value("fetch_page", context={"runId": "a"})
    assert reader.call("fetch_page", context={"runId": "cached"})["result"]["cached"]
    reader.value("fetch_page")
    assert [send(runId=id) for id in ("a", "cached")] == ["approval_pending"] * 2
    assert [send(runId="b"), send()] == ["ok", "ok"]
    reader.value("fetch_page", context={"threadId": "t"})
    run("ledger", "prune", "--before", "1h")
    assert [send(threadId="t"), send(threadId="t", runId="c")] == ["approval_pending", "ok"]
    sender.register("fetch_page")
    sender.value("fetch_page")
    assert send() == "approval_pending"


def test_a_rule_on_the_run_holds_at_a_resume(sidecar):
    host = sidecar("[[rule]]\ntool = 'refund'\nwhen = '\"close\" in run.tools'\naction = 'deny'")
    host.register("refund", REFUND, confirm=True)
    host.register("close")
    id = defer(host, of(1), context={"runId": "a"})
    host.value("close", context={"runId": "a"})
    assert (
        "denied"
        in run("approvals", "approve", id, "--arguments", json.dumps(of(2)), status=1).stderr
    )
    host.respond(id)
    assert kind(host.ask("tools/resume", {"approvalId": id})) == "denied"


def test_a_conversation_is_found_and_shown(shop):
    host = shop("")
    for thread, user, agent in [("t1", "u1", "clerk"), ("t2", "u1", "boss"), ("t2", 7, "clerk")]:
        host.value("refund", of(1), context={"threadId": thread, "userId": user, "agent": agent})
    header, row = run("ledger", "list", "--thread-id", "t2", "--agent", "clerk").stdout.splitlines()
    assert header.split()[-4:] == ["THREAD", "USER", "AGENT", "ARGUMENTS"]
    assert row.split()[-5:-2] == ["t2", "7", "clerk"]
    assert [len(host.ledger(userId="u1", since=age)) for age in ("1d", "0s")] == [2, 0]
    assert "expected an age" in host.ask("ledger/query", {"since": "soon"})["error"]["message"]
