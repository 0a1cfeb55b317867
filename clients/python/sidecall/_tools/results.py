"""From what a tool returns to the answer that the sidecar gets.

One pass of pydantic's encoder does the work, and asks `_convert` about the objects that it does
not know. So plain JSON is never walked in Python, and an iterator is read once.
"""

from __future__ import annotations

import copy
import dataclasses
import json
from collections import deque
from collections.abc import Iterator
from functools import partial
from pathlib import PurePath
from typing import Any

from pydantic import BaseModel

from sidecall._tools import tables
from sidecall._tools.images import Images, may_be_serialized_in
from sidecall._tools.libraries import has_own_text, is_instance
from sidecall._wire import codec

_SCALARS = frozenset({str, int, float, bool, type(None)})


def frame(request_id: Any, value: Any, attachment: dict[str, Any] | None) -> bytes:
    """The answer that carries `value`. Raises `NotJsonError` if nothing can."""
    beside: dict[str, Any] = {} if attachment is None else {"attachment": attachment}
    if type(value) in _SCALARS:
        try:
            return codec.result_frame(request_id, {"value": value, **beside})
        except codec.NotJsonError:
            return codec.result_frame(request_id, {"value": _sanitized(value), **beside})
    encoded, images = _encode(value)
    if images.blocks:
        text = codec.decode(encoded) if encoded.startswith(b'"') else encoded.decode()
        beside["content"] = [{"type": "text", "text": text}, *images.blocks]
    return codec.value_frame(request_id, encoded, beside)


def as_json(value: Any) -> Any:
    """A result as JSON data, for a message that has no room for images: only placeholders stay."""
    return _sanitized(value) if type(value) in _SCALARS else codec.decode(_encode(value)[0])


def as_json_text(value: Any) -> bytes:
    """As `as_json`, but encoded."""
    return _encode(value)[0]


def holds_image(value: Any) -> bool:
    """Whether `frame` would send an image with this value. It uses up any iterator in it."""
    try:
        return bool(_encode(value)[1].blocks)
    except codec.NotJsonError:
        return False


def drain(iterator: Iterator[Any]) -> Any:
    """The result of a tool that returned an iterator."""
    result: Any = iterator
    if is_instance(result, "sqlalchemy.engine", "CursorResult") and not result.returns_rows:
        return {"rowcount": result.rowcount}  # reading it would raise, after the write was made
    return list(iterator)


def _encode(value: Any) -> tuple[bytes, Images]:
    images = Images()
    try:
        encoded = codec.encode(value, partial(_convert, images))
    except codec.NotJsonError as error:
        images = Images()
        try:
            encoded = codec.encode(
                _sanitized(value), lambda each: _sanitized(_convert(images, each))
            )
        except (codec.NotJsonError, RecursionError):
            raise error from error.__cause__
    if may_be_serialized_in(encoded) and not _is_plain_json(value):
        encoded = codec.encode(images.take_serialized(codec.decode(encoded)))
    return encoded, images


def _convert(images: Images, value: Any) -> Any:
    if (converted := tables.convert(value)) is not value:
        return converted
    return images.take_object(value) or codec.as_builtin(value, _as_text)


def _as_text(value: Any) -> str:
    name = type(value).__qualname__
    if hasattr(type(value), "get_secret_value"):
        return codec.STARS
    if is_instance(value, "starlette.datastructures", "Secret"):  # its `str` gives it away
        return codec.STARS
    if not has_own_text(value):
        raise TypeError(f"it holds an object of type {name}, which has no __str__ or __repr__")
    try:
        return str(value)
    except Exception as error:
        raise TypeError(f"str() of its {name} raised {type(error).__name__}") from error


def _is_plain_json(value: Any) -> bool:
    """Images in plain JSON data are left alone, because the tool's caller may be reading them."""
    try:
        json.dumps(value)
    except (TypeError, ValueError):
        return False
    return True


def _sanitized(value: Any) -> Any:
    """A copy without the values that pydantic fails on without asking the fallback.

    These are lone surrogates, a frozen set as a key, and pandas' `NaT`, which passes for a
    `datetime`.
    """
    if isinstance(value, str):
        text = codec.without_lone_surrogates(value)
        return value if text == value else text  # a member of an enum keeps its class
    if isinstance(value, PurePath):
        return type(value)(codec.without_lone_surrogates(str(value)))
    if type(value) in _SCALARS:
        return value
    if tables.is_missing(value):
        return None
    if isinstance(value, Iterator):
        raise codec.NotJsonError("the first pass may have used up an iterator")
    if isinstance(value, dict):
        return {_sanitized(key): _sanitized(each) for key, each in value.items()}
    if isinstance(value, tuple | frozenset):
        return tuple(map(_sanitized, value))
    if isinstance(value, list | set | deque):
        return list(map(_sanitized, value))
    # Models and dataclasses keep their class, whose serializers may hide a field.
    if isinstance(value, BaseModel):
        return value.model_copy(update={name: _sanitized(each) for name, each in value})
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = copy.copy(value)
        for field in dataclasses.fields(value):
            object.__setattr__(value, field.name, _sanitized(getattr(value, field.name, None)))
    return value
