"""`sidecall check`."""

import json
import os
import signal
import subprocess
import sys

from docs_examples import block, run_shell, write_files

PAGE = "docs/agents-yaml.md"


def found(done):
    return [
        (each["severity"], each.get("file", "").rpartition("/")[2], each.get("line"))
        for each in json.loads(done.stdout)["diagnostics"]
    ]


def test_the_examples_of_the_manual(sidecall, tmp_path):
    write_files(PAGE, tmp_path)
    assert found(sidecall("check", "--tools", "tools.py", "--json")) == []
    printed = run_shell(block(PAGE, "sh", containing="typo.yaml"), tmp_path)
    assert printed == block(PAGE, "text")


def test_warnings_fail_only_when_strict(sidecall, tmp_path):
    (tmp_path / "agents.yaml").write_text("roles:\n  a: {tasks: [x], tools: [any]}\nmemory: on\n")
    assert found(sidecall("check", "--json")) == [("warning", "agents.yaml", 3)]
    sidecall("check", "--strict", status=1)


def test_one_run_reports_every_file(sidecall, tmp_path):
    (tmp_path / "a.yaml").write_text("roles:\n  a:\n\tgoal: x\n")
    (tmp_path / "one.py").write_text("\ndef f(:\n")
    (tmp_path / "two.py").write_text("import no_such_module\n")
    (tmp_path / "other.toml").write_text("\n\n\n[[pyhton]]\n")
    files = "a.yaml", "gone.yml", "one.py", "two.py", "other.toml"
    assert set(found(sidecall("check", *files, "--json", status=1))) == {
        ("error", "a.yaml", 3),
        ("error", "gone.yml", None),
        ("error", "one.py", 2),
        ("error", "two.py", 1),
        ("error", "other.toml", 4),
    }
    printed = sidecall("check", *files, status=1).stdout
    assert "def f(:" in printed
    assert "\x1b" not in printed
    assert printed.endswith(": 5 errors.\n")


def test_finds_a_guard_that_guards_nothing_and_a_name_that_is_taken(sidecall, tmp_path, state):
    (tmp_path / "tools.py").write_text("def refund(): ...\n")
    (tmp_path / "more.py").write_text("def refund(): ...\n")
    (tmp_path / "sidecall.toml").write_text('[[python]]\nfile = "tools.py"\n[tool.refnud]\n')
    assert found(sidecall("check", "--json")) == [("warning", "sidecall.toml", 3)]
    assert "'refund' is left out" in sidecall("check", "more.py", status=1).stdout
    assert list(state.iterdir()) == []


def test_nothing_to_check_is_wrong_usage(sidecall):
    assert "sidecall init" in sidecall("check", status=2).stderr
    assert "notes.txt" in sidecall("check", "notes.txt", status=2).stderr


def test_ctrl_c_ends_a_check_whose_tools_hang(binary, tmp_path):
    os.mkfifo(tmp_path / "alive")
    hang = "import time\nalive = open('alive', 'w')\ntime.sleep(600)\n"
    (tmp_path / "tools.py").write_text(hang)
    argv = [binary, "check", "tools.py", "--python", sys.executable]
    process = subprocess.Popen(argv, cwd=tmp_path, stderr=subprocess.PIPE, text=True)
    with open(tmp_path / "alive") as alive:
        process.send_signal(signal.SIGINT)
        assert alive.read() == "", "the pipe closes when the worker has ended"
    assert process.communicate()[1] == "error: Interrupted.\n"
    assert process.returncode == 1


def test_a_role_may_name_a_tool_by_its_class(sidecall, tmp_path):
    members = "name, description = 'Web Search', 'Searches.'; run = lambda self, query: query"
    (tmp_path / "tools.py").write_text(f"class SearchTool: {members}\n")
    team = "roles:\n  clerk:\n    tasks: [Look]\n    tools:\n    - SearchTool\n    - OtherTool\n"
    (tmp_path / "agents.yaml").write_text(team)
    done = sidecall("check", "--tools", "tools.py", "--json")
    assert found(done) == [("warning", "agents.yaml", 6)]
