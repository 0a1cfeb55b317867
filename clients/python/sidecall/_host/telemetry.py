"""Asking for the workers' log records and spans, and passing them on in the order they came."""

from __future__ import annotations

import contextlib
import contextvars
import logging
import os
import sys
import threading
from collections import deque
from typing import Any

from sidecall._host import logs
from sidecall._host.threads import in_thread
from sidecall._wire import codec
from sidecall._wire.transport import Connection

log = logging.getLogger("sidecall")

#: The most records and spans that wait for the handlers. Further ones are dropped and counted.
_MOST_WAITING = 100_000
_MOST_WARNINGS_REMEMBERED = 1000
_PROVIDER_IS_NAMED = "OTEL_PYTHON_TRACER_PROVIDER" in os.environ


def has_tracer_provider() -> bool:
    """Whether the program has set an OpenTelemetry provider. This never imports OpenTelemetry."""
    trace = sys.modules.get("opentelemetry.trace")
    if trace is None:
        return False
    names = vars(trace)
    get_provider = names.get("get_tracer_provider")
    if get_provider is None:  # another thread is still importing the module
        return False
    # While no provider is set, `get_tracer_provider` searches the environment, at a twentieth of a
    # call's cost. So its global is read instead, unless the function has been patched.
    is_unset = names.get("_TRACER_PROVIDER", ...) is None and not _PROVIDER_IS_NAMED
    if is_unset and getattr(get_provider, "__globals__", None) is names:
        return False
    placeholders = names["ProxyTracerProvider"], names["NoOpTracerProvider"]
    return not isinstance(get_provider(), placeholders)


class Telemetry:
    """Queues records and spans, as the thread that reads the pipe must not run users' handlers.

    Another thread emits them, or else the caller does before its call returns.
    """

    def __init__(self) -> None:
        self._levels: dict[str, int] | None = None
        self.wants_spans = False
        self._waiting: deque[tuple[str, dict[str, Any], contextvars.Context]] = deque()
        self._emitting = threading.RLock()
        self._has_thread = False
        self._dropped = 0
        self._warnings: set[str] = set()

    def subscribe(self, connection: Connection) -> None:
        """Tells the sidecar what is wanted, if a level or the provider has changed."""
        levels = logs.wanted_levels()
        wants_spans = has_tracer_provider()
        if levels is not self._levels or wants_spans != self.wants_spans:
            self._levels = levels
            self.wants_spans = wants_spans
            wanted = {"logLevels": levels if logs.are_wanted else None, "spans": wants_spans}
            connection.send(codec.notification_frame("telemetry/subscribe", wanted))

    def receive(self, method: str, params: dict[str, Any], variables: contextvars.Context) -> None:
        """`variables` are the caller's context variables, which the user's log filters may read."""
        if len(self._waiting) >= _MOST_WAITING:
            self._dropped += 1
            return
        self._waiting.append((method, params, variables))
        if not self._has_thread:
            self._has_thread = True
            with contextlib.suppress(RuntimeError):  # without a thread, the next `flush` emits it
                in_thread(self._emit_on_thread)

    def flush(self) -> None:
        """Returns once the handlers have had everything that has been received."""
        if not self._waiting:
            return
        with self._emitting:
            self._has_thread = False
            while self._waiting:
                method, params, variables = self._waiting[0]
                # The item stays queued while it is emitted, so that a `flush` on another thread
                # waits for it. Its method is blanked, so that a handler which makes a call does not
                # emit it again.
                self._waiting[0] = "", params, variables
                try:
                    variables.copy().run(self._emit, method, params)
                except Exception:
                    log.exception("A worker's log record or span could not be passed on.")
                finally:
                    if self._waiting and self._waiting[0][1] is params:
                        self._waiting.popleft()
            if dropped := self._dropped:
                self._dropped -= dropped
                log.warning("%d log records and spans came too quickly, and were lost.", dropped)

    def warn_once(self, text: str) -> None:
        if self._is_new(text):
            log.warning("%s", text)

    def _emit_on_thread(self) -> None:
        self._has_thread = False
        self.flush()

    def _emit(self, method: str, params: dict[str, Any]) -> None:
        if method == "telemetry/span":
            from sidecall._host import spans

            spans.emit(params)
        elif method == "telemetry/log":
            # Every worker finds the same differences from the host, so those are logged once.
            is_said_once = params.get("fields", {}).get("once") and params["logger"] == "sidecall"
            if not is_said_once or self._is_new(params["message"]):
                logs.emit(params)

    def _is_new(self, warning: str) -> bool:
        if warning in self._warnings:
            return False
        if len(self._warnings) >= _MOST_WARNINGS_REMEMBERED:
            self._warnings.clear()
        self._warnings.add(warning)
        return True
