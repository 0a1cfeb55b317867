"""The shapes of a chat on AutoGen 0.2 and AG2 classic, and how to hold each."""

import asyncio
import os
from dataclasses import dataclass, field
from functools import wraps
from typing import Any

from autogen import ConversableAgent, GroupChat, GroupChatManager, register_function
from autogen.coding import LocalCommandLineCodeExecutor

from pausing.shop import TOOLS, outside, pay, person, shape
from scripted_model import Call
from sidecall.integrations import autogen_v02 as bridge

TASK = "Refund order A7."
LOOK, OUTSIDE = Call("look_up", {"order": "A7"}), Call("outside", {"text": "x"})


@dataclass
class Chat:
    sender: Any
    recipient: Any
    options: dict = field(default_factory=dict)
    is_async: bool = False

    async def hold(self, sync, twin, *arguments, **options):
        if self.is_async:
            return await twin(self.sender, self.recipient, *arguments, **options)
        return await asyncio.to_thread(sync, self.sender, self.recipient, *arguments, **options)


PLAIN = ConversableAgent.initiate_chat, ConversableAgent.a_initiate_chat


async def _begin(twins, world, chat):
    for message in world.earlier:
        await chat.hold(*PLAIN, message=message, **chat.options)
    return await chat.hold(*twins, message=TASK, **chat.options)


async def run_plainly(world, chat):
    return await _begin(PLAIN, world, chat)


async def start(world, chat):
    return await _begin((bridge.chat_or_pause, bridge.a_chat_or_pause), world, chat)


async def resume(chat, paused):
    return await chat.hold(bridge.resume, bridge.a_resume, paused)


def transcript(result):
    return [result.chat_history, result.summary, result.human_input]


def llm(world):
    entry = {"model": "gpt-4o", "base_url": world.url, "api_key": "sk-scripted"}
    return {"config_list": [entry], "cache_seed": None}


def is_done(message):
    return message.get("content") == "Done."


class Person(ConversableAgent):
    def get_human_input(self, prompt, **_):
        self._human_input.append(person())
        return self._human_input[-1]

    async def a_get_human_input(self, prompt, **_):
        return self.get_human_input(prompt)


def agent(world, name="clerk"):
    return ConversableAgent(name, f"{name} helps.", llm_config=llm(world), human_input_mode="NEVER")


def pair(world, **proxy_options):
    clerk = agent(world)
    proxy = ConversableAgent(
        "proxy", human_input_mode="NEVER", is_termination_msg=is_done, **proxy_options
    )
    bridge.register_tools(TOOLS, caller=clerk, proxy=proxy, executor=world.executor)
    register_function(outside, caller=clerk, executor=proxy, description="Note.")
    return proxy, clerk


@shape(3, clerk=[OUTSIDE, pay("A7"), OUTSIDE, pay("DENY"), LOOK, pay("EDIT"), OUTSIDE, "Done."])
def several_pauses(world):
    return Chat(*pair(world))


@shape(1, clerk=[[pay("A7"), LOOK, pay("DENY"), OUTSIDE, pay("A7")], "Done."])
def parallel_calls(world):
    return Chat(*pair(world))


@shape(1, clerk=[[pay("A7"), Call("balance"), pay("B2"), Call("balance")], "Done."])
def calls_that_depend_on_their_order(world):
    return Chat(*pair(world))


@shape(1, clerk=[LOOK, "Done.", pay("A7"), "Done."])
def history(world):
    world.earlier = ["What about A7?"]
    return Chat(*pair(world), {"clear_history": False})


@shape(1, clerk=[LOOK, pay("A7"), "Paid."], Refund=["It was refunded."])
def turn_limit_and_summary(world):
    return Chat(*pair(world), {"max_turns": 3, "summary_method": "reflection_with_llm"})


CODE = '```sh\necho code >> "$SHOP_EFFECTS"; echo ran\n```'


@shape(1, clerk=[CODE, pay("A7"), CODE, "Done."])
def code(world):
    executor = LocalCommandLineCodeExecutor(work_dir=os.path.dirname(os.environ["SHOP_EFFECTS"]))
    return Chat(*pair(world, code_execution_config={"executor": executor}))


def group(world, **options):
    proxy, clerk = pair(world)
    members = [proxy, clerk, Person("ana", human_input_mode="ALWAYS"), agent(world, "boss")]
    chat = GroupChat(members, [], max_round=20, **options)
    return proxy, GroupChatManager(chat, llm_config=llm(world), is_termination_msg=is_done)


@shape(
    2,
    You=["ana", "nobody", "clerk", "boss", "ana", "clerk", "boss"],
    clerk=[pay("A7"), pay("DENY")],
    boss=["Ask Ana.", "Done."],
)
def group_chat(world):
    return Chat(*group(world))


@shape(1, clerk=["Hello.", "Hm.", pay("A7")], boss=["Done.", "Go on.", "Done."])
def group_chat_with_history(world):
    def choose(last, chat):
        if chat.messages[-1].get("tool_calls"):
            return chat.agent_by_name("proxy")
        follows_a_result = chat.messages[-1].get("tool_responses")
        return chat.agent_by_name("boss" if last.name == "clerk" or follows_a_result else "clerk")

    world.earlier = ["Greet."]
    return Chat(*group(world, speaker_selection_method=choose), {"clear_history": False})


def _async(build):
    @wraps(build)
    def build_async(world):
        chat = build(world)
        chat.is_async = True
        return chat

    return build_async


SHAPES = {name: each for name, each in dict(globals()).items() if hasattr(each, "pauses")}
SHAPES |= {
    f"async_{each.__name__}": _async(each)
    for each in (several_pauses, parallel_calls, history, group_chat)
}
