"""Times calls of `add` with the official MCP client, 1.x or 2.x, for the benchmark that runs it.

Its argument is JSON: the servers' commands by name. For each name on stdin, it prints a list of
microseconds.
"""

from __future__ import annotations

import asyncio
import json
import sys
from contextlib import AsyncExitStack
from time import perf_counter

from mcp.client.stdio import stdio_client

from mcp import ClientSession, StdioServerParameters
from measure import expect

CALLS = 25


async def timed_call(session: ClientSession, a: int) -> float:
    began = perf_counter()
    result = await session.call_tool("add", {"a": a, "b": 1})
    microseconds = (perf_counter() - began) * 1e6
    expect(result.model_dump(by_alias=True)["structuredContent"], {"result": a + 1})
    return microseconds


async def main() -> None:
    async with AsyncExitStack() as stack:
        sessions = {}
        for name, (command, *arguments) in json.loads(sys.argv[1]).items():
            server = stdio_client(StdioServerParameters(command=command, args=arguments))
            pipes = await stack.enter_async_context(server)
            sessions[name] = await stack.enter_async_context(ClientSession(*pipes))
            await sessions[name].initialize()
        for line in sys.stdin:
            session = sessions[line.strip()]
            print(json.dumps([await timed_call(session, a) for a in range(CALLS)]), flush=True)


asyncio.run(main())
