"""Looking into the objects that a tool gets, without their own serializers."""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections import deque
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any

from pydantic import BaseModel

from sidecall._tools.libraries import is_instance

MAPPINGS = (dict, MappingProxyType)
COLLECTIONS = (list, tuple, set, frozenset, deque)


class Constant:
    """The factory of a default that must reach the tool as itself, where pydantic would copy it."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __call__(self) -> Any:
        return self.value


def is_secret(value: Any) -> bool:
    return is_instance(value, "pydantic.types", "Secret", "SecretStr", "SecretBytes")


def is_old_model(value: Any) -> bool:
    return is_instance(value, "pydantic.v1", "BaseModel")


def is_root_model(value: Any) -> bool:
    return isinstance(value, BaseModel) and value.__pydantic_root_model__


def fields_of(value: Any) -> dict[str, Any] | None:
    """The values of a model's or a dataclass's fields, by name. None for any other object."""
    if isinstance(value, BaseModel):
        declared = type(value).__pydantic_fields__
        return {key: each for key, each in vars(value).items() if key in declared}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = (field.name for field in dataclasses.fields(value))
        return {name: getattr(value, name) for name in names if hasattr(value, name)}
    return dict(vars(value)) if is_old_model(value) else None


def extras_of(value: Any) -> dict[str, Any]:
    return (value.__pydantic_extra__ or {}) if isinstance(value, BaseModel) else {}


def keywords_of(model: Any) -> dict[str, Any]:
    """Unlike in `dict(model)`, an extra key does not take the place of a field of its name."""
    return extras_of(model) | (fields_of(model) or {})


def leaves_of(root: Any) -> Iterator[Any]:
    """Every value inside `root` that is not itself a collection, a model or a dataclass."""
    waiting, seen = [root], set()
    while waiting:
        value = waiting.pop()
        if id(value) in seen:  # a validator may have linked a child to its parent
            continue
        seen.add(id(value))
        if isinstance(value, MAPPINGS):
            waiting += [*value, *value.values()]
        elif isinstance(value, COLLECTIONS):
            waiting += value
        elif (fields := fields_of(value)) is not None:
            waiting += [*fields.values(), *extras_of(value).values()]
        else:
            yield value


def with_fields(value: Any, fields: Mapping[str, Any]) -> Any:
    """A copy of a model or a dataclass, even a frozen one, with these fields replaced."""
    changed = copy.copy(value)
    if hasattr(value, "__dict__"):
        # Cached properties are dropped, as they were computed from the old values.
        kept = {
            key: each
            for key, each in vars(value).items()
            if not isinstance(getattr(type(value), key, None), functools.cached_property)
        }
        object.__setattr__(changed, "__dict__", kept)
    return set_fields(changed, fields)


def set_fields(value: Any, fields: Mapping[str, Any]) -> Any:
    for name, each in fields.items():
        object.__setattr__(value, name, each)
    return value
