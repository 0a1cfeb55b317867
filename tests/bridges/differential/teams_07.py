"""Conversations on AutoGen 0.7. Each gets `equip`, which gives an agent's keywords for tools."""

import inspect
import logging

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.base import TaskResult
from autogen_agentchat.conditions import MaxMessageTermination, TextMentionTermination
from autogen_agentchat.messages import TextMessage
from autogen_agentchat.teams import (
    DiGraphBuilder,
    GraphFlow,
    RoundRobinGroupChat,
    SelectorGroupChat,
    Swarm,
)
from autogen_agentchat.tools import AgentTool, TeamTool
from autogen_core import EVENT_LOGGER_NAME
from autogen_core.logging import ToolCallEvent
from autogen_core.tools import BaseStreamTool, BaseToolWithState, FunctionTool
from pydantic import BaseModel

from bridge_drivers import client_07
from differential.cases import price, stock
from scripted_model import Call
from sidecall.integrations.autogen import SidecallWorkbench, autogen_tools


def plain(tools):
    def wrapped(tool):
        return FunctionTool(tool, tool.__doc__) if inspect.isfunction(tool) else tool

    return {"tools": [wrapped(tool) for tool in tools]}


WAYS = {
    "workbench": lambda executor: (
        lambda tools: {"workbench": SidecallWorkbench(executor, tools=tools)}
    ),
    "autogen_tools": lambda executor: (
        lambda tools: {"tools": autogen_tools(tools, executor=executor)}
    ),
}


class Recorder(logging.Handler):
    def __init__(self):
        super().__init__()
        self.calls = {}

    def emit(self, record):
        if isinstance(record.msg, ToolCallEvent):
            event = record.msg.kwargs
            calls = self.calls.setdefault(event["tool_name"], [])
            calls.append({"arguments": event["arguments"], "result": event["result"]})
            calls.sort(key=str)  # parallel calls end in any order


async def record(runner, *agents, tasks=("Go.",)):
    logger, recorder = logging.getLogger(EVENT_LOGGER_NAME), Recorder()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(recorder)
    try:
        events = [each for task in tasks async for each in runner.run_stream(task=task)]
    finally:
        logger.removeHandler(recorder)
        logger.setLevel(level)
    benches = [bench for agent in agents or [runner] for bench in agent._workbench]
    return {
        "events": [e.stop_reason if isinstance(e, TaskResult) else e.dump() for e in events],
        "log": recorder.calls,
        "state": [await each.save_state() for each in (runner, *benches)],
    }


def agent(name, model, equip=None, tools=(), **options):
    return AssistantAgent(name, client_07(model), **(equip(tools) if tools else {}), **options)


async def calls(equip, model, cases):
    model.turns += [Call(case.tool.__name__, case.arguments) for case in cases]
    tools = [case.tool for case in cases]
    return await record(agent("clerk", model, equip, tools, max_tool_iterations=len(cases) + 1))


STOCK, PRICE = Call("stock", {"item": "pen"}), Call("price", {"item": "pen"})


async def parallel_calls_with_reflection(equip, model):
    model.turns += [[STOCK, PRICE, Call("stock", {"item": "ink"})]]
    return await record(agent("clerk", model, equip, [stock, price], reflect_on_tool_use=True))


def pair(equip, model, **options):
    return agent("clerk", model, equip, [stock], **options), agent("cashier", model, equip, [price])


async def round_robin(equip, model):
    model.turns += [STOCK, PRICE]
    members = pair(equip, model)
    return await record(RoundRobinGroupChat(list(members), max_turns=3), *members)


async def selector(equip, model):
    model.turns += ["cashier", PRICE, "clerk", STOCK]
    members = pair(equip, model)
    team = SelectorGroupChat(
        list(members), client_07(model), max_turns=2, allow_repeated_speaker=True
    )
    return await record(team, *members)


async def swarm(equip, model):
    model.turns += [[STOCK, Call("transfer_to_cashier")], PRICE]
    members = pair(equip, model, handoffs=["cashier"])
    team = Swarm(list(members), termination_condition=TextMentionTermination("Done."))
    return await record(team, *members)


async def graph(equip, model):
    model.turns += [STOCK, PRICE]
    members = clerk, cashier = pair(equip, model)
    steps = DiGraphBuilder().add_node(clerk).add_node(cashier).add_edge(clerk, cashier).build()
    return await record(GraphFlow(list(members), steps), *members)


class Verdict(BaseModel):
    count: int


async def structured_output(equip, model):
    model.turns += [STOCK, '{"count": 12}']
    tools = [FunctionTool(stock, "Counts.", strict=True)]
    return await record(agent("clerk", model, equip, tools, output_content_type=Verdict))


async def agent_as_tool(equip, model):
    """The second request to the writer holds the first, so its state has lasted."""
    model.turns += [
        Call("writer", {"task": "A line."}),
        "One.",
        Call("writer", {"task": "More."}),
        "Two.",
    ]
    tools = [AgentTool(agent("writer", model))]
    return await record(agent("editor", model, equip, tools), tasks=("Go.", "Go on."))


async def team_as_tool(equip, model):
    model.turns += [Call("desk", {"task": "A line."}), "Draft.", "Fine."] * 2
    members = [agent("writer", model), agent("critic", model)]
    team = RoundRobinGroupChat(members, termination_condition=MaxMessageTermination(3))
    tools = [TeamTool(team, "desk", "Writes.", return_value_as_last_message=True)]
    return await record(agent("editor", model, equip, tools), tasks=("Go.", "Go on."))


class Pages(BaseModel):
    count: int


class Crawler(BaseStreamTool[Pages, TextMessage, Pages]):
    def __init__(self):
        super().__init__(Pages, Pages, "crawl", "Crawls.")

    async def run(self, args, cancellation_token):
        return args

    async def run_stream(self, args, cancellation_token):
        for page in range(args.count):
            yield TextMessage(source="crawler", content=f"page {page}")
        yield args


class Till(BaseToolWithState[Pages, int, Pages]):
    def __init__(self):
        super().__init__(Pages, int, Pages, "ring_up", "Adds to the total.")
        self.total = 0

    async def run(self, args, cancellation_token):
        self.total += args.count
        return self.total

    def save_state(self):
        return Pages(count=self.total)

    def load_state(self, state):
        self.total = state.count


async def stream_tool(equip, model):
    model.turns += [Call("crawl", {"count": 5})]
    return await record(agent("clerk", model, equip, [Crawler()]))


async def state_that_was_loaded(equip, model):
    model.turns += [[Call("ring_up", {"count": 1}), Call("ring_up", {"count": 2})]]
    clerk = agent("clerk", model, equip, [Till()])
    saved = {"type": "StaticWorkbenchState", "tools": {"ring_up": {"count": 100}}}
    await clerk._workbench[0].load_state(saved)
    return await record(clerk)


TEAMS = [
    parallel_calls_with_reflection,
    round_robin,
    selector,
    swarm,
    graph,
    structured_output,
    agent_as_tool,
    team_as_tool,
    stream_tool,
    state_that_was_loaded,
]
