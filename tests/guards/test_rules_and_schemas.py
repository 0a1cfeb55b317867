"""Rules, validation and sidecall.toml, as a host meets them."""

import json
import subprocess

import pytest

from wire import Host, frame, kind, request, write

CONFIG = """
[tool.refund]
fixed = { currency = "EUR" }

[[rule]]
name = "large"
tool = "refund"
when = "args.amount * args.times > 100 && args.currency == 'EUR'"
action = "deny"
reason = "Zu groß."

[[rule]]
tool = "pairs"
when = "args.list.all(a, args.list.all(b, a <= b))"
action = "allow"
"""
REFUND = {
    "type": "object",
    "properties": {
        "amount": {"type": "number"},
        "times": {"type": "integer", "default": 1},
        "currency": {"type": "string"},
    },
}


@pytest.fixture(scope="module")
def host(binary, tmp_path_factory):
    config = write(tmp_path_factory.mktemp("rules") / "sidecall.toml", CONFIG)
    with Host(binary, "--config", config) as host:
        host.register("refund", REFUND)
        host.register("pairs")
        host.echo()
        yield host


@pytest.mark.parametrize(
    ("arguments", "outcome"),
    [
        ('{"amount": 100}', "ok"),
        ('{"amount": 100.000000000000000000000000001}', "denied"),
        ('{"amount": 100000000000000000000000000000}', "denied"),
        ('{"amount": "100.5"}', "denied"),
        ('{"amount": 33.34, "times": 3}', "denied"),
        ('{"amount": 101, "times": null}', "denied"),
        ('{"amount": 1e999999999}', "denied"),
        ("{}", "denied"),
        ('{"amount": 101, "currency": "USD"}', "invalid_arguments"),
        ('{"amount": 1, "amount": 101}', "invalid_arguments"),
    ],
)
def test_no_way_of_writing_an_amount_slips_under_a_rule(host, arguments, outcome):
    message = json.dumps(request("raw", "tools/call", {"name": "refund", "arguments": "HERE"}))
    host.write(frame(message.replace('"HERE"', arguments).encode()))
    assert kind(host.response("raw")) == outcome


def test_the_tool_gets_what_was_sent_and_fixed_and_the_defaults_that_rules_saw(host):
    assert host.value("refund", {"amount": "5"}) == {"amount": 5, "currency": "EUR", "times": 1}


def test_a_rule_that_would_take_for_ever_denies(host):
    assert kind(host.call("pairs", {"list": [1] * 100_000})) == "denied"
    assert kind(host.call("pairs", {"list": [1] * 10})) == "ok"


def test_an_unusable_schema_is_skipped_with_the_cause(host):
    tools = [{"name": "loops", "inputSchema": {"$ref": "#"}}]
    (skipped,) = host.result("tools/register", {"tools": tools})["skipped"]
    assert "references loop" in skipped["reason"]


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8-sig", "\n"), ("utf-16", "\r\n"), ("utf-8", "\r\n")]
)
def test_a_file_saved_on_windows_means_the_same(binary, tmp_path, encoding, newline):
    config = tmp_path / "sidecall.toml"
    config.write_text(CONFIG, encoding=encoding, newline=newline)
    with Host(binary, "--config", config) as host:
        host.register("refund", REFUND)
        assert host.call("refund", {"amount": 101})["error"]["data"]["reason"] == "Zu groß."


def test_a_bad_file_stops_the_start_and_shows_each_line(binary, tmp_path):
    bad = CONFIG.replace("fixed", "fixd").replace("args.times", "arg.times")
    argv = [binary, "serve", "--config", write(tmp_path / "sidecall.toml", bad)]
    done = subprocess.run(argv, input="", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    for expected in ("toml:2:1", "did you mean 'fixed'?", "toml:7:23", "did you mean 'args'?"):
        assert expected in done.stderr
