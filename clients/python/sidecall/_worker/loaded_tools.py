"""The tools that a worker has: those of its file, and those that the host has shipped."""

from __future__ import annotations

import gc
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from sidecall import _importing
from sidecall._tools.spec import ToolSpec

if TYPE_CHECKING:
    from sidecall._tools.service import ServiceSpec

#: A tool may be part of a cycle, so after this many bytes are unloaded, cycles are collected.
_COLLECT_AFTER_BYTES = 1 << 20


class _LoadedPickle(NamedTuple):
    specs: dict[str, ToolSpec]
    size: int


class LoadedTools:
    def __init__(self, declared: Sequence[ToolSpec]) -> None:
        self._declared = _by_name(declared)
        #: By the pickle's id. The sidecar unloads a pickle when its last tool is unregistered.
        self._shipped: dict[str, _LoadedPickle] = {}
        self._unloaded_bytes = 0
        _preload_asyncio(declared)

    def pickle_ids(self) -> list[str]:
        return list(self._shipped)

    def find(self, call: dict[str, Any]) -> ToolSpec:
        if "pickle" not in call:
            if call["tool"] not in self._declared:
                raise LookupError("its file has changed, and no longer defines it")
            return self._declared[call["tool"]]
        specs = self._shipped[call["pickle"]].specs
        # A lone tool may have been registered under another name than its own.
        return specs[call["tool"]] if len(specs) > 1 else next(iter(specs.values()))

    def service_with_id(self, service_id: str) -> ServiceSpec | None:
        for specs in (self._declared, *(each.specs for each in self._shipped.values())):
            for spec in specs.values():
                if spec._service is not None and spec._service.id == service_id:
                    service_spec: ServiceSpec = spec._service
                    return service_spec
        return None

    def load(self, pickle_id: str, text: str) -> Sequence[ToolSpec]:
        if pickle_id in self._shipped:
            return ()
        from sidecall._shipping.unpacking import unpack

        with _importing.active():
            specs = unpack(text)
        for spec in specs:
            _ = spec.schema  # builds its model now, and not in each worker's first call
        _preload_asyncio(specs)
        self._shipped[pickle_id] = _LoadedPickle(_by_name(specs), len(text))
        return specs

    def unload(self, pickle_id: str) -> None:
        if pickle_id in self._shipped:
            self._unloaded_bytes += self._shipped.pop(pickle_id).size
        if self._unloaded_bytes > _COLLECT_AFTER_BYTES:
            self._unloaded_bytes = 0
            gc.collect()


def _by_name(specs: Sequence[ToolSpec]) -> dict[str, ToolSpec]:
    return {spec.name: spec for spec in reversed(specs)}


def _preload_asyncio(specs: Sequence[ToolSpec]) -> None:
    """Imports asyncio for async tools now. Otherwise each fork would, during its first call."""
    if "sidecall._worker.tasks" not in sys.modules and any(spec.is_async for spec in specs):
        import sidecall._worker.tasks  # noqa: F401
