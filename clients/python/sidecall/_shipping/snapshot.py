"""The values in the user's modules, as the host has them when it registers a tool."""

from __future__ import annotations

import itertools
import sys
from types import ModuleType
from typing import NamedTuple

from sidecall._shipping import modules
from sidecall._shipping.reach import Reach
from sidecall._shipping.values import (
    Description,
    Opaque,
    as_opaque,
    as_plain,
    describe,
    variables_in,
)

_serials = itertools.count(1)


class ModuleValues(NamedTuple):
    #: Of two snapshots, the one with the higher number is the later.
    serial: int
    #: Changes when the host imports the module again.
    import_serial: int
    file_stamp: tuple[int, int] | None
    values: dict[str, Description]


def take(reach: Reach, *, only_mentioned: bool) -> dict[str, ModuleValues]:
    """Every value whose name some function mentions is in it.

    So is every other plain one, unless `only_mentioned`: a key that the host has read into a
    setting must not reach a sandbox that has no use for it.
    """
    snapshot = {}
    for name in reach.modules:
        namespace = modules.namespace_of(sys.modules.get(name))
        if (spec := namespace.get("__spec__")) is None:
            continue
        values = {}
        for key, value in variables_in(namespace).items():
            if only_mentioned and key not in reach.words:
                continue
            try:
                description = describe(value) if key in reach.words else as_plain(value)
            except Exception:  # a thread has changed it meanwhile, or it will not be looked at
                description = Opaque("unknown", b"", {})
            if description is not None:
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
