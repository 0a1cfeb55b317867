"""A call's span, and the workers' spans under it. Imported only once a provider has been set."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator
from typing import Any

from opentelemetry import trace

from sidecall._errors import SidecallError
from sidecall._version import VERSION
from sidecall._wire import traceparent

INVOCATION_ID = "sidecall.invocation_id"


@contextlib.contextmanager
def of_call(given: Any, tool: str, call_id: str | None) -> Iterator[Any]:
    """The span of a call: `given`, if a framework has made one, and otherwise a new one."""
    manager = contextlib.nullcontext(given) if given else _own_span(tool, call_id)
    with manager as span:
        try:
            yield span
        except SidecallError as error:
            if error.invocation_id:
                span.set_attribute(INVOCATION_ID, error.invocation_id)
            # Secrets are masked only in the error's text, so the exception itself is not recorded.
            span.set_attribute("error.type", type(error).__name__)
            span.set_status(trace.StatusCode.ERROR, str(error))
            raise


def _own_span(tool: str, call_id: str | None) -> contextlib.AbstractContextManager[Any]:
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool}
    if call_id is not None:
        attributes["gen_ai.tool.call.id"] = call_id
    tracer = trace.get_tracer_provider().get_tracer("sidecall", VERSION)
    return tracer.start_as_current_span(
        f"execute_tool {tool}".rstrip(),
        attributes=attributes,
        record_exception=False,
        set_status_on_exception=False,
    )


def traceparent_of(span: Any) -> str | None:
    ids = span.get_span_context()
    return traceparent.of(ids) if ids.is_valid else None


def emit(sent: dict[str, Any]) -> None:
    """Recreates a worker's span here, with its ids, for this process's sampler and exporters."""
    provider = trace.get_tracer_provider()
    tracer: Any = copy.copy(provider.get_tracer(sent["scope"], sent.get("scopeVersion")))
    tracer.id_generator = _GivenIds(traceparent.as_ids(sent["traceparent"]))
    links = [
        trace.Link(traceparent.as_ids(each["traceparent"]), each["attributes"])
        for each in sent["links"]
    ]
    span = tracer.start_span(
        sent["name"],
        context=traceparent.as_context(sent.get("parent")),
        kind=trace.SpanKind[sent["kind"].upper()],
        attributes=sent["attributes"],
        links=links,
        start_time=sent["startUnixNano"],
    )
    for event in sent["events"]:
        span.add_event(event["name"], event["attributes"], event["unixNano"])
    span.set_status(trace.StatusCode[sent["status"].upper()], sent.get("statusMessage"))
    span.end(sent["endUnixNano"])


class _GivenIds:
    """An id generator that gives a span the ids that it had in the worker."""

    def __init__(self, ids: trace.SpanContext) -> None:
        self._ids = ids

    def generate_span_id(self) -> int:
        return self._ids.span_id

    def generate_trace_id(self) -> int:
        return self._ids.trace_id

    def is_trace_id_random(self) -> bool:
        return False
