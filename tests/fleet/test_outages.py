"""A database that goes away, answers that are lost, and sidecars that outlive their lease."""

import json
import signal
import subprocess

import pytest

from store_kit import defer, entries, printed, run
from wire import kind, wait_until


@pytest.fixture
def behind_proxy(sidecar, proxy, database):
    def start(config="", **options):
        host = sidecar(config, "--state", proxy.through(database))
        host.register("t", digest="1", **options)
        return host

    return start


def until_it_works(host):
    wait_until(lambda: kind(host.call("t")) == "ok")


@pytest.mark.parametrize("fault", ["refuse", "stall"])
def test_no_tool_starts_while_it_is_away_and_work_resumes(behind_proxy, proxy, fault):
    host = behind_proxy("[[budget]]\nmax = 99", maxCalls=99)
    host.value("t")
    if fault == "stall":
        proxy.stall()
    else:
        proxy.refuse()
        proxy.cut()
    for _ in range(2):
        data = host.call("t")["error"]["data"]
        assert (data["kind"], data["ran"]) == ("store_failed", "no")
    assert len(host.ran) == 1
    proxy.refuse(False)
    proxy.resume()
    until_it_works(host)
    assert [entry["attempts"] for entry in entries("--outcome", "ok")] == [1, 1]
    assert not entries("--outcome", "running")
    assert printed("ledger", "budgets")["budgets"][0]["used"] == 2
    run("ledger", "verify")


def test_a_running_tool_and_a_held_call_outlast_a_long_outage(behind_proxy, proxy):
    host = behind_proxy("lease = 2")
    host.register("asks", confirm=True)
    held = host.start("asks")
    id = host.expect("approval/requested")["params"]["approvalId"]
    del host.handlers["tools/execute"]
    running = host.start("t")
    execution = host.execution(running)
    proxy.refuse()
    proxy.cut()
    host.answer(execution, {"value": 7})
    error = host.response(running)["error"]
    assert error["data"]["ran"] == "yes" and "do not repeat" in error["message"]
    proxy.refuse(False)
    wait_until(lambda: entries("--tool", "t")[0].get("value") == 7)
    host.echo()
    assert "result" in host.respond(id)
    assert kind(host.response(held)) == "ok"


@pytest.mark.parametrize("commit", ["spend", "started", "finished", "used"])
def test_a_commit_whose_answer_is_lost_counts_once(behind_proxy, proxy, commit):
    host = behind_proxy("[[budget]]\nmax = 1", confirm=True)
    id = defer(host, {}, "t")
    host.respond(id)
    lost = proxy.lose_next_answer(containing=commit.encode())
    host.result("tools/resume", {"approvalId": id})
    assert lost.is_set() and len(host.ran) == 1
    assert [(entry["outcome"], entry["attempts"]) for entry in entries()] == [("ok", 1)]
    assert printed("ledger", "budgets")["budgets"][0]["used"] == 1
    run("ledger", "verify")


def test_a_sidecar_paused_past_its_lease_starts_nothing_that_was_under_way(sidecar, database):
    paused = sidecar("lease = 2")
    paused.register("t", maxConcurrency=1)
    paused.register("asks", confirm=True)
    del paused.handlers["tools/execute"]
    running, waiting = paused.start("t"), paused.start("t")
    execution = paused.execution(running)
    held = paused.start("asks", approval="external")
    id = paused.expect("approval/requested")["params"]["approvalId"]
    assert len(printed("approvals", "list")["approvals"]) == 1

    paused.process.send_signal(signal.SIGSTOP)
    try:
        wait_until(lambda: entries("--outcome", "unknown"))
        assert "cancelled" in run("approvals", "approve", id, status=1).stderr
    finally:
        paused.process.send_signal(signal.SIGCONT)
    paused.answer(execution, {"value": 1})
    assert kind(paused.response(running)) == "ok"
    assert "lost its lease" in paused.response(waiting)["error"]["message"]
    assert kind(paused.response(held)) == "cancelled"
    paused.echo()
    paused.value("t")


def test_a_database_that_has_forgotten_a_commit_is_refused(sidecar, postgres, database):
    host = sidecar()
    host.register("t")
    host.value("t")
    postgres.sql(database, "UPDATE sidecall.leases SET commits = commits - 2")
    assert "no longer has this process's last commit" in host.call("t")["error"]["message"]
    assert len(host.ran) == 1


def test_a_follower_misses_no_entry_that_commits_late(binary, sidecar, postgres, database):
    slow, quick = sidecar(), sidecar()
    for host in (slow, quick):
        host.call("first")
    # It holds the commit of one entry open, after that has drawn its number.
    postgres.sql(
        database,
        """CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS
           $$ BEGIN PERFORM pg_sleep(1.5); RETURN NEW; END $$;
           CREATE TRIGGER linger AFTER INSERT ON sidecall.records FOR EACH ROW
           WHEN (NEW.tool = 'slow') EXECUTE FUNCTION linger()""",
    )
    follow = [binary, "ledger", "list", "--follow", "--json"]
    with subprocess.Popen(follow, stdout=subprocess.PIPE) as follower:
        try:
            tools = (json.loads(line)["tool"] for line in follower.stdout)
            assert [next(tools), next(tools)] == ["first", "first"]
            slow.start("slow")
            sleeping = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
            # A very busy machine can miss the sleep, and then sees the call's answer.
            wait_until(lambda: postgres.sql(database, sleeping) or slow.unread)
            quick.call("quick")
            assert [next(tools), next(tools)] == ["slow", "quick"]
        finally:
            follower.kill()


def test_a_busy_sidecar_has_three_connections_and_batches_its_commits(
    behind_proxy, proxy, postgres, database
):
    host = behind_proxy(cacheTtl=60)
    host.register("plain")
    host.send("approval/watch")
    host.value("t")
    calls = [host.start("plain") for _ in range(200)]
    assert {kind(host.response(id)) for id in calls} == {"ok"}
    assert len(host.ledger(limit=1000)) == 201
    assert proxy.open_connections == 3
    assert int(postgres.sql(database, "SELECT commits FROM sidecall.leases")) < 400


def test_a_silent_host_is_passed_over_for_the_next(sidecar, postgres, proxy, database):
    hosts = f":{proxy.port},127.0.0.1:{postgres.port}/"
    host = sidecar(
        "", "--state", database.replace(f":{postgres.port}/", hosts) + "?connect_timeout=1"
    )
    host.register("t", once=60)
    wait_until(lambda: kind(host.call("t", context={"runId": "before"})) == "ok")
    proxy.stall()
    proxy.cut()
    until_it_works(host)


def test_an_outcome_that_the_server_refuses_for_a_while_is_written_later(
    sidecar, postgres, database
):
    host = sidecar()
    host.register("t")
    del host.handlers["tools/execute"]
    running = host.start("t")
    execution = host.execution(running)
    postgres.sql(
        database,
        """CREATE FUNCTION full_disk() RETURNS trigger LANGUAGE plpgsql AS
           $$ BEGIN RAISE disk_full; END $$;
           CREATE TRIGGER full_disk BEFORE INSERT ON sidecall.records
           EXECUTE FUNCTION full_disk()""",
    )
    host.answer(execution, {"value": 7})
    assert "Free some space" in host.response(running)["error"]["message"]
    postgres.sql(database, "DROP FUNCTION full_disk CASCADE")
    wait_until(lambda: entries("--outcome", "ok"))


def test_a_yes_that_was_stored_without_an_answer_takes_effect(behind_proxy, proxy):
    host = behind_proxy(confirm=True)
    held = host.start("t")
    id = host.expect("approval/requested")["params"]["approvalId"]
    host.result("approval/list")  # The connection that reads is made now, and stays.
    proxy.lose_next_answer(containing=b"set_approval")
    proxy.refuse()
    assert "may have been stored" in host.respond(id)["error"]["message"]
    proxy.refuse(False)
    assert kind(host.response(held)) == "ok"
