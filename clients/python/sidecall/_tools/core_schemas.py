"""Reading pydantic's core schemas, which say how each value is converted."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

CoreSchema = Mapping[str, Any]

VALIDATORS = ("function-before", "function-after", "function-wrap")
_PARTS = (
    *("schema", "lax_schema", "json_schema", "steps", "choices", "fields", "extras_schema"),
    *("items_schema", "keys_schema", "values_schema", "arguments_schema"),
)


def parts(schema: CoreSchema) -> Iterator[CoreSchema]:
    """The schemas directly inside this one."""
    for key in _PARTS:
        held = schema.get(key, [])
        if isinstance(held, dict):
            held = held.values() if key in ("choices", "fields") else [held]
        for each in held:
            part = each[0] if isinstance(each, tuple) else each  # a choice may have a label
            if isinstance(part, dict):
                yield part


def descendants(schema: CoreSchema, definitions: Mapping[str, Any]) -> Iterator[CoreSchema]:
    """The schema, and all that it holds or refers to."""
    waiting, seen = [schema], set()
    while waiting:
        each = waiting.pop()
        if id(each) not in seen:
            seen.add(id(each))
            yield each
            waiting += parts(each)
            if each.get("schema_ref") in definitions:
                waiting.append(definitions[each["schema_ref"]])


def definitions_of(schema: CoreSchema) -> dict[str, CoreSchema]:
    return {each["ref"]: each for each in schema.get("definitions", ())}


def function_of(schema: CoreSchema) -> Any:
    """The function of a validator. None for any other schema."""
    is_validator = str(schema.get("type")).startswith("function-")
    return schema["function"]["function"] if is_validator else None


def is_authors(schema: CoreSchema) -> bool:
    """Whether a validator is the author's. Pydantic builds types such as URLs from its own."""
    function = function_of(schema)
    module = getattr(getattr(function, "func", function), "__module__", None)
    return str(module).partition(".")[0] not in ("pydantic", "collections")


def is_secret(schema: CoreSchema) -> bool:
    """Whether it makes a `SecretStr`, a `SecretBytes` or a `Secret`, or one of a subclass."""
    schema = schema.get("lax_schema", schema)
    function = function_of(schema.get("json_schema", schema))
    if isinstance(function, type):
        names = (each.__name__ for each in function.__mro__ if each.__module__ == "pydantic.types")
        return any(name.startswith("Secret") for name in names)
    return getattr(function, "__qualname__", "").startswith("Secret.__get_pydantic_core_schema__")
