"""The examples on the frameworks' pages, each run as a script against the scripted model."""

import runpy
import subprocess
import sys

import pytest

from bridge_drivers import HAS_02, HAS_07, HAS_SUCCESSORS
from docs_examples import block, run_python, run_shell, write_files
from scripted_model import Call, repeat_result
from sidecall import Executor, set_default_executor

EXAMPLES = [
    (HAS_07, "docs/autogen.md", "SidecallWorkbench(", "Sunny in Lisbon"),
    (HAS_07, "docs/autogen.md", "autogen_tool(", "{'rate': 4.5, 'call': 'c1'}"),
    (HAS_07, "docs/running.md", "AgentsRunner(", "Sunny in Lisbon"),
    (HAS_02, "docs/autogen-v02.md", "register_tools(", "Sunny in Lisbon"),
    (HAS_02, "docs/autogen-v02.md", "adopt(", "Sunny in Lisbon"),
    (HAS_02 or HAS_07, "docs/migrating.md", "AgentsRunner(", "Sunny in Lisbon"),
    (HAS_SUCCESSORS, "docs/successors.md", "ag2_tools(", "Sunny in Lisbon"),
    (HAS_SUCCESSORS, "docs/successors.md", "maf_tools(", "Sunny in Lisbon"),
]


@pytest.fixture(autouse=True)
def script(model, binary):
    model.turns += [Call("get_weather", {"city": "Lisbon"}), repeat_result]


@pytest.mark.parametrize(("page", "marker", "printed"), [row for here, *row in EXAMPLES if here])
def test_an_example(page, marker, printed, tmp_path, monkeypatch, capsys, caplog):
    """In this process, which has spent seconds on importing the framework already."""
    write_files(page, tmp_path)
    (tmp_path / "example.py").write_text(block(page, "python", containing=marker))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    default = Executor()
    set_default_executor(default)
    try:
        runpy.run_path("example.py", run_name="__main__")
    finally:
        set_default_executor(None)
        default.close()
        for file in tmp_path.glob("*.py"):
            sys.modules.pop(file.stem, None)
    assert printed in capsys.readouterr().out + caplog.text  # AG2 prints through a logger


if HAS_07:  # test_run_command.py has the command on the other AutoGens

    def test_the_command_prints_what_its_page_shows(tmp_path):
        write_files("docs/running.md", tmp_path)
        out = run_shell(f"exec 2>&1\n{block('docs/running.md', 'sh')}", tmp_path)
        assert out == block("docs/running.md", "text") + "Sunny in Lisbon\n"


if HAS_07:

    def test_the_guide_to_approving_tomorrow(model, tmp_path):
        model.turns[:] = [Call("refund", {"order": "A7"}), repeat_result]
        write_files("docs/pausing.md", tmp_path)
        out = run_shell(block("docs/pausing.md", "sh"), tmp_path).splitlines()
        assert (out[0], *out[2:]) == ("It still waits.", "Refunded A7.")
        argv = [sys.executable, "listen.py"]
        with subprocess.Popen(argv, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as listener:
            heard = listener.stdout.readline()
            listener.kill()
        assert heard == "refund approved\n"


if HAS_02:

    def test_the_guide_to_approving_tomorrow_in_a_chat(model, tmp_path):
        model.turns[:] = [Call("refund", {"order": "A7"}), repeat_result]
        code = block("docs/pausing.md", "python", containing="chat_or_pause")
        assert run_python(code, tmp_path).splitlines()[-1] == "Refunded A7."
