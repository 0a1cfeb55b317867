"""JSON for the wire: fast, exact, and clear about what cannot be sent."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from typing import Any

from pydantic_core import from_json, to_json

from sidecall._wire import exact_float
from sidecall._wire.exact_float import ExactFloat

#: What pydantic writes in the place of a secret.
STARS = "**********"


class NotJsonError(ValueError):
    """A value cannot become JSON. The text says why, and never holds the value."""


class _FloatWithDigits(float):
    """A float whose `str` has its original digits. Pydantic makes a `Decimal` from that `str`."""

    __slots__ = ("_text",)

    def __init__(self, text: str) -> None:
        self._text = text

    def __str__(self) -> str:
        return self._text


def decode(frame: bytes) -> Any:
    """The fast parser, which rounds each decimal number to a float."""
    try:
        return from_json(frame)
    except ValueError:
        # The fast parser stops at 4,300 digits and 200 levels.
        return json.loads(frame, parse_int=_int_of_any_length)


def decode_for_decimals(frame: bytes) -> Any:
    """For arguments that pydantic will turn into `Decimal` values, without rounding them."""
    return json.loads(frame, parse_int=_int_of_any_length, parse_float=_FloatWithDigits)


def decode_keeping_digits(text: bytes | str) -> Any:
    """For values that users' code may edit and send back.

    A number that a float would print differently becomes an `ExactFloat`.
    """
    return json.loads(text, parse_int=_int_of_any_length, parse_float=_float_or_exact)


def decode_as_decimals(frame: bytes) -> Any:
    """For exact comparisons: each number with a point or an exponent becomes a `Decimal`."""
    try:
        return json.loads(frame, parse_float=Decimal)
    except ValueError:  # `int` stops at 4,300 digits
        return json.loads(frame, parse_float=Decimal, parse_int=_int_of_any_length)


def is_object(text: str) -> bool:
    try:
        return isinstance(from_json(text.encode(), allow_inf_nan=False), dict)
    except ValueError:
        return False


def encode(value: Any, fallback: Callable[[Any], Any] | None = None) -> bytes:
    """The value as JSON. NaN and the infinities become strings, as JSON has no number for them.

    `fallback` converts each object that pydantic does not know. By default it is `as_builtin`.
    """
    mark_before = exact_float.last_marking
    try:
        encoded = to_json(value, inf_nan_mode="strings", fallback=fallback or as_builtin)
    except Exception as error:
        raise NotJsonError(_explain_failure(str(error))) from error
    if mark_before is exact_float.last_marking:  # the value holds no `ExactFloat`
        return encoded
    return exact_float.unmarked(encoded)


def as_builtin(value: Any, otherwise: Callable[[Any], Any] | None = None) -> Any:
    """The list, dictionary or path that an object stands for, or what `otherwise` makes of it."""
    if callable(getattr(value, "tolist", None)):  # numpy, pandas series, tensors and array.array
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable) and type(value).__module__ in ("builtins", "collections"):
        return list(value)  # ranges, dictionary views and deques
    if otherwise:
        return otherwise(value)
    raise TypeError(f"it holds an object of type {type(value).__qualname__}")


def encode_arguments(arguments: Any) -> bytes:
    """As `encode`, but a tool gets a secret's value, and not pydantic's stars."""
    encoded = encode(arguments)
    return encode(revealed(arguments)) if b'"**********"' in encoded else encoded


def arguments_of(model: Any) -> dict[str, Any]:
    """The fields that were set in a pydantic model, as arguments.

    The defaults of nested models are included, because one of them may be a union's tag.
    """
    unset = type(model).model_fields.keys() - model.model_fields_set
    arguments: dict[str, Any] = revealed(
        model.model_dump(by_alias=True, round_trip=True, exclude=unset)
    )
    return arguments


def revealed(value: Any) -> Any:
    """A copy in which each `SecretStr`, or the like, is replaced by the value that it hides."""
    if hasattr(value, "get_secret_value"):
        return value.get_secret_value()
    if hasattr(value, "model_dump"):
        value = value.model_dump(by_alias=True, round_trip=True)
    if isinstance(value, Mapping):
        return {key: revealed(each) for key, each in value.items()}
    return [revealed(each) for each in value] if isinstance(value, list | tuple) else value


def result_frame(request_id: Any, result: Any) -> bytes:
    return encode({"jsonrpc": "2.0", "id": request_id, "result": result}) + b"\n"


def value_frame(request_id: Any, value: bytes, beside: Mapping[str, Any]) -> bytes:
    """The answer to `tools/execute`, from a value that is already encoded and further members."""
    rest = b"," + encode(beside)[1:] if beside else b"}"
    return b'{"jsonrpc":"2.0","id":%b,"result":{"value":%b%b}\n' % (
        to_json(request_id),
        value,
        rest,
    )


def error_frame(request_id: Any, code: int, message: str, data: Any = None) -> bytes:
    error = {"code": code, "message": sendable(message), "data": data or {}}
    return encode({"jsonrpc": "2.0", "id": request_id, "error": error}) + b"\n"


def notification_frame(method: str, params: Any) -> bytes:
    return encode({"jsonrpc": "2.0", "method": method, "params": params}) + b"\n"


def request_frame(request_id: int, method: str, params: bytes) -> bytes:
    head = b'{"jsonrpc":"2.0","id":%d,"method":"%b","params":%b}\n'
    return head % (request_id, method.encode(), params)


def sendable(text: str) -> str:
    """The text with lone surrogates spelt out. File names and exceptions can hold them."""
    return text.encode(errors="backslashreplace").decode()


def without_lone_surrogates(text: str) -> str:
    """The text with U+FFFD for each lone surrogate. A valid pair becomes its character."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def _int_of_any_length(digits: str) -> int:
    # `int` refuses long texts, from a length that can be set as low as 640.
    return int(digits) if len(digits) < 600 else int(Decimal(digits))


def _float_or_exact(digits: str) -> float:
    number = float(digits)
    return number if repr(number) == digits else ExactFloat(digits)


def _explain_failure(text: str) -> str:
    """Pydantic's reason for not encoding a value, in words that the tool's author can act on."""
    if "Circular reference" in text or "recursion" in text.lower() or "depth exceeded" in text:
        return "it contains itself, or is nested too deeply"
    if "'float' object cannot be interpreted as an integer" in text:
        return "it holds pandas' NaT where that cannot be replaced, such as beside an iterator"
    if "surrogates" in text:
        return "it holds text with a lone surrogate, which is not valid Unicode"
    if "utf-8" in text.lower():
        return "it holds bytes that are not UTF-8 (send them as base64)"
    return text.removeprefix("Error serializing to JSON: ").removeprefix("TypeError: ")
