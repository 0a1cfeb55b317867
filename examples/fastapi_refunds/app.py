"""A support agent whose refunds wait for a member of staff, and whose conversations then go on."""

import asyncio
import logging
import os
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.base import TaskResult
from autogen_core.model_context import UnboundedChatCompletionContext
from autogen_core.models import AssistantMessage, LLMMessage, UserMessage
from autogen_ext.models.openai import OpenAIChatCompletionClient
from fastapi import Body, Depends, FastAPI, Header, HTTPException, Request
from fastapi.responses import JSONResponse
from pydantic import Field

from sidecall import (
    ApprovalRequest,
    Decision,
    DeferredApproval,
    Executor,
    Paused,
    SidecallError,
    ToolContext,
    tool,
)
from sidecall.integrations.autogen import SidecallWorkbench, resume, run_or_pause
from turns import Turn, Turns

WAITING = "This waits for the approval of a member of staff. The answer will appear here."


@tool(confirm=True, once=24 * 60 * 60)
async def refund(order: str, amount: Annotated[float, Field(gt=0)], ctx: ToolContext) -> str:
    """Refund an order, once a member of staff agrees.

    Args:
        order: The order's number.
        amount: In euros.
    """
    # The customer comes from the scope, so the model cannot name somebody else.
    return f"Refunded {amount:.2f} on {order} to {ctx.context['userId']}."


config = Path(__file__).with_name("sidecall.toml")
executor = Executor([refund], config=config, approval=DeferredApproval())
turns = Turns("turns.db")


def support_agent(earlier: list[Turn]) -> AssistantAgent:
    history: list[LLMMessage] = []
    for turn in earlier:
        history.append(UserMessage(content=turn.message, source="user"))
        history.append(AssistantMessage(content=turn.reply or WAITING, source="support"))
    return AssistantAgent(
        "support",
        app.state.model,
        workbench=SidecallWorkbench(executor, agent="support"),
        model_context=UnboundedChatCompletionContext(history),
        max_tool_iterations=5,
    )


async def go_on(turn: int, outcome: TaskResult | Paused) -> str:
    """Take a turn as far as it can go, and store where it has got to."""
    while isinstance(paused := outcome, Paused):
        turns.pause(turn, paused.to_json())
        # A decision may have come before that was stored. If none has, resuming costs nothing.
        outcome = await resume(support_agent([]), paused)
        if isinstance(outcome, Paused) and outcome.approvals == paused.approvals:
            return WAITING
    reply = paused.messages[-1].to_text()
    turns.finish(turn, reply)
    return reply


async def follow_decisions() -> None:
    """Whoever decides, here or in `sidecall ui`, and also if a request expires."""
    async for decided in executor.decisions():
        for turn in turns.of(decided.request.context.get("userId")):
            try:
                if turn.paused is not None:
                    await go_on(turn.id, Paused.from_json(turn.paused))
            except Exception:
                logging.exception(
                    "Turn %s is tried again at its customer's next decision.", turn.id
                )


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    app.state.staff_token = os.environ["STAFF_TOKEN"].encode()
    app.state.model = OpenAIChatCompletionClient(model=os.getenv("OPENAI_MODEL_NAME", "gpt-4o"))
    async with executor:
        following = asyncio.create_task(follow_decisions())
        yield
        following.cancel()
        await asyncio.wait([following])
    await app.state.model.close()


app = FastAPI(lifespan=lifespan)

Text = Annotated[str, Body(embed=True)]
User = Annotated[str, Header(alias="X-User")]  # stands in for your own sign-in


def staff(user: User, x_staff_token: Annotated[str, Header(min_length=1)]) -> str:
    if not secrets.compare_digest(x_staff_token.encode(), app.state.staff_token):
        raise HTTPException(403, "Only staff decide on refunds.")
    return user


Staff = Annotated[str, Depends(staff)]


@app.post("/chat")
async def chat(message: Text, user: User) -> dict[str, str]:
    agent = support_agent(turns.of(user))
    with executor.scope(user_id=user, thread_id=user):
        outcome = await run_or_pause(agent, task=message)
    return {"reply": await go_on(turns.add(user, message), outcome)}


@app.get("/chat")
async def conversation(user: User) -> list[dict[str, str]]:
    return [{"message": each.message, "reply": each.reply or WAITING} for each in turns.of(user)]


@app.get("/approvals")
def approvals(_: Staff) -> list[ApprovalRequest]:
    return executor.approvals()


@app.post("/approvals/{approval_id}/approve")
def approve(
    approval_id: str, by: Staff, arguments: Annotated[dict[str, Any] | None, Body()] = None
) -> dict[str, Any]:
    executor.respond(approval_id, Decision.approve(arguments), by=by)
    # The conversation may get there first. Either way the refund is made once, and both see it.
    return {"result": executor.resume(approval_id, collect=True)}


@app.post("/approvals/{approval_id}/deny", status_code=204)
def deny(approval_id: str, by: Staff, reason: Text) -> None:
    executor.respond(approval_id, Decision.deny(reason), by=by)


@app.exception_handler(SidecallError)
def refused(_: Request, error: SidecallError) -> JSONResponse:
    statuses = {
        "invalid_arguments": 422,
        "denied": 403,
        "unknown_approval": 409,
        "approval_expired": 410,
    }
    return JSONResponse({"kind": error.kind, "detail": str(error)}, statuses.get(error.kind, 500))
