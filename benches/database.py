"""A durable PostgreSQL on loopback, a bare client of it, and what its work costs."""

from __future__ import annotations

import contextlib
import os
import re
import runpy
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

from measure import expect
from servers import HERE

#: The tests' helper, which finds the server's programs and runs them.
_HELPER = runpy.run_path(str(HERE.parent / "tests/postgres.py"))
_BARE_TABLE = "CREATE TABLE bare (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, event text)"
_BARE_SCRIPT = """INSERT INTO bare (event) VALUES ('started');
INSERT INTO bare (event) VALUES ('finished');
"""


def is_installed() -> bool:
    folder = _HELPER["find_postgres"]()
    return folder is not None and (folder / "pgbench").exists()


class Database:
    """An empty one. Its `url` has no password, which is in `PGPASSWORD`."""

    def __init__(self, server: Any) -> None:
        self._server = server
        self._whole_url: str = server.new_database()
        self.url = self._whole_url.replace(f":{urlsplit(self._whole_url).password}@", "@", 1)
        self.programs: Path = server.bin

    def ask(self, statement: str) -> str:
        answer: str = self._server.sql(self._whole_url, statement)
        return answer

    def delay_commits(self, microseconds: int) -> None:
        """For connections that are made from now on, as a slower disk would."""
        alter = f"ALTER DATABASE {urlsplit(self.url).path[1:]} SET"
        settings = f"{alter} commit_siblings = 0; {alter} commit_delay = {microseconds}"
        self._server.sql(self._server.admin_url, settings)

    def stored_bytes(self) -> int:
        """Of sidecall's tables, with their indexes."""
        tables = "pg_class WHERE relkind = 'r' AND relnamespace = 'sidecall'::regnamespace"
        return int(self.ask(f"SELECT sum(pg_total_relation_size(oid)) FROM {tables}"))

    def connections(self) -> int:
        others = "datname = current_database() AND pid <> pg_backend_pid()"
        clients = f"pg_stat_activity WHERE backend_type = 'client backend' AND {others}"
        return int(self.ask(f"SELECT count(*) FROM {clients}"))

    def logged_bytes(self) -> int:
        """How much the whole server has written to its write-ahead log."""
        return int(self.ask("SELECT pg_current_wal_lsn() - '0/0'"))

    def processor_seconds(self) -> float:
        """Of all the server's processes, with those that have ended."""
        first = (self._server.folder / "data/postmaster.pid").read_text().split()[0]
        ticks = 0
        for path in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError):  # it has just ended
                fields = path.read_text().rpartition(")")[2].split()
                if first in (path.parent.name, fields[1]):
                    ticks += sum(map(int, fields[11:15]))
        return ticks / os.sysconf("SC_CLK_TCK")


@contextlib.contextmanager
def server(scratch: Path) -> Iterator[Any]:
    """Meanwhile, children find its password, and keep their logs in `scratch`."""
    # The system's temporary folder may be in memory. But root's server runs as another user, who
    # may be unable to reach any other.
    parent = None if os.geteuid() == 0 else str(scratch)
    with contextlib.ExitStack() as stack:
        with mock.patch.object(tempfile, "tempdir", parent):
            running = stack.enter_context(_HELPER["Server"](durable=True))
        variables = _HELPER["without_libpq_settings"](os.environ)
        variables |= {"PGPASSWORD": running.password, "XDG_STATE_HOME": str(scratch)}
        stack.enter_context(mock.patch.dict(os.environ, variables, clear=True))
        yield running


def version() -> str:
    program = _HELPER["find_postgres"]() / "postgres"
    return str(re.findall(r"\d[\d.]*", subprocess.check_output([program, "-V"], text=True))[0])


class BareClient:
    """pgbench, with one connection and prepared statements. Its call is two single-row commits."""

    def __init__(self, database: Database, scratch: Path) -> None:
        self._database = database
        self._folder = Path(tempfile.mkdtemp(dir=scratch))
        self._rows = 0
        (self._folder / "call.sql").write_text(_BARE_SCRIPT)
        database.ask(_BARE_TABLE)

    def round_trips(self, count: int) -> list[float]:
        """Microseconds for each of `count` calls."""
        self._run(count, "--log", "--log-prefix=times")
        [log] = self._folder.glob("times.*")
        lines = log.read_text().splitlines()
        log.unlink()
        return [float(line.split()[2]) for line in lines]

    def throughput(self, count: int) -> list[float]:
        """Calls a second, without the time to connect."""
        return [float(re.findall(r"tps = ([\d.]+)", self._run(count))[-1])]

    def _run(self, count: int, *flags: str) -> str:
        program = self._database.programs / "pgbench"
        options = ["--no-vacuum", "--protocol=prepared", "--file=call.sql", *flags]
        argv = [str(program), *options, f"--transactions={count}", self._database.url]
        report = subprocess.check_output(argv, cwd=self._folder, text=True)
        self._rows += 2 * count
        expect(int(self._database.ask("SELECT count(*) FROM bare")), self._rows)
        return report
