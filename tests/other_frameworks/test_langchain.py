from typing import Annotated

import pytest
from langchain_core.callbacks import CallbackManagerForToolRun
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import (
    BaseTool,
    InjectedToolArg,
    InjectedToolCallId,
    StructuredTool,
    Tool,
    ToolException,
)
from langchain_core.tools import tool as langchain_tool
from langgraph.prebuilt import InjectedState, ToolRuntime
from pydantic import BaseModel, Field, field_validator

from sidecall import InvalidArgumentsError, Registry, ToolDefinitionError, ToolDeniedError, tool


class Order(BaseModel):
    number: str = Field(description="Such as A1.")

    @field_validator("number")
    @classmethod
    def starts_with_a(cls, number):
        assert number.startswith("A"), "starts with A"
        return number


@langchain_tool("track_order", args_schema=Order)
def track(number):
    """Tracks an order."""
    return {"order": number}


@langchain_tool
async def shout(word: str, type: str = "plain") -> str:
    """Shouts."""
    return f"{word.upper()} {type}"


class WeatherTool(BaseTool):
    name: str = "weather"
    description: str = "Gives the weather."
    handle_tool_error: bool = True

    def _run(self, city: str, run_manager: CallbackManagerForToolRun | None = None) -> str:
        if city == "Atlantis":
            raise ToolException("It has sunk.")
        return f"Sunny in {city}, {type(run_manager).__name__}"


def test_each_kind_keeps_its_name_description_and_schema(serve):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    raw = StructuredTool(name="raw", description="Raw.", args_schema=schema, func=lambda n: n + 1)
    single = Tool(name="reverse", description="Reverses.", func=lambda text: text[::-1])
    executor = serve(track, shout, WeatherTool, raw, single)
    spec = executor.registry["track_order"]
    assert spec.description == "Tracks an order."
    assert spec.schema["properties"]["number"]["description"] == "Such as A1."
    assert list(executor.registry["weather"].schema["properties"]) == ["city"]
    assert executor.call("track_order", {"number": "A1"}) == {"order": "A1"}
    assert executor.call("shout", {"word": "hi", "type": "tool_call"}) == "HI tool_call"
    assert executor.call("weather", {"city": "Faro"}) == "Sunny in Faro, CallbackManagerForToolRun"
    assert executor.call("weather", {"city": "Atlantis"}) == "It has sunk."
    assert executor.call("raw", {"n": 1}) == 2
    assert executor.call("reverse", {"tool_input": "abc"}) == "cba"
    with pytest.raises(InvalidArgumentsError, match="starts with A"):
        executor.call("track_order", {"number": "B1"})


def balance(
    currency: str,
    user: Annotated[str, InjectedToolArg],
    call: Annotated[str, InjectedToolCallId],
    config: RunnableConfig,
) -> str:
    """Gives the balance."""
    return f"{user} {currency} {call} {'configurable' in config}"


@pytest.mark.parametrize("made", [balance, langchain_tool(balance)], ids=["function", "object"])
def test_an_injected_argument_is_supplied_or_fixed_or_costs_the_tool(serve, made):
    with pytest.raises(ToolDefinitionError, match=r"'user'.* is filled by .*fixed="):
        Registry([made])
    executor = serve(tool(made, fixed={"user": "ana"}))
    assert list(executor._list()[0]["inputSchema"]["properties"]) == ["currency"]
    assert executor.call("balance", {"currency": "EUR"}, call_id="c1") == "ana EUR c1 True"
    with pytest.raises(InvalidArgumentsError):
        executor.call("balance", {"currency": "EUR", "user": "rui"})


def of_state(state: Annotated[dict, InjectedState]) -> str:
    """Needs a graph."""


def of_runtime(runtime: ToolRuntime) -> str:
    """Needs a graph."""


@pytest.mark.parametrize("function", [of_state, of_runtime])
@pytest.mark.parametrize("wrap", [tool, langchain_tool])
def test_what_only_a_graph_has_is_refused(function, wrap):
    with pytest.raises(ToolDefinitionError, match="sidecall has no value for it"):
        Registry([wrap(function)])


def test_a_file_passes_over_what_it_cannot_serve_and_what_its_functions_are_built_on(load, caplog):
    executor = load('''
        from typing import Annotated
        from langchain_core.tools import InjectedToolArg, Tool, tool
        import os.path

        shell = Tool(name="shell", description="Runs anything.", func=os.path.basename)
        search = Tool(name="search", description="Searches.", func=os.path.dirname)

        def disk_usage() -> str:
            return shell.run("bin/df")

        @tool
        def balance(user: Annotated[str, InjectedToolArg]) -> str:
            """Gives the balance."""

        @tool
        def stock(item: str) -> int:
            """Counts."""
            return 12
    ''')
    assert [spec.name for spec in executor.registry] == ["disk_usage", "search", "stock"]
    assert executor.call("disk_usage") == "df"
    assert "'shell' is passed over. The file's own code uses it" in caplog.text
    assert "'balance' is passed over" in caplog.text and "'user'" in caplog.text


def test_a_marked_copy_hides_the_bare_tool(load):
    executor = load('''
        import sidecall
        from langchain_core.tools import tool

        @tool
        def refund(amount: int) -> str:
            """Refunds."""

        @tool
        def stock(item: str) -> int:
            """Counts."""

        careful = sidecall.tool(refund, name="careful_refund", confirm=True)
    ''')
    assert [spec.name for spec in executor.registry] == ["careful_refund", "stock"]
    with pytest.raises(ToolDeniedError):
        executor.call("careful_refund", {"amount": 5})


@langchain_tool
def greet(user: Annotated[str, InjectedToolArg] = "guest") -> str:
    """Greets."""
    return user


class AsyncOnlyTool(BaseTool):
    name: str = "later"
    description: str = "Is async."

    def _run(self, word: str):
        raise NotImplementedError

    async def _arun(self, word: str):
        return word


def test_an_injected_default_and_a_class_that_is_only_async(serve):
    executor = serve(greet, tool(greet, name="fixed", fixed={"user": "ana"}), AsyncOnlyTool)
    assert (executor.call("greet"), executor.call("fixed")) == ("guest", "ana")
    assert executor.call("later", {"word": "hi"}) == "hi"
