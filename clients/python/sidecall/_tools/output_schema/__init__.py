"""The JSON Schema of what `results` writes for a tool's return type.

An MCP client refuses a result that does not fit, so a schema says only what is certain: shapes and
types, without formats or constraints, and with objects open to a subclass's fields. Pydantic's own
schemas promise more, and follow annotations that the encoder never sees.
"""

from __future__ import annotations

import inspect
import types
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Awaitable, Coroutine
from typing import Any, get_args, get_origin

from sidecall._tools import introspect, results
from sidecall._tools.loosening import Schema
from sidecall._tools.output_schema import from_types
from sidecall._tools.output_schema.parts import Definitions


def schema_of(function: Any) -> Schema | None:
    """The schema of the function's results.

    None if its return type says nothing or is unreadable.
    """
    try:
        definitions = Definitions()
        schema = definitions.finish(from_types.describe(_value_type(function), definitions))
        if not schema or schema.get("type") == "null":
            return None
        if _is_generator(function) and schema.get("type") != "array":
            return None  # it is annotated with the type of one item
        sendable: Schema = results.as_json(schema)
    except Exception:  # the tool works without a schema
        return None
    return sendable


def _value_type(function: Any) -> Any:
    """The type of what is left once the result has been awaited and drained."""
    hint = _return_type(function)
    while get_origin(hint) in (Awaitable, Coroutine):
        hint = get_args(hint)[-1]
    if (get_origin(hint) or hint) in (AsyncGenerator, AsyncIterable, AsyncIterator):
        return types.GenericAlias(list, get_args(hint)[:1])
    return hint


def _return_type(function: Any) -> Any:
    """A name under `TYPE_CHECKING` is not imported for this, as that can take seconds."""
    annotation = introspect.signature_of(function).return_annotation
    code = introspect.innermost(function)
    # A function that builds an object of a local class has that class in its closure.
    local_names = introspect.closed_over(code) if inspect.isfunction(code) else {}
    return introspect.evaluate(annotation, getattr(code, "__globals__", {}), local_names)


def _is_generator(function: Any) -> bool:
    code = introspect.innermost(function)
    return inspect.isgeneratorfunction(code) or inspect.isasyncgenfunction(code)
