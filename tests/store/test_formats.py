"""Every format that was ever released still opens, with all that it holds."""

import shutil

import pytest

from docs_examples import block, run_shell, write_files
from make_fixture import CONFIG, FIXTURES, HOLD, KEY, LARGE, register
from store_kit import entries, environment, printed, rows, run
from wire import Host, kind, write


@pytest.mark.parametrize("is_copied", [False, True], ids=["in place", "copied"])
@pytest.mark.parametrize("format", [1, 2])
def test_a_released_store_still_works(binary, state, tmp_path, request, format, is_copied):
    shutil.copy(FIXTURES / f"format-{format}.db", state / "store.db")
    outcomes = [entry["outcome"] for entry in entries() if entry["tool"] != "mail"]
    assert outcomes == ["unknown", "denied", "ok", "ok", "approval_pending", "approval_pending"]
    assert rows(state, "SELECT count(*) FROM summaries") == [(1,)]
    assert len(entries("--call-id", "call_open", "--tool", "refund")) == 1
    assert printed("ledger", "verify", **KEY)["checkpoints"] == 1
    assert rows(state, "PRAGMA user_version") == [(format,)], "a look must migrate nothing"
    if is_copied:
        in_folder = entries(), printed("ledger", "verify", **KEY)
        run("ledger", "copy", "--state", state, "--to", request.getfixturevalue("database"))
        assert (entries(), printed("ledger", "verify", **KEY)) == in_folder

    approved, unanswered = (
        item["approvalId"]
        for item in printed("approvals", "list", "--include-approved")["approvals"]
    )
    edit = ["approvals", "approve", unanswered, "--arguments"]
    assert "denied" in run(*edit, '{"order": "open", "amount": 5000}', status=1, **KEY).stderr
    run(*edit, '{"order": "open", "amount": 5}', **KEY)

    config = write(tmp_path / "sidecall.toml", CONFIG)
    with Host(binary, "--config", config, env=environment(**KEY)) as host:
        register(host)
        ran = host.echo()
        decided = host.result("approval/watch")["decisions"]
        assert [each["outcome"] for each in decided] == ["approved", "denied", "approved"]
        if format >= 2:
            assert host.value("mail", LARGE, context={"threadId": "t1"}) == LARGE
            assert host.result("conversation/hold", HOLD) == {"steps": ["Zürich"]}
            assert "has 0.5 of 1.5 left" in host.call("mail")["error"]["message"]
            assert kind(host.call("after_once", context={"runId": "r1"})) == "denied"
        for id in (approved, unanswered):
            host.result("tools/resume", {"approvalId": id})
        assert host.call("lookup", {"city": "Zürich"})["result"]["cached"]
        assert kind(host.call("once", context={"runId": "r1"})) == "limit"
    assert [call["arguments"]["amount"] for call in ran] == [250.5, 5]
    assert ran[0]["context"] == {"userId": "u1"}
    run("ledger", "verify", **KEY)
    assert printed("ledger", "prune", "--before", "0s", **KEY)["removed"] >= 6
    run("ledger", "verify", **KEY)


def test_the_current_format_has_a_fixture(binary, state):
    run("serve")
    [(format,)] = rows(state, "PRAGMA user_version")
    fixture = state / "fixture"
    fixture.mkdir()
    shutil.copy(FIXTURES / f"format-{format}.db", fixture / "store.db")
    tables = "SELECT name, sql FROM sqlite_master ORDER BY name"
    assert rows(state, tables) == rows(fixture, tables), "a changed schema is a new format"


def test_the_example_in_the_docs(tmp_path):
    write_files("docs/ledger.md", tmp_path)
    output = run_shell(block("docs/ledger.md", "sh"), tmp_path)
    for line in ("Refunded 50 for A1.", "by ada with the edit", "ok: "):
        assert line in output
    assert '"ada"' in (tmp_path / "calls.csv").read_text()
