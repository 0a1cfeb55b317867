"""Reaching a database: its URL, TLS, rights and format, and what becomes of the password."""

import json
from urllib.parse import urlsplit

import pytest

from docs_examples import block, promised, run_shell, write_files
from postgres import Server
from store_kit import defer, entries, run
from wire import files_holding, write

PAGE = "docs/fleets.md"


def without_password(url):
    return url.replace(f":{urlsplit(url).password}@", "@")


def test_the_manuals_example(binary, database, tmp_path):
    write_files(PAGE, tmp_path)
    script = block(PAGE, "sh", containing="defer")
    output = run_shell(script, tmp_path)
    assert [line in output for line in promised(script)] == [True, True]


def test_the_manuals_rights_are_enough_and_needed(binary, postgres, database):
    admin = database.replace("//app:", "//postgres:")
    agents, auditor = (database.replace("//app:", f"//{role}:") for role in ("agents", "auditor"))
    postgres.sql(
        admin, block(PAGE, "sql").replace("LOGIN", f"LOGIN PASSWORD '{postgres.password}'")
    )
    assert "must own the schema" in run("serve", SIDECALL_STATE=auditor, status=2).stderr
    run("call", "nothing", SIDECALL_STATE=agents, status=1)
    assert "nothing" in run("ledger", "list", SIDECALL_STATE=auditor).stdout
    run("ledger", "verify", SIDECALL_STATE=auditor)


def test_sidecars_that_start_together_make_the_schema_once(sidecar, postgres, database):
    assert "Nothing has been recorded" in run("ledger", "list").stderr
    assert postgres.sql(database, "SELECT to_regnamespace('sidecall')") == ""
    hosts = [sidecar() for _ in range(6)]
    for host in hosts:
        host.call("nothing")
    assert len(entries()) == 6


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ("UPDATE sidecall.format SET version = 99", "has format 99"),
        ("ALTER TABLE sidecall.format DROP store_id", "another program's tables"),
    ],
)
def test_a_store_that_is_not_ours_to_use_is_left_untouched(
    binary, postgres, database, change, said
):
    run("serve")
    postgres.sql(database, change)
    written = "SELECT xmin, * FROM sidecall.format"
    before = postgres.sql(database, f"{written}; SELECT count(*) FROM sidecall.leases")
    assert said in run("serve", status=2).stderr
    assert postgres.sql(database, f"{written}; SELECT count(*) FROM sidecall.leases") == before


@pytest.mark.parametrize("source", ["url", "variable", "file"])
def test_the_password_reaches_no_child_log_or_message(
    binary, postgres, database, secret, state, tmp_path, source
):
    plain, variables = without_password(database), {"SIDECALL_LOG": "debug"}
    if source == "variable":
        variables |= {"SIDECALL_STATE": plain, "PGPASSWORD": postgres.password}
    elif source == "file":
        escaped = postgres.password.replace(":", r"\:")
        variables |= {
            "SIDECALL_STATE": plain,
            "PGPASSFILE": write(tmp_path / "pass", f"*:*:*:app:{escaped}"),
        }
        (tmp_path / "pass").chmod(0o600)
    config = write(tmp_path / "sidecall.toml", "[[command]]\nname = 'env'\nargv = ['env']")
    done = run("call", "env", "--config", config, **variables)
    assert f"SIDECALL_STATE={plain}\n" in done.stdout
    assert run("ledger", "path", **variables).stdout == f"{plain}\n"
    assert secret not in done.stdout + done.stderr + json.dumps(entries())
    assert files_holding(state, "started a process") and not files_holding(state, secret)


def test_what_is_wrong_with_a_url_is_said_without_its_password(binary, database, secret, tmp_path):
    for url, said in [
        (database.replace(secret, f"{secret}x"), "password authentication failed"),
        (f"{database}x", "Create the database first"),
        (f"{database}?sslmode=require", "does not support TLS"),
        (database.replace("postgresql", "mysql"), "write it as postgresql://"),
    ]:
        message = run("serve", SIDECALL_STATE=url, status=2).stderr
        assert said in message and secret not in message


@pytest.mark.usefixtures("database")
def test_sslmode_has_libpqs_meanings(binary, tmp_path):
    with Server(tls=True) as server:
        url = server.new_database()
        by_name, trusted = url.replace("127.0.0.1", "localhost"), f"sslrootcert={server.ca_file}"
        for address, status in [
            (f"{url}?sslmode=require", 0),
            (f"{url}?sslmode=verify-ca&{trusted}", 0),
            (f"{by_name}?sslmode=verify-full&{trusted}", 0),
            (f"{url}?sslmode=verify-full&{trusted}", 2),
            (f"{by_name}?sslmode=verify-full&sslrootcert=system", 2),
            (f"{by_name}?sslmode=verify-full", 2),
        ]:
            run("serve", SIDECALL_STATE=address, HOME=tmp_path, status=status)


def test_a_sidecar_goes_by_the_databases_clock(sidecar, postgres, database):
    run("serve")
    postgres.sql(
        database,
        "CREATE OR REPLACE FUNCTION sidecall.micros(moment timestamptz) RETURNS bigint LANGUAGE sql"
        " AS $$ SELECT (date_part('epoch', moment + interval '100 years') * 1000000)::bigint $$",
    )
    host = sidecar()
    host.register("refund", confirm=True)
    id = defer(host, {})
    run("approvals", "approve", id)
    host.result("tools/resume", {"approvalId": id})
    [entry] = entries("--since", "1h")
    assert entry["receivedAt"] > "2100" and entry["approval"]["answeredAt"] > "2100"
    assert not entries("--before", "1h")
