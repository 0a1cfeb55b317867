"""The pytest fixture, the manual's page, and the support desk's replayed test."""

import json
import re
import shutil
import textwrap

from docs_examples import block, blocks, promised, run_python, run_shell, write_files
from scripted_model import Call, ScriptedModel

PAGE = "docs/replay.md"
#: Starting pytest and the frameworks costs more than the tests, so one process has all the runs.
PRELUDE = """
import pathlib, pytest

def run(*flags):
    status = pytest.main(["-q", "-p", "sidecall.pytest_plugin", "-p", "no:cacheprovider", *flags])
    print(f"--- exit status {int(status)} ---")
"""


def pytest_runs(script, folder):
    """The output and the exit status of each `run()` in the script."""
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "COLUMNS": "300"}
    printed = run_python(PRELUDE + textwrap.dedent(script), folder, env=env)
    parts = re.split(r"--- exit status (\d+) ---", printed)
    return [(int(status), text) for text, status in zip(parts[::2], parts[1::2], strict=False)]


def test_the_page(binary, tmp_path):
    write_files(PAGE, tmp_path)
    record, try_rules = (each.text for each in blocks(PAGE, "sh"))
    assert run_shell(record, tmp_path).splitlines()[2] == "Refunded 40 for A1."
    code = block(PAGE, "python", containing="ReplayMismatchError")
    assert run_python(code, tmp_path).splitlines() == promised(code)
    after_id = len("2026-03-02 14:07:31  5c1e09ab")
    assert run_shell(try_rules, tmp_path)[after_id:] == block(PAGE, "text")[after_id:]
    assert len((tmp_path / "payments.txt").read_text().splitlines()) == 2


OTHER_TESTS = """
import contextlib, pytest
from shop import refund
from sidecall import SidecallError

def test_swallowed(sidecall_executor):
    executor = sidecall_executor([refund], recording="recordings/a_refund.jsonl")
    with contextlib.suppress(SidecallError):
        executor.call("refund", {"order": "C3", "amount": 6})

def test_unused(sidecall_executor):
    sidecall_executor([refund], replay="recordings/a_refund.jsonl")

def test_failing(sidecall_executor):
    sidecall_executor([refund], recording="failed.jsonl").start()
    assert False
"""


def test_the_fixture_records_once_and_then_replays(binary, tmp_path):
    write_files(PAGE, tmp_path)
    (tmp_path / "test_others.py").write_text(OTHER_TESTS)
    script = """
        for flags in (["--sidecall-record=none"], [], [], ["--sidecall-record=all"]):
            run("test_refunds.py", *flags)
            payments = pathlib.Path("payments.txt")
            print("paid", payments.read_text().count("C3") if payments.exists() else 0)
        run("test_others.py")
    """
    runs = pytest_runs(script, tmp_path)
    assert [status for status, _ in runs] == [1, 0, 0, 0, 1]
    assert [text.split()[1] for _, text in runs[1:]] == ["0", "1", "1", "2"]
    assert "there is no such file" in runs[0][1]
    others = runs[-1][1]
    assert "2 failed, 1 passed, 1 warning" in others and "args.amount is 6, and was 5" in others
    assert re.search(r"UnusedRecordsWarning: .*\n\s*- line 1: refund", others)
    assert not (tmp_path / "failed.jsonl").exists()


def test_the_support_desk_passes_without_its_database_until_a_rule_changes(binary, root, tmp_path):
    shutil.copytree(root / "examples/support_desk", tmp_path, dirs_exist_ok=True)
    (tmp_path / "shop_systems.py").write_text("")  # it alone could make the database
    script = """
        run("test_desk.py")
        rules = pathlib.Path("sidecall.toml")
        rules.write_text(rules.read_text().replace("find_order", "check_identity"))
        run("test_desk.py")
    """
    (before, _), (after, report) = pytest_runs(script, tmp_path)
    assert (before, after) == (0, 1)
    assert re.search(r"The call refund .* does not replay from .*run.jsonl:5: .*was denied", report)


def test_a_team_that_strays_fails_its_run(binary, tmp_path):
    write_files(PAGE, tmp_path)
    role = "{tools: [refund], tasks: {pay: {description: Pay.}}}"
    (tmp_path / "agents.yaml").write_text(f"roles: {{clerk: {role}}}")
    arguments = {"order": "A1", "amount": 1}
    record = {"tool": "refund", "arguments": arguments, "value": "As it was."}
    (tmp_path / "run.jsonl").write_text(json.dumps(record))
    with ScriptedModel() as model:
        model.turns += [Call("refund", arguments), Call("refund", arguments), "Done."]
        script = 'sidecall run --replay run.jsonl 2>&1 || echo "exit status $?"'
        printed = run_shell(script, tmp_path, env=model.environment)
    assert "refund: As it was." in printed and "has been used, and none is left" in printed
    assert printed.endswith("error: The run has strayed from run.jsonl.\nexit status 1\n")
    assert not (tmp_path / "payments.txt").exists()
