"""The Python and TypeScript clients, and `sidecall run`, with their state in PostgreSQL."""

import asyncio
import base64
import importlib
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import date, datetime, timedelta
from pathlib import Path

import pytest
from autogen_agentchat.agents import AssistantAgent
from autogen_ext.models.openai import OpenAIChatCompletionClient

from scripted_model import Call, ScriptedModel, repeat_result
from sidecall import (
    ApprovalPending,
    DeferredApproval,
    Executor,
    Paused,
    Sandbox,
    SidecarError,
    StoreFailedError,
    ToolDefinitionError,
    ToolSpec,
    tool,
)
from sidecall._shipping import packing
from sidecall.integrations.autogen import SidecallWorkbench, resume, run_or_pause
from wire import PATIENCE, descendants, wait_until, write

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


def add(a: int, b: int) -> int:
    return a + b


@tool(confirm=True)
def refund(order: str) -> str:
    return f"Refunded {order}."


@pytest.fixture
def url(database, binary, monkeypatch, tmp_path):
    """The database, which only its `state` option can lead a client to."""
    monkeypatch.delenv("SIDECALL_STATE")
    monkeypatch.chdir(tmp_path)
    return database


@pytest.fixture
def model(monkeypatch):
    with ScriptedModel(Call("refund", {"order": "A7"}), otherwise=repeat_result) as model:
        for name, value in model.environment.items():
            monkeypatch.setenv(name, value)
        yield model


def go_away(proxy):
    proxy.refuse()
    proxy.cut()


def of_processes(pids, name):
    """One file from /proc of each, unless it has ended meanwhile."""
    texts = []
    for pid in pids:
        with suppress(FileNotFoundError, ProcessLookupError):
            texts.append(Path(f"/proc/{pid}/{name}").read_text(errors="replace"))
    return "\n".join(texts)


def defer(executor):
    with pytest.raises(ApprovalPending) as pending:
        executor.call("refund", {"order": "A7"})
    return pending.value.approval_id


@on_linux
def test_the_password_is_on_no_command_line_and_in_no_worker(serve, url, secret, tmp_path):
    tools = write(tmp_path / "tools.py", "def add(a: int, b: int) -> int: return a + b")
    executor = serve(modules=[tools], state=url.replace("postgresql://", "postgres://"))
    assert executor.call("add", {"a": 1, "b": 2}) == 3

    sidecar = executor._engine._session.connection.process.pid
    children = descendants(sidecar)
    assert "sidecall._worker" in of_processes(children, "cmdline")
    assert secret not in of_processes([sidecar, *children], "cmdline")
    assert secret not in of_processes(children, "environ")
    assert secret not in repr(vars(executor._engine))
    assert [entry["tool"] for entry in serve(state=url).ledger()] == ["add"]
    assert not list(tmp_path.glob("postgres*"))


def test_a_url_that_has_become_a_path_is_refused(url, secret):
    with pytest.raises(ValueError, match="as a str") as refusal:
        Executor(state=Path(url))
    assert secret not in str(refusal.value)


def test_an_executor_with_a_password_is_not_shipped(serve, url, secret):
    def asking(inner):
        return ToolSpec(lambda: len(inner.ledger()), name="ask", isolate=True)

    executor = serve(state=":memory:")
    for state in (url, f"postgresql://127.0.0.1/shop?pass%77ord={secret}"):
        with pytest.raises(ToolDefinitionError, match="has a password") as refusal:
            executor.call(asking(Executor(state=state)))
        assert secret not in str(refusal.value)
    packing.pack(asking(Executor(state="postgresql://app@127.0.0.1:5432/shop")))


def test_a_setting_with_the_url_is_shipped_only_to_a_tool_that_reads_it(
    serve, url, secret, tmp_path, monkeypatch
):
    write(tmp_path / "fleet_idle.py", "URL = None\ndef one() -> int: return 1")
    write(tmp_path / "fleet_reader.py", "URL = None\ndef size() -> int: return len(URL)")
    monkeypatch.syspath_prepend(tmp_path)
    idle, reader = map(importlib.import_module, ["fleet_idle", "fleet_reader"])
    idle.URL = reader.URL = url
    shipped, pack = [], packing.pack

    def noting(*specs, **options):
        shipment = pack(*specs, **options)
        shipped.append(secret.encode() in base64.b64decode(shipment.text))
        return shipment

    monkeypatch.setattr(packing, "pack", noting)
    executor = serve(state=url, isolate=True)
    assert (executor.call(idle.one), executor.call(reader.size)) == (1, len(url))
    noting(ToolSpec(reader.size), sandbox=Sandbox(), withheld=[url])
    assert shipped == [False, True, False]


async def test_the_ledger_is_filtered_by_conversation_and_age(serve, url):
    executor = serve(add, state=url)
    for a, (thread, user, agent) in enumerate(["txa", "uxb", "uya"]):
        context = {"thread_id": thread, "user_id": user, "agent": agent}
        await executor.acall("add", {"a": a, "b": 0}, context=context)

    async def found(**filters):
        entries = await executor.aledger(**filters)
        assert entries == executor.ledger(**filters)
        return sorted(entry["arguments"]["a"] for entry in entries)

    assert await found(thread_id="u") == [1, 2]
    assert await found(user_id="x") == [0, 1]
    assert await found(agent="a") == [0, 2]
    assert await found(thread_id="u", agent="a") == [2]
    day = timedelta(days=1)
    for since in ("1d", "90s", day, datetime.now() - day, str(date.today() - day)):
        assert await found(since=since) == [0, 1, 2]
    for since in (
        "0s",
        timedelta(microseconds=1),
        datetime.now() + day,
        str(date.today() + 2 * day),
    ):
        assert await found(since=since) == []


def test_an_executor_says_why_it_cannot_start_and_starts_later(serve, url, secret, proxy, capfd):
    executor = serve(add, state=proxy.through(url))
    proxy.refuse()
    with pytest.raises(SidecarError, match=rf"(?s)status 2.*127.0.0.1:{proxy.port}") as failure:
        executor.call("add", {"a": 1, "b": 2})
    assert secret not in str(failure.value) + capfd.readouterr().err
    proxy.refuse(False)
    assert executor.call("add", {"a": 1, "b": 2}) == 3


def test_decisions_are_heard_after_an_outage(serve, url, proxy, caplog):
    asker = serve(refund, state=url, approval=DeferredApproval())
    approval_id = defer(asker)
    with ThreadPoolExecutor() as threads, Executor(state=proxy.through(url)) as listener:
        go_away(proxy)
        heard = threads.submit(next, listener.decisions())
        wait_until(lambda: "Waiting for the store" in caplog.text or heard.done())
        asker.respond(approval_id, True)
        proxy.refuse(False)
        assert heard.result(PATIENCE).approval_id == approval_id


def test_a_ports_answer_is_not_lost_to_an_outage(url, proxy, caplog):
    def approve(request):
        go_away(proxy)
        return True

    state = proxy.through(url)
    with ThreadPoolExecutor() as threads, Executor(state=state, approval=approve) as executor:
        result = threads.submit(executor.call, refund, {"order": "A7"})
        wait_until(lambda: "Waiting for the store" in caplog.text or result.done())
        proxy.refuse(False)
        assert result.result(PATIENCE) == "Refunded A7."


def clerk(executor):
    client = OpenAIChatCompletionClient(model="gpt-4o-2024-08-06")
    workbench = SidecallWorkbench(executor)
    return AssistantAgent("clerk", client, workbench=workbench, max_tool_iterations=3)


async def approved_pause(executor):
    paused = await run_or_pause(clerk(executor), task="Refund A7.")
    executor.respond(paused.approvals[0].id, True)
    return Paused.from_json(paused.to_json())


async def test_another_executor_resumes_a_run_through_an_outage(serve, url, proxy, model, caplog):
    first, second = serve(refund, state=url), serve(refund, state=proxy.through(url))
    paused = await approved_pause(first)
    first.close()

    def reply(request):
        go_away(proxy)
        return repeat_result(request)

    model.turns.append(reply)
    resuming = asyncio.create_task(resume(clerk(second), paused))
    await asyncio.to_thread(
        wait_until, lambda: "Waiting for the store" in caplog.text or resuming.done()
    )
    proxy.refuse(False)
    assert (await resuming).messages[-1].content == "Refunded A7."
    assert len(model.requests) == 2
    assert [entry["outcome"] for entry in first.ledger()] == ["ok"]


async def test_a_resume_that_gives_up_lets_others_go_on(serve, url, proxy, model, monkeypatch):
    monkeypatch.setattr("sidecall._pausing.stored._STORE_WAIT_SECONDS", 0)
    first, second = serve(refund, state=url), serve(refund, state=proxy.through(url))
    paused = await approved_pause(first)
    model.turns.append(lambda _: go_away(proxy) or "This is never stored.")
    with pytest.raises(StoreFailedError):
        await resume(clerk(second), paused)
    proxy.refuse(False)
    result = await asyncio.wait_for(resume(clerk(first), paused), PATIENCE)
    assert result.messages[-1].content == "Refunded A7."


@on_linux
def test_the_run_command_pauses_and_goes_on_from_another_folder(
    binary, url, postgres, secret, model, tmp_path, monkeypatch
):
    def run(*words, folder):
        done = subprocess.run([binary, *words], cwd=folder, capture_output=True, text=True)
        assert secret not in done.stdout + done.stderr
        return done

    write(
        tmp_path / "agents.yaml", "roles: {clerk: {tools: [refund], tasks: {a: {description: Go}}}}"
    )
    tools = """
        import os
        from sidecall import tool

        @tool(confirm=True)
        def refund(order: str) -> str:
            return f"Refunded {order}, with {dict(os.environ)}"
    """
    write(tmp_path / "tools.py", tools)
    seen = []

    def look_around(request):
        seen.append(of_processes(descendants(os.getpid()), "cmdline"))
        return Call("refund", {"order": "A7"})

    model.turns[:] = [look_around]
    state = f"{url}?sslmode=disable&connect_timeout=10"
    flags = ["--tools", "tools.py", "--approval", "defer", "--python", sys.executable]
    first = run("run", *flags, "--state", state, folder=tmp_path)
    assert first.returncode == 3, first.stderr
    assert "sidecall._runner" in seen[0] and secret not in seen[0]

    (elsewhere := tmp_path / "elsewhere").mkdir()
    approve, go_on = (shlex.split(line)[1:] for line in first.stdout.splitlines())
    assert f"'{approve[-1]}'" in first.stdout and approve[-1].endswith("&connect_timeout=10")
    monkeypatch.setenv("PGPASSWORD", postgres.password)
    assert run(*approve, folder=elsewhere).returncode == 0
    last = run(*go_on, folder=elsewhere)
    assert last.returncode == 0 and "Refunded A7, with {" in last.stdout, last.stderr
    assert not list(tmp_path.rglob("postgres*"))


TYPESCRIPT_HOST = """
    import { once } from "node:events";
    import { createInterface } from "node:readline";
    import { Sidecall } from "./client/index.js";

    const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
    async function ask(text) {
      console.log(text);
      return (await lines.next()).value;
    }
    async function outage() {
      await ask("go away");
      void once(process, "warning").then(() => ask("come back"));
      return true;
    }

    const sidecall = await Sidecall.start({ state: await ask("state"), onApproval: outage });
    await sidecall.register([{ name: "pay", inputSchema: {}, confirm: true, run: () => "paid" }]);
    console.log((await sidecall.call("pay")).value);
    await outage();
    console.log((await sidecall.decisions().next()).value.request.approvalId);
    await sidecall.close();
"""


@on_linux
def test_the_typescript_client_hides_the_url_and_outlasts_an_outage(
    serve, root, url, secret, proxy, tmp_path
):
    package = root / "clients/typescript"
    (tmp_path / "node_modules").symlink_to(package / "node_modules")
    write(tmp_path / "package.json", '{"type": "module"}')
    tsc = [package / "node_modules/.bin/tsc", "--project", package, "--noCheck"]
    subprocess.run([*tsc, "--outDir", tmp_path / "client"], check=True)
    asker = serve(refund, state=url, approval=DeferredApproval())
    asker.respond(approval_id := defer(asker), True)

    argv, said = ["node", write(tmp_path / "host.js", TYPESCRIPT_HOST)], []
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as host:
        for line in map(str.strip, host.stdout):
            said.append(line)
            if line == "go away":
                command_lines = of_processes(descendants(host.pid), "cmdline")
                assert "serve" in command_lines and secret not in command_lines
                go_away(proxy)
            elif line == "come back":
                proxy.refuse(False)
            elif line == approval_id:
                break
            elif line != "state":
                continue
            print(proxy.through(url), file=host.stdin, flush=True)
    outage = ["go away", "come back"]
    assert said == ["state", *outage, "paid", *outage, approval_id]
