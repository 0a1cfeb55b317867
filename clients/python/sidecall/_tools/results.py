"""From what a tool returns to the answer that the sidecar gets."""

from __future__ import annotations

import base64
import contextlib
import io
import sys
from collections.abc import Mapping
from typing import Any

from sidecall._wire import codec


def frame(request_id: Any, value: Any) -> bytes:
    """The answer that carries `value`. Raises `NotJsonError` if nothing can."""
    try:
        return codec.result_frame(request_id, {"value": value})
    except codec.NotJsonError:
        with contextlib.suppress(codec.NotJsonError, RecursionError):
            return codec.result_frame(request_id, _with_images(value))
        raise


def _with_images(value: Any) -> dict[str, Any]:
    """A result with its images taken out into content blocks, as an MCP tool gives them."""
    blocks: list[dict[str, str]] = []

    def replace(item: Any) -> Any:
        if isinstance(item, Mapping):
            return {key: replace(each) for key, each in item.items()}
        if isinstance(item, list | tuple):
            return [replace(each) for each in item]
        if (png := _png(item)) is None:
            return item
        blocks.append({"type": "image", "mimeType": "image/png", "data": png})
        return f"[image {len(blocks)}]"

    value = replace(value)
    if not blocks:  # encoding it again could succeed, with a generator in it used up
        raise codec.NotJsonError("it holds no image")
    text = value if isinstance(value, str) else codec.encode(value).decode()
    return {"value": value, "content": [{"type": "text", "text": text}, *blocks]}


def _png(item: Any) -> str | None:
    if isinstance(item, getattr(sys.modules.get("autogen_core"), "Image", ())):
        item = getattr(item, "image", None)
    if not isinstance(item, getattr(sys.modules.get("PIL.Image"), "Image", ())):
        return None
    picture: Any = item
    picture.save(png := io.BytesIO(), "PNG")
    return base64.b64encode(png.getvalue()).decode()
