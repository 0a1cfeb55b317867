"""The official Python client, 1.x or 2.x, driven by lines of JSON. See `Client` in visit_kit.py."""

import json
import os
import sys
import warnings
from contextlib import AsyncExitStack

import anyio
from mcp.client.stdio import stdio_client

import mcp
from mcp import types

IS_FIRST_MAJOR = not hasattr(mcp, "Client")
McpError = mcp.McpError if IS_FIRST_MAJOR else mcp.MCPError
# 2.x warns of each use of roots, logging and subscribing, which 2026-07-28 deprecates.
warnings.simplefilter("ignore")
settings = json.loads(sys.argv[1])


def dump(model):
    return model and model.model_dump(mode="json", by_alias=True, exclude_none=True)


def say(**line):
    print(json.dumps(line), flush=True)


async def elicit(_context, params):
    say(event="elicitation/create", params=dump(params))
    return types.ElicitResult(**settings["reply"])


async def sample(_context, _params):
    return types.CreateMessageResult(**settings["sample"])


async def list_roots(_context):
    return types.ListRootsResult(roots=settings["roots"])


async def notice(message):
    if isinstance(message, Exception):
        say(event="exception", params=repr(message))
    elif hasattr(notification := getattr(message, "root", message), "method"):
        say(event=notification.method, params=dump(notification.params) or {})


async def connect(stack):
    """Returns the client and its greeting."""
    callbacks = {
        "elicitation_callback": elicit,
        "sampling_callback": sample,
        "list_roots_callback": list_roots,
        "message_handler": notice,
    }
    if not (server := settings.get("url")):
        command, *args = settings["argv"]
        server = mcp.StdioServerParameters(command=command, args=args, env=dict(os.environ))
    if IS_FIRST_MAJOR:
        pipes = await stack.enter_async_context(stdio_client(server))
        client = await stack.enter_async_context(mcp.ClientSession(*pipes, **callbacks))
        return client, dump(await client.initialize())
    client = await stack.enter_async_context(mcp.Client(server, mode="auto", **callbacks))
    return client, {
        "protocolVersion": client.protocol_version,
        "capabilities": dump(client.server_capabilities),
        "serverInfo": dump(client.server_info),
        "instructions": client.instructions,
    }


async def perform(client, stack, method, params):
    match method:
        case "tools/list":
            return await client.list_tools()
        case "tools/call":
            meta = params.get("_meta")
            return await client.call_tool(params["name"], params["arguments"], meta=meta)
        case "resources/list":
            return await client.list_resources()
        case "resources/templates/list":
            return await client.list_resource_templates()
        case "resources/read":
            return await client.read_resource(**params)
        case "resources/subscribe":
            return await client.subscribe_resource(**params)
        case "resources/unsubscribe":
            return await client.unsubscribe_resource(**params)
        case "prompts/list":
            return await client.list_prompts()
        case "prompts/get":
            return await client.get_prompt(**params)
        case "completion/complete":
            ref = types.CompleteRequestParams(**params).ref
            context = params.get("context", {}).get("arguments")
            return await client.complete(ref, params["argument"], context)
        case "logging/setLevel":
            return await client.set_logging_level(**params)
        case "notifications/roots/list_changed":
            return await client.send_roots_list_changed()
        case "subscriptions/listen":
            wanted = types.SubscriptionFilter(**params).model_dump(exclude_none=True)
            return (await stack.enter_async_context(client.listen(**wanted))).honored
    raise ValueError(method)


async def main():
    async with AsyncExitStack() as stack:
        client, greeting = await connect(stack)
        say(result=greeting)
        async for line in anyio.wrap_file(sys.stdin):
            step = json.loads(line)
            settings.update(step["settings"])
            try:
                say(result=dump(await perform(client, stack, step["method"], step["params"])))
            except McpError as failure:
                say(error=dump(failure.error))


anyio.run(main)
