"""Short chaos runs, and proof that their checkers see each promise being broken."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import fleet_checker
from checker import ASK_ABOVE, DENY_ABOVE, check, data_of, outcome_of
from fleet import coverage
from fleet_checker import USER_MAX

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


def accept_every_response(history):
    for response in filter(is_response, history["requests"]):
        response["answers"] = [{"result": {}, "at": response["at"], "time": response["time"]}]


def stay_pending(history):
    for request in history["requests"]:
        if request["method"] == "tools/resume":
            for answer in request["answers"]:
                answer["error"] = {"data": {"kind": "approval_pending", "ran": "no"}}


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
    (3, "two answers to one approval were accepted"): accept_every_response,
    (3, "an answer to an approval was lost"): stay_pending,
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


def run_after_all(history, entry):
    start = {"step": "start", "key": entry["callId"], "amount": entry["arguments"]["amount"]}
    history["effects"].append(start | {"attempt": "added", "at": history["effects"][-1]["at"]})


def refused_for_a_spent_budget(history):
    """The entry of a call that its user's budget had no room for, if there is one."""
    for entry in history["ledger"]:
        user = entry["context"].get("userId")
        if user and entry.get("ruling", {}).get("rule") == "user":
            keys = {e["callId"] for e in history["ledger"] if e["context"].get("userId") == user}
            spent = {e["key"]: e["amount"] for e in history["effects"] if e["key"] in keys}
            if sum(spent.values()) + entry["arguments"]["amount"] > USER_MAX:
                return entry
    return None


def overspend(history):
    run_after_all(history, refused_for_a_spent_budget(history))


def fit_into_one_window(history):
    for request in history["requests"]:
        for moment in [request, *request["answers"]]:
            moment["time"] /= 1000


def keep_a_refused_charge(history):
    for account in history["budgets"]:
        account["used"] += DENY_ABOVE


def run_the_repeats(history):
    for entry in history["ledger"]:
        if "repeats" in entry:
            run_after_all(history, entry)


def never_record_the_outcome(outcome):
    def breakage(history):
        def is_early(call):
            return call["answers"][0]["time"] < history["lives"][call["life"]]["settled"]

        call = next(c for c in history.calls("ok", is_early) if c["params"]["name"] == "do_worker")
        call["answers"][0]["error"] = {"data": {"kind": "store_failed", "ran": "yes"}}
        history.of("ledger", call)[0]["outcome"] = outcome

    return breakage


FLEET_BREAKAGES = {
    ("budget", "a budget was exceeded"): overspend,
    ("budget", "a budget was exceeded within its window"): fit_into_one_window,
    ("budget", "a tool ran and was not charged"): lambda h: h["budgets"].clear(),
    ("budget", "a charge for a tool that did not run"): keep_a_refused_charge,
    ("once", "an equal call ran again, and no approver was told"): run_the_repeats,
    ("once", "a result that no equal call gave"): lambda h: h["effects"].clear(),
    ("fleet", "the store failed without an outage"): lambda h: h["outages"].clear(),
    ("fleet", "too many connections"): lambda h: h["lives"][0].update(connections=4),
    (5, "a call without its one ledger entry"): lambda h: h["ledger"].clear(),
    (5, "a sidecar that was not killed left no outcome"): never_record_the_outcome("unknown"),
    (5, "the ledger lacks the true outcome after an outage"): (
        never_record_the_outcome("store_failed")
    ),
}


def play(script, size, binary, folder):
    """The histories of a run that found no violation, as JSON."""
    binaries = [binary, Path(binary).parent / "examples/rust_tools"]
    argv = [sys.executable, Path(__file__).with_name(script), *binaries, *size.split()]
    subprocess.run([*argv, "--seed", "7", "--keep", folder], check=True)
    return (folder / "history.json").read_text()


def assert_each_is_seen(breakages, check, text):
    for violation, breakage in breakages.items():
        history = History(json.loads(text))
        breakage(history)
        assert violation in {(promise, seen) for promise, seen, _ in check(history)}


def test_a_short_run_breaks_no_promise_and_the_checker_would_have_seen_it(binary, tmp_path):
    text = play("chaos.py", "--calls 1600 --worker-kills 40 --sidecar-kills 2", binary, tmp_path)

    outcomes = {entry["outcome"] for entry in json.loads(text)["ledger"]}
    assert outcomes >= {"ok", "cancelled", "timeout", "crashed", "denied", "tool_failed"}
    killed = {f"kills of a {kind} process" for kind in ("template", "fork", "sandboxed")}
    assert killed <= json.loads(text)["faults"].keys()
    assert_each_is_seen(BREAKAGES, check, text)


def has_met_what_a_fleet_adds(history):
    by_others = {"tools/resume by another sidecar", "approval/respond by another sidecar"}
    return by_others <= coverage(history).keys() and refused_for_a_spent_budget(history)


@pytest.mark.usefixtures("postgres")  # For its skip: the run restarts a server of its own.
def test_a_fleet_keeps_its_budgets_and_the_checker_would_have_seen_an_overspend(
    binary, tmp_path_factory
):
    size = "--sidecars 3 --calls 900 --worker-kills 6 --sidecar-kills 1 --outages 8 --lease 3"
    # Outages can take so many calls that a short run never meets these. Each run must be clean.
    runs = (play("fleet.py", size, binary, tmp_path_factory.mktemp("fleet")) for _ in range(4))
    text = next((text for text in runs if has_met_what_a_fleet_adds(json.loads(text))), None)

    assert text, "no run filled a budget, and had others answer and resume its requests"
    assert_each_is_seen(FLEET_BREAKAGES, fleet_checker.check, text)
