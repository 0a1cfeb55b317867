"""From a pydantic model to its JSON Schema, and from a call's JSON to an instance of it."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic.json_schema import GenerateJsonSchema

from sidecall._wire import codec


class BadArguments(Exception):
    """The tool's own model refused the arguments. The issues never hold their values."""

    def __init__(self, issues: list[dict[str, str]]) -> None:
        super().__init__("; ".join(f"{each['path']}: {each['message']}" for each in issues))
        self.issues = issues


class ArgumentParser:
    """The schema that the sidecar checks a call with, and the model's own check after it."""

    def __init__(self, model: type[BaseModel]) -> None:
        #: Whether some argument is a `Decimal`, and so must not pass through a float.
        self.exact = False
        generator = type("Schema", (_ClosedSchema,), {"root": self})
        self.schema = model.model_json_schema(schema_generator=generator)
        self._validator: Any = model.__pydantic_validator__
        properties = self.schema.get("properties", {})
        #: The arguments whose type says that they are secret.
        self.secrets = tuple(key for key, member in properties.items() if _is_secret(member))

    def parse(self, arguments: dict[str, Any]) -> Any:
        try:
            if self.exact:
                return self._validator.validate_python(arguments, strict=False)
            return self._validator.validate_json(codec.encode(arguments))
        except ValidationError as error:
            issues = [
                {"path": _pointer(each["loc"], arguments), "message": codec.sendable(each["msg"])}
                for each in error.errors(include_url=False, include_input=False)
            ]
            raise BadArguments(issues) from None


def _is_secret(schema: Any) -> bool:
    """Whether it is pydantic's `SecretStr` or `SecretBytes`, perhaps an optional one."""
    if not isinstance(schema, dict):
        return False
    return schema.get("format") == "password" or any(map(_is_secret, schema.get("anyOf", ())))


def _pointer(path: tuple[int | str, ...], value: Any) -> str:
    """A JSON pointer from pydantic's path, less the steps that only name a union's member."""
    pointer = ""
    for index, step in enumerate(path):
        try:
            value = value[step]
        except (LookupError, TypeError):
            if index + 1 < len(path) or not isinstance(value, dict):
                continue
        pointer += "/" + str(step).replace("~", "~0").replace("/", "~1")
    return pointer


class _ClosedSchema(GenerateJsonSchema):
    """Refuses the unknown keys that pydantic would drop in silence, at every depth."""

    root: ArgumentParser
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def model_schema(self, schema: Any) -> dict[str, Any]:
        return _closed(super().model_schema(schema))

    def dataclass_schema(self, schema: Any) -> dict[str, Any]:
        return _closed(super().dataclass_schema(schema))

    def typed_dict_schema(self, schema: Any) -> dict[str, Any]:
        return _closed(super().typed_dict_schema(schema))

    def decimal_schema(self, schema: Any) -> dict[str, Any]:
        self.root.exact = True
        return super().decimal_schema(schema)


def _closed(schema: dict[str, Any]) -> dict[str, Any]:
    if "properties" in schema:
        schema.setdefault("additionalProperties", False)
    return schema
