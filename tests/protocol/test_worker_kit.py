"""`sidecall test --worker` passes right workers, and names the mistake of each wrong one."""

import json
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import pytest

import sidecall
from docs_examples import block, run_shell, write_files
from wire import PATIENCE, growing_timeouts, write
from wrong_worker import FAULTS

HERE = Path(__file__).parent
PAGE = "docs/worker-kit.md"
REFUND = "--call", 'refund {"amount": "5"}'
# These take the whole timeout, or the five seconds in which a worker may end.
STALLING = {"no_registration", "outlives_input", "outlives_sigterm"}


def wrong(fault):
    return [sys.executable, "-I", "-S", HERE / "wrong_worker.py", fault]


@pytest.fixture
def kit(binary, tmp_path):
    def kit(worker, *flags, folder=tmp_path):
        argv = [binary, "test", "--worker", shlex.join(map(str, worker)), *flags]
        return subprocess.run(argv, cwd=folder, capture_output=True, text=True)

    return kit


def passes(done):
    """What each call gave."""
    report = json.loads(done.stdout)
    assert (done.returncode, report["failed"], report["skipped"]) == (0, 0, 0), report
    return [each["passed"] for each in report["checks"] if " a call of " in each["name"]]


def test_the_python_worker_passes(kit, tmp_path):
    tools = """
        import logging
        from sidecall import ToolContext
        print("loading")
        async def add(a: int, b: int, ctx: ToolContext):
            print("adding"), logging.warning("adding"), ctx.progress("half")
            return a + b
        def fail():
            raise ValueError("no")
    """
    source = {"version": sidecall.__version__, "file": write(tmp_path / "tools.py", tools)}
    worker = [sys.executable, "-c", "from sidecall._worker import main; main()", json.dumps(source)]
    calls = "--call", 'add {"a": 1, "b": 2}', "--call", "fail", "--call-unknown"
    assert passes(kit(worker, *calls, "--json")) == ["returned 3", "failed with 1006: no"]


def test_the_typescript_worker_passes(kit, package, tmp_path):
    tsc = [package / "node_modules/.bin/tsc", "--noCheck", "--outDir", tmp_path / "dist"]
    subprocess.run(tsc, cwd=package, check=True)
    (tmp_path / "node_modules").symlink_to(package / "node_modules")
    (tmp_path / "package.json").write_text('{"type": "module"}')
    tools = """
        import { serve } from "./dist/worker.js";
        console.log("loading");
        const run = ({ a, b }, context) => (context.progress("half"), a + b);
        serve([{ name: "add", inputSchema: { type: "object" }, run }]);
    """
    worker = ["node", write(tmp_path / "worker.js", tools)]
    done = kit(worker, "--call", 'add {"a": 1, "b": 2}', "--call-unknown", "--json")
    assert passes(done) == ["returned 3"]


def test_the_perl_worker_passes_and_is_served(kit, binary):
    calls = ['greet {"name": "Zoë"}', 'count {"to": 2}', 'refund {"order": "7"}']
    flags = [f"--call={call}" for call in calls]
    assert passes(kit(["perl", HERE / "workers/shop.pl"], *flags, "--call-unknown", "--json")) == [
        'returned "Hello, Zoë."',
        "returned null",
        "refused: An order starts with A-.",
    ]
    served = subprocess.run([binary, "test", HERE / "workers"], capture_output=True, text=True)
    assert "1 passed, 0 failed" in served.stdout


@pytest.mark.parametrize("kind", ["lines", "headers", "loads_slowly"])
def test_a_named_call_runs_once_as_a_sidecar_would_send_it(kit, tmp_path, kind):
    assert passes(kit(wrong(kind), *REFUND, "--call-unknown", "--json")) == ["returned 5"]
    assert (tmp_path / "ran").read_text() == '{"amount": 5}\n'


def test_no_tool_runs_unless_it_is_named(kit, tmp_path):
    assert "0 failed, 2 skipped" in kit(wrong("ignores_the_name")).stdout
    assert not (tmp_path / "ran").exists()


def test_each_wrong_worker_fails_for_its_mistake(kit, root, tmp_path):
    def first_mistake(fault, seconds):
        (folder := tmp_path / f"{fault}-{seconds}").mkdir()
        flags = "--call-unknown", "--json", f"--timeout={seconds}"
        done = kit(wrong(fault), *REFUND, *flags, folder=folder)
        assert done.returncode == 1, fault
        checks = json.loads(done.stdout)["checks"]
        return next(each["failure"]["mistake"] for each in checks if "failure" in each)

    def named(fault):
        if FAULTS[fault] not in STALLING and fault != "ignores_unknown_tools":
            return fault, first_mistake(fault, PATIENCE // 2)
        for seconds in growing_timeouts(3):
            mistake = first_mistake(fault, seconds)
            if mistake == FAULTS[fault] or mistake not in ("no_registration", "no_answer"):
                return fault, mistake

    # Side by side, because many of them only wait.
    with ThreadPoolExecutor(8) as pool:
        assert dict(pool.map(named, FAULTS)) == FAULTS
    documented = re.findall(r"^\| `(\w+)` \|", (root / PAGE).read_text(), re.MULTILINE)
    source = (root / "src/cli/test/worker/mistake.rs").read_text()
    assert {*FAULTS.values()} == {*documented} == {*re.findall(r'\(\s*"([a-z_]+)",', source)}


def test_a_report_has_the_cause_the_fix_and_the_workers_stderr_as_text(kit, tmp_path):
    done = kit(wrong("dies_while_loading"), "--junit", "report.xml")
    assert "it ended (status 1) before it sent the tools/register\n  fix: " in done.stdout
    assert "<the library>" in done.stdout and "\x1b" not in done.stdout
    (case,) = ElementTree.parse(tmp_path / "report.xml").getroot()[0]
    assert case.find("failure").text.startswith("exited: ")
    assert "<the library>" in case.find("system-err").text

    done = kit(wrong("lines"), "--junit", "report.xml", "--verbose")
    assert '<-- {"jsonrpc":"2.0","id":0,"method":"tools/register"' in done.stdout
    suite = ElementTree.parse(tmp_path / "report.xml").getroot()[0]
    assert [suite.get(key) for key in ("tests", "failures", "skipped")] == ["12", "0", "2"]
    assert len(suite.findall("testcase/skipped")) == 2


@pytest.mark.parametrize(
    ("worker", "flags", "message"),
    [
        (["./missing"], [], "Could not start"),
        (wrong("lines"), [*REFUND, "--call", "refnud"], "Did you mean 'refund'?"),
        (wrong("lines"), ["--call", 'refund {"amuont": 1}'], "Did you mean 'amount'?"),
        (wrong("lines"), ["--call", "refund {"], "not JSON"),
        (wrong("lines"), ["--update"], "cannot be used with"),
    ],
)
def test_wrong_usage_exits_with_2_and_runs_no_tool(kit, tmp_path, worker, flags, message):
    done = kit(worker, *flags)
    assert done.returncode == 2 and message in done.stderr
    assert not (tmp_path / "ran").exists()


def test_the_pages_example_fails_as_shown_and_passes_once_mended(tmp_path):
    write_files(PAGE, tmp_path)
    command, printed = block(PAGE, "console").removeprefix("$ ").split("\n", 1)
    assert run_shell(f"! {command}", tmp_path) == printed
    (tmp_path / "worker.pl").write_text("$| = 1;\n" + block(PAGE, "perl"))
    assert 'returned "Hello, Ann."' in run_shell(block(PAGE, "sh"), tmp_path)
