"""Immutable plain values, as text that is the same in every process."""

from __future__ import annotations

import dataclasses
import enum
import numbers
from collections.abc import Callable
from typing import Any

from sidecall._tools.introspect import has_base


def _date_or_time_text(value: Any) -> str:
    zone = getattr(getattr(value, "tzinfo", None), "key", "")
    return f"{value.isoformat()} {zone} {getattr(value, 'fold', 0)}"


#: By a class's package and name, so that none of them has to be imported.
_TEXTS: dict[tuple[str, str], Callable[[Any], str]] = {
    ("builtins", "NoneType"): repr,
    ("builtins", "ellipsis"): repr,
    ("builtins", "int"): hex,
    ("builtins", "float"): float.hex,
    ("builtins", "complex"): complex.__repr__,
    ("builtins", "str"): str.__str__,
    ("builtins", "bytes"): bytes.hex,
    ("builtins", "range"): repr,
    ("datetime", "date"): _date_or_time_text,
    ("datetime", "time"): _date_or_time_text,
    ("datetime", "timedelta"): str,
    ("datetime", "timezone"): repr,
    ("zoneinfo", "ZoneInfo"): str,
    ("decimal", "Decimal"): str,
    ("uuid", "UUID"): str,
    ("pathlib", "PurePath"): str,
    ("ipaddress", "_IPAddressBase"): str,
    ("re", "Pattern"): lambda value: ascii((value.pattern, value.flags)),
    ("pydantic", "_BaseUrl"): str,
    ("pydantic", "_BaseMultiHostUrl"): str,
    # These stand for a type, a name or an absence, as a class does.
    ("types", "GenericAlias"): repr,
    ("logging", "Logger"): lambda value: str(value.name),
    ("pydantic_core", "PydanticUndefinedType"): repr,
}


def text_of(value: Any) -> str | None:
    """The text of a value that has no parts, or None for any other value."""
    cls = type(value)
    if issubclass(cls, enum.Enum):
        return None
    for base in cls.__mro__:
        if text := _TEXTS.get((str(base.__module__).partition(".")[0], base.__name__)):
            return text(value)
    return str(value) if issubclass(cls, numbers.Number) else None


def fields_of(value: Any) -> dict[str, Any] | None:
    """The parts of an enum's member, a secret, or a frozen dataclass or model. Else None."""
    cls: Any = type(value)
    if issubclass(cls, enum.Flag):  # what a combination is named depends on Python's version
        return {"value": value.value}
    if issubclass(cls, enum.Enum):
        return {"name": value.name, "value": value.value}
    if has_base(cls, "pydantic", "_SecretBase"):
        return {"value": value.get_secret_value()}
    if dataclasses.is_dataclass(cls) and cls.__dataclass_params__.frozen:  # type: ignore[union-attr]
        return {each.name: getattr(value, each.name, None) for each in dataclasses.fields(cls)}
    if has_base(cls, "pydantic", "BaseModel") and getattr(cls, "model_config", {}).get("frozen"):
        fields = {name: vars(value).get(name) for name in cls.model_fields}
        return fields | (value.__pydantic_extra__ or {})
    return None


def has_other_attributes(value: Any, fields: dict[str, Any]) -> bool:
    """Whether a plain value carries more than its text or its fields say, as a subclass's may."""
    cls = type(value)
    is_library_value = (cls.__module__.partition(".")[0], cls.__name__) in _TEXTS
    if is_library_value or cls.__module__.startswith(("pydantic.", "ipaddress", "logging")):
        return False
    if issubclass(cls, enum.Enum):
        return False
    names = getattr(value, "__dict__", {}).keys() - fields.keys() - {"__orig_class__"}
    return bool(names or getattr(value, "__pydantic_private__", None))
