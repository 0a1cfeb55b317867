"""An AutoGen 0.7 team at a support desk. Every tool is isolated, and only the model is scripted."""

from __future__ import annotations

import asyncio
import functools
import logging
import sys
from pathlib import Path

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.messages import ToolCallExecutionEvent, ToolCallRequestEvent
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_core import EVENT_LOGGER_NAME, FunctionCall
from autogen_core.models import CreateResult, ModelFamily, ModelInfo, RequestUsage
from autogen_ext.models.replay import ReplayChatCompletionClient
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import reports
import shop_systems
from desk import Desk
from sidecall import Executor, service
from sidecall.integrations.autogen import SidecallWorkbench

RULES = Path(__file__).with_name("sidecall.toml")
TASK = "Order A7 never came: find it, and refund it. Check on B2 too, then total the refunds."
CLERKS_CALLS = [
    ("find_order", '{"order": "A7"}'),
    ("track_parcel", '{"parcel": "P-100"}'),
    ("track_parcel", '{"parcel": "P-200"}'),
    ("print_return_label", '{"order": "A7"}'),
    ("refund", '{"order": "A7"}'),
]
ANALYSTS_CALLS = [("refunds_by_item", "{}")]


def desk_of(database_url: str, carrier_url: str) -> object:
    return service(functools.partial(Desk, database_url, carrier_url), timeout=2)


async def run_team(tools: Executor, desk: object) -> list[str]:
    """Gives what the agents read of each call."""
    clerk = AssistantAgent(
        "clerk",
        scripted_model(CLERKS_CALLS),
        workbench=SidecallWorkbench(tools, tools=[desk]),
        max_tool_iterations=len(CLERKS_CALLS),
    )
    analyst = AssistantAgent(
        "analyst",
        scripted_model(ANALYSTS_CALLS),
        workbench=SidecallWorkbench(tools, tools=["refunds_by_item"]),
    )
    results = []
    async for event in RoundRobinGroupChat([clerk, analyst], max_turns=2).run_stream(task=TASK):
        if isinstance(event, ToolCallRequestEvent):
            print(f"{event.source}: {event.content[0].name} {event.content[0].arguments}")
        elif isinstance(event, ToolCallExecutionEvent):
            print(f"  {'✗' if event.content[0].is_error else '✓'} {event.content[0].content}")
            results.append(event.content[0].content)
    return results


def scripted_model(calls: list[tuple[str, str]]) -> ReplayChatCompletionClient:
    """Stands in for a language model. Any other AutoGen model client can take its place."""
    logging.getLogger(EVENT_LOGGER_NAME).setLevel(logging.ERROR)  # it cannot count tokens
    turns = [
        CreateResult(
            finish_reason="function_calls",
            content=[FunctionCall(f"{name}-{number}", arguments, name)],
            usage=RequestUsage(0, 0),
            cached=False,
        )
        for number, (name, arguments) in enumerate(calls, 1)
    ]
    info = ModelInfo(
        function_calling=True,
        vision=False,
        json_output=False,
        structured_output=False,
        family=ModelFamily.UNKNOWN,
    )
    return ReplayChatCompletionClient(turns, model_info=info)


def print_spans(exporter: InMemorySpanExporter) -> None:
    """Each span that the desk made in its worker, with the span of the call that it is under."""
    spans = exporter.get_finished_spans()
    names = {span.context.span_id: span.name for span in spans}
    for span in spans:
        if span.parent and span.instrumentation_scope and span.instrumentation_scope.name == "desk":
            print(f"span: {names[span.parent.span_id]} > {span.name}")


def main(state: str = ":memory:") -> None:
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(logging.Formatter("  log: %(levelname)s %(message)s"))
    logging.getLogger("desk").addHandler(handler)
    logging.getLogger("desk").setLevel(logging.INFO)
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)

    print("\nA support desk, with a scripted model (real database, HTTP client and pandas)")
    with shop_systems.database() as database_url, shop_systems.carrier() as carrier_url:
        reports.DATABASE_URL = database_url
        desk = desk_of(database_url, carrier_url)
        tools = [desk, reports.refunds_by_item]
        with Executor(tools, isolate=True, config=RULES, state=state) as executor:
            asyncio.run(run_team(executor, desk))
    print_spans(exporter)


if __name__ == "__main__":
    main(*sys.argv[1:])
