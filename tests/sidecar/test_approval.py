"""Approval in its four modes: what runs is what was approved, once."""

import contextlib
import json
import random
import sqlite3
import subprocess

import pytest

from wire import frame, kind, request, schema, wait_until

REFUND = schema(order="string", amount="number")
REFUND["properties"] |= {"note": {"type": "string", "default": "none"}, "shop": {"type": "string"}}
RULES = """
[[rule]]
tool = "refund"
when = "args.amount > 100"
action = "ask"
reason = "Large refund."

[[rule]]
tool = "refund"
when = "args.amount > 1000"
action = "deny"
reason = "Too large."
"""
LARGE = {"order": "A1", "amount": 500}


@pytest.fixture
def shop(serve):
    def start(config=RULES, **options):
        host = serve(config=config)
        host.ran = host.echo()
        host.register("refund", REFUND, **{"fixed": {"shop": "s1"}} | options)
        return host

    return start


def ask(host, arguments=LARGE, **params):
    id = host.start("refund", arguments, **params)
    return id, host.expect("approval/requested")["params"]


def defer(host, arguments=LARGE, **params):
    return host.defer("refund", arguments, **params)


def resume(host, approval_id):
    return host.ask("tools/resume", {"approvalId": approval_id})


def why(response):
    return response["error"]["data"]["why"]


def test_an_edit_runs_and_one_entry_tells_the_story(shop):
    host = shop()
    id, asked = ask(host)
    assert asked["arguments"] == LARGE | {"shop": "s1", "note": "none"}
    assert (asked["reason"], host.ran) == ("Large refund.", [])
    edit = asked["arguments"] | {"amount": 200}
    assert kind(host.respond(asked["approvalId"], arguments=edit, by="desk")) == "ok"
    assert host.response(id)["result"]["value"] == edit
    assert host.expect("approval/resolved")["params"]["outcome"] == "approved"
    assert why(host.respond(asked["approvalId"])) == "answered"
    (entry,) = host.ledger()
    assert entry["outcome"] == "ok"
    assert all(part in json.dumps(entry) for part in ("Large refund.", "desk", "500", "200"))


def test_a_denial_carries_its_reason_and_tells_the_model_to_stop(shop):
    host = shop()
    id, asked = ask(host)
    host.respond(asked["approvalId"], "deny", reason="Out of policy.")
    error = host.response(id)["error"]
    assert (error["data"]["reason"], error["data"]["ran"]) == ("Out of policy.", "no")
    assert "Do not repeat" in error["message"] and host.ran == []


@pytest.mark.parametrize("mode", ["wait", "external", "defer"])
@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (LARGE | {"amount": "lots"}, "invalid_arguments"),
        (LARGE | {"amuont": 5}, "invalid_arguments"),
        (LARGE | {"shop": "s2"}, "invalid_arguments"),
        ([], "invalid_arguments"),
        (LARGE | {"amount": 1000.5}, "denied"),
    ],
)
def test_a_bad_edit_runs_nothing_and_leaves_the_request_open(shop, serve, mode, edit, expected):
    host = shop()
    _, asked = ask(host, approval=mode)
    # A sidecar that has neither the tool nor the rules can tell too.
    for responder in [host] if mode == "wait" else [host, serve()]:
        assert kind(responder.respond(asked["approvalId"], arguments=edit)) == expected
    assert [item["state"] for item in host.result("approval/list")["approvals"]] == ["open"]
    assert host.ran == []


def test_one_approval_never_covers_a_second_call_or_a_retry(shop):
    host = shop(retries=2)
    host.handlers.clear()
    (first, asked), (_, other) = ask(host), ask(host)
    host.respond(asked["approvalId"])
    host.answer(host.expect("tools/execute"), error={"code": 1006, "message": "bank is down"})
    assert kind(host.response(first)) == "tool_failed"
    (still_open,) = host.result("approval/list")["approvals"]
    assert still_open["approvalId"] == other["approvalId"]


def test_allow_never_lifts_confirm_and_deny_mode_asks_nobody(shop):
    host = shop("[[rule]]\ntool = '*'\naction = 'allow'", confirm=True)
    assert kind(host.call("refund", LARGE, approval="deny")) == "denied"
    assert host.ran == []


def test_a_rule_that_fails_denies(shop):
    host = shop("[[rule]]\ntool = 'refund'\nwhen = 'context.tier > 1'\naction = 'allow'")
    assert (kind(host.call("refund", LARGE)), host.ran) == ("denied", [])


def test_the_wait_is_outside_the_timeout_and_ends_by_expiry(shop):
    host = shop("approval_timeout = 0.3", confirm=True, timeout=0.01)
    id, asked = ask(host)
    assert kind(host.response(id)) == "approval_expired"
    assert host.expect("approval/resolved")["params"]["outcome"] == "expired"
    assert (kind(host.respond(asked["approvalId"])), host.ran) == ("approval_expired", [])


def test_nobody_is_asked_to_approve_what_the_tool_would_refuse(shop):
    host = shop(validates=True)
    host.handlers["tools/validate"] = lambda _: {"issues": [{"path": "/order", "message": "gone"}]}
    assert "order: gone" in host.call("refund", LARGE)["error"]["message"]
    assert host.result("approval/list")["approvals"] == []


def test_another_process_answers_external_requests_but_not_waiting_ones(shop, serve):
    host, other = shop(), serve()
    _, private = ask(host)
    id, shared = ask(host, approval="external")
    assert [item["approvalId"] for item in other.result("approval/list")["approvals"]] == [
        shared["approvalId"]
    ]
    assert kind(other.respond(private["approvalId"])) == "unknown_approval"
    other.respond(shared["approvalId"], arguments=LARGE | {"amount": 7})
    assert host.response(id)["result"]["value"]["amount"] == 7


def test_a_dead_sidecars_waiting_request_is_cancelled(shop, serve):
    host = shop()
    _, asked = ask(host, approval="external")
    host.process.kill(), host.process.wait()
    assert why(serve().respond(asked["approvalId"])) == "cancelled"


def test_an_equal_deferred_call_gets_the_same_request(shop):
    host = shop()
    first = defer(host)
    assert defer(host, dict(reversed(LARGE.items()))) == first
    assert first not in (defer(host, context={"userId": "u"}), defer(host, LARGE | {"amount": 501}))
    assert kind(resume(host, first)) == "approval_pending"
    host.respond(first)
    assert defer(host) == first
    assert kind(resume(host, first)) == "ok"
    assert (why(resume(host, first)), why(resume(host, "nope"))) == ("used", "never_issued")
    assert defer(host) != first and len(host.ran) == 1


def test_a_deferred_call_outlives_its_sidecar_and_two_resumes_run_it_once(shop, binary):
    host = shop()
    approval_id = defer(host, context={"userId": "u"})
    host.process.kill()
    edit = json.dumps(LARGE | {"amount": 150})
    subprocess.run([binary, "approvals", "approve", approval_id, "--arguments", edit], check=True)
    rivals = [shop(), shop()]
    ids = [rival.send("tools/resume", {"approvalId": approval_id}) for rival in rivals]
    kinds = [kind(rival.response(id)) for rival, id in zip(rivals, ids, strict=True)]
    assert sorted(kinds) == ["ok", "unknown_approval"]
    (ran,) = rivals[0].ran + rivals[1].ran
    assert (ran["arguments"]["amount"], ran["context"]) == (150, {"userId": "u"})
    assert [entry["outcome"] for entry in rivals[0].ledger()] == ["ok"]


@pytest.mark.parametrize("change", [{"digest": "v2"}, {"fixed": {"shop": "s2"}}])
def test_a_request_is_void_once_its_tool_has_changed(shop, change):
    host = shop()
    approval_id = defer(host)
    host.respond(approval_id)
    assert why(resume(shop(**change), approval_id)) == "void"
    assert (why(resume(host, approval_id)), host.ran) == ("void", [])


def test_a_resume_meets_todays_rules(shop):
    host = shop()
    approval_id = defer(host)
    host.respond(approval_id)
    assert kind(resume(shop("default_action = 'deny'"), approval_id)) == "denied"


def test_a_resume_over_the_rate_keeps_its_approval(shop):
    host = shop(maxCallsPerMinute=1)
    approval_id = defer(host)
    host.respond(approval_id), host.value("refund", LARGE | {"amount": 1})
    assert kind(resume(host, approval_id)) == "limit"
    assert kind(resume(shop(), approval_id)) == "ok"


def test_a_stored_edit_that_the_tool_refuses_opens_the_request_again(shop, serve):
    host = shop(validates=True)
    issues = {"A1": [], "gone": [{"path": "/order", "message": "no such order"}]}
    host.handlers["tools/validate"] = lambda call: {"issues": issues[call["arguments"]["order"]]}
    approval_id = defer(host)
    assert kind(serve().respond(approval_id, arguments=LARGE | {"order": "gone"})) == "ok"
    assert kind(resume(host, approval_id)) == "invalid_arguments"
    assert kind(host.respond(approval_id)) == "ok"
    assert resume(host, approval_id)["result"]["value"]["order"] == "A1"


def test_a_deferred_call_keeps_its_own_timeout(shop):
    host = shop(cancellable=False)
    host.handlers.clear()
    approval_id = defer(host, timeout=0.05)
    host.respond(approval_id)
    assert "exceeded 0.05s" in resume(host, approval_id)["error"]["message"]


def test_the_context_counts_towards_the_size_of_a_request(shop):
    refused = shop().call("refund", LARGE, context={"notes": "x" * 2**20})
    assert refused["error"]["data"]["limit"] == "approval_bytes"


def test_an_unlisted_tool_cannot_be_deferred(shop):
    host = shop()
    tools = [{"name": "refund", "inputSchema": REFUND}]
    (tool,) = host.result("tools/register", {"tools": tools, "listed": False})["registered"]
    refused = host.call(None, LARGE, toolId=tool["toolId"], approval="defer")
    assert "unlisted" in refused["error"]["message"]


@pytest.mark.parametrize("seed", range(12))
def test_races_give_one_answer_and_at_most_one_approved_run(serve, tmp_path, seed):
    """Answers, cancels and the end of input in any order, against a short expiry and timeout."""
    chance = random.Random(seed)
    host = serve(
        config=f"""
        approval_timeout = {chance.choice([0.01, 0.03, 60])}
        [[command]]
        name = "pay"
        description = "Note a payment."
        argv = ["sh", "-c", "echo $0 >> paid", "{{n}}"]
        input_schema = {{ type = "object", properties = {{ n = {{ type = "integer" }} }} }}
        [tool.pay]
        confirm = true
        retries = 2
        """
    )
    ids, moves = {}, []
    for n in range(20):
        ids[n] = host.start("pay", {"n": n}, callId=str(n), timeout=chance.choice([0.001, 60]))
        # On a busy machine, the short timeout can run out before anybody is asked.
        first = host.take(
            lambda m, id=ids[n]: m.get("method") == "approval/requested" or m.get("id") == id
        )
        if "id" in first:
            host.unread.append(first)
        approval_id = first.get("params", {}).get("approvalId", "never asked")
        for move in chance.sample(["approve", "approve", "deny", "cancel"], chance.randrange(5)):
            if move == "cancel":
                moves.append(
                    {"jsonrpc": "2.0", "method": "$/cancelRequest", "params": {"id": ids[n]}}
                )
            else:
                params = {"approvalId": approval_id, "decision": move}
                moves.append(request(f"{n} {move} {len(moves)}", "approval/respond", params))
        if n == 19 or chance.random() < 0.5:
            chance.shuffle(moves)
            host.write(b"".join(map(frame, moves)))
            moves = []
    assert host.finish() == 0

    answers = [message for message in host.unread if "id" in message]
    paid = (tmp_path / "paid").read_text().split() if (tmp_path / "paid").exists() else []
    outcomes = {entry["callId"]: entry["outcome"] for entry in serve().ledger()}
    for n, id in ids.items():
        (answer,) = [answer for answer in answers if answer["id"] == id]
        taken = [
            a["id"].split()[1]
            for a in answers
            if str(a["id"]).startswith(f"{n} ") and "result" in a
        ]
        assert len(taken) <= 1 and outcomes[str(n)] == kind(answer)
        assert (kind(answer) == "denied") == (taken == ["deny"])
        may_have_run = (
            taken == ["approve"] and answer.get("error", {}).get("data", {}).get("ran") != "no"
        )
        assert (kind(answer) == "ok") <= paid.count(str(n)) <= may_have_run


def test_the_list_is_paged_and_leaves_out_what_is_void_here(shop):
    host, deployed = shop(), shop(digest="new code")
    asked = [defer(each, LARGE | {"order": str(n)}) for n, each in enumerate([host, deployed] * 3)]
    first = host.result("approval/list", {"limit": 2})
    second = host.result("approval/list", {"limit": 2, "cursor": first["nextCursor"]})
    pages = [[each["approvalId"] for each in page["approvals"]] for page in (first, second)]
    assert (pages, second.get("nextCursor")) == ([asked[0:3:2], asked[4:5]], None)
    assert len(deployed.result("approval/list")["approvals"]) == 3
    assert kind(host.ask("approval/list", {"cursor": "x"})) == "invalid_params"


def test_a_call_that_ends_while_the_store_fails_leaves_no_open_request(serve, tmp_path):
    host = serve("--state", tmp_path / "state")
    host.register("refund", confirm=True)
    call, asked = ask(host, approval="external")
    with contextlib.closing(sqlite3.connect(tmp_path / "state" / "store.db")) as store:
        store.execute(
            "CREATE TRIGGER fail BEFORE UPDATE ON approvals BEGIN SELECT raise(FAIL, 'no'); END"
        )
        host.cancel(call)
        assert kind(host.response(call)) == "cancelled"
        store.execute("DROP TRIGGER fail")
    wait_until(lambda: not host.result("approval/list")["approvals"])
    assert why(host.respond(asked["approvalId"])) == "cancelled"
