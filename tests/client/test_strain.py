"""The client under threads, loops, forks, signals and sudden deaths."""

import asyncio
import gc
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import uvloop

from client_support import run_script, sidecar_pid, start_script
from sidecall import Executor, SidecarError, ToolSpec, tool
from wire import PATIENCE, is_running, wait_until


def echo(value):
    return value


async def aecho(value):
    return value


TOOLS = [echo, aecho, tool(echo, name="isolated", isolate=True)]
NAMES = ["echo", "aecho", "isolated"]


async def call_each(executor, value):
    return await asyncio.gather(*(executor.acall(name, {"value": value}) for name in NAMES))


def test_32_threads_sync_and_async_from_a_cold_start(serve):
    executor = serve(echo, aecho)

    def work(thread):
        for step in range(15):
            value, name = f"{thread}.{step}", NAMES[step % 2]
            assert executor.call(ToolSpec(lambda: thread, name="mine")) == thread
            if thread % 4:
                assert executor.call(name, {"value": value}) == value
            else:
                assert asyncio.run(executor.acall(name, {"value": value})) == value

    with ThreadPoolExecutor(32) as pool:
        list(pool.map(work, range(32)))
    assert len(executor.ledger(limit=None)) == 32 * 15 * 2


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def test_one_loop_after_another(serve, run):
    executor = serve(*TOOLS)
    for n in range(20):
        assert run(call_each(executor, n)) == [n] * 3


async def test_many_calls_in_flight_on_one_loop(serve):
    executor, values = serve(aecho), [f"{n:01000}" for n in range(2000)]
    assert await asyncio.gather(*(executor.acall("aecho", {"value": v}) for v in values)) == values


async def test_a_blocked_loop_holds_up_nobody_else(serve):
    executor = serve(*TOOLS)
    await call_each(executor, "this loop now watches the pipe")
    waiting = asyncio.create_task(executor.acall("isolated", {"value": 1}))
    await asyncio.sleep(0)
    with ThreadPoolExecutor() as pool:
        assert pool.submit(executor.call, "aecho", {"value": 2}).result(PATIENCE) == 2
        assert pool.submit(asyncio.run, call_each(executor, 3)).result(PATIENCE) == [3] * 3
    assert await waiting == 1


def test_a_loop_closed_with_a_call_in_flight(serve):
    started, release = threading.Event(), threading.Event()

    def slow():
        started.set()
        release.wait(PATIENCE)

    executor, loop = serve(slow, echo), asyncio.new_event_loop()
    loop.set_exception_handler(lambda *_: None)
    abandoned = loop.create_task(executor.acall("slow"))
    loop.run_until_complete(asyncio.to_thread(started.wait, PATIENCE))
    loop.close()
    release.set()
    wait_until(lambda: executor.ledger(tool="slow", outcome="ok"))
    assert executor.call("echo", {"value": 1}) == 1
    assert not abandoned.done()


async def test_executors_leave_no_descriptors(binary):
    async def cycle():
        async with Executor([aecho], state=":memory:") as executor:
            await executor.acall("aecho", {"value": 1})

    async def descriptors():
        await asyncio.sleep(0)  # the loop sees the pipe's end, and lets go of it
        await asyncio.sleep(0)
        gc.collect()
        return len(os.listdir("/dev/fd"))

    await cycle()
    before = await descriptors()
    for _ in range(10):
        await cycle()
    assert await descriptors() <= before


async def test_a_killed_sidecar_fails_its_calls_and_is_replaced(serve):
    runs, seen, both, release = [], [], asyncio.Semaphore(0), threading.Event()
    loop = asyncio.get_running_loop()

    def hang():
        runs.append(1)
        loop.call_soon_threadsafe(both.release)
        release.wait(PATIENCE)

    class Watch:
        def before_tool(self, call):
            seen.append(call.tool)

    executor = serve(hang, hooks=[Watch()])
    await executor.acall(echo, {"value": "registered on first use"})
    calls = [executor.acall("hang"), asyncio.to_thread(executor.call, "hang")]
    calls = asyncio.gather(*calls, return_exceptions=True)
    await both.acquire()
    await both.acquire()
    os.kill(sidecar_pid(executor), signal.SIGKILL)
    for error in await calls:
        assert isinstance(error, SidecarError)
        assert (error.ran, "signal 9" in str(error)) == ("unknown", True)
    assert await executor.acall("echo", {"value": 1}) == 1
    assert (runs, seen) == ([1, 1], ["echo", "hang", "hang", "echo"])
    assert [entry["outcome"] for entry in executor.ledger(tool="hang")] == ["unknown"] * 2
    release.set()


def test_a_sidecar_killed_while_idle_costs_no_call(serve):
    executor = serve(echo)
    os.kill(pid := sidecar_pid(executor), signal.SIGKILL)
    wait_until(lambda: not is_running(pid))
    assert executor.call("echo", {"value": 1}) == 1


async def test_closing_ends_the_calls_in_flight(serve):
    started, ended = asyncio.Event(), asyncio.Event()

    async def hang():
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            ended.set()

    executor = serve(hang)
    call = asyncio.create_task(executor.acall("hang"))
    await started.wait()
    await executor.aclose()
    with pytest.raises(SidecarError, match="closed"):
        await call
    await ended.wait()


def test_the_sidecar_outlives_the_thread_that_started_it(serve):
    executor = serve(echo)
    with ThreadPoolExecutor(1) as pool:
        pid = pool.submit(sidecar_pid, executor).result()
    assert executor.call("echo", {"value": 1}) == 1
    assert sidecar_pid(executor) == pid


def test_a_forked_child_gets_its_own_sidecar(binary, tmp_path):
    code = """
        import asyncio, os, sys
        from sidecall import Executor
        def pid(): return os.getpid()
        async def apid(): return os.getpid()
        executor = Executor([pid, apid])
        def check():
            assert executor.call("pid") == executor.call("apid") == os.getpid()
            assert asyncio.run(executor.acall("apid")) == os.getpid()
            return executor._engine._session.connection.process.pid
        sidecar = check()
        for uses_it in (True, False):
            if os.fork() == 0:
                sys.exit(uses_it and check() == sidecar)
            print(os.wait()[1], check() == sidecar)
    """
    assert run_script(tmp_path, code) == "0 True\n0 True\n"


HANGING_HOST = """
    import asyncio, os, subprocess, sys, threading, time
    from sidecall import Executor, ToolContext, tool
    @tool(isolate=True)
    def hang(ctx: ToolContext):
        child = subprocess.Popen(["sleep", "600"])
        ctx.progress([os.getpid(), child.pid])
        time.sleep(600)
    def host_hang(ctx: ToolContext):
        ctx.progress([])
        time.sleep(600)
    def ping(): return "pong"
    executor = Executor([hang, host_hang, ping])
    def report(pids):
        print(executor._engine._session.connection.process.pid, *pids)
"""


def pids_from(host):
    line = host.stdout.readline()
    assert line, host.stderr.read()
    return [int(each) for each in line.split()]


@pytest.mark.parametrize(
    "call",
    [
        "executor.call('hang', on_progress=report)",
        "asyncio.run(executor.acall('hang', on_progress=report))",
    ],
    ids=["sync", "async"],
)
def test_ctrl_c_stops_the_tool_and_spares_the_sidecar(binary, tmp_path, call):
    code = f"""{HANGING_HOST}
    try:
        {call}
    except KeyboardInterrupt:
        print(executor.call("ping"), executor.ledger(tool="hang")[0]["outcome"])
    input()
    """
    with start_script(tmp_path, code) as host:
        sidecar, *tool_processes = pids_from(host)
        os.killpg(host.pid, signal.SIGINT)
        assert host.stdout.readline() == "pong cancelled\n"
        assert is_running(sidecar) and not any(map(is_running, tool_processes))
        assert host.communicate("\n")[1] == ""


@pytest.mark.parametrize("ending", ["exit", "kill the host", "kill the sidecar"])
def test_nothing_is_left_behind(binary, tmp_path, ending):
    code = f"""{HANGING_HOST}
    def call(name):
        try:
            executor.call(name, on_progress=report)
        except Exception:
            pass
    for name in ("hang", "host_hang"):
        threading.Thread(target=call, args=[name], daemon=True).start()
        input()
    """
    with start_script(tmp_path, code) as host:
        processes = pids_from(host)
        print(file=host.stdin, flush=True)
        pids_from(host)
        if ending == "exit":
            assert host.communicate("\n", PATIENCE)[1] == ""
            assert host.returncode == 0
        else:
            os.kill(host.pid if ending == "kill the host" else processes[0], signal.SIGKILL)
        wait_until(lambda: not any(map(is_running, processes)))
        host.kill()


def test_a_notebook_kernel(binary, tmp_path, monkeypatch):
    from jupyter_client.manager import KernelManager

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path))
    cells = [
        "from sidecall import Executor, tool\nexecutor = Executor()",
        "async def answer(): return 1\nprint(executor.call(answer), await executor.acall(answer))",
        "@tool(isolate=True)\ndef answer(): return 2\nprint(await executor.acall(answer))",
    ]
    manager = KernelManager(ip="127.0.0.1", connection_file=str(tmp_path / "kernel.json"))
    manager.start_kernel()
    client, printed = manager.blocking_client(), []
    try:
        client.start_channels()
        client.wait_for_ready(PATIENCE)
        for cell in cells:
            reply = client.execute_interactive(
                cell,
                timeout=PATIENCE,
                output_hook=lambda m: printed.append(m["content"].get("text", "")),
            )
            assert reply["content"]["status"] == "ok", reply["content"]
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert "".join(printed) == "1 1\n2\n"
