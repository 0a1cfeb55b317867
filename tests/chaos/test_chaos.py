"""A short chaos run, and proof that its checker sees each promise being broken."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from checker import ASK_ABOVE, check, data_of, outcome_of

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc and pidfds")


class History(dict):
    def calls(self, outcome, where=lambda call: True):
        """The requests of answered calls that had an effect."""
        started = {effect["key"] for effect in self["effects"]}
        for request in self["requests"]:
            is_call = request["method"] == "tools/call" and request["key"] in started
            ended = [outcome_of(answer) for answer in request["answers"]]
            if is_call and ended == [outcome] and where(request):
                yield request

    def call(self, *, approved=False):
        return next(self.calls("ok", lambda call: (amount_of(call) > ASK_ABOVE) == approved))

    def of(self, part, call):
        field = "callId" if part == "ledger" else "key"
        return [item for item in self[part] if item.get(field) == call["key"]]

    def drop(self, part, call, where=lambda item: True):
        for item in filter(where, self.of(part, call)):
            self[part].remove(item)


def amount_of(call):
    return call["params"]["arguments"]["amount"]


def is_response(request):
    return request["method"] == "approval/respond"


def tick_after_stopped(history):
    call = next(history.calls("timeout", lambda call: data_of(call["answers"][0])["stopped"]))
    late = {"step": "tick", "at": call["answers"][0]["at"]}
    history["effects"].append(history.of("effects", call)[-1] | late)


def lose_calls(history):
    for call in list(history.calls("ok", lambda call: "worker" in call["params"]["name"])):
        call["answers"][0]["error"] = {"data": {"kind": "crashed", "ran": "unknown"}}


def run_twice(history):
    history["effects"] += history.of("effects", history.call(approved=True))


def approve_too_late(history):
    call = history.call(approved=True)
    for response in filter(is_response, history.of("requests", call)):
        response["at"] = call["answers"][0]["at"]


def answer_twice(history):
    history.call()["answers"] *= 2


def never_answer(history):
    next(history.calls("ok", lambda call: not call["doomed"]))["answers"].clear()


BREAKAGES = {
    (1, "an effect after the answer"): tick_after_stopped,
    (1, "a process outlived its sidecar"): lambda h: h["lives"][1].update(leftovers=["sleep"]),
    (1, "descriptors were left open"): lambda h: h["lives"][1].update(descriptors=[20, 40]),
    (2, "the sidecar ended by itself"): lambda h: h["lives"][1].update(status=101),
    (2, "more calls were lost than workers killed"): lose_calls,
    (3, "a call ran too often"): run_twice,
    (3, "an effect without its approval"): approve_too_late,
    (3, "an effect with other arguments"): lambda h: h.of("effects", h.call())[0].update(amount=0),
    (3, "a call that nobody made"): lambda h: h.drop("requests", h.call()),
    (4, "two answers"): answer_twice,
    (4, "no answer"): never_answer,
    (4, "a result that its tool did not give"): lambda h: h.drop("effects", h.call()),
    (5, "a call without its one ledger entry"): lambda h: h.drop("ledger", h.call()),
    (5, "an attempt off the record"): lambda h: h.of("ledger", h.call())[0].update(attempts=0),
    (5, "the ledger shows another outcome"): (
        lambda h: h.of("ledger", h.call())[0].update(outcome="unknown")
    ),
    (5, "the chain does not verify"): lambda h: h.update(verified=False),
}


def test_a_short_run_breaks_no_promise_and_the_checker_would_have_seen_it(binary, tmp_path):
    binaries = [binary, Path(binary).parent / "examples/rust_tools"]
    size = ["--calls", "1600", "--worker-kills", "20", "--sidecar-kills", "2", "--seed", "7"]
    script = Path(__file__).with_name("chaos.py")
    subprocess.run([sys.executable, script, *binaries, *size, "--keep", tmp_path], check=True)

    text = (tmp_path / "history.json").read_text()
    outcomes = {entry["outcome"] for entry in json.loads(text)["ledger"]}
    assert outcomes >= {"ok", "cancelled", "timeout", "crashed", "denied", "tool_failed"}
    assert {"kills of a template process", "kills of a fork process"} <= {
        *json.loads(text)["faults"]
    }
    for violation, breakage in BREAKAGES.items():
        history = History(json.loads(text))
        breakage(history)
        assert violation in {(promise, seen) for promise, seen, _ in check(history)}
