"""A span's ids as W3C `traceparent` text. Imported only where OpenTelemetry is in use."""

from __future__ import annotations

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

_PROPAGATOR = TraceContextTextMapPropagator()


def of(ids: trace.SpanContext) -> str:
    return f"00-{ids.trace_id:032x}-{ids.span_id:016x}-{ids.trace_flags:02x}"


def as_context(text: str | None) -> Context:
    """A context whose current span is the one that `text` names. It is empty for invalid text."""
    return _PROPAGATOR.extract({"traceparent": text or ""}, Context())


def as_ids(text: str) -> trace.SpanContext:
    return trace.get_current_span(as_context(text)).get_span_context()
