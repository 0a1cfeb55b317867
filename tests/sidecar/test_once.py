"""`once`: an equal call does not run again, from any sidecar."""

import json
import subprocess

import pytest

from wire import PATIENCE, files_holding, kind, schema, wait_until

PAY = {
    "type": "object",
    "properties": {"amount": {"type": "number"}, "currency": {"default": "EUR"}},
}
THREAD = {"threadId": "t1", "userId": "ana"}
FIVE = {"amount": 5}
FAILURE = {"code": 1006, "message": "the bank hung up"}


@pytest.fixture
def shop(serve):
    def start(config=None, **options):
        host = serve(config=config)
        host.register("pay", PAY, **{"once": 600} | options)
        return host

    return start


def pay(host, arguments=FIVE, **params):
    return host.start("pay", arguments, **{"context": THREAD} | params)


def run(host, id, value="paid"):
    """Answers the call's execution, and gives that and the call's result."""
    execution = host.execution(id)
    host.answer(execution, {"value": value})
    return execution["params"], host.response(id)["result"]


def is_recorded(host, call_id):
    return wait_until(lambda: host.ledger(callId=call_id))


def approval_id(response):
    return response["error"]["data"]["approvalId"]


def test_which_calls_are_equal(shop):
    host = shop()
    ran = host.echo()
    first = host.response(pay(host, callId="a"))["result"]
    for arguments, context in [
        ({"currency": "EUR", "amount": 5}, THREAD),
        ({"amount": "5"}, THREAD | {"runId": "another", "agent": "clerk"}),
        ('{"amount": 5.0}', THREAD),
    ]:
        repeat = host.response(pay(host, arguments, callId="b", context=context))["result"]
        assert (repeat["repeats"], repeat["value"]) == (first["invocationId"], first["value"])
        note, value = repeat["text"].splitlines()
        assert "did not run again" in note and json.loads(value) == first["value"]
    assert (len(ran), host.ledger()[0]["repeats"]) == (1, first["invocationId"])

    others = [{"threadId": "t2", "userId": "ana"}, {"threadId": "t1"}, {"runId": "t1"}, {}]
    for context in others * 2:
        host.response(pay(host, context=context))
    host.response(pay(host, {"amount": 6}))
    assert len(ran) == 1 + len(others) + 1


def test_calls_at_the_same_moment_in_four_sidecars_run_once(shop):
    hosts = [shop() for _ in range(4)]
    runs = [host.echo() for host in hosts]
    for amount in range(10):
        calls = [(host, pay(host, {"amount": amount})) for _ in range(8) for host in hosts]
        results = [host.response(id)["result"] for host, id in calls]
        assert sum("repeats" not in each for each in results) == 1
    assert sorted(call["arguments"]["amount"] for ran in runs for call in ran) == list(range(10))


def test_after_the_time_it_runs_again_with_a_new_key(shop):
    host = shop(once=0.05)
    ran = host.echo()
    wait_until(lambda: host.response(pay(host)) and len(ran) == 2)
    assert ran[0]["idempotencyKey"] != ran[1]["idempotencyKey"]


def test_a_repeat_waits_for_a_tool_that_timed_out_and_gets_its_late_result_whole(shop):
    host, other = shop(cancellable=False), shop()
    first, execution = host.start_to_time_out("pay", FIVE, context=THREAD)
    assert host.response(first)["error"]["data"]["stopped"] is False
    repeat = pay(other, callId="again")
    is_recorded(other, "again")
    late = {"value": "x" * 100_000, "content": [{"type": "text", "text": "receipt"}]}
    host.answer(execution, late)
    result = other.response(repeat)["result"]
    assert {key: result[key] for key in late} == late


def test_a_wait_for_a_running_call_has_the_repeats_time_limit_and_can_be_cancelled(shop):
    host = shop()
    first = pay(host)
    execution = host.execution(first)
    error = host.response(pay(host, timeout=0.05))["error"]
    assert (error["data"]["kind"], error["data"]["ran"]) == ("timeout", "no")
    assert "An equal call is still running" in error["message"]
    waiting = pay(host, callId="waiting")
    is_recorded(host, "waiting")
    host.cancel(waiting)
    assert kind(host.response(waiting)) == "cancelled"
    host.answer(execution, {"value": 1})
    assert host.response(pay(host))["result"]["value"] == 1


@pytest.mark.parametrize("ending", ["killed", "failed", "timed out"])
def test_if_the_first_may_have_run_a_person_is_asked(shop, ending):
    first_host, host = shop(f"grace = {PATIENCE}"), shop()
    if ending == "timed out":
        _, execution = first_host.start_to_time_out("pay", FIVE, context=THREAD)
    else:
        execution = first_host.execution(pay(first_host))
    if ending == "killed":
        first_host.process.kill()
    elif ending == "failed":
        first_host.answer(execution, error=FAILURE)
    else:
        first_host.expect("$/cancelRequest")
        first_host.answer(execution, error={"code": -32800, "message": "cancelled"})

    refused = host.response(pay(host, approval="deny"))
    assert kind(refused) == "denied" and "may have run" in refused["error"]["message"]
    for decision in ("deny", "approve"):  # a denial must not make the doubt go away
        id = pay(host)
        request = host.expect("approval/requested")["params"]
        assert request["earlier"]["invocationId"] == execution["params"]["invocationId"]
        assert "It may have run" in request["text"]
        host.respond(request["approvalId"], decision)
        if decision == "deny":
            assert "may have run" in host.response(id)["error"]["message"]
    second, _ = run(host, id)
    assert second["idempotencyKey"] == execution["params"]["idempotencyKey"]
    assert host.response(pay(host))["result"]["repeats"] == second["invocationId"]


def test_if_the_first_did_not_run_the_second_does_and_one_person_is_asked_at_a_time(shop):
    host = shop(confirm=True)
    first = pay(host)
    request = host.expect("approval/requested")["params"]
    second, third = pay(host, callId="second"), pay(host, callId="third")
    is_recorded(host, "third")
    assert len(host.result("approval/list")["approvals"]) == 1
    host.respond(request["approvalId"], "deny")
    assert kind(host.response(first)) == "denied"
    ran = host.echo()
    request = host.expect("approval/requested")["params"]
    assert "earlier" not in request
    host.respond(request["approvalId"])
    assert [kind(host.response(id)) for id in (second, third)] == ["ok", "ok"] and len(ran) == 1


@pytest.mark.parametrize("mode", ["wait", "defer"])
def test_an_edited_call_is_equal_to_what_was_asked_and_to_what_ran(shop, mode):
    host = shop(confirm=True)
    ran, id = host.echo(), pay(host, approval=mode)
    request = host.expect("approval/requested")["params"]
    if mode == "defer":
        assert approval_id(host.response(pay(host, approval=mode))) == request["approvalId"]
    host.respond(request["approvalId"], arguments={"amount": 1})
    if mode == "defer":
        id = host.send("tools/resume", {"approvalId": request["approvalId"]})
    first = host.response(id)["result"]
    for amount in (5, 1):
        repeat = host.response(pay(host, {"amount": amount}, approval="deny"))["result"]
        assert repeat["repeats"] == first["invocationId"]
    assert len(ran) == 1


@pytest.mark.parametrize("meanwhile", [{"result": {"value": "paid"}}, {"error": FAILURE}])
def test_a_deferred_call_does_not_run_if_an_equal_one_has_meanwhile(shop, meanwhile):
    host = shop(confirm=True)
    deferred = approval_id(host.response(pay(host, approval="defer")))
    host.expect("approval/requested")
    held = pay(host)
    host.respond(host.expect("approval/requested")["params"]["approvalId"])
    host.answer(host.execution(held), **meanwhile)
    host.response(held)
    ran = host.echo()
    host.respond(deferred)
    resumed = host.ask("tools/resume", {"approvalId": deferred})
    if "result" in meanwhile:
        assert resumed["result"]["value"] == "paid" and "repeats" in resumed["result"]
    else:
        assert "the approver was not told" in resumed["error"]["message"]
    assert not ran


def test_the_key_is_the_same_for_retries(shop):
    host = shop(retries=1)
    id = pay(host)
    failed = host.execution(id)
    host.answer(failed, error=FAILURE)
    assert run(host, id)[0]["idempotencyKey"] == failed["params"]["idempotencyKey"]


def test_a_changed_tool_is_asked_about_and_another_identity_is_another_tool(shop):
    host = shop(digest="1")
    ran = host.echo()
    host.response(pay(host))
    host.register("pay", PAY, once=600, digest="2")
    assert kind(host.response(pay(host, approval="deny"))) == "denied"
    host.register("pay", PAY, once=600, digest="2", identity="another bank")
    assert kind(host.response(pay(host, approval="deny"))) == "ok" and len(ran) == 2


def test_an_approver_is_told_of_an_equal_call_of_any_tool(shop):
    host = shop(once=0, confirm=True)
    host.echo()
    earlier = []
    for amount in (5, 6, 5):
        id = pay(host, {"amount": amount})
        request = host.expect("approval/requested")["params"]
        earlier.append(request.get("earlier", {}).get("outcome"))
        host.respond(request["approvalId"])
        assert "repeats" not in host.response(id)["result"]
    assert earlier == [None, None, "ok"] and "It has run." in request["text"]


def test_a_repeat_has_passed_the_hook_once_and_its_secrets_are_masked(serve, state):
    host = serve()
    host.register("log_in", schema(password="string"), once=600, secret=["password"])
    host.result("hooks/register", {"after": ["*"]})
    host.handlers["hooks/after"] = lambda call: {"value": [call["value"], "x" * 100_000]}
    host.echo()
    first, repeat = (host.value("log_in", {"password": "hunter2"})[0] for _ in range(2))
    assert (first, repeat) == ({"password": "hunter2"}, {"password": "[secret]"})
    assert files_holding(state, "hunter2") == []


def test_a_file_can_add_once_and_cannot_lift_it_and_a_command_gets_its_key(serve):
    host = serve(
        config="""
        [[command]]
        name = "key"
        argv = ["printenv", "SIDECALL_IDEMPOTENCY_KEY"]
        [tool.key]
        once = 60
        [tool.pay]
        once = 0
        """
    )
    first, repeat = (host.call("key")["result"] for _ in range(2))
    assert first["value"].strip() == first["invocationId"] == repeat["repeats"]
    host.register("pay", PAY, once=600)
    assert [each["once"] for each in host.result("tools/list")["tools"]] == [60, 600]


@pytest.mark.parametrize("place", ["disk", "memory"])
def test_neither_pruning_nor_a_full_memory_forgets_a_call_within_its_time(serve, binary, place):
    host = serve("--state", ":memory:") if place == "memory" else serve()
    host.register("pay", PAY, once=600)
    host.register("chatter")
    ran = host.echo()
    host.value("pay", FIVE)
    for _ in range(80):
        host.value("chatter", {"text": "x" * 60_000})
    if place == "disk":
        subprocess.run([binary, "ledger", "prune", "--before", "0s"], check=True)
    assert len(host.ledger(tool="chatter")) < 80
    assert "repeats" in host.call("pay", FIVE)["result"] and len(ran) == 81
