"""A binary that is started through a symbolic link, as `pipx` and `uv tool` install it."""

import os
import shlex
import shutil
import subprocess
import sys

from wire import write

TOOLS = """
import os

def which_python():
    return os.environ.get("STARTED_BY")
"""


def test_workers_run_in_the_python_beside_the_real_binary(binary, tmp_path):
    for name in ("installed", "linked"):
        (tmp_path / name).mkdir()
        python = tmp_path / name / "python3"
        python.write_text(f'#!/bin/sh\nSTARTED_BY={name} exec {shlex.quote(sys.executable)} "$@"\n')
        python.chmod(0o755)
    installed, link = tmp_path / "installed/sidecall", tmp_path / "linked/sidecall"
    try:
        os.link(os.path.realpath(binary), installed)
    except OSError:
        shutil.copy(binary, installed)
    link.symlink_to(installed)

    command = [link, "call", "which_python", "--tools", write(tmp_path / "tools.py", TOOLS)]
    called = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert called.stdout.strip() == "installed"
