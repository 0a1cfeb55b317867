"""A server on the official Python SDK, 1.x or 2.x, over Streamable HTTP. It prints its port.

At /mcp it speaks every revision that its SDK has. At /modern it refuses all but 2026-07-28.
"""

import json
import socket
import warnings
from typing import Annotated

import uvicorn
from pydantic import BaseModel, Field
from starlette.responses import JSONResponse

import mcp
from mcp import types

IS_FIRST_MAJOR = not hasattr(mcp, "Client")
if IS_FIRST_MAJOR:
    from mcp.server.fastmcp import Audio, Context, Image
    from mcp.server.fastmcp import FastMCP as MCPServer
else:
    from mcp.server.mcpserver import Audio, Context, Elicit, Image, ListRoots, MCPServer, Resolve

MODERN = "2026-07-28"
ICONS = [types.Icon(src="data:image/png;base64,iVBORw==", mimeType="image/png", sizes=["1x1"])]
warnings.simplefilter("ignore")
server = MCPServer(
    "library", instructions="Look a book up first.", icons=ICONS, log_level="CRITICAL"
)


class Book(BaseModel):
    title: str
    year: int
    lent_to: str | None = None


class Card(BaseModel):
    name: str


@server.tool(
    title="Find a book",
    annotations=types.ToolAnnotations(readOnlyHint=True, openWorldHint=False),
    icons=ICONS,
    meta={"example.org/shelf": [1, None]},
)
def find(title: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Title"})]) -> Book:
    """Find a book by its title."""
    return Book(title=title, year=1851)


@server.tool()
def undescribed() -> list[int]:
    return [1, 2]


@server.tool()
def media():
    """Show the cover, and read a line aloud."""
    return ["The cover.", Image(data=b"\x89PNG", format="png"), Audio(data=b"RIFF", format="wav")]


@server.tool()
def excerpt(fails: bool) -> types.CallToolResult:
    """Give every other kind of content, as a result or as an error."""
    page = {"uri": "library://pages/1", "text": "Call me Ishmael.", "_meta": {"example.org/n": 1}}
    content = [
        {"type": "text", "text": "One page.", "annotations": {"priority": 0.5}},
        {"type": "resource", "resource": page},
        {"type": "resource_link", "uri": "library://hours", "name": "hours", "size": 6},
    ]
    more = {"structuredContent": {"pages": 1}, "_meta": {"example.org/cost": 0.25}}
    return types.CallToolResult(content=content, isError=fails, **more)


@server.tool()
def count() -> types.CallToolResult:
    """Give structured content alone."""
    return types.CallToolResult(content=[], structuredContent={"books": 3})


@server.tool()
def burn() -> str:
    """Raise an exception."""
    raise ValueError("not in here")


@server.tool()
def request_meta(ctx: Context) -> str:
    """Tell the `_meta` of this request, but for what the protocol itself puts there."""
    meta = ctx.request_context.meta
    meta = meta.model_extra if IS_FIRST_MAJOR else meta
    own = ("io.modelcontextprotocol/", "progress")
    return json.dumps({key: meta[key] for key in sorted(meta) if not key.startswith(own)})


@server.tool()
async def shelve(ctx: Context) -> None:
    """Report progress, and log."""
    for done in (1, 2):
        await ctx.report_progress(done, 2, f"Shelf {done}")
    await ctx.log("warning", "A shelf is full.", logger_name="shelves")
    await ctx.log("error", "A shelf fell.")


@server.tool()
async def announce(ctx: Context) -> None:
    """Say that the hours, and the lists of resources and prompts, have changed."""
    if getattr(ctx, "protocol_version", None) == MODERN:
        await ctx.notify_resource_updated("library://hours")
        await ctx.notify_resources_changed()
        await ctx.notify_prompts_changed()
    else:
        await ctx.session.send_resource_updated("library://hours")
        await ctx.session.send_resource_list_changed()
        await ctx.session.send_prompt_list_changed()


@server.resource("library://hours", title="Opening hours", icons=ICONS, meta={"example.org/n": 2})
def hours() -> str:
    return "9 to 5"


@server.resource("library://covers/{title}", mime_type="image/png")
def cover(title: str) -> bytes:
    return b"\x89PNG" + title.encode()


@server.prompt(title="Review a book", icons=ICONS)
def review(title: str) -> str:
    """Ask for a review."""
    return f"Review {title}."


@server.completion()
async def complete(_ref, argument, _context):
    return types.Completion(values=[argument.value + "by-Dick"], total=7, hasMore=True)


async def accept(*_):
    return types.EmptyResult()


if IS_FIRST_MAJOR:
    server._mcp_server.set_logging_level()(accept)
    server._mcp_server.subscribe_resource()(accept)

    @server.tool()
    async def borrow(ctx: Context) -> str:
        """Ask for the reader's card."""
        return (await ctx.elicit("Whose card?", Card)).data.name

    @server.tool()
    async def roots(ctx: Context) -> str:
        """Tell the client's roots."""
        return (await ctx.session.list_roots()).model_dump_json(exclude_none=True)

else:
    handle = server._lowlevel_server.add_request_handler
    handle("logging/setLevel", types.SetLevelRequestParams, accept)
    handle("resources/subscribe", types.SubscribeRequestParams, accept)

    def ask_for_card():
        return Elicit("Whose card?", Card)

    def ask_for_roots():
        return ListRoots()

    @server.tool()
    def borrow(card: Annotated[Card, Resolve(ask_for_card)]) -> str:
        """Ask for the reader's card."""
        return card.name

    @server.tool()
    def roots(listed: Annotated[types.ListRootsResult, Resolve(ask_for_roots)]) -> str:
        """Tell the client's roots."""
        return listed.model_dump_json(exclude_none=True)

    @server.tool()
    def refuse() -> str:
        """Answer with a JSON-RPC error."""
        raise mcp.MCPError(-32050, "The library is closed.", {"opens": 9})


every_revision = server.streamable_http_app()


async def app(scope, receive, send):
    if scope.get("path") == "/modern":
        if (b"mcp-protocol-version", MODERN.encode()) not in scope["headers"]:
            error = {"code": -32022, "message": "Unsupported", "data": {"supported": [MODERN]}}
            refusal = JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, 400)
            return await refusal(scope, receive, send)
        scope = {**scope, "path": "/mcp"}
    await every_revision(scope, receive, send)


listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="error", ws="none")).run([listener])
