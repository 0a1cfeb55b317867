"""What every bridge does alike, judged by the requests that reach the model."""

import asyncio
import json
import re
import subprocess
import sys
from decimal import Decimal

import pytest

import bridge_tools as tools
from bridge_drivers import HAS_02, HAS_07, HAS_SUCCESSORS
from scripted_model import Call
from sidecall import CallbackApproval, Decision, Executor, ToolSpec, get_integration, service, tool


def advertised(model):
    return {t["function"]["name"]: t["function"] for t in model.requests[0]["tools"]}


def echo(**arguments):
    return arguments


async def test_a_call(chat, executor, model):
    assert await chat([tools.add], executor, Call("add", {"a": 1, "b": 2})) == ["3"]
    assert advertised(model)["add"]["description"] == "Add two numbers."
    assert advertised(model)["add"]["parameters"] == {
        "type": "object",
        "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}},
        "required": ["a", "b"],
        "additionalProperties": False,
    }


async def test_text_stays_text_and_the_rest_is_json(chat, executor):
    def answer(which: int):
        return ['say "é"', {"ok": True, "none": None, "é": [1.5]}, None][which]

    answers = await chat([answer], executor, [Call("answer", {"which": n}) for n in range(3)])
    assert answers == ['say "é"', '{"ok": true, "none": null, "é": [1.5]}', "null"]


async def test_a_number_keeps_the_digits_that_the_framework_passes_on(chat, executor):
    def send(amount: Decimal):
        return str(amount)

    long = "1.123456789012345678"
    calls = [Call("send", f'{{"amount": {long}}}'), Call("send", {"amount": long})]
    number, string = await chat([send], executor, calls)
    assert string == long
    assert number == long if HAS_02 else float(number) == float(long)


async def test_bad_arguments_get_advice_and_harmless_slips_are_repaired(chat, executor):
    turns = Call("get_weather", {"cty": "Faro"}), Call("add", {"a": "1", "b": "2"})
    refusal, repaired = await chat([tools.get_weather, tools.add], executor, *turns)
    assert re.search(r"cty.*did you mean.*city", refusal, re.I | re.S)
    assert repaired == "3"


async def test_an_error_reaches_the_model_without_a_traceback(chat, executor):
    [text] = await chat([tools.shipping_rate], executor, Call("shipping_rate", {"region": "mars"}))
    assert "no rate for mars" in text
    assert "Traceback" not in text


async def test_the_run_goes_on_after_a_timeout_and_a_crash(chat, executor):
    offered = [tool(tools.hang, timeout=0.2, isolate=True), tool(tools.segfault, isolate=True)]
    turns = Call("hang"), Call("segfault"), Call("add", {"a": 1, "b": 2})
    timed_out, crashed, added = await chat([*offered, tools.add], executor, *turns)
    assert "0.2" in timed_out
    assert "SIGSEGV" in crashed
    assert added == "3"
    assert {entry["outcome"] for entry in executor.ledger()} == {"timeout", "crashed", "ok"}


async def test_a_cancel_stops_the_tool(chat, executor):
    started, stopped = asyncio.Event(), asyncio.Event()
    loop = asyncio.get_running_loop()

    async def wait():
        loop.call_soon_threadsafe(started.set)
        try:
            await asyncio.Future()
        finally:
            loop.call_soon_threadsafe(stopped.set)

    run = asyncio.create_task(chat([wait], executor, Call("wait")))
    await started.wait()
    run.cancel()
    await stopped.wait()
    with pytest.raises(asyncio.CancelledError):
        await run


async def test_approval_with_an_edit_and_a_denial(chat):
    def decide(request):
        if request.arguments["order"] == "B2":
            return Decision.deny("not our order")
        return Decision.approve({**request.arguments, "amount": 50})

    turns = [Call("refund", {"order": order, "amount": 120}) for order in ("A1", "B2")]
    with Executor(approval=CallbackApproval(decide)) as executor:
        edited, denied = await chat([tool(tools.refund, confirm=True)], executor, *turns)
    assert json.loads(edited) == {"order": "A1", "refunded": 50}
    assert "not our order" in denied


async def test_the_call_id_reaches_the_tool_and_the_ledger(chat, executor):
    calls = [Call("call_id", id="first"), Call("call_id", id="second")]
    assert await chat([tools.call_id], executor, calls) == ["first", "second"]
    assert {entry["callId"] for entry in executor.ledger()} == {"first", "second"}


async def test_a_scope_around_the_agent_reaches_the_ledger(chat, executor):
    with executor.scope(user_id="ana"):
        await chat([tools.call_id], executor, Call("call_id"))
    assert executor.ledger()[0]["context"]["userId"] == "ana"


async def test_a_long_result_is_cut_for_the_model(chat, executor):
    @tool(max_result_chars=200)
    def essay() -> str:
        return "word " * 1000

    [text] = await chat([essay], executor, Call("essay"))
    assert text.startswith("word word") and len(text) < 400


async def test_a_tool_for_another_target_is_not_offered(chat, executor, model):
    await chat([tools.add, tool(tools.get_weather, targets=["mcp"])], executor)
    assert list(advertised(model)) == ["add"]


async def test_awkward_property_names(chat, executor, model):
    names = ["from", "Content-Type", "title", "schema", "model_config", "stack", "self", "ctx"]
    schema = {"type": "object", "properties": {name: {"type": "string"} for name in names}}
    arguments = {name: name.upper() for name in names}
    [text] = await chat([ToolSpec(echo, schema=schema)], executor, Call("echo", arguments))
    assert json.loads(text) == arguments
    assert advertised(model)["echo"]["parameters"]["properties"] == schema["properties"]


async def test_nested_recursive_and_enum_types_and_no_parameters(chat, executor, model):
    calls = [
        Call("deliver", {"customer": {"address": {"title": "Dr", "colour": "red"}}}),
        Call("count", {"tree": {"name": "a", "children": [{"name": "b"}]}}),
        Call("call_id", id="c"),
    ]
    offered = [tools.deliver, tools.count, tools.call_id]
    assert await chat(offered, executor, calls) == ["Dr RED", "2", "c"]

    deliver, count, nothing = (f["parameters"] for f in advertised(model).values())
    address = deliver["properties"]["customer"]["properties"]["address"]["properties"]
    assert address["title"] == {"type": "string"}
    assert address["colour"]["enum"] == ["red", "green"]
    assert "$ref" not in json.dumps(deliver) and "title" not in deliver
    assert set(re.findall(r'"(#/[^"]+)"', json.dumps(count))) == {"#/properties/tree/$defs/Node"}
    assert set(count["properties"]["tree"]["$defs"]) == {"Node"}
    assert nothing["properties"] == {}


def property_paths(schema, path=()):
    """Where each property of a schema is, at any depth."""
    members = schema.items() if isinstance(schema, dict) else enumerate(schema)
    for key, value in members:
        if path[-1:] == ("properties",):
            yield (*path, key)
        if isinstance(value, dict | list):
            yield from property_paths(value, (*path, key))


async def test_real_tool_definitions_lose_nothing(chat, executor, model, corpus):
    def read(name):
        return map(json.loads, (corpus / "tools" / name).read_text().splitlines())

    # BFCL uses some names twice, and one agent cannot.
    cases = {case["tool"]["name"]: case for case in read("bfcl-calls.jsonl")}
    definitions = [case["tool"] for case in cases.values()] + list(read("github-mcp.jsonl"))
    specs = [ToolSpec(echo, name=d["name"], schema=d["inputSchema"]) for d in definitions]

    def call_some(request):
        names = [t["function"]["name"] for t in request["tools"]]
        pairs = list(zip(names, cases.values(), strict=False))
        return [Call(name, case["arguments"]) for name, case in pairs[::10]]

    answers = await chat(specs, executor, call_some)
    assert list(map(json.loads, answers)) == [c["arguments"] for c in cases.values()][::10]
    for definition, (name, sent) in zip(definitions, advertised(model).items(), strict=True):
        assert re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name)
        wanted = set(property_paths(definition["inputSchema"]))
        assert wanted == set(property_paths(sent["parameters"])), name


@pytest.mark.parametrize(
    ("name", "extra", "installed"),
    [
        ("autogen", "autogen", HAS_07),
        ("autogen_v02", "autogen-v02", HAS_02),
        ("ag2", "ag2", HAS_SUCCESSORS),
        ("maf", "maf", HAS_SUCCESSORS),
    ],
)
def test_a_bridge_loads_or_names_its_extra(name, extra, installed):
    if installed:
        assert get_integration(name).name == name
    else:
        with pytest.raises(ImportError, match=re.escape(f"pip install 'sidecall[{extra}]'")):
            get_integration(name)


def test_an_unknown_integration_lists_the_known_ones():
    with pytest.raises(ValueError, match="autogen_v02"):
        get_integration("crewai")


def test_importing_sidecall_imports_no_framework():
    code = "import sys, sidecall.integrations; from sidecall import *; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not [name for name in loaded if re.match("autogen|ag2|agent_framework|openai", name)]


async def test_a_services_methods_share_their_state(chat, executor):
    class Tally:
        count = 0

        def bump(self, by: int) -> None:
            self.count += by

        def read(self) -> int:
            return self.count

    answers = await chat([service(Tally)], executor, Call("bump", {"by": 2}), Call("read"))
    assert answers == ["null", "2"]
