"""Whether a function's types can change a value, or supply a default that its schema lacks."""

from __future__ import annotations

from typing import Any

from pydantic_core import SchemaValidator

from sidecall._tools import core_schemas
from sidecall._tools.core_schemas import CoreSchema
from sidecall._wire import codec

_PLAIN = ("str", "int", "float", "bool", "none", "any", "list", "nullable", "model-field")
_CHANGING = ("strip_whitespace", "to_lower", "to_upper", "coerce_numbers_to_str")
#: With one of these, the JSON Schema may let through what pydantic then converts.
_OWN_JSON_SCHEMA = (
    "pydantic_js_functions",
    "pydantic_js_annotation_functions",
    "pydantic_js_extra",
)


def converts(model: CoreSchema) -> bool:
    """`model` has a field for each parameter. A type that is not known to be plain counts."""
    if model["type"] != "model":
        return True
    return not all(_is_plain(each) for each in core_schemas.parts(model["schema"]))


def _is_plain(schema: CoreSchema) -> bool:
    is_changing = any(schema.get(key) for key in _CHANGING)
    if is_changing or any(schema.get("metadata", {}).get(key) for key in _OWN_JSON_SCHEMA):
        return False
    if not isinstance(schema.get("validation_alias", ""), str):
        return False
    parts = list(core_schemas.parts(schema))
    if not all(map(_is_plain, parts)):
        return False
    match schema["type"]:
        case "literal":
            return all(type(each) in (str, int, bool, type(None)) for each in schema["expected"])
        case "dict":
            return schema.get("keys_schema", {}).get("type", "any") in ("str", "any")
        case "union":  # a value that one member refuses may be converted by the next
            return schema.get("mode", "smart") == "smart" and all(map(_is_unconstrained, parts))
        case "default":
            return schema.get("on_error", "raise") == "raise" and _survives_json(schema)
    return schema["type"] in _PLAIN


def _is_unconstrained(schema: CoreSchema) -> bool:
    """Whether a union's member has no constraints. `bool` never counts: it would take 1.0."""
    has_no_constraints = schema.keys() <= {
        "type",
        "metadata",
        "items_schema",
        "keys_schema",
        "values_schema",
    }
    return (
        has_no_constraints
        and schema["type"] != "bool"
        and all(map(_is_unconstrained, core_schemas.parts(schema)))
    )


def _survives_json(schema: CoreSchema) -> bool:
    """Whether the default comes back from JSON unchanged. The sidecar sends it as an argument."""
    if "default" not in schema:
        return False
    default: Any = schema["default"]
    try:
        returned = SchemaValidator(schema["schema"]).validate_json(codec.encode(default))
    except ValueError:
        return False
    return type(returned) is type(default) and repr(returned) == repr(default)
