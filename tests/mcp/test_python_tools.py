"""Python tools as the official client sees them. It checks each result against `outputSchema`."""

import os
import sys

from mcp.client.stdio import stdio_client

from client.return_types import NAMES
from mcp import ClientSession, StdioServerParameters
from wire import write

HINTED = """
    from sidecall import tool

    @tool(title="Count the stock", annotations={"readOnlyHint": True})
    def stock() -> int:
        return 12

    @tool
    def mistaken() -> int:
        return "twelve"

    @tool(output_schema=False)
    def excused() -> int:
        return "twelve"
"""


async def test_return_types_list_and_validate(binary, root, tmp_path):
    args = ["mcp", "--python", sys.executable]
    for file in (root / "tests/client/return_types.py", write(tmp_path / "hinted.py", HINTED)):
        args += ["--tools", str(file)]
    server = StdioServerParameters(command=binary, args=args, env=dict(os.environ))
    async with stdio_client(server) as pipes, ClientSession(*pipes) as client:
        await client.initialize()
        tools = {each.name: each for each in (await client.list_tools()).tools}
        results = {name: await client.call_tool(name, {}) for name in tools}

    assert tools.keys() == {*NAMES, "stock", "mistaken", "excused"}
    # This revision's schemas are of objects, and `Order | None` is one only sometimes.
    without_schema = {name for name, each in tools.items() if each.outputSchema is None}
    assert without_schema == {"excused", "nothing_found"}
    assert {each.outputSchema["type"] for each in tools.values() if each.outputSchema} == {"object"}
    assert [name for name, each in results.items() if each.isError] == ["mistaken"]
    assert results["stock"].structuredContent == {"result": 12}
    assert results["model"].structuredContent["orderNumber"] == 1
    assert results["excused"].content[0].text == "twelve"
    assert tools["stock"].title == "Count the stock"
    assert tools["stock"].annotations.readOnlyHint is True
