"""What an editor's extension asks for: lenses, skeletons and the inbox."""

import json
import os
import signal
import subprocess

import pytest

import exact_numbers as exact
from lsp_client import EDITOR, position
from wire import write

REFRESHES = {**EDITOR, "workspace": {"codeLens": {"refreshSupport": True}}}

SHAPES = """
[[command]]
name = "shapes"
argv = ["true"]

[command.input_schema]
type = "object"
required = ["text", "password", "tree", "undescribed"]

[command.input_schema.properties]
text.type = "string"
exact = { type = "number", default = 1.123456789012345678 }
least = { type = "integer", minimum = 1 }
flag.type = ["boolean", "null"]
unit.anyOf = [{ type = "null" }, { enum = ["C", "F"] }]
words = { type = "array", items.type = "string" }
pair = { type = "array", prefixItems = [{ type = "string" }, { type = "integer" }] }
logins = { type = "array", items."$ref" = "#/$defs/login" }
login = { "$ref" = "#/$defs/login", default = { key = "hunter1" } }
tree."$ref" = "#/$defs/tree"
password = { type = "string", default = "hunter2" }
token = { type = "string", default = "hunter3" }
region.type = "string"

[command.input_schema."$defs".login]
required = ["key"]
properties.user.default = "me"
properties.key = { type = "string", x-secret = true, default = "hunter4" }

[command.input_schema."$defs".tree]
properties.label.type = "string"
properties.children = { type = "array", items."$ref" = "#/$defs/tree" }

[tool.shapes]
secret = ["password", "token"]
fixed.region = "eu"
"""


def command(editor, name, *arguments):
    params = {"command": f"sidecall.{name}", "arguments": arguments}
    return editor.answer(editor.start("workspace/executeCommand", params))


def lenses(editor, name):
    found = editor.request("textDocument/codeLens", {"textDocument": {"uri": editor.uri(name)}})
    assert {(it["command"]["title"], it["command"]["command"]) for it in found} <= {
        ("Run", "sidecall.run")
    }
    return {it["command"]["arguments"][0]: it["range"]["start"]["line"] for it in found}


def test_each_tool_has_a_lens_that_follows_it(connect, folder):
    write(folder / "sidecall.toml", exact.PAY)
    flags = "--tools", "tools.py", "--config", "sidecall.toml"
    editor = connect(*flags, capabilities=REFRESHES, options={"lenses": True})
    editor.request("tools/list", {})
    text = (folder / "tools.py").read_text()
    found = lenses(editor, "tools.py")
    assert list(found) == ["get_weather", "refund", "count"]
    assert found["refund"] == position(text, "@tool(confirm")["line"]
    assert lenses(editor, "sidecall.toml") == {"pay": 0}
    assert lenses(editor, "absent.py") == {}

    editor.open("tools.py", "\ufeff# Not saved.\r\n" + text.replace("\n", "\r\n"))
    assert lenses(editor, "tools.py")["refund"] == found["refund"] + 1

    editor.change("tools.py", "\n\n" + text)
    (folder / "tools.py").write_text("\n\n" + text)
    refresh = editor.expect("workspace/codeLens/refresh")
    editor.send(id=refresh["id"], result=None)
    assert lenses(editor, "tools.py")["refund"] == found["refund"] + 2


def test_an_editor_that_did_not_ask_gets_no_lens(connect, folder):
    editor = connect("--config", write(folder / "sidecall.toml", exact.PAY))
    assert "codeLensProvider" not in editor.capabilities
    assert lenses(editor, "sidecall.toml") == {}


def test_a_skeleton_has_every_shape_and_no_secret(connect, folder):
    editor = connect("--config", write(folder / "sidecall.toml", SHAPES))
    text = command(editor, "skeleton", "shapes")["result"]
    assert '\n  "exact": 1.123456789012345678,\n' in text
    assert json.loads(text, parse_float=str) == {
        "text": "",
        "exact": "1.123456789012345678",
        "least": 1,
        "flag": False,
        "unit": "C",
        "words": [],
        "pair": ["", 0],
        "logins": [{"user": "me", "key": ""}],
        "tree": {"label": "", "children": []},
        "password": "",
        "undescribed": None,
    }
    assert command(editor, "skeleton", "shaeps")["error"]["data"]["kind"] == "unknown_tool"
    assert "takes a tool's name" in command(editor, "skeleton")["error"]["message"]


@pytest.fixture
def inbox(connect, folder):
    write(folder / "sidecall.toml", exact.PAY + 'secret = ["memo"]\n')
    return connect("--config", "sidecall.toml", "--state", "state", options={"inbox": True})


@pytest.fixture
def agent(binary, folder, inbox):
    """A call in another process, which waits for an answer."""
    argv = [binary, "call", "pay", exact.arguments("hunter2"), "--approval", "external"]
    argv += ["--state", "state"]
    with subprocess.Popen(argv, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        yield process
        process.kill()


def announced(editor):
    editor.expect("approval/listChanged")
    return [it["approvalId"] for it in editor.request("approval/list", {})["approvals"]]


def test_another_processs_request_is_announced_edited_and_approved(inbox, agent):
    [id] = announced(inbox)
    text = command(inbox, "approvalArguments", id)["result"]
    assert f'\n  "amount": {exact.AMOUNT},\n  "account": {exact.ACCOUNT},\n' in text
    assert "hunter2" not in text

    for edit, cause in [
        (text.replace(",", "", 1), "at line 3 column 3"),
        ("null", "must be a JSON object"),
        (text.replace(exact.AMOUNT, "[]"), "'amount' must be a number"),
    ]:
        assert cause in command(inbox, "approve", id, edit)["error"]["message"]
    edit = "\ufeff" + text.replace("1.1", "2.1").replace("\n", "\r\n")
    assert command(inbox, "approve", id, edit)["result"] == {}
    assert agent.stdout.read().startswith(f"2{exact.AMOUNT[1:]} {exact.ACCOUNT} ")
    while announced(inbox):
        pass
    assert "no open approval request" in command(inbox, "approvalArguments", id)["error"]["message"]


def test_a_request_whose_agent_dies_is_announced_as_gone(inbox, agent):
    assert announced(inbox)
    os.kill(agent.pid, signal.SIGKILL)
    assert announced(inbox) == []


def test_the_editors_own_requests_are_announced_too(inbox):
    call = inbox.start("tools/call", {"name": "pay", "arguments": json.loads(exact.arguments("m"))})
    [id] = announced(inbox)
    inbox.request("approval/respond", {"approvalId": id, "decision": "deny"})
    assert inbox.answer(call)["error"]["data"]["kind"] == "denied"
    assert announced(inbox) == []
