"""Taking the images out of a result, into content blocks as an MCP tool gives them."""

from __future__ import annotations

import base64
import io
from collections.abc import Collection
from typing import Any

from sidecall._tools.libraries import is_instance

_MCP_SERVERS = ("mcp.server.fastmcp", "mcp.server.mcpserver")
_PNG_MODES = ("1", "L", "LA", "I;16", "P", "RGB", "RGBA")
#: How the base64 of every PNG starts.
_PNG_START = "iVBORw0KGgo"
_AUTOGEN_MARK = b'{"data":"%b' % _PNG_START.encode()
_MCP_MARK = b'"mimeType":"image/'


class Images:
    """The images of one result. Each leaves a placeholder, such as `[image 1]`, in the value."""

    __slots__ = ("_taken", "blocks")

    def __init__(self) -> None:
        self.blocks: list[dict[str, str]] = []
        #: By `id`: each picture, which is held so that its id is not reused, and its placeholder.
        self._taken: dict[int, tuple[Any, str]] = {}

    def take_object(self, value: Any) -> str | None:
        """The placeholder for an image object, or None if `value` is something else."""
        if any(is_instance(value, module, "Image") for module in _MCP_SERVERS):
            block = value.to_image_content().model_dump(by_alias=True)
            return self._add(block["data"], block["mimeType"])
        picture = _picture_of(value)
        if picture is None:
            return None
        if id(picture) not in self._taken:  # several axes share one figure
            self._taken[id(picture)] = picture, self._add(_png(picture), "image/png")
        return self._taken[id(picture)][1]

    def take_serialized(self, data: Any) -> Any:
        """JSON data with placeholders for the images that pydantic has written into it."""
        if isinstance(data, list):
            return [self.take_serialized(each) for each in data]
        if not isinstance(data, dict):
            return data
        if len(data) == 1 and _starts_with(data.get("data"), _PNG_START):  # AutoGen's `Image`
            return self._add(data["data"], "image/png")
        if _starts_with(data.get("mimeType"), "image/"):
            if data.get("type") == "image" and isinstance(data.get("data"), str):
                return self._add(data["data"], data["mimeType"])
            if "uri" in data and isinstance(data.get("blob"), str):  # an MCP resource
                return data | {"blob": self._add(data["blob"], data["mimeType"])}
        return {key: self.take_serialized(each) for key, each in data.items()}

    def _add(self, data: str, mime_type: str) -> str:
        self.blocks.append({"type": "image", "mimeType": mime_type, "data": data})
        return f"[image {len(self.blocks)}]"


def may_be_serialized_in(encoded: bytes) -> bool:
    """Whether `take_serialized` could find an image in this JSON.

    Pydantic writes a model's own image fields itself, without asking the fallback that would take
    them out.
    """
    return encoded.find(_AUTOGEN_MARK) >= 0 or encoded.find(_MCP_MARK) >= 0


def may_replace_object(keys: Collection[str], text_keys: Collection[str]) -> bool:
    """Whether `take_serialized` could put a placeholder in the place of an object of this shape."""
    return "data" in text_keys and (len(keys) == 1 or {"type", "mimeType"} <= {*text_keys})


def _starts_with(value: Any, prefix: str) -> bool:
    return isinstance(value, str) and value.startswith(prefix)


def _picture_of(value: Any) -> Any:
    """The PIL image or the whole matplotlib figure that `value` stands for, or None."""
    if is_instance(value, "PIL.Image", "Image"):
        return value
    if is_instance(value, "autogen_core", "Image"):
        return value.image
    if is_instance(value, "matplotlib.artist", "Artist") and value.figure is not None:
        return value.figure.figure  # the first may be a subfigure
    return None


def _png(picture: Any) -> str:
    png = io.BytesIO()
    if is_instance(picture, "matplotlib.figure", "Figure"):
        picture.savefig(png, format="png", bbox_inches="tight")
    elif picture.mode in _PNG_MODES:
        picture.save(png, "PNG")
    else:
        picture.convert("LA" if picture.mode == "La" else "RGBA").save(png, "PNG")
    return base64.b64encode(png.getvalue()).decode()
