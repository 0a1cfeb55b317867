"""Conversations on AutoGen 0.2 and AG2 classic. Each gets `equip(tools, caller, proxy)`."""

import asyncio
import contextlib
import copy

from autogen import ConversableAgent, GroupChat, GroupChatManager, register_function
from autogen.io import IOStream

from bridge_drivers import assistant_02, proxy_02
from differential.cases import price, stock
from scripted_model import Call
from sidecall.integrations.autogen_v02 import adopt, register_tools


def plain(tools, caller, proxy):
    for tool in tools:
        description = tool.__doc__.partition("\n")[0]
        register_function(tool, caller=caller, executor=proxy, description=description)


def _registering(executor):
    return lambda tools, caller, proxy: register_tools(
        tools, caller=caller, proxy=proxy, executor=executor
    )


def _adopting(executor):
    def equip(tools, caller, proxy):
        plain(tools, caller, proxy)
        assert adopt(caller, proxy, executor=executor) == [tool.__name__ for tool in tools]

    return equip


WAYS = {"register_tools": _registering, "adopt": _adopting}


class Console:
    """AutoGen 0.2 prints what AG2 sends as events."""

    def __init__(self):
        self.events = []

    def print(self, *objects, **_):
        self.events.append(" ".join(map(str, objects)))

    def send(self, event):
        content = {key: each for key, each in event.content if key != "uuid"}
        if not isinstance(content.get("content", ""), str):  # such as a `ReplyResult`
            content["content"] = str(content["content"])
        self.events.append({"type": event.type, **{k: _data(each) for k, each in content.items()}})


def _data(value):
    if isinstance(value, list):
        return [_data(each) for each in value]
    if hasattr(value, "model_dump"):
        return {key: _data(each) for key, each in value}
    return getattr(value, "name", value)


@contextlib.contextmanager
def recording(*agents):
    got, console = {}, Console()
    before = IOStream.get_global_default()
    IOStream.set_global_default(console)  # AG2 runs an async tool of a sync chat on a new thread
    try:
        yield got
    finally:
        IOStream.set_global_default(before)
    histories = [list(agent.chat_messages.values()) for agent in agents]
    got |= {"events": console.events, "state": copy.deepcopy(histories)}


def pair(equip, model, tools):
    clerk, proxy = assistant_02(model), proxy_02()
    equip(tools, clerk, proxy)
    return clerk, proxy


async def calls(equip, model, cases):
    model.turns += [Call(case.tool.__name__, case.arguments) for case in cases]
    clerk, proxy = pair(equip, model, [case.tool for case in cases])
    with recording(clerk, proxy) as got:
        await proxy.a_initiate_chat(clerk, message="Go.")
    return got


STOCK, PRICE = Call("stock", {"item": "pen"}), Call("price", {"item": "pen"})


async def sync_chat_with_parallel_calls(equip, model):
    model.turns += [[STOCK, PRICE]]
    clerk, proxy = pair(equip, model, [stock, price])
    with recording(clerk, proxy) as got:
        await asyncio.to_thread(proxy.initiate_chat, clerk, message="Go.")
    return got


async def group_chat(equip, model):
    model.turns += [STOCK, PRICE]
    clerk, proxy = pair(equip, model, [stock])
    cashier, till = (
        assistant_02(model, "cashier"),
        ConversableAgent("till", human_input_mode="NEVER"),
    )
    equip([price], cashier, till)
    members = [proxy, clerk, till, cashier]
    order = iter([clerk, proxy, cashier, till, clerk])
    chat = GroupChat(members, [], max_round=6, speaker_selection_method=lambda *_: next(order))
    with recording(*members) as got:
        await proxy.a_initiate_chat(GroupChatManager(chat), message="Go.")
    return got


async def nested_chat(equip, model):
    model.turns += [STOCK]
    clerk, proxy = pair(equip, model, [stock])
    desk, customer = ConversableAgent("desk", human_input_mode="NEVER"), proxy_02()
    desk.register_nested_chats([{"sender": proxy, "recipient": clerk, "max_turns": 2}], customer)
    with recording(clerk, desk, customer) as got:
        await asyncio.to_thread(customer.initiate_chat, desk, message="Go.", max_turns=1)
    return got


TEAMS = [sync_chat_with_parallel_calls, group_chat, nested_chat]
