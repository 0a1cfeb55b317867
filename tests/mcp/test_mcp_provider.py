"""MCP servers behind `[[mcp]]`."""

import json
import os
import signal
import sys
from pathlib import Path

import pytest

from wire import Host, frame, growing_timeouts, is_running, kind, request, wait_until, write

HERE = Path(__file__).parent
SCRIPTED = [sys.executable, HERE / "scripted_server.py"]
RULES = """
[[rule]]
tool = "transfer"
when = "args.amount > 100"
action = "ask"

[[rule]]
tool = "transfer"
when = "args.amount > 1000"
action = "deny"
"""


@pytest.fixture
def serving(binary, tmp_path):
    def serving(argv, more=""):
        config = f"[[mcp]]\nname = 'behind'\nargv = {json.dumps(list(map(str, argv)))}\n{more}"
        return Host(binary, "--config", write(tmp_path / "sidecall.toml", config))

    return serving


@pytest.mark.parametrize(
    ("environment", "modern"), [("main", False), ("successors", False), ("successors", True)]
)
def test_an_official_server_gains_rules_approval_and_a_ledger(
    serving, python_of, environment, modern
):
    front = [sys.executable, HERE / "modern_only.py"] if modern else []
    with serving([*front, python_of(environment), HERE / "python_server.py"], RULES) as host:
        assert host.tool_names() == ["transfer", "chart", "grow"]
        assert host.value("transfer", {"amount": "12.5"}) == {"sent": 12.5}
        assert kind(host.call("transfer", {"amuont": 1})) == "invalid_arguments"
        assert kind(host.call("transfer", {"amount": 1000.5})) == "denied"
        assert kind(host.call("transfer", {"amount": -1})) == "tool_failed"

        id = host.start("transfer", {"amount": 500})
        asked = host.expect("approval/requested")["params"]
        host.respond(asked["approvalId"], arguments={"amount": 200})
        assert host.response(id)["result"]["value"] == {"sent": 200}
        outcomes = sorted(entry["outcome"] for entry in host.ledger(tool="transfer"))
        assert outcomes == ["denied", "invalid_arguments", "ok", "ok", "tool_failed"]

        chart = host.call("chart")["result"]
        assert chart["value"] == "The balance.\n[image/png, 4 bytes]"
        assert chart["content"][1]["data"] == "iVBORw=="
        host.value("grow")
        host.expect("tools/listChanged")
        assert host.value("grown") == "new"


@pytest.mark.parametrize("flags", [[], ["--circle"]])
def test_every_page_is_listed_and_one_bad_tool_costs_only_itself(serving, flags):
    with serving([*SCRIPTED, *flags]) as host:
        assert host.tool_names() == ["give", "grow", "hang", "die", "pid", "retry"]


def test_results_pass_through_whole(serving):
    blocks = [{"type": "text", "text": "a", "annotations": {"priority": 0.3}}, {"type": "new"}]
    structured = {"z": 10**30 + 1, "a": [0.1]}
    with serving(SCRIPTED) as host:
        result = host.call("give", {"content": blocks, "structuredContent": structured})["result"]
        assert (json.dumps(result["value"]), result["content"]) == (json.dumps(structured), blocks)
        failed = host.call("give", {"content": [{"type": "text", "text": "No."}], "isError": True})
        assert (kind(failed), failed["error"]["message"][-3:]) == ("tool_failed", "No.")
        assert kind(host.call("give", {"neither": 1})) == "tool_failed"
        assert kind(host.call("retry")) == "ok"
        asks = {"resultType": "input_required", "inputRequests": {"a": {"method": "roots/list"}}}
        assert "asks for input" in host.call("give", asks)["error"]["message"]


BASE64 = "Ab+/" * 1000
IMAGE = {"type": "image", "mimeType": "image/png", "data": BASE64}


@pytest.mark.parametrize("options", ["", "[tool.give]\nmax_result_chars = 10"])
@pytest.mark.parametrize(
    ("block", "placeholder"),
    [
        (IMAGE, "[image/png, 3000 bytes]"),
        ({"type": "audio", "mimeType": "audio/wav", "data": BASE64}, "[audio/wav, 3000 bytes]"),
        ({"type": "resource", "resource": {"uri": "a:", "blob": BASE64}}, "[resource, 3000 bytes]"),
    ],
)
def test_base64_is_only_in_the_content(serving, options, block, placeholder):
    with serving(SCRIPTED, options) as host:
        result = host.call("give", {"content": [block]})["result"]
        assert (result["value"], result.pop("content")) == (placeholder, [block])
        assert "Ab+/" not in json.dumps(result)


def test_copies_of_an_image_are_replaced_too(serving):
    placeholder = "[image/png, 3000 bytes]"
    with serving(SCRIPTED) as host:
        copies = {"all": [IMAGE], "url": f"data:image/png;base64,{BASE64}", "hash": "0f" * 32}
        assert host.value("give", {"content": [IMAGE], "structuredContent": copies}) == {
            "all": [{**IMAGE, "data": placeholder}],
            "url": f"data:image/png;base64,{placeholder}",
            "hash": "0f" * 32,
        }
        blocks = [{"type": "text", "text": json.dumps(IMAGE)}, IMAGE]
        assert "Ab+/" not in host.value("give", {"content": blocks})
        failed = host.call("give", {"content": blocks, "isError": True})
        assert "Ab+/" not in failed["error"]["message"]


def time_out(host, saying):
    """The error of a call of `hang` that has timed out at the stage with these words."""
    for seconds in growing_timeouts():
        error = host.call("hang", timeout=seconds)["error"]
        if saying in error["message"]:
            return error


def test_a_call_that_is_cut_short_is_told_and_said_not_to_have_stopped(serving):
    with serving(SCRIPTED) as host:
        id = host.start("hang", progressToken="t")
        assert host.expect("$/progress")["params"]["value"] == {"progress": 0.25, "total": 1.5}
        host.cancel(id)
        for error in (host.response(id)["error"], time_out(host, saying="could not be stopped")):
            assert error["data"]["stopped"] is False
        assert host.value("pid")["told"] == ["cancelled", "cancelled"]


def hanging(host):
    """Starts a call of `hang`, and waits until the server has it."""
    id = host.start("hang", progressToken="t")
    host.expect("$/progress")
    return id


def abandon(host):
    """Cancels a call that the server has, and returns its invocation's id."""
    id = hanging(host)
    host.cancel(id)
    return host.response(id)["error"]["data"]["invocationId"]


def test_a_cancelled_call_keeps_its_slot_until_its_late_answer(serving):
    options = "cancel_timeout = 600\n[tool.hang]\nmax_concurrency = 1"
    with serving([*SCRIPTED, "--late"], options) as host:
        first, invocation = host.value("pid")["pid"], abandon(host)
        assert time_out(host, saying="max_concurrency")["data"]["ran"] == "no"

        host.value("give", {"content": [{"type": "text", "text": "Done after all."}]})
        hanging(host)
        late = wait_until(lambda: host.ledger(invocationId=invocation)[0].get("late"))
        assert (late["value"], host.value("pid")["pid"]) == ("Done after all.", first)


def test_a_silent_server_is_restarted_for_the_slot_once_no_call_uses_it(serving):
    with serving(SCRIPTED, "cancel_timeout = 0.05\n[tool.hang]\nmax_concurrency = 2") as host:
        first, other = host.value("pid")["pid"], hanging(host)
        abandon(host)
        assert host.call("hang", timeout=0.3)["error"]["data"]["ran"] == "no"
        assert host.value("pid")["pid"] == first

        host.cancel(other)
        assert kind(host.response(other)) == "cancelled"
        hanging(host)
        assert not is_running(first)


def test_without_max_concurrency_a_silent_server_is_left_alone(serving):
    with serving(SCRIPTED, "cancel_timeout = 0.05\n[limits]\ncalls_in_flight = 1") as host:
        first = host.value("pid")["pid"]
        abandon(host)
        answer = wait_until(lambda: host.call("pid").get("result"))
        assert answer["value"]["pid"] == first


def test_calls_do_not_pile_up_for_a_server_that_has_stopped_reading(serving):
    with serving([*SCRIPTED, "--deaf"], "[limits]\nframe_bytes = 200000") as host:
        host.result("tools/list")
        for seconds in growing_timeouts():
            calls = (host.call("hang", {"a": "x" * 150_000}, timeout=seconds) for _ in range(6))
            outcomes = list(map(kind, calls))
            assert set(outcomes) <= {"timeout", "overloaded"}
            if outcomes[-1] == "overloaded":
                break
        assert host.ledger(outcome="timeout"), "the first calls must have been taken"


def test_a_result_that_is_too_large_fails_that_call_alone(serving):
    with serving(SCRIPTED, "[limits]\nframe_bytes = 2000") as host:
        # The server writes each of these letters as six bytes.
        call = request("big", "tools/call", {"name": "give", "arguments": {"a": "é" * 500}})
        host.write(frame(json.dumps(call, ensure_ascii=False).encode()))
        assert kind(host.response("big")) == "limit"
        assert kind(host.call("pid")) == "ok"


def test_a_crash_costs_the_calls_in_flight_and_the_next_one_works(serving):
    with serving(SCRIPTED) as host:
        first = host.value("pid")["pid"]
        id = hanging(host)
        for response in (host.call("die"), host.response(id)):
            assert kind(response) == "crashed"
            assert "last words" in response["error"]["data"]["stderr"]
        together = [host.start("pid") for _ in range(5)]
        (second,) = {host.response(id)["result"]["value"]["pid"] for id in together}
        assert second != first

        os.kill(second, signal.SIGKILL)
        wait_until(lambda: not is_running(second))
        third = host.value("pid")["pid"]
    assert not is_running(third)


@pytest.mark.parametrize(
    ("argv", "more", "cause"),
    [
        (["no-such-program"], "", "no-such-program could not be started"),
        ([sys.executable, "-c", "exit('No token.')"], "", "status 1. It wrote:\nNo token."),
        (["sleep", "600"], "start_timeout = 0.2", "no answer after 0.2 s (start_timeout)"),
        (SCRIPTED, "[limits]\ntools = 3", "limits.tools"),
    ],
)
def test_a_server_that_does_not_load_is_named_with_the_cause(serving, argv, more, cause):
    with serving(argv, more) as host:
        error = host.ask("tools/list")["error"]
        assert error["data"]["kind"] == "invalid_file"
        assert "'behind'" in error["message"]
        assert cause in error["message"]
