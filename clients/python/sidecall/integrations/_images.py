"""The images among a result's blocks that a model can take.

A provider refuses a whole request for one bad image. So a doubtful one is left out, and the model
reads only the note that stands for it in the result's text.
"""

from __future__ import annotations

import base64
import io
from collections.abc import Iterable
from typing import Any, NamedTuple

from sidecall.integrations._image_files import inspect_file

#: The bound for all the images of one result together. A small file can decode to gigabytes.
_MOST_PIXELS = 8000 * 8000


class ModelImage(NamedTuple):
    data: bytes
    #: Read from the bytes, as a block's `mimeType` may be wrong.
    media_type: str


def images_in(blocks: Iterable[Any] | None) -> list[ModelImage]:
    images = []
    pixels_left = _MOST_PIXELS
    for text in filter(None, map(_base64_of, blocks or ())):
        try:
            data = base64.b64decode("".join(text.split()), validate=True)
            media_type, pixels = inspect_file(data, pixels_left)
            pixels_left -= pixels
            _decode(data)
        except Exception:  # the tool has run, so its text must arrive whatever a decoder raises
            continue
        images.append(ModelImage(data, media_type))
    return images


def _base64_of(block: Any) -> str | None:
    match block:
        case {"type": "image", "mimeType": str(), "data": str(text)}:
            return text
        case {"type": "resource", "resource": {"uri": str(), "blob": str(text)}}:
            return text
    return None


def _decode(data: bytes) -> None:
    """Raises if Pillow cannot decode the image. Without Pillow, only the structure is checked."""
    try:
        from PIL import Image  # type: ignore[import-not-found, unused-ignore]
    except ImportError:
        return
    with Image.open(io.BytesIO(data)) as image:
        image.load()
