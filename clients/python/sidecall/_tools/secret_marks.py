"""The places of secrets in a JSON Schema, and the defaults that must stay out of it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from sidecall._tools import core_schemas, objects, places
from sidecall._tools.core_schemas import CoreSchema
from sidecall._tools.loosening import SECRET, Schema

if TYPE_CHECKING:
    from sidecall._tools.shapes import Shape


def is_marked(path: places.Path, root: Schema) -> bool:
    """Whether the sidecar masks the value there, or one that holds it."""
    schemas = places.possible([root], root)
    for step in path:
        schemas = places.below(schemas, step, root)
        if any(schema.get(SECRET) for schema in schemas):
            return True
    return False


def arguments_marked(root: Schema) -> tuple[str, ...]:
    """The arguments that are secret as a whole."""
    return tuple(key for key in root.get("properties", ()) if is_marked((key,), root))


def holds_secret(schema: CoreSchema, definitions: Mapping[str, Any]) -> bool:
    return any(map(core_schemas.is_secret, core_schemas.descendants(schema, definitions)))


def in_default(schema: CoreSchema, definitions: Mapping[str, Any]) -> list[Any]:
    """The secret values in the default of a core schema of the type `default`."""
    factory = schema.get("default_factory")
    default = factory.value if isinstance(factory, objects.Constant) else schema.get("default")
    is_secret_field = holds_secret(schema, definitions)
    if factory and is_secret_field and not schema.get("default_factory_takes_data"):
        with contextlib.suppress(Exception):  # a call that needs the default will say why
            default = factory()
    if not is_secret_field and not any(map(objects.is_secret, objects.leaves_of(default))):
        return []
    from sidecall._tools.shapes import Shape  # imported late, as most programs never need it

    return list(_secrets(default, Shape([schema], definitions, {}), set()))


def _secrets(value: Any, shape: Shape, seen: set[int]) -> Iterator[Any]:
    # Pydantic does not convert a default, so `key: SecretStr = "sk-1"` holds a bare string.
    if objects.is_secret(value) or any(map(core_schemas.is_secret, shape.options)):
        yield from _values(value)
    elif id(value) not in seen:
        for part, inner in _parts(value, shape):
            yield from _secrets(part, inner, seen | {id(value)})


def _parts(value: Any, shape: Shape) -> list[tuple[Any, Shape]]:
    if isinstance(value, objects.COLLECTIONS):
        return [(each, shape.item(index)) for index, each in enumerate(value)]
    if isinstance(value, objects.MAPPINGS):
        if (record := shape.typed_dict_of(value, None)) is None:
            return [(each, shape.values) for each in value.values()]
    elif objects.fields_of(value) is not None:
        record = shape.record_of(value)
        value = objects.keywords_of(value)
    else:
        return []
    return [(each, record.field(name).shape) for name, each in value.items()]


def _values(secret: Any) -> Iterator[Any]:
    """The secret's values as the sidecar masks them. Keys are left out, being ordinary words."""
    if isinstance(secret, dict):
        secret = list(secret.values())
    if isinstance(secret, list | tuple):
        for each in secret:
            yield from _values(each)
        return
    for leaf in objects.leaves_of(secret):
        if objects.is_secret(leaf):
            yield from _values(leaf.get_secret_value())
        elif isinstance(leaf, bytes):
            yield _text_of(leaf)
        elif isinstance(leaf, str):
            yield str.__str__(leaf)
        elif isinstance(leaf, int | float | Decimal) and not isinstance(leaf, bool):
            yield str(leaf)


def _text_of(secret: bytes) -> str:
    try:
        return secret.decode()
    except UnicodeError:
        return repr(secret)[2:-1]
