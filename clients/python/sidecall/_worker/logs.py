"""Sending the worker's log records to the host."""

from __future__ import annotations

import contextlib
import json
import logging
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from sidecall._worker import calls
from sidecall._worker.wire import Wire

#: The attributes of a record that are not sent as `fields`. They are sent in another form, or the
#: host makes its own.
_NOT_FIELDS = frozenset(
    {"name", "msg", "args", "levelname", "levelno", "exc_info", "exc_text", "message", "asctime"}
    | {"relativeCreated"}
)
_MOST_DEPTH = 8
_call_own_handlers = logging.Logger.callHandlers


class Logs:
    """Forwards every record by patching `Logger.callHandlers`.

    A handler would not do: with one installed, a tool's `basicConfig` does nothing, and its
    `dictConfig` removes the handler.
    """

    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        self._levels: Mapping[str, int] = {}
        self._ids_before_loading: set[int] | None = None
        logging.Logger.callHandlers = lambda logger, record: self._handle(logger, record)  # type: ignore[method-assign,assignment]

    def subscribe_early(self) -> None:
        """Applies the host's levels if they have arrived, so that records from loading are sent."""
        if self._wire.has_input():
            self._wire.receive()
        for frame in filter(None, self._wire.inbox):
            if b'"telemetry/subscribe"' in frame:
                self.subscribe(json.loads(frame)["params"])

    def subscribe(self, wanted: Mapping[str, Any]) -> None:
        self._levels = wanted.get("logLevels") or {}
        self.lower_levels()

    def lower_levels(self) -> None:
        """Lowers loggers to the host's levels.

        None is raised, as a tool's handler may want more.
        """
        for name, level in sorted(self._levels.items()):
            if level < (logger := logging.getLogger(name)).getEffectiveLevel():
                logger.setLevel(max(level, 1))

    @contextlib.contextmanager
    def muting_what_is_added(self) -> Iterator[None]:
        """Mutes the handlers and filters that the host's modules add as they are imported here.

        The host has the same ones, and applies them to the forwarded records.
        """
        self._ids_before_loading = {id(each) for _, each in _handlers_and_filters()}
        try:
            yield
        finally:
            self._mute_added()
            self._ids_before_loading = None
            self.lower_levels()

    def _mute_added(self) -> None:
        if (earlier_ids := self._ids_before_loading) is None:
            return
        for logger, each in _handlers_and_filters():
            if id(each) in earlier_ids:
                continue
            if isinstance(each, logging.Handler):
                each.addFilter(_mute)
            else:
                logger.removeFilter(each)

    def _handle(self, logger: logging.Logger, record: logging.LogRecord) -> None:
        self._mute_added()
        is_shown = _has_handler(logger)
        if is_shown or not self._wire.is_ours:
            _call_own_handlers(logger, record)
        if record.levelno >= self._level_of(logger.name):
            self._wire.notify("telemetry/log", _to_wire(record) | {"shown": is_shown})

    def _level_of(self, name: str) -> int:
        while name and name not in self._levels:
            name = name.rpartition(".")[0]
        return self._levels.get(name, logging.WARNING)


def _mute(record: logging.LogRecord) -> bool:
    return False


def _handlers_and_filters() -> list[tuple[logging.Logger, Any]]:
    known = [logging.root, *logging.root.manager.loggerDict.values()]
    loggers = [each for each in known if isinstance(each, logging.Logger)]
    return [(logger, each) for logger in loggers for each in [*logger.handlers, *logger.filters]]


def _has_handler(logger: logging.Logger | None) -> bool:
    """Whether a handler here takes the logger's records. A library's `NullHandler` counts."""
    while logger is not None:
        if any(_mute not in handler.filters for handler in logger.handlers):
            return True
        logger = logger.parent if logger.propagate else None
    return False


def _to_wire(record: logging.LogRecord) -> dict[str, Any]:
    try:
        message = record.getMessage()
    except Exception as error:  # `logging` never raises at its caller
        message = f"{_text(record.msg)} (cannot be formatted: {type(error).__name__}: {error})"
    traceback = record.exc_text
    if record.exc_info and not traceback:
        traceback = logging.Formatter().formatException(record.exc_info)
    fields = {key: value for key, value in vars(record).items() if key not in _NOT_FIELDS}
    call = calls.current()
    return {
        "logger": record.name,
        "level": record.levelno,
        "message": message,
        "traceback": traceback,
        "fields": as_json(fields),
        **{key: call.get(key) for key in ("tool", "callId", "invocationId", "requestId")},
    }


def as_json(value: Any, depth: int = 0) -> Any:
    """The value as JSON data, in which anything that JSON cannot hold becomes its text."""
    if value is None or isinstance(value, str | bool):
        return value
    if isinstance(value, int | float) and abs(value) <= sys.float_info.max:  # false for NaN too
        return value
    if depth < _MOST_DEPTH and isinstance(value, Mapping):
        return {_text(key): as_json(each, depth + 1) for key, each in value.items()}
    if depth < _MOST_DEPTH and isinstance(value, list | tuple):
        return [as_json(each, depth + 1) for each in value]
    return _text(value)


def _text(value: object) -> str:
    try:
        return str(value)
    except Exception:
        return f"<{type(value).__name__}>"
