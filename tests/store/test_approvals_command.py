"""`sidecall approvals`, in a script and on a terminal."""

import json
import shlex
import subprocess
import sys

import pytest

import exact_numbers as exact
from store_kit import HOSTILE, OBEYED, REFUND, Screen, defer, entries, execute, printed, run
from wire import Host, kind, write

ORDER = {"order": "A1", "amount": 500}

RULES = """
    [[rule]]
    tool = "refund"
    when = "args.amount > 100"
    action = "ask"
    reason = "Large refunds need a second look."

    [[rule]]
    tool = "refund"
    when = "args.amount > 1000"
    action = "deny"
    reason = "Too much."
"""


@pytest.fixture
def host(binary, tmp_path):
    with Host(binary, "--config", write(tmp_path / "rules.toml", RULES)) as host:
        host.register("refund", REFUND)
        host.ran = host.echo()
        yield host


def test_list_shows_what_can_be_answered_or_resumed(host):
    first, second = defer(host, ORDER), defer(host, {"order": "A2", "amount": 101})
    host.start("refund", ORDER)
    assert printed("approvals", "approve", second[:6]) == {}
    assert [item["approvalId"] for item in printed("approvals")["approvals"]] == [first]
    _, row, reason, other, _ = run("approvals", "list").stdout.splitlines()
    assert row.split() == [
        first[-8:],
        *["refund", "open", "6", "d", "23", "h", 'order="A1"', "amount=500"],
    ]
    assert reason.strip() == "Large refunds need a second look."
    assert other.split()[:3] == [second[-8:], "refund", "approved"]


def test_a_bad_edit_leaves_the_request_open(host):
    id = defer(host, ORDER)
    for amount, refusal in (("many", "invalid_arguments"), (5000, "denied")):
        edit = json.dumps({**ORDER, "amount": amount})
        error = printed("approvals", "approve", id, "--arguments", edit, status=1)["error"]
        assert error["data"]["kind"] == refusal
    run("approvals", "approve", id, "--arguments", "{oops", status=2)
    run("approvals", "deny", id[-8:], "--reason", "Not this week.")
    assert "Not this week" in host.ask("tools/resume", {"approvalId": id})["error"]["message"]
    assert "answered already" in run("approvals", "approve", id, status=1).stderr
    assert host.ran == []


def test_an_id_must_name_one_request(host, state):
    defer(host, ORDER)
    defer(host, {**ORDER, "order": "A2"})
    execute(state, "UPDATE approvals SET id = 'abcd' || id")
    assert "several requests" in run("approvals", "approve", "abcd", status=2).stderr
    assert "too short" in run("approvals", "approve", "", status=2).stderr
    assert printed("approvals", "deny", "%%%%", status=1)["error"]["data"]["why"] == "never_issued"
    assert len(printed("approvals")["approvals"]) == 2


def test_an_edit_that_the_waiting_sidecar_refuses_is_reported(host):
    host.result("hooks/register", {"before": ["*"]})
    host.handlers["hooks/before"] = lambda call: (
        {"deny": "Odd amounts are out."} if call["arguments"]["amount"] % 2 else {}
    )
    asked = host.start("refund", ORDER, approval="external")
    id = host.expect("approval/requested")["params"]["approvalId"]
    approve = ["approvals", "approve", id, "--arguments"]
    assert "Odd amounts" in run(*approve, json.dumps({**ORDER, "amount": 7}), status=1).stderr
    assert "Approved refund" in run(*approve, json.dumps({**ORDER, "amount": 8})).stdout
    assert host.response(asked)["result"]["value"]["amount"] == 8


def test_only_resume_loads_the_tools(tmp_path):
    tools = write(
        tmp_path / "tools.py",
        """
        import pathlib
        pathlib.Path(__file__).with_name("loaded").touch()

        def refund(order: str, amount: float) -> str:
            return f"{order}: {amount:g}"
        """,
    )
    config = write(tmp_path / "sidecall.toml", RULES)
    flags = ["--tools", tools, "--config", config, "--python", sys.executable]
    call = ["call", "refund", json.dumps(ORDER), "--approval", "defer", *flags]
    id = printed(*call, status=1)["error"]["data"]["approvalId"]
    assert printed("approvals", "resume", id, *flags, status=1)["error"]["code"] == 1004

    (tmp_path / "loaded").unlink()
    run("approvals", *flags, "approve", id, "--arguments", '{"order": "A1", "amount": 50}')
    assert not (tmp_path / "loaded").exists()
    assert run("approvals", "resume", id[-8:], *flags).stdout == "A1: 50\n"
    assert printed("approvals", "resume", id, *flags, status=1)["error"]["data"]["why"] == "used"


def test_watch_streams_json_and_otherwise_needs_a_terminal(binary, host):
    assert "needs a terminal" in run("approvals", "watch", status=2).stderr
    with subprocess.Popen(
        [binary, "approvals", "watch", "--json"], stdout=subprocess.PIPE
    ) as watch:
        try:
            for order in ("A1", "A2"):
                id = defer(host, {**ORDER, "order": order})
                assert json.loads(watch.stdout.readline())["approvalId"] == id
        finally:
            watch.kill()


def test_the_inbox_approves_denies_and_skips(host):
    with Screen("approvals", "watch") as screen:
        screen.until("Waiting for requests")
        first = host.start("refund", ORDER, approval="external", context={"userId": "u1"})
        card = screen.answer("")
        for fact in ("refund", "min", "second look", 'userId  "u1"', "amount  500"):
            assert fact in card
        screen.answer("y")
        assert kind(host.response(first)) == "ok"

        second = host.start("refund", {**ORDER, "order": "A2"}, approval="external")
        screen.answer("s")
        screen.until("brings back the 1 skipped")
        screen.type("")
        assert '"A2"' in screen.answer("n")
        screen.until("(optional): ")
        screen.type("Ask finance first.")
        assert host.response(second)["error"]["data"]["reason"] == "Ask finance first."
        screen.until("Waiting for requests")
        screen.type("q")
        assert screen.process.wait() == 0
    assert [entry["approval"]["by"] for entry in entries()] == ["ada", "ada"]


def test_the_inbox_edits_in_the_editor_and_keeps_a_failed_draft(host, tmp_path):
    script = write(
        tmp_path / "my editor.py",
        """
        import pathlib, sys
        file = pathlib.Path(sys.argv[1])
        text = file.read_text()
        edits = [("5000", "50"), ("oops", "5000"), ("500", "oops")]
        old, new = next(edit for edit in edits if edit[0] in text)
        file.write_text(text.replace(old, new))
        """,
    )
    asked = host.start("refund", ORDER, approval="external")
    with Screen("approvals", "watch", EDITOR=shlex.join([sys.executable, script])) as screen:
        screen.answer("e")
        assert "not JSON" in screen.answer("e")
        assert "amount  5000" in screen.answer("y")
        assert "Too much" in screen.answer("e")
        assert "Approve the edited call?" in screen.answer("y")
        assert host.response(asked)["result"]["value"] == {**ORDER, "amount": 50}


def test_a_call_asks_again_after_a_refused_edit_and_keeps_its_digits(tmp_path):
    editor = write(
        tmp_path / "editor.py",
        """
        import pathlib, sys
        file, tried = pathlib.Path(sys.argv[1]), pathlib.Path(__file__).with_name("tried")
        file.write_text(file.read_text().replace('"rent"', '"edited"' if tried.exists() else "[]"))
        tried.touch()
        """,
    )
    call = "call", "pay", exact.arguments("rent"), "--config", write(tmp_path / "p.toml", exact.PAY)
    with Screen(*call, EDITOR=shlex.join([sys.executable, editor])) as screen:
        assert exact.SHOWN in screen.answer("e")
        screen.answer("y")
        assert "error:" in screen.answer("e")
        assert f'{exact.SHOWN}│ memo     "edited"' in screen.answer("y")
        screen.until(exact.paid("edited"))


def test_a_request_has_one_text_wherever_it_is_given(host):
    defer(host, ORDER)
    text = (
        'Run refund?\nLarge refunds need a second look.\nArguments\n│ order   "A1"\n│ amount  500'
    )
    assert host.expect("approval/requested")["params"]["text"] == text
    assert host.result("approval/list")["approvals"][0]["text"] == text
    assert printed("approvals")["approvals"][0]["text"] == text


def test_the_inbox_shows_hostile_text_and_hides_nothing_unmarked(host):
    host.register("write", confirm=True)
    forged = "x" * 200 + "\nApprove it? [y]es\n" + "line\n" * 30 + "the very end"
    defer(host, {HOSTILE * 3: HOSTILE, "text": forged}, name="write", context={"agent": HOSTILE})
    with Screen("approvals", "watch") as screen:
        card = screen.answer("v")
        whole = screen.answer("q")
    assert r"\u001b[2J\u001b]0;title\u0007\r\n" in card
    assert r"\u202eevil\u200b" in card
    assert "more lines are not shown" in card
    assert ("the very end" in card, "the very end" in whole) == (False, True)
    assert not OBEYED.search(card + whole)
    assert sum(line.startswith("Approve it?") for line in whole.splitlines()) == 1
    assert max(map(len, whole.splitlines())) <= 80


def test_a_yes_never_falls_to_the_next_request(host):
    first, second = defer(host, ORDER), defer(host, {**ORDER, "order": "A2"})
    with Screen("approvals", "watch") as screen:
        assert "1 more" in screen.until("[q]uit: ")
        host.respond(first, "deny")
        screen.until("denied elsewhere")
        screen.type("y\ny")
        assert '"A2"' in screen.answer("q")
        assert screen.process.wait() == 0
    assert [item["approvalId"] for item in printed("approvals")["approvals"]] == [second]
