"""The places of secrets in a JSON Schema, and the defaults that must stay out of it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from sidecall._tools import core_schemas, objects, places
from sidecall._tools.core_schemas import CoreSchema
from sidecall._tools.loosening import SECRET, Schema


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
    return list(_secrets(default, schema["schema"], definitions))


def _secrets(default: Any, schema: CoreSchema, definitions: Mapping[str, Any]) -> Iterator[Any]:
    # Pydantic does not convert a default, so `key: SecretStr = "sk-1"` holds a bare string.
    is_bare = objects.fields_of(default) is None and holds_secret(schema, definitions)
    leaves = list(objects.leaves_of(default))
    if wrapped := [each for each in leaves if objects.is_secret(each)]:
        for each in wrapped:
            yield from _values(each.get_secret_value())
    elif is_bare:
        yield from _values(default)


def _values(secret: Any) -> Iterator[Any]:
    """As the sidecar takes them. Keys are not among them, as they are the words of any text."""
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
            yield leaf.decode() if leaf.isascii() else repr(leaf)[2:-1]
            with contextlib.suppress(UnicodeError):
                yield leaf.decode()
        elif isinstance(leaf, str):
            yield str.__str__(leaf)
        elif isinstance(leaf, int | float | Decimal) and not isinstance(leaf, bool):
            yield str(leaf)
