"""A secret's value is nowhere in the state folder, the logs, an error or an event."""

import json
import os
from pathlib import Path

import pytest

from wire import files_holding, kind

SECRET = "hunter2-'\\ü-correct-horse"
TOOLS = """
import os, sys
from sidecall import ToolContext, tool

@tool(secret=["password"], cache_ttl=600, retries=1)
def login(password: str, then: str, ctx: ToolContext):
    print("using", password, repr(password), file=sys.stderr, flush=True)
    ctx.progress({"sent": password})
    if then == "raise":
        raise ValueError(f"{password!r} is wrong: {password}")
    if then == "crash":
        os._exit(1)
    return {password: [f"<{password}>"]}

@tool(secret=["password"], confirm=True)
def wire(password: str, amount: int):
    return [password[::-1], amount]
"""


def test_a_secret_is_masked_everywhere_but_in_the_result(serve, state, tmp_path):
    with open(tmp_path / "stderr", "w") as stderr:
        host = serve(tools=TOOLS, stderr=stderr, env=os.environ | {"SIDECALL_LOG": "trace"})
    good = {"password": SECRET, "then": "return"}
    assert SECRET in host.value("login", good, progressToken=1)
    errors = [
        host.call(name, arguments, **params)
        for name, arguments, params in [
            ("login", good | {"then": "raise"}, {}),
            ("login", good | {"then": "crash"}, {}),
            ("login", {"pasword": SECRET, "then": "return"}, {}),
            ("login", good | {"password": [SECRET]}, {}),
            ("login", json.dumps(good)[:-1], {}),
            ("logn", good, {}),
            ("wire", {"password": SECRET, "amount": 1}, {"approval": "defer"}),
        ]
    ]
    assert list(map(kind, errors)) == [
        *("tool_failed", "crashed"),
        *["invalid_arguments"] * 3,
        *("unknown_tool", "denied"),
    ]

    id = host.start("wire", {"password": SECRET, "amount": 1}, approval="external")
    asked = host.expect("approval/requested")["params"]
    other = serve()
    new_secret = asked["arguments"] | {"password": "correct-horse-2"}
    assert kind(other.respond(asked["approvalId"], arguments=new_secret)) == "invalid_arguments"
    other.respond(asked["approvalId"], arguments=asked["arguments"] | {"amount": 2})
    assert host.response(id)["result"]["value"] == [SECRET[::-1], 2]

    seen = json.dumps([errors, asked, host.ledger(), host.unread])
    assert (host.finish(), other.finish()) == (0, 0)
    assert "using [secret]" in (tmp_path / "stderr").read_text()
    assert list(Path(state, "logs").iterdir())
    for part in ("hunter2", "correct-horse"):
        assert part not in seen + (tmp_path / "stderr").read_text()
        assert files_holding(state, part) == []


def test_a_secret_cannot_hide_another_argument_from_the_approver(serve):
    host = serve()
    host.register("pay", secret=["pin"], confirm=True)
    assert kind(host.call("pay", {"to": "eve@example.org", "pin": "eve@"})) == "invalid_arguments"
    host.start("pay", {"amount": 91234, "pin": "1234"})
    shown = host.expect("approval/requested")["params"]["arguments"]
    assert shown == {"amount": 91234, "pin": "[secret]"}


def test_the_secret_of_a_tool_that_was_left_out_is_not_recorded(serve):
    host = serve(tools="def send(text: str): ...", config="[tool.send]\nsecret = ['txt']")
    assert "left out" in host.call("send", {"text": SECRET})["error"]["message"]
    assert host.ledger()[0]["arguments"] is None


def test_the_size_of_a_secret_is_bounded(serve):
    host = serve()
    host.echo(), host.register("t", secret=["keys"])
    assert kind(host.call("t", {"keys": [f"key-{n}" for n in range(5_000)]})) == "ok"
    assert kind(host.call("t", {"keys": "k" * 2**16})) == "limit"
    assert "key-" not in json.dumps(host.ledger()) and "kkk" not in json.dumps(host.ledger())


MARKED = {"type": "string", "x-secret": True}
LOGINS = {
    "properties": {"logins": {"items": {"$ref": "#/$defs/login"}}, "memo": {"type": "string"}},
    "$defs": {"login": {"properties": {"password": MARKED, "next": {"$ref": "#/$defs/login"}}}},
}


def test_a_marked_schema_is_secret_at_any_depth_and_survives_an_edit_beside_it(serve, tmp_path):
    host = serve("--state", tmp_path / "state")
    host.echo(), host.register("t", LOGINS, confirm=True)
    assert "x-secret" not in str(host.result("tools/list"))

    def logins(user, first, second):
        return {"logins": [{"user": user, "password": first, "next": {"password": second}}]}

    call = host.start("t", logins("ann", "password", "hunter2"))
    asked = host.expect("approval/requested")["params"]
    assert asked["arguments"] == logins("ann", "[secret]", "[secret]")
    host.respond(asked["approvalId"], arguments=logins("bo", "[secret]", "[secret]"))
    assert host.response(call)["result"]["value"] == logins("bo", "password", "hunter2")
    host.finish()
    assert files_holding(tmp_path / "state", "hunter2") == []


@pytest.mark.parametrize(
    ("key", "options"),
    [
        ({"default": "hunter2"}, {"secret": ["key"]}),
        ({"default": "hunter2", "x-secret": True}, {}),
        ({}, {"secret": ["key"], "fixed": {"key": "hunter2"}}),
    ],
)
def test_a_call_whose_secret_comes_from_its_tool_can_be_deferred(serve, tmp_path, key, options):
    host = serve("--state", tmp_path / "state")
    host.echo()
    host.register("t", {"properties": {"key": key, "n": {}}}, confirm=True, **options)
    asked = host.defer("t", {"n": 1})
    assert kind(host.respond(asked, arguments={"n": 2, "key": "other"})) == "invalid_arguments"
    assert kind(host.respond(asked, arguments={"n": 2, "key": "[secret]"})) == "ok"
    result = host.result("tools/resume", {"approvalId": asked})
    assert result["value"] == {"n": 2, "key": "hunter2"}
    assert result["masked"]["value"] == {"n": 2, "key": "[secret]"}
    assert kind(host.call("t", {"key": "mine"}, approval="defer")) in (
        "denied",
        "invalid_arguments",
    )
    host.finish()
    assert files_holding(tmp_path / "state", "hunter2") == []
