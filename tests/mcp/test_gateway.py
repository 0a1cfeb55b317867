"""What `sidecall mcp` passes between a client and the servers behind it, on the raw wire."""

import json
import subprocess
import sys

import pytest

from gateway_kit import HERE, MODERN, OLD, Client, Puppet, text_block, tool
from mcp_schemas import check_messages
from wire import write

both_eras = pytest.mark.parametrize("version", [OLD, MODERN])
ABLE = {"elicitation": {"form": {}, "url": {}}, "roots": {"listChanged": True}, "sampling": {}}
ROOTS = {"roots": [{"uri": "file:///work"}]}
QUESTION = {"message": "Who?", "requestedSchema": {"type": "object", "properties": {}}}
ELICIT = {"id": "e", "method": "elicitation/create", "params": QUESTION}
ANN = {"action": "accept", "content": {"name": "Ann", "age": 10**20}}
IMAGE = {"type": "image", "mimeType": "image/png", "data": "Ab+/" * 20}


@pytest.fixture
def connect(binary, tmp_path):
    clients = []

    def connect(version, config, capabilities=ABLE):
        flags = "--config", write(tmp_path / "sidecall.toml", config)
        clients.append(Client(binary, version, capabilities, *flags))
        return clients[-1]

    yield connect
    for client in clients:
        client.__exit__()


def given(client, result, name="do"):
    """What the client gets of this result, less what sidecall adds."""
    got = client.call(name, {"result": result})["result"]
    got.pop("resultType", None)
    assert got["_meta"].pop("sidecall/call")["invocationId"]
    return {key: value for key, value in got.items() if value not in ({}, False)}


def log(level, data):
    return {"method": "notifications/message", "params": {"level": level, "data": data}}


def logged(client):
    messages = [each for each in client.unread if each["method"] == "notifications/message"]
    return [each["params"]["data"] for each in messages]


@both_eras
def test_a_tool_is_listed_as_its_server_wrote_it(connect, version, tmp_path):
    whole = tool(
        "do",
        title="Do",
        inputSchema={
            "type": "object",
            "$defs": {"n": {}},
            "properties": {"a": {"$ref": "#/$defs/n"}},
        },
        outputSchema={"type": "object", "properties": {"n": {"maximum": 10**30}}},
        annotations={"readOnlyHint": True, "x-cost": 0.1},
        icons=[{"src": "data:,"}],
        _meta={"ui/resourceUri": "ui://a"},
        later={"field": 1},
    )
    odd = {"title": 1, "icons": [1], "annotations": {"readOnlyHint": "yes"}, "_meta": None}
    odd["outputSchema"] = {"type": "object", "properties": {"a": {"$ref": "#/nowhere"}}}
    task = tool("research", execution={"taskSupport": "required"})
    client = connect(version, Puppet(tmp_path, tools=[whole, tool("odd", **odd), task]).table())
    assert client.result("tools/list")["tools"] == [whole, tool("odd", annotations={})]
    assert "only as a task" in client.call("research", {})["error"]["message"]


def test_a_fixed_argument_and_a_cut_result_change_what_is_promised(connect, tmp_path):
    schema = {"type": "object", "properties": {"key": {}, "result": {}}}
    puppet = Puppet(tmp_path, tools=[tool("do", inputSchema=schema, outputSchema=schema)])
    client = connect(OLD, puppet.table("[tool.do]\nfixed = { key = 1 }\nmax_result_chars = 5"))
    (listed,) = client.result("tools/list")["tools"]
    assert (list(listed["inputSchema"]["properties"]), "outputSchema" in listed) == (
        ["result"],
        False,
    )
    file = {"type": "resource", "resource": {"uri": "a:", "text": "x" * 500}}
    cut = given(client, {"content": [file, IMAGE], "structuredContent": {"a": "x" * 500}})
    assert (cut["content"][1:], "x" * 9 in json.dumps(cut)) == ([IMAGE], False)
    failed = given(client, {"content": [text_block("x" * 100_000)], "isError": True})
    assert len(json.dumps(failed)) < 5000


@both_eras
def test_results_and_errors_arrive_whole(connect, version, tmp_path):
    client = connect(version, Puppet(tmp_path).table())
    link = {"type": "resource_link", "uri": "a:", "name": "a", "annotations": {"priority": 0.3}}
    for result in [
        {"content": [text_block("Two."), link | {"later": 1}], "structuredContent": {"n": 10**30}},
        {"content": [IMAGE], "structuredContent": {"copy": IMAGE}, "_meta": {"k": [1]}, "later": 2},
        {"content": [text_block("No."), IMAGE], "structuredContent": {"code": 7}, "isError": True},
        {"content": []},
    ]:
        assert given(client, result) == result
    sign_in = {"code": -32042, "message": "Sign in.", "data": {"elicitations": []}}
    assert client.call("do", {"error": sign_in})["error"] == sign_in


def test_a_cached_or_repeated_result_is_as_whole_as_the_first(connect, tmp_path):
    puppet = Puppet(tmp_path, tools=[tool("do"), tool("pay")])
    client = connect(OLD, puppet.table("[tool.do]\ncache_ttl = 60\n[tool.pay]\nonce = 60"))
    result = {"content": [IMAGE], "structuredContent": {"copy": IMAGE}, "_meta": {"k": 1}}
    assert [given(client, result), given(client, result), given(client, result, "pay")] == [
        result
    ] * 3
    repeat = given(client, result, "pay")
    assert "did not run again" in repeat["content"].pop(0)["text"]
    assert (repeat, len(puppet.received("tools/call"))) == (result, 2)


def test_a_block_that_the_client_would_refuse_becomes_a_note(connect, tmp_path):
    blocks = [
        IMAGE | {"data": "not base64!"},
        {"type": "hologram"},
        {"type": "audio", "mimeType": "audio/wav", "data": "AAAA"},
        {"type": "resource_link", "uri": "a:b", "name": "n"},
        {"type": "text", "text": "Pens \ud83d", "annotations": None},
    ]
    puppet = Puppet(tmp_path, answers={"result": {"content": blocks}})
    client = connect("2024-11-05", puppet.table())
    assert client.call("do", {})["result"]["content"] == [
        text_block(note)
        for note in [
            "[image/png, 7 bytes]",
            "[hologram content, which cannot be shown]",
            "[audio/wav, 3 bytes]",
            "[link a:b, n]",
            "Pens \ufffd",
        ]
    ]


def library(folder, name, uri):
    return Puppet(
        folder,
        name,
        answers={
            "initialize": {
                "capabilities": {
                    "tools": {},
                    "resources": {"subscribe": True},
                    "prompts": {},
                    "completions": {},
                },
                "instructions": f"Use {name}.",
            },
            "resources/list": {"resources": [{"uri": uri, "name": name, "later": 1}]},
            "resources/templates/list": {
                "resourceTemplates": [{"uriTemplate": f"{name}://{{id}}", "name": name}]
            },
            **{
                f"resources/read {each}": {"contents": [{"uri": each, "text": name}]}
                for each in (uri, f"{name}://7", f"unlisted:{name}")
            },
            "resources/subscribe": {},
            "resources/unsubscribe": {},
            "prompts/list": {"prompts": [{"name": "greet"}]},
            "prompts/get": {"messages": [{"role": "user", "content": text_block(name)}]},
            "completion/complete": {"completion": {"values": [name]}},
        },
    )


@both_eras
def test_resources_and_prompts_of_several_servers_reach_their_owner(
    connect, version, tmp_path, corpus
):
    a, b = library(tmp_path, "a", "file:///1"), library(tmp_path, "b", "file:///2")
    client = connect(version, a.table() + b.table("prefix = 'b_'"))
    for uri, owner in {"file:///2": "b", "b://7": "b", "a://7": "a", "unlisted:b": "b"}.items():
        assert client.result("resources/read", {"uri": uri})["contents"] == [
            {"uri": uri, "text": owner}
        ]
    assert [each["uri"] for each in a.received("resources/read")] == ["a://7", "unlisted:b"]
    assert client.ask("resources/read", {"uri": "none:"})["error"]["message"] == "a"
    assert client.result("resources/list")["resources"][1] == {
        "uri": "file:///2",
        "name": "b",
        "later": 1,
    }
    assert len(client.result("resources/templates/list")["resourceTemplates"]) == 2

    for name, owner in {"b_greet": "b", "greet": "a"}.items():
        assert (
            client.result("prompts/get", {"name": name})["messages"][0]["content"]["text"] == owner
        )
        wish = {"ref": {"type": "ref/prompt", "name": name}, "argument": {"name": "x", "value": ""}}
        assert client.result("completion/complete", wish)["completion"] == {"values": [owner]}
    assert b.received("prompts/get")[0]["name"] == "greet"
    assert client.result("prompts/list")["prompts"] == [{"name": "greet"}, {"name": "b_greet"}]
    greeting = client.result("server/discover") if version == MODERN else client.greeting
    assert greeting["instructions"].startswith("# a\n\nUse a.\n\n# b\n\nThe names of these")
    check_messages(corpus, version, client.sent, client.received)


@both_eras
def test_changes_of_a_followed_resource_arrive(connect, version, tmp_path):
    puppet = library(tmp_path, "a", "file:///1")
    client, uri = connect(version, puppet.table()), {"uri": "file:///1"}
    if version == MODERN:
        wishes = {"resourceSubscriptions": [uri["uri"]], "promptsListChanged": True}
        listening = client.send("subscriptions/listen", {"notifications": wishes})
    else:
        client.result("resources/subscribe", uri)
    assert puppet.await_message("resources/subscribe")["uri"] == uri["uri"]
    updated = {"method": "notifications/resources/updated", "params": uri}
    client.call("do", {"send": [updated, {"method": "notifications/prompts/list_changed"}]})
    assert client.expect(updated["method"])["params"]["uri"] == uri["uri"]
    client.expect("notifications/prompts/list_changed")

    assert client.call("do", {"die": True})["result"]["isError"]
    assert not client.call("do", {})["result"].get("isError")
    assert len(puppet.received("resources/subscribe")) == 2
    if version == MODERN:
        client.notify("notifications/cancelled", {"requestId": listening})
    else:
        client.result("resources/unsubscribe", uri)
    assert puppet.await_message("resources/unsubscribe")["uri"] == uri["uri"]


def test_an_item_that_a_client_would_refuse_costs_only_itself(connect, tmp_path):
    answers = {
        "resources/list": {"resources": [{"uri": "a:"}, {"uri": "b:", "name": "b", "size": None}]},
        "prompts/list": {
            "prompts": [{"name": "p", "arguments": [{"name": "a", "title": None}]}, 7]
        },
    }
    client = connect(OLD, Puppet(tmp_path, answers=answers).table())
    assert client.result("resources/list")["resources"] == [{"uri": "b:", "name": "b"}]
    assert client.result("prompts/list")["prompts"] == [{"name": "p", "arguments": [{"name": "a"}]}]


def test_a_server_that_needs_roots_to_list_its_tools_is_not_kept_waiting(connect, tmp_path):
    answers = {"at start": [{"id": "r", "method": "roots/list"}], "lists after a reply": True}
    assert connect(MODERN, Puppet(tmp_path, answers=answers).table()).tool_names() == ["do"]


def test_questions_that_a_client_abandons_leave_room_for_new_ones(connect, tmp_path):
    client = connect(MODERN, Puppet(tmp_path).table())
    for number in range(70):
        asked = client.call("do", {"send": [ELICIT | {"id": number}], "impatient": "for ever"})
        assert asked["result"]["resultType"] == "input_required"


def test_a_table_turns_resources_and_prompts_off(connect, tmp_path):
    off, on = library(tmp_path, "a", "file:///1"), library(tmp_path, "b", "file:///2")
    table = off.table("resources = false\nprompts = false")
    alone, beside = connect(OLD, table), connect(OLD, table + on.table("prefix = 'b_'"))
    assert list(alone.greeting["capabilities"]) == ["tools"]
    wish = {"ref": {"type": "ref/prompt", "name": "greet"}, "argument": {"name": "x", "value": ""}}
    for client in (alone, beside):
        assert "error" in client.ask("resources/read", {"uri": "file:///1"})
        assert "error" in client.ask("prompts/get", {"name": "greet"})
        assert "error" in client.ask("completion/complete", wish)
        client.call("do", {"send": [{"method": "notifications/resources/list_changed"}]})
        assert not client.unread
    assert not off.received("resources/read") + off.received("prompts/get")


def test_a_server_asks_an_older_client_for_roots_and_input(connect, tmp_path):
    puppet = Puppet(tmp_path, answers={"at start": [{"id": "r", "method": "roots/list"}]})
    client = connect(OLD, puppet.table())
    assert puppet.await_message("initialize")["capabilities"].keys() == {"elicitation", "roots"}
    client.answer(client.expect("roots/list"), ROOTS)
    assert puppet.await_message(None)["result"] == ROOTS
    client.notify("notifications/roots/list_changed", {})
    puppet.await_message("notifications/roots/list_changed")

    id = client.start("do", {"send": [ELICIT, {"id": "s", "method": "sampling/createMessage"}]})
    asked = client.expect("elicitation/create")
    assert asked["params"].items() >= QUESTION.items()
    client.answer(asked, ANN)
    elicited, sampled = client.response(id)["result"]["structuredContent"]["replies"]
    assert (elicited["result"], sampled["error"]["code"]) == (ANN, -32601)

    client.call("do", {"send": [ELICIT], "impatient": True})
    asked = client.expect("elicitation/create")
    client.call(
        "do", {"send": [{"method": "notifications/cancelled", "params": {"requestId": "e"}}]}
    )
    assert client.expect("notifications/cancelled")["params"]["requestId"] == asked["id"]


def test_an_older_server_asks_a_modern_client_through_results_and_runs_once(connect, tmp_path):
    puppet = Puppet(tmp_path, answers={"at start": [{"id": "r", "method": "roots/list"}]})
    client, arguments = (
        connect(MODERN, puppet.table("[tool.do]\nconfirm = true")),
        {"send": [ELICIT]},
    )
    asked, questions = client.call("do", arguments), []
    for reply in (ROOTS, {"action": "accept", "content": {}}, ANN):
        questions += [each["method"] for each in asked["result"]["inputRequests"].values()]
        last, asked = asked, client.reply(asked, reply, "do", **arguments)
    assert questions == ["roots/list", "elicitation/create", "elicitation/create"]
    assert asked["result"]["structuredContent"]["replies"][0]["result"] == ANN
    assert "used up" in client.reply(last, ANN, "do", **arguments)["error"]["message"]
    assert (len(puppet.received("tools/call")), puppet.received(None)[0]["result"]) == (1, ROOTS)


def test_an_older_server_hears_when_a_modern_clients_roots_have_changed(connect, tmp_path):
    puppet = Puppet(tmp_path, answers={"at start": [{"id": "r", "method": "roots/list"}]})
    client = connect(MODERN, puppet.table())
    for roots, changes in [(ROOTS, 0), (ROOTS, 0), ({"roots": []}, 1)]:
        assert "structuredContent" in client.reply(client.call("do", {}), roots, "do")["result"]
        assert len(puppet.received("notifications/roots/list_changed")) == changes


def test_a_modern_server_asks_an_older_client_through_requests(connect, tmp_path):
    puppet = Puppet(tmp_path)
    puppet.argv = [sys.executable, str(HERE / "modern_only.py"), *puppet.argv]
    puppet.answers["server/discover"] = {
        "resultType": "complete",
        "supportedVersions": [MODERN],
        "capabilities": {"tools": {}},
        "ttlMs": 0,
        "cacheScope": "private",
    }
    puppet.list_tools([tool("do")])
    client = connect(OLD, puppet.table())
    client.handlers |= {"roots/list": lambda _: ROOTS, "elicitation/create": lambda _: ANN}
    inputs = {"a": {"method": "roots/list"}, "b": {"method": ELICIT["method"], "params": QUESTION}}
    asking = {"resultType": "input_required", "inputRequests": inputs, "requestState": "s"}
    assert "asked 10 times" in client.call("do", {"result": asking})["result"]["content"][0]["text"]
    again = puppet.received("tools/call")[1]
    assert (again["requestState"], again["inputResponses"]) == ("s", {"a": ROOTS, "b": ANN})


def test_log_messages_follow_an_older_clients_level(connect, tmp_path):
    answers = {"at start": [log("debug", "early")], "logging/setLevel": {}}
    puppet = Puppet(tmp_path, answers=answers)
    client = connect(OLD, puppet.table())
    client.tool_names()
    client.result("logging/setLevel", {"level": "warning"})
    client.call("do", {"send": [log("info", "quiet"), log("error", {"n": 1.5})]})
    assert logged(client) == ["early", {"n": 1.5}]
    assert puppet.received("logging/setLevel")[0]["level"] == "warning"


def test_a_modern_client_gets_the_log_only_for_a_request_that_wants_it(connect, tmp_path):
    client = connect(MODERN, Puppet(tmp_path).table())
    client.call("do", {"send": [log("error", "unasked")]})
    wish = {"io.modelcontextprotocol/logLevel": "warning"}
    client.call("do", {"send": [log("info", "quiet"), log("error", "wanted")]}, _meta=wish)
    assert logged(client) == ["wanted"]


@both_eras
def test_the_trace_and_other_meta_reach_the_server(connect, version, tmp_path):
    puppet = Puppet(tmp_path)
    meta = {"traceparent": f"00-{'a' * 32}-{'b' * 16}-01", "baggage": "k=v", "vendor/id": 10**30}
    connect(version, puppet.table()).call("do", {}, _meta=meta)
    got = puppet.received("tools/call")[0]["_meta"]
    del got["progressToken"]
    assert got == meta


@both_eras
def test_a_client_that_cannot_be_asked_hears_where_to_answer(connect, version, tmp_path, binary):
    client = connect(version, Puppet(tmp_path).table("[tool.do]\nconfirm = true"), {})
    id = client.start("do", {}, _meta={"progressToken": "t"})
    said = client.expect("notifications/progress")["params"]["message"]
    subprocess.run(f"'{binary}' {said.split('run: sidecall ')[1]}", shell=True, check=True)
    assert not client.response(id)["result"].get("isError")
