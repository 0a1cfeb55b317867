"""`sidecall mcp` on the raw wire: approval in both eras, bad input, and the ways it ends."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import exact_numbers as exact
from gateway_kit import Client
from mcp_schemas import check_messages
from wire import (
    Host,
    descendants,
    frame,
    growing_timeouts,
    is_running,
    kind,
    request,
    wait_until,
    write,
)

HERE = Path(__file__).parent
OLD, MODERN = "2025-06-18", "2026-07-28"
FORMS = {"elicitation": {}}
YES = {"action": "accept", "content": {}}
SCRIPTED = json.dumps([sys.executable, str(HERE / "scripted_server.py")])
BEHIND = f"[[mcp]]\nname = 'behind'\nargv = {SCRIPTED}"


@pytest.fixture
def connect(binary, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    clients = []

    def connect(version, capabilities=FORMS, config="", with_shop=True):
        flags = ["--config", write(tmp_path / "sidecall.toml", config)]
        if with_shop:
            flags += ["--tools", HERE / "shop_tools.py"]
        clients.append(Client(binary, version, capabilities, *flags))
        return clients[-1]

    yield connect
    for client in clients:
        client.__exit__()


both_eras = pytest.mark.parametrize("version", [OLD, MODERN])


def text(response):
    return response["result"]["content"][0]["text"]


def failure(response):
    assert response["result"]["isError"]
    return response["result"]["_meta"]["sidecall/call"]["kind"]


def refunds():
    return Path("refunds").read_text().split() if Path("refunds").exists() else []


def open_approval(binary):
    def listed():
        output = subprocess.check_output([binary, "approvals", "list", "--json"])
        return json.loads(output)["approvals"]

    return wait_until(listed)[0]["approvalId"]


@both_eras
def test_messages_fit_the_schema(connect, version, corpus):
    client = connect(version)
    client.result("tools/list")
    client.call("work", {"reports": ["Reading"]}, _meta={"progressToken": "t"})
    client.call("add", {"a": []})
    client.call("nothing", {})
    client.start("refund", {"amount": 1})
    client.take(lambda message: "elicitation/create" in json.dumps(message))
    client.finish()
    check_messages(corpus, version, client.sent, client.received + client.unread)


@both_eras
def test_failures_are_results_that_the_model_can_read(connect, version):
    rule = "[[rule]]\ntool = 'add'\nwhen = 'args.a == 13 && context.agent == \"raw\"'\n"
    client = connect(version, config=rule + "action = 'deny'\n[tool.work]\ntimeout = 0.2")
    misspelt = client.call("add", {"A": 1, "b": 2})
    assert failure(misspelt) == "invalid_arguments"
    assert "Did you mean 'a'?" in text(misspelt)
    assert failure(client.call("add", {"a": 13, "b": 2})) == "denied"
    assert failure(client.call("work", {"reports": [], "seconds": 600})) == "timeout"
    for name in ("adn", "for_autogen_only"):
        assert client.call(name, {})["error"]["code"] == -32602


@both_eras
def test_big_numbers_pass_exactly_and_a_cut_result_stays_cut(connect, version):
    added = connect(version).call("add", {"a": 10**30, "b": 1})
    assert added["result"]["structuredContent"] == {"sum": 10**30 + 1}
    client = connect(version, config="[tool.add]\nmax_result_chars = 100")
    assert "0" * 200 not in json.dumps(client.call("add", {"a": 10**300, "b": 0}))


def test_any_report_of_progress_becomes_a_growing_number(connect):
    client = connect(OLD)
    reports = ["Reading", {"progress": 2.5, "total": 10}, 1, {"page": 3}]
    client.call("work", {"reports": reports}, _meta={"progressToken": 7})
    assert [message["params"] for message in client.unread] == [
        {"progressToken": 7, "progress": 1, "message": "Reading"},
        {"progressToken": 7, "progress": 2.5, "total": 10},
        {"progressToken": 7, "progress": 3.5, "message": '{"page":3}'},
    ]


def test_a_yes_covers_one_call_once(connect):
    client = connect(MODERN)
    asked = client.call("refund", {"amount": 5})
    assert text(client.reply(asked, YES, amount=5)) == "Refunded 5.0."
    replayed = client.reply(asked, YES, amount=5)
    for_other_arguments = client.reply(replayed, YES, amount=500)
    unasked = client.call("refund", {"amount": 5}, inputResponses={"approval": YES})
    without_a_reply = client.reply(unasked, {"action": "maybe"}, amount=5)
    for response in (replayed, for_other_arguments, unasked, without_a_reply):
        assert response["result"]["resultType"] == "input_required"
    assert refunds() == ["5.0"]


def test_a_yes_that_comes_too_late_runs_nothing(connect, binary):
    for seconds in growing_timeouts():
        client = connect(MODERN, config=f"approval_timeout = {seconds}")
        asked = client.call("refund", {"amount": 5})
        if "inputRequests" in asked["result"]:
            break
    with Host(binary) as host:
        wait_until(lambda: host.ledger()[0]["outcome"] == "approval_expired")
    assert failure(client.reply(asked, YES, amount=5)) == "approval_expired"
    assert refunds() == []


def test_a_dismissed_dialog_cancels_and_hidden_characters_are_shown(connect):
    client = connect(OLD)
    id = client.start("refund", {"amount": 5, "note": "\x1b[2J\u202e\nApproved."})
    dialog = client.expect("elicitation/create")
    assert not {"\x1b", "\u202e"} & set(dialog["params"]["message"])
    assert "\nApproved." not in dialog["params"]["message"]
    client.answer(dialog, {"action": "cancel"})
    assert failure(client.response(id)) == "cancelled"


def test_a_client_that_repeats_a_bad_edit_is_not_asked_for_ever(connect):
    client = connect(OLD)
    client.handlers["elicitation/create"] = lambda _: YES | {"content": {"arguments": "yes"}}
    assert failure(client.call("refund", {"amount": 5})) == "cancelled"
    assert refunds() == []


@both_eras
@pytest.mark.parametrize("edit", [exact.arguments("edited"), "ARGUMENTS"], ids=["text", "object"])
def test_an_edit_of_one_field_keeps_the_digits_of_the_others(connect, version, edit):
    client = connect(version, config=exact.PAY, with_shop=False)
    yes = exact.encoded(YES | {"content": {"arguments": edit}}, "edited")
    params = {"name": "pay", "arguments": "ARGUMENTS", "_meta": client.meta}
    client.write(frame(exact.encoded(request("pay", "tools/call", params), "rent")))
    if version == OLD:
        dialog = client.expect("elicitation/create")
        reply = json.dumps({"jsonrpc": "2.0", "id": dialog["id"], "result": "YES"}).encode()
    else:
        asked = client.response("pay")["result"]
        dialog = asked["inputRequests"]["approval"]
        params |= {"requestState": asked["requestState"], "inputResponses": {"approval": "YES"}}
        reply = exact.encoded(request("pay", "tools/call", params), "rent")
    assert exact.SHOWN in dialog["params"]["message"]
    client.write(frame(reply.replace(b'"YES"', yes)))
    assert text(client.response("pay")) == exact.paid("edited")


@both_eras
def test_without_forms_another_terminal_answers(connect, version, binary):
    client = connect(version, {"elicitation": {"url": {}}} if version == MODERN else {})
    id = client.start("refund", {"amount": 5})
    subprocess.run([binary, "approvals", "approve", open_approval(binary)], check=True)
    assert text(client.response(id)) == "Refunded 5.0."


@pytest.mark.parametrize("settled_by", ["terminal", "cancel"])
def test_a_stale_dialog_is_closed_and_its_yes_runs_nothing(connect, binary, settled_by):
    client = connect(OLD)
    id = client.start("refund", {"amount": 5})
    dialog = client.expect("elicitation/create")
    if settled_by == "terminal":
        subprocess.run([binary, "approvals", "deny", open_approval(binary)], check=True)
        assert failure(client.response(id)) == "denied"
    else:
        client.notify("notifications/cancelled", {"requestId": id})
    assert client.expect("notifications/cancelled")["params"]["requestId"] == dialog["id"]
    client.answer(dialog, YES)
    assert (client.finish(), client.unread, refunds()) == (0, [], [])


@both_eras
def test_changes_and_images_pass_through_from_a_server_behind(connect, version):
    client = connect(version, config=BEHIND, with_shop=False)
    if version == MODERN:
        listening = client.send(
            "subscriptions/listen", {"notifications": {"toolsListChanged": True}}
        )
        client.expect("notifications/subscriptions/acknowledged")
    image = {
        "type": "image",
        "data": "AA==",
        "mimeType": "image/png",
        "annotations": {"priority": 0.1},
    }
    assert client.call("give", {"content": [image]})["result"]["content"] == [image]
    client.call("grow", {})
    client.expect("notifications/tools/list_changed")
    assert "grown" in [tool["name"] for tool in client.result("tools/list")["tools"]]
    assert client.finish() == 0
    if version == MODERN:
        assert "result" in client.response(listening)


def test_bad_input_is_answered_and_serving_goes_on(connect):
    client = connect(OLD, config="[limits]\nframe_bytes = 9000\ncalls_in_flight = 1")
    for line, expected in [(b"{oops", "parse_error"), (b"[{}]", "invalid_request")]:
        client.write(frame(line))
        assert kind(client.take()) == expected
    assert kind(client.call("add", {"a": "x" * 9000})) == "limit"
    assert client.ask("tools/call", {"name": 1})["error"]["code"] == -32602
    twice = json.dumps(request("twice", "tools/call", {"name": "add", "arguments": "ARGS"}))
    client.write(frame(twice.replace('"ARGS"', '{"a": 1, "a": 2, "b": 3}').encode()))
    assert "twice" in text(client.response("twice"))
    client.start("refund", {"amount": 5})
    assert kind(client.call("add", {"a": 1, "b": 2})) == "overloaded"


@both_eras
def test_arguments_and_results_are_not_bounded_by_the_limit_on_values(connect, version):
    config = f"{BEHIND}\n[limits]\ntree_values = 1000"
    client, many = connect(version, config=config), [1] * 50_000
    result = client.call("give", {"content": [], "structuredContent": {"a": many}})
    assert result["result"]["structuredContent"] == json.loads(text(result)) == {"a": many}
    assert client.call("add", {}, _meta={"a": many})["error"]["data"]["limit"] == "tree_values"
    lost = client.call("give", {"content": [{"type": "text", "text": ""}] * 1000})
    about = lost["result"]["_meta"]["sidecall/call"]
    assert (about["limit"], about["ran"]) == ("tree_values", "yes")


@both_eras
def test_an_array_is_structured_only_where_the_revision_allows_it(connect, version):
    client = connect(version, config=BEHIND, with_shop=False)
    for said, added in [("[1, 2]", []), ("Two numbers.", ["[1,2]"])]:
        given = {"content": [{"type": "text", "text": said}], "structuredContent": [1, 2]}
        result = client.call("give", given)["result"]
        texts = [block["text"] for block in result["content"]]
        expected = ([said], [1, 2]) if version == MODERN else ([*added, said], None)
        assert (texts, result.get("structuredContent")) == expected


def test_at_the_end_of_input_calls_finish_and_approvals_are_cancelled(connect):
    client = connect(OLD)
    approved = client.start("refund", {"amount": 1})
    dialog = client.expect("elicitation/create")
    waiting = client.start("refund", {"amount": 2})
    # Longer than rmcp waits by itself.
    slow = client.start("work", {"reports": [], "seconds": 5.5})
    client.answer(dialog, YES)
    assert client.finish() == 0
    assert [text(client.response(id)) for id in (approved, slow)] == ["Refunded 1.0.", "done"]
    assert failure(client.response(waiting)) == "cancelled"


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_no_process_behind(connect, ending):
    client = connect(MODERN)
    client.start("work", {"reports": [1], "seconds": 600}, _meta={"progressToken": 1})
    client.expect("notifications/progress")
    children = descendants(client.process.pid)
    assert int(Path("pid").read_text()) in children
    os.kill(client.process.pid, ending)
    assert client.process.wait() == (0 if ending == signal.SIGTERM else -ending)
    wait_until(lambda: not any(map(is_running, children)))


def test_no_input_at_all_is_a_clean_end(binary):
    done = subprocess.run([binary, "mcp"], input=b"", capture_output=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
