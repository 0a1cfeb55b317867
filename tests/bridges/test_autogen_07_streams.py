"""Stream tools, tools with a state, and images, where they meet sidecall's guards."""

import asyncio
import inspect
import sys

import pytest
from autogen_agentchat.messages import TextMessage
from autogen_agentchat.tools import AgentTool
from autogen_core import CancellationToken, Image
from autogen_core.tools import BaseStreamTool, BaseTool, StaticWorkbench, ToolResult
from PIL import Image as Picture

from bridge_drivers import assistant_07
from differential.teams_07 import Crawler, Pages, Till, Verdict
from scripted_model import Call
from sidecall import Executor, ToolDefinitionError, tool
from sidecall.integrations.autogen import SidecallWorkbench

places = pytest.mark.parametrize("isolate", [False, True], ids=["host", "isolated"])


class Stalling(BaseStreamTool[Pages, TextMessage, Pages]):
    """Sends two events, and then fails, or for a count of 0, hangs."""

    def __init__(self):
        super().__init__(Pages, Pages, "stall", "Stalls.")

    async def run(self, args, cancellation_token):
        raise AssertionError("the stream is used")

    async def run_stream(self, args, cancellation_token):
        for text in ("one", "two"):
            yield TextMessage(source="stall", content=text)
        if args.count:
            raise ValueError("lost the line")
        await asyncio.Event().wait()


@places
async def test_the_events_before_a_failure_arrive(executor, isolate):
    bench = SidecallWorkbench(executor, tools=[tool(Stalling(), isolate=isolate)])
    *events, result = [each async for each in bench.call_tool_stream("stall", {"count": 1})]
    assert [(type(each), each.content) for each in events] == [
        (TextMessage, "one"),
        (TextMessage, "two"),
    ]
    assert result.is_error and "lost the line" in result.to_text()


@places
async def test_a_token_stops_a_stream(executor, isolate):
    bench = SidecallWorkbench(executor, tools=[tool(Stalling(), isolate=isolate)])
    token = CancellationToken()
    async for item in bench.call_tool_stream("stall", {"count": 0}, token):
        token.cancel()
        last = item
    assert isinstance(last, ToolResult) and last.is_error
    assert [entry["outcome"] for entry in executor.ledger()] == ["cancelled"]


async def test_a_denied_stream_sends_nothing(executor):
    bench = SidecallWorkbench(executor, tools=[tool(Crawler(), confirm=True)])
    [result] = [each async for each in bench.call_tool_stream("crawl", {"count": 3})]
    assert result.is_error and "denied" in result.to_text()


@places
async def test_a_stream_longer_than_the_buffer_arrives_whole(executor, isolate):
    bench = SidecallWorkbench(executor, tools=[tool(Crawler(), isolate=isolate)])
    *events, _ = [each async for each in bench.call_tool_stream("crawl", {"count": 600})]
    assert [each.content for each in events] == [f"page {page}" for page in range(600)]


async def test_a_file_tools_state_outlives_its_workers_and_loads_in_plain_autogen(binary, tmp_path):
    imports = "from autogen_core.tools import BaseToolWithState\nfrom pydantic import BaseModel\n"
    source = imports + inspect.getsource(Pages) + inspect.getsource(Till) + "till = Till()\n"
    (tmp_path / "tools.py").write_text(source)
    async with Executor(modules=[tmp_path / "tools.py"]) as executor:
        bench = SidecallWorkbench(executor)
        await bench.load_state({})  # a saved state need not name any tool
        await asyncio.gather(*(bench.call_tool("ring_up", {"count": n}) for n in (1, 2, 3)))
        await executor.aclose()
        assert (await bench.call_tool("ring_up", {"count": 4})).to_text() == "10"
        saved = await bench.save_state()
    await StaticWorkbench([plain := Till()]).load_state(saved)
    assert plain.total == 10


def noise():
    return Picture.effect_noise((300, 300), 80)


class Camera(BaseTool[Pages, list]):
    """Like AutoGen's adapter for MCP tools, it spells its images out."""

    def __init__(self):
        super().__init__(Pages, list, "camera", "Takes a picture.")

    async def run(self, args, cancellation_token):
        return ["Here:", Image(noise())]

    def return_value_as_string(self, value):
        return value[0] + value[1].to_base64()


async def test_an_image_never_reaches_the_model_as_text(chat, executor):
    tools = [tool(noise, max_result_chars=1000), Camera()]
    told = await chat(tools, executor, [Call("noise"), Call("camera", {"count": 1})])
    assert told == ["[image 1]", '["Here:", "[image 1]"]']


async def test_a_strict_tool_with_defaults_allows_structured_output(model, executor):
    @tool(strict=True)
    def stock(item: str, shelf: int = 1) -> str:
        return f"{item} {shelf}"

    model.turns += [Call("stock", {"item": "pen", "shelf": None}), '{"count": 12}']
    bench = SidecallWorkbench(executor, tools=[stock])
    result = await assistant_07(model, workbench=bench, output_content_type=Verdict).run(task="Go.")
    assert result.messages[-1].content == Verdict(count=12)
    assert model.requests[1]["messages"][-1]["content"] == "pen 1"
    function = model.requests[0]["tools"][0]["function"]
    assert function["strict"] and function["parameters"]["required"] == ["item", "shelf"]


async def test_an_isolated_agent_that_holds_an_executor_is_warned_of(model, executor, caplog):
    inner = Executor()
    writer = AgentTool(assistant_07(model, "writer", workbench=SidecallWorkbench(inner)))
    await SidecallWorkbench(executor, tools=[tool(writer, isolate=True)]).start()
    assert "holds an Executor. Each worker gets a copy" in caplog.text
    with inner, pytest.raises(ToolDefinitionError, match="an Executor that is running"):
        await SidecallWorkbench(executor, tools=[tool(writer, name="w", isolate=True)]).start()


@pytest.mark.skipif(sys.version_info < (3, 11), reason="it has no task groups")
async def test_a_task_groups_failure_tells_the_model_its_cause(chat, executor):
    async def fail():
        raise ValueError("no such city")

    async def weather():
        async with asyncio.TaskGroup() as group:
            group.create_task(fail())

    [told] = await chat([weather], executor, Call("weather"))
    assert "no such city" in told
