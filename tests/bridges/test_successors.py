"""What is particular to ag2 1.x and Microsoft Agent Framework."""

import copy
import uuid
from typing import Annotated

import pytest
from ag2 import Agent, Context, Depends, Inject, Variable
from ag2.config import OpenAIConfig
from agent_framework import FunctionInvocationContext, function_middleware
from agent_framework import _tools as maf_internals
from agent_framework import tool as maf_function
from pydantic import AfterValidator, Field

import bridge_tools as tools
from bridge_drivers import maf
from scripted_model import Call
from sidecall import Executor, tool
from sidecall.integrations.ag2 import ag2_tool
from sidecall.integrations.maf import maf_tool


def test_tools_can_be_deep_copied(executor):
    for export in ag2_tool, maf_tool:
        assert copy.deepcopy(export(tools.add, executor=executor)).name == "add"


async def test_a_maf_tool_can_be_invoked_and_called(executor):
    add = maf_tool(tools.add, executor=executor)
    [content] = await add.invoke(arguments={"a": 1, "b": 2}, tool_call_id="c1")
    assert content.text == await add(a=1, b=2) == "3"
    assert executor.ledger(call_id="c1")[0]["arguments"] == {"a": 1, "b": 2}


async def test_maf_middleware_still_runs_and_bad_arguments_still_get_advice(executor, model):
    @function_middleware
    async def round_up(context, call_next):
        if "b" in context.arguments:
            context.arguments = {**context.arguments, "b": 10}
        await call_next()

    model.turns.append([Call("add", {"a": 1, "b": 2}), Call("add", {"a": 1})])
    await maf([tools.add], executor, model, middleware=[round_up])
    rewritten, refused = (m["content"] for m in model.requests[-1]["messages"][-2:])
    assert rewritten == "11"
    assert refused.startswith("Error: ") and "required" in refused


@pytest.mark.parametrize(
    ("key", "message"),
    [
        (maf_internals._SECURITY_ARGUMENTS_SNAPSHOT_CONTEXT_KEY, "after security middleware"),
        (maf_internals._APPROVED_ARGUMENTS_CONTEXT_KEY, "after approval"),
    ],
)
async def test_maf_still_refuses_arguments_that_changed_after_its_checks(executor, key, message):
    add = maf_tool(tools.add, executor=executor)
    context = FunctionInvocationContext(function=add, arguments={"a": 1, "b": 2})
    context.metadata[key] = maf_internals._argument_authority_token({"a": 1, "b": 2}, boundary="")
    assert (await add.invoke(context=context))[0].text == "3"
    context.arguments = {"a": 1, "b": 200}
    with pytest.raises(Exception, match=message):
        await add.invoke(context=context)
    assert len(executor.ledger()) == 1


async def test_mafs_own_limit_on_a_tool_holds(executor):
    add = maf_tool(tools.add, executor=executor)
    add.max_invocations = 1
    await add.invoke(arguments={"a": 1, "b": 2})
    with pytest.raises(Exception, match="maximum invocation limit"):
        await add.invoke(arguments={"a": 1, "b": 2})


def rate():
    return 1.1


def price(
    item: str,
    context: Context,
    shop: Annotated[str, Inject()],
    today: Annotated[float, Depends(rate)],
    user: str = Variable(default="guest"),
) -> str:
    """Prices an item."""
    return f"{item} {context.variables['user']} {shop} {today} {user}"


async def test_ag2s_injected_parameters_are_hidden_and_supplied(model, executor):
    model.turns += [Call("price", {"item": "pen", "user": "rui"}), Call("price", {"item": "pen"})]
    config = OpenAIConfig(model="gpt-4o", base_url=model.url)
    agent = Agent("clerk", config=config, tools=[ag2_tool(price, executor=executor)])
    await agent.ask("Go.", dependencies={"shop": "Porto"}, variables={"user": "ana"})
    request = model.requests[-1]
    assert list(request["tools"][0]["function"]["parameters"]["properties"]) == ["item"]
    refused, priced = (each["content"] for each in request["messages"] if each["role"] == "tool")
    assert "Unknown argument 'user'" in refused and priced == "pen ana Porto 1.1 ana"


async def test_mafs_context_is_supplied_and_its_approval_mark_means_confirm(model, executor):
    def whoami(context: FunctionInvocationContext) -> str:
        return context.function.name

    @maf_function(approval_mode="always_require")
    def refund(amount: int) -> str:
        """Refunds."""
        return "Refunded."

    model.turns += [[Call("whoami"), Call("refund", {"amount": 5})]]
    await maf([whoami, refund], executor, model)
    named, denied = (m["content"] for m in model.requests[-1]["messages"] if m["role"] == "tool")
    assert named == "whoami" and "denied" in denied


def test_a_maf_function_gets_what_was_approved(binary):
    @maf_function
    def pay(
        cents: Annotated[int, AfterValidator(lambda euros: euros * 100)],
        key: Annotated[uuid.UUID, Field(default_factory=uuid.uuid4)],
    ):
        return {"cents": cents, "key": key}

    asked = []
    with Executor(approval=lambda each: asked.append(each.arguments) or True) as executor:
        got = executor.call(tool(pay, confirm=True), {"cents": 5})
    assert (asked, got["cents"]) == ([got], 500)
