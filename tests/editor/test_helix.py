"""Helix on a terminal, set up as docs/editors.md says, in a project of `sidecall init`."""

import os
import pty
import re
import select
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from docs_examples import block, run_shell
from wire import wait_until

PAGE = "docs/editors.md"
# Helix moves the cursor over a blank in place of writing it.
ESCAPES_AND_BLANKS = re.compile(rb"\x1b\[[0-?]*[ -/]*[@-~]|\s")
DEVICE_QUERY, DEVICE_ANSWER = b"\x1b[c", b"\x1b[?6c"


class Terminal:
    def __init__(self, descriptor):
        self.descriptor = descriptor

    def type(self, keys, *, until):
        """Types `keys`, and waits for the text `until` to be drawn."""
        os.write(self.descriptor, keys.encode())
        drawn = b""
        while until.replace(" ", "").encode() not in ESCAPES_AND_BLANKS.sub(b"", drawn):
            readable, _, _ = select.select([self.descriptor], [], [], 60)
            assert readable, f"no {until!r} in {ESCAPES_AND_BLANKS.sub(b'', drawn)[-2000:]}"
            more = os.read(self.descriptor, 1 << 16)
            if DEVICE_QUERY in more:
                os.write(self.descriptor, DEVICE_ANSWER)
            drawn += more

    def wait_for(self, condition):
        """For what is not drawn. Helix stops if its output is not read."""

        def holds():
            while select.select([self.descriptor], [], [], 0)[0]:
                os.read(self.descriptor, 1 << 16)
            return condition()

        wait_until(holds)


@pytest.fixture
def helix(root, binary, tmp_path):
    hx = shutil.which("hx", path=root / ".venvs/helix/bin") or shutil.which("hx")
    if not hx:
        pytest.skip("Helix is neither in .venvs/helix nor on the PATH")
    project, settings = tmp_path / "project", tmp_path / "config/helix"
    run_shell("sidecall init project", tmp_path)
    settings.mkdir(parents=True)
    shutil.copy(root / "clients/helix/languages.toml", settings)
    (project / ".helix").mkdir()
    (project / ".helix/languages.toml").write_text(block(PAGE, "toml", containing="--config"))
    with (project / "sidecall.toml").open("a") as file:
        file.write('[[rule]]\naction = "allow"\ntool = "get_weather"\nwhen = "has(args.ciyt)"\n')

    programs = [str(Path(binary).parent), str(Path(sys.executable).parent), os.environ["PATH"]]
    env = {
        **os.environ,
        "PATH": os.pathsep.join(programs),
        "VIRTUAL_ENV": sys.prefix,
        "TERM": "xterm-256color",
        "XDG_CONFIG_HOME": str(settings.parent),
        "XDG_CACHE_HOME": str(tmp_path),
        "XDG_STATE_HOME": str(tmp_path),
    }
    ours, theirs = pty.openpty()
    subprocess.run(["stty", "rows", "40", "cols", "200"], stdin=theirs, check=True)
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    argv = [hx, "sidecall.toml:14:18"]
    with subprocess.Popen(argv, cwd=project, env=env, start_new_session=True, **streams) as process:
        os.close(theirs)
        yield Terminal(ours)
        process.kill()
    os.close(ours)


def test_marks_explains_completes_and_calls(helix, tmp_path):
    helix.type("", until="has no argument 'ciyt'")
    helix.type("miwc", until="INS")
    helix.type("\x18", until="field")
    # Ctrl-N chooses the one completion, whose description then shows.
    helix.type("\x0e", until="The city's name.")
    helix.type("\x1b", until="NOR")
    helix.type(":write\r", until="written")
    assert "has(args.city)" in (tmp_path / "project/sidecall.toml").read_text()

    helix.type(":open agents.yaml\r", until="forecaster")
    call = block(PAGE, "text", containing="lsp-workspace-command").strip()
    helix.type(call + "\r", until="sunny")
    helix.type(':lsp-workspace-command sidecall.call "send_message" {"text": "a"}\r', until="")
    log = tmp_path / "helix/helix.log"
    helix.wait_for(lambda: "denied: the editor could not ask" in log.read_text())
    assert not (tmp_path / "project/outbox.txt").exists()
