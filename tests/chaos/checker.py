"""Judges a chaos run by its three histories: the wire, the tools' effects and the ledger.

It is a pure function of them. `at` is everywhere a place in the file of effects.
"""

import collections

# The run's rules: a larger amount needs approval, or is denied.
ASK_ABOVE, DENY_ABOVE = 100, 1000
# Of the tools whose names end in `_again`.
RETRIES = 2
# The log file is opened when it is first needed.
LATE_DESCRIPTORS = 1
EXPECTED_OUTCOMES = {
    *("ok", "cancelled", "timeout", "tool_failed", "crashed", "invalid_file", "denied"),
    *("approval_pending", "approval_expired", "unknown_approval"),
}
STATUS = {"SIGKILL": -9, "SIGTERM": 0, "end of input": 0, "no database": 2}


def outcome_of(answer):
    return answer["error"]["data"]["kind"] if "error" in answer else "ok"


def data_of(answer):
    return answer["error"]["data"] if "error" in answer else {"ran": "yes", **answer["result"]}


def leaks(life):
    before, after = life["descriptors"]
    return after > before + LATE_DESCRIPTORS


def read_effects(text):
    effects, at = [], 0
    for line in text.splitlines(keepends=True):
        step, key, amount, attempt = line.split()
        effects.append(
            {"step": step, "key": key, "amount": int(amount), "attempt": attempt, "at": at}
        )
        at += len(line)
    return effects


def grouped(items, field):
    groups = collections.defaultdict(list)
    for item in items:
        groups[item.get(field)].append(item)
    return groups


def check(history, make_story=None):
    """Returns every violation as (the promise's number, what was seen, where)."""
    make_story = make_story or Story
    requests, effects = grouped(history["requests"], "key"), grouped(history["effects"], "key")
    entries = grouped(history["ledger"], "callId")
    found = [(5, "the chain does not verify", "ledger")] * (not history["verified"])
    for key in (requests.keys() | effects.keys() | entries.keys()) - {None}:
        if requests[key]:
            story = make_story(requests[key], effects[key], entries[key], history["lives"])
            found += [(*violation, key) for violation in story.violations()]
        else:
            found.append((3, "a call that nobody made", key))
    for number, made in grouped(history["requests"], "life").items():
        life = history["lives"][number]
        found += [(*violation, f"sidecar {number}") for violation in check_life(life, made)]
    return found


def check_life(life, requests):
    if life["leftovers"]:
        yield 1, "a process outlived its sidecar"
    if "descriptors" in life and leaks(life):
        yield 1, "descriptors were left open"
    if life["status"] != STATUS[life["ending"]]:
        yield 2, "the sidecar ended by itself"
    if life["strays"]:
        yield 4, "an answer that nothing explains"
    lost = collections.Counter()
    for request in requests:
        if len(request["answers"]) > 1:
            yield 4, "two answers"
        if not request["answers"] and not request["doomed"]:
            yield 4, "no answer"
        if request["method"] == "tools/call" and request["answers"]:
            is_mcp = "mcp" in request["params"]["name"]
            is_lost = outcome_of(request["answers"][0]) in ("crashed", "invalid_file")
            # An MCP server is one process for all its calls, so they share its fate.
            lost[is_mcp or request["params"]["arguments"].get("plan") == "crash"] += is_lost
    if lost[False] > life["kills"]:
        yield 2, "more calls were lost than workers killed"


class Story:
    """All that the histories say of one call."""

    OUTCOMES = EXPECTED_OUTCOMES

    def __init__(self, requests, effects, entries, lives):
        self.call = requests[0]["params"]
        self.responses = [r for r in requests if r["method"] == "approval/respond"]
        self.runs = runs = [r for r in requests if r["method"] != "approval/respond"]
        self.answers = [answer for run in runs for answer in run["answers"][:1]]
        self.may_lack_outcome = any(lives[run["life"]]["ending"] == "SIGKILL" for run in runs)
        self.is_cut_off = len(self.answers) < len(runs)
        self.first_answers = runs[0]["answers"]
        self.ran = [answer for answer in self.answers if data_of(answer)["ran"] != "no"]
        # The answers that give the call's outcome.
        self.told = self.ran or [
            answer for answer in self.first_answers if outcome_of(answer) != "approval_pending"
        ]
        self.effects, self.entries = effects, entries
        self.starts = [effect for effect in effects if effect["step"] == "start"]

    def violations(self):
        yield from self.check_answers()
        yield from self.check_ledger()
        yield from self.check_responses()
        if self.effects:
            yield from self.check_attempts()
            yield from self.check_arguments()

    def possible_responses(self):
        """Those that were accepted, or that a kill left unanswered."""
        return [r for r in self.responses if all("result" in answer for answer in r["answers"])]

    def lasting_responses(self):
        """Those that were accepted for good. A budget may yet refuse an edit, and so reopen it."""
        has_budget = bool(self.call.get("context", {}).keys() & {"userId", "team"})
        accepted = [r for r in self.possible_responses() if r["answers"]]
        return [r for r in accepted if not (has_budget and "arguments" in r["params"])]

    def check_responses(self):
        lasting = self.lasting_responses()
        if len(lasting) > 1:
            yield 3, "two answers to one approval were accepted"
        for response in lasting:
            later = [run for run in self.runs if run["time"] > response["answers"][0]["time"]]
            if any(outcome_of(a) == "approval_pending" for run in later for a in run["answers"]):
                yield 3, "an answer to an approval was lost"

    def check_answers(self):
        if any(outcome_of(answer) not in self.OUTCOMES for answer in self.answers):
            yield 2, "a call failed for a cause that was not its own"
        if self.effects and not self.ran and not self.is_cut_off:
            yield 1, "an effect of a call that is said not to have run"
        for answer in self.ran:
            later = [effect for effect in self.effects if effect["at"] >= answer["at"]]
            if later and self.is_said_to_be_over(answer):
                yield 1, "an effect after the answer"
            values = [f"{e['key']} {e['amount']}" for e in self.effects if e["step"] == "end"]
            has_effects = "key" in self.call["arguments"]
            if has_effects and "result" in answer and answer["result"]["value"] not in values:
                yield 4, "a result that its tool did not give"

    def is_said_to_be_over(self, answer):
        return data_of(answer).get("stopped", True)

    def check_attempts(self):
        needs_approval = self.call["arguments"]["amount"] > ASK_ABOVE
        may_retry = self.call["name"].endswith("_again") and not needs_approval
        if len(self.starts) > 1 + RETRIES * may_retry or len(self.ran) > 1:
            yield 3, "a call ran too often"
        current = None
        for effect in self.effects:
            current = effect["attempt"] if effect["step"] == "start" else current
            if effect["attempt"] != current:
                yield 1, "a retry began while the attempt before it still ran"
                return

    def check_arguments(self):
        sent, first = self.call["arguments"], self.effects[0]
        allowed = [sent["amount"]] if sent["amount"] <= ASK_ABOVE else []
        # A response that a kill left unanswered may have counted, unless another one did.
        for response in self.lasting_responses() or self.possible_responses():
            params = response["params"]
            is_yes = params["decision"] == "approve" and response["shown"] == sent
            if is_yes and response["at"] <= first["at"]:
                allowed.append(params.get("arguments", sent)["amount"])
        if not allowed:
            yield 3, "an effect without its approval"
        elif any(e["amount"] not in allowed or e["amount"] > DENY_ABOVE for e in self.effects):
            yield 3, "an effect with other arguments"

    def check_ledger(self):
        if len(self.entries) != 1:
            if self.entries or self.effects or self.first_answers:
                yield 5, "a call without its one ledger entry"
            return
        entry = self.entries[0]
        if entry["attempts"] < len(self.starts):
            yield 5, "an attempt off the record"
        recorded = entry.get("approval", {}).get("arguments", entry["arguments"])
        if any(effect["amount"] != recorded["amount"] for effect in self.starts):
            yield 5, "the ledger shows other arguments"
        told = self.told
        if told and entry["outcome"] != outcome_of(told[0]):
            yield 5, "the ledger shows another outcome"
        elif told and entry.get("value") != data_of(told[0]).get("value"):
            yield 5, "the ledger shows another value"
        elif entry["outcome"] == "running" or (
            self.effects and entry["outcome"] == "approval_pending"
        ):
            yield 5, "a call of a dead sidecar is not shown as unknown"
        elif entry["outcome"] == "unknown" and not self.may_lack_outcome:
            yield 5, "a sidecar that was not killed left no outcome"
        elif self.effects and entry.get("error", {}).get("data", {}).get("ran") == "no":
            yield 5, "the ledger says that a call with an effect did not run"
