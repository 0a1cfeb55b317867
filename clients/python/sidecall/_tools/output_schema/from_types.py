"""Outside a pydantic model, the encoder goes by a value's class, and ignores `Annotated`."""

from __future__ import annotations

import collections
import dataclasses
import datetime
import decimal
import enum
import os
import sys
import types
import uuid
from collections import abc
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from typing_extensions import NotRequired, ReadOnly, Required, is_typeddict

from sidecall._tools import introspect
from sidecall._tools.loosening import Schema
from sidecall._tools.output_schema import from_models, parts
from sidecall._tools.output_schema.parts import Definitions

_WRAPPERS = (Annotated, Required, NotRequired, ReadOnly)
_SCALARS: list[tuple[type | tuple[type, ...], Schema]] = [
    (type(None), parts.NULL),
    (bool, {"type": "boolean"}),
    (int, {"type": "integer"}),
    (float, {"anyOf": [{"type": "number"}, parts.NOT_FINITE]}),
    ((str, bytes, bytearray, decimal.Decimal, uuid.UUID, os.PathLike), parts.STRING),
    ((datetime.date, datetime.time, datetime.timedelta), parts.STRING),
]
_TEXT_CLASSES = (
    *(("pydantic", name) for name in ("_BaseUrl", "_BaseMultiHostUrl", "SecretStr", "SecretBytes")),
    ("ipaddress", "_IPAddressBase"),
)
_ARRAYS = (
    *(list, set, frozenset, collections.deque),
    *(abc.Sequence, abc.MutableSequence, abc.Set, abc.MutableSet, abc.KeysView, abc.ValuesView),
    *(abc.Collection, abc.Iterable, abc.Iterator, abc.Generator),
)
_MAPPINGS = (
    *(dict, collections.OrderedDict, collections.defaultdict, collections.Counter),
    *(abc.Mapping, abc.MutableMapping),
)


def describe(hint: Any, definitions: Definitions) -> Schema:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in _WRAPPERS:
        return describe(arguments[0], definitions)
    if origin in (Union, types.UnionType):
        return parts.any_of(describe(each, definitions) for each in arguments)
    if origin is Literal:
        return parts.one_of_values(arguments)
    named: Any = type(None) if hint is None else origin or hint
    if hasattr(named, "__supertype__"):  # a `NewType`
        return describe(named.__supertype__, definitions)
    if type(named).__name__ == "TypeAliasType":
        return definitions.reference(named, named.__name__, lambda: _of_alias(named, definitions))
    if not isinstance(named, type) or parts.has_own_form(named):
        return {}
    return _of_class(named, arguments, definitions)


def _of_class(cls: Any, arguments: tuple[Any, ...], definitions: Definitions) -> Schema:
    if any(introspect.has_base(cls, *each) for each in _TEXT_CLASSES):
        return parts.STRING
    if hasattr(cls, "__pydantic_serializer__"):
        return from_models.describe(cls, definitions)
    if issubclass(cls, enum.Enum):
        return parts.enumeration(cls)
    if is_typeddict(cls):
        return definitions.reference(cls, cls.__name__, lambda: _of_typed_dict(cls, definitions))
    if hasattr(cls, "__dataclass_fields__"):
        return definitions.reference(cls, cls.__name__, lambda: _of_dataclass(cls, definitions))
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return definitions.reference(cls, cls.__name__, lambda: _of_named_tuple(cls, definitions))
    if cls is tuple and arguments and arguments[-1] is not ...:
        items = [describe(each, definitions) for each in arguments]
        is_unpacked = any(str(each).startswith("*") or "Unpack[" in str(each) for each in arguments)
        return parts.array({}) if is_unpacked or arguments == ((),) else parts.fixed_array(items)
    if cls is tuple or cls in _ARRAYS:
        return parts.array(describe(arguments[0], definitions) if arguments else {})
    if cls in _MAPPINGS:
        return parts.mapping(describe(arguments[1], definitions) if len(arguments) == 2 else {})
    return next((schema for classes, schema in _SCALARS if issubclass(cls, classes)), {})


def _of_alias(alias: Any, definitions: Definitions) -> Schema:
    module = getattr(sys.modules.get(alias.__module__), "__dict__", {})
    hint = introspect.evaluate(alias.__value__, module, {alias.__name__: alias})
    return describe(hint, definitions)


def _of_dataclass(cls: Any, definitions: Definitions) -> Schema:
    hints = _hints_of(cls)
    properties = {}
    for field in dataclasses.fields(cls):
        schema = describe(hints.get(field.name, field.type), definitions)
        # `note: str = None` is common, and nothing checks a default.
        properties[field.name] = (
            parts.any_of([schema, parts.NULL]) if field.default is None else schema
        )
    return parts.record(properties, properties)


def _of_typed_dict(cls: Any, definitions: Definitions) -> Schema:
    hints = _hints_of(cls)
    properties = {name: describe(hint, definitions) for name, hint in hints.items()}
    required = [name for name in hints if _is_required(hints[name], name in cls.__required_keys__)]
    return parts.record(properties, required)


def _is_required(hint: Any, by_class: bool) -> bool:
    """A class does not see `NotRequired` in an annotation that is a string."""
    while (origin := get_origin(hint)) in (Annotated, ReadOnly):
        hint = get_args(hint)[0]
    return origin is Required or (by_class and origin is not NotRequired)


def _of_named_tuple(cls: Any, definitions: Definitions) -> Schema:
    hints = _hints_of(cls)
    return parts.fixed_array([describe(hints.get(name, Any), definitions) for name in cls._fields])


def _hints_of(cls: type) -> dict[str, Any]:
    try:
        return get_type_hints(cls, localns={cls.__name__: cls}, include_extras=True)
    except Exception:  # the class's shape is still known
        return {}
