"""Runs that pause on AutoGen 0.7: streams, refusals, failures, and the stored form."""

import asyncio
import json

import pytest
from autogen_agentchat.agents import AssistantAgent, BaseChatAgent, SocietyOfMindAgent
from autogen_agentchat.base import TaskResult
from autogen_agentchat.messages import MultiModalMessage, StructuredMessage, TextMessage
from autogen_agentchat.teams import (
    DiGraphBuilder,
    GraphFlow,
    MagenticOneGroupChat,
    RoundRobinGroupChat,
)
from autogen_agentchat.tools import AgentTool
from autogen_agentchat.ui import Console
from autogen_core import CancellationToken, Image, SingleThreadedAgentRuntime
from autogen_core.memory import ListMemory
from autogen_core.model_context import BufferedChatCompletionContext
from autogen_core.tools import FunctionTool, StaticWorkbench
from PIL import Image as Pillow
from pydantic import BaseModel

from bridge_drivers import client_07
from pausing.shapes_07 import ASK, LOOK, OUTSIDE, SHAPES, Counter, agent, let_others_go_first
from pausing.shop import TOOLS, World, decide, effects, note, pay, script
from scripted_model import Call, Refusal, repeat_result
from sidecall import (
    CannotPauseError,
    CannotResumeError,
    DeferredApproval,
    Executor,
    UnknownConversationError,
    tool,
)
from sidecall.integrations.autogen import (
    Paused,
    SidecallWorkbench,
    autogen_tools,
    resume,
    resume_stream,
    run_or_pause,
    stream_or_pause,
)
from wire import files_holding, write

pytestmark = pytest.mark.usefixtures("binary", "shop")


@pytest.fixture
def world(model):
    with Executor(TOOLS, approval=DeferredApproval()) as executor:
        yield World(model.url, executor)


def approve(world, paused):
    for request in paused.approvals:
        world.executor.respond(request.id, decide(request))
    return paused


async def approved_pause(world, model, *turns, build=agent):
    model.turns += [*turns] or [LOOK, pay("A7"), repeat_result]
    return approve(world, await run_or_pause(build(world), task="Go."))


def last_text(result):
    return result.messages[-1].to_text()


@pytest.mark.parametrize("name", ["streaming", "swarm", "graph", "agent_in_a_tool", "selector"])
async def test_streams_repeat_no_event_and_end_as_the_result(name, world, model, caplog):
    model.otherwise = script(**SHAPES[name].turns)
    agents = SHAPES[name](world)
    for task in world.earlier:
        await agents.run(task=task)
    *events, last = [item async for item in stream_or_pause(agents, task="Go.")]
    while isinstance(last, Paused):
        saved = Paused.from_json(last.to_json())
        [last] = [item async for item in resume_stream(SHAPES[name](world), saved)]
        *more, last = [item async for item in resume_stream(agents, approve(world, last))]
        events += more
    chunks = [each.content for each in events if "Chunk" in each.type]
    assert "".join(chunks) == ("Let me see.Done." if name == "streaming" else "")
    by_id = {each.id: each.dump() for each in events if "Chunk" not in each.type}
    assert len(by_id) + len(chunks) == len(events)
    assert by_id == {each.id: each.dump() for each in last.messages}
    assert [each for each in caplog.records if each.levelname == "ERROR"] == []


async def test_console_shows_a_run_that_pauses(world, model, capfd):
    model.turns += [pay("A7"), "Paid."]
    paused = await Console(stream_or_pause(agent(world), task="Go."))
    assert isinstance(paused, Paused) and "refund" in capfd.readouterr().out
    result = await Console(resume_stream(agent(world), approve(world, paused)))
    shown = capfd.readouterr().out
    assert type(result) is TaskResult and "Paid." in shown and "Go." not in shown


async def test_an_executor_without_a_port_defers_and_one_with_a_port_does_not(model):
    model.turns += [pay("A7"), pay("A7"), "Paid."]
    for approval, kind in [(None, Paused), (lambda _: True, TaskResult)]:
        with Executor(TOOLS, approval=approval) as executor:
            assert type(await run_or_pause(agent(World(model.url, executor)), "Go.")) is kind


async def test_two_branches_that_wait_make_one_pause(world, model):
    def build():
        clerk, boss = agent(world, max_tool_iterations=1), agent(world, "boss")
        return GraphFlow([clerk, boss], DiGraphBuilder().add_node(clerk).add_node(boss).build())

    model.otherwise = script(clerk=[pay("A7")], boss=[pay("B2"), "Paid."])
    paused = await run_or_pause(build(), task="Go.")
    first, second = sorted(paused.approvals, key=lambda each: each.arguments["order"])
    world.executor.respond(second.id, True)
    paused = await resume(build(), paused)
    assert (paused.approvals, effects()) == ([first], ["refund B2 50.0 for None"])
    assert type(await resume(build(), approve(world, paused))) is TaskResult
    assert (len(model.requests), len(effects())) == (3, 2)


async def test_an_expiry_reaches_the_model_as_it_would_have(model, tmp_path):
    config = write(tmp_path / "sidecall.toml", "approval_timeout = 0.1")
    model.turns += [pay("A7"), repeat_result] * 2
    with Executor(TOOLS, config=config, approval=lambda _: asyncio.Event().wait()) as executor:
        at_once = await agent(World(model.url, executor)).run(task="Go.")
    with Executor(TOOLS, config=config) as executor:
        paused = await run_or_pause(agent(World(model.url, executor)), task="Go.")
        assert (await anext(executor.decisions())).outcome == "expired"
        result = await resume(agent(World(model.url, executor)), paused)
    assert "expired" in last_text(result) and last_text(result) == last_text(at_once)


class Receipt(BaseModel):
    order: str


async def test_images_and_structured_messages_come_through(world, model):
    picture = Image(Pillow.new("RGB", (2, 2), "red"))
    task = [
        MultiModalMessage(content=["Look.", picture], source="ana"),
        StructuredMessage[Receipt](content=Receipt(order="A7"), source="ana"),
    ]
    clerk = agent(world)
    model.turns += ["A red square.", pay("A7"), "Paid."]
    await clerk.run(task=task)
    paused = approve(world, await run_or_pause(clerk, task=task))
    result = await resume(agent(world), Paused.from_json(paused.to_json()))
    assert result.messages[1] == task[1]
    assert model.requests[2]["messages"][:-2] == model.requests[1]["messages"]


async def test_the_same_agents_go_on_and_keep_the_history(world, model):
    model.turns += [pay("A7"), "Paid.", "You are welcome."]
    team = RoundRobinGroupChat([agent(world)], max_turns=1)
    await resume(team, approve(world, await run_or_pause(team, task="Go.")))
    await team.run(task="Thanks.")
    roles = [each["role"] for each in model.requests[-1]["messages"]]
    assert roles == ["system", "user", "assistant", "tool", "assistant", "user"]


class Custom(BaseChatAgent):
    produced_message_types = (TextMessage,)

    async def on_messages(self, messages, cancellation_token): ...

    async def on_reset(self, cancellation_token): ...


class Chatty(AssistantAgent):
    async def on_messages(self, messages, cancellation_token): ...


def with_tool(world, function, **options):
    return agent(world, tools=autogen_tools([tool(function, **options)], executor=world.executor))


def log_in(password: str) -> None: ...


class Logging:
    def __init__(self, inner):
        self.inner = inner


REFUSED = {
    "wraps a SidecallWorkbench": lambda w: AssistantAgent(
        "clerk", client_07(w), workbench=Logging(SidecallWorkbench(w.executor))
    ),
    "Custom 'RoundRobinGroupChat/mine'": lambda w: RoundRobinGroupChat([Custom("mine", "")]),
    "Custom 'clerk/mine'": lambda w: agent(w, others=[AgentTool(Custom("mine", ""))]),
    "own on_messages": lambda w: Chatty("clerk", client_07(w)),
    "MagenticOneGroupChat": lambda w: MagenticOneGroupChat([agent(w)], client_07(w)),
    "SocietyOfMindAgent": lambda w: SocietyOfMindAgent(
        "mind", RoundRobinGroupChat([agent(w)]), client_07(w)
    ),
    "given a runtime": lambda w: RoundRobinGroupChat(
        [agent(w)], runtime=SingleThreadedAgentRuntime()
    ),
    "'password' is a secret": lambda w: with_tool(w, log_in, confirm=True, secret=["password"]),
    "another tool of that name": lambda w: with_tool(w, log_in, confirm=True, name="refund"),
    "in the tool 'inner'": lambda w: with_tool(w, AgentTool(agent(w, "inner"))),
}


@pytest.mark.parametrize("words", REFUSED)
async def test_what_cannot_pause_is_refused_at_the_start(words, world, model):
    with pytest.raises(CannotPauseError, match=words):
        await run_or_pause(REFUSED[words](world), task="Go.")
    assert model.requests == []


def pair(world, **options):
    return RoundRobinGroupChat([agent(world, "boss"), agent(world, **options)], max_turns=2)


def reworded(world):
    team = pair(world)
    team._participants[1]._system_messages[0].content += " Today is Tuesday."
    return team


MISFITS = {
    "'RoundRobinGroupChat/boss' is missing": agent,
    "system message of 'RoundRobinGroupChat/clerk' has changed": reworded,
    "tool 'refund' of 'RoundRobinGroupChat/clerk' is missing": lambda w: pair(w, tools=[]),
    "order in 'RoundRobinGroupChat' has changed": lambda w: RoundRobinGroupChat(
        pair(w)._participants[::-1]
    ),
    "max_tool_iterations": lambda w: pair(w, max_tool_iterations=1),
    "never come to call to 'refund'": lambda w: RoundRobinGroupChat(
        pair(w)._participants, max_turns=1
    ),
    "memory query 1 of 'RoundRobinGroupChat/clerk', which the run had not": lambda w: pair(
        w, memory=[ListMemory()]
    ),
}


@pytest.mark.parametrize("words", MISFITS)
async def test_agents_that_no_longer_fit_run_nothing(words, world, model):
    paused = await approved_pause(world, model, "Do it.", LOOK, pay("A7"), "Paid.", build=pair)
    misfit = MISFITS[words](world)
    state = await misfit.save_state()
    with pytest.raises(CannotResumeError, match=words):
        await resume(misfit, paused)
    assert (len(model.requests), effects()) == (3, ["look_up A7"])
    assert await misfit.save_state() == state
    assert last_text(await resume(reworded(world), paused, strict=False)) == "Paid."


async def test_one_branch_runs_nothing_if_another_no_longer_fits(world, model):
    def build(remembered):
        clerk = agent(world)
        writer = agent(world, "writer", model_context=BufferedChatCompletionContext(remembered))
        return GraphFlow([clerk, writer], DiGraphBuilder().add_node(clerk).add_node(writer).build())

    model.otherwise = script(clerk=[pay("A7")], writer=[*[LOOK] * 9, "Written."])
    paused = approve(world, await run_or_pause(build(50), task="Go."))
    with pytest.raises(CannotResumeError, match="model request 10 of 'GraphFlow/writer'"):
        await resume(build(18), paused)
    assert [each.state for each in world.executor.approvals(include_approved=True)] == ["approved"]


async def test_calls_that_reach_their_workbench_in_another_order_keep_their_approvals(world, model):
    class Remote(StaticWorkbench):
        """Has the listing that the first call asks for overtaken by the second call's."""

        listings = 0

        async def list_tools(self):
            self.listings += 1
            if self.listings == 3:
                await overtaken.wait()
            if self.listings == 4:
                overtaken.set()
            return []

    def build(first):
        workbench = [first, SidecallWorkbench(world.executor)]
        return AssistantAgent("clerk", client_07(world), workbench=workbench)

    overtaken = asyncio.Event()
    model.turns += [[pay("A7"), pay("DENY")]]
    paused = approve(world, await run_or_pause(build(StaticWorkbench([])), task="Go."))
    paid, denied = last_text(await resume(build(Remote([])), paused)).splitlines()
    assert overtaken.is_set() and "A7" in paid and "denied" in denied


async def test_a_tool_has_the_state_that_the_last_of_its_parallel_calls_left(world, model):
    class Overtaken(Counter):
        calls = 0

        async def run(self, args, cancellation_token):
            self.calls += 1
            if self.calls == 1:
                await let_others_go_first()
            self.count += 1
            return self.count

    turns = [Call("count"), Call("count")], pay("A7"), Call("count"), repeat_result

    def build(world):
        return agent(world, others=[Overtaken()])

    paused = await approved_pause(world, model, *turns, build=build)
    assert last_text(await resume(build(world), paused)) == "3"


async def test_a_tool_whose_code_has_changed_is_asked_about_again(model):
    def by_post(order: str) -> str:
        return "by post"

    def by_mail(order: str) -> str:
        return "by mail"

    model.turns += [Call("send", {"order": "A7"}), repeat_result]
    with Executor() as executor:
        world = World(model.url, executor)
        clerk = with_tool(world, by_post, confirm=True, name="send")
        first = approve(world, await run_or_pause(clerk, task="Go."))
    with Executor() as executor:
        world = World(model.url, executor)
        clerk = with_tool(world, by_mail, confirm=True, name="send")
        second = await resume(clerk, first)
        assert second.approvals[0].id != first.approvals[0].id and len(model.requests) == 1
        assert last_text(await resume(clerk, approve(world, second))) == "by mail"


async def test_an_edit_that_fails_at_the_resume_goes_back_to_the_approver(world, model, binary):
    class NoSmallRefunds:
        def before_tool(self, call):
            if call.arguments["amount"] < 10:
                raise ValueError("too small")

    paused = await approved_pause(world, model, pay("EDIT"), "Paid.")
    with Executor(TOOLS, hooks=[NoSmallRefunds()]) as executor:
        again = await resume(agent(World(model.url, executor)), paused)
    assert again.approvals == paused.approvals and len(model.requests) == 1


async def test_a_resume_that_the_model_fails_can_be_tried_again(world, model):
    paused = await approved_pause(world, model, pay("A7"), Refusal(400, "Not now"), "Paid.")
    with pytest.raises(Exception, match="Not now"):
        await resume(agent(world), paused)
    assert last_text(await resume(agent(world), paused)) == "Paid." and len(effects()) == 1


async def test_a_failure_of_the_model_in_a_tool_is_replayed(world, model):
    def build(world):
        return agent(world, "boss", others=[AgentTool(agent(world))])

    turns = ASK, Refusal(400, "Not now"), pay("A7"), "Paid."
    paused = await approved_pause(world, model, *turns, build=build)
    assert last_text(await resume(build(world), paused)) == "Paid."
    assert "Not now" in json.dumps(model.requests[3]) and len(model.requests) == 4


@pytest.mark.parametrize("by", ["task", "token"])
@pytest.mark.parametrize("in_team", [False, True])
@pytest.mark.parametrize("through_sidecall", [False, True])
async def test_a_tool_that_a_cancel_cuts_off_is_not_run_again(
    by, in_team, through_sidecall, world, model
):
    started, stopped = asyncio.Event(), asyncio.Event()

    async def ship() -> None:
        """Ship it."""
        note("ship")
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            stopped.set()

    def build(world):
        if through_sidecall:
            world.executor.registry.add(ship)
        clerk = agent(world, others=[] if through_sidecall else [FunctionTool(ship, "Ship.")])
        return RoundRobinGroupChat([clerk], max_turns=1) if in_team else clerk

    paused = await approved_pause(world, model, pay("A7"), Call("ship"), repeat_result, build=build)
    token = CancellationToken()
    resuming = asyncio.create_task(resume(build(world), paused, cancellation_token=token))
    await started.wait()
    (resuming if by == "task" else token).cancel()
    with pytest.raises(asyncio.CancelledError):
        await resuming
    await stopped.wait()
    assert "outcome is unknown" in last_text(await resume(build(world), paused))
    assert effects() == ["refund A7 50.0 for None", "ship"]


async def test_resumes_in_one_process_take_turns(world, model):
    paused = await approved_pause(world, model, pay("A7"), OUTSIDE, "Paid.")
    results = await asyncio.gather(*(resume(agent(world), paused) for _ in range(8)))
    assert {last_text(each) for each in results} == {"Paid."}
    assert (len(model.requests), len(effects())) == (3, 2)


async def test_another_state_knows_nothing_of_the_run(world, model):
    paused = await approved_pause(world, model)
    with Executor(TOOLS, state=":memory:") as other, pytest.raises(UnknownConversationError):
        await resume(agent(World(model.url, other)), paused)


async def test_a_secret_that_the_model_writes_after_a_pause_is_not_in_the_state(
    world, model, state
):
    world.executor.registry.add(tool(log_in, secret=["password"]))
    turns = pay("A7"), Call("log_in", {"password": "hunter2"}), "Paid."
    await resume(agent(world), await approved_pause(world, model, *turns))
    assert len(model.requests) == 3 and files_holding(state, "hunter2") == []


async def test_text_that_is_no_paused_run_is_refused_with_its_cause(world, model):
    paused = await approved_pause(world, model)
    text = paused.to_json()
    rewritten = json.dumps(json.loads(text), indent=2, sort_keys=True).replace("\n", "\r\n")
    for same in (rewritten, "\ufeff" + text, text.encode("utf-16")):
        assert Paused.from_json(same) == paused
    for damaged, cause in {
        text[:-9]: "not the JSON",
        "[]": "not what Paused.to_json",
        text.replace('"version": 1', '"version": 2'): "Upgrade sidecall",
        text.replace("A7", "B2"): "changed since",
    }.items():
        with pytest.raises(CannotResumeError, match=cause):
            Paused.from_json(damaged)
    with pytest.raises(TypeError, match="from_json"):
        await resume(agent(world), text)
