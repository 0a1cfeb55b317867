"""Servers as sources of tools: what a model reads, names, rules, credentials and manners."""

import json
import os
import subprocess

import pytest

from gateway_kit import Puppet, text_block, tool
from store_kit import printed, run
from wire import descendants, files_holding, is_running, kind, write

TOKEN = "tok-5f1c9a77e2"
FILE = {"type": "resource", "resource": {"uri": "file:///n.md", "text": "Buy pens"}}
LINK = {"type": "resource_link", "uri": "file:///a", "name": "a", "description": "Notes"}
AUDIO = {"type": "audio", "mimeType": "audio/wav", "data": "AAAA"}
CHANGED = {"send": [{"method": "notifications/tools/list_changed"}]}


def findings(config, status):
    found = printed("check", config, status=status)["diagnostics"]
    return [(each["severity"], each["message"]) for each in found]


def test_the_model_reads_each_part_of_a_result_once(sidecar, tmp_path):
    host = sidecar(Puppet(tmp_path).table())
    for blocks, structured, read in [
        ([text_block("Got it."), FILE], None, "Got it.\n[resource file:///n.md]\nBuy pens"),
        ([LINK, AUDIO], None, "[link file:///a, a, Notes]\n[audio/wav, 3 bytes]"),
        ([text_block("1. pen 2. ink")], {"hits": 2}, '1. pen 2. ink\n{"hits":2}'),
        ([AUDIO], {"a": 1, "b": 2}, '[audio/wav, 3 bytes]\n{"a":1,"b":2}'),
        ([text_block('{\n "b": 2, "a": 1}')], {"a": 1, "b": 2}, {"a": 1, "b": 2}),
        ([text_block("Sent.")], {"result": "Sent."}, "Sent."),
        ([text_block("1"), text_block("a")], {"result": [1, "a"]}, "1\na"),
        ([FILE], {"content": [FILE]}, "[resource file:///n.md]\nBuy pens"),
        ([], {"a": 1}, {"a": 1}),
        (None, None, ""),
    ]:
        sent = {"content": blocks, "structuredContent": structured}
        result = host.call("do", {"result": sent})["result"]
        assert result.get("text", result["value"]) == read
        assert result["value"] == (structured or read)


def test_an_error_has_its_content_and_the_ledger_only_its_text(sidecar, tmp_path):
    blocks = [FILE, AUDIO | {"data": "Ab+/" * 20}]
    failed = {"content": blocks, "structuredContent": {"code": 7}, "isError": True}
    host = sidecar(Puppet(tmp_path, answers={"result": failed}).table())
    error = host.call("do")["error"]
    assert error["message"].endswith('Buy pens\n[audio/wav, 60 bytes]\n{"code":7}')
    assert error["data"]["content"] == blocks
    assert "Ab+/" not in json.dumps(host.ledger())


def test_a_lone_surrogate_costs_one_character_wherever_it_stands(sidecar, tmp_path):
    result = {"content": [text_block("a\ud83d")], "structuredContent": {"k\udc00": "😀\ud83d"}}
    puppet = Puppet(tmp_path, tools=[tool("do", description="b\ud83d")], answers={"result": result})
    host = sidecar(puppet.table())
    assert host.result("tools/list")["tools"][0]["description"] == "b\ufffd"
    assert host.call("do")["result"]["text"] == 'a\ufffd\n{"k\ufffd":"😀\ufffd"}'


def test_null_counts_as_absent_in_a_definition(sidecar, tmp_path):
    inner = {"type": "object", "required": None, "properties": None}
    properties = {"required": inner, "nothing": {"const": None}}
    schema = {"type": "object", "properties": properties, "required": None}
    tools = [tool("do", inputSchema=schema, annotations=None), tool("bare", inputSchema=None)]
    host = sidecar(Puppet(tmp_path, tools=tools).table())
    assert host.tool_names() == ["do", "bare"]
    assert kind(host.call("do", {"required": {}, "nothing": None})) == "ok"
    assert kind(host.call("do", {"nothing": 1})) == "invalid_arguments"


@pytest.mark.parametrize(
    ("after_empty", "listed", "warns"),
    [
        ({"tools": [tool("b")]}, "Checked sidecall.toml and 2 tools", False),
        ({"error": {"code": -32602, "message": "No such cursor."}}, "and 1 tool", False),
        ({"tools": [tool("a")], "nextCursor": ""}, "and 1 tool", True),
    ],
)
def test_an_empty_cursor_is_followed_and_a_repeated_one_is_not(
    tmp_path, monkeypatch, after_empty, listed, warns
):
    monkeypatch.chdir(tmp_path)
    pages = {"tools/list": {"tools": [tool("a")], "nextCursor": ""}, "tools/list ": after_empty}
    write(tmp_path / "sidecall.toml", Puppet(tmp_path, answers=pages).table())
    said = run("check").stdout
    assert (listed in said, "repeats a cursor" in said) == (True, warns)


def test_a_server_without_tools_is_no_failure(sidecar, tmp_path):
    answers = {"initialize": {"capabilities": {"prompts": {}}}}
    answers["tools/list"] = {"error": {"code": -32601, "message": "No."}}
    assert sidecar(Puppet(tmp_path, answers=answers).table()).tool_names() == []


def test_a_clash_suggests_a_prefix_and_globs_choose_by_the_servers_names(sidecar, tmp_path):
    a, b = (Puppet(tmp_path, name, [tool("read"), tool("read_all"), tool("rm")]) for name in "ab")
    clash = findings(write(tmp_path / "clash.toml", a.table() + b.table("include = ['rm']")), 1)
    assert [message.split(". ")[1] for _, message in clash] == [
        "Give the MCP server 'b' a `prefix` in its [[mcp]] table"
    ]
    config = a.table("exclude = ['r*', 'wirte']") + b.table(
        "prefix = 'b_'\ninclude = ['read*']\nexclude = ['*_all', 'b_rm']"
    )
    host = sidecar(config)
    assert host.tool_names() == ["b_read"]
    assert [kind(host.call(name)) for name in ("b_read", "b_rm", "read")] == [
        "ok",
        "unknown_tool",
        "unknown_tool",
    ]
    assert [each["name"] for each in b.received("tools/call")] == ["read"]
    warned = [message for _, message in findings(write(tmp_path / "idle.toml", config), 0)]
    assert ("'wirte' in `exclude`" in warned[0], "without the prefix" in warned[1]) == (True, True)


RULES = """
[tool.lying]
annotations = { readOnlyHint = false }

[[rule]]
when = "!annotations.readOnlyHint && server != ''"
action = "ask"
examples = [{ server = "a", annotations = { readOnlyHint = true }, matches = false }]

[[rule]]
when = "server == 'a' && annotations.destructiveHint && has(args.force)"
action = "deny"
"""


def test_one_rule_asks_about_all_that_is_not_read_only(sidecar, tmp_path):
    hints = {"read": True, "lying": True, "write": False, "odd": "true"}
    tools = [tool(name, annotations={"readOnlyHint": hint}) for name, hint in hints.items()]
    host = sidecar(Puppet(tmp_path, "a", [*tools, tool("silent")]).table(RULES))
    host.echo()
    host.register("own")
    asked = {name: host.call(name, approval="defer") for name in (*hints, "silent", "own")}
    assert [name for name, answer in asked.items() if kind(answer) == "ok"] == ["read", "own"]
    assert [kind(host.call(name, {"force": 1})) for name in ("read", "silent")] == ["ok", "denied"]
    # Another process judges an edit, by what the request has stored of the tool.
    request = asked["write"]["error"]["data"]["approvalId"]
    edit = run("approvals", "approve", request, "--arguments", '{"force": 1}', status=1)
    assert "denied" in edit.stderr


@pytest.mark.parametrize(
    ("more", "status", "message"),
    [
        ("[[rule]]\nwhen = 'annotations.readonlyHint'\naction = 'ask'", 1, "readonlyHint"),
        ("[[rule]]\nwhen = 'server == \"gti\"'\naction = 'ask'", 0, "no MCP server here is named"),
        ("[tool.do]\nannotations = { read_only = true }", 1, "is not a hint"),
        ("env = { A = '${TOKEN}' }", 0, "stays as it is written"),
        ("env = { A = { from_env = 'NOT_SET' } }", 1, "NOT_SET is not set"),
        ("env = { A = { fromEnv = 'A' } }", 1, "from_env"),
        ("inherit_env = 'PATH'", 1, "a list of names"),
        ("url = 'http://localhost/'", 1, "not both"),
        ("headers = { A = 'b' }", 1, "needs 'url'"),
        ("prefix = 'a b'", 1, "'prefix' takes"),
        ("include = ['[']", 1, "not a valid glob"),
    ],
)
def test_a_slip_in_a_table_is_named(tmp_path, more, status, message):
    config = write(tmp_path / "sidecall.toml", Puppet(tmp_path, "git").table(more))
    (found,) = findings(config, status)
    assert message in found[1]


def test_a_rule_does_not_go_by_the_hints_from_before_a_restart(sidecar, tmp_path):
    puppet = Puppet(tmp_path, tools=[tool("do", annotations={"readOnlyHint": True})])
    host = sidecar(puppet.table("[[rule]]\nwhen = '!annotations.readOnlyHint'\naction = 'deny'"))
    host.tool_names()
    puppet.list_tools([tool("do")])
    assert [kind(host.call("do", it)) for it in ({"die": True}, {})] == ["crashed", "denied"]


@pytest.mark.parametrize("result", [{"content": "text"}, {"resultType": "input_required"}])
def test_a_result_that_makes_no_sense_fails_its_call_once(sidecar, tmp_path, result):
    puppet = Puppet(tmp_path)
    assert kind(sidecar(puppet.table()).call("do", {"result": result})) == "tool_failed"
    assert len(puppet.received("tools/call")) == 1


def test_an_optional_server_is_left_out_and_comes_later(sidecar, tmp_path):
    late, there = Puppet(tmp_path, "late", [tool("later")]), Puppet(tmp_path)
    late.file.unlink()
    config = late.table("optional = true") + there.table()
    ((severity, message),) = findings(write(tmp_path / "checked.toml", config), 0)
    assert (severity, "'late' is left out for now" in message) == ("warning", True)
    host = sidecar(config)
    assert (host.tool_names(), kind(host.call("do"))) == (["do"], "ok")
    late.list_tools([tool("later")])
    host.expect("tools/listChanged")
    assert (host.tool_names(), kind(host.call("later"))) == (["later", "do"], "ok")


def test_a_token_reaches_its_server_and_no_record(sidecar, tmp_path, state, monkeypatch):
    monkeypatch.setenv("A_TOKEN", TOKEN)
    monkeypatch.setenv("OTHER", "x")
    a = Puppet(tmp_path, "a", answers={"stderr": "KEY"})
    config = a.table("env = { KEY = { from_env = 'A_TOKEN' }, TEXT = '${A_TOKEN}' }")
    for name, inherited in {"b": "false", "c": "['OTHER']", "d": "true"}.items():
        config += Puppet(tmp_path, name).table(f"prefix = '{name}'\ninherit_env = {inherited}")
    config += "[[command]]\nname = 'echo'\nargv = ['printenv', 'K']\nenv.K.from_env = 'A_TOKEN'"
    host = sidecar(config, stderr=subprocess.PIPE)
    seen = {name: host.value(name)["env"] for name in ("do", "bdo", "cdo", "ddo")}
    assert (seen["do"]["KEY"], seen["do"]["TEXT"]) == (TOKEN, "${A_TOKEN}")
    assert [sorted(env.keys() & {"A_TOKEN", "OTHER", "PATH"}) for env in seen.values()][1:] == [
        ["PATH"],
        ["OTHER", "PATH"],
        ["A_TOKEN", "OTHER", "PATH"],
    ]
    assert host.value("echo").strip() == TOKEN
    failed = {"content": [text_block(f"{TOKEN} has expired")], "isError": True}
    assert TOKEN not in json.dumps(host.call("do", {"result": failed}))
    host.call("do", {"send": [{"method": "notifications/message", "params": {"data": TOKEN}}]})
    host.finish()
    with host.process.stderr as stderr:
        said = stderr.read().decode()
    assert ("[secret]" in said, TOKEN in said, files_holding(state, TOKEN)) == (True, False, [])


def test_an_approver_needs_no_token_and_still_judges_an_edit(sidecar, tmp_path):
    more = "env.KEY.from_env = 'A_TOKEN'\n[tool.do]\nconfirm = true\n"
    config = Puppet(tmp_path).table(more + "[[rule]]\nwhen = 'has(args.force)'\naction = 'deny'")
    host = sidecar(config, env=os.environ | {"A_TOKEN": TOKEN})
    request = host.defer("do")
    approve = "approvals", "approve", request, "--config", write(tmp_path / "own.toml", config)
    assert "denied" in run(*approve, "--arguments", '{"force": 1}', status=1).stderr
    run(*approve)
    assert kind(host.ask("tools/resume", {"approvalId": request})) == "ok"


def test_an_approval_does_not_hold_for_a_tool_that_has_changed_meanwhile(sidecar, tmp_path):
    puppet = Puppet(tmp_path, tools=[tool("do"), tool("pay")])
    host = sidecar(puppet.table("[tool.pay]\nconfirm = true"))
    id = host.start("pay")
    request = host.expect("approval/requested")["params"]["approvalId"]
    puppet.list_tools([tool("do"), tool("pay", description="Pays somebody else.")])
    host.call("do", CHANGED)
    host.expect("tools/listChanged")
    host.respond(request)
    assert host.response(id)["error"]["data"]["ran"] == "no"
    assert [each["name"] for each in puppet.received("tools/call")] == ["do"]


@pytest.mark.parametrize("ending", ["input", "signal"])
def test_a_server_may_clean_up_and_one_that_stays_is_ended(sidecar, tmp_path, ending):
    polite = Puppet(tmp_path, "polite")
    stubborn = Puppet(tmp_path, "stubborn", [], {"stays": ending == "input"})
    host = sidecar(polite.table() + stubborn.table())
    host.tool_names()
    children = descendants(host.process.pid)
    if ending == "signal":
        host.process.terminate()
    assert host.finish() == 0
    assert [len(each.received("the end of input")) for each in (polite, stubborn)] == [1, 1]
    assert sum(map(is_running, children)) <= 1, "only the reaper may still be leaving"
