"""What every test gets: this checkout's client and binary, and a state folder of its own.

The client and the binary are named in the environment, so that subprocesses find them too.
"""

import contextlib
import gc
import itertools
import os
import signal
import ssl
import subprocess
from pathlib import Path

import pytest

from browser import NO_CHROMIUM, find_chromium
from postgres import NO_PGBOUNCER, NO_POSTGRES, Pooler, Proxy, Server, find_pgbouncer, find_postgres
from sidecall import Executor
from wire import Host, write

ROOT = Path(__file__).resolve().parent.parent
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")

os.environ["PYTHONPATH"] = str(ROOT / "clients" / "python")
os.environ.setdefault("SIDECALL_BIN", str(TARGET / "debug" / "sidecall"))
# No test may reach the developer's own model account or database, or sign with their key.
for name in list(os.environ):
    if name.startswith(("OPENAI_", "PG")) or name == "SIDECALL_LEDGER_KEY":
        del os.environ[name]
# A shell starts background jobs with Ctrl-C ignored, and the tests' children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What the tests import lives to the end, so the garbage collector need not sweep it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(scope="session", autouse=True)
def _session_state(tmp_path_factory):
    """Covers sidecars that fixtures of a wider scope start, before `state` is set."""
    os.environ["SIDECALL_STATE"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(autouse=True)
def state(tmp_path_factory, monkeypatch):
    """This test's state folder, which is also `SIDECALL_STATE`."""
    folder = tmp_path_factory.mktemp("state")
    monkeypatch.setenv("SIDECALL_STATE", str(folder))
    return folder


@pytest.fixture(scope="session")
def root():
    """The checkout."""
    return ROOT


@pytest.fixture(scope="session")
def binary():
    """The path of the `sidecall` under test, as a string."""
    path = os.environ["SIDECALL_BIN"]
    if not Path(path).is_file():
        pytest.fail(f"{path} does not exist: run `make build`, or set SIDECALL_BIN", pytrace=False)
    return path


@pytest.fixture(scope="session")
def corpus():
    """The folder of real files and schemas. Without the variable, the test is skipped."""
    folder = os.environ.get("SIDECALL_CORPUS")
    if not folder:
        pytest.skip("SIDECALL_CORPUS is not set")
    if not Path(folder).is_dir():
        pytest.fail(f"SIDECALL_CORPUS names {folder}, which is not a folder", pytrace=False)
    return Path(folder).resolve()


def _require(program, reason, variable="SIDECALL_REQUIRE_POSTGRES"):
    """Skips a test whose program is missing, or fails it if `variable` is set."""
    if program:
        return
    if os.environ.get(variable):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def postgres():
    """A PostgreSQL that tests share. One that stops its server starts a `Server` of its own."""
    _require(find_postgres(), NO_POSTGRES)
    with Server() as server:
        yield server


@pytest.fixture
def database(postgres, state, monkeypatch):
    """The URL of an empty database, which takes the place of `state` in `SIDECALL_STATE`."""
    # Not at a test's end, when its sidecars may still be running.
    postgres.drop_databases()
    url = postgres.new_database()
    monkeypatch.setenv("SIDECALL_STATE", url)
    # The logs, which still need a folder, stay out of the developer's own.
    monkeypatch.setenv("XDG_STATE_HOME", str(state))
    return url


@pytest.fixture(scope="session")
def pooler(postgres):
    """PgBouncer in transaction mode, in front of `postgres`."""
    _require(find_pgbouncer(), NO_PGBOUNCER)
    with Pooler(postgres) as pooler:
        yield pooler


@pytest.fixture(scope="session")
def chromium():
    """The path of the machine's browser."""
    path = find_chromium()
    _require(path, NO_CHROMIUM, "SIDECALL_REQUIRE_BROWSER")
    return path


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """The path of a certificate for 127.0.0.1, and a server's context that shows it."""
    folder = tmp_path_factory.mktemp("tls")
    write(folder / "openssl.cnf", "[req]\ndistinguished_name = name\n[name]\n")
    command = """
        openssl req -x509 -nodes -subj /CN=loopback -newkey rsa:2048 -config openssl.cnf
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false
        -out certificate.pem -keyout key.pem
    """
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "certificate.pem", folder / "key.pem")
    return str(folder / "certificate.pem"), tls


@pytest.fixture(params=["folder", "database"])
def each_store(request):
    """Runs a test once on SQLite and once on PostgreSQL."""
    if request.param == "database":
        request.getfixturevalue("database")
    return request.param


@pytest.fixture
def sidecar(binary, tmp_path):
    """`sidecar(toml)` starts one, whose `ran` lists the calls that its host tools have echoed."""
    numbers = itertools.count()

    def start(config="", *flags, **popen):
        path = write(tmp_path / f"{next(numbers)}.toml", config)
        host = hosts.enter_context(Host(binary, "--config", path, *flags, **popen))
        host.ran = host.echo()
        return host

    with contextlib.ExitStack() as hosts:
        yield start


@pytest.fixture
def proxy(postgres):
    """A proxy in front of `postgres`, which fails on request."""
    with Proxy(postgres) as proxy:
        yield proxy


@pytest.fixture(scope="session")
def python_of():
    """`python_of("v02")` is the interpreter of an environment described in requirements/."""

    def find(environment):
        python = ROOT / ".venvs" / environment / "bin" / "python"
        if not python.exists():
            pytest.fail(f"{python} does not exist: run `make envs`", pytrace=False)
        return str(python)

    return find


@pytest.fixture
def serve(binary):
    """`serve(tool, ..., **options)` is an executor that is closed after the test."""
    executors = []

    def make(*tools, **options):
        executors.append(Executor(tools, **options))
        return executors[-1]

    yield make
    for executor in executors:
        executor.close()
