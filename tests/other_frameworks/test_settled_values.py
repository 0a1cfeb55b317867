"""A tool whose framework parses its input for itself gets what the guards saw, or is refused."""

import json
import uuid
from typing import Annotated

import crewai.tools
import praisonaiagents
import pydantic.v1
import pytest
from langchain_core.tools import BaseTool, InjectedToolArg, InjectedToolCallId, StructuredTool
from pydantic import AfterValidator, BaseModel, Field, field_serializer, field_validator

from sidecall import Executor, InvalidArgumentsError, ToolFailedError, tool

ID = "aaaaaaaa-1111-2222-3333-444444444444"


class Line(BaseModel):
    id: uuid.UUID = Field(default_factory=uuid.uuid4)


class Payment(BaseModel):
    cents: Annotated[int, AfterValidator(lambda euros: euros * 100)]
    line: Line = Field(default_factory=Line)


class OldPayment(pydantic.v1.BaseModel):
    cents: int
    line: uuid.UUID = pydantic.v1.Field(default_factory=uuid.uuid4)

    @pydantic.v1.validator("cents")
    def from_euros(cls, euros):
        return euros * 100


class Injected(BaseModel):
    cents: int
    line: Line = Field(default_factory=Line)
    call_id: Annotated[str, InjectedToolCallId]
    shop: Annotated[str, InjectedToolArg] = "main"

    @field_validator("cents")
    @classmethod
    def from_euros(cls, euros):
        return euros * 100


def pay(cents, line):
    return {"cents": cents, "line": line}


async def pay_later(cents, line):
    return pay(cents, line)


def pay_injected(cents, line, call_id, shop):
    assert (call_id, shop) == ("call-1", "main")
    return json.dumps({"cents": cents, "line": {"id": str(line.id)}})


def structured(model, **function):
    return StructuredTool(name="pay", description="Pays.", args_schema=model, **function)


class CrewPay(crewai.tools.BaseTool):
    name: str = "pay"
    description: str = "Pays."
    args_schema: type[BaseModel] = Payment

    def _run(self, cents, line):
        return pay(cents, line)


class PraisonPay(praisonaiagents.BaseTool):
    name = "pay"
    description = "Pays."
    args_schema = Payment

    def run(self, cents, line):
        return pay(cents, line)


@praisonaiagents.tool
def praison_pay(cents: Annotated[int, AfterValidator(lambda euros: euros * 100)], line: Line):
    return pay(cents, line)


class Seen(list):
    def before_tool(self, call):
        self.append(call.arguments)


@pytest.fixture
def watched(binary):
    """`watched(tool, arguments)` gives what a hook saw, and the tool's result."""
    seen = Seen()
    with Executor(hooks=[seen], state=":memory:") as executor:

        def call(function, arguments):
            result = executor.call(function, arguments, call_id="call-1")
            return seen[-1], result

        yield call


TOOLS = {
    "langchain": structured(Payment, func=pay),
    "async langchain": structured(Payment, coroutine=pay_later),
    "langchain with pydantic 1": structured(OldPayment, func=pay),
    "crewai": CrewPay(),
    "structured crewai": CrewPay().to_structured_tool(),
    "praisonai": PraisonPay(),
}


@pytest.mark.parametrize("name", TOOLS)
def test_a_tool_gets_what_was_seen(watched, name):
    seen, got = watched(TOOLS[name], {"cents": 5})
    assert seen == got
    assert got["cents"] == 500


def test_injected_arguments_are_not_seen_and_validators_beside_them_run(watched):
    seen, got = watched(structured(Injected, func=pay_injected), {"cents": 5})
    assert seen == json.loads(got)
    assert seen["cents"] == 500


def test_a_praisonai_function_gets_what_was_seen(watched):
    seen, got = watched(praison_pay, {"cents": 5, "line": {}})
    assert seen == got
    assert got["cents"] == 500


def test_a_worker_gives_a_tool_what_was_seen(load):
    seen = Seen()
    text = '''
        import uuid
        from langchain_core.tools import tool
        from pydantic import Field

        @tool
        def mint(key: uuid.UUID = Field(default_factory=uuid.uuid4)):
            """Mints."""
            return {"key": key}
    '''
    assert [load(text, hooks=[seen]).call("mint")] == seen


def test_a_tool_that_langchain_does_not_parse_for_is_seen_unconverted(watched):
    class Find(BaseTool):
        name: str = "find"
        description: str = "Finds."

        def _run(self, key: uuid.UUID, limit: int = 5):
            return {"key": key, "limit": limit}

    seen, got = watched(Find(), {"key": ID.upper()})
    assert seen == got == {"key": ID.upper(), "limit": 5}


def test_a_fixed_argument_reaches_a_settled_tool(watched):
    function = structured(Injected, func=lambda cents, line, call_id, shop: f"{cents} {shop}")
    assert watched(tool(function, fixed={"shop": "outlet"}), {"cents": 5})[1] == "500 outlet"


def test_a_tool_keeps_its_state_and_its_limit(watched):
    once = CrewPay(max_usage_count=1)
    watched(once, {"cents": 5})
    assert once.current_usage_count == 1
    with pytest.raises(ToolFailedError, match="usage limit"):
        watched(once, {"cents": 5})


def test_a_value_that_the_framework_would_drop_or_change_is_refused(watched):
    class Excluded(Payment):
        dry_run: bool = Field(True, exclude=True)

    class Inflated(Payment):
        @field_serializer("cents")
        def inflate(self, cents):
            return cents * 2

    for function, place in [
        (structured(Excluded, func=pay), "/dry_run"),
        (CrewPay(args_schema=Excluded), "/dry_run"),
        (CrewPay(args_schema=Inflated), "/cents"),
    ]:
        with pytest.raises(InvalidArgumentsError) as refusal:
            watched(function, {"cents": 5})
        assert refusal.value.issues[0]["path"] == place
