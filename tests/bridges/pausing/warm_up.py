"""What the fork server imports, so that each leg starts with the slow work already done.

A framework takes seconds to import, and OpenAI's client does more importing at its first request.
"""

import asyncio
import gc
import importlib
import inspect
import sys

import openai

from bridge_drivers import HAS_07
from scripted_model import Call, ScriptedModel


def make_first_requests():
    request = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Go."}]}
    with ScriptedModel(otherwise=Call("look_up")) as model:
        settings = {"base_url": model.url, "api_key": "sk-scripted"}

        async def ask():
            async with openai.AsyncOpenAI(**settings) as client:
                await client.chat.completions.create(**request)

        asyncio.run(ask())
        with openai.OpenAI(**settings) as client:
            client.chat.completions.create(**request).model_dump()


gc.disable()
# Each leg imports the parent's main module again, which is pytest's.
for module in ("pytest", "pausing.legs", "autogen_ext.models.openai" if HAS_07 else "autogen"):
    importlib.import_module(module)
# On macOS, a process that has used the system's network libraries is not safe to fork.
if sys.platform == "linux":
    make_first_requests()
# Before `inspect` finds the source of a first tool, it resolves the path of every loaded module.
inspect.getmodule(make_first_requests.__code__)
# A collection in a leg would otherwise visit, and so copy, every page of the fork server.
gc.freeze()
gc.enable()
