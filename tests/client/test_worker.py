"""The worker, driven over its own pipes as the sidecar drives it."""

import json
import signal
import subprocess
import sys
import textwrap

import pytest

import sidecall


class Worker:
    def __init__(self, root, source):
        code = f"import sys; sys.path[0] = {str(root / 'clients/python')!r}; "
        code += "from sidecall._worker import main; main()"
        source = json.dumps({"version": sidecall.__version__} | source)
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            [sys.executable, "-c", code, source], stdin=pipe, stdout=pipe
        )

    def read(self):
        line = self.process.stdout.readline()
        return json.loads(line) if line else None

    def send(self, tool, arguments=None, id=7, method="tools/execute"):
        call = {"tool": tool, "arguments": arguments, "invocationId": "i", "progress": True}
        self.write({"id": id, "method": method, "params": call})

    def write(self, message):
        self.process.stdin.write(json.dumps(message).encode() + b"\n")
        self.process.stdin.flush()

    def tools(self):
        return [tool["name"] for tool in self.read()["params"]["tools"]]


@pytest.fixture
def worker(root, tmp_path):
    started = []

    def start(code, name="tools.py", **source):
        path = tmp_path / name
        path.write_text(textwrap.dedent(code))
        started.append(Worker(root, source if "module" in source else {"file": str(path)} | source))
        return started[-1]

    yield start
    for each in started:
        with each.process:
            each.process.kill()


PLAIN = """
    from functools import lru_cache
    from os.path import join
    class Helper: ...
    def _private(): ...
    def one(): ...
    alias = one
    @lru_cache
    def two(): ...
    import sidecall
    class Proxy:
        def __getattr__(self, name): raise RuntimeError("outside a request")
    request = Proxy()
"""


@pytest.fixture
def choose(worker, tmp_path):
    (tmp_path / "guarded.py").write_text("from sidecall import tool\n@tool\ndef refund(): ...")
    return lambda more: worker(f"{PLAIN}    {more}")


@pytest.mark.parametrize(
    "more, names",
    [
        ("", ["one", "two"]),
        ("__all__ = ['two', 'Helper']", ["two"]),
        ("three = sidecall.tool(one, name='three')", ["three"]),
        ("two = sidecall.tool(two); __all__ = ['two', 'Helper']", ["two"]),
        ("from guarded import refund; __all__ = ['one']", ["one"]),
        ("from guarded import refund; __all__ = ['one', 'refund']", ["one", "refund"]),
        ("spec = sidecall.ToolSpec(one, name='three')", ["three"]),
        ("registry = sidecall.Registry([sidecall.tool(one, confirm=True)])", ["one"]),
    ],
)
def test_which_functions_are_tools(choose, more, names):
    assert choose(more).tools() == names


@pytest.mark.parametrize(
    "more, message",
    [
        ("two = sidecall.tool(two); __all__ = ['one', 'two']", "'one' is in __all__, but only"),
        ("safe = sidecall.tool(one, confirm=True); __all__ = ['one']", "'safe' is marked as a"),
        ("from guarded import refund", "'one' has no @tool, but the imported 'refund' has"),
    ],
)
def test_choices_that_disagree_are_an_error_at_the_function(choose, more, message):
    failure = choose(more).read()["params"]
    assert message in failure["message"]
    assert PLAIN.splitlines()[failure["line"] - 1].strip() == "def one(): ..."


def test_a_file_in_a_package_can_import_its_neighbours(worker, tmp_path):
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop/__init__.py").write_text("RATE = 2")
    code = "from . import RATE\ndef rate(): return RATE"
    assert worker(code, "shop/tools.py").tools() == ["rate"]
    assert worker(code, "shop/tools.py", module="shop.tools", root=str(tmp_path)).tools() == [
        "rate"
    ]


def test_a_file_may_have_the_name_of_a_standard_module(worker):
    assert worker("import json\ndef dump(): return json.dumps(1)", "json.py").tools() == ["dump"]


def test_plain_sync_tools_import_nothing_heavy(worker):
    child = worker("import sys\ndef loaded(): return list(sys.modules)")
    child.read()
    child.send("loaded")
    assert not {"asyncio", "cloudpickle", "sidecall._host"} & {*child.read()["result"]["value"]}


def test_a_tools_file_has_its_garbage_collected(worker):
    child = worker("import gc\nON = gc.isenabled()\ndef collects(): return ON and gc.isenabled()")
    child.read()
    child.send("collects")
    assert child.read()["result"]["value"] is True


@pytest.mark.parametrize(
    "code, line, cause",
    [
        ("x = 1\ndef f(:", 2, "SyntaxError"),
        ("\nimport no_such_thing", 2, "No module named 'no_such_thing'"),
        ("import json\n\njson.loads('{')", 3, "JSONDecodeError"),
        ("import sys\nsys.exit(3)", 2, "sys.exit(3)"),
        ("import socket\ndef f(s: socket.socket): ...", 2, "tool 'f' cannot become a JSON Schema"),
        ("import os, time\nos.kill(os.getpid(), 15); time.sleep(60)", 2, "did not finish in time"),
    ],
)
def test_a_failed_load_names_the_line_and_the_cause(worker, tmp_path, code, line, cause):
    failure = worker(code).read()
    assert failure["method"] == "worker/failed"
    assert (failure["params"]["file"], failure["params"]["line"]) == (f"{tmp_path}/tools.py", line)
    assert cause in failure["params"]["message"]


def test_another_version_is_refused(worker):
    assert "the sidecar is version 9.9" in worker("", version="9.9").read()["params"]["message"]


def test_tools_cannot_touch_the_wire(worker):
    child = worker("""
        import os, subprocess, sys
        print("at import", end="")
        def noisy():
            os.write(1, b"raw")
            subprocess.run(["cat"])
            return sys.stdin.read()
        def forks():
            if pid := os.fork():
                return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            return "child"
        def exits():
            sys.exit(2)
    """)
    child.read()
    for name in ("noisy", "forks", "exits"):
        child.send(name)
    assert child.read()["result"] == {"value": ""}
    assert child.read()["result"] == {"value": 0}
    assert child.read()["error"]["data"]["type"] == "SystemExit"
    child.process.stdin.close()
    assert child.read() is None
    assert child.process.wait() == 0


@pytest.mark.parametrize(
    "kind, wait",
    [
        ("def", "time.sleep(60)"),
        ("async def", "await asyncio.sleep(60)"),
        ("async def", "time.sleep(60)"),
    ],
)
def test_sigterm_lets_finally_run(worker, kind, wait):
    child = worker(f"""
        import asyncio, threading, time
        from sidecall import ToolContext
        {kind} hang(ctx: ToolContext):
            threading.Thread(target=time.sleep, args=[60]).start()
            try:
                ctx.progress("started")
                {wait}
            except Exception:
                ctx.progress("swallowed")
            finally:
                {"await asyncio.sleep(0.01)" if "async" in kind else ""}
                ctx.progress(ctx.cancelled)
    """)
    child.read()
    child.send("hang")
    assert child.read()["params"] == {"token": "i", "value": "started"}
    child.process.send_signal(signal.SIGTERM)
    assert child.read()["params"]["value"] is True
    assert child.process.wait() == 0


def test_async_calls_share_one_loop_and_sync_calls_may_start_their_own(worker):
    child = worker("""
        import asyncio
        gate = asyncio.Event()
        async def waits(): await gate.wait()
        async def opens(): gate.set()
        def nested(): return asyncio.run(asyncio.sleep(0, "own loop"))
    """)
    child.read()
    child.send("waits", id=1)
    child.send("waits", id=2)
    child.write({"method": "$/cancelRequest", "params": {"id": 2}})
    assert child.read()["error"]["code"] == -32800
    child.send("nested", id=3)
    assert child.read()["result"] == {"value": "own loop"}
    child.send("opens", id=4)
    assert [child.read()["id"], child.read()["id"]] == [4, 1]
