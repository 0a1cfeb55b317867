"""The owner's side of the settle stage, which makes the guards see exactly what the tool gets.

`settle` shows the values, and `call` runs the tool with them. Nothing is kept in between, as the
two may run in different processes, days apart.
"""

from __future__ import annotations

from typing import Any

from sidecall._tools import forms
from sidecall._tools.arguments import refusal
from sidecall._tools.context import ToolContext
from sidecall._tools.imposing import CannotImpose, impose
from sidecall._tools.shapes import Shape
from sidecall._tools.showing import form_of
from sidecall._tools.signature import Signature
from sidecall._wire import codec

_UNFIT = "the tool cannot be given the value that was checked"
_CHANGED_AGAIN = "the tool's own framework would change this value again after it was checked"


def settle(signature: Signature, arguments: dict[str, Any]) -> bytes:
    """The JSON of all that the tool would get."""
    received = signature.received(arguments)
    form = _form(signature, received, arguments)
    _check_second_conversion(signature, received, arguments, form)
    return forms.encode(form)


def call(
    signature: Signature, arguments: dict[str, Any], settled: Any, context: ToolContext
) -> Any:
    """Calls the tool with exactly the settled values, or raises `BadArguments`."""
    received = signature.received(arguments)
    form = _form(signature, received, arguments, settled)
    if forms.difference(form, settled) is not None:
        try:
            received = impose(received, form, settled, _shape(signature, received))
        except CannotImpose as error:
            raise refusal(error.path, _UNFIT) from None
        form = _form(signature, received, arguments, settled)
        if (place := forms.difference(form, settled)) is not None:
            raise refusal(place, _UNFIT)
    _check_second_conversion(signature, received, arguments, form)
    return signature.call_with(arguments, received, context)


def _check_second_conversion(
    signature: Signature, received: Any, arguments: dict[str, Any], form: Any
) -> None:
    again = signature.converted_again(received)
    if again is not received:
        settled = codec.decode_as_decimals(forms.encode(form))
        place = forms.difference(_form(signature, again, arguments, settled), settled)
        if place is not None:
            raise refusal(place, _CHANGED_AGAIN)


def _form(
    signature: Signature, received: Any, arguments: dict[str, Any], settled: Any = None
) -> Any:
    return form_of(received, _shape(signature, received), arguments, signature.schema, settled)


def _shape(signature: Signature, received: Any) -> Shape:
    if signature.shape is None:
        signature.shape = Shape.of(type(received))
    return signature.shape
