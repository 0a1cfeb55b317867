"""A real PostgreSQL for tests, and what can stand between it and a client: PgBouncer, or a proxy
that fails on request. Everything listens on loopback, and ends with this process.

`python tests/postgres.py COMMAND...` runs a command with a fresh server's `admin_url` in
SIDECALL_TEST_POSTGRES. `--find` prints the folder of the server's programs, if there is one.
"""

import base64
import contextlib
import hashlib
import hmac
import itertools
import os
import random
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

ROOT = Path(__file__).resolve().parent.parent
PATIENCE = 60
LOOPBACK = "127.0.0.1"
ADMIN, OWNER = "postgres", "app"
NOBODY = 65534
# PostgreSQL and PgBouncer refuse to run as root.
UNPRIVILEGED = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
STOP_SIGNALS = {"fast": signal.SIGINT, "immediate": signal.SIGQUIT}
NO_POSTGRES = "PostgreSQL is not installed, and `make test` installs it only with micromamba"
NO_PGBOUNCER = "PgBouncer is not installed"


def find_postgres():
    """The folder of the server's programs, or None."""
    folders = []
    if on_path := shutil.which("postgres"):
        folders.append(Path(on_path).resolve().parent)
    if shutil.which("pg_config"):
        asked = subprocess.run(["pg_config", "--bindir"], capture_output=True, text=True)
        folders += map(Path, asked.stdout.splitlines())
    folders += sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    folders.append(ROOT / ".venvs/postgres/bin")
    for folder in folders:
        if all((folder / name).exists() for name in ("postgres", "initdb", "psql")):
            return folder
    return None


def find_pgbouncer():
    """The program, or None. Debian puts it where an ordinary user's PATH does not look."""
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


def without_libpq_settings(environment):
    """The developer's PGHOST or PGPASSWORD must not lead a test to their own database."""
    return {name: value for name, value in environment.items() if not name.startswith("PG")}


def _run(argv, *, variables=(), **options):
    environment = without_libpq_settings(os.environ) | dict(variables)
    done = subprocess.run(argv, env=environment, capture_output=True, encoding="utf-8", **options)
    if done.returncode:
        raise RuntimeError(f"{Path(argv[0]).name} failed: {done.stderr}")
    return done.stdout


def _free_port():
    """One below the ephemeral range, so that no outgoing connection takes it during a restart."""
    while True:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind((LOOPBACK, random.SystemRandom().randrange(12_000, 32_000)))
            return probe.getsockname()[1]


def _with_port(url, port):
    parts = urlsplit(url)
    return parts._replace(netloc=f"{parts.netloc.rpartition(':')[0]}:{port}").geturl()


def _scram_secret(password, iterations):
    """What a server keeps of a password, as in RFC 5803."""
    salt = secrets.token_bytes(16)
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, iterations)
    stored_key = hashlib.sha256(hmac.digest(salted, b"Client Key", "sha256")).digest()
    server_key = hmac.digest(salted, b"Server Key", "sha256")
    parts = [base64.b64encode(part).decode() for part in (salt, stored_key, server_key)]
    return "SCRAM-SHA-256${}:{}${}:{}".format(iterations, *parts)


class _Daemon:
    """A program with a temporary folder. A shell ends the one and removes the other when its
    input closes, which happens however this process ends."""

    WATCHDOG = """read _
        [ -f "$1/pid" ] && kill -s "$2" "$(cat "$1/pid")"
        for _ in 1 2 3 4 5; do rm -rf "$1" && break; sleep 1; done"""

    def __init__(self, name, last_signal=signal.SIGQUIT):
        self.last_signal = last_signal
        self.folder = Path(tempfile.mkdtemp(prefix=f"sidecall-{name}-"))
        self.log = self.folder / "log"
        self.process = None
        self.watchdog = subprocess.Popen(
            ["sh", "-c", self.WATCHDOG, "watchdog", self.folder, last_signal.name[3:]],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self.hand_over(self.folder)

    def hand_over(self, path):
        if UNPRIVILEGED:
            os.chown(path, NOBODY, NOBODY)

    def start(self, argv, *, ready):
        """Returns once the program has logged `ready`."""
        with open(self.log, "ab") as log:
            began = log.tell()
            self.process = subprocess.Popen(
                argv,
                cwd=self.folder,
                env=without_libpq_settings(os.environ),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **UNPRIVILEGED,
            )
        (self.folder / "pid").write_text(str(self.process.pid))
        deadline = time.monotonic() + PATIENCE
        while ready not in (logged := self.log.read_bytes()[began:].decode(errors="replace")):
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{argv[0]} did not start:\n{logged}")
            time.sleep(0.005)

    def stop(self, signal_number):
        if self.process:
            self.process.send_signal(signal_number)
            self.process.wait(PATIENCE)
            (self.folder / "pid").unlink()
            self.process = None

    def close(self):
        try:
            self.stop(self.last_signal)
        finally:
            # A line as well as the end, because a fork of this process may hold the pipe open.
            self.watchdog.communicate(b"\n", PATIENCE)


class Server:
    """A context manager. Without `durable`, nothing is synced to the disk, and logging in is
    cheap. With `tls`, it offers a certificate that `ca_file` has signed, for `localhost` and not
    for the URLs' 127.0.0.1."""

    def __init__(self, *, durable=False, tls=False):
        self.durable, self.tls = durable, tls
        self.bin = find_postgres()
        if not self.bin:
            raise RuntimeError(NO_POSTGRES)
        self.password = f"p@ss:w/rd%?#-{secrets.token_hex(8)}"
        # The usual 4,096 iterations are most of what a debug build spends on a connection.
        self.scram_secret = _scram_secret(self.password, 4096 if durable else 1)
        self.ca_file = None
        self._numbers, self._databases = itertools.count(1), []

    def __enter__(self):
        self._daemon = _Daemon("postgres")
        self.folder, self.log = self._daemon.folder, self._daemon.log
        try:
            self._initialise()
            if self.tls:
                self._make_certificates()
            self.port = _free_port()
            self.admin_url = self._url(ADMIN, "postgres")
            self.start()
            self.sql(self.admin_url, f"CREATE ROLE {OWNER} LOGIN PASSWORD '{self.scram_secret}'")
        except BaseException:
            self._daemon.close()
            raise
        return self

    def __exit__(self, *_):
        self._daemon.close()

    def new_database(self):
        """The URL of an empty database, for its owner, who is no superuser."""
        name = f"test_{next(self._numbers)}"
        self.sql(self.admin_url, f"CREATE DATABASE {name} OWNER {OWNER}")
        self._databases.append(name)
        return self._url(OWNER, name)

    def drop_databases(self):
        """Drops all that `new_database` has made. Each takes megabytes, in hundreds of files."""
        while self._databases:
            self.sql(self.admin_url, f"DROP DATABASE {self._databases.pop()} WITH (FORCE)")

    def sql(self, url, statement):
        """A line for each row, with `|` between columns. Raises RuntimeError if it fails."""
        parts = urlsplit(url)
        variables = {"PGPASSWORD": unquote(parts.password or ""), "PGCLIENTENCODING": "UTF8"}
        public_url = url.replace(f":{parts.password}@", "@", 1)
        argv = [self.bin / "psql", "-AtqXw", "-v", "ON_ERROR_STOP=1", "-d", public_url]
        return _run(argv, input=statement, variables=variables).removesuffix("\n")

    def start(self):
        settings = {
            "port": self.port,
            "listen_addresses": LOOPBACK,
            "unix_socket_directories": "",
            "max_connections": 200,
            "fsync": "on" if self.durable else "off",
            "ssl": "on" if self.tls else "off",
        }
        flags = [f"--{name}={value}" for name, value in settings.items()]
        argv = [self.bin / "postgres", "-D", "data", *flags]
        self._daemon.start(argv, ready="database system is ready to accept connections")

    def stop(self, mode="fast"):
        """After `immediate`, the next start is a recovery from a crash."""
        self._daemon.stop(STOP_SIGNALS[mode])

    def restart(self, mode="fast"):
        self.stop(mode)
        self.start()

    def _url(self, role, database):
        password = quote(self.password, safe="")
        return f"postgresql://{role}:{password}@{LOOPBACK}:{self.port}/{database}"

    def _initialise(self):
        (self.folder / "password").write_text(self.scram_secret)
        self._daemon.hand_over(self.folder / "password")
        flags = ["--auth=scram-sha-256", "--pwfile=password", "--encoding=UTF8", "--locale=C"]
        argv = [self.bin / "initdb", "-D", "data", "-U", ADMIN, "--no-sync", *flags]
        _run(argv, cwd=self.folder, **UNPRIVILEGED)

    def _make_certificates(self):
        def certify(name, subject, *extensions, signer=()):
            # The system's configuration would make every certificate an authority.
            (self.folder / "openssl.cnf").write_text(
                "[req]\ndistinguished_name = name\n[name]\n[extensions]\n" + "\n".join(extensions)
            )
            argv = ["openssl", "req", "-x509", "-config", "openssl.cnf", "-subj", f"/CN={subject}"]
            argv += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]
            argv += ["-extensions", "extensions", "-keyout", f"{name}.key", "-out", f"{name}.crt"]
            _run([*argv, *signer], cwd=self.folder)
            for suffix in ("key", "crt"):
                self._daemon.hand_over(self.folder / f"{name}.{suffix}")

        certify("ca", "sidecall tests", "basicConstraints = critical, CA:TRUE")
        signer = ["-CA", "ca.crt", "-CAkey", "ca.key"]
        certify("data/server", "localhost", "subjectAltName = DNS:localhost", signer=signer)
        self.ca_file = self.folder / "ca.crt"


class Pooler:
    """A context manager: PgBouncer in transaction mode, for every database of a server."""

    def __init__(self, server):
        self.server, self.program = server, find_pgbouncer()
        if not self.program:
            raise RuntimeError(NO_PGBOUNCER)

    def __enter__(self):
        # Under `make test &` in a script, PgBouncer would inherit a SIGQUIT that is ignored.
        self._daemon, self.port = _Daemon("pgbouncer", signal.SIGKILL), _free_port()
        self.log = self._daemon.log
        settings = [
            "[databases]",
            f"* = host={LOOPBACK} port={self.server.port}",
            "[pgbouncer]",
            f"listen_addr = {LOOPBACK}",
            f"listen_port = {self.port}",
            "unix_socket_dir =",
            "auth_type = scram-sha-256",
            "auth_file = users",
            "pool_mode = transaction",
            # A client that counts on getting the same connection again is soon found out.
            "server_round_robin = 1",
            # Each test has a database, and the pools of finished tests would fill the server.
            "server_idle_timeout = 5",
        ]
        users = [f'"{role}" "{self.server.scram_secret}"' for role in (ADMIN, OWNER)]
        try:
            for name, lines in {"pgbouncer.ini": settings, "users": users}.items():
                (self._daemon.folder / name).write_text("\n".join(lines) + "\n")
                self._daemon.hand_over(self._daemon.folder / name)
            self._daemon.start([self.program, "pgbouncer.ini"], ready="process up")
        except BaseException:
            self._daemon.close()
            raise
        return self

    def __exit__(self, *_):
        self._daemon.close()

    def through(self, url):
        return _with_port(url, self.port)


class _Connection:
    """A client of the proxy, and its own socket to the server."""

    def __init__(self, client, server):
        self.client, self.server = client, server
        # Once its answer is to be lost: the event that says when it has been.
        self.lost = None
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def shut_down(self):
        for end in (self.client, self.server):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class Proxy:
    """A TCP proxy in front of a server or a pooler. It listens at once, until `close` or the end
    of its `with` block."""

    # The message that ends an answer, ReadyForQuery, without the byte that gives its status.
    READY = b"Z\0\0\0\5"

    def __init__(self, server):
        self._target = (LOOPBACK, server.port)
        self._listener = socket.create_server((LOOPBACK, 0))
        self.port = self._listener.getsockname()[1]
        self._lock, self._connections = threading.Lock(), set()
        self._is_refusing, self._is_closed, self._to_lose = False, False, None
        self._flowing = threading.Event()
        self._flowing.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._is_closed = True
        # Closing a listener does not wake the thread that accepts on it, and a connection does.
        with contextlib.suppress(OSError):
            socket.create_connection((LOOPBACK, self.port)).close()
        self.cut()
        self.resume()

    def through(self, url):
        return _with_port(url, self.port)

    @property
    def open_connections(self):
        """How many there are. One that ends during a stall counts until `resume`."""
        return len(self._connections)

    def cut(self):
        """Closes every connection, and drops what a stall has held back."""
        with self._lock:
            while self._connections:
                self._connections.pop().shut_down()

    def stall(self):
        """Holds back everything in both directions, on new connections too, until `resume`."""
        self._flowing.clear()

    def resume(self):
        self._flowing.set()

    def refuse(self, refusing=True):
        """Whether new connections are closed at once. Those that are open stay."""
        self._is_refusing = refusing

    def lose_next_answer(self, containing=b""):
        """The server gets the next message with these bytes, and its client is cut off in place
        of the answer. Returns an event that is set then. It cannot see into TLS."""
        lost = threading.Event()
        self._to_lose = (containing, lost)
        return lost

    def _accept(self):
        with self._listener:
            while not self._is_closed:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        with client, socket.socket() as server:
            with self._lock:
                if self._is_refusing or self._is_closed or server.connect_ex(self._target):
                    return
                connection = _Connection(client, server)
                self._connections.add(connection)
            answers = threading.Thread(target=self._pass_answers, args=[connection], daemon=True)
            answers.start()
            self._pass_requests(connection)
            answers.join()

    def _receive(self, end):
        data = b""
        with contextlib.suppress(OSError):
            data = end.recv(1 << 16)
        self._flowing.wait()
        return data

    def _pass_requests(self, connection):
        before = b""
        with contextlib.suppress(OSError):
            while data := self._receive(connection.client):
                with self._lock:
                    if self._to_lose:
                        wanted, lost = self._to_lose
                        # The bytes may begin in the read before this one.
                        if wanted in before[max(0, len(before) - len(wanted) + 1) :] + data:
                            connection.lost, self._to_lose = lost, None
                connection.server.sendall(data)
                before = data
        self._end(connection)

    def _pass_answers(self, connection):
        dropped = b""
        with contextlib.suppress(OSError):
            while data := self._receive(connection.server):
                if not connection.lost:
                    connection.client.sendall(data)
                    continue
                dropped += data
                if self.READY in dropped:
                    break
        self._end(connection)
        if connection.lost:
            connection.lost.set()

    def _end(self, connection):
        with self._lock:
            self._connections.discard(connection)
            connection.shut_down()


def main(command):
    folder = find_postgres()
    if command == ["--find"]:
        print(folder or "")
        return 0
    if not command:
        return __doc__
    environment = without_libpq_settings(os.environ)
    if folder:
        with Server() as server:
            environment["SIDECALL_TEST_POSTGRES"] = server.admin_url
            return subprocess.call(command, env=environment)
    if os.environ.get("SIDECALL_REQUIRE_POSTGRES"):
        return NO_POSTGRES
    print(f"{NO_POSTGRES}: the tests that need it are skipped", file=sys.stderr)
    return subprocess.call(command, env=environment)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
