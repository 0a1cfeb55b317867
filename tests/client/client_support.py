"""Helpers for the client's tests."""

import contextlib
import contextvars
import functools
import os
import queue
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest

from sidecall import ToolTimeoutError
from wire import PATIENCE, growing_timeouts


def sidecar_pid(executor):
    executor.start()
    return executor._engine._session.connection.process.pid


def time_out(executor, tool, *, saying):
    """The error of a call that has timed out at the stage whose message has these words."""
    for seconds in growing_timeouts():
        with pytest.raises(ToolTimeoutError) as timeout:
            executor.call(tool, timeout=seconds)
        if saying in str(timeout.value):
            return timeout.value


def start_script(folder, code, *args):
    """A host process, in a process group of its own, with pipes for its stdin and stdout."""
    path = folder / f"host_{len(os.listdir(folder))}.py"
    path.write_text(textwrap.dedent(code))
    pipe = subprocess.PIPE
    argv = [sys.executable, "-u", path, *args]
    return subprocess.Popen(
        argv, cwd=folder, stdin=pipe, stdout=pipe, stderr=pipe, text=True, start_new_session=True
    )


def run_script(folder, code, *args):
    """The script's stdout. It must succeed and leave no traceback."""
    with start_script(folder, code, *args) as host:
        try:
            out, errors = host.communicate(timeout=PATIENCE)
        finally:
            host.kill()
    assert host.returncode == 0 and "Traceback" not in errors, errors
    return out


def warnings_in(caplog):
    return [each.getMessage() for each in caplog.records if each.levelname == "WARNING"]


@contextlib.contextmanager
def in_flight(executor, tool, count=1):
    """Holds calls that report progress and then wait. Gives their reports, and cancels them."""
    reports = queue.SimpleQueue()
    with ThreadPoolExecutor(count) as threads, executor.scope():
        for _ in range(count):
            call = functools.partial(executor.call, tool, on_progress=reports.put)
            threads.submit(contextvars.copy_context().run, call)
        yield [reports.get(timeout=PATIENCE) for _ in range(count)]
