"""The shapes of a run on AutoGen 0.7, and how to run each."""

import asyncio
import os
import random

from autogen_agentchat.agents import (
    AssistantAgent,
    CodeExecutorAgent,
    MessageFilterAgent,
    MessageFilterConfig,
    PerSourceFilter,
    UserProxyAgent,
)
from autogen_agentchat.conditions import MaxMessageTermination, TextMentionTermination
from autogen_agentchat.teams import (
    DiGraphBuilder,
    GraphFlow,
    RoundRobinGroupChat,
    SelectorGroupChat,
    Swarm,
)
from autogen_agentchat.tools import AgentTool, TeamTool
from autogen_core.memory import ListMemory, MemoryContent
from autogen_core.model_context import BufferedChatCompletionContext
from autogen_core.tools import BaseTool, FunctionTool, StaticStreamWorkbench, StaticWorkbench
from autogen_ext.code_executors.local import LocalCommandLineCodeExecutor
from pydantic import BaseModel

from bridge_drivers import client_07
from pausing.shop import TOOLS, note, outside, pay, person, shape
from scripted_model import Call
from sidecall.integrations import autogen as bridge

TASK = "Refund order A7."
MAIL = Call("mail", {"to": "ana"})
LOOK, OUTSIDE = Call("look_up", {"order": "A7"}), Call("outside", {"text": "x"})


async def _after_earlier_turns(world, agents):
    for task in world.earlier:
        await agents.run(task=task)
    return agents


async def run_plainly(world, agents):
    return await (await _after_earlier_turns(world, agents)).run(task=TASK)


async def start(world, agents):
    return await bridge.run_or_pause(await _after_earlier_turns(world, agents), task=TASK)


async def resume(agents, paused):
    return await bridge.resume(agents, paused)


def transcript(result):
    said = [[each.type, each.source, each.to_text()] for each in result.messages]
    return [*[each[:2] if "Input" in each[0] else each for each in said], result.stop_reason]


def agent(world, name="clerk", others=(), **options):
    plain = StaticStreamWorkbench([FunctionTool(outside, "Note."), *others])
    if "tools" not in options:
        options["workbench"] = [bridge.SidecallWorkbench(world.executor), plain]
    options.setdefault("max_tool_iterations", 10)
    return AssistantAgent(name, client_07(world), system_message=f"{name} helps.", **options)


async def let_others_go_first():
    for _ in range(200):
        await asyncio.sleep(0)


class Yielding(BufferedChatCompletionContext):
    async def get_messages(self):
        await let_others_go_first()
        return await super().get_messages()


def until_done():
    return TextMentionTermination("Done.")


@shape(1, clerk=[pay("A7")])
def summary(world):
    return agent(world, max_tool_iterations=1)


@shape(1, clerk=[pay("A7"), "Done."])
def reflection(world):
    return agent(world, max_tool_iterations=1, reflect_on_tool_use=True)


@shape(1, clerk=[LOOK, pay("A7"), "Done."])
def exported_tools(world):
    return agent(world, tools=[*bridge.autogen_tools(TOOLS, executor=world.executor), outside])


@shape(3, clerk=[OUTSIDE, pay("A7"), OUTSIDE, pay("DENY"), LOOK, pay("EDIT"), OUTSIDE, "Done."])
def several_pauses(world):
    return agent(world, model_context=BufferedChatCompletionContext(5))


@shape(1, clerk=[[pay("A7"), LOOK, pay("DENY"), OUTSIDE, pay("A7")], "Done."])
def parallel_calls(world):
    return agent(world)


@shape(1, clerk=[Call("look_up", {"order": "A7"}, remark="Let me see."), pay("A7"), "Done."])
def streaming(world):
    return agent(world, model_client_stream=True, max_tool_iterations=2, reflect_on_tool_use=True)


@shape(1, clerk=[MAIL, "Sent.", MAIL, pay("A7"), MAIL, "Done."])
def once_across_a_pause(world):
    world.earlier = ["Mail Ana."]
    return agent(world)


class Remembering(ListMemory):
    async def update_context(self, model_context):
        note("memory")
        await self.add(MemoryContent(content="Ana likes euros.", mime_type="text/plain"))
        return await super().update_context(model_context)


@shape(1, clerk=["Hello.", LOOK, "It was paid.", pay("A7"), "Done."])
def memory_and_history(world):
    world.earlier = ["Hi.", "What about A7?"]
    return agent(world, memory=[Remembering()])


class NoArguments(BaseModel):
    pass


class Counter(BaseTool):
    def __init__(self):
        super().__init__(NoArguments, int, "count", "Count.")
        self.count = 0

    async def run(self, args, cancellation_token):
        self.count = (self.count + 1) % 2
        return self.count

    async def save_state_json(self):
        return {"count": self.count} if self.count else {}

    async def load_state_json(self, state):
        self.count = state.get("count", 0)


@shape(1, clerk=[Call("count"), "One.", Call("count"), pay("A7"), Call("count"), "Done."])
def tool_with_state(world):
    world.earlier = ["Count."]
    return agent(world, others=[Counter()])


@shape(2, clerk=["Hi.", pay("A7"), "Paid.", "Done."], boss=["Hello.", pay("B2"), "Fine."])
def round_robin(world):
    world.earlier = ["Greet."]
    members = [agent(world), UserProxyAgent("ana", input_func=person), agent(world, "boss")]
    stop = TextMentionTermination("Hello.") | until_done()
    return RoundRobinGroupChat(members, termination_condition=stop)


@shape(1, clerk=["One.", pay("A7"), "Two."], boss=["Go on."])
def message_limit(world):
    members = [agent(world), agent(world, "boss")]
    return RoundRobinGroupChat(members, termination_condition=MaxMessageTermination(4))


@shape(
    2,
    You=["boss", "nobody", "clerk", "boss", "clerk"],
    clerk=[pay("A7"), "Paid.", pay("B2"), "Done."],
    boss=["Hello. Done.", "More."],
)
def selector(world):
    world.earlier = ["Greet."]
    return SelectorGroupChat(
        [agent(world), agent(world, "boss"), agent(world, "idle")],
        client_07(world),
        termination_condition=until_done(),
        emit_team_events=True,
    )


@shape(1, clerk=[pay("A7"), "Paid.", "Done."])
def selector_function(world):
    def choose(messages):
        note("chose")
        return "clerk" if random.random() < 2 else "idle"

    members = [agent(world), agent(world, "idle")]
    return SelectorGroupChat(
        members, client_07(world), selector_func=choose, termination_condition=until_done()
    )


@shape(
    2,
    triage=[LOOK, Call("transfer_to_clerk"), "Done."],
    clerk=[pay("A7"), [pay("B2"), Call("transfer_to_triage")]],
)
def swarm(world):
    members = [agent(world, "triage", handoffs=["clerk"]), agent(world, handoffs=["triage"])]
    return Swarm(members, termination_condition=until_done())


@shape(
    2,
    first=["Begin."],
    clerk=[pay("A7"), "Paid."],
    writer=[LOOK, "Written."],
    last=[pay("B2"), "Done."],
)
def graph(world):
    """The branch that starts first ends last, and a replay must keep it so."""
    first, clerk, writer, last = (agent(world, n) for n in ("first", "clerk", "writer", "last"))
    world.may_approve = asyncio.Event()
    edges = DiGraphBuilder().add_node(first).add_node(clerk).add_node(writer).add_node(last)
    edges.add_edge(first, clerk).add_edge(first, writer).add_edge(clerk, last)
    edges.add_edge(writer, last, condition=lambda _: world.may_approve.set() or True)
    return GraphFlow(edges.get_participants(), edges.build())


@shape(2, clerk=[pay("A7"), "Paid.", pay("B2"), "Paid."], boss=["Again.", "Fine."], last=["Done."])
def graph_with_a_loop(world):
    only_the_task = MessageFilterConfig(per_source=[PerSourceFilter(source="user")])
    clerk = MessageFilterAgent("clerk", agent(world), only_the_task)
    boss, last = agent(world, "boss"), agent(world, "last")
    edges = DiGraphBuilder().add_node(clerk).add_node(boss).add_node(last).set_entry_point(clerk)
    edges.add_edge(clerk, boss).add_edge(boss, clerk, "Again.").add_edge(boss, last, "Fine.")
    return GraphFlow(edges.get_participants(), edges.build(), max_turns=9)


ASK = Call("clerk", {"task": "Refund it."})


@shape(2, boss=[[ASK, OUTSIDE], ASK, "Done."], clerk=[LOOK, pay("A7"), "Paid.", pay("B2"), "Too."])
def agent_in_a_tool(world):
    return agent(world, "boss", others=[AgentTool(agent(world))])


@shape(1, boss=[ASK, "Hello.", ASK, "Done."], clerk=["Hi.", pay("A7"), "Paid."])
def agent_in_a_workbench_without_events(world):
    world.earlier = ["Greet."]
    workbench = StaticWorkbench([AgentTool(agent(world))])
    return AssistantAgent(
        "boss", client_07(world), system_message="boss", workbench=workbench, max_tool_iterations=3
    )


@shape(1, boss=[Call("desk", {"task": "Refund."}), "Done."], clerk=[pay("A7"), "Paid."])
def team_in_a_tool(world):
    desk = TeamTool(RoundRobinGroupChat([agent(world)], max_turns=1), "desk", "Refunds.")
    return agent(world, "boss", others=[desk])


@shape(1, boss=["Go.", "Done."], clerk=[pay("A7"), "Paid."], writer=["Written."])
def team_in_a_team(world):
    desk = RoundRobinGroupChat([agent(world), agent(world, "writer")], name="desk", max_turns=2)
    return RoundRobinGroupChat([agent(world, "boss"), desk], termination_condition=until_done())


@shape(
    1,
    boss=[
        *[Call(name, {"task": "Go."}) for name in "ab"],
        "Hi.",
        pay("A7"),
        Call("a", {"task": "Go."}),
        "Done.",
    ],
    clerk=["One.", "Two."],
    writer=["Three."],
)
def teams_of_one_name(world):
    world.earlier = ["Greet."]
    teams = [RoundRobinGroupChat([agent(world, n)], max_turns=1) for n in ("clerk", "writer")]
    return agent(
        world, "boss", others=[TeamTool(t, n, "") for t, n in zip(teams, "ab", strict=True)]
    )


@shape(1, clerk=[Call("consult"), pay("A7"), "Paid."], expert=["Pay.", "Done."])
def member_that_a_tool_uses(world):
    async def consult() -> str:
        return (await expert.run(task="Well?")).messages[-1].to_text()

    expert = agent(world, "expert")
    clerk = agent(world, others=[FunctionTool(consult, "Ask.")])
    return RoundRobinGroupChat([clerk, expert], max_turns=2)


@shape(
    1,
    slow=[Call("nap"), Call("clerk", {"task": "Second."}), "Slow."],
    quick=[Call("clerk", {"task": "First."}), LOOK, LOOK, "Quick."],
    clerk=["One.", "Two."],
    last=[pay("A7"), "Done."],
)
def graph_whose_branches_share_a_tool(world):
    """A replay takes no time, so there the slow branch comes to the tool first."""
    quick_has_ended = asyncio.Event()

    async def nap() -> None:
        await quick_has_ended.wait()

    clerk = AgentTool(agent(world))
    slow = agent(world, "slow", others=[clerk, FunctionTool(nap, "Nap.")])
    quick = agent(world, "quick", others=[clerk], model_context=Yielding(99))
    last = agent(world, "last")
    edges = DiGraphBuilder().add_node(slow).add_node(quick).add_node(last).add_edge(slow, last)
    edges.add_edge(quick, last, condition=lambda _: quick_has_ended.set() or True)
    return GraphFlow(edges.get_participants(), edges.build())


class Unreachable(ListMemory):
    async def update_context(self, model_context):
        note("memory")
        raise ConnectionError("The memory is down.")


@shape(1, boss=[ASK, pay("A7"), "Done."])
def failure_in_a_tool(world):
    return agent(world, "boss", others=[AgentTool(agent(world, memory=[Unreachable()]))])


CODE = '```sh\necho code >> "$SHOP_EFFECTS"; echo ran\n```'


@shape(1, clerk=[CODE, pay("A7"), "Done."])
def code(world):
    executor = LocalCommandLineCodeExecutor(work_dir=os.path.dirname(os.environ["SHOP_EFFECTS"]))
    runner = CodeExecutorAgent("runner", executor)
    return RoundRobinGroupChat([agent(world), runner], termination_condition=until_done())


SHAPES = {name: each for name, each in dict(globals()).items() if hasattr(each, "pauses")}
