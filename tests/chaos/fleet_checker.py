"""Judges a fleet's run: as `checker` does, less what an outage excuses, and `once` and budgets.

It too is a pure function of the histories. Spending is read from the tools' effects.
"""

import bisect
import collections
import functools
import math

import checker
from checker import Story, data_of, grouped, outcome_of

ONCE_TOOL = "do_async_once"
# The run's budgets: the sum of each user's amounts, and each team's calls within a window.
USER_MAX = 1200
TEAM_MAX, TEAM_WINDOW = 8, 2
# So many seconds after an outage, a sidecar must work again.
RECOVERY = 3
MAX_CONNECTIONS = 3


def is_store_failure(answer):
    return outcome_of(answer) == "store_failed"


def check(history):
    timeline, stories = Timeline(history), []

    def make_story(*parts):
        is_once = parts[0][0]["params"].get("name") == ONCE_TOOL
        stories.append((OnceStory if is_once else FleetStory)(*parts, timeline))
        return stories[-1]

    return [
        *checker.check(history, make_story),
        *check_outages(history, timeline),
        *check_once([story for story in stories if isinstance(story, OnceStory)]),
        *check_users(by_context(stories, "userId"), history["budgets"]),
        *check_teams(by_context(stories, "team"), timeline),
    ]


class Timeline:
    """When things happened, by the host's clock."""

    def __init__(self, history):
        self.history = history
        self.outages = grouped(history["outages"], "life")

    def is_in_outage(self, life, since, until):
        outages = self.outages[None] + self.outages[life]
        return any(each["from"] <= until and since <= each["until"] + RECOVERY for each in outages)

    def is_fully_recorded(self, request):
        """Whether its sidecar had the chance to record all that became of a request."""
        life = self.history["lives"][request["life"]]
        if any(answer["time"] < life.get("settled", 0) for answer in request["answers"]):
            return True
        ended_in_outage = self.is_in_outage(request["life"], life["ended"], life["ended"])
        return life["ending"] != "SIGKILL" and not ended_in_outage

    @functools.cached_property
    def moments(self):
        requests = self.history["requests"]
        seen = requests + [answer for request in requests for answer in request["answers"]]
        return [*sorted((each["at"], each["time"]) for each in seen), (math.inf, math.inf)]

    def latest_time_of(self, effect):
        """When the host first saw that the file had grown past it."""
        return self.moments[bisect.bisect(self.moments, (effect["at"], math.inf))][1]


def check_outages(history, timeline):
    for request in history["requests"]:
        for answer in filter(is_store_failure, request["answers"]):
            if not timeline.is_in_outage(request["life"], request["time"], answer["time"]):
                yield "fleet", "the store failed without an outage", request.get("key")
    for number, life in enumerate(history["lives"]):
        is_excused = timeline.is_in_outage(number, life["began"], life["ended"])
        if life["ending"] == "no database" and not is_excused:
            yield "fleet", "a sidecar did not start", f"sidecar {number}"
        if life.get("connections", 0) > MAX_CONNECTIONS:
            yield "fleet", "too many connections", f"sidecar {number}"


class FleetStory(Story):
    """A call that may have met an outage. `check_outages` sees to it that it did."""

    OUTCOMES = Story.OUTCOMES | {"store_failed"}

    def __init__(self, requests, effects, entries, lives, timeline):
        super().__init__(requests, effects, entries, lives)
        # A response that the store failed may have counted, like one that was never answered.
        self.responses = [
            response | {"answers": [a for a in response["answers"] if not is_store_failure(a)]}
            for response in self.responses
        ]
        self.told = [answer for answer in self.told if not is_store_failure(answer)]
        self.unrecorded_runs = sum(not timeline.is_fully_recorded(run) for run in self.runs)
        was_refused = not self.ran and any(map(is_store_failure, self.answers))
        self.may_lack_outcome = was_refused or self.unrecorded_runs > 0
        self.may_lack_entry = not effects and all(map(is_store_failure, self.first_answers))

    def is_said_to_be_over(self, answer):
        # The failure takes the place of an answer that may have said `stopped: false`.
        return not is_store_failure(answer) and super().is_said_to_be_over(answer)

    def check_ledger(self):
        if not self.entries and self.may_lack_entry:
            return
        yield from super().check_ledger()
        if self.starts and any(map(is_store_failure, self.ran)):
            yield from self.check_late_outcome()

    def check_late_outcome(self):
        values = [f"{e['key']} {e['amount']}" for e in self.effects if e["step"] == "end"]
        for entry in self.entries:
            # The store can fail the start of a retry, and that is then the true outcome.
            is_missing = entry["outcome"] == "store_failed" and "_again" not in self.call["name"]
            if is_missing or (entry["outcome"] == "ok" and entry["value"] not in values):
                yield 5, "the ledger lacks the true outcome after an outage"

    def spent(self):
        return self.starts[0]["amount"] if self.starts else 0

    def most_charged(self):
        """Resumes that race each reserve, and one whose sidecar is killed gives nothing back."""
        if self.starts:
            reservations = min(self.unrecorded_runs, len(self.runs) - 1)
        else:
            reservations = max(self.unrecorded_runs, len(self.ran))
        edits = [response["params"].get("arguments", {}) for response in self.responses]
        amounts = [arguments.get("amount") for arguments in [self.call["arguments"], *edits]]
        return self.spent() + reservations * max(a for a in amounts if isinstance(a, int))


class OnceStory(FleetStory):
    """Equal calls share requests and results, so `check_once` judges those for all together."""

    def violations(self):
        if any(outcome_of(answer) not in self.OUTCOMES for answer in self.answers):
            yield 2, "a call failed for a cause that was not its own"
        if len(self.starts) > 1:
            yield 3, "a call ran too often"
        if self.effects:
            yield from self.check_arguments()
        if sum(entry["attempts"] for entry in self.entries) < len(self.starts):
            yield 5, "an attempt off the record"

    def told_of(self):
        """The equal call that whoever let this one run was told of, or None."""
        for response in self.responses:
            may_count = all("result" in answer for answer in response["answers"])
            is_yes = response["params"]["decision"] == "approve"
            if may_count and is_yes and response["at"] <= self.starts[0]["at"]:
                return (response["earlier"] or {}).get("invocationId")
        return None


def check_once(stories):
    orders = collections.defaultdict(list)
    for story in stories:
        orders[story.call["arguments"]["order"]].append(story)
    for order, equals in orders.items():
        # One run needs no warning, and each further one a warning of a run that is new.
        warnings = [story.told_of() for story in equals if story.starts]
        if len(set(warnings)) < len(warnings):
            yield "once", "an equal call ran again, and no approver was told", order
        ends = [effect for story in equals for effect in story.effects if effect["step"] == "end"]
        values = {f"{effect['key']} {effect['amount']}" for effect in ends}
        for answer in (answer for story in equals for answer in story.answers):
            if "result" in answer and data_of(answer)["value"] not in values:
                yield "once", "a result that no equal call gave", order


def by_context(stories, field):
    groups = collections.defaultdict(list)
    for story in stories:
        if owner := story.call.get("context", {}).get(field):
            groups[owner].append(story)
    return groups


def check_users(users, accounts):
    used = {each["per"]: each["used"] for each in accounts if each["budget"] == "user"}
    for user, stories in users.items():
        spent = sum(story.spent() for story in stories)
        if spent > USER_MAX:
            yield "budget", "a budget was exceeded", user
        if used.get(user, 0) < spent:
            yield "budget", "a tool ran and was not charged", user
        if used.get(user, 0) > sum(story.most_charged() for story in stories):
            yield "budget", "a charge for a tool that did not run", user


def check_teams(teams, timeline):
    """A call is charged between its sending and its tool's start. Calls for which both fall within
    one window were therefore all counted together, whenever exactly each was charged."""
    for team, stories in teams.items():
        spans = sorted(
            (story.runs[0]["time"], timeline.latest_time_of(story.starts[0]))
            for story in stories
            if story.starts
        )
        for first, (sent, _) in enumerate(spans):
            end = sent + TEAM_WINDOW
            sent_within = spans[first : bisect.bisect(spans, (end,))]
            if sum(started < end for _, started in sent_within) > TEAM_MAX:
                yield "budget", "a budget was exceeded within its window", f"{team} at {sent:.2f}"
