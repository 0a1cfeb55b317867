"""A float that keeps the digits it was written with."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from decimal import Decimal
from typing import Any

from pydantic_core import SchemaSerializer, core_schema

#: Pydantic cannot write raw JSON, so digits pass through it in a string that no data can hold.
_MARK = os.urandom(16).hex()
_MARKED = re.compile(rf'"{_MARK}([-+.\deE]+)"'.encode())
#: A format that asks for no rounding, or for a number of decimal places.
_DECIMAL_FORMAT = re.compile(r"(.?[<>=^])?[^.a-zA-Z%]*(\.\d+[fF%])?")


#: Replaced whenever a mark is written, so that the encoder need not search other JSON for marks.
last_marking = object()


def unmarked(encoded: bytes) -> bytes:
    """The JSON with each marked string turned into a bare number."""
    return _MARKED.sub(rb"\1", encoded)


def _serialized(number: ExactFloat) -> str | float:
    """Gives the marked digits to the wire's encoder, and a plain float to any other.

    The encoder is recognised by its frame. Pydantic's `context` could identify it too, but users'
    serializers would see that context.
    """
    global last_marking
    if sys._getframe(1).f_globals.get("__name__") != "sidecall._wire.codec":
        return float(number)
    last_marking = object()
    return _MARK + number.digits


class ExactFloat(float):
    """A float that prints with all its digits, and otherwise acts as the nearest float does."""

    __slots__ = ("digits",)
    __pydantic_serializer__ = SchemaSerializer(
        core_schema.any_schema(
            serialization=core_schema.plain_serializer_function_ser_schema(
                _serialized, when_used="json"
            )
        )
    )

    def __init__(self, digits: str) -> None:
        self.digits = str(digits)

    def __repr__(self) -> str:
        return self.digits

    def __format__(self, spec: str) -> str:
        if spec and _DECIMAL_FORMAT.fullmatch(spec):
            with contextlib.suppress(ValueError, ArithmeticError):
                return format(Decimal(self.digits), spec)
        return float.__format__(self, spec)

    def __reduce__(self) -> tuple[Any, ...]:
        return ExactFloat, (self.digits,)

    def fits_a_float(self) -> bool:
        """Whether a plain float prints as the same number, as `1.1` does for `1.10`."""
        try:
            return Decimal(float.__repr__(self)) == Decimal(self.digits)
        except ArithmeticError:  # an exponent that is too large even for a `Decimal`
            return False
