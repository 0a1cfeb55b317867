"""Large arguments are checked as text, and every guard still holds for them."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from wire import files_holding, frame, kind, request, schema

FILLER = "x" * 100_000
SCHEMA = schema(text="string", count="integer")


def large(**changes):
    return {"text": FILLER, "count": 1} | changes


def test_they_are_repaired_or_refused_like_small_ones(serve):
    host = serve()
    ran = host.echo()
    host.register("t", SCHEMA)
    assert host.value("t", large()) == host.value("t", large(count="1")) == large()
    assert kind(host.call("t", large(count="many"))) == "invalid_arguments"
    assert "Did you mean 'count'?" in host.call("t", large(cuont=2))["error"]["message"]
    call = frame(request("twice", "tools/call", {"name": "t", "arguments": large()}))
    host.write(call.replace(b'"count": 1', b'"count": "many", "count": 1'))
    assert "'count' is given twice" in host.response("twice")["error"]["message"]
    assert len(ran) == 2


def test_rules_approvers_and_the_cache_read_them(serve):
    host = serve(config='[[rule]]\ntool = "t"\nwhen = "args.count > 5"\naction = "deny"')
    host.echo(), host.register("t", SCHEMA, cacheTtl=600), host.register("u", SCHEMA, confirm=True)
    assert kind(host.call("t", large(count=6))) == "denied"
    hits = [host.call("t", large(count=count))["result"]["cached"] for count in (1, 2, 1)]
    assert hits == [False, False, True]

    call = host.start("u", large())
    asked = host.expect("approval/requested")["params"]
    assert asked["arguments"] == large()
    host.respond(asked["approvalId"], arguments=large(count=2))
    assert host.response(call)["result"]["value"] == large(count=2)


def test_fixed_and_secret_arguments_keep_their_meaning(serve, tmp_path):
    host = serve("--state", tmp_path / "state")
    host.echo()
    host.register("t", SCHEMA, fixed={"count": 7})
    assert host.value("t", {"text": FILLER}) == large(count=7)
    assert kind(host.call("t", large())) == "invalid_arguments"
    host.register("u", secret=["key"])
    assert host.value("u", large(key="open sesame"))["key"] == "open sesame"
    host.finish()
    assert files_holding(tmp_path / "state", "open sesame") == []


def test_their_layout_reaches_neither_a_worker_nor_the_ledger(serve, binary, tmp_path):
    state = ("--state", tmp_path / "state")
    tools = "def size(text: str, count: int):\n    return len(text) * count"
    host = serve(*state, tools=tools, headers=True)
    call = request("pretty", "tools/call", {"name": "size", "arguments": large()})
    host.write(frame(json.dumps(call, indent=2).encode(), headers=True))
    assert host.response("pretty")["result"]["value"] == len(FILLER)
    subprocess.run([binary, "ledger", "verify", *state], check=True)
    exported = subprocess.check_output([binary, "ledger", "export", *state]).splitlines()
    assert len([json.loads(line) for line in exported]) == len(host.ledger())


def test_a_rule_knows_their_properties_by_one_name(serve):
    rule = "has(args.count) && args.count > 5"
    host = serve(config=f'[[rule]]\ntool = "t"\nwhen = "{rule}"\naction = "deny"')
    host.echo()
    count = {"type": "integer", "x-aliases": ["amount"]}
    host.register("t", {"properties": {"count": count}, "additionalProperties": True})
    assert host.value("t", {"text": FILLER, "amount": 1}) == large()
    assert kind(host.call("t", {"text": FILLER, "amount": 6})) == "denied"


def test_only_those_that_must_be_rewritten_are_bounded_by_their_values(serve):
    host = serve(config="[limits]\ntree_values = 1000")
    host.echo()
    count = {"type": "integer", "x-aliases": ["amount"], "default": 7}
    host.register(
        "t", {"properties": {"count": count, "data": {"uniqueItems": True}}}, confirm=True
    )
    data = list(range(20_000))
    call = host.start("t", json.dumps({"data": data}))
    host.respond(host.expect("approval/requested")["params"]["approvalId"])
    assert host.response(call)["result"]["value"] == {"data": data, "count": 7}
    assert host.call("t", {"data": data, "amount": 1})["error"]["data"]["limit"] == "tree_values"
    assert kind(host.call("t", {"data": [*data, 1.0]})) == "invalid_arguments"
    assert "Did you mean 'count'?" in host.call("t", {"data": data, "cuont": 1})["error"]["message"]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_no_guard_takes_many_times_their_size(serve):
    host = serve(config='[[rule]]\nwhen = "size(args.data) < args.n"\naction = "deny"')
    host.handlers["hooks/before"] = lambda call: {"arguments": call["arguments"] | {"n": 2}}
    host.handlers["tools/execute"] = lambda call: {"value": call["arguments"]["n"]}
    properties = {"n": {"default": 1}, "key": {}, "data": {}}
    host.register("t", {"properties": properties}, cacheTtl=9, secret=["key"])
    host.result("hooks/register", {"before": ["*"]})

    def peak():
        status = Path(f"/proc/{host.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024

    assert host.value("t", {"key": "hunter2", "data": [1] * 30_000}) == 2
    before, arguments = peak(), {"key": "hunter2", "data": [1] * 500_000}
    assert host.value("t", arguments) == 2
    assert peak() - before < 15 * len(json.dumps(arguments))
