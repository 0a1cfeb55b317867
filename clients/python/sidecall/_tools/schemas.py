"""The JSON Schema of a model: it refuses unknown keys, and takes what the model would take."""

from __future__ import annotations

import enum
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from sidecall._tools import aliases, core_schemas, loosening, patterns, secret_marks
from sidecall._tools.core_schemas import VALIDATORS, is_authors
from sidecall._tools.docstrings import unwrapped
from sidecall._tools.loosening import SECRET, Schema, describe_instead

_OBJECTS = ("model", "dataclass", "typed-dict", "definition-ref")


class SchemaGenerator(GenerateJsonSchema):
    """Each method gets pydantic's core schema of a type. `generate` gives the whole."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012
    #: Whether a `Decimal` was met. It is set on the class, so each model needs a subclass.
    has_decimal = False
    #: The values of the secret defaults, which are kept out of the schema. Also set on the class.
    secret_values: tuple[str, ...] = ()

    def generate(self, schema: Any, mode: Any = "validation") -> Schema:
        self._core_definitions = core_schemas.definitions_of(schema)
        root = super().generate(schema, mode)
        for each in (root, *root.get("$defs", {}).values()):
            if isinstance(each.get("description"), str):  # a class's docstring
                each["description"] = unwrapped(each["description"])
        loosening.finish(root)
        return root

    def generate_inner(self, schema: Any) -> Schema:
        """Unlike the method for a type, this sees the constraints that stand after a validator."""
        result = super().generate_inner(schema)
        if schema["type"] == "float" and schema.get("multiple_of", 0) % 1:
            describe_instead(result, ["multipleOf"])  # pydantic allows for rounding
        elif schema["type"] == "function-after" and _runs_authors_validator(schema["schema"]):
            later = schema.get("metadata", {}).get("pydantic_js_updates", ())
            describe_instead(result, [each for each in loosening.CONSTRAINTS if each in later])
        if result.get("format") == "password" or self._is_secret(schema):
            result[SECRET] = True
        return result

    def _is_secret(self, schema: Any) -> bool:
        """A value is secret as a whole where the JSON Schema cannot point into it."""
        alias = schema.get("validation_alias")
        paths = alias if isinstance(alias, list) and isinstance(alias[0], list) else [alias]
        is_nested = all(isinstance(path, list) and len(path) > 1 for path in paths)
        if schema["type"] == "json" or is_nested:
            return secret_marks.holds_secret(schema, self._core_definitions)
        while schema["type"] in VALIDATORS and not core_schemas.is_secret(schema):
            schema = schema["schema"]
        return core_schemas.is_secret(schema)

    def model_schema(self, schema: Any) -> Schema:
        return _refusing_unknown_keys(super().model_schema(schema))

    def model_fields_schema(self, schema: Any) -> Schema:
        result = super().model_fields_schema(schema)
        aliases.declare(result, schema["fields"], self._config.config_dict)
        return result

    def dataclass_schema(self, schema: Any) -> Schema:
        return _refusing_unknown_keys(super().dataclass_schema(schema))

    def dataclass_args_schema(self, schema: Any) -> Schema:
        result = super().dataclass_args_schema(schema)
        fields = {field["name"]: field for field in schema["fields"]}
        aliases.declare(result, fields, self._config.config_dict)
        return result

    def typed_dict_schema(self, schema: Any) -> Schema:
        result = super().typed_dict_schema(schema)
        aliases.declare(result, schema["fields"], schema.get("config", {}))
        return _refusing_unknown_keys(result)

    def str_schema(self, schema: Any) -> Schema:
        result = super().str_schema(schema)
        is_stripped = schema.get("strip_whitespace", self._config.str_strip_whitespace)
        if is_stripped:
            describe_instead(result, ["maxLength"])
        if "pattern" in schema and (is_stripped or not patterns.fits_a_schema(schema["pattern"])):
            result["pattern"] = patterns.source(schema["pattern"])
            describe_instead(result, ["pattern"])
        if schema.get("coerce_numbers_to_str", self._config.coerce_numbers_to_str):
            return {"anyOf": [result, {"type": "number"}]}
        return result

    def bytes_schema(self, schema: Any) -> Schema:
        result = super().bytes_schema(schema)
        if result.get("minLength", 0) > 1:  # one character can be several bytes
            loosening.note(result, f"At least {result.pop('minLength')} bytes.")
        return result

    def decimal_schema(self, schema: Any) -> Schema:
        type(self).has_decimal = True
        result = super().decimal_schema(schema)
        text = result["anyOf"][-1]
        if text.pop("pattern", None):  # pydantic 2.12 writes one that refuses "1e3"
            for key, words in (("max_digits", "digits"), ("decimal_places", "decimal places")):
                if schema.get(key) is not None:
                    loosening.note(result, f"At most {schema[key]} {words}.")
        return result

    def set_schema(self, schema: Any) -> Schema:
        return _allowing_repeats(super().set_schema(schema))

    def frozenset_schema(self, schema: Any) -> Schema:
        return _allowing_repeats(super().frozenset_schema(schema))

    def dict_schema(self, schema: Any) -> Schema:
        result = super().dict_schema(schema)
        keys = result.get("propertyNames", {})
        if keys.get("$ref") in self.json_to_defs_refs:
            keys = self.definitions.get(self.json_to_defs_refs[keys["$ref"]], keys)
        if keys.get("type") == "integer" and "enum" in keys:  # a key is always text
            result["propertyNames"] = {"enum": [str(each) for each in keys["enum"]]}
        return result

    def enum_schema(self, schema: Any) -> Schema:
        result = super().enum_schema(schema)
        if schema["cls"]._missing_.__func__ is not vars(enum.Enum)["_missing_"].__func__:
            describe_instead(result, ["enum"])
        return result

    def default_schema(self, schema: Any) -> Schema:
        result = super().default_schema(schema)
        if secrets := secret_marks.in_default(schema, self._core_definitions):
            type(self).secret_values += tuple(secrets)
            result.pop("default", None)
        inner = schema["schema"]["type"]
        # `OnErrorOmit` would leave out a model with a misspelt key, where a refusal can mend it.
        if schema.get("on_error", "raise") != "raise" and inner not in _OBJECTS:
            default = {"default": result.pop("default")} if "default" in result else {}
            return {"anyOf": [result, {"description": "Any other value is ignored."}], **default}
        return result

    def tagged_union_schema(self, schema: Any) -> Schema:
        result = super().tagged_union_schema(schema)
        if callable(schema["discriminator"]):  # a value may fit several; the function chooses
            result["anyOf"] = result.pop("oneOf")
        return result

    def function_before_schema(self, schema: Any) -> Schema:
        return _marked_if_rewritten(super().function_before_schema(schema), schema)

    def function_wrap_schema(self, schema: Any) -> Schema:
        return _marked_if_rewritten(super().function_wrap_schema(schema), schema)


def _refusing_unknown_keys(result: Schema) -> Schema:
    """Pydantic would drop an unknown key in silence."""
    if "properties" in result:
        result.setdefault("additionalProperties", False)
    return result


def _allowing_repeats(result: Schema) -> Schema:
    """Pydantic makes a set of a list with repeats, so the schema must let such a list through."""
    describe_instead(result, ["uniqueItems", "maxItems"])
    return result


def _marked_if_rewritten(result: Schema, schema: Any) -> Schema:
    """Marks the input of an author's validator for loosening.

    A validator that declares its input's type is left alone, and so is one of a whole model, which
    keeps its keys.
    """
    inner = schema["schema"]
    while inner["type"] in VALIDATORS:
        inner = inner["schema"]
    is_of_whole_model = inner["type"] in ("model-fields", "dataclass-args") or (
        "ref" in schema and inner["type"] in _OBJECTS
    )
    if is_authors(schema) and "json_schema_input_schema" not in schema and not is_of_whole_model:
        loosening.mark_rewritten(result)
    return result


def _runs_authors_validator(schema: Any) -> bool:
    while schema["type"] in VALIDATORS:
        if is_authors(schema):
            return True
        schema = schema["schema"]
    return False
