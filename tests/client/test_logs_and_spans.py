"""A worker's log records and spans reach the host."""

import contextvars
import itertools
import logging
import threading

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from client_support import run_script
from sidecall import ToolCrashedError, ToolFailedError, Workers, service, tool

TOOLS = """
    import asyncio, logging, os, sys, threading
    from pydantic import SecretStr
    log = logging.getLogger("shop.orders")

    def fail(key: SecretStr):
        try:
            raise KeyError(key.get_secret_value())
        except KeyError:
            log.exception("No %s", key.get_secret_value(), extra={"order": {"key": "hunter22", "nan": float("nan")}})
    def chatter(count: int = 1):
        for number in range(count):
            log.debug("%d", number)
        return "opentelemetry" in sys.modules
    def in_thread():
        thread = threading.Thread(target=log.warning, args=["lone \\udc80 %d", "x"])
        thread.start(), thread.join()
    def last_words():
        log.error("going down")
        os._exit(1)
    async def meet(name: str):
        await asyncio.sleep(0)
        log.warning(name)
    def query(key: SecretStr):
        from opentelemetry import trace
        tracer = trace.get_tracer("orm", "2.0")
        with tracer.start_as_current_span("outer", kind=trace.SpanKind.CLIENT) as outer:
            links = [trace.Link(outer.get_span_context())]
            attributes = {"sql": f"key = {key.get_secret_value()}", "rows": [1, 2]}
            with tracer.start_as_current_span("inner", attributes=attributes, links=links):
                raise ValueError(key.get_secret_value())
    async def query_async(key: SecretStr):
        await asyncio.sleep(0)
        query(key)
    class Desk:
        def __enter__(self): log.warning("opened")
        def __exit__(self, *_): log.warning("closed")
        def ask(self): ...
"""  # noqa: E501


@pytest.fixture
def tools(module):
    return module("tools", TOOLS)


@pytest.fixture
def spans(monkeypatch):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    return exporter


def test_a_record_has_its_logger_level_traceback_and_call_and_no_secret(serve, tools, caplog):
    executor = serve(modules=[tools])
    executor.call("fail", {"key": "hunter22"}, call_id="c1")
    [record], [entry] = caplog.records, executor.ledger()
    assert (record.name, record.levelname, record.message) == (
        "shop.orders",
        "ERROR",
        "No [secret]",
    )
    assert (record.filename, record.funcName, record.tool) == ("tools.py", "fail", "fail")
    assert (record.call_id, record.invocation_id) == ("c1", entry["invocationId"])
    assert record.order == {"key": "[secret]", "nan": "nan"}
    assert "Traceback" in caplog.text and "KeyError: '[secret]'" in caplog.text


def test_the_hosts_levels_decide_from_the_next_call_on(serve, tools, caplog):
    executor = serve(tools.chatter, isolate=True)
    assert executor.call("chatter") is False  # with no provider, OpenTelemetry is not imported
    with caplog.at_level(logging.DEBUG, "shop"):
        executor.call("chatter", {"count": 2000})
        assert caplog.messages == list(map(str, range(2000)))
    executor.call("chatter")
    assert len(caplog.messages) == 2000


def test_records_come_from_threads_from_before_a_crash_and_from_a_services_end(
    serve, tools, caplog
):
    executor = serve(tools.in_thread, tools.last_words, service(tools.Desk), isolate=True)
    executor.call("in_thread", call_id="c1")
    with pytest.raises(ToolCrashedError):
        executor.call("last_words", call_id="c2")
    executor.close()
    seen = [(each.message.split()[0], each.call_id) for each in caplog.records]
    assert seen == [("opened", None), ("lone", "c1"), ("going", "c2"), ("closed", None)]


def test_calls_that_share_a_worker_keep_their_ids_and_their_callers_variables(serve, tools, caplog):
    user = contextvars.ContextVar("user")
    caplog.handler.addFilter(add_user := lambda record: vars(record).setdefault("user", user.get()))
    executor = serve(tool(tools.meet, workers=Workers(1, calls_per_worker=4)))

    def call(name):
        user.set(name)
        executor.call("meet", {"name": name}, call_id=name)

    threads = [threading.Thread(target=call, args=[name]) for name in "abcd"]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    caplog.handler.removeFilter(add_user)
    assert sorted(r.message + r.call_id + r.user for r in caplog.records) == [n * 3 for n in "abcd"]


@pytest.mark.parametrize("how", ["[app.note], isolate=True", "modules=['app.py']"])
def test_a_module_that_sets_up_logging_has_each_record_written_once(write, tmp_path, binary, how):
    code = """
        import logging
        logging.basicConfig(filename="app.log", level=logging.INFO, format="%(message)s")
        logging.root.addFilter(lambda record: setattr(record, "msg", record.msg + "!") or True)
        def note(): logging.info("noted")
    """
    write("app.py", code)
    imports = "import app" if "isolate" in how else ""
    run_script(tmp_path, f"import sidecall\n{imports}\nsidecall.Executor({how}).call('note')")
    assert (tmp_path / "app.log").read_text() == "noted!\n"


@pytest.mark.parametrize("name", ["query", "query_async"])
@pytest.mark.parametrize("isolate", [True, False])
def test_spans_stand_under_the_calls_span(serve, tools, spans, name, isolate):
    executor = serve(getattr(tools, name), isolate=isolate)
    with (
        trace.get_tracer("app").start_as_current_span("request"),
        pytest.raises(ToolFailedError) as failed,
    ):
        executor.call(name, {"key": "hunter22"})
    inner, outer, call, request = finished = spans.get_finished_spans()
    assert [each.name for each in finished] == ["inner", "outer", f"execute_tool {name}", "request"]
    for child, parent in itertools.pairwise(finished):
        assert (child.parent.span_id, child.context.trace_id) == (
            parent.context.span_id,
            request.context.trace_id,
        )
        assert parent.start_time <= child.start_time <= child.end_time <= parent.end_time
    assert call.attributes["sidecall.invocation_id"] == failed.value.invocation_id
    assert not call.status.is_ok and not inner.status.is_ok
    assert (outer.kind, outer.instrumentation_scope.version) == (trace.SpanKind.CLIENT, "2.0")
    assert (inner.attributes["rows"], inner.events[0].name) == ((1, 2), "exception")
    assert inner.links[0].context.span_id == outer.context.span_id
    assert ("hunter22" in "".join(each.to_json() for each in finished)) is not isolate


def test_a_module_that_sets_up_tracing_has_each_span_exported_once(write, tmp_path, binary):
    code = """
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider, export
        trace.set_tracer_provider(TracerProvider())
        exporter = export.ConsoleSpanExporter(out=open("spans", "a"), formatter=lambda s: s.name)
        trace.get_tracer_provider().add_span_processor(export.SimpleSpanProcessor(exporter))
        def work(): trace.get_tracer("app").start_span("step, ").end()
    """
    write("app.py", code)
    run_script(tmp_path, "import app, sidecall; sidecall.Executor(isolate=True).call(app.work)")
    assert (tmp_path / "spans").read_text() == "step, execute_tool work"
