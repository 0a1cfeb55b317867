"""Building the pydantic model of a tool's arguments, a field for each parameter."""

from __future__ import annotations

import types
from collections.abc import Iterator, Mapping
from inspect import Parameter
from typing import Annotated, Any, Optional, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, create_model
from pydantic.fields import FieldInfo

from sidecall._tools import introspect, objects
from sidecall._wire import codec


def field_name(key: str, taken: Mapping[str, Any]) -> str:
    """The name itself, unless pydantic reserves it; then the field carries it as an alias."""
    if key.isidentifier() and not key.startswith("_") and not hasattr(BaseModel, key):
        return key
    name = f"arg_{key}"
    while name in taken:
        name += "_"
    return name


def field_for(parameter: Parameter, hint: Any, name: str, description: str | None) -> Any:
    default = parameter.default
    description = _annotated_text(hint) or description
    if get_origin(hint) is Annotated:
        hint, *metadata = get_args(hint)
    else:
        metadata = []
    if default is None:
        hint = Optional[hint]  # noqa: UP045 (not every hint supports `|`)
    # Later entries win, so the author's own `Field` overrides the docstring.
    if description:
        metadata.insert(0, Field(description=description))
    if name != parameter.name:
        metadata.insert(0, Field(alias=parameter.name))
    if default is Parameter.empty:
        default = ...
    elif not isinstance(default, FieldInfo) and not _is_json(default):
        # pydantic would copy it, and a live object must reach the tool as itself.
        default = Field(default_factory=objects.Constant(default))
    if isinstance(default, FieldInfo):
        return Annotated[(hint, *metadata, default)], Field()
    return Annotated[(hint, *metadata)] if metadata else hint, default


def _annotated_text(hint: Any) -> str | None:
    """The bare string in `Annotated[int, "..."]`, which may be made optional."""
    if get_origin(hint) is Annotated:
        for each in hint.__metadata__:
            if introspect.has_base(type(each), "autogen", "Field"):  # AG2 has replaced the string
                return str(each.description)
        return next((each for each in hint.__metadata__ if isinstance(each, str)), None)
    members = [each for each in get_args(hint) if each is not type(None)]
    optional = get_origin(hint) in (Union, types.UnionType) and len(members) == 1
    return _annotated_text(members[0]) if optional else None


def _is_json(value: Any) -> bool:
    if any(isinstance(each, Iterator) for each in objects.leaves_of(value)):  # encoding uses it up
        return False
    try:
        return codec.encode(value) not in (b'"NaN"', b'"Infinity"', b'"-Infinity"')
    except codec.NotJsonError:
        return False


def model_of(name: str, fields: dict[str, Any], rest: Any) -> type[BaseModel]:
    """`rest` is the type of any further keyword, or None to refuse them."""
    config = ConfigDict(extra="forbid" if rest is None else "allow", protected_namespaces=())
    if rest in (None, Any):
        return create_model(f"{name}_args", __config__=config, **fields)
    # Only a base class can give the further keywords a type.
    namespace = {
        "model_config": config,
        "__module__": __name__,
        "__annotations__": {"__pydantic_extra__": dict[str, rest]},
    }
    base: Any = type("Arguments", (BaseModel,), namespace)
    return create_model(f"{name}_args", __base__=base, **fields)


def loose_model(name: str, schema: Mapping[str, Any]) -> type[BaseModel]:
    """A model with the schema's property names. Checking the values is the sidecar's work."""
    properties = schema.get("properties", {})
    fields = {}
    for key in properties:
        default = ... if key in schema.get("required", ()) else None
        fields[field_name(key, properties)] = Any, Field(default, alias=key)
    return model_of(name, fields, Any)
