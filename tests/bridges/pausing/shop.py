"""What a run can touch, all of it visible from outside its process."""

import asyncio
import itertools
import os
import re
import signal
from dataclasses import dataclass, field
from pathlib import Path

from scripted_model import Call
from sidecall import Decision, Executor, ToolContext, tool


def note(effect):
    with open(os.environ["SHOP_EFFECTS"], "a") as file:
        print(effect, file=file)


def effects():
    path = Path(os.environ["SHOP_EFFECTS"])
    return path.read_text().splitlines() if path.exists() else []


def _die_if_asked(word):
    if word == "DIE":
        os.kill(os.getpid(), signal.SIGKILL)


@tool(confirm=True)
def refund(order: str, amount: float, ctx: ToolContext) -> dict:
    """Refund an order."""
    note(f"refund {order} {amount} for {ctx.context.get('userId')}")
    _die_if_asked(order)
    return {"order": order, "refunded": amount}


def balance() -> str:
    """Count the refunds."""
    note("balance")
    return f"{sum(each.startswith('refund') for each in effects())} refunds"


def look_up(order: str) -> str:
    """Look an order up."""
    note(f"look_up {order}")
    return f"{order} was paid"


@tool(once=60)
def mail(to: str) -> str:
    """Send a receipt."""
    note(f"mail {to}")
    return "sent"


def outside(text: str) -> str:
    """A tool that sidecall does not run."""
    note(f"outside {text}")
    _die_if_asked(text)
    return f"noted {text}"


def person(prompt=""):
    note("asked")
    return f"Answer {effects().count('asked')}."


TOOLS = [refund, balance, look_up, mail]


def decide(request):
    order = request.arguments["order"]
    if order == "DENY":
        return Decision.deny("it is too late")
    return Decision.approve({"order": order, "amount": 1} if order == "EDIT" else None)


def pay(order, amount=50):
    return Call("refund", {"order": order, "amount": amount})


@dataclass
class World:
    url: str
    executor: Executor
    #: A run that is approved at once waits for this, so that its branches end in a known order.
    may_approve: asyncio.Event | None = None
    #: The earlier turns of a conversation, which only its first process takes.
    earlier: list = field(default_factory=list)


def script(**turns):
    """A model whose next reply depends on who asks: the first word of the request's prompt."""
    queues = {name: iter(each) for name, each in turns.items()}
    ids = {name: itertools.count() for name in turns}

    def reply(request):
        name = re.match(r"\w+", request["messages"][0]["content"])[0]
        turn = next(queues[name])
        calls = [turn] if isinstance(turn, Call) else turn
        if isinstance(turn, str):
            return turn
        return [Call(c.name, c.arguments, f"{name}_{next(ids[name])}", c.remark) for c in calls]

    return reply


def shape(pauses, **turns):
    """Marks a function that builds agents. `turns` are the model's replies, by agent."""

    def mark(build):
        build.pauses, build.turns = pauses, turns
        return build

    return mark
