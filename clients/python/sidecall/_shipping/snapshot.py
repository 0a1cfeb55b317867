"""The values in the user's modules, as the host has them when it registers a tool."""

from __future__ import annotations

import itertools
import os
import sys
from collections.abc import Collection
from types import ModuleType
from typing import NamedTuple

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
#: A shorter value of a variable is taken for no key, as it could be anywhere by chance.
_SHORTEST_KEY = 8


class ModuleValues(NamedTuple):
    #: Of two snapshots, the one with the higher number is the later.
    serial: int
    #: Changes when the host imports the module again.
    import_serial: int
    file_stamp: tuple[int, int] | None
    values: dict[str, Description]


def take(reach: Reach, withheld: Collection[str]) -> dict[str, ModuleValues]:
    """The values whose names some function mentions, and plain ones with no `withheld` text."""
    snapshot = {}
    for name in reach.modules:
        namespace = modules.namespace_of(sys.modules.get(name))
        if (spec := namespace.get("__spec__")) is None:
            continue
        values = {}
        for key, value in variables_in(namespace).items():
            try:
                description = describe(value) if key in reach.words else as_plain(value)
            except Exception:  # a thread has changed it meanwhile, or it will not be looked at
                description = Opaque("unknown", b"", {})
            if description is not None and (
                key in reach.words or not _holds(description, withheld)
            ):
                values[key] = description
        for key, value in namespace.copy().items():
            is_alias = modules.is_a(value, ModuleType) and modules.home_of(value) != f"{name}.{key}"
            if is_alias and key in reach.words:  # as after `settings.backend = fake_backend`
                values[key] = as_opaque(value)
        serial = next(_serials)
        import_serial = vars(spec).setdefault("_sidecall_serial", serial)  # a reload has a new spec
        stamp = modules.file_stamp(spec.origin)
        snapshot[name] = ModuleValues(serial, import_serial, stamp, values)
    return snapshot


def for_sandbox(
    snapshot: dict[str, ModuleValues],
    reach: Reach,
    given: Collection[str],
    withheld: Collection[str],
) -> dict[str, ModuleValues]:
    """Without what no function mentions, and what holds a variable that is not among `given`.

    A key that the host has read into a setting must not reach a sandbox by this way.
    """
    keys = [
        value
        for name, value in os.environ.items()
        if name not in given and len(value) >= _SHORTEST_KEY and not value.startswith("/")
    ]

    def cleaned(value: Description) -> Description:
        if isinstance(value, Fields):
            return value._replace(fields={name: cleaned(it) for name, it in value.fields.items()})
        if _holds(value, keys) or _holds(value, withheld):
            return Opaque("withheld", b"", {})  # the worker then warns that it was not carried
        return value

    narrowed = {}
    for name, module in snapshot.items():
        mentioned = {key: cleaned(it) for key, it in module.values.items() if key in reach.words}
        narrowed[name] = module._replace(values=mentioned)
    return narrowed


def _holds(value: Description, texts: Collection[str]) -> bool:
    encoded = (text.encode(errors="surrogatepass") for text in texts)
    return isinstance(value, Plain) and any(text in value.pickled for text in encoded)
