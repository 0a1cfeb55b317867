"""The rules of the v0.2 bridge, on AutoGen 0.2.40 and on AG2's `autogen`."""

import asyncio
import contextlib
import copy
import functools
import json
import sqlite3
import threading

import autogen
import pytest

import bridge_tools as tools
from bridge_drivers import assistant_02, proxy_02
from scripted_model import Call
from sidecall import AutoDeny, Executor, Registry, ToolSpec, tool
from sidecall.integrations.autogen_v02 import adopt, register_tools


class Pair:
    """An assistant on the scripted model, and its user proxy."""

    def __init__(self, model, executor):
        self.model, self.executor = model, executor
        self.assistant, self.proxy = assistant_02(model), proxy_02()

    def register(self, tools, caller=None):
        caller = caller or self.assistant
        return register_tools(tools, caller=caller, proxy=self.proxy, executor=self.executor)

    def chat(self, *turns):
        self.model.turns += turns
        self.proxy.initiate_chat(self.assistant, message="Go.", silent=True)
        return self.answers

    async def a_chat(self, *turns):
        self.model.turns += turns
        await self.proxy.a_initiate_chat(self.assistant, message="Go.", silent=True)
        return self.answers

    @property
    def answers(self):
        return [m["content"] for m in self.model.requests[-1]["messages"] if m["role"] == "tool"]

    @property
    def advertised(self):
        return {t["function"]["name"]: t["function"] for t in self.assistant.llm_config["tools"]}


@pytest.fixture
def pair(model, executor):
    return Pair(model, executor)


def test_names_and_descriptions(pair):
    def documented():
        """The first line
        and the second.

        More.
        """

    def bare():
        pass

    class Named:
        name = "named"

        def __call__(self):
            """Has a name attribute."""

    given = tool(tools.add, description="Given outright,\non two lines.")
    assert pair.register([documented, bare, Named(), given]) == list(pair.advertised)
    assert {name: each["description"] for name, each in pair.advertised.items()} == {
        "documented": "The first line",
        "bare": "Tool bare",
        "named": "Has a name attribute.",
        "add": "Given outright,\non two lines.",
    }


def test_what_is_skipped_is_logged(pair, caplog):
    def add(a: int, b: int) -> int:
        return 0

    nameless = [lambda: 1, functools.partial(tools.get_weather)]
    assert pair.register(["search", *nameless, tools.add, add, tools.add]) == ["add"]
    assert pair.register([add], caller=assistant_02(pair.model, "other")) == []
    warnings = [r.getMessage() for r in caplog.records if r.name.startswith("sidecall")]
    reasons = ["not callable", "no name", "no name", "different function", "different function"]
    assert all(why in text for why, text in zip(reasons, warnings, strict=True))
    assert pair.chat(Call("add", {"a": 1, "b": 2})) == ["3"]


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_same_tool_on_two_agents_or_twice_is_fine(pair, caplog):
    other = assistant_02(pair.model, "other")
    autogen.register_function(tools.add, caller=other, executor=pair.proxy, description="Add.")
    for caller in pair.assistant, other, pair.assistant:
        assert pair.register(Registry([tools.add]), caller) == ["add"]
        assert len(caller.llm_config["tools"]) == 1
    assert "Skipped" not in caplog.text


def test_a_second_caller_cannot_lift_the_first_ones_guard(pair, caplog):
    pair.register([ToolSpec(tools.add, confirm=True)])
    assert pair.register([tools.add], assistant_02(pair.model, "other")) == []
    assert "other options" in caplog.text
    assert "denied" in pair.chat(Call("add", {"a": 1, "b": 2}))[0]


def test_a_tool_object_of_autogens_keeps_its_signature(pair):
    wrap = pytest.importorskip("autogen.tools", reason="AG2 only").Tool
    pair.register([wrap(name="sum", description="Sum two.", func_or_tool=tools.add)])
    assert pair.advertised["sum"]["description"] == "Sum two."
    assert pair.advertised["sum"]["parameters"]["required"] == ["a", "b"]
    assert pair.chat(Call("sum", {"a": 1, "b": 2})) == ["3"]


def test_a_function_that_the_proxy_has_of_its_own_is_kept(pair, caplog):
    pair.proxy.register_function({"add": lambda a, b: "the proxy's own"})
    assert pair.register([tools.add, tools.get_weather]) == ["get_weather"]
    assert "different function" in caplog.text
    assert pair.chat(Call("add", {"a": 1, "b": 2})) == ["the proxy's own"]


def test_a_caller_without_a_model_is_refused(pair):
    with pytest.raises(ValueError, match="'proxy' has no llm_config"):
        pair.register([tools.add], caller=pair.proxy)


def test_the_timeout_string_and_the_chat_goes_on(pair):
    pair.register([tool(tools.hang, timeout=0.2, isolate=True), tools.shipping_rate])
    turns = [Call("shipping_rate", {"region": region}) for region in ("mars", "us")]
    timed_out, failed, fine = pair.chat(Call("hang"), *turns)
    assert timed_out == "Error: tool 'hang' timed out (Tool 'hang' exceeded 0.2s)."
    assert failed.startswith("Error: ") and fine == "4.5"


def test_the_model_client_is_built_once_for_many_tools(pair, monkeypatch):
    built, build = [], autogen.OpenAIWrapper.__init__

    def counting(self, **config):
        built.append(len(config["tools"]))
        build(self, **config)

    monkeypatch.setattr(autogen.OpenAIWrapper, "__init__", counting)
    pair.register([tool(tools.add, name=f"add_{n}") for n in range(50)])
    assert built == [50]


def test_arguments_that_autogen_would_choke_on(pair):
    pair.register([tools.call_id, tools.get_weather])
    calls = [Call("call_id", "", "empty"), Call("call_id", "null", "null")]
    calls += [Call("get_weather", '{"city": "New\nYork"}'), Call("call_id", '{"a": ')]
    *fine, broken = pair.chat([Call("get_weather", '{"city": "C:\\\\"\n}'), *calls])
    assert fine == ["Sunny in C:\\", "empty", "null", "Sunny in New\nYork"]
    assert broken.startswith("Error: ") and "JSON" in broken


async def test_a_sync_chat_runs_an_async_tool_inside_a_running_loop(pair):
    async def double(n: int) -> int:
        await asyncio.sleep(0)
        return 2 * n

    pair.register([double, tools.add])
    assert pair.chat([Call("double", {"n": 2}), Call("add", {"a": 1, "b": 2})]) == ["4", "3"]


async def test_an_async_chat_does_not_block_its_loop(pair):
    released, loop = threading.Event(), asyncio.get_running_loop()

    def wait() -> bool:
        return released.wait(30)

    async def release() -> bool:
        released.set()
        return asyncio.get_running_loop() is loop

    pair.register([wait, release])
    assert await pair.a_chat([Call("wait"), Call("release")]) == ["true", "true"]


def test_the_function_map_can_be_called_directly(pair):
    pair.register([tools.add])
    assert pair.proxy.function_map["add"](a=1, b=2) == "3"
    success, reply = pair.proxy.execute_function({"name": "add", "arguments": '{"a": 2, "b": 2}'})
    assert success and reply["content"] == "4"


def test_a_group_chat_names_the_caller_in_the_ledger(pair):
    other = assistant_02(pair.model, "other")
    for caller in pair.assistant, other:
        pair.register([tools.call_id], caller)
    agents = [pair.assistant, other, pair.proxy]
    group = autogen.GroupChat(agents, [], max_round=6, speaker_selection_method="round_robin")
    pair.model.turns += [Call("call_id", id="a"), "Over to you.", Call("call_id", id="b")]
    pair.proxy.initiate_chat(autogen.GroupChatManager(group), message="Go.", silent=True)
    agents = {entry["callId"]: entry["context"]["agent"] for entry in pair.executor.ledger()}
    assert agents == {"a": "clerk", "b": "other"}


def register_natively(pair, *functions):
    for each in functions:
        autogen.register_function(each, caller=pair.assistant, executor=pair.proxy, description="-")


async def test_adopt_keeps_names_and_schemas_and_adds_validation(pair, caplog):
    async def double(n: int) -> int:
        return 2 * n

    register_natively(pair, tools.add, tools.deliver, double)
    pair.assistant.register_for_llm(description="Nobody executes this.")(tools.get_weather)
    before = copy.deepcopy(pair.advertised)
    for _ in range(2):
        names = adopt(pair.assistant, pair.proxy, executor=pair.executor)
        assert names == ["add", "deliver", "double"]
    assert pair.advertised == before
    assert "'get_weather'" in caplog.text

    def delivery(colour):
        return Call("deliver", {"customer": {"address": {"title": "Dr", "colour": colour}}})

    calls = [Call("add", {"a": "1", "b": "2"}), Call("double", {"n": 2}), delivery("red")]
    *fine, refused = await pair.a_chat([*calls, delivery("blue")])
    assert fine == ["3", "4", "Dr RED"]
    assert refused.startswith("Error: ") and "green" in refused
    assert len(pair.executor.ledger()) == 4


def test_adopt_keeps_a_tools_guards_and_can_isolate(model, binary):
    with Executor(isolate=True, approval=AutoDeny()) as executor:
        pair = Pair(model, executor)
        pair.register([tools.add])  # now the proxy holds an executor, and cannot be pickled
        register_natively(pair, tools.segfault, tools.deliver, tool(tools.refund, confirm=True))
        adopt(pair.assistant, pair.proxy, executor=executor)
        customer = {"customer": {"address": {"title": "Dr", "colour": "red"}}}
        refund = Call("refund", json.dumps({"order": "A1", "amount": 5}))
        crashed, delivered, _ = pair.chat(Call("segfault"), Call("deliver", customer), refund)
        assert "SIGSEGV" in crashed and delivered == "Dr RED"
        assert executor.ledger(tool="refund")[0]["outcome"] == "denied"


def test_adopt_says_what_can_still_run_outside(pair, caplog):
    register_natively(pair, tools.add)
    adopt(pair.assistant, pair.proxy, executor=pair.executor)
    assert "outside sidecall" not in caplog.text

    coder = autogen.UserProxyAgent("coder", code_execution_config={"use_docker": False})
    coder.register_function({"add": tools.add, "hidden": tools.get_weather})
    adopt(pair.assistant, coder, executor=pair.executor)
    assert "'coder' runs the code that a model writes outside sidecall" in caplog.text
    assert "'coder' can still run 'hidden' outside sidecall" in caplog.text


def test_a_call_that_goes_to_an_agent_with_the_original_is_warned_of_once(pair, caplog):
    pair.register([tools.add])
    pair.proxy = proxy_02()
    pair.proxy.register_function({"add": tools.add})
    pair.chat(*[Call("add", {"a": 1, "b": 2})] * 2)
    assert (
        caplog.text.count("'proxy' can run 'add' outside sidecall. Call adopt(clerk, proxy)") == 1
    )


def test_arguments_that_are_encoded_twice_are_repaired(pair):
    pair.register([tools.add])
    assert pair.chat(Call("add", json.dumps('{"a": 1, "b": 2}'))) == ["3"]


def test_a_strict_tool_is_advertised_as_strict(pair):
    pair.register([tool(tools.add, strict=True), tools.get_weather])
    assert [each["function"].get("strict") for each in pair.assistant.llm_config["tools"]] == [
        True,
        None,
    ]


def test_autogens_runtime_log_has_each_call_once(pair, tmp_path):
    register_natively(pair, tools.get_weather)
    adopt(pair.assistant, pair.proxy, executor=pair.executor)
    pair.register([tools.add])
    database = str(tmp_path / "log.db")
    autogen.runtime_logging.start(config={"dbname": database})
    try:
        pair.chat(Call("add", {"a": 1, "b": 2}), Call("get_weather", {"city": "Faro"}))
    finally:
        autogen.runtime_logging.stop()
    with contextlib.closing(sqlite3.connect(database)) as log:
        calls = log.execute("select function_name, args from function_calls").fetchall()
    assert calls == [("add", '{"a": 1, "b": 2}'), ("get_weather", '{"city": "Faro"}')]


def test_autogens_runtime_log_has_no_secret(pair, tmp_path):
    @tool(secret=["key"])
    def connect(key: str) -> str:
        return f"in with {key}"

    pair.register([connect])
    database = str(tmp_path / "log.db")
    autogen.runtime_logging.start(config={"dbname": database})
    try:
        assert pair.chat(Call("connect", {"key": "sk-hunter2"})) == ["in with sk-hunter2"]
    finally:
        autogen.runtime_logging.stop()
    with contextlib.closing(sqlite3.connect(database)) as log:
        calls = log.execute("select args, returns from function_calls").fetchall()
    assert calls == [("{}", '"in with [secret]"')]


def test_adopt_hides_a_fixed_argument(pair):
    register_natively(pair, tool(tools.add, fixed={"b": 10}))
    for _ in range(2):
        adopt(pair.assistant, pair.proxy, executor=pair.executor)
    [advertised] = pair.assistant.llm_config["tools"]
    assert list(advertised["function"]["parameters"]["properties"]) == ["a"]
    assert pair.chat(Call("add", {"a": 1})) == ["11"]
