"""The guides' terminal sessions print what the guides show."""

import subprocess
import sys

from docs_examples import block, write_files
from walkthrough import Walkthrough

APPROVAL = "docs/approval.md"


def test_approval_at_the_terminal_by_a_callback_and_later(binary, tmp_path):
    write_files(APPROVAL, tmp_path)
    for script in ("at_the_terminal.py", "with_a_callback.py", "for_later.py"):
        Walkthrough(tmp_path).play(block(APPROVAL, "console", containing=f"$ python {script}"))


def test_approval_from_a_second_terminal(binary, tmp_path):
    write_files(APPROVAL, tmp_path)
    argv, pipe = [sys.executable, "from_elsewhere.py"], subprocess.PIPE
    with subprocess.Popen(argv, cwd=tmp_path, stdout=pipe, stderr=pipe, text=True) as waiting:
        try:
            assert "sidecall approvals approve" in waiting.stderr.readline()
            Walkthrough(tmp_path).play(block(APPROVAL, "console", containing="C3"))
            assert waiting.stdout.readline() == "Refunded 80.00 on order C3.\n"
        finally:
            waiting.kill()
