"""Templates and forks, the settings of a pool, and workers that a call has damaged."""

import contextlib
import json
import logging
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from client_support import in_flight, run_script, sidecar_pid, time_out
from sidecall import (
    Executor,
    InvalidFileError,
    ToolCrashedError,
    ToolDefinitionError,
    ToolFailedError,
    ToolTimeoutError,
    Workers,
    tool,
)
from wire import descendants, growing_timeouts, is_running, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks by default")

TOOLS = """
    import asyncio, atexit, io, os, random, subprocess, sys, time
    from sidecall import ToolContext
    log = open("loads", "a")
    log.write("x")
    def pids(): return [os.getpid(), os.getppid()]
    def hang(ctx: ToolContext):
        ctx.progress([os.getpid(), os.getppid(), subprocess.Popen(["sleep", "600"]).pid])
        time.sleep(600)
    def crash(): os.abort()
    def flush(): log.flush()
    def run(code: str):
        names = dict(globals())
        exec(code, names)
        return names.get("value")
    async def loop_id(): return id(asyncio.get_running_loop())
"""


@pytest.fixture
def pool(serve, write, tmp_path, monkeypatch):
    """`pool(more code, **settings)` is an executor of a tools file."""
    monkeypatch.chdir(tmp_path)

    def make(code="", config=None, **settings):
        tools = write("tools.py", f"{TOOLS}    {code}")
        return serve(modules=[tools], config=config, workers=Workers(**settings))

    return make


def run(executor, code):
    return executor.call("run", {"code": code})


def test_tools_load_once_for_any_number_of_workers(pool):
    executor = pool()
    with in_flight(executor, "hang", 12) as reports:
        workers, templates, children = map(set, zip(*reports, strict=True))
        assert (len(workers), len(templates)) == (12, 1)
    assert not any(map(is_running, workers | children))
    with pytest.raises(ToolCrashedError) as crashed:
        executor.call("crash")
    assert crashed.value.signal == "SIGABRT"
    executor.call("flush")
    assert Path("loads").read_text() == "x"


def test_a_killed_template_costs_no_call_and_its_forks_can_still_be_stopped(pool):
    executor = pool()
    with in_flight(executor, "hang") as [[worker, template, child]]:
        os.kill(template, signal.SIGKILL)
        with in_flight(executor, "hang", 3):
            assert is_running(worker)
    assert not is_running(worker) and not is_running(child)
    assert {entry["outcome"] for entry in executor.ledger()} == {"cancelled"}


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_no_fork_and_no_template_outlives_the_sidecar(pool, how):
    executor = pool()
    with in_flight(executor, "hang", 2) as reports:
        processes = descendants(sidecar := sidecar_pid(executor))
        assert {pid for report in reports for pid in report} <= set(processes)
        os.kill(sidecar, how)
        wait_until(lambda: not any(map(is_running, processes)))


def test_forks_do_not_repeat_random_numbers_and_the_first_keeps_a_seed(pool):
    executor = pool("import numpy.random; numpy.random.seed(1); random.seed(1)", recycle_after=1)
    draws = [run(executor, "value = [random.random(), numpy.random.rand()]") for _ in range(4)]
    assert draws[0] == pytest.approx([0.134364, 0.417022], abs=1e-6)
    assert len({number for draw in draws for number in draw}) == 8
    assert Path("loads").read_text() == "x"


HAZARDS = {
    "import threading; threading.Timer(600, int).start()": "the thread 'Thread-1' is running",
    "import _thread; _thread.start_new_thread(time.sleep, (600,))": "a library's thread",
    "import socket; pair = socket.socketpair()": "a connection is open",
    "source = open(__file__)": "tools.py is open",
    "import sqlite3; db = {'a': sqlite3.connect(':memory:')}": "tools.db holds a database",
    "import tempfile; scratch = tempfile.TemporaryDirectory()": "a temporary folder",
    "os.register_at_fork(after_in_child=os.abort)": "a trial fork hung or crashed",
    "dice = random.Random()": "tools.dice holds a random generator",
    "import numpy; rng = numpy.random.default_rng()": "tools.rng holds a random generator",
    "import pandas, httpx, sqlalchemy; both = httpx.Client(), sqlalchemy.create_engine('sqlite://')": None,  # noqa: E501
    "from random import choice; system = random.SystemRandom()": None,
}


@pytest.mark.parametrize("code", HAZARDS, ids=range(len(HAZARDS)))
def test_check_says_what_is_not_safe_to_fork(binary, write, tmp_path, code):
    write("tools.py", f"{TOOLS}    {code}")
    argv = [binary, "check", "--json", "--tools=tools.py", f"--python={sys.executable}"]
    notes = json.loads(subprocess.check_output(argv, cwd=tmp_path)).get("notes", [])
    assert [HAZARDS[code] in note for note in notes] == ([True] if HAZARDS[code] else [])


def test_unsafe_tools_are_spawned_unless_a_fork_is_asked_for(pool, caplog):
    caplog.set_level(logging.INFO, "sidecall")
    spawning = pool("dice = random.Random()")
    assert spawning.call("pids")[1] == sidecar_pid(spawning)
    assert "are not forked" in caplog.text and "tools.dice" in caplog.text
    forking = pool("dice = random.Random()", start="fork", recycle_after=1)
    assert forking.call("pids")[1] != sidecar_pid(forking)
    assert len({run(forking, "value = dice.random()") for _ in range(3)}) == 3


def test_a_later_tool_that_is_unsafe_ends_the_forking(serve, module):
    safe = module("safe", "import os\ndef parent(): return os.getppid()")
    unsafe = module("unsafe", "source = open(__file__)\ndef read(): return source.read(6)")
    executor = serve(safe.parent, isolate=True, workers=Workers(recycle_after=1))
    assert executor.call("parent") != sidecar_pid(executor)
    assert [executor.call(unsafe.read) for _ in range(3)] == ["source"] * 3
    unsafe.source.close()


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_loading_is_not_the_calls_time(serve, module, start):
    code = "import os, time\ntime.sleep(float(os.getenv('LOADING', 0)))\ndef quick(): return 'ok'"
    quick = module("slow", code).quick
    for seconds in growing_timeouts(0.3):
        workers = Workers(1, start=start, recycle_after=1, env={"LOADING": str(1.2 * seconds)})
        executor = serve(tool(quick, timeout=seconds, workers=workers))
        with contextlib.suppress(ToolTimeoutError):
            assert [executor.call("quick"), executor.call("quick")] == ["ok", "ok"]
            break


def test_a_load_that_fails_or_hangs_shows_at_the_start_with_its_line(serve, module):
    code = "import os, time\nexec(os.environ.get('DO', ''))\ndef quick(): ..."
    quick = module("slow", code).quick
    with pytest.raises(ToolDefinitionError, match=r"slow.py:2: ZeroDivisionError"):
        serve(tool(quick, workers=Workers(env={"DO": "1/0"}))).start()
    with pytest.raises(ToolDefinitionError, match="start_timeout"):
        serve(tool(quick, workers=Workers(env={"DO": "time.sleep(600)"}, start_timeout=1))).start()


def test_a_call_that_waited_in_vain_names_the_setting(pool):
    executor = pool(count=2)
    with in_flight(executor, "hang", 2):
        assert time_out(executor, "pids", saying="count = 2").ran == "no"


def test_idle_workers_leave_but_for_one(pool):
    executor = pool(idle_timeout=0.05)
    with in_flight(executor, "hang", 3) as [[_, template, _], *_]:
        pass
    wait_until(lambda: len(descendants(template)) == 1)
    assert executor.call("pids")[1] == template


def test_the_configuration_takes_the_same_keys(serve, write, tmp_path):
    (tmp_path / "work").mkdir(), write("tools.py", TOOLS)
    keys = 'count = 2\nrecycle_after = 2\nstart = "spawn"\ncwd = "work"\nenv = { REGION = "eu" }'
    executor = serve(config=write("sidecall.toml", f'[[python]]\nfile = "tools.py"\n{keys}'))
    first, second, third = (executor.call("pids") for _ in range(3))
    assert first == second != third and first[1] == sidecar_pid(executor)
    place = run(executor, "value = [os.getcwd(), os.environ['REGION']]")
    assert place == [str(tmp_path / "work"), "eu"]


def test_wrong_settings_are_named(pool):
    for settings in {"count": 0}, {"start": "frok"}, {"start_timeout": 0}, {"env": {"A": 1}}:
        with pytest.raises(ToolDefinitionError, match=next(iter(settings))):
            Workers(**settings)
    assert "hunter2" not in repr(Workers(env={"KEY": "hunter2"}))
    with pytest.raises(ToolDefinitionError, match="must be isolated"):
        Executor([tool(print, workers=2, isolate=False)])
    with pytest.raises(InvalidFileError, match=r"missing is not a folder \(cwd\)"):
        pool(cwd="missing").start()


LEGACY_LOOP = """
loop = asyncio.get_event_loop()
value = loop.run_until_complete(asyncio.sleep(0, 'ok'))
loop.close()
"""


@pytest.mark.parametrize(
    "damage",
    [
        "with sys.stdout, sys.stderr: pass",
        "io.TextIOWrapper(sys.stdout.buffer).close()",
        "sys.stdout.detach()",
        "sys.stdout = open(os.devnull, 'w'); sys.stdout.close()",
        "os.close(0); os.close(1)",
        "asyncio.run(asyncio.sleep(0))",
        LEGACY_LOOP,
    ],
    ids=range(7),
)
def test_damage_is_mended_and_the_worker_keeps_its_state(pool, damage):
    executor = pool(count=1)
    worker = executor.call("pids")
    for _ in ("before", "after its first async call"):
        run(executor, damage)
        assert run(executor, f"print('hello', flush=True){LEGACY_LOOP}") == "ok"
        loop = executor.call("loop_id")
    run(executor, damage)
    assert (executor.call("pids"), executor.call("loop_id")) == (worker, loop)


def test_a_worker_that_leaks_descriptors_is_replaced_before_they_run_out(pool):
    executor = pool("import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))")
    for _ in range(100):
        run(executor, "os.open(__file__, os.O_RDONLY)")
    with pytest.raises(ToolFailedError, match="Too many open files"):
        run(executor, "while True: os.open(__file__, os.O_RDONLY)")
    assert run(executor, "value = open(__file__).read(1)") == "\n"


@pytest.mark.parametrize("count", [1, 2])
def test_the_folder_and_the_variables_reach_the_next_call_only_in_a_pool_of_one(
    pool, tmp_path, count
):
    executor = pool(count=count, env={"KEPT": "yes"})
    run(executor, "os.chdir('/'); os.environ['TENANT'] = 'ann'; del os.environ['KEPT']")
    seen = run(executor, "value = [os.getcwd(), os.popen('echo $TENANT$KEPT').read()]")
    assert seen == (["/", "ann\n"] if count == 1 else [str(tmp_path), "yes\n"])


def test_exit_handlers_run_once_at_an_orderly_end(pool, long_grace):
    code = "atexit.register(lambda: print(os.getpid(), file=open('ends', 'a')))"
    executor = pool(code, config=long_grace)
    worker, _ = executor.call("pids")
    executor.close()
    assert Path("ends").read_text() == f"{worker}\n"


def test_a_breakpoint_says_what_to_do(pool):
    with pytest.raises(ToolFailedError, match="isolate=False"):
        run(pool(), "breakpoint()")


NO_ROOM = """
    import os, resource, sys, threading
    from sidecall import Executor, SidecallError, Workers
    executor = Executor(modules=["tools.py"], workers=Workers(count=1))
    executor.start()
    sidecar = executor._engine._session.connection.process.pid
    usual = resource.prlimit(sidecar, resource.RLIMIT_NOFILE)
    resource.prlimit(sidecar, resource.RLIMIT_NOFILE, (3, usual[1]))
    for name in "crash", "pids":
        try:
            executor.call(name)
        except SidecallError as error:
            print(error.kind, error.ran)
    resource.prlimit(sidecar, resource.RLIMIT_NOFILE, usual)
    print(len(executor.call("pids")))
"""


def test_with_no_room_for_a_worker_a_call_is_refused_and_a_later_one_works(write, tmp_path, binary):
    write("tools.py", TOOLS.replace("os.abort()", "os._exit(1)"))
    assert run_script(tmp_path, NO_ROOM) == "crashed unknown\ntool_failed no\n2\n"
