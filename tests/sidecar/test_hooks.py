"""The host's hooks."""

import pytest

from wire import kind, schema, wait_until

CONFIG = """
hook_timeout = 60
[[rule]]
tool = "pay"
when = "args.amount > 100"
action = "deny"
"""


@pytest.fixture
def host(serve):
    host = serve(config=CONFIG)
    host.ran = host.echo()
    host.register("pay", schema(amount="number")), host.register("other")
    host.result("hooks/register", {"before": ["p*"]})
    return host


@pytest.mark.parametrize(
    ("answer", "outcome", "ran"),
    [
        (None, "ok", [5]),
        ({"arguments": {"amount": 6}}, "ok", [6]),
        ({"arguments": {"amount": 101}}, "denied", []),
        ({"arguments": {"amount": "many"}}, "invalid_arguments", []),
        ({"value": None}, "ok", []),
        ({"deny": "closed"}, "denied", []),
        ({"denny": "closed"}, "denied", []),
    ],
)
def test_a_hook_rewrites_answers_or_refuses(host, answer, outcome, ran):
    host.handlers["hooks/before"] = lambda _: answer
    assert kind(host.call("pay", {"amount": 5})) == outcome
    assert [call["arguments"]["amount"] for call in host.ran] == ran


def test_a_tool_that_no_glob_matches_costs_no_round_trip(host):
    host.unread.clear()
    assert (kind(host.call("other")), host.unread) == ("ok", [])


def test_a_hook_that_raises_denies(host):
    id = host.start("pay", {"amount": 5})
    host.answer(host.expect("hooks/before"), error={"code": 1, "message": "boom"})
    assert (host.response(id)["error"]["data"]["reason"], host.ran) == ("a hook failed: boom", [])


@pytest.mark.parametrize(("side", "ran"), [("before", "no"), ("after", "yes")])
def test_a_hook_that_hangs_denies_and_is_cancelled(serve, side, ran):
    host = serve(config="hook_timeout = 0.05")
    host.echo(), host.register("t"), host.result("hooks/register", {side: ["*"]})
    data = host.call("t")["error"]["data"]
    assert (data["kind"], data["ran"]) == ("denied", ran)
    assert host.expect("$/cancelRequest")["params"]["id"] == host.expect(f"hooks/{side}")["id"]


def test_an_after_hook_sees_values_and_errors_and_may_replace_them(host):
    host.result("hooks/register", {"after": ["*"]})
    host.handlers = {
        "hooks/after": lambda call: {"value": call.get("value") or call["error"]["code"]}
    }
    good, bad = host.start("other"), host.start("other")
    host.answer(host.execution(good), {"value": "seen"})
    host.answer(host.execution(bad), error={"code": 1006, "message": "no"})
    assert [host.response(id)["result"]["value"] for id in (good, bad)] == ["seen", 1006]
    assert host.ledger()[0]["replaced"]["error"]["code"] == 1006


@pytest.mark.parametrize(("later", "ran"), [(2, [10]), (None, [10]), (3, [])])
def test_on_resume_a_hook_cannot_change_what_was_approved(host, later, ran):
    def times(factor):
        return lambda call: (
            factor and {"arguments": {"amount": call["arguments"]["amount"] * factor}}
        )

    host.register("pay", schema(amount="number"), confirm=True)
    host.handlers["hooks/before"] = times(2)
    approval_id = host.defer("pay", {"amount": 5})
    host.respond(approval_id)
    host.handlers["hooks/before"] = times(later)
    assert kind(host.ask("tools/resume", {"approvalId": approval_id})) == (
        "ok" if ran else "denied"
    )
    assert [call["arguments"]["amount"] for call in host.ran] == ran


@pytest.mark.parametrize(
    ("rewrite", "outcome"),
    [
        (lambda given: given | {"amount": given["amount"] * 2}, "invalid_arguments"),
        (lambda given: given | {"tenant": "t1"}, "ok"),
    ],
)
def test_a_hook_may_complete_an_edit_but_not_change_it(host, rewrite, outcome):
    host.register("pay", confirm=True)
    host.handlers["hooks/before"] = lambda call: {"arguments": rewrite(call["arguments"])}
    id = host.start("pay", {"amount": 5})
    approval_id = host.expect("approval/requested")["params"]["approvalId"]
    assert kind(host.respond(approval_id, arguments={"amount": 7})) == outcome
    host.respond(approval_id)
    ran = {"amount": 7, "tenant": "t1"} if outcome == "ok" else {"amount": 10}
    assert host.response(id)["result"]["value"] == ran


def test_a_slow_refusal_of_an_edit_does_not_undo_a_later_approval(host):
    def resume_until_the_edit_is_checked():
        id = host.send("tools/resume", {"approvalId": approval_id})
        while (hook := host.expect("hooks/before"))["params"]["arguments"]["amount"] != 7:
            host.answer(hook)
        return id, hook

    host.register("pay", schema(amount="number"), confirm=True)
    host.handlers["hooks/before"] = lambda _: None
    approval_id = host.defer("pay", {"amount": 5})
    assert kind(host.respond(approval_id, arguments={"amount": 7})) == "ok"
    del host.handlers["hooks/before"]
    slow, slow_hook = resume_until_the_edit_is_checked()
    quick, quick_hook = resume_until_the_edit_is_checked()
    host.answer(quick_hook, {"deny": "not seven"})
    assert kind(host.response(quick)) == "denied"

    assert kind(host.respond(approval_id)) == "ok"
    host.handlers["hooks/before"] = lambda _: None
    host.answer(slow_hook, {"deny": "not seven"})
    assert host.response(slow)["result"]["value"] == {"amount": 5}


@pytest.mark.parametrize("hook_fails", [False, True])
def test_a_late_result_passes_the_hook_before_it_is_recorded(serve, hook_fails):
    host = serve()
    host.register("t", cancellable=False), host.result("hooks/register", {"after": ["*"]})
    call = host.start("t")
    running = host.execution(call)
    host.cancel(call)
    assert host.response(call)["error"]["data"]["stopped"] is False
    host.answer(running, {"value": "card 4242"})
    hook = host.expect("hooks/after")
    assert hook["params"]["value"] == "card 4242"
    host.answer(hook, {"value": "redacted"}, error=hook_fails and {"code": 1, "message": "down"})
    late = wait_until(lambda: host.ledger()[0].get("late"))
    assert "4242" not in str(late)
    assert "withheld" in late["error"]["message"] if hook_fails else late["value"] == "redacted"
