"""A store that is deleted, moved or replaced under a running sidecar."""

import shutil

import pytest

from store_kit import REFUND, defer, entries, run
from wire import Host, kind

ORDER = {"order": "A1", "amount": 5}


def delete_folder(state, _):
    shutil.rmtree(state)


def move_folder(state, _):
    state.rename(state.with_suffix(".moved"))


def delete_file(state, _):
    (state / "store.db").unlink()


def delete_log(state, _):
    for name in ("store.db-wal", "store.db-shm"):
        (state / name).unlink()


def replace_folder(state, backup):
    shutil.rmtree(state)
    shutil.copytree(backup, state)


def overwrite_files(state, backup):
    shutil.copytree(backup, state, dirs_exist_ok=True)


@pytest.mark.parametrize(
    ("displace", "cause"),
    [
        (delete_folder, "was deleted or moved"),
        (move_folder, "was deleted or moved"),
        (delete_file, "was deleted or moved"),
        (delete_log, "was deleted or moved"),
        (replace_folder, "was replaced"),
        (overwrite_files, "was overwritten"),
    ],
)
def test_nothing_runs_or_is_read_once_the_store_is_displaced(
    binary, state, tmp_path, displace, cause
):
    with Host(binary) as host:
        ran = host.echo()
        host.register("refund", REFUND, confirm=True)
        host.register("add")
        approved, waiting = defer(host, ORDER), defer(host, {**ORDER, "amount": 6})
        host.respond(approved)
        backup = shutil.copytree(state, tmp_path / "backup")
        host.value("add")
        assert len(host.ledger()) == 3

        displace(state, backup)
        for response in (
            host.ask("ledger/query"),
            host.ask("approval/list"),
            host.call("add"),
            host.ask("tools/resume", {"approvalId": approved}),
            host.respond(waiting),
        ):
            assert kind(response) == "store_failed"
            assert cause in response["error"]["message"]
            assert "start sidecall again" in response["error"]["message"]
        assert len(ran) == 1


@pytest.mark.parametrize("displace", [delete_folder, delete_file, delete_log, replace_folder])
def test_the_old_sidecar_does_no_harm_to_the_new_store(binary, state, tmp_path, displace):
    with Host(binary) as old:
        old.echo()
        old.register("old")
        backup = shutil.copytree(state, tmp_path / "backup")
        old.value("old")
        displace(state, backup)
        with Host(binary) as new:
            new.echo()
            new.register("new")
            new.value("new")
            assert kind(old.call("old")) == "store_failed"
            assert old.finish() == 0
            new.value("new")
            assert [entry["tool"] for entry in entries()] == ["new", "new"]
    run("ledger", "verify")


def test_a_running_call_is_told_and_the_original_can_be_moved_back(binary, state):
    with Host(binary) as host:
        host.register("add")
        id = host.start("add")
        execution = host.execution(id)
        moved = state.rename(state.with_suffix(".moved"))
        host.answer(execution, {"value": 1})
        error = host.response(id)["error"]
        assert (error["data"]["kind"], error["data"]["ran"]) == ("store_failed", "yes")

        state.mkdir(exist_ok=True)  # The log may have made the folder again.
        for file in moved.glob("store.db*"):
            file.rename(state / file.name)
        host.echo()
        assert kind(host.call("add")) == "ok"
    run("ledger", "verify")


def test_pruning_a_sidecars_latest_record_is_no_displacement(binary):
    with Host(binary) as host:
        host.echo()
        host.register("add")
        host.value("add")
        run("ledger", "prune", "--before", "0s", "--compact")
        assert host.ledger() == []
        assert kind(host.call("add")) == "ok"
