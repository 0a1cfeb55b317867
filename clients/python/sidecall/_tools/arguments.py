"""From a pydantic model to its JSON Schema, and from a call's JSON to an instance of it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, ValidationError

from sidecall._tools import dates, places, secret_marks
from sidecall._tools.schemas import SchemaGenerator
from sidecall._wire import codec


class BadArguments(Exception):
    """The tool's own model refused the arguments. The issues never hold their values."""

    def __init__(self, issues: list[dict[str, str]]) -> None:
        super().__init__("; ".join(f"{each['path']}: {each['message']}" for each in issues))
        self.issues = issues


def refusal(path: places.Path, message: str) -> BadArguments:
    return BadArguments([{"path": places.pointer(path), "message": codec.sendable(message)}])


@contextlib.contextmanager
def refusing(arguments: dict[str, Any]) -> Iterator[None]:
    """Turns the refusal of a model, also of one of pydantic 1, into `BadArguments`."""
    try:
        yield
    except ValueError as error:
        if not callable(errors := getattr(error, "errors", None)):
            raise
        raise BadArguments([_issue(e["loc"], e["msg"], arguments) for e in errors()]) from None


class ArgumentParser:
    """The schema that the sidecar checks a call with, and the model's own check after it."""

    def __init__(self, model: type[BaseModel]) -> None:
        # Pydantic instantiates the generator itself, so the generator leaves its findings on its
        # class. Each model therefore gets a subclass of its own.
        generator: Any = type("Generator", (SchemaGenerator,), {})
        self.schema = model.model_json_schema(schema_generator=generator)
        #: Whether some argument is a `Decimal`, and so must not pass through a float.
        self.exact: bool = generator.has_decimal
        self._has_dates = dates.has_dates(self.schema)
        self._validator: Any = model.__pydantic_validator__
        #: The arguments whose type says that they are secret.
        self.secrets = secret_marks.arguments_marked(self.schema)
        self.secret_values = tuple(filter(None, dict.fromkeys(generator.secret_values)))

    def parse(self, arguments: dict[str, Any]) -> Any:
        digits = dates.find_digits(arguments, self.schema) if self._has_dates else []
        try:
            if self.exact:
                parsed = self._validator.validate_python(arguments, strict=False)
            else:
                parsed = self._validator.validate_json(codec.encode(arguments))
        except ValidationError as error:
            raise BadArguments(_issues(error, arguments, digits)) from None
        if digits and (misread := dates.misread(digits, parsed)):
            raise BadArguments([_issue(each.path, each.message, arguments) for each in misread])
        return parsed


def _issues(
    error: ValidationError, arguments: dict[str, Any], digits: list[dates.Digits]
) -> list[dict[str, str]]:
    """The error's issues. For digits sent as a date, ours replace pydantic's misleading words."""
    wanted = {_pointer(each.path, arguments): each.message for each in digits}
    issues = []
    for each in error.errors(include_url=False, include_input=False):
        issue = _issue(each["loc"], each["msg"], arguments)
        if each["type"].startswith("date"):
            issue["message"] = wanted.get(issue["path"], issue["message"])
        issues.append(issue)
    return issues


def _issue(path: tuple[int | str, ...], message: str, arguments: dict[str, Any]) -> dict[str, str]:
    return {"path": _pointer(path, arguments), "message": codec.sendable(message)}


def _pointer(path: tuple[int | str, ...], value: Any) -> str:
    """A JSON pointer from pydantic's path, less the steps that only name a union's member."""
    steps = []
    for index, step in enumerate(path):
        try:
            value = value[step]
        except (LookupError, TypeError):
            if index + 1 < len(path) or not isinstance(value, dict):
                continue
        steps.append(step)
    return places.pointer(steps)
