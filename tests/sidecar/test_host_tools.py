"""Tools that the host registers and runs."""

import json
import re

import pytest

from wire import frame, kind, schema, wait_until

CANCELLED = {"code": -32800, "message": "cancelled"}


def test_a_call_reaches_the_tool_with_its_ids_and_context(serve):
    host = serve()
    tool_id = host.register("add", schema(a="integer"))
    id = host.start("add", '{"a": "3"}', callId="c1", context={"userId": "u"}, progressToken=7)
    asked = host.expect("tools/execute")
    invocation_id = asked["params"].pop("invocationId")
    assert asked["params"] == {
        "tool": "add",
        "toolId": tool_id,
        "arguments": {"a": 3},
        "callId": "c1",
        "requestId": id,
        "context": {"userId": "u"},
        "progress": True,
    }
    host.notify("$/progress", {"token": invocation_id, "value": "half"})
    host.answer(asked, {"value": None})
    assert host.expect("$/progress")["params"] == {"token": 7, "value": "half"}
    result = host.response(id)["result"]
    assert (result["value"], result["callId"], result["invocationId"]) == (
        None,
        "c1",
        invocation_id,
    )


def test_the_first_of_a_name_is_kept_unless_replaced_and_unlisted_tools_never_collide(serve):
    host = serve()
    ran = host.echo()
    first = host.register("a")
    tools = [{"name": "a", "inputSchema": {}}, {"name": "bad", "inputSchema": {"type": 3}}]
    again = host.result("tools/register", {"tools": tools})
    assert [tool["name"] for tool in again["skipped"]] == ["a", "bad"]
    hidden = host.result("tools/register", {"tools": tools[:1], "listed": False})
    hidden = hidden["registered"][0]["toolId"]
    host.value("a"), host.value(None, toolId=hidden)
    second = host.register("a")
    host.value("a")
    assert [call["toolId"] for call in ran] == [first, hidden, second]
    assert kind(host.call(None, toolId=first)) == "unknown_tool"
    host.result("tools/unregister", {"toolIds": [second]})
    assert host.tool_names() == []
    assert [message["method"] for message in host.unread] == ["tools/listChanged"] * 3


def test_an_unknown_tool_gets_suggestions(serve):
    host = serve()
    host.register("get_weather")
    error = host.call("get_wether")["error"]
    assert error["message"] == "There is no tool 'get_wether'. Did you mean 'get_weather'?"
    assert error["data"]["suggestions"] == ["get_weather"]


def test_lists_are_filtered_by_target_and_tags(serve):
    host = serve()
    host.register("a", targets=["mcp"], tags=["x"]), host.register("b", tags=["y"])
    assert (host.tool_names(target="autogen"), host.tool_names(target="mcp")) == (["b"], ["a", "b"])
    assert host.tool_names(tags=["x", "z"]) == ["a"]


def test_configuration_overrides_a_declaration_but_lifts_no_guard(serve):
    host = serve(config="[tool.a]\ntimeout = 2.5\nconfirm = false\nsecret = ['b']")
    host.register("a", schema(a="string", b="string"), timeout=9, confirm=True, secret=["a"])
    (tool,) = host.result("tools/list")["tools"]
    assert (tool["timeout"], tool["confirm"], tool["secret"]) == (2.5, True, ["a", "b"])


def test_a_call_can_only_shorten_the_timeout(serve):
    host = serve()
    host.register("slow", timeout=0.05, cancellable=False)
    for timeout, applied in [(600, 0.05), (0, 0.05), (0.01, 0.01)]:
        assert f"exceeded {applied}s" in host.call("slow", timeout=timeout)["error"]["message"]


@pytest.mark.parametrize("obeys", [True, False])
def test_stopped_is_true_only_if_the_host_says_so(serve, obeys):
    host = serve(config=f"grace = {60 if obeys else 0.05}")
    host.register("slow")
    id = host.start("slow")
    asked = host.expect("tools/execute")
    host.cancel(id)
    assert host.expect("$/cancelRequest")["params"] == {"id": asked["id"]}
    if obeys:
        host.answer(asked, error=CANCELLED)
    assert host.response(id)["error"]["data"]["stopped"] is obeys


def test_a_tool_that_cannot_be_stopped_keeps_its_slot_and_its_late_result_is_recorded(serve):
    host = serve()
    host.register("slow", cancellable=False, maxConcurrency=1, retries=3)
    id, execution = host.start_to_time_out("slow", callId="first")
    first = host.response(id)["error"]["data"]
    second = host.call("slow", timeout=0.05)["error"]["data"]
    assert (first["stopped"], first["ran"], second["ran"]) == (False, "yes", "no")
    host.answer(execution, {"value": "at last"})
    wait_until(lambda: "at last" in json.dumps(host.ledger(callId="first")))
    assert host.ledger(callId="first")[0]["outcome"] == "timeout"
    host.echo()
    assert kind(host.call("slow")) == "ok"


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (b'"result":{"value":NaN}', "tool_failed"),
        (b'"result":5', "tool_failed"),
        (b'"result":{"value":"%b"}' % (b"x" * 5000), "limit"),
        (b'"result":{"value":%b}' % (b"[" * 200 + b"]" * 200), "limit"),
        (b'"error":{"code":1003,"message":"no"}', "tool_failed"),
        (b'"error":{"code":1002,"message":"not that"}', "invalid_arguments"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_result_fails_that_call_alone(serve, answer, expected):
    host = serve(config="[limits]\nframe_bytes = 4096")
    host.register("t")
    bad, good = host.start("t"), host.start("t")
    first, second = host.execution(bad), host.execution(good)
    host.write(frame(b'{"jsonrpc":"2.0","id":%d,%b}' % (first["id"], answer)))
    host.answer(second, {"value": 1})
    assert [kind(host.response(id)) for id in (bad, good)] == [expected, "ok"]


def test_fixed_arguments_are_neither_seen_nor_set(serve):
    host = serve()
    host.echo()
    host.register("query", schema(sql="string", db="string"), fixed={"db": "replica"})
    assert "replica" not in json.dumps(host.result("tools/list"))
    assert host.value("query", {"sql": "s"}) == {"sql": "s", "db": "replica"}
    assert kind(host.call("query", {"sql": "s", "db": "main"})) == "invalid_arguments"


def test_a_long_result_is_cut_for_the_model_alone(serve):
    host = serve()
    host.handlers["tools/execute"] = lambda call: {"value": call["arguments"]["text"]}
    host.register("read", maxResultChars=3)
    assert "text" not in host.call("read", {"text": "äöü"})["result"]
    result = host.call("read", {"text": "äöüß"})["result"]
    assert (result["value"], result["text"]) == ("äöüß", "äöü\n[cut to 3 of 4 characters]")


def test_every_bfcl_call_reaches_its_tool_unchanged(serve, corpus):
    cases = list(map(json.loads, (corpus / "tools/bfcl-calls.jsonl").read_text().splitlines()))
    assert len(cases) == 399
    host = serve()
    ran = host.echo()
    for case in cases:
        host.result("tools/register", {"tools": [case["tool"]], "replace": True})
        alias = host.result("tools/list", {"format": "anthropic"})["tools"][-1]["name"]
        assert re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", alias)
        assert json.dumps(host.value(alias, case["arguments"])) == json.dumps(case["arguments"])
        assert ran[-1]["tool"] == case["tool"]["name"]
        host.result("tools/unregister", {"toolIds": [ran[-1]["toolId"]]})
        host.unread.clear()


@pytest.mark.parametrize("format", ["plain", "openai", "anthropic", "mcp"])
def test_no_format_loses_a_property(serve, corpus, format):
    tools = list(map(json.loads, (corpus / "tools/github-mcp.jsonl").read_text().splitlines()))
    host = serve()
    declared = [
        {key: tool[key] for key in ("name", "description", "inputSchema")} for tool in tools
    ]
    assert host.result("tools/register", {"tools": declared})["skipped"] == []
    for tool, listed in zip(
        tools, host.result("tools/list", {"format": format})["tools"], strict=True
    ):
        listed = listed.get("function", listed)
        key = {"openai": "parameters", "anthropic": "input_schema"}.get(format, "inputSchema")
        assert list(listed[key]["properties"]) == list(tool["inputSchema"].get("properties", {}))
