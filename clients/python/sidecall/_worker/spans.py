"""Sending the worker's OpenTelemetry spans to the host. Imported only if the host wants them."""

from __future__ import annotations

# Imported before any provider is made. A provider registers a fork handler, which needs this
# module's handler to run first.
import concurrent.futures.thread  # noqa: F401
import logging
from typing import Any

from opentelemetry import context, trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider

from sidecall._wire import traceparent
from sidecall._worker import calls
from sidecall._worker.logs import as_json
from sidecall._worker.wire import Wire


class Spans(SpanProcessor):
    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        provider = trace.get_tracer_provider()
        if not isinstance(provider, TracerProvider):  # otherwise a tools file has set its own
            provider = _HostsProvider(resource=Resource.get_empty(), shutdown_on_exit=False)
            trace.set_tracer_provider(provider)
            logging.getLogger("opentelemetry.trace").addFilter(_is_not_about_overriding)
        TracerProvider.add_span_processor(provider, self)

    def enter(self, parent: str) -> Any:
        """Spans that start from now on are children of `parent`, until `leave` gets the result."""
        return context.attach(traceparent.as_context(parent))

    def leave(self, token: Any) -> None:
        context.detach(token)

    def on_end(self, span: ReadableSpan) -> None:
        self._wire.notify("telemetry/span", _to_wire(span))


class _HostsProvider(TracerProvider):
    """A provider whose spans only go to the host."""

    def add_span_processor(self, span_processor: SpanProcessor) -> None:
        """Ignores a module's exporter. The host has imported that module too, and exports there."""
        span_processor.shutdown()

    def _handle_fork(self) -> None:
        """Does nothing.

        The SDK would start threads to detect a resource, which the host supplies.
        """


def _is_not_about_overriding(record: logging.LogRecord) -> bool:
    return not str(record.msg).startswith("Overriding of current TracerProvider")


def _to_wire(span: ReadableSpan) -> dict[str, Any]:
    scope = span.instrumentation_scope
    events = [
        {"name": each.name, "unixNano": each.timestamp, "attributes": _attributes(each)}
        for each in span.events
    ]
    links = [
        {"traceparent": traceparent.of(each.context), "attributes": _attributes(each)}
        for each in span.links
    ]
    return {
        "name": span.name,
        "scope": scope.name if scope else "",
        "scopeVersion": scope.version if scope else None,
        "traceparent": traceparent.of(span.context),
        "parent": traceparent.of(span.parent) if span.parent else None,
        "kind": span.kind.name.lower(),
        "startUnixNano": span.start_time,
        "endUnixNano": span.end_time,
        "attributes": _attributes(span),
        "events": events,
        "links": links,
        "status": span.status.status_code.name.lower(),
        "statusMessage": span.status.description,
        "requestId": calls.current().get("requestId"),
    }


def _attributes(holder: Any) -> Any:
    return as_json(holder.attributes or {})
