"""The conformance kit on PostgreSQL, directly and through PgBouncer in transaction mode."""

import shlex

import pytest

from store_kit import run


@pytest.mark.parametrize("is_pooled", [False, True], ids=["direct", "pooled"])
def test_the_kit_passes(binary, root, postgres, database, request, is_pooled):
    url = request.getfixturevalue("pooler").through(database) if is_pooled else database
    empty = "DROP SCHEMA IF EXISTS sidecall CASCADE"
    damage = shlex.join([str(postgres.bin / "psql"), "-Xqc", empty, database])
    server = shlex.join(["env", f"SIDECALL_STATE={url}", binary, "serve"])
    transcripts = sorted((root / "protocol/conformance").rglob("*.rpc"))
    if is_pooled:  # Framing and editors do not concern the store, so they are played only once.
        transcripts = [each for each in transcripts if each.parent.name not in ("wire", "editor")]
    for transcript in transcripts:
        postgres.sql(database, empty)
        run("test", transcript, "--server", server, SIDECALL_TEST_DAMAGE=damage)
    assert postgres.sql(database, "SELECT count(*) FROM sidecall.format") == "1", transcripts
