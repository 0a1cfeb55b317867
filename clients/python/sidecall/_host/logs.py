"""Giving the workers' log records to this process's `logging`."""

from __future__ import annotations

import logging
from typing import Any

#: Our key in the root logger's cache. It is there for as long as `_levels` is up to date.
_IS_CURRENT: Any = object()
_levels: dict[str, int] = {}
#: If false, no record is asked for, and the sidecar writes the workers' warnings to stderr.
are_wanted = True


def wanted_levels() -> dict[str, int]:
    """The level of each logger that has one. It returns the same object until a level changes."""
    global _levels
    # `logging` empties this cache whenever a level is set, and has no other way to say so.
    cache = logging.root._cache  # type: ignore[attr-defined]
    if _IS_CURRENT not in cache:
        cache[_IS_CURRENT] = True
        lowest = logging.root.manager.disable + 1
        levels = {"": max(logging.root.level, lowest)}
        for name, logger in logging.root.manager.loggerDict.copy().items():
            if isinstance(logger, logging.Logger) and logger.level:
                levels[name] = max(logger.level, lowest)
        if levels != _levels:
            _levels = levels
    return _levels


def emit(sent: dict[str, Any]) -> None:
    """Logs a worker's record here. One that the worker has printed is not printed a second time."""
    logger = logging.getLogger(sent["logger"])
    level = sent["level"]
    if not logger.isEnabledFor(level) or (sent.get("shown") and not logger.hasHandlers()):
        return
    record = logger.makeRecord(logger.name, level, "", 0, sent["message"], (), None)
    vars(record).update(sent.get("fields", {}))
    record.exc_text = sent.get("traceback")
    for name, key in (("tool", "tool"), ("call_id", "callId"), ("invocation_id", "invocationId")):
        vars(record).setdefault(name, sent.get(key))
    logger.handle(record)
