"""The tools that a worker has: those of its file, and those that the host has shipped."""

from __future__ import annotations

import gc
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sidecall import _importing
from sidecall._tools.spec import ToolSpec

if TYPE_CHECKING:
    from sidecall._tools.service import Recipe

#: A tool may be part of a cycle, so after this many bytes are unloaded, cycles are collected.
_COLLECT_AFTER_BYTES = 1 << 20


class Toolbox:
    def __init__(self, declared: Sequence[ToolSpec]) -> None:
        self._declared = _by_name(declared)
        #: The tools and the size of each pickle, by its id. The sidecar unloads what is dropped.
        self._shipped: dict[str, tuple[dict[str, ToolSpec], int]] = {}
        self._unloaded_bytes = 0
        _import_what_runs(declared)

    def pickle_ids(self) -> list[str]:
        return list(self._shipped)

    def find(self, call: dict[str, Any]) -> ToolSpec:
        if "pickle" not in call:
            if call["tool"] not in self._declared:
                raise LookupError("its file has changed, and no longer defines it")
            return self._declared[call["tool"]]
        specs = self._shipped[call["pickle"]][0]
        # A lone tool may have been registered under another name than its own.
        return specs[call["tool"]] if len(specs) > 1 else next(iter(specs.values()))

    def recipe_of(self, service_id: str) -> Recipe | None:
        for specs in (self._declared, *(each for each, _ in self._shipped.values())):
            for spec in specs.values():
                if spec._service is not None and spec._service.id == service_id:
                    recipe: Recipe = spec._service
                    return recipe
        return None

    def load(self, pickle_id: str, text: str) -> Sequence[ToolSpec]:
        if pickle_id in self._shipped:
            return ()
        from sidecall._shipping.unpacking import unpack

        with _importing.active():
            specs = unpack(text)
        for spec in specs:
            _ = spec.schema  # builds its model now, and not in each worker's first call
        _import_what_runs(specs)
        self._shipped[pickle_id] = _by_name(specs), len(text)
        return specs

    def unload(self, pickle_id: str) -> None:
        self._unloaded_bytes += self._shipped.pop(pickle_id, ({}, 0))[1]
        if self._unloaded_bytes > _COLLECT_AFTER_BYTES:
            self._unloaded_bytes = 0
            gc.collect()


def _by_name(specs: Sequence[ToolSpec]) -> dict[str, ToolSpec]:
    return {spec.name: spec for spec in reversed(specs)}


def _import_what_runs(specs: Sequence[ToolSpec]) -> None:
    """Otherwise asyncio would be imported in the time of a call, by every worker."""
    if "sidecall._worker.tasks" not in sys.modules and any(spec.is_async for spec in specs):
        import sidecall._worker.tasks  # noqa: F401
