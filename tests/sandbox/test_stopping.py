"""Stopping reaches the processes that have left their group, with a sandbox and without."""

import os
import signal
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from pathlib import Path

import psutil
import pytest

from sidecall import Sandbox, ToolCancelledError, ToolTimeoutError, Workers, tool
from wire import growing_timeouts, wait_until

#: Each starts `sleep` outside the group. The last has no parent or variables, and ignores SIGTERM.
STRAYS = """
setsid sleep {0} &
timeout 900 sleep {0} &
(setsid env -i sh -c 'trap "" TERM; exec sleep {0}' &)
"""


class Sleepers:
    """They are told from all other processes by how long they sleep."""

    def __init__(self):
        self.seconds = f"900.{uuid.uuid4().int % 10**12}"
        self.script = STRAYS.format(self.seconds)

    def living(self):
        every = psutil.process_iter(["cmdline"])
        return [each for each in every if each.info["cmdline"] == ["sleep", self.seconds]]

    def have_started(self):
        return len(self.living()) == 3


@pytest.fixture
def sleepers():
    yield (made := Sleepers())
    for each in made.living():
        each.kill()


@pytest.fixture(params=["command", "fork", "spawn", "sandboxed command", "sandboxed worker"])
def shell(request, serve):
    """An executor with the tool `sh`."""

    def sh(script: str) -> str:
        return subprocess.run(["sh", "-c", script], stdout=-1, text=True).stdout

    sandbox = Sandbox() if "sandboxed" in request.param else None
    table = '[[command]]\nname = "sh"\nargv = ["sh", "-c", "{script}"]'
    if "command" in request.param:
        return serve(toml=f"grace = 0.1\n{table}", sandbox=sandbox)
    workers = Workers(1, start=None if sandbox else request.param)
    return serve(tool(sh, workers=workers), toml="grace = 0.1", sandbox=sandbox)


def test_a_cancel_ends_them_before_it_is_answered(shell, sleepers):
    with ThreadPoolExecutor(1) as threads, shell.scope():
        call = threads.submit(
            copy_context().run, shell.call, "sh", {"script": f"{sleepers.script}wait"}
        )
        wait_until(sleepers.have_started)
    assert isinstance(call.exception(), ToolCancelledError) and call.exception().stopped
    assert not sleepers.living()


def test_so_does_a_timeout(shell, sleepers):
    arguments = {"script": f"{sleepers.script}wait"}
    for seconds in growing_timeouts(0.5):
        with ThreadPoolExecutor(1) as threads:
            call = threads.submit(shell.call, "sh", arguments, timeout=seconds)
            wait_until(lambda call=call: sleepers.have_started() or call.done())
            if not call.done():
                break
    assert isinstance(call.exception(), ToolTimeoutError) and call.exception().stopped
    assert not sleepers.living()


def test_what_another_call_has_left_running_on_purpose_is_spared(serve, sleepers):
    shell = serve(toml='[[command]]\nname = "sh"\nargv = ["sh", "-c", "{script}"]')
    started = f"exec >&- 2>&-; setsid sh -c 'touch left; exec sleep {sleepers.seconds}' &"
    shell.call("sh", {"script": f"{started} until [ -e left ]; do sleep 0.01; done"})
    with pytest.raises(ToolTimeoutError):
        shell.call("sh", {"script": "sleep 900"}, timeout=0.1)
    assert wait_until(sleepers.living)


@pytest.mark.parametrize("ending", ["return", "close", "kill"])
def test_a_sandbox_leaves_no_process_and_no_folder(serve, project, sleepers, ending):
    table = '[[command]]\nname = "sh"\nargv = ["sh", "-c", "{script}"]'
    shell = serve(toml=f"grace = 0.1\n{table}", sandbox=Sandbox(write=["out"]))
    locked = "mkdir -p ~/a/b; chmod 0 ~/a; echo $TMPDIR > out/folder"
    script = f"{locked}\n{sleepers.script}until [ -e out/end ]; do sleep 0.01; done"
    with ThreadPoolExecutor(1) as threads:
        threads.submit(shell.call, "sh", {"script": script})
        wait_until(sleepers.have_started)
        folder = Path((project / "out/folder").read_text().strip()).parent
        assert folder.is_dir()
        if ending == "return":
            (project / "out/end").touch()
        elif ending == "close":
            shell.close()
        else:
            os.kill(shell._engine._session.connection.process.pid, signal.SIGKILL)
    wait_until(lambda: not sleepers.living() and not folder.exists())
