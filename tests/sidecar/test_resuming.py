"""What a host needs in order to go on after a crash: results, decisions and conversations."""

import subprocess

import pytest

from wire import files_holding, kind, schema

LARGE = {"value": ["x" * 200_000, {"$cut": 1}], "content": [{"type": "text", "text": "receipt"}]}


@pytest.fixture
def shop(serve):
    def start(config=None, **options):
        host = serve(config=config)
        host.register("pay", schema(amount="number"), confirm=True, **options)
        return host

    return start


@pytest.fixture
def cli(binary):
    return lambda *words: subprocess.run([binary, *words], check=True, capture_output=True).stdout


def defer(host, amount=5, **params):
    return host.defer("pay", {"amount": amount}, **params)


def begin(host, amount=5):
    """An approved call that has reached its tool: its approval's id, its request's and its run."""
    id = defer(host, amount)
    host.respond(id)
    request = host.send("tools/resume", {"approvalId": id})
    return id, request, host.execution(request)


def collect(host, id):
    return host.ask("tools/resume", {"approvalId": id, "collect": True})


@pytest.mark.parametrize("output", [{"value": None}, {"value": {"$cut": 1}}, LARGE])
def test_a_result_is_collected_whole_by_a_sidecar_without_the_tool(shop, serve, output):
    host = shop()
    id, request, execution = begin(host)
    host.answer(execution, output)
    result = host.response(request)["result"]
    host.process.kill()

    other = serve()
    assert collect(other, id)["result"] == result
    assert other.ask("tools/resume", {"approvalId": id})["error"]["data"]["why"] == "used"


def test_an_error_is_collected_as_it_was(shop):
    host = shop()
    id, request, execution = begin(host)
    host.answer(execution, error={"code": 1006, "message": "no", "data": {"type": "Declined"}})
    assert collect(host, id)["error"] == host.response(request)["error"]


@pytest.mark.parametrize("ending", ["returns", "is killed", "is cancelled"])
def test_collecting_waits_for_the_run(shop, ending):
    host, other = shop(maxCalls=1), shop(maxCalls=1)
    id, request, execution = begin(host)
    waiting = other.send("tools/resume", {"approvalId": id, "collect": True})
    if ending == "returns":
        host.answer(execution, {"value": "paid"})
        assert other.response(waiting)["result"]["value"] == "paid"
        return
    if ending == "is killed":
        host.process.kill()
    else:
        host.cancel(request)
        host.expect("$/cancelRequest")
        host.answer(execution, error={"code": -32800, "message": "cancelled"})
    error = other.response(waiting)["error"]
    assert (error["data"]["kind"], error["data"]["ran"]) == ("outcome_unknown", "unknown")


def test_a_result_that_has_made_room_is_not_given_in_part(shop, cli):
    host, ids = shop("limits.result_bytes = 300_000"), []
    for amount in (1, 2):
        id, request, execution = begin(host, amount)
        host.answer(execution, LARGE)
        ids.append(host.response(request) and id)
    error = collect(host, ids[0])["error"]
    assert (error["data"]["kind"], error["data"]["ran"]) == ("outcome_unknown", "yes")
    assert collect(host, ids[1])["result"]["value"] == LARGE["value"]
    assert len(cli("approvals", "resume", ids[1], "--collect")) > 200_000


def test_a_resumed_call_gets_the_attachment_of_its_resume(shop):
    host = shop()
    ran, id = host.echo(), defer(host, attachment={"n": 1})
    host.respond(id)
    host.result("tools/resume", {"approvalId": id, "attachment": {"n": 2}})
    assert ran[0]["attachment"] == {"n": 2}


def test_a_key_names_one_call(shop):
    host = shop()
    ran = host.echo()
    first = defer(host, callKey="k")
    assert defer(host, callKey="k") == first and len(host.ledger()) == 1
    assert len({first, defer(host, callKey="other"), defer(host, 6, callKey="k")}) == 3
    host.respond(first)
    results = [host.call("pay", {"amount": 5}, approval="defer", callKey="k") for _ in range(2)]
    assert results[0]["result"] == results[1]["result"] and len(ran) == 1


def test_a_key_never_runs_another_tool_under_an_approval(shop):
    host = shop(digest="test")
    ran, id = host.echo(), defer(host, callKey="k")
    host.respond(id)
    declared = {"name": "pay", "inputSchema": schema(amount="number"), "digest": "prod"}
    tools = {"tools": [declared | {"confirm": True}], "listed": False}
    [unlisted] = host.result("tools/register", tools)["registered"]
    call = {"toolId": unlisted["toolId"], "arguments": {"amount": 5}, "approval": "defer"}
    assert kind(host.ask("tools/call", call | {"callKey": "k"})) == "denied" and not ran


def heard(page):
    return [(each["request"]["approvalId"], each["outcome"]) for each in page["decisions"]]


def test_a_watch_begins_with_what_is_unheard_and_then_waits(shop, serve, cli):
    host = shop()
    host.echo()
    approved, denied, resumed, later = (defer(host, amount) for amount in range(4))
    cli("approvals", "deny", denied, "--by", "ada", "--reason", "late")
    cli("approvals", "approve", approved, "--arguments", '{"amount": 9}')
    host.respond(resumed)
    host.result("tools/resume", {"approvalId": resumed})

    for _ in range(2):  # a listener that dies before it comes back has heard nothing
        listener = serve()
        page = listener.result("approval/watch")
        assert heard(page) == [(denied, "denied"), (approved, "approved")]
    no, yes = page["decisions"]
    assert (no["by"], no["reason"], yes["arguments"]) == ("ada", "late", {"amount": 9})

    waiting = listener.send("approval/watch", {"cursor": page["cursor"]})
    listener.result("approval/list")
    cli("approvals", "deny", later)
    assert heard(listener.response(waiting)["result"]) == [(later, "denied")]
    assert heard(serve().result("approval/watch")) == [(approved, "approved"), (later, "denied")]
    assert kind(listener.ask("approval/watch", {"cursor": "x"})) == "invalid_params"


def test_a_watch_hears_of_an_expiry_with_nobody_looking(shop, serve):
    listener = serve()
    waiting = listener.send("approval/watch")
    host = shop("approval_timeout = 0.2")
    id = defer(host)
    host.finish()
    assert heard(listener.response(waiting)["result"]) == [(id, "expired")]


def test_a_watch_ends_with_a_cancel_and_with_its_host(serve):
    host = serve()
    first, second = host.send("approval/watch"), host.send("approval/watch")
    host.cancel(first)
    assert kind(host.response(first)) == "cancelled"
    assert host.finish() == 0 and kind(host.response(second)) == "cancelled"


def conversation(host, verb, id="c", holder="h", **params):
    return host.ask(f"conversation/{verb}", {"conversationId": id, "holder": holder, **params})


def test_the_store_cannot_read_a_conversation(serve, state):
    host = serve()
    conversation(host, "hold", "the-private-id", create=True)
    conversation(host, "append", "the-private-id", step="my password is hunter2")
    assert files_holding(state, "hunter2") == files_holding(state, "the-private-id") == []


def test_idle_conversations_make_room_and_those_that_wait_do_not(shop):
    host = shop("limits.conversation_bytes = 10_000")
    for id, waits_for in {"waits": [defer(host)], "over": [], "held": None}.items():
        conversation(host, "hold", id, create=True)
        assert kind(conversation(host, "append", id, step="x" * 4000)) == "ok"
        if waits_for is not None:
            conversation(host, "release", id, waitsFor=waits_for)
    assert kind(conversation(host, "hold", "over")) == "unknown_conversation"
    full = conversation(host, "append", "held", step="x" * 4000)
    assert full["error"]["data"]["limit"] == "conversation_bytes"
    assert conversation(host, "hold", "waits")["result"] == {"steps": ["x" * 4000]}


def test_pruning_spares_a_conversation_and_its_calls_until_it_is_over(shop, cli):
    host = shop()
    id = defer(host)
    conversation(host, "hold", create=True)
    conversation(host, "release", waitsFor=[id])
    host.respond(id, "deny")
    cli("ledger", "prune", "--before", "0s")
    assert kind(collect(host, id)) == "denied" and kind(conversation(host, "hold")) == "ok"

    conversation(host, "release", waitsFor=[])
    cli("ledger", "prune", "--before", "0s")
    assert kind(conversation(host, "hold")) == "unknown_conversation"
    assert host.ledger() == []
