import functools
from typing import ClassVar

import pytest
from praisonaiagents import BaseTool
from praisonaiagents import tool as praison_tool
from praisonaiagents.approval import add_approval_requirement, require_approval
from praisonaiagents.tools import Injected
from praisonaiagents.tools.base import ToolResult

from sidecall import (
    AutoApprove,
    InvalidArgumentsError,
    ToolDefinitionError,
    ToolDeniedError,
    ToolFailedError,
    ToolSpec,
    tool,
)


class StockTool(BaseTool):
    name = "stock"
    description = "Counts an item."

    def run(self, item: str, shelf: int = 1) -> str:
        return f"12 of {item} on {shelf}"


class SearchTool(BaseTool):
    """As in PraisonAI's cookbook, it has no `run`, and so PraisonAI itself cannot build it."""

    name: str = "Web Search"
    description: str = "Searches."

    def _run(self, query: str):
        return [query]


class WrittenTool(BaseTool):
    name = "written"
    parameters: ClassVar = {
        "type": "object",
        "properties": {"n": {"type": "integer", "maximum": 3}},
    }

    def run(self, **arguments):
        return ToolResult(output=arguments, success=arguments["n"] > 0, error="too few")


@praison_tool(name="look_up", description="Looks a word up.")
async def define(word: str) -> str:
    return word.upper()


def test_objects_and_classes_keep_their_name_description_and_schema(serve):
    executor = serve(StockTool(), SearchTool, WrittenTool, define)
    assert [(spec.name, spec.description) for spec in executor.registry] == [
        ("stock", "Counts an item."),
        ("Web Search", "Searches."),
        ("written", "Tool: written"),
        ("look_up", "Looks a word up."),
    ]
    assert executor.call("stock", {"item": "pen"}) == "12 of pen on 1"
    assert executor.call("Web Search", {"query": "ink"}) == ["ink"]
    assert executor.call("look_up", {"word": "nib"}) == "NIB"
    assert executor.call("written", {"n": 3}) == {"n": 3}
    with pytest.raises(InvalidArgumentsError, match="3 or less"):
        executor.call("written", {"n": 4})
    with pytest.raises(ToolFailedError, match="too few"):
        executor.call("written", {"n": 0})


def test_a_class_that_needs_arguments_asks_for_an_instance():
    class KeyedTool(StockTool):
        def __init__(self, key):
            super().__init__()

    with pytest.raises(
        ToolDefinitionError, match=r"KeyedTool\(\) raised TypeError.*'key'.*instance"
    ):
        ToolSpec(KeyedTool)


def test_options_go_on_a_copy(serve):
    executor = serve(tool(StockTool, name="a", confirm=True), tool(define, name="b", confirm=True))
    assert not ToolSpec(StockTool).confirm and not ToolSpec(define).confirm
    for name, arguments in [("a", {"item": "pen"}), ("b", {"word": "nib"})]:
        with pytest.raises(ToolDeniedError):
            executor.call(name, arguments)


def refund(amount: int, currency: str = "EUR") -> str:
    return f"{amount} {currency}"


@require_approval("high")
def wipe(amount: int) -> str:
    return f"{amount} EUR"


class RiskyTool(BaseTool):
    name = "risky"

    @require_approval("low")
    def run(self, amount: int) -> str:
        return f"{amount} EUR"


class DelegatingTool(BaseTool):
    name = "delegating"

    def __call__(self, amount: int) -> str:
        return self.run(amount)

    def run(self, amount: int) -> str:
        return self._run(amount)

    @require_approval("low")
    def _run(self, amount: int) -> str:
        return f"{amount} EUR"


def listed(amount: int) -> str:
    return f"{amount} EUR"


add_approval_requirement("listed")


def logged(function):
    return functools.wraps(function)(hiding(function))


def hiding(function):
    def wrapper(**keywords):
        return function(**keywords)

    return wrapper


MARKED = {
    "inner method": DelegatingTool(),
    "by name": listed,
    "hidden": hiding(praison_tool(refund, name="hidden", approval=True)),
    "flag": praison_tool(refund, name="flag", approval=True),
    "level": praison_tool(refund, name="level", approval="critical"),
    "partial": functools.partial(praison_tool(refund, name="part", approval=True), currency="EUR"),
    "sidecall's too": tool(praison_tool(refund, name="both", approval=True), timeout=60),
    "decorator": wipe,
    "method": RiskyTool,
}


@pytest.mark.parametrize("marked", MARKED.values(), ids=MARKED)
def test_an_approval_mark_means_confirm_and_nobody_is_asked_twice(serve, marked):
    with pytest.raises(ToolDeniedError):
        serve().call(marked, {"amount": 5})
    assert serve(approval=AutoApprove()).call(marked, {"amount": 5}) == "5 EUR"


WRAPPERS = {"itself": lambda each: each, "decorated": logged, "its run": lambda each: each.run}


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_guardrails_still_guard(serve, wrap):
    guarded = praison_tool(
        refund,
        input_guardrails=[lambda arguments: (arguments["amount"] < 100, None)],
        output_guardrails=[lambda result: (True, result.replace("EUR", "***"))],
    )
    executor = serve(tool(wrap(guarded), name="refund"))
    assert executor.call("refund", {"amount": 5}) == "5 ***"
    with pytest.raises(ToolFailedError, match="input guardrail refused"):
        executor.call("refund", {"amount": 500})


@praison_tool
def session(state: Injected[dict]) -> str:
    """Gives the session's id."""
    return state.get("session_id", "none")


class SessionTool(BaseTool):
    parameters: ClassVar = {"type": "object", "properties": {}, "additionalProperties": True}

    def run(self, state: Injected[dict]) -> str:
        return state.get("session_id", "none")


@pytest.mark.parametrize(
    "made", [session, session.run, SessionTool], ids=["tool", "run", "written"]
)
def test_injected_state_comes_from_the_scope_and_never_from_the_model(serve, made):
    executor = serve(tool(made, name="session"))
    assert executor.registry["session"].schema["properties"] == {}
    assert executor.call("session") == "none"
    with executor.scope(thread_id="t7"):
        assert executor.call("session") == "t7"
    with pytest.raises(InvalidArgumentsError):
        executor.call("session", {"state": {"session_id": "another's"}})


def test_a_file_serves_its_classes_objects_and_decorated_functions(load, caplog):
    executor = load('''
        from praisonaiagents import Agent, BaseTool, tool

        class Base(BaseTool):
            def run(self, item: str):
                return self.name

        class StockTool(Base):
            name = "stock"

        class PriceTool(Base):
            def __init__(self, name):
                self.name = name
                super().__init__()

        class KeyedTool(Base):
            name = "keyed"

            def __init__(self, key): ...

        price = PriceTool("price")

        @tool(name="pay_back", approval=True)
        def refund(amount: int):
            """Refunds."""

        def helper(): ...
    ''')
    served = {spec.name: spec.confirm for spec in executor.registry}
    assert served == {
        "refund": True,
        "helper": False,
        "stock": False,
        "price": False,
        "pay_back": True,
    }
    assert executor.call("price", {"item": "pen"}) == "price"
    assert "'KeyedTool' is passed over. KeyedTool() raised TypeError" in caplog.text
    assert "'refund' is also served under its own name, 'pay_back'" in caplog.text
    assert "Base" not in caplog.text
