"""What protocol/README.md tells a worker's author is what the sidecar does."""

import json
import sys

import pytest

from wire import Host, kind, write
from wrong_worker import __file__ as wrong_worker

#: It declares the tools in its argument, notes all that it gets, and answers as the context says.
MIRROR = """
    import json, sys
    def send(**message): print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)
    send(id="r", method="tools/register", params={"tools": json.loads(sys.argv[1])})
    heard = []
    for line in sys.stdin:
        heard.append(message := json.loads(line))
        with open("heard", "a") as log:
            log.write(line)
        if message.get("method") == "tools/execute":
            call = message["params"]
            if call["tool"] == "hang":
                send(method="$/progress", params={"token": call["invocationId"], "value": 0})
            else:
                answer = call["context"].get("answer", {"result": {"value": heard}})
                send(id=message["id"], **answer)
"""
PAGED = {"properties": {"page": {"type": "integer", "default": 1}, "key": {}}}


@pytest.fixture
def serve(binary, tmp_path):
    def serve(argv, config=""):
        table = f"[[worker]]\nargv = {json.dumps([sys.executable, *argv])}\ncount = 1\n"
        path = write(tmp_path / "sidecall.toml", config + table)
        return Host(binary, "--config", path, "--reload")

    return serve


@pytest.fixture
def mirror(serve, tmp_path):
    def mirror(tools, config=""):
        declared = [{"inputSchema": PAGED} | tool for tool in tools]
        return serve([write(tmp_path / "mirror.py", MIRROR), json.dumps(declared)], config)

    return mirror


def test_each_process_is_told_the_real_ids_and_what_is_skipped(mirror, tmp_path):
    # An earlier source has the first claim to a name, although it loads later.
    write(tmp_path / "early.py", "def taken(): ...")
    tools = [{"name": name} for name in ("look", "hang", "taken", "look")]
    tools.append({"name": "bad", "inputSchema": {"type": "nothing"}})
    with mirror(tools, "[[python]]\nfile = 'early.py'\n") as host:
        ids = {tool["name"]: tool["toolId"] for tool in host.result("tools/list")["tools"]}
        for _process in range(2):
            answer, request = host.value("look")
            registered, skipped = answer["result"]["registered"], answer["result"]["skipped"]
            assert registered == [{"name": name, "toolId": ids[name]} for name in ("look", "hang")]
            assert (answer["id"], request["params"]["toolId"]) == ("r", ids["look"])
            assert [tool["name"] for tool in skipped] == ["taken", "look", "bad"]
            assert "already has this name" in skipped[0]["reason"]
            assert "schema" in skipped[2]["reason"]

            id = host.start("hang", progressToken="p")
            host.expect("$/progress")
            host.cancel(id)
            assert kind(host.response(id)) == "cancelled"
    heard = map(json.loads, (tmp_path / "heard").read_text().splitlines())
    assert {message.get("method") for message in heard} == {None, "tools/execute"}


def test_a_worker_that_a_reload_adds_is_answered_once_its_tools_are_served(mirror, tmp_path):
    with mirror([{"name": "look"}]) as host:
        host.value("look")
        config = tmp_path / "sidecall.toml"
        write(tmp_path / "later.py", "def later(): ...")
        config.write_text(config.read_text() + "env = {A = '1'}\n[[python]]\nfile = 'later.py'")
        host.result("config/reload")
        answer, request = host.value("look")
        registered = [{"name": "look", "toolId": request["params"]["toolId"]}]
        assert answer["result"] == {"registered": registered, "skipped": []}


def test_an_unknown_key_fails_the_registration(mirror):
    with mirror([{"name": "pay", "confrim": True}]) as host:
        assert "confrim" in host.ask("tools/list")["error"]["message"]


def test_the_arguments_that_a_worker_gets(mirror):
    tools = [
        {"name": "plain"},
        {"name": "cached", "cacheTtl": 60},
        {"name": "ruled"},
        {"name": "once", "once": 60},
        {"name": "confirmed", "confirm": True},
        {"name": "fixed", "fixed": {"key": "k"}},
        {"name": "lax", "repair": False},
    ]
    rule = "[[rule]]\ntool = 'ruled'\nwhen = 'args.page > 9'\naction = 'deny'\n"
    with mirror(tools, rule) as host:
        host.handlers["approval/requested"] = lambda asked: host.send(
            "approval/respond", {"approvalId": asked["approvalId"], "decision": "approve"}
        )
        for name, sent, got in [
            ("plain", None, {}),
            ("plain", '{"page": "2"}', {"page": 2}),
            ("cached", {}, {}),
            ("ruled", {}, {"page": 1}),
            ("once", {}, {"page": 1}),
            ("confirmed", {}, {"page": 1}),
            ("fixed", {}, {"key": "k"}),
            ("lax", {"other": 1}, {"other": 1}),
        ]:
            assert host.value(name, sent)[-1]["params"]["arguments"] == got, name
        assert kind(host.call("plain", {"other": 1})) == "invalid_arguments"


def test_what_becomes_of_a_workers_answer(mirror):
    def error(code, **data):
        return {"error": {"code": code, "message": "why", "data": data}}

    issues = [{"path": "/page", "message": "too far"}]
    failed = {"kind": "tool_failed", "type": "Error", "ran": "yes"}
    with mirror([{"name": "say"}, {"name": "short", "maxResultChars": 2}]) as host:
        for answer, expected in [
            (error(1002, issues=issues), {"kind": "invalid_arguments", "issues": issues}),
            (error(1002), {"issues": [{"path": "", "message": "why"}], "ran": "no"}),
            (error(1006, type="Gone", traceback="at 1"), {"type": "Gone", "traceback": "at 1"}),
            (error(1003, reason="mine"), failed | {"reason": None}),
            (error(-32800), {"kind": "tool_failed"}),
            ({"error": "why"}, {"type": "InvalidResult"}),
            ({"result": {}}, {"type": "InvalidResult"}),
        ]:
            data = host.call("say", context={"answer": answer})["error"]["data"]
            assert {key: data.get(key) for key in expected} == expected, answer

        content = [{"type": "text", "text": "more"}]
        context = {"answer": {"result": {"value": "long", "text": "mine", "content": content}}}
        whole, cut = (host.call(name, context=context)["result"] for name in ("say", "short"))
        assert (whole["content"], "text" in whole) == (content, False)
        assert (cut["value"], cut["text"][:3]) == ("long", "lo\n")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("registers_without_id", "its tools/register has no id"),
        ("id_as_text", 'has the id "1", but the request had 1'),
        ("id_as_fraction", "has the id 1.0, but the request had 1"),
    ],
)
def test_the_sidecar_names_a_mistake_and_does_not_wait(serve, fault, cause):
    with serve([wrong_worker, fault]) as host:
        assert cause in host.call("refund")["error"]["message"]


def test_initialize_needs_no_params(binary):
    with Host(binary) as host:
        host.write(b'{"jsonrpc": "2.0", "id": 1, "method": "initialize"}\n')
        assert host.response(1)["result"]["protocolVersion"] == 1
