"""What the store's tests share: the command line, the database behind its back, and a terminal."""

import contextlib
import fcntl
import json
import os
import pty
import re
import select
import sqlite3
import struct
import subprocess
import termios
import time

from wire import PATIENCE, schema

REFUND = schema(order="string", amount="number")
HOSTILE = "\x1b[2J\x1b]0;title\x07\r\n\x9b31m\u202eevil\u200b\x7f"
OBEYED = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e\u200b]")


def environment(**variables):
    return {**os.environ, **{name: str(value) for name, value in variables.items()}}


def run(*words, status=0, **variables):
    """Runs `sidecall`, and checks its exit status."""
    done = subprocess.run(
        [os.environ["SIDECALL_BIN"], *map(str, words)],
        capture_output=True,
        encoding="utf-8",
        env=environment(**variables),
        stdin=subprocess.DEVNULL,
        start_new_session=True,
        timeout=PATIENCE,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def printed(*words, **options):
    return json.loads(run(*words, "--json", **options).stdout)


def entries(*flags):
    return printed("ledger", "list", *flags)["entries"]


def defer(host, arguments, name="refund", **params):
    """Returns the approval's id."""
    return host.defer(name, arguments, **params)


def connect(state):
    return contextlib.closing(sqlite3.connect(state / "store.db", isolation_level=None))


def execute(state, script):
    with connect(state) as database:
        database.executescript(script)


def rows(state, query):
    with connect(state) as database:
        return database.execute(query).fetchall()


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


class Screen:
    """`sidecall` on a terminal of its own, 80 columns wide, with no colour."""

    def __init__(self, *words, **variables):
        self.keyboard, terminal = pty.openpty()
        fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
        self.process = subprocess.Popen(
            [os.environ["SIDECALL_BIN"], *map(str, words)],
            stdin=terminal,
            stdout=terminal,
            stderr=terminal,
            env=environment(NO_COLOR=1, VISUAL="", USER="ada", **variables),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(terminal)
        self._unread = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.keyboard)

    def until(self, text):
        """What is shown up to and including `text`."""
        deadline = time.monotonic() + PATIENCE
        while text.encode() not in self._unread:
            ready = select.select([self.keyboard], [], [], max(0, deadline - time.monotonic()))[0]
            assert ready, f"{text!r} never came: {self._unread!r}"
            self._unread += os.read(self.keyboard, 65536)
        shown, found, self._unread = self._unread.partition(text.encode())
        return (shown + found).decode().replace("\r\n", "\n")

    def type(self, line):
        os.write(self.keyboard, line.encode() + b"\n")

    def answer(self, line):
        """Waits for the question, types a line, and returns what was shown before."""
        shown = self.until("[q]uit: ")
        self.type(line)
        return shown
