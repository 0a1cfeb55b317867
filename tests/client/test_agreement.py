"""The sidecar takes what pydantic takes for a parameter, and the tool gets nothing else."""

import collections
import dataclasses
import enum
import json
import pathlib
import re
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Literal

import pydantic
import pytest
from autogen_core.tools import FunctionTool
from pydantic import (
    AfterValidator,
    AliasChoices,
    AliasPath,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Json,
    OnErrorOmit,
    PlainValidator,
    StringConstraints,
    Tag,
    TypeAdapter,
    ValidationError,
    WrapValidator,
    field_validator,
    model_validator,
)
from typing_extensions import TypeAliasType, TypedDict

from sidecall import Executor, InvalidArgumentsError, ToolDeniedError, ToolSpec, tool

KEY = AliasChoices("key", "token")


class Person(BaseModel):
    model_config = ConfigDict(populate_by_name=True)
    first_name: str = Field(alias="firstName")
    is_admin: bool = Field(False, alias="isAdmin")


class Located(BaseModel):
    city: str = Field(validation_alias=AliasChoices("city", "town", AliasPath("place", "city")))
    zone: int = Field(0, validation_alias=AliasPath("zones", 0))


@pydantic.dataclasses.dataclass(config=ConfigDict(validate_by_name=True))
class Box:
    box_id: int = Field(alias="boxId")


@pydantic.with_config(ConfigDict(validate_by_name=True, validate_by_alias=False))
class Crate(TypedDict):
    crate_id: Annotated[int, Field(alias="crateId")]


class Trimmed(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True, coerce_numbers_to_str=True)
    code: str = Field(max_length=2)


class Speed(enum.Enum):
    FAST = "fast"


class Lenient(enum.Enum):
    FAST = "fast"

    @classmethod
    def _missing_(cls, value):
        return cls.__members__.get(value.upper())


class Level(enum.IntEnum):
    LOW = 1


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    name: str = ""


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"
    name: str = ""


class Query(BaseModel):
    tags: list[str] | None = None
    limit: int = Field(10, le=50, description="How many.")

    @field_validator("tags", mode="before")
    @classmethod
    def split(cls, tags):
        return tags.split(",") if isinstance(tags, str) else tags

    @field_validator("limit", mode="before")
    @classmethod
    def clamp(cls, limit):
        return min(limit, 50)


class Checked(BaseModel):
    size: int = Field(gt=0)

    @model_validator(mode="before")
    @classmethod
    def before(cls, data):
        return data

    @model_validator(mode="wrap")
    @classmethod
    def around(cls, data, handler):
        return handler(data)


@dataclasses.dataclass
class Stay:
    nights: list[datetime]


def text(**constraints):
    return Annotated[str, StringConstraints(**constraints)]


def compiled(pattern, flags=0):
    return text(pattern=re.compile(pattern, flags))


def price(value):
    return value.removeprefix("$") if isinstance(value, str) else value


def named_cat(value):
    return {"name": value} if isinstance(value, str) else value


LOWERED = BeforeValidator(str.lower)
PETS = Annotated[Cat, Tag("cat")] | Annotated[Dog, Tag("dog")]
#: A type, values that pydantic takes for it, and values that it refuses.
CASES = {
    "word": (text(pattern=r"^\w+$"), ["José"], ["a b"]),
    "digit_and_space": (text(pattern=r"^\d\s$"), ["٣\x85"], ["a "]),
    "boundary": (text(pattern=r"\bé\b"), ["a é b"], ["aéb"]),
    "flag": (compiled("^[a-z]+$", re.I), ["Pen"], ["1"]),
    "inline_flag": (text(pattern="(?i)^[a-zé]+$"), ["PÉn"], ["1"]),
    "dot_all": (text(pattern="(?s)^a.b$"), ["a\nb"], ["ab"]),
    "any_line": (text(pattern=r"^(.|\n)+$"), ["a\r\nb"], [""]),
    "verbose": (compiled("^a b  # two letters", re.X), ["ab"], ["a b"]),
    "python_syntax": (compiled(r"(?P<x>a)(?P=x)b{,2}(?#end)\Z"), ["aab"], ["ab"]),
    "shared_syntax": (compiled(r"\A(?P<x>[a\-\]])\1(?!b)\x41\ \@"), ["aaA @"], ["aA @"]),
    "rust_syntax": (text(pattern="^[[:alpha:]&&[^x]]$"), ["a"], ["x"]),
    "letters": (text(pattern=r"^\p{L}+\z"), ["José"], ["1"]),
    "key_pattern": (dict[compiled(r"^\w\Z"), int], [{"é": 1}], [{"ab": 1}]),
    "stripped": (text(strip_whitespace=True, max_length=2, pattern="^a+$"), [" aa "], ["aaa", "b"]),
    "lowered": (text(to_lower=True, pattern="^[a-z]+$"), ["a"], ["1"]),
    "stripped_first": (
        Annotated[str, AfterValidator(str.strip), AfterValidator(str.lower), Field(max_length=1)],
        [" A "],
        ["ab"],
    ),
    "config": (Trimmed, [{"code": " ab "}, {"code": 12}], [{"code": "abc"}, {"code": 123}]),
    "bytes": (Annotated[bytes, Field(min_length=2)], ["é"], ["e"]),
    "set": (Annotated[set[int], Field(max_length=2)], [[1, 1, 2]], [[1, 2, 3]]),
    "frozen_set": (frozenset[int] | None, [[1, 1], None], [["a"]]),
    "by_name": (
        Person,
        [{"first_name": "a", "is_admin": True}, {"firstName": "a"}],
        [{}, {"first_name": 1}],
    ),
    "choices": (
        Located,
        [{"town": "a"}, {"city": "a", "zones": [2]}],
        [{}, {"place": {}}, {"city": "a", "zones": ["b"]}],
    ),
    "dataclass_by_name": (Box, [{"box_id": 1}, {"boxId": 1}], [{}]),
    "only_by_name": (Crate, [{"crate_id": 1}], [{"crateId": 1}]),
    "missing": (Lenient, ["Fast"], ["slow"]),
    "flags": (enum.IntFlag("Access", ["READ", "WRITE"]), [3], ["all"]),
    "enum_keys": (dict[Level, int], [{"1": 1}], [{"2": 1}]),
    "multiple": (Annotated[float, Field(multiple_of=0.1)], [0.3, 0.1 + 0.2], [0.35]),
    "decimal": (Annotated[Decimal, Field(max_digits=4)], ["1e3", "1.50"], ["12345", "a"]),
    "json": (Json[list[int]], ["[1]"], ['["a"]']),
    "omitted": (list[OnErrorOmit[int]], [[1, "a", None]], [1]),
    "before_literal": (Annotated[Literal["a", "b"], LOWERED], ["A"], ["c"]),
    "before_alias": (TypeAliasType("Letter", Annotated[Literal["a"], LOWERED]), ["A"], ["c"]),
    "before_enum": (tuple[Annotated[Speed, LOWERED], Speed], [["FAST", "fast"]], [["a", "FAST"]]),
    "before_number": (Annotated[float, BeforeValidator(price)], ["$5", 5], ["five"]),
    "before_model": (Annotated[Cat, BeforeValidator(named_cat)], ["Tom", {}], [1]),
    "before_field": (Query, [{"tags": "a,b", "limit": 99}], [{"tags": [1]}]),
    "wrap": (Annotated[int, WrapValidator(lambda v, inner: inner(price(v)))], ["$5"], ["a"]),
    "plain": (Annotated[int, PlainValidator(lambda v: len(str(v)))], ["abc", [1]], []),
    "tagged": (Annotated[Cat | Dog, Field(discriminator="kind")], [{"kind": "dog"}], [{}]),
    "chosen": (Annotated[PETS, Discriminator(lambda _: "dog")], [{}], [{"kind": "cat"}]),
    "timestamps": (datetime, ["2026-03-01", "1772323200", "1772323200000", "0"], ["soon"]),
    "digits_for_another": (tuple[datetime | int, datetime | str], [[2026, "pen"]], []),
    "digits_read": (
        Annotated[datetime, BeforeValidator(lambda v: datetime.strptime(v, "%Y%m%d"))],
        ["20260301"],
        ["2026"],
    ),
    "early_date": (tuple[date, int], [["1970-01-01", 5]], []),
}


def taking(hint):
    def show(value):
        """Show the value."""
        return repr(value)

    show.__annotations__ = {"value": hint}
    return show


@pytest.fixture(scope="module")
def executor(binary):
    tools = [tool(taking(hint), name=name) for name, (hint, _, _) in CASES.items()]
    with Executor(tools, state=":memory:") as executor:
        yield executor


@pytest.mark.parametrize("case", CASES)
def test_the_sidecar_agrees_with_pydantic(executor, case):
    hint, good, bad = CASES[case]
    parse = TypeAdapter(hint).validate_json
    for value in good:
        assert executor.call(case, {"value": value}) == repr(parse(json.dumps(value)))
    for value in bad:
        with pytest.raises(ValidationError):
            parse(json.dumps(value))
        with pytest.raises(InvalidArgumentsError):
            executor.call(case, {"value": value})
    assert "sidecall:" not in json.dumps(executor.registry[case].schema)


@pytest.mark.parametrize(
    "case, value, meant",
    [
        ("by_name", {"firstNam": "a"}, "firstName"),
        ("before_model", {"nam": "a"}, "name"),
        ("before_model", '{"nam": "a"}', "name"),
    ],
)
def test_an_unknown_key_gets_a_suggestion(executor, case, value, meant):
    with pytest.raises(InvalidArgumentsError, match=f"Did you mean '{meant}'"):
        executor.call(case, {"value": value})


def test_guards_know_a_field_by_one_name_whichever_was_sent(serve, write):
    def enrol(people: list[Person], key: Annotated[str, Field(validation_alias=KEY)]) -> int:
        return len(people)

    rule = '[[rule]]\ntool = "enrol"\nwhen = "args.people[0].isAdmin"\naction = "deny"\n'
    executor = serve(tool(enrol, secret=["key"]), config=write("sidecall.toml", rule))
    people = [{"first_name": "a", "is_admin": False}]
    assert executor.call("enrol", {"people": people, "token": "hunter2-hunter2"}) == 1
    with pytest.raises(ToolDeniedError):
        executor.call("enrol", {"people": [{"first_name": "a", "is_admin": True}], "key": "k" * 9})
    with pytest.raises(InvalidArgumentsError, match="'token' is another name for 'key'"):
        executor.call("enrol", {"people": people, "key": "k" * 9, "token": "hunter2-hunter2"})
    assert "hunter2" not in str(executor.ledger())
    [shown] = executor._list()
    assert shown["inputSchema"]["required"] == ["people", "key"]
    assert "token" not in str(shown["inputSchema"]) and "is_admin" not in str(shown["inputSchema"])


def test_repairs_come_before_a_validator(executor):
    query = {"tags": '["a", "b"]', "limit": "7"}
    assert executor.call("before_field", {"value": query}) == "Query(tags=['a', 'b'], limit=7)"
    query = {"tags": "", "limit": None}
    assert executor.call("before_field", {"value": query}) == "Query(tags=None, limit=10)"


def test_a_constraint_that_leaves_the_schema_is_described():
    hint = Annotated[compiled(r"^\w+$", re.I), Field(description="A name.")]
    member = ToolSpec(taking(hint)).schema["properties"]["value"]
    assert member["description"] == "A name.\nMust match the pattern (?i)^\\w+$"


@pytest.mark.parametrize(
    "hint",
    [
        text(pattern=r"^[A-Z]{2}-(?:[0-9]+|.)\.$", max_length=9),
        text(strip_whitespace=True, min_length=1),
        Annotated[str, LOWERED],
        Annotated[int, AfterValidator(abs), Field(multiple_of=5, le=50)],
        Annotated[int, Field(le=5), BeforeValidator(int, json_schema_input_type=int | str)],
        Annotated[pydantic.SecretStr, Field(min_length=8)],
        tuple[Speed, datetime, pathlib.Path, pydantic.HttpUrl],
        tuple[collections.deque[int], collections.Counter[str], collections.abc.Sequence[int]],
        tuple[collections.defaultdict[str, int], collections.OrderedDict[str, int]],
        list[Checked],
    ],
)
def test_other_schemas_are_pydantics_own(hint):
    """A change of schema voids the tool's stored approvals."""
    spec = ToolSpec(taking(hint))
    expected = spec.args_model.model_json_schema()
    if "Checked" in expected.get("$defs", ()):
        expected["$defs"]["Checked"]["additionalProperties"] = False
    if expected["properties"]["value"].get("format") == "password":
        expected["properties"]["value"]["x-secret"] = True
    assert spec.schema == expected


@pytest.mark.parametrize(
    "hint, value, path",
    [
        *((datetime, each, "") for each in ("20260301", "2026", "202603011230", "20260301123000")),
        (date, "20260301", ""),
        (date, "19872000", ""),  # a whole number of days, in seconds
        (date | datetime | None, "20260301", ""),
        (list[Annotated[datetime, BeforeValidator(price)]], ["20260301"], "/0"),
        (dict[datetime, int], {"20260301": 1}, "/20260301"),
        (dict[str, Stay], {"a": {"nights": ["2026-03-01", "20260302"]}}, "/a/nights/1"),
    ],
)
def test_digits_are_not_a_time_in_1970(executor, hint, value, path):
    for each in (taking(hint), FunctionTool(taking(hint), "Show.")):
        with pytest.raises(InvalidArgumentsError, match="YYYY-MM-DD") as refusal:
            executor.call(each, {"value": value})
        assert refusal.value.issues[0]["path"] == f"/value{path}"
