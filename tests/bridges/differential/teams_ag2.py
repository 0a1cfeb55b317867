"""Conversations that AG2 classic has, and AutoGen 0.2 has not."""

import asyncio
import datetime
from typing import Annotated

from autogen.agentchat import a_initiate_group_chat, initiate_group_chat
from autogen.agentchat.group import (
    AgentNameTarget,
    AgentTarget,
    ContextVariables,
    OnCondition,
    ReplyResult,
    StringLLMCondition,
    TerminateTarget,
)
from autogen.agentchat.group.patterns import DefaultPattern
from autogen.tools import BaseContext, Depends
from pydantic import BaseModel

from bridge_drivers import assistant_02, proxy_02
from differential.cases import price, stock
from differential.teams_02 import PRICE, STOCK, pair, recording
from scripted_model import Call


class Account(BaseContext, BaseModel):
    user: str


def connection():
    yield "a connection"


async def rate(currency: str):
    return f"the rate of {currency}"


def balance(
    currency: str,
    account: Annotated[Account, Depends(Account(user="ana"))],
    database: Annotated[str, Depends(connection)],
) -> str:
    """Gives the balance."""
    return f"{account.user}'s balance in {currency}, over {database}"


async def exchange(currency: str, today: str = Depends(rate)) -> str:
    """Exchanges."""
    return today


async def dependencies(equip, model):
    model.turns += [Call(name, {"currency": "EUR"}) for name in ("balance", "exchange")]
    clerk, proxy = pair(equip, model, [balance, exchange])
    with recording(clerk, proxy) as got:
        await proxy.a_initiate_chat(clerk, message="Go.")
    return got


def peek(item: str, context_variables: ContextVariables) -> str:
    """Changes the context variables, and does not return them."""
    context_variables["cart"].append(item)
    return f"{context_variables['user']} would have {context_variables['cart']}"


def check_out(context_variables: ContextVariables) -> ReplyResult:
    """Hands off, with the chat's own context variables."""
    context_variables["paying"] = True
    context_variables["cart"].append("bag")
    target = AgentNameTarget("cashier")
    return ReplyResult(message="To the till.", target=target, context_variables=context_variables)


async def close() -> ReplyResult:
    """Ends the chat, with new context variables."""
    variables = ContextVariables({"receipt": 7})
    return ReplyResult(message="Closed.", target=TerminateTarget(), context_variables=variables)


def listing() -> dict:
    """Returns no text."""
    return {"pen": [12, None]}


async def _shop(equip, model, start):
    model.turns += [Call("peek", {"item": "pen"}), Call("listing"), Call("check_out")]
    model.turns += [PRICE, Call("close")]
    clerk, cashier, proxy = assistant_02(model), assistant_02(model, "cashier"), proxy_02()
    equip([listing, peek, check_out], clerk, proxy)
    equip([price, close], cashier, cashier)
    variables = ContextVariables({"user": "ana", "cart": [], "since": datetime.date(2026, 3, 1)})
    pattern = DefaultPattern(clerk, [clerk, cashier], user_agent=proxy, context_variables=variables)
    with recording(clerk, cashier) as got:
        _, after, last = await start(pattern, "Go.", max_rounds=20)
    assert after["receipt"] == 7 and after["cart"] == ["bag"]
    return got | {"variables": after.to_dict(), "last": last.name}


async def group_with_handoffs_and_variables(equip, model):
    return await _shop(
        equip, model, lambda *a, **k: asyncio.to_thread(initiate_group_chat, *a, **k)
    )


async def async_group_with_handoffs_and_variables(equip, model):
    return await _shop(equip, model, a_initiate_group_chat)


async def group_with_a_condition(equip, model):
    clerk, cashier, proxy = assistant_02(model), assistant_02(model, "cashier"), proxy_02()
    equip([stock], clerk, proxy)
    condition = OnCondition(target=AgentTarget(cashier), condition=StringLLMCondition("To pay."))
    clerk.handoffs.add_llm_condition(condition)
    model.turns += [STOCK, Call("transfer_to_cashier_1")]
    with recording(clerk, cashier) as got:
        await a_initiate_group_chat(DefaultPattern(clerk, [clerk, cashier]), "Go.", max_rounds=6)
    return got


async def agent_run(equip, model):
    model.turns += [STOCK]
    clerk, _ = pair(equip, model, [stock])
    response = clerk.run(message="Go.", max_turns=2, user_input=False)
    events = await asyncio.to_thread(lambda: [event.type for event in response.events])
    return {"events": events, "state": list(response.messages)}


TEAMS = [
    dependencies,
    group_with_handoffs_and_variables,
    async_group_with_handoffs_and_variables,
    group_with_a_condition,
    agent_run,
]
