"""The values in the user's modules, as the host has them when it registers a tool."""

from __future__ import annotations

import itertools
import os
import sys
from collections.abc import Collection
from types import ModuleType
from typing import Any, NamedTuple

from sidecall._shipping import modules
from sidecall._shipping.reach import Reach
from sidecall._shipping.values import (
    Description,
    Fields,
    Opaque,
    Plain,
    as_opaque,
    as_plain,
    describe,
    variables_in,
)

_serials = itertools.count(1)
#: A shorter environment value is not taken for a credential, as it could occur anywhere by chance.
_SHORTEST_CREDENTIAL = 8


class ModuleValues(NamedTuple):
    #: Of two snapshots, the one with the higher number is the later.
    serial: int
    #: Changes when the host imports the module again.
    import_serial: int
    file_stamp: tuple[int, int] | None
    values: dict[str, Description]


def take(reach: Reach, withheld: Collection[str]) -> dict[str, ModuleValues]:
    """The values of each reachable module, by the module's name."""
    snapshot = {}
    for name in reach.modules:
        namespace = modules.namespace_of(sys.modules.get(name))
        if (spec := namespace.get("__spec__")) is None:
            continue
        values = _values_in(name, namespace, reach.words, withheld)
        serial = next(_serials)
        import_serial = vars(spec).setdefault("_sidecall_serial", serial)  # a reload has a new spec
        stamp = modules.file_stamp(spec.origin)
        snapshot[name] = ModuleValues(serial, import_serial, stamp, values)
    return snapshot


def _values_in(
    module: str, namespace: dict[str, Any], mentioned: Collection[str], withheld: Collection[str]
) -> dict[str, Description]:
    """Every variable that a function mentions, and other plain ones with no `withheld` text."""
    values = {}
    for key, value in variables_in(namespace).items():
        try:
            description = describe(value) if key in mentioned else as_plain(value)
        except Exception:  # a thread has changed the value meanwhile, or it refuses inspection
            description = Opaque("unknown", b"", {})
        if description is None:
            continue
        if key in mentioned or not _contains_any(description, withheld):
            values[key] = description
    for key, value in namespace.copy().items():
        is_alias = modules.is_a(value, ModuleType) and modules.home_of(value) != f"{module}.{key}"
        if is_alias and key in mentioned:  # as after `settings.backend = fake_backend`
            values[key] = as_opaque(value)
    return values


def for_sandbox(
    snapshot: dict[str, ModuleValues],
    reach: Reach,
    given: Collection[str],
    withheld: Collection[str],
) -> dict[str, ModuleValues]:
    """The snapshot with only the variables that some function mentions, and without credentials.

    A host may have read a credential from its environment into a setting. So a value is withheld if
    it contains that of an environment variable which the sandbox is not `given`.
    """
    credentials = [
        value
        for name, value in os.environ.items()
        if name not in given and len(value) >= _SHORTEST_CREDENTIAL and not value.startswith("/")
    ]

    def without_credentials(value: Description) -> Description:
        if isinstance(value, Fields):
            return value._replace(
                fields={name: without_credentials(it) for name, it in value.fields.items()}
            )
        if _contains_any(value, credentials) or _contains_any(value, withheld):
            return Opaque("withheld", b"", {})  # the worker then warns that it was not carried
        return value

    narrowed = {}
    for name, module in snapshot.items():
        mentioned = {
            key: without_credentials(it) for key, it in module.values.items() if key in reach.words
        }
        narrowed[name] = module._replace(values=mentioned)
    return narrowed


def _contains_any(value: Description, texts: Collection[str]) -> bool:
    encoded = (text.encode(errors="surrogatepass") for text in texts)
    return isinstance(value, Plain) and any(text in value.pickled for text in encoded)
