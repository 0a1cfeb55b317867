"""Chats that pause on AutoGen 0.2 and AG2 classic: refusals, options and the console."""

import pytest
from autogen import Agent
from autogen.io import IOStream

from bridge_drivers import HAS_AG2_CLASSIC
from differential.teams_02 import Console
from pausing.shapes_02 import LOOK, agent, pair
from pausing.shop import TOOLS, World, effects, pay
from scripted_model import Call, repeat_result
from sidecall import CannotPauseError, CannotResumeError, Executor, tool
from sidecall.integrations.autogen_v02 import (
    a_chat_or_pause,
    a_resume,
    chat_or_pause,
    register_tools,
    resume,
)

pytestmark = pytest.mark.usefixtures("binary", "shop")


@pytest.fixture
def world(model):
    with Executor(TOOLS) as executor:
        yield World(model.url, executor)


def approve(world, paused):
    [request] = paused.approvals
    world.executor.respond(request.id, True)
    return paused


def audit(recipient, messages, sender, config):
    return False, None


@pytest.mark.parametrize("words", ["'clerk'.*audit", "'clerk'.*nested_chats", "two agents"])
def test_what_cannot_pause_is_refused_at_the_start(words, world, model):
    proxy, clerk = pair(world)
    if "audit" in words:
        clerk.register_reply([Agent, None], audit)
    elif "nested" in words:
        clerk.register_nested_chats([{"recipient": agent(world, "boss")}], trigger=proxy)
    else:
        clerk = agent(world, "proxy")
    with pytest.raises(CannotPauseError, match=words):
        chat_or_pause(proxy, clerk, message="Go.")
    assert model.requests == []


def test_agents_that_no_longer_fit_run_nothing(world, model):
    model.turns += [pay("A7"), "Done."]
    paused = approve(world, chat_or_pause(*pair(world), message="Go."))
    proxy, clerk = pair(world)
    with pytest.raises(CannotResumeError, match="'clerk' is missing"):
        resume(proxy, agent(world, "boss"), paused)
    clerk.update_system_message("clerk helps on Tuesdays.")
    with pytest.raises(CannotResumeError, match="model request 1 of 'clerk' has changed"):
        resume(proxy, clerk, paused)
    assert (len(model.requests), effects(), clerk.chat_messages[proxy]) == (1, [], [])
    assert resume(proxy, clerk, paused, strict=False).summary == "Done."


def test_the_same_agents_go_on_and_the_console_repeats_nothing(world, model):
    model.turns += [LOOK, pay("A7"), "Done."]
    agents, console = pair(world), Console()
    paused = approve(world, chat_or_pause(*agents, message="Go."))
    with IOStream.set_default(console):
        assert len(resume(*agents, paused).chat_history) == 6
    assert "refunded" in str(console.events) and "was paid" not in str(console.events)


def test_an_option_that_is_not_json_is_given_again(world, model):
    def count(sender, recipient, summary_args):
        return str(len(sender.chat_messages[recipient]))

    model.turns += [pay("A7"), "Done."]
    paused = approve(world, chat_or_pause(*pair(world), message="Go.", summary_method=count))
    with pytest.raises(CannotResumeError, match="summary_method"):
        resume(*pair(world), paused)
    assert resume(*pair(world), paused, summary_method=count).summary == "4"


async def test_either_twin_resumes_either_chat(world, model):
    model.turns += [pay("A7"), "Done."] * 2
    paused = approve(world, chat_or_pause(*pair(world), message="Go."))
    assert (await a_resume(*pair(world), paused)).summary == "Done."
    paused = approve(world, await a_chat_or_pause(*pair(world), message="Go."))
    assert resume(*pair(world), paused).summary == "Done."


@pytest.mark.skipif(not HAS_AG2_CLASSIC, reason="only AG2 has context variables")
@pytest.mark.parametrize("isolate", [False, True])
def test_an_approved_call_gets_the_context_variables_that_the_chat_had(isolate, world, model):
    from autogen.agentchat.group import ContextVariables

    def greet(context_variables):
        return f"Hello {context_variables['name']}"

    greet.__annotations__ = {"context_variables": ContextVariables}
    greet = tool(greet, confirm=True, isolate=isolate)

    def build():
        proxy, clerk = pair(world)
        register_tools([greet], caller=clerk, proxy=proxy, executor=world.executor)
        return proxy, clerk

    proxy, clerk = build()
    proxy.context_variables["name"] = "Ana"
    model.turns += [Call("greet"), repeat_result]
    paused = approve(world, chat_or_pause(proxy, clerk, message="Go.", max_turns=2))
    assert resume(*build(), paused).summary == "Hello Ana"
