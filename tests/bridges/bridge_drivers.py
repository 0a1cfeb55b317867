"""One function for each way to use a bridge. Each runs a real agent until the model stops."""

import asyncio
from importlib.util import find_spec

HAS_07 = find_spec("autogen_agentchat") is not None
HAS_02 = find_spec("autogen") is not None
HAS_AG2_CLASSIC = HAS_02 and find_spec("autogen.tools") is not None
HAS_SUCCESSORS = find_spec("ag2") is not None


def client_07(model):
    from autogen_ext.models.openai import OpenAIChatCompletionClient

    return OpenAIChatCompletionClient(model="gpt-4o-2024-08-06", base_url=model.url)


def assistant_07(model, name="clerk", **options):
    from autogen_agentchat.agents import AssistantAgent

    return AssistantAgent(name, client_07(model), **{"max_tool_iterations": 10, **options})


async def _run_07(agent):
    from autogen_core import CancellationToken

    token = CancellationToken()
    try:
        await agent.run(task="Go.", cancellation_token=token)
    finally:
        token.cancel()


async def workbench(tools, executor, model):
    from sidecall.integrations.autogen import SidecallWorkbench

    await _run_07(assistant_07(model, workbench=SidecallWorkbench(executor, tools=tools)))


async def tools_07(tools, executor, model):
    from sidecall.integrations.autogen import autogen_tools

    await _run_07(assistant_07(model, tools=autogen_tools(tools, executor=executor)))


def assistant_02(model, name="clerk"):
    from autogen import AssistantAgent

    entry = {"model": "gpt-4o", "base_url": model.url, "api_key": "sk-scripted"}
    return AssistantAgent(name, llm_config={"config_list": [entry], "cache_seed": None})


def proxy_02():
    from autogen import UserProxyAgent

    return UserProxyAgent(
        "proxy",
        human_input_mode="NEVER",
        code_execution_config=False,
        is_termination_msg=lambda message: message.get("content") == "Done.",
    )


def _pair_02(tools, executor, model):
    from sidecall.integrations.autogen_v02 import register_tools

    assistant, proxy = assistant_02(model), proxy_02()
    register_tools(tools, caller=assistant, proxy=proxy, executor=executor)
    return assistant, proxy


async def sync_chat(tools, executor, model):
    assistant, proxy = _pair_02(tools, executor, model)
    with executor.scope():  # a thread cannot be cancelled, but its calls can
        await asyncio.to_thread(proxy.initiate_chat, assistant, message="Go.", silent=True)


async def async_chat(tools, executor, model):
    assistant, proxy = _pair_02(tools, executor, model)
    await proxy.a_initiate_chat(assistant, message="Go.", silent=True)


async def ag2(tools, executor, model):
    from ag2 import Agent
    from ag2.config import OpenAIConfig

    from sidecall.integrations.ag2 import ag2_tools

    config = OpenAIConfig(model="gpt-4o", base_url=model.url)
    await Agent("clerk", config=config, tools=ag2_tools(tools, executor=executor)).ask("Go.")


async def maf(tools, executor, model, **options):
    from agent_framework import Agent
    from agent_framework.openai import OpenAIChatCompletionClient

    from sidecall.integrations.maf import maf_tools

    client = OpenAIChatCompletionClient(model="gpt-4o", base_url=model.url)
    await Agent(client, tools=maf_tools(tools, executor=executor), **options).run("Go.")


DRIVERS = (
    [workbench, tools_07] * HAS_07 + [sync_chat, async_chat] * HAS_02 + [ag2, maf] * HAS_SUCCESSORS
)
assert DRIVERS, "this environment has none of the frameworks: see requirements/"
