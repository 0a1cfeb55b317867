"""Results that an MCP server may give. As a script, a server whose tool `give` returns one."""

import base64
import json
import struct
import sys
import zlib

GIF = base64.b64decode("R0lGODdhAwACAIEAAAAAAAAAAAAAAAAAACwAAAAAAwACAAAIBgABCBwYEAA7")
WEBP = base64.b64decode("UklGRiQAAABXRUJQVlA4IBgAAAAwAQCdASoDAAIAAUAmJaQAA3AA/v02aAA=")
JPEG = base64.b64decode(
    "/9j/4AAQSkZJRgABAQAAAQABAAD/2wBDAAgGBgcGBQgHBwcJCQgKDBQNDAsLDBkSEw8UHRofHh0aHBwgJC4nICIs"
    "IxwcKDcpLDAxNDQ0Hyc5PTgyPC4zNDL/wAALCAACAAMBAREA/8QAFAABAAAAAAAAAAAAAAAAAAAACP/EABQQAQAA"
    "AAAAAAAAAAAAAAAAAAD/2gAIAQEAAD8AP7//2Q=="
)


def png(width=3, height=2, pixels=None):
    """Black, at one bit a pixel."""

    def chunk(name, body):
        return (
            struct.pack(">I", len(body)) + name + body + zlib.crc32(name + body).to_bytes(4, "big")
        )

    header = struct.pack(">II5B", width, height, 1, 0, 0, 0, 0)
    pixels = pixels or zlib.compress(bytes(height * (1 + (width + 7) // 8)))
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


def text(words):
    return {"type": "text", "text": words}


def image(data, mime_type="image/png"):
    return {"type": "image", "mimeType": mime_type, "data": base64.b64encode(data).decode()}


def resource(**members):
    return {"type": "resource", "resource": {"uri": "file:///notes", **members}}


GOOD_IMAGES = [
    image(png()),
    image(JPEG),  # under the wrong type
    image(GIF, "image/gif"),
    resource(blob=image(WEBP)["data"], mimeType="image/webp"),
]
GOOD_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"]
UNUSABLE = [
    {"type": "audio", "mimeType": "audio/wav", "data": "UklGRg=="},
    image(b"<svg/>", "image/svg+xml"),
    image(b"") | {"data": "not base64!"},
    image(b""),
    *(image(each[:-6]) for each in (png(), JPEG, GIF, WEBP)),
    image(png(pixels=b"not deflated")),
    image(png(300, 200, zlib.compress(b"too few"))),
    image(png(9000, 9000)),
    resource(blob="JVBERg==", mimeType="application/pdf"),
    {"type": "image", "mimeType": "image/png"},
    {"type": "image", "data": image(png())["data"]},
    {"type": "image", "mimeType": "image/png", "data": 7},
    {"type": "resource", "resource": "notes"},
    {"type": "hologram"},
    {},
]
RESULTS = {
    "resource": {"content": [text("Fetched."), resource(text="Buy pens")]},
    "link": {"content": [{"type": "resource_link", "uri": "file:///big.csv", "name": "big"}]},
    "structured": {"content": [text("1. pen 2. ink")], "structuredContent": {"hits": 2}},
    "surrogate": {"content": [text("Great pens \ud83d!")]},
    "media": {"content": [text("Drawn."), *UNUSABLE, *GOOD_IMAGES]},
    "error": {
        "content": [text("No button."), resource(text="<body>"), *UNUSABLE, image(png())],
        "isError": True,
    },
}
#: What the model must find in each.
EXPECTED = {
    "resource": ["Fetched.", "Buy pens"],
    "link": ["file:///big.csv"],
    "structured": ["1. pen 2. ink"],
    "surrogate": ["Great pens \ufffd!"],
    "media": ["Drawn.", "[audio/wav, 4 bytes]", "[image/svg+xml, 6 bytes]"],
    "error": ["No button.", "<body>", "[audio/wav, 4 bytes]"],
}
TOOL = {
    "name": "give",
    "title": "Give a result",
    "annotations": {"readOnlyHint": True},
    "inputSchema": {"type": "object", "properties": {"case": {"type": "string"}}},
}


def answer(method, params):
    if method == "initialize":
        about = {"serverInfo": {"name": "results", "version": "1"}, "capabilities": {"tools": {}}}
        return {"result": {"protocolVersion": "2025-06-18", **about}}
    if method == "tools/list":
        return {"result": {"tools": [TOOL]}}
    if method == "tools/call":
        return {"result": RESULTS[params["arguments"]["case"]]}
    return {"error": {"code": -32601, "message": "no such method"}}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            body = answer(request["method"], request.get("params"))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **body}), flush=True)
