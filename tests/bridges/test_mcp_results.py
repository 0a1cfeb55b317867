"""An MCP tool's result arrives whole in every bridge, with the images that a model can take."""

import json
import sys

import pytest

import mcp_results
from bridge_drivers import HAS_02, HAS_07, HAS_SUCCESSORS
from mcp_results import EXPECTED, GOOD_TYPES, RESULTS, image, png
from scripted_model import Call
from sidecall import AgentsRunner, DeferredApproval, Executor, Paused, ToolFailedError, tool
from sidecall.integrations._images import images_in
from wire import write

CALLS = [Call("give", {"case": case}, case) for case in EXPECTED]
AGENTS = """
    roles:
      clerk:
        tools: [give, refund]
        tasks:
          fetch: {description: Fetch it}
"""


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    argv = json.dumps([sys.executable, mcp_results.__file__])
    path = tmp_path_factory.mktemp("results") / "sidecall.toml"
    return write(path, f'[[mcp]]\nname = "results"\nargv = {argv}\n')


@pytest.fixture(scope="module")
def gateway(binary, config):
    with Executor(config=config) as executor:
        yield executor


def check_whole(answers):
    told = dict(zip(EXPECTED, answers, strict=True))
    for case, pieces in EXPECTED.items():
        assert [piece for piece in pieces if piece not in told[case]] == [], told[case]
    assert told["media"].startswith("Drawn.")
    assert "iVBOR" not in "".join(answers)


async def test_the_model_reads_every_block(chat, gateway):
    check_whole(await chat([gateway.registry["give"]], gateway, CALLS))


@pytest.mark.skipif(not (HAS_07 or HAS_02), reason="the runner needs AutoGen")
def test_so_does_the_model_of_a_runner_that_has_resumed(binary, config, model, tmp_path):
    @tool(confirm=True)
    def refund():
        return "refunded"

    model.turns += [CALLS, Call("refund")]
    with Executor([refund], config=config, approval=DeferredApproval()) as executor:
        runner = AgentsRunner(write(tmp_path / "agents.yaml", AGENTS), executor=executor)
        paused = runner.run_or_pause()
        assert isinstance(paused, Paused)
        executor.respond(paused.approvals[0].id, True)
        runner.resume(paused)
    live, replayed = (
        [each["content"] for each in request["messages"] if each["role"] == "tool"]
        for request in model.requests[1:]
    )
    check_whole(live)
    assert replayed == [*live, "refunded"]


def test_an_error_has_its_blocks_and_a_spec_its_server(gateway):
    with pytest.raises(ToolFailedError, match="No button") as failure:
        gateway.call("give", {"case": "error"})
    assert failure.value.content == RESULTS["error"]["content"]
    spec = gateway.registry["give"]
    assert (spec.server, spec.title, spec.output_schema) == ("results", "Give a result", None)
    assert spec.annotations == {"readOnlyHint": True}


def test_the_images_of_one_result_share_a_bound():
    large, small = png(6000, 6000), png()
    kept = images_in([None, image(large), image(large), image(small)])
    assert [each.data for each in kept] == [large, small]


@pytest.mark.skipif(not HAS_07, reason="needs AutoGen 0.7")
@pytest.mark.parametrize(("case", "count"), [("media", len(GOOD_TYPES)), ("error", 1)])
async def test_a_workbench_gives_the_images(gateway, case, count):
    from sidecall.integrations.autogen import SidecallWorkbench

    workbench = SidecallWorkbench(gateway)
    [streamed] = [each async for each in workbench.call_tool_stream("give", {"case": case})]
    for result in (streamed, await workbench.call_tool("give", {"case": case})):
        assert result.is_error == (case == "error")
        assert [each.content.image.size for each in result.result[1:]] == [(3, 2)] * count


successors = pytest.mark.skipif(not HAS_SUCCESSORS, reason="needs ag2 and Agent Framework")
with_images = pytest.mark.parametrize(
    ("case", "types"), [("media", GOOD_TYPES), ("error", ["image/png"])]
)


@successors
@with_images
async def test_agent_framework_gets_the_images(gateway, case, types):
    from sidecall.integrations.maf import maf_tools

    [give] = maf_tools(gateway.registry, executor=gateway)
    words, *images = await give.invoke(arguments={"case": case})
    assert EXPECTED[case][0] in words.text
    assert [each.media_type for each in images] == types


@successors
@with_images
async def test_ag2_gets_the_images_where_its_api_takes_them(gateway, model, case, types):
    from ag2 import Agent
    from ag2.config import OpenAIResponsesConfig

    from sidecall.integrations.ag2 import ag2_tools

    call = {"type": "function_call", "call_id": "1", "name": "give"}
    outputs = [[call | {"arguments": json.dumps({"case": case})}], []]

    def answer_as_the_responses_api(request):
        model.requests.append(request)
        return 200, {"id": "1", "model": "gpt-4o", "status": "completed", "output": outputs.pop(0)}

    model.answer = answer_as_the_responses_api
    config = OpenAIResponsesConfig(model="gpt-4o", base_url=model.url)
    tools = ag2_tools(gateway.registry, executor=gateway)
    await Agent("clerk", config=config, tools=tools).ask("Go.")
    words, *images = model.requests[-1]["input"][-1]["output"]
    assert EXPECTED[case][0] in words["text"]
    assert [each["image_url"].partition(";")[0] for each in images] == [f"data:{t}" for t in types]
