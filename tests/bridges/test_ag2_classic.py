"""The guards, on the ways of running a tool that only AG2 classic has."""

import asyncio
import datetime
import inspect
import threading
import uuid
from typing import Annotated

import pytest
from autogen import ConversableAgent, register_function
from autogen.agentchat import a_initiate_group_chat, initiate_group_chat, run_group_chat
from autogen.agentchat.group import AgentNameTarget, ContextVariables, FunctionTarget, ReplyResult
from autogen.agentchat.group.patterns import DefaultPattern
from autogen.tools import BaseContext, ChatContext, Depends
from autogen.tools import tool as ag2_tool
from pydantic import AfterValidator, BaseModel, Field

from bridge_drivers import assistant_02, proxy_02
from scripted_model import Call
from sidecall import Executor, InvalidArgumentsError, ToolDefinitionError, ToolFailedError, tool
from sidecall.integrations.autogen_v02 import adopt, register_tools

RAN = []


@tool(confirm=True)
def refund(amount: int) -> str:
    """Refunds an order."""
    RAN.append(amount)
    return "Refunded."


def told(model):
    return [each["content"] for each in model.requests[-1]["messages"] if each["role"] == "tool"]


def billing():
    return ConversableAgent("billing", human_input_mode="NEVER", default_auto_reply="Billing here.")


def in_a_group(clerk, *others, variables=None):
    pattern = DefaultPattern(clerk, [clerk, *others, billing()], context_variables=variables)
    chat, after, _ = initiate_group_chat(pattern, "Go.", max_rounds=6)
    return [message["content"] for message in chat.chat_history], after


def by_proxy(clerk, executor):
    register_function(refund, caller=clerk, executor=(proxy := proxy_02()), description="Refunds.")
    return adopt(clerk, proxy, executor=executor)


def without_a_proxy(clerk, executor):
    clerk.register_for_llm(description="Refunds.")(refund)
    return adopt(clerk, clerk, executor=executor)


def twice(clerk, executor):
    by_proxy(clerk, executor)
    return adopt(clerk, clerk, executor=executor)


def with_an_idle_proxy(clerk, executor):
    clerk.register_for_llm(description="Refunds.")(refund)
    assert adopt(clerk, proxy_02(), executor=executor) == []
    return [each.name for each in clerk.tools]


def registered(clerk, executor):
    return register_tools([refund], caller=clerk, proxy=proxy_02(), executor=executor)


def run_in_a_group(clerk, model):
    in_a_group(clerk)


def run_alone(clerk, model):
    list(clerk.run(message="Go.", max_turns=2, user_input=False).events)


def beside_a_member_that_has_the_original(clerk, model):
    other = assistant_02(model, "other")
    other.register_for_llm(description="Refunds.")(refund)
    in_a_group(clerk, other)


@pytest.mark.parametrize("wire", [by_proxy, without_a_proxy, twice, with_an_idle_proxy, registered])
@pytest.mark.parametrize("run", [run_in_a_group, run_alone, beside_a_member_that_has_the_original])
def test_no_executor_of_ag2s_own_goes_around_the_sidecar(model, executor, wire, run):
    model.turns += [Call("refund", {"amount": 900}, id="c1")]
    clerk = assistant_02(model)
    assert wire(clerk, executor) == ["refund"]
    run(clerk, model)
    assert not RAN and "denied" in told(model)[0]
    [entry] = executor.ledger()
    assert (entry["outcome"], entry["callId"], entry["context"]["agent"]) == (
        "denied",
        "c1",
        "clerk",
    )


def test_the_callers_own_tool_object_goes_through_the_sidecar_too(model, executor):
    by_proxy(clerk := assistant_02(model), executor)
    [held] = clerk.tools
    (other := billing()).register_for_execution(name="renamed")(held)
    _, reply = other.execute_function({"name": "renamed", "arguments": '{"amount": 900}'})
    assert "denied" in reply["content"] and not RAN


async def test_an_async_group_is_not_blocked_by_a_sync_tool(model, executor):
    loop, turned = asyncio.get_running_loop(), threading.Event()

    def wait() -> bool:
        loop.call_soon_threadsafe(turned.set)
        return turned.wait(20)

    model.turns += [Call("wait")]
    register_tools([wait], caller=(clerk := assistant_02(model)), proxy=clerk, executor=executor)
    await a_initiate_group_chat(DefaultPattern(clerk, [clerk, billing()]), "Go.", max_rounds=4)
    assert told(model) == ["true"]


def transfer(context_variables: ContextVariables) -> ReplyResult:
    """Passes the customer on."""
    context_variables["seen"] = datetime.date(2026, 3, 1)
    message, target = f"Passing {context_variables['user']} on.", AgentNameTarget("billing")
    return ReplyResult(message=message, target=target, context_variables=context_variables)


class Redacting:
    def after_tool(self, call, value):
        return value.replace("ana", "***")


@pytest.mark.parametrize("isolate", [False, True])
def test_a_handoff_survives_hooks_and_the_cache_and_keeps_variables_private(
    model, binary, caplog, isolate
):
    cached = tool(transfer, cache_ttl=60, cache_scope="global")
    with Executor(isolate=isolate, hooks=[Redacting()]) as executor:
        for user in ("ana", "rui"):
            model.turns += [Call("transfer")]
            clerk = assistant_02(model)
            register_tools([cached], caller=clerk, proxy=clerk, executor=executor)
            variables = ContextVariables({"user": user, "card": "visa"})
            said, after = in_a_group(clerk, variables=variables)
            assert said[2:4] == [f"Passing {user.replace('ana', '***')} on.", "Billing here."]
        assert "visa" not in str([executor.ledger(), model.requests])
    assert after["seen"] == ("2026-03-01" if isolate else datetime.date(2026, 3, 1))
    assert ("'seen' leaves its worker as JSON" in caplog.text) == isolate


def test_a_tool_in_a_file_gets_the_variables_and_hands_off(model, binary, tmp_path):
    model.turns += [Call("transfer")]
    imports = "import datetime\nfrom autogen.agentchat.group import *\n"
    (tmp_path / "tools.py").write_text(imports + inspect.getsource(transfer))
    with Executor(modules=[tmp_path / "tools.py"]) as executor:
        clerk = assistant_02(model)
        register_tools(executor.registry, caller=clerk, proxy=clerk, executor=executor)
        said, _ = in_a_group(clerk, variables=ContextVariables({"user": "ana"}))
    assert said[2:4] == ["Passing ana on.", "Billing here."]


def test_variables_that_cannot_be_had_stop_the_call(model, executor):
    with pytest.raises(ToolFailedError, match="'context_variables' is filled by an AG2 agent"):
        executor.call(transfer)
    model.turns += [Call("transfer")]
    clerk = assistant_02(model)
    register_tools([tool(transfer, isolate=True)], caller=clerk, proxy=clerk, executor=executor)
    in_a_group(clerk, variables=ContextVariables({"lock": threading.Lock()}))
    assert "'lock' cannot be sent to a worker" in told(model)[0]


def whoami(context_variables) -> str:
    """AG2 knows this parameter by its name."""
    return context_variables["user"]


def typed_whoami(context_variables: ContextVariables) -> str:
    """Says who is signed in."""
    return context_variables["user"]


def test_in_a_chat_of_two_the_model_cannot_set_the_variables(model, executor):
    forged = {"context_variables": {"data": {"user": "rui"}}}
    model.turns += [
        Call(name, each) for name in ("whoami", "typed_whoami") for each in ({}, forged)
    ]
    clerk, proxy = assistant_02(model), proxy_02()
    clerk.context_variables["user"] = "ana"
    register_function(typed_whoami, caller=clerk, executor=proxy, description="Says.")
    adopt(clerk, proxy, executor=executor)
    register_tools([whoami], caller=clerk, proxy=proxy, executor=executor)
    proxy.initiate_chat(clerk, message="Go.", silent=True)
    assert "context_variables" not in str(model.requests[0]["tools"])
    assert [each if each == "ana" else "Unknown" in each for each in told(model)] == [
        "ana",
        True,
    ] * 2


def last_said(word: Annotated[str, "A word."], chat: ChatContext) -> str:
    """Reads the chat."""
    return f"{word} {next(iter(chat.chat_messages.values()))[0]['content']}"


@pytest.mark.parametrize("made", [last_said, ag2_tool()(last_said)], ids=["function", "Tool"])
def test_the_chat_context_is_supplied_in_the_host_and_costs_an_isolated_tool(
    model, executor, caplog, made
):
    model.turns += [Call("last_said", {"word": "First:"})]
    clerk, proxy = assistant_02(model), proxy_02()
    tools = [made, tool(made, name="far", isolate=True)]
    assert register_tools(tools, caller=clerk, proxy=proxy, executor=executor) == ["last_said"]
    assert "Skipped the tool 'far'" in caplog.text and "'chat' is a live object" in caplog.text
    proxy.initiate_chat(clerk, message="Go.", silent=True)
    assert told(model) == ["First: Go."]
    [shown] = model.requests[0]["tools"]
    assert shown["function"]["parameters"]["properties"] == {
        "word": {"description": "A word.", "type": "string"}
    }


def test_adopt_refuses_to_leave_a_tool_outside_because_it_cannot_be_isolated(model, binary):
    clerk, proxy = assistant_02(model), proxy_02()
    register_function(last_said, caller=clerk, executor=proxy, description="Reads.")
    with pytest.raises(ToolDefinitionError, match="'chat' is a live object"):
        adopt(clerk, proxy, executor=Executor(isolate=True))


def test_a_dependency_is_torn_down_after_the_tool(executor):
    steps = []

    def connection():
        steps.append("open")
        yield "db"
        steps.append("close")

    def query(table: str, /, database: Annotated[str, Depends(connection)]) -> None:
        steps.append(f"{database}.{table}")

    executor.call(query, {"table": "orders"})
    assert steps == ["open", "db.orders", "close"]


class Account(BaseContext, BaseModel):
    user: str


HOME = Account(user="shop")


def test_a_dependency_is_cast_and_gets_nothing_that_the_tool_does_not_name(executor):
    def signed_in(user: str = "ana"):
        return {"user": user}

    def balance(account: Annotated[Account, Depends(signed_in)], home: Account = HOME, **options):
        return [account.user, home.user, options]

    assert executor.call(balance, {"user": "rui"}) == ["ana", "shop", {"user": "rui"}]


def run_a_group(clerk, model):
    pattern = DefaultPattern(clerk, [clerk, billing()])
    list(run_group_chat(pattern, "Go.", max_rounds=4).events)


@pytest.mark.parametrize("run", [run_alone, run_a_group])
def test_a_run_on_ag2s_own_thread_keeps_the_scope(model, executor, run):
    registered(clerk := assistant_02(model), executor)
    for user in ("ana", "rui"):
        model.turns += [Call("refund", {"amount": 5}, id=user)]
        with executor.scope(user_id=user):
            run(clerk, model)
        assert executor.ledger(call_id=user)[0]["context"]["userId"] == user


def test_a_wired_tool_that_is_given_to_another_agent_keeps_its_schema_and_guards(model, executor):
    by_proxy(clerk := assistant_02(model), executor)
    other = assistant_02(model, "other")
    other.register_for_llm(description="Pays back.")(clerk.tools[0])
    [first], [second] = clerk.llm_config["tools"], other.llm_config["tools"]
    assert first["function"]["parameters"] == second["function"]["parameters"]
    model.turns += [Call("refund", {"amount": 900})]
    in_a_group(other)
    assert not RAN and "denied" in told(model)[0]


def test_a_target_that_holds_a_function_cannot_leave_a_worker(executor):
    def hand_over():
        return FunctionTarget(lambda output, context_variables: None)

    with pytest.raises(
        ToolFailedError, match=r"it ran, but .* FunctionTarget cannot leave a worker"
    ):
        executor.call(tool(hand_over, isolate=True))


class Line(BaseModel):
    id: uuid.UUID = Field(default_factory=uuid.uuid4)


def test_a_tool_that_ag2_casts_for_gets_what_was_approved_or_is_refused(binary):
    @ag2_tool()
    def mint(name: Annotated[str, AfterValidator(str.lower)], line: Line) -> dict:
        return {"name": name, "line": line}

    @ag2_tool()
    def pay(cents: Annotated[int, AfterValidator(lambda euros: euros * 100)]) -> int:
        return cents

    asked = []
    tools = [tool(mint, confirm=True), tool(pay, confirm=True)]
    with Executor(tools, approval=lambda each: asked.append(each.arguments) or True) as executor:
        got = executor.call("mint", {"name": "PEN", "line": {}})
        with pytest.raises(InvalidArgumentsError, match="change this value again"):
            executor.call("pay", {"cents": 5})
    assert asked == [got]
