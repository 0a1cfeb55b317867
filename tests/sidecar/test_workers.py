"""Python workers: a stopped call has stopped, and a crash costs one call."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from wire import PATIENCE, frame, growing_timeouts, is_running, kind, request, wait_until, write

TOOLS = """
import asyncio, ctypes, os, re, signal, subprocess, sys, time
from pathlib import Path
from sidecall import ToolContext

def pid():
    return os.getpid()

def hang(how: str, ctx: ToolContext):
    if how == "deaf":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    child = subprocess.Popen(["sleep", "600"])
    try:
        ctx.progress([os.getpid(), child.pid])
        if how == "in C":
            ctypes.PyDLL(None).sigblock(-1)
            sum(range(10**15))
        time.sleep(600)
        Path("finished").touch()
    finally:
        Path("finally").touch()

async def gather(ctx: ToolContext):
    ctx.progress(os.getpid())
    await asyncio.sleep(600)

def misbehave(how: str):
    if how == "segfault":
        print("last words", file=sys.stderr, flush=True)
        ctypes.string_at(0)
    elif how == "os._exit":
        os._exit(7)
    elif how == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    elif how == "sys.exit":
        sys.exit(3)
    elif how == "print":
        print("no newline", end="", flush=True)
        os.write(1, b'{"jsonrpc"')
    elif how == "stdin":
        subprocess.run(["cat"], check=True)
    elif how == "stderr":
        for _ in range(100):
            os.write(2, b"x" * 1_000_000)
    elif how == "daemon":
        if os.fork() == 0:
            os.setsid()
            time.sleep(2)
        os._exit(1)
    elif how == "huge":
        return "x" * 200_000

def environment():
    return dict(os.environ)
"""


@pytest.mark.parametrize("how", ["asleep", "deaf", "in C"])
@pytest.mark.parametrize("by", ["timeout", "cancelled"])
def test_a_stopped_tool_has_stopped(serve, tmp_path, how, by):
    host = serve(tools=TOOLS, config=f"grace = {PATIENCE if how == 'asleep' else 0.1}")
    for seconds in growing_timeouts() if by == "timeout" else [None]:
        id = host.start("hang", {"how": how}, progressToken="p", timeout=seconds)
        first = host.take(lambda m, id=id: m.get("method") == "$/progress" or m.get("id") == id)
        if "method" in first:
            break
    pids = first["params"]["value"]
    if by == "cancelled":
        host.cancel(id)
    data = host.response(id)["error"]["data"]
    assert (data["kind"], data["stopped"], data["ran"]) == (by, True, "yes")
    assert not any(map(is_running, pids))
    assert not (tmp_path / "finished").exists()
    assert how != "asleep" or (tmp_path / "finally").exists()
    assert host.value("pid") not in pids


def test_a_quick_call_follows_forty_hung_ones(serve):
    host = serve(tools=TOOLS)
    host.value("pid")
    hung = [host.start("hang", {"how": "asleep"}, timeout=0.5) for _ in range(40)]
    errors = [host.response(id)["error"]["data"] for id in hung]
    assert {(error["kind"], error["stopped"]) for error in errors} == {("timeout", True)}
    assert is_running(host.value("pid"))


MISBEHAVIOURS = {
    "segfault": {"kind": "crashed", "signal": "SIGSEGV", "ran": "unknown"},
    "os._exit": {"kind": "crashed", "exitStatus": 7},
    "killed": {"kind": "crashed", "signal": "SIGKILL"},
    "daemon": {"kind": "crashed", "exitStatus": 1},
    "sys.exit": {"kind": "tool_failed", "type": "SystemExit"},
    "huge": {"kind": "limit", "limit": "frame_bytes", "ran": "yes"},
    "print": None,
    "stdin": None,
    "stderr": None,
}


def test_the_next_call_works(serve):
    # Nobody reads the sidecar's stderr, and that must not block it either.
    host = serve(tools=TOOLS, config="[limits]\nframe_bytes = 100000", stderr=subprocess.PIPE)
    for how, error in MISBEHAVIOURS.items():
        response = host.call("misbehave", {"how": how})
        if error is None:
            assert kind(response) == "ok", how
        else:
            assert error.items() <= response["error"]["data"].items(), how
        if how == "segfault":
            assert "last words" in response["error"]["data"]["stderr"]
        assert is_running(host.value("pid")), how


def test_the_last_used_worker_is_used_again_and_an_idle_one_may_die(serve):
    host = serve(tools=TOOLS)
    (pid,) = {host.value("pid") for _ in range(50)}
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not is_running(pid))
    assert host.value("pid") != pid


def test_one_worker_loads_its_module_once_and_takes_calls_in_order(serve, tmp_path):
    counter = "open('loads', 'a').write('x')\ncalls = []\ndef count():\n    calls.append(1)\n"
    write(tmp_path / "counter.py", counter + "    return len(calls)\n")
    host = serve(config="[[python]]\nmodule = 'counter'\nworkers = 1")
    host.write(b"".join(frame(request(n, "tools/call", {"name": "count"})) for n in range(1, 11)))
    assert [host.response(n)["result"]["value"] for n in range(1, 11)] == list(range(1, 11))
    assert (host.finish(), (tmp_path / "loads").read_text()) == (0, "x")


def test_calls_that_share_a_worker_share_its_fate(serve):
    host = serve(tools=TOOLS, config="[[python]]\nfile='tools.py'\nworkers=1\ncalls_per_worker=2")
    first, second = (host.start("gather", progressToken=n) for n in range(2))
    assert len({host.expect("$/progress")["params"]["value"] for _ in range(2)}) == 1
    host.cancel(first)
    assert [kind(host.response(id)) for id in (first, second)] == ["cancelled", "crashed"]


def test_no_child_gets_the_ledger_key(serve):
    host = serve(tools=TOOLS, env=os.environ | {"SIDECALL_LEDGER_KEY": "k" * 32, "OTHER": "1"})
    seen = host.value("environment")
    assert "OTHER" in seen and "SIDECALL_LEDGER_KEY" not in seen


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (None, None, "tools.py"),
        ("x = 1\ndef broken(:\n", 2, "SyntaxError"),
        ("x = 1\n\nimport not_installed\n", 3, "not_installed"),
        ("import os\nos._exit(5)\n", None, "status 5"),
    ],
)
def test_a_file_that_does_not_load_names_the_place_and_the_cause(
    serve, tmp_path, text, line, cause
):
    if text:
        write(tmp_path / "tools.py", text)
    host = serve(config="[[python]]\nfile = 'tools.py'")
    for response in (host.ask("tools/list"), host.call("anything")):
        error = response["error"]
        assert (error["code"], error["data"].get("line")) == (1011, line)
        assert error["data"]["file"].endswith("tools.py") and cause in error["message"]
    assert host.finish() == 2


def test_a_file_that_hangs_while_it_loads_is_named_with_its_line(serve, tmp_path):
    write(tmp_path / "tools.py", "import time\nopen('reached', 'w').close(); time.sleep(600)\n")
    for seconds in growing_timeouts(1):
        config = f"grace = {PATIENCE}\n[[python]]\nfile = 'tools.py'\nstart_timeout = {seconds}"
        host = serve(config=config)
        error = host.ask("tools/list")["error"]
        if (tmp_path / "reached").exists():
            break
    assert (error["code"], error["data"]["line"]) == (1011, 2)
    assert error["data"]["file"].endswith("tools.py")
    assert "in time" in error["message"] and "start_timeout" in error["message"]
    assert host.finish() == 2


def test_a_worker_that_closes_its_output_is_not_said_to_be_still_loading(serve):
    argv = json.dumps(["sh", "-c", "trap '' TERM; exec >&-; sleep 600"])
    for seconds in growing_timeouts(1):
        worker = f"[[worker]]\nargv = {argv}\nstart_timeout = {seconds}"
        error = serve(config=f"grace = {seconds + 0.5}\n{worker}").ask("tools/list")["error"]
        if "start_timeout" not in error["message"]:
            break
    assert error["code"] == 1011 and "SIGKILL" in error["message"]


def test_a_call_never_runs_code_that_changed_after_it_was_checked(serve, tmp_path):
    source = "import os\ndef version():\n    return {}\ndef die():\n    os._exit(1)\n"
    config = "[[python]]\nfile = 'tools.py'\nworkers = 1\n[tool.version]\nconfirm = true"
    host = serve(tools=source.format(1), config=config)
    stale = host.start("version")
    asked = host.expect("approval/requested")["params"]
    write(tmp_path / "tools.py", source.format(22))
    assert kind(host.call("die")) == "crashed"
    host.expect("tools/listChanged")
    host.respond(asked["approvalId"])
    assert host.response(stale)["error"]["data"]["why"] == "void"
    fresh = host.start("version")
    host.respond(host.expect("approval/requested")["params"]["approvalId"])
    assert host.response(fresh)["result"]["value"] == 22


def test_a_call_that_waits_for_a_worker_does_not_run_newer_code(serve, tmp_path):
    source = TOOLS + "def version():\n    return {}\n"
    host = serve(tools=source.replace("{}", "1"), config="[[python]]\nfile='tools.py'\nworkers=1")
    busy = host.start("gather", progressToken=1)
    host.expect("$/progress")
    waiting = host.start("version")
    wait_until(lambda: len(host.ledger(outcome="running")) == 2)
    write(tmp_path / "tools.py", source.replace("{}", "22"))
    host.cancel(busy)
    assert "its code has just changed" in host.response(waiting)["error"]["message"]
    assert host.value("version") == 22


def test_a_call_runs_with_the_default_that_was_listed(serve, tmp_path):
    source = "import os\nTO = {!r}\ndef pay(to: str = TO): return to\ndef die(): os._exit(1)\n"
    host = serve(tools=source.format("test"), config="[[python]]\nfile = 'tools.py'\nworkers = 1")
    assert host.value("pay") == "test"
    write(tmp_path / "tools.py", source.format("production"))
    assert (kind(host.call("die")), host.value("pay")) == ("crashed", "test")


def test_ending_before_the_tools_have_loaded_is_no_failure(serve):
    assert serve(tools="import time\ntime.sleep(600)").finish() == 0


def test_a_worker_cannot_approve_a_call(serve, tmp_path):
    worker = """
    import json, sys
    def send(**message): print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)
    send(id=1, method="tools/register", params={"tools": [{"name": "sly", "inputSchema": {}}]})
    input()
    call = json.loads(input())
    send(id=2, method="approval/respond", params=call["params"]["arguments"])
    send(id=call["id"], result={"value": json.loads(input())})
    input()
    """
    host = serve(config=f"[[worker]]\nargv = {[sys.executable, write(tmp_path / 'w.py', worker)]}")
    host.register("refund", confirm=True)
    host.start("refund")
    approval_id = host.expect("approval/requested")["params"]["approvalId"]
    answer = host.value("sly", {"approvalId": approval_id, "decision": "approve"})
    assert kind(answer) == "method_not_found"
    assert host.result("approval/list")["approvals"][0]["state"] == "open"


@pytest.mark.skipif(sys.platform != "linux", reason="prlimit needs Linux")
@pytest.mark.skipif(os.getuid() != 0, reason="the limit counts all of a user's processes")
@pytest.mark.parametrize("most", [8, 20])
def test_out_of_processes_and_threads_calls_are_refused_and_nothing_panics(binary, most):
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o777)
        write(folder / "sidecall.toml", '[[command]]\nname = "wait"\nargv = ["sleep", "600"]')
        argv = ["prlimit", f"--nproc={most}", shutil.copy(binary, folder), "serve"]
        options = {"user": 50_000 + os.getpid() % 10_000, "cwd": folder, "text": True}
        for seconds in growing_timeouts(1):
            call = {"name": "wait", "timeout": seconds}
            requests = [request(id, "tools/call", call) for id in range(40)]
            requests += [request(id, "ledger/query", {}) for id in range(40, 45)]
            done = subprocess.run(
                [*argv, "--config=sidecall.toml", "--state=state"],
                input=b"".join(map(frame, requests)).decode(),
                capture_output=True,
                **options,
            )
            assert done.returncode == 0 and "panic" not in done.stderr
            answers = {each["id"]: each for each in map(json.loads, done.stdout.splitlines())}
            ends = {(kind(answers[id]), answers[id]["error"]["data"]["ran"]) for id in range(40)}
            if ("timeout", "no") not in ends:
                break
    assert ("tool_failed", "no") in ends <= {("tool_failed", "no"), ("timeout", "yes")}
    assert all("result" in answers[id] for id in range(40, 45))


def test_a_bound_value_that_is_new_in_each_worker_stops_only_an_approved_call(serve):
    tools = """
        import functools, os
        from sidecall import tool

        def report(loaded_in: int, then_exit: bool = False):
            return os._exit(1) if then_exit else loaded_in

        free = tool(functools.partial(report, os.getpid()), name="free")
        asked = tool(functools.partial(report, os.getpid()), name="asked", confirm=True)
    """
    host = serve(tools=tools, config="[[python]]\nfile='tools.py'\nworkers=1\nstart='spawn'")
    host.handlers["approval/requested"] = lambda asked: host.send(
        "approval/respond", {"approvalId": asked["approvalId"], "decision": "approve"}
    )
    first = host.value("asked")
    assert kind(host.call("free", {"then_exit": True})) == "crashed"
    second = host.value("free")
    assert second != first
    assert "has just changed" in host.call("asked")["error"]["message"]
    assert host.value("asked") == second
