"""Calls, host tools, workers, scopes and errors."""

import asyncio
import contextvars
import datetime
import gc
import importlib.util
import os
import pickle
import sys
import threading
import time
import weakref

import pytest

import sidecall
from client_support import run_script, sidecar_pid
from sidecall import (
    Executor,
    InvalidArgumentsError,
    InvalidFileError,
    LimitExceededError,
    Registry,
    SidecarError,
    ToolCancelledError,
    ToolContext,
    ToolCrashedError,
    ToolDefinitionError,
    ToolFailedError,
    ToolSpec,
    ToolTimeoutError,
    UnknownToolError,
    tool,
)
from sidecall._host.default import default_executor
from wire import PATIENCE, growing_timeouts, is_running, wait_until

VARIABLE = contextvars.ContextVar("variable", default="unset")


def add(a: int, b: int) -> int:
    return a + b


def pid() -> int:
    return os.getpid()


def whereabouts(ctx: ToolContext):
    return [ctx.call_id, ctx.run_id, dict(ctx.context)]


def count(ctx: ToolContext):
    for step in range(3):
        ctx.progress({"step": step})
    return "done"


def constant(value):
    return ToolSpec(lambda: value, name="constant")


def test_errors_carry_the_wires_fields(serve):
    executor = serve(add, tool(pid, max_calls=0))
    with pytest.raises(UnknownToolError) as unknown:
        executor.call("addd")
    assert (unknown.value.kind, unknown.value.suggestions) == ("unknown_tool", ["add"])
    with pytest.raises(InvalidArgumentsError) as invalid:
        executor.call("add", {"a": "one", "b": []}, call_id="c1")
    copy = pickle.loads(pickle.dumps(invalid.value))
    assert [issue["path"] for issue in copy.issues] == ["/a", "/b"]
    assert (copy.call_id, copy.ran, str(copy)) == ("c1", "no", str(invalid.value))
    with pytest.raises(LimitExceededError):
        executor.call("pid")


@pytest.mark.parametrize("is_async", [False, True])
def test_a_host_tools_exception_is_the_cause(serve, is_async):
    error = KeyError("no such order")

    def fails():
        raise error

    async def afails():
        raise error

    with pytest.raises(ToolFailedError, match="no such order") as failure:
        serve().call(afails if is_async else fails)
    assert failure.value.__cause__ is error
    assert failure.value.type == "KeyError"
    assert "raise error" in failure.value.traceback
    assert "execution.py" not in failure.value.traceback


async def test_host_tools_run_where_their_caller_is(serve):
    loop, live = asyncio.get_running_loop(), object()

    async def on_loop(ctx: ToolContext):
        return [asyncio.get_running_loop() is loop, VARIABLE.get(), ctx.extras["x"] is live]

    def off_loop():
        return [threading.current_thread() is threading.main_thread(), VARIABLE.get()]

    VARIABLE.set("mine")
    async with serve(on_loop, off_loop) as executor:
        assert await executor.acall("on_loop", extras={"x": live}) == [True, "mine", True]
        assert await executor.acall("off_loop") == [False, "mine"]
        # Sync code inside a running loop: that loop is blocked, so another runs the tool.
        assert executor.call("on_loop", extras={"x": live}) == [False, "mine", True]


def test_tools_call_tools(serve):
    async def descend(depth: int, ctx: ToolContext):
        if depth == 0:
            return ctx.context["userId"]
        if depth % 2:
            return executor.call("descend", {"depth": depth - 1})
        return await executor.acall("relay", {"depth": depth - 1})

    def relay(depth: int):
        return executor.call("descend", {"depth": depth})

    executor = serve(descend, relay)
    with executor.scope(user_id="ana"):
        assert executor.call("descend", {"depth": 5}) == "ana"


def test_a_call_that_would_wait_for_its_own_parent_is_refused(serve):
    @tool(max_concurrency=1)
    def again():
        return executor.call("again")

    executor = serve(again)
    with pytest.raises(ToolFailedError) as failure:
        executor.call("again")
    assert failure.value.__cause__.ran == "no"


@pytest.mark.parametrize("isolate", [False, True])
async def test_progress_comes_in_order_before_the_result(serve, isolate):
    executor, seen = serve(count, isolate=isolate), []

    async def note(value):
        seen.append(value)

    assert executor.call("count", on_progress=seen.append) == "done"
    assert await executor.acall("count", on_progress=note) == "done"
    assert executor.call("count") == "done"
    assert seen == [{"step": 0}, {"step": 1}, {"step": 2}] * 2


def test_a_sync_host_tool_is_told_of_its_timeout(serve):
    noticed, release = threading.Event(), threading.Event()

    def slow(ctx: ToolContext):
        wait_until(lambda: ctx.cancelled)
        noticed.set()
        release.wait(PATIENCE)

    executor = serve(slow)
    for seconds in growing_timeouts():
        with pytest.raises(ToolTimeoutError) as timeout:
            executor.call("slow", timeout=seconds)
        if timeout.value.stopped is False:
            break
    assert noticed.wait(PATIENCE)
    release.set()


async def test_cancelling_the_task_ends_once_the_tool_has(serve, long_grace):
    from autogen_core import CancellationToken  # here, because workers import this module

    started, steps = asyncio.Event(), []

    async def hang(ctx: ToolContext, cancellation_token: CancellationToken):
        try:
            started.set()
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.01)
            steps.append([ctx.cancelled, cancellation_token.is_cancelled()])

    executor = serve(hang, config=long_grace)
    task = asyncio.create_task(executor.acall("hang"))
    await started.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert steps == [[True, True]]
    assert executor.ledger()[0]["outcome"] == "cancelled"


def test_a_worker_is_stopped_and_survived(serve, tmp_path, long_grace):
    def hang(ctx: ToolContext):
        try:
            ctx.progress("started")
            time.sleep(60)
        finally:
            (tmp_path / "finally").touch()

    def crash():
        os._exit(7)

    def give_up(_):
        raise TimeoutError

    executor = serve(hang, crash, add, isolate=True, config=long_grace)
    with pytest.raises(TimeoutError):
        executor.call("hang", on_progress=give_up)
    assert (tmp_path / "finally").exists()
    with pytest.raises(ToolCrashedError) as crashed:
        executor.call("crash")
    assert crashed.value.exit_status == 7
    assert executor.call("add", {"a": 1, "b": 2}) == 3


def test_isolation_is_the_default_or_the_tools_own_choice(serve):
    executor = serve(pid, tool(pid, name="here", isolate=False), isolate=True)
    assert executor.call("pid") != os.getpid() == executor.call("here")
    assert serve(tool(pid, isolate=True)).call("pid") != os.getpid()


def test_a_tool_that_cannot_be_shipped_says_why(serve):
    lock = threading.Lock()

    def locked():
        return lock.locked()

    with pytest.raises(ToolDefinitionError, match=r"'locked' cannot be shipped.*lock"):
        serve(locked, isolate=True).start()


def test_a_scripts_own_tools_and_models_are_shipped(binary, tmp_path):
    code = """
        from __future__ import annotations
        import enum
        from pydantic import BaseModel
        from sidecall import Executor, ToolContext, tool
        class Unit(enum.Enum):
            KG = "kg"
        class Item(BaseModel):
            unit: Unit
        @tool(isolate=True)
        def weigh(item: Item, ctx: ToolContext):
            return [item.unit is Unit.KG, ctx.extras["autogen"].call_id]
        print(Executor([weigh]).call("weigh", {"item": {"unit": "kg"}}, call_id="c1"))
    """
    assert run_script(tmp_path, code) == "[True, 'c1']\n"


def test_a_module_that_was_loaded_by_path_is_shipped_whole(serve, write, monkeypatch):
    path = write("plugin.py", "RATE = 3\ndef rate(): return RATE")
    found = importlib.util.spec_from_file_location("plugin", path)
    monkeypatch.setitem(sys.modules, "plugin", plugin := importlib.util.module_from_spec(found))
    found.loader.exec_module(plugin)
    assert serve(plugin.rate, isolate=True).call("rate") == 3


def test_a_spec_runs_its_own_function(serve):
    executor = serve()
    assert [executor.call(constant(n)) for n in range(3)] == [0, 1, 2]
    assert executor.call("constant") == 0
    assert [spec.name for spec in executor.registry] == ["constant"]


def test_specs_made_per_request_do_not_pile_up(serve):
    executor, spec = serve(constant("listed")), constant("passing")
    [described], reference = executor._describe([spec]), weakref.ref(spec)
    del spec
    gc.collect()
    assert reference() is None
    executor.call(constant("next"))
    with pytest.raises(UnknownToolError):
        executor._request("tools/list", {"toolIds": [described["toolId"]]})


def test_a_refused_spec_costs_only_its_own_calls(serve):
    executor = serve(add)
    with pytest.raises(ToolDefinitionError, match="'bad' is refused"):
        executor.call(ToolSpec(pid, name="bad", schema={"type": 5}))
    with pytest.raises(sidecall.SidecallError):
        executor.call(ToolSpec(pid, name="bad", timeout=-1))
    assert executor.call(ToolSpec(add, name="bad"), {"a": 1, "b": 1}) == 2
    assert executor.call("bad", {"a": 1, "b": 2}) == 3


def test_the_registry_holds_every_tool_served(binary, write):
    module = write("shop.py", 'def stock(item: str):\n    "Count."\n    return 4')
    config = write("sidecall.toml", "[tool.stock]\ntimeout = 9")
    given = Registry([add])
    with Executor(given, modules=[module], config=config) as executor:
        given.add(pid)
        executor.registry.add(constant(1))
        assert {spec.name for spec in executor.registry} == {"add", "pid", "constant", "stock"}
        stock = executor.registry["stock"]
        assert (stock.description, stock.timeout, stock.function) == ("Count.", 9, None)
        assert stock.args_model(item="pen").item == "pen"
        assert [executor.call(stock, {"item": "pen"}), executor.call("constant")] == [4, 1]
        assert executor._list() is executor._list()
    assert [spec.name for spec in given] == ["add", "pid"]


def test_nothing_is_loaded_unasked(serve, write, tmp_path, monkeypatch):
    write("tools.py", "def stock(): ...")
    write("sidecall.toml", '[[python]]\nfile = "tools.py"')
    monkeypatch.chdir(tmp_path)
    assert serve()._list() == []


@pytest.mark.parametrize(
    "code, line, cause",
    [
        (None, None, "no such file"),
        ("\nimport no_such_thing", 2, "no_such_thing"),
    ],
    ids=["missing", "failing"],
)
def test_a_bad_tools_file_gives_its_line_and_cause(serve, write, code, line, cause):
    if code:
        write("broken.py", code)
    config = write("sidecall.toml", '[[python]]\nfile = "broken.py"')
    with pytest.raises(InvalidFileError, match=cause) as failure:
        serve(config=config).start()
    assert "broken.py" in str(failure.value)
    assert failure.value.line == line


def test_a_sidecar_that_cannot_start_says_why(serve, write, monkeypatch):
    with pytest.raises(SidecarError, match=r"(?s)status 2.*timeuot"):
        serve(config=write("sidecall.toml", "[tool.add]\ntimeuot = 1")).call("add")
    monkeypatch.setattr("sidecall._host.session.VERSION", "9.9")
    with pytest.raises(SidecarError, match=r"Python package is version 9\.9"):
        serve().start()
    monkeypatch.setenv("SIDECALL_BIN", "/no/such/sidecall")
    with pytest.raises(SidecarError, match="/no/such/sidecall cannot start"):
        serve().start()


def test_the_binary_is_found_on_the_path(serve, binary, monkeypatch):
    monkeypatch.delenv("SIDECALL_BIN")
    monkeypatch.setenv("PATH", os.path.dirname(binary))
    assert serve(add).call("add", {"a": 1, "b": 2}) == 3


def test_the_sidecar_ends_with_its_executor(binary):
    class Service:
        def __init__(self):
            self.executor = Executor([self.ping], hooks=[self])

        def ping(self): ...
        def before_tool(self, call): ...

    service = Service()
    first = sidecar_pid(service.executor)
    service.executor.close()
    assert not is_running(first)
    service.executor.call("ping")
    second = sidecar_pid(service.executor)
    del service
    wait_until(lambda: gc.collect() is None or not is_running(second))


def test_scopes_nest_and_belong_to_one_executor(serve):
    executor, other = serve(whereabouts), serve(whereabouts)
    with executor.scope(run_id="r1", user_id=7, team="red"), executor.scope(team="blue"):
        assert executor.call("whereabouts", call_id="c1", context={"agent": "a"}) == [
            "c1",
            "r1",
            {"runId": "r1", "userId": "7", "team": "blue", "agent": "a"},
        ]
        assert "team" not in other.call("whereabouts")[2]
    assert "team" not in executor.call("whereabouts")[2]
    assert [entry["callId"] for entry in executor.ledger(run_id="r1")] == ["c1"]


async def test_leaving_a_scope_cancels_its_calls_and_refuses_later_ones(serve, long_grace):
    started = asyncio.Event()

    async def hang():
        started.set()
        await asyncio.Event().wait()

    executor = serve(hang, pid, config=long_grace)
    with executor.scope():
        running = asyncio.create_task(executor.acall("hang"))
        await started.wait()
        late = asyncio.create_task(executor.acall("pid"))
    for task in (running, late):
        with pytest.raises(ToolCancelledError) as cancelled:
            await task
        assert cancelled.value.stopped
    assert executor.ledger(tool="pid") == []


def test_the_ledger_is_filtered_and_paged(serve, monkeypatch):
    monkeypatch.setattr("sidecall._host.executor._LEDGER_PAGE", 2)
    executor = serve(add)
    for n in range(5):
        executor.call("add", {"a": n, "b": 0}, call_id=f"c{n}")
    assert sorted(entry["arguments"]["a"] for entry in executor.ledger(limit=None)) == [*range(5)]
    assert len(executor.ledger(limit=3, tool="add", outcome="ok")) == 3
    assert executor.ledger(call_id="c2")[0]["arguments"] == {"a": 2, "b": 0}
    assert executor.ledger(since=datetime.datetime.now() + datetime.timedelta(hours=1)) == []


def test_the_default_executor_and_integrations(serve):
    sidecall.set_default_executor(mine := serve())
    assert default_executor() is mine
    sidecall.set_default_executor(None)
    assert default_executor() is default_executor() is not mine
    from sidecall.integrations.autogen import INTEGRATION

    assert sidecall.get_integration("autogen") is INTEGRATION
    with pytest.raises(ValueError, match=r"There are: .*autogen"):
        sidecall.get_integration("autogne")
