"""The rules of the AutoGen 0.7 bridge, and the traps in AutoGen that it steps around."""

import asyncio
import json
import logging
import os
import signal
import sys
from contextlib import closing

import pytest
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_core import EVENT_LOGGER_NAME, CancellationToken
from autogen_core.logging import ToolCallEvent
from autogen_core.tools import BaseTool, FunctionTool, StaticStreamWorkbench, StaticWorkbench
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic import BaseModel, Field, SecretStr, field_validator

import bridge_tools as tools
import sidecall
from bridge_drivers import assistant_07
from scripted_model import Call, repeat_result
from sidecall import Executor, Registry, ToolContext, tool
from sidecall.integrations.autogen import (
    INTEGRATION,
    AutoGenCall,
    SidecallWorkbench,
    autogen_tool,
    autogen_tools,
)
from wire import growing_timeouts

CAMERA = """
import io
import PIL.Image
from mcp.server.fastmcp import FastMCP, Image

server = FastMCP("camera")

@server.tool()
def photo():
    PIL.Image.new("RGB", (3, 2)).save(png := io.BytesIO(), "png")
    return Image(data=png.getvalue(), format="png")

server.run()
"""


async def names(workbench):
    return [schema["name"] for schema in await workbench.list_tools()]


async def test_tools_work_alone_in_a_static_workbench_and_in_an_agent(executor, model):
    exported = autogen_tools(Registry([tools.shipping_rate]), executor=executor)
    assert await exported[0].run_json({"region": "us"}, CancellationToken(), call_id="c1") == 4.5
    with pytest.raises(sidecall.ToolFailedError):
        await exported[0].run_json({"region": "mars"}, CancellationToken())

    workbench = StaticWorkbench(exported)
    result = await workbench.call_tool("shipping_rate", {"region": "mars"}, call_id="c2")
    assert result.is_error and "the known region is us" in result.to_text()
    assert executor.ledger(call_id="c2")[0]["outcome"] == "tool_failed"

    model.turns += [Call("shipping_rate", {"region": "us"}), repeat_result]
    run = await assistant_07(model, tools=exported).run(task="Rate?")
    assert run.messages[-1].content == "4.5"


def test_a_tool_is_described_by_its_spec(executor):
    spec = Registry([tools.add])["add"]
    exported = autogen_tool(spec, executor=executor)
    assert isinstance(exported, BaseTool)
    assert (exported.name, exported.description) == ("add", "Add two numbers.")
    assert exported.args_type() is spec.args_model
    assert exported.schema["strict"] is False
    assert exported.return_value_as_string(tools.Node(name="a")) == '{"name": "a", "children": []}'
    assert sidecall.get_integration("autogen") is INTEGRATION
    assert [each.name for each in INTEGRATION.export([spec], executor=executor)] == ["add"]


async def test_the_default_executor_is_the_one_at_the_time_of_the_call(binary):
    exported = autogen_tool(tools.add)
    try:
        for state in ("first", "second"):
            with Executor(state=":memory:") as executor:
                sidecall.set_default_executor(executor)
                await exported.run_json({"a": 1, "b": 2}, CancellationToken(), call_id=state)
                assert [entry["callId"] for entry in executor.ledger()] == [state]
    finally:
        sidecall.set_default_executor(None)
    assert await exported.run_json({"a": 1, "b": 2}, CancellationToken()) == 3


async def test_the_tools_own_model_has_its_say_and_run_takes_an_instance(executor):
    class Trip(BaseModel):
        origin: str = Field(alias="from")

        @field_validator("origin")
        @classmethod
        def on_earth(cls, value):
            assert value != "mars", "must be on Earth"
            return value

    def book(trip: Trip, seats: int = 1) -> str:
        return f"{seats} from {trip.origin}"

    exported = autogen_tool(book, executor=executor)
    with pytest.raises(sidecall.InvalidArgumentsError, match="must be on Earth"):
        await exported.run_json({"trip": {"from": "mars"}}, CancellationToken())
    arguments = exported.args_type()(trip={"from": "Faro"})
    assert await exported.run(arguments, CancellationToken()) == "1 from Faro"


async def test_an_existing_function_tool_keeps_its_face_and_gets_the_token(executor):
    seen = []

    async def look(query: str, cancellation_token: CancellationToken) -> str:
        seen.append(cancellation_token)
        return query.upper()

    original = FunctionTool(look, description="Search the shop.", name="search")
    [exported] = autogen_tools([original], executor=executor)
    assert (exported.name, exported.description) == ("search", "Search the shop.")
    assert list(exported.schema["parameters"]["properties"]) == ["query"]
    assert await exported.run_json({"query": "mug"}, CancellationToken()) == "MUG"
    assert isinstance(seen[0], CancellationToken)


async def test_the_autogen_call_is_whole_in_the_host_and_an_id_in_a_worker(executor):
    seen = []

    def here(ctx: ToolContext):
        seen.append(ctx.extras["autogen"])

    @tool(isolate=True)
    def there(ctx: ToolContext):
        call = ctx.extras["autogen"]
        return [call.call_id, call.cancellation_token, call.tool]

    token = CancellationToken()
    host, worker = autogen_tools([here, there], executor=executor)
    await host.run_json({}, token, call_id="c1")
    assert seen == [AutoGenCall("c1", token, host)]
    assert await worker.run_json({}, token, call_id="c2") == ["c2", None, None]

    await SidecallWorkbench(executor).call_tool("here", {}, token, "c3")
    assert (seen[1].call_id, seen[1].tool.args_type()) == ("c3", host.args_type())


async def test_a_deferred_approval_reaches_the_model_as_an_error(binary):
    registry = Registry([tool(tools.refund, confirm=True)])
    with Executor(registry, approval=sidecall.DeferredApproval()) as executor:
        static = StaticWorkbench(autogen_tools(registry, executor=executor))
        for workbench in SidecallWorkbench(executor), static:
            result = await workbench.call_tool("refund", {"order": "A1", "amount": 5})
            assert result.is_error and "approval" in result.to_text()
        assert len(executor.approvals()) == 1


async def test_a_cancelled_token_stops_the_tool_before_run_json_raises(executor, beacon):
    exported = autogen_tool(tool(tools.hang, isolate=True), executor=executor)
    token = CancellationToken()
    call = asyncio.create_task(exported.run_json({"beacon": beacon.path}, token))
    await beacon.started()
    await asyncio.to_thread(token.cancel)
    with pytest.raises(asyncio.CancelledError):
        await call
    assert not beacon.is_running()


async def test_cancelled_error_leaves_run_json_whatever_the_tool_does(executor):
    token, ran = CancellationToken(), []

    async def stubborn():
        ran.append(True)
        token.cancel()
        return "finished anyway"

    exported = autogen_tool(stubborn, executor=executor)
    for _ in ("cancelled in the call", "cancelled before it"):
        with pytest.raises(asyncio.CancelledError):
            await exported.run_json({}, token)
    assert ran == [True]


async def test_a_cancelled_token_ends_an_agents_run_with_the_workbench(executor, model, beacon):
    workbench = SidecallWorkbench(executor, tools=[tool(tools.hang, isolate=True)])
    agent = assistant_07(model, workbench=workbench, max_tool_iterations=1)
    model.turns.append(Call("hang", {"beacon": beacon.path}))
    token = CancellationToken()
    run = asyncio.create_task(agent.run(task="Go.", cancellation_token=token))
    await beacon.started()
    token.cancel()
    [result] = (await run).messages[-2].content
    assert result.is_error and "cancelled" in result.content
    assert not beacon.is_running()


async def test_with_tools_instead_of_the_workbench_autogen_still_hangs(executor, model):
    token, stopped = CancellationToken(), asyncio.Event()

    async def wait():
        token.cancel()
        try:
            await asyncio.Future()
        finally:
            stopped.set()

    model.turns.append(Call("wait"))
    agent = assistant_07(model, tools=autogen_tools([wait], executor=executor))
    run = asyncio.create_task(agent.run(task="Go.", cancellation_token=token))
    await stopped.wait()
    done, _ = await asyncio.wait([run], timeout=0.3)
    run.cancel()
    assert not done, "AutoGen has mended this: update docs/autogen.md"


async def test_leaving_a_scope_stops_a_tool_whose_agents_task_was_cancelled(executor, model):
    started, stopped = asyncio.Event(), asyncio.Event()

    async def wait():
        started.set()
        try:
            await asyncio.Future()
        finally:
            stopped.set()

    model.turns.append(Call("wait"))
    agent = assistant_07(model, workbench=SidecallWorkbench(executor, tools=[wait]))
    with executor.scope():
        run = asyncio.create_task(agent.run(task="Go."))
        await started.wait()
        run.cancel()
    await stopped.wait()


async def test_an_mcp_tools_image_becomes_an_image_result(tmp_path, binary):
    (tmp_path / "camera.py").write_text(CAMERA)
    argv = json.dumps([sys.executable, str(tmp_path / "camera.py")])
    (tmp_path / "sidecall.toml").write_text(f'[[mcp]]\nname = "camera"\nargv = {argv}\n')
    async with Executor(config=tmp_path / "sidecall.toml") as executor:
        workbench = SidecallWorkbench(executor)
        result = await workbench.call_tool(*await names(workbench))
    assert result.result[-1].content.image.size == (3, 2)
    assert "iVBOR" not in result.to_text(replace_image="")


async def test_only_the_timeout_ends_a_tool_whose_agents_task_was_cancelled(binary, model):
    events = asyncio.Queue()

    class Watch:
        async def on_tool_error(self, call, error):
            events.put_nowait(error.kind)

    async def wait():
        events.put_nowait("started")
        await asyncio.Future()

    for seconds in growing_timeouts():
        model.turns[:] = [Call("wait")]
        async with Executor([tool(wait, timeout=seconds)], hooks=[Watch()]) as executor:
            agent = assistant_07(model, workbench=SidecallWorkbench(executor))
            run = asyncio.create_task(agent.run(task="Go."))
            if await events.get() == "started":
                run.cancel()
                assert await events.get() == "timeout"
                break
            await run


async def test_the_workbench_outlives_its_sidecar(executor, monkeypatch):
    @tool(workers=sidecall.Workers(start="spawn"))
    def sidecar_pid() -> int:
        return os.getppid()

    async def kill(pid: int):
        monkeypatch.setenv("SIDECALL_BIN", "/no/such/program")  # so it stays down
        os.kill(pid, signal.SIGKILL)
        await asyncio.Future()

    for each in sidecar_pid, kill:
        executor.registry.add(each)
    workbench = SidecallWorkbench(executor)
    pid = int((await workbench.call_tool("sidecar_pid")).to_text())
    assert (await workbench.call_tool("kill", {"pid": pid})).is_error
    assert await names(workbench) == ["sidecar_pid", "kill"]
    assert (await workbench.call_tool("sidecar_pid")).is_error
    monkeypatch.undo()
    assert int((await workbench.call_tool("sidecar_pid")).to_text()) != pid


async def test_a_broken_tools_file_fails_the_run_instead_of_hanging_it(model, tmp_path, binary):
    (tmp_path / "broken.py").write_text("import missing_package\n")
    with closing(Executor(modules=[tmp_path / "broken.py"])) as executor:
        agent = assistant_07(model, workbench=SidecallWorkbench(executor))
        with pytest.raises(sidecall.InvalidFileError, match="missing_package"):
            await agent.run(task="Go.")


async def test_the_list_is_live_and_filters_bind_calls_too(executor, caplog):
    everything = SidecallWorkbench(executor)
    assert await names(everything) == []
    executor.registry.add(tool(tools.add, tags=["maths"]))
    executor.registry.add(tools.get_weather)
    executor.registry.add(tool(tools.refund, targets=["mcp"]))
    assert await names(everything) == ["add", "get_weather"]
    assert (await everything.call_tool("refund", {"order": "A1", "amount": 5})).is_error

    by_name = SidecallWorkbench(executor, tools=["add", "subtract"])
    for narrow in by_name, SidecallWorkbench(executor, tags=["maths"]):
        assert await names(narrow) == ["add"]
        assert (await narrow.call_tool("get_weather", {"city": "Faro"})).is_error
    assert "'subtract'" in caplog.text
    assert not executor.ledger()


async def test_a_workbench_mixes_with_autogens_own_tools(executor, model):
    own = StaticStreamWorkbench([FunctionTool(tools.get_weather, description="Weather.")])
    agent = assistant_07(model, workbench=[SidecallWorkbench(executor, tools=[tools.add]), own])
    model.turns.append([Call("add", {"a": 1, "b": 2}), Call("get_weather", {"city": "Faro"})])
    results = (await agent.run(task="Go.")).messages[-2].content
    assert [result.content for result in results] == ["3", "Sunny in Faro"]


async def test_parallel_calls_run_at_the_same_time(executor, model):
    arrived, everyone = [], asyncio.Event()

    async def meet(who: int) -> int:
        arrived.append(who)
        if len(arrived) == 3:
            everyone.set()
        await everyone.wait()
        return who

    model.turns.append([Call("meet", {"who": who}) for who in range(3)])
    agent = assistant_07(model, workbench=SidecallWorkbench(executor, tools=[meet]))
    results = (await agent.run(task="Go.")).messages[-2].content
    assert [result.content for result in results] == ["0", "1", "2"]


async def test_the_ledger_tells_agents_apart(executor, model):
    executor.registry.add(tools.call_id)
    buyer = assistant_07(model, "the_buyer", workbench=SidecallWorkbench(executor))
    seller = assistant_07(model, "seller", tools=autogen_tools([tools.call_id], executor=executor))
    model.turns += [Call("call_id", id="b"), "Bought.", Call("call_id", id="s"), "Sold."]
    await RoundRobinGroupChat([buyer, seller], max_turns=2).run(task="Trade.")
    await SidecallWorkbench(executor, agent="alone").call_tool("call_id", call_id="a")
    agents = {entry["callId"]: entry["context"]["agent"] for entry in executor.ledger()}
    assert agents == {"b": "the_buyer", "s": "seller", "a": "alone"}


async def test_spans_and_events_are_kept_without_private_arguments(binary, caplog, monkeypatch):
    spans, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    caplog.set_level(logging.INFO, EVENT_LOGGER_NAME)

    @tool(secret=["password"])
    def log_in(password: str) -> str:
        return "in"

    registry = Registry([tools.add, tool(tools.refund, confirm=True), log_in])
    with Executor(registry, approval=sidecall.AutoApprove()) as executor:
        add = autogen_tool(registry["add"], executor=executor)
        await add.run_json({"a": 1, "b": 2}, CancellationToken(), call_id="c1")
        workbench = SidecallWorkbench(executor)
        await workbench.call_tool("refund", {"order": "A1", "amount": 5}, call_id="c2")
        await workbench.call_tool("log_in", {"password": "hunter2"}, call_id="c3")
        await workbench.call_tool("add", {}, call_id="c4")

    assert [
        (span.name, span.attributes["gen_ai.tool.call.id"], span.status.is_ok)
        for span in spans.get_finished_spans()
    ] == [
        ("execute_tool add", "c1", True),
        ("execute_tool refund", "c2", True),
        ("execute_tool log_in", "c3", True),
        ("execute_tool add", "c4", False),
    ]
    events = [json.loads(str(r.msg)) for r in caplog.records if isinstance(r.msg, ToolCallEvent)]
    assert [(e["tool_name"], e["arguments"]) for e in events] == [
        ("add", {"a": 1, "b": 2}),
        ("refund", {}),
        ("log_in", {}),
    ]
    assert events[0]["result"] == "3"


class Login(BaseModel):
    user: str
    key: SecretStr


async def test_no_secret_is_in_an_event_or_the_cause_of_an_error(caplog):
    caplog.set_level(logging.INFO, EVENT_LOGGER_NAME)

    def connect(key: SecretStr) -> str:
        return f"in with {key.get_secret_value()}"

    def log_in(login: Login) -> str:
        if login.user != "ana":
            raise ValueError(f"bad key {login.key.get_secret_value()}")
        return connect(login.key)

    login, token = {"user": "ana", "key": "sk-hunter2"}, CancellationToken()
    with Executor([connect, log_in]) as executor:
        whole, nested = autogen_tools([connect, log_in], executor=executor)
        assert await whole.run_json({"key": "sk-hunter2"}, token) == "in with sk-hunter2"
        await nested.run_json({"login": login}, token)
        with pytest.raises(sidecall.ToolFailedError) as failure:
            await nested.run_json({"login": login | {"user": "bo"}}, token)
    assert failure.value.__cause__ is None
    events = [json.loads(str(r.msg)) for r in caplog.records if isinstance(r.msg, ToolCallEvent)]
    assert [(each["arguments"], each["result"]) for each in events] == [
        ({}, "in with [secret]"),
        ({"login": {"user": "ana", "key": "[secret]"}}, "in with [secret]"),
    ]


def test_dump_component_says_why_it_cannot(executor):
    for component in autogen_tool(tools.add, executor=executor), SidecallWorkbench(executor):
        with pytest.raises(NotImplementedError, match=r"does not support dump_component\(\)"):
            component.dump_component()
