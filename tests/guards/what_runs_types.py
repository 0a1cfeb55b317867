"""What the drawn Python tools import: their types, and how they report what they got."""

import dataclasses
import enum
from datetime import date
from typing import Annotated
from uuid import uuid4

from pydantic import AfterValidator, BaseModel, SecretStr, StringConstraints

Lower = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True)]
Cents = Annotated[int, AfterValidator(lambda euros: euros * 100)]
Signed = Annotated[str, AfterValidator(lambda text: text + "!")]
Copied = Annotated[list[str], AfterValidator(lambda names: [*names, "audit"])]
Ordered = Annotated[list[str], AfterValidator(sorted)]


class Stage(enum.Enum):
    TEST = "test"
    PROD = "prod"

    @classmethod
    def _missing_(cls, value):
        return cls.__members__.get(str(value).upper())


def report(arguments):
    """`run` tells a cached result from a new one."""
    return {"run": uuid4().hex, "got": _described(arguments)}


def _described(value):
    """The name of the value's class, and its parts or its text."""
    if isinstance(value, float):  # beside a `Decimal`, it is of a subclass that keeps its digits
        value = float(value)
    name = type(value).__name__
    if isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        return [name, {key: _described(each) for key, each in value.items()}]
    if isinstance(value, list | tuple | set):
        return [name, [_described(each) for each in value]]
    if isinstance(value, SecretStr):  # a result that spells a secret out is not cached
        return [name, value.get_secret_value().encode().hex()]
    if isinstance(value, date):
        return [name, value.isoformat().replace("+00:00", "Z")]
    return [name, value.value if isinstance(value, enum.Enum) else str(value)]
