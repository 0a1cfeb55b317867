"""`sidecall ledger copy`. That all which a store holds comes along is tested with the formats."""

import pytest

from docs_examples import block, run_shell
from store_kit import defer, entries, printed, run
from wire import kind


@pytest.fixture
def folder(sidecar, database, tmp_path):
    """A state with an approved call, and the flags that name it."""
    flags = ["--state", tmp_path / "state"]
    host = sidecar("", *flags)
    host.register("refund", confirm=True, digest="1")
    host.respond(defer(host, {}))
    assert "is using" in run("ledger", "copy", *flags, "--to", database, status=1).stderr
    host.finish()
    return flags


def test_an_approval_is_resumed_once_and_not_in_both(sidecar, folder, database, tmp_path):
    script = block("docs/fleets.md", "sh", containing="ledger copy")
    assert "ok: " in run_shell(script, tmp_path, env={"FOLDER": str(folder[1]), "URL": database})
    assert "has been moved" in run("serve", *folder, status=2).stderr
    assert entries(*folder) == entries()
    assert "already" in run("ledger", "copy", *folder, "--to", database).stdout

    host = sidecar()
    host.register("refund", confirm=True, digest="1")
    resume = {"approvalId": entries()[0]["approval"]["approvalId"]}
    assert [kind(host.ask("tools/resume", resume)) for _ in "12"] == ["ok", "unknown_approval"]
    run("ledger", "verify")


def test_ledgers_are_not_merged_and_a_folder_moves_once(folder, postgres, database):
    run("call", "nothing", status=1)
    assert "cannot be merged" in run("ledger", "copy", *folder, "--to", database, status=1).stderr
    run("serve", *folder)
    run("ledger", "copy", *folder, "--to", postgres.new_database())
    again = run("ledger", "copy", *folder, "--to", postgres.new_database(), status=1)
    assert "has been moved" in again.stderr


@pytest.mark.parametrize("lost", ["INSERT INTO sidecall.approvals", "synchronous_commit = on"])
def test_a_copy_that_is_cut_off_can_be_run_again(folder, database, proxy, lost):
    run("serve")
    copy = ["ledger", "copy", *folder, "--to", proxy.through(database)]
    proxy.lose_next_answer(containing=lost.encode())
    run(*copy, status=1)
    is_in_database = bool(entries())
    run("serve", *folder, status=2 if is_in_database else 0)
    run(*copy)
    assert len(printed("approvals", "list", "--include-approved")["approvals"]) == 1
