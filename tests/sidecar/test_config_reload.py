"""`config/reload` and SIGHUP, for a host that has passed --reload."""

import json
import os
import signal
import subprocess
import sys

import pytest

from wire import is_running, kind, schema, wait_until, write

ASK = "[[rule]]\ntool = 'refund'\naction = 'ask'\n"
DENY_LARGE = (
    "[[rule]]\ntool = 'refund'\nwhen = 'args.amount > 100'\naction = 'deny'\nreason = 'Too much.'\n"
)
BUDGET = "[[budget]]\ntool = 'refund'\namount = 'args.amount'\nmax = {}\n"
COUNTER = """
    import os

    calls = []

    def count() -> list:
        calls.append(1)
        return [len(calls), os.getpid(), os.environ.get("SHOP")]

    def wait_for(pipe: str) -> int:
        open(pipe).read()
        return os.getpid()
"""
PYTHON = "[[python]]\nfile = 'counter.py'\ncount = 1\n"


@pytest.fixture
def start(serve, tmp_path):
    """A sidecar whose host has a tool `refund`. Its `reload(text)` saves the file and asks."""
    write(tmp_path / "counter.py", COUNTER)

    def start(config, **options):
        host = serve("--reload", config=config, **options)
        host.ran = host.echo()
        host.refund_id = host.register("refund", schema(amount="number"))

        def reload(text):
            write(tmp_path / "sidecall.toml", text)
            return host.ask("config/reload")

        host.reload = reload
        return host

    return start


def hold(host, amount, **params):
    call = host.start("refund", {"amount": amount}, **params)
    return call, host.expect("approval/requested")["params"]["approvalId"]


def test_rules_and_options_change_and_what_runs_keeps_its_state(start):
    host = start(PYTHON)
    _, pid, _ = host.value("count")
    ids = [tool["toolId"] for tool in host.result("tools/list")["tools"]]

    changed = "grace = 5\n" + PYTHON + DENY_LARGE + "[tool.count]\nmax_calls = 1\n[tool.cuont]\n"
    result = host.reload(changed)["result"]
    assert result["needsRestart"] == ["grace"]
    [warning] = result["warnings"]
    assert "cuont" in warning

    assert [tool["toolId"] for tool in host.result("tools/list")["tools"]] == ids
    assert host.value("count")[:2] == [2, pid]
    assert kind(host.call("count")) == "limit"
    by_id = {"toolId": host.refund_id, "arguments": {"amount": 500}}
    assert host.ask("tools/call", by_id)["error"]["data"]["reason"] == "Too much."

    assert host.reload(PYTHON)["result"] == {"needsRestart": [], "warnings": []}
    assert host.value("refund", {"amount": 500}) == {"amount": 500}


def test_a_bad_file_changes_nothing(start, tmp_path):
    write(tmp_path / "broken.py", "raise ValueError('no database')")
    write(
        tmp_path / "good.py",
        "import os\nopen('good.pid', 'w').write(str(os.getpid()))\ndef extra(): ...",
    )
    # It fails only once the other new source is up, which must then be ended.
    write(
        tmp_path / "late.py",
        "import os\nwhile not os.path.exists('good.pid'): pass\nraise ValueError('too late')",
    )
    host = start(DENY_LARGE)
    for text, cause in [
        ("[[rule]\n", "sidecall.toml:1:"),
        ("[[rule]]\nwhen = 'args.'\naction = 'deny'\n", "sidecall.toml:2:"),
        ("[tool.refund]\nsecret = ['amuont']\n", "'refund' could no longer be served"),
        ("[[python]]\nfile = 'broken.py'\n", "no database"),
        ("[[python]]\nfile = 'good.py'\n[[python]]\nfile = 'late.py'\n", "too late"),
    ]:
        error = host.reload(text)["error"]
        assert (error["data"]["kind"], cause in error["message"]) == ("invalid_file", True), error
        assert host.tool_names() == ["refund"]
        assert kind(host.call("refund", {"amount": 500})) == "denied"
    pid = int(wait_until((tmp_path / "good.pid").read_text))
    wait_until(lambda: not is_running(pid))

    (tmp_path / "sidecall.toml").unlink()
    assert kind(host.ask("config/reload")) == "invalid_file"


def test_a_call_in_flight_ends_under_the_old_file_and_its_source_ends_after_it(start, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    host = start(PYTHON)
    call = host.start("wait_for", {"pipe": "pipe"})
    with open(tmp_path / "pipe", "w"):
        denial = "[[rule]]\ntool = 'wait_for'\naction = 'deny'\n"
        assert "result" in host.reload(PYTHON + "env = { SHOP = 'north' }\n" + denial)
        count, new_pid, shop = host.value("count")
        assert (count, shop) == (1, "north")
        assert kind(host.call("wait_for", {"pipe": "pipe"})) == "denied"
    old_pid = host.response(call)["result"]["value"]
    wait_until(lambda: not is_running(old_pid))

    assert "result" in host.reload("")
    assert host.tool_names() == ["refund"]
    wait_until(lambda: not is_running(new_pid))


def test_an_mcp_server_is_kept_through_a_reload_and_ends_when_it_is_removed(start, root):
    argv = json.dumps([sys.executable, str(root / "tests/mcp/scripted_server.py")])
    server = f"[[mcp]]\nname = 'scripted'\nargv = {argv}\n"
    host = start("#")
    [warning] = host.reload(server)["result"]["warnings"]
    assert "'broken' is left out" in warning
    pid = host.value("pid")["pid"]

    # A source before it moves its place, and its later news must still reach its own tools.
    assert "result" in host.reload(PYTHON + server)
    assert host.value("pid")["pid"] == pid
    host.call("grow")
    wait_until(lambda: "grown" in host.tool_names())
    assert host.tool_names()[:3] == ["count", "wait_for", "give"]

    assert "result" in host.reload(PYTHON)
    assert host.tool_names() == ["count", "wait_for", "refund"]
    wait_until(lambda: not is_running(pid))


def test_what_was_left_out_or_broken_is_served_once_it_is_mended(start, tmp_path):
    write(tmp_path / "broken.py", "raise ValueError('no database')")
    sources = PYTHON + "[[python]]\nfile = 'broken.py'\n"
    host = start(sources + "[tool.count]\nsecret = ['nothing']\n")
    assert kind(host.call("count")) != "ok"

    [warning] = host.reload(sources + DENY_LARGE)["result"]["warnings"]
    assert "no database" in warning
    assert host.value("count")[0] == 1
    assert kind(host.call("refund", {"amount": 500})) == "denied"

    write(tmp_path / "broken.py", "def mended(): ...")
    assert host.ask("config/reload")["result"]["warnings"] == []
    assert host.tool_names() == ["count", "wait_for", "mended", "refund"]


def test_a_credential_of_a_new_source_is_masked(start, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "tok-4f9a1c77e2")
    write(tmp_path / "loud.py", "import os\nraise ValueError(os.environ['SHOP'])")
    host = start("#")
    env = "env = { SHOP = { from_env = 'SHOP_TOKEN' } }\n"
    assert "tok-4f9a" not in json.dumps(
        host.reload("[[python]]\nfile = 'loud.py'\n" + env)["error"]
    )
    assert "result" in host.reload(PYTHON + env)
    host.value("count")
    assert "tok-4f9a" not in json.dumps(host.ledger())


@pytest.mark.parametrize("mode", ["wait", "external"])
def test_a_waiting_call_is_ruled_on_again(start, mode):
    host = start(ASK)
    large, large_id = hold(host, 500, approval=mode)
    small, small_id = hold(host, 5, approval=mode)

    assert "result" in host.reload(DENY_LARGE)
    assert host.response(large)["error"]["data"]["reason"] == "Too much."
    resolved = host.expect("approval/resolved")["params"]
    assert resolved == {"approvalId": large_id, "outcome": "denied"}
    assert kind(host.respond(large_id)) == "unknown_approval"
    assert len(host.ledger(outcome="denied")) == 1

    # No rule asks about the other any more, but only a person can let it run.
    assert [it["approvalId"] for it in host.result("approval/list")["approvals"]] == [small_id]
    assert kind(host.respond(small_id, arguments={"amount": 500})) == "denied"
    assert host.ran == []
    assert kind(host.respond(small_id)) == "ok"
    assert host.response(small)["result"]["value"] == {"amount": 5}


def test_a_request_is_void_if_its_approver_was_asked_about_something_else(start):
    before = ASK + BUDGET.format(1000)
    host = start(before)
    for after, cause in [
        (ASK + "approvers = ['manager']\n" + BUDGET.format(1000), "other people"),
        (ASK + BUDGET.format(999), "a budget"),
        (before + "[tool.refund]\nfixed = { amount = 1 }\n", "its tool has changed"),
    ]:
        call, _ = hold(host, 600)
        host.reload(after)
        error = host.response(call)["error"]
        assert (error["data"]["why"], cause in error["message"]) == ("void", True), error
        host.reload(before)

    call, approval_id = hold(host, 600)
    host.reload(ASK + BUDGET.format(2000))
    host.respond(approval_id)
    assert kind(host.response(call)) == "ok"
    assert len(host.ran) == 1


def test_a_call_that_comes_to_its_approval_only_after_the_reload_is_ruled_on_again(start):
    host = start(ASK)
    host.result("hooks/register", {"before": ["refund"]})
    call = host.start("refund", {"amount": 500})
    hook = host.expect("hooks/before")
    host.reload(DENY_LARGE)
    host.answer(hook, {})
    assert host.response(call)["error"]["data"]["reason"] == "Too much."


def test_a_deferred_call_meets_the_new_rules_when_it_is_resumed(start):
    host = start(ASK)
    _, approval_id = hold(host, 500, approval="defer")
    host.respond(approval_id)
    host.reload(DENY_LARGE)
    assert kind(host.ask("tools/resume", {"approvalId": approval_id})) == "denied"


def test_a_signal_reloads_and_a_refusal_goes_to_stderr(start, tmp_path):
    host = start("#", stderr=subprocess.PIPE)
    with host.process.stderr as stderr:
        write(tmp_path / "sidecall.toml", "[[rule]\n")
        host.process.send_signal(signal.SIGHUP)
        assert b"The configuration stays as it was" in stderr.readline()

        host.unread.clear()
        write(tmp_path / "sidecall.toml", DENY_LARGE)
        host.process.send_signal(signal.SIGHUP)
        host.expect("tools/listChanged")
        assert kind(host.call("refund", {"amount": 500})) == "denied"


def test_a_host_that_did_not_ask_cannot_reload(serve):
    error = serve("--clientProcessId=1", config="#").ask("config/reload")["error"]
    assert (error["data"]["kind"], "--reload" in error["message"]) == ("invalid_request", True)


@pytest.mark.parametrize(
    ("flags", "warnings"),
    [
        (["serve", "--tools", "shop/tools.py"], 1),
        (["list", "--tools", "shop/tools.py"], 1),
        (["serve", "--tools", "shop/tools.py", "--config", "shop/sidecall.toml"], 0),
        (["serve", "--tools", "shop/tools.py", "--config", "shop/staging.toml"], 0),
    ],
)
def test_a_file_beside_the_tools_that_is_not_read_draws_a_warning(
    binary, tmp_path, flags, warnings
):
    (tmp_path / "shop").mkdir()
    for name, text in {"tools.py": "def f(): ...", "sidecall.toml": "", "staging.toml": ""}.items():
        write(tmp_path / "shop" / name, text)
    argv = [binary, *flags, "--python", sys.executable]
    done = subprocess.run(argv, cwd=tmp_path, input="", capture_output=True, text=True, check=True)
    assert done.stderr.count("shop/sidecall.toml is not read") == warnings


def test_a_file_in_the_working_directory_that_is_not_read_draws_a_warning(binary, tmp_path):
    write(tmp_path / "sidecall.toml", "")
    argv = [binary, "serve"]
    done = subprocess.run(argv, cwd=tmp_path, input="", capture_output=True, text=True, check=True)
    assert done.stderr.count("sidecall.toml is not read") == 1
