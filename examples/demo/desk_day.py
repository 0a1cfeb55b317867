"""Plays a day at a support desk through real tools, and opens `sidecall ui` on what that leaves.

The agent and the manager are scripted. The sidecar is `shifted_clock.rs`, so a day takes seconds.
"""

import argparse
import contextlib
import heapq
import os
import random
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from desk_tools import ORDERS, executor
from sidecall import ApprovalPending, Decision, SidecallError

HOUR = 3600
#: How busy each hour is, from a day ago to the one that has just ended.
BUSY = [5, 6, 7, 6, 5, 4, 3, 2, 2, 1, 1, 1, 1, 1, 2, 3, 5, 8, 10, 10, 9, 8, 9, 10]
QUESTIONS = ["return an item", "change my password", "get an invoice", "cancel an order"]
CAUSES = ["damaged", "late", "not as described"]

chance = random.Random(1)
#: A conversation yields how many seconds pass before it goes on.
Conversation = Iterator[float]


class Customer:
    def __init__(self, number: int, least_total: float = 0) -> None:
        self.order = chance.choice([each for each in ORDERS if ORDERS[each][1] >= least_total])
        self.total, self.cause = ORDERS[self.order][1], chance.choice(CAUSES)
        self.user, self.thread = f"customer-{chance.randrange(200, 290)}", f"chat-{7000 + number}"

    def call(self, agent: str, name: str, **arguments: Any) -> Any:
        """Gives an error in the place of a result, as a model gets it."""
        with executor.scope(user_id=self.user, thread_id=self.thread, agent=agent):
            try:
                return executor.call(name, arguments)
            except SidecallError as error:
                return error

    def ask_for_refund(self, share: float = 1, note: str | None = None) -> Any:
        details = {"amount": f"{self.total * share:.2f}", "cause": self.cause, "note": note}
        return self.call("billing", "refund", order=self.order, **details)

    def ask_to_redirect(self) -> Any:
        address = {"street": "Hafenweg 12", "postcode": "20457", "city": "Hamburg"}
        return self.call("shipping", "redirect_parcel", order=self.order, address=address)


def look_around(customer: Customer) -> Conversation:
    if chance.random() < 0.5:
        customer.call("triage", "search_help", query=chance.choice(QUESTIONS))
        yield chance.uniform(10, 60)
    slip = chance.random()
    if slip < 0.1:
        wrong = {"order_id": customer.order} if slip < 0.04 else {"order": customer.order[2:]}
        customer.call("triage", "find_order", **wrong)
        yield 3
    customer.call("triage", "find_order", order=customer.order)
    yield chance.uniform(5, 30)
    customer.call("shipping", "track_parcel", order=customer.order)
    yield chance.uniform(20, 90)


def conversation(customer: Customer) -> Conversation:
    yield from look_around(customer)
    wish = chance.random()
    if wish > 0.35:
        return
    share = chance.choice([0.1, 0.5, 1, 1])
    pending = customer.ask_for_refund(share) if wish < 0.28 else customer.ask_to_redirect()
    if isinstance(pending, ApprovalPending):
        yield chance.uniform(60, 25 * 60)
        decide(pending.approval_id)


def decide(approval_id: str, mood: float | None = None) -> None:
    [request] = (each for each in executor.approvals() if each.id == approval_id)
    mood = chance.random() if mood is None else mood
    if mood < 0.15:
        decision = Decision.deny("The carrier has a signature for it.")
    elif mood < 0.3 and request.tool == "refund":
        decision = Decision.approve(request.arguments | {"amount": "45.00"})
    else:
        decision = Decision.approve()
    executor.respond(approval_id, decision, by="duty manager")
    with contextlib.suppress(SidecallError):
        executor.resume(approval_id)


def left_open(customer: Customer, kind: int) -> Conversation:
    yield from look_around(customer)
    if kind == 0:
        customer.ask_to_redirect()
    elif kind == 1:
        customer.cause = "damaged"
        customer.ask_for_refund(note="The box arrived crushed.")
    elif kind == 2:
        customer.ask_for_refund()
    else:
        first = customer.ask_for_refund()
        yield 95
        decide(first.approval_id, mood=1)
        yield 120
        customer.ask_for_refund()


def play(conversations: int, seconds_ago_file: Path) -> None:
    hours = chance.choices(range(len(BUSY)), BUSY, k=conversations)
    starts = [(hour + chance.random()) * HOUR * 23 / 24 + HOUR / 2 for hour in hours]
    ahead = [(start, n, conversation(Customer(n))) for n, start in enumerate(starts)]
    for kind in range(4):
        number = conversations + kind
        customer = Customer(number, least_total=60)
        customer.user = f"customer-{301 + kind}"
        ahead.append((24 * HOUR - (4 - kind) * 500, number, left_open(customer, kind)))
    heapq.heapify(ahead)
    while ahead:
        time, number, steps = heapq.heappop(ahead)
        os.truncate(seconds_ago_file, max(0, int(24 * HOUR - time)))
        if (pause := next(steps, None)) is not None:
            heapq.heappush(ahead, (time + pause, number, steps))


@contextlib.contextmanager
def without_stderr() -> Iterator[None]:
    """The sidecar would print a line for each of the day's requests."""
    stderr = os.dup(2)
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--conversations", type=int, default=250)
    parser.add_argument("--listen", default="127.0.0.1:0")
    options = parser.parse_args()
    sidecall = Path(os.environ["SIDECALL_BIN"])
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(KeyboardInterrupt):
        seconds_ago_file = Path(folder, "seconds-ago")
        seconds_ago_file.touch()
        os.truncate(seconds_ago_file, 24 * HOUR)
        os.environ["SIDECALL_STATE"] = str(Path(folder, "state"))
        os.environ["SIDECALL_BIN"] = str(sidecall.parent / "examples/shifted_clock")
        os.environ["SECONDS_AGO_FILE"] = str(seconds_ago_file)
        print("Playing a day of calls. Then open the link; Ctrl-C ends it.", file=sys.stderr)
        with executor:
            with without_stderr():
                play(options.conversations, seconds_ago_file)
                os.truncate(seconds_ago_file, 0)
            with subprocess.Popen([sidecall, "ui", "--listen", options.listen]) as ui:
                try:
                    run_what_is_approved()
                finally:
                    ui.terminate()


def run_what_is_approved() -> None:
    for decided in executor.decisions():
        if decided.outcome == "approved":
            with contextlib.suppress(SidecallError):
                executor.resume(decided.request.id)


if __name__ == "__main__":
    main()
