"""A tools file with one tool for each return type, which gives an honest but awkward value."""

import collections
import dataclasses
import datetime as dt
import enum
import ipaddress
import uuid
from collections.abc import AsyncIterator, Awaitable, Iterator, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, NamedTuple, NewType, TypeVar

import pydantic
from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, SecretStr
from pydantic.json_schema import SkipJsonSchema
from typing_extensions import NotRequired, TypeAliasType, TypedDict

from sidecall import tool

T = TypeVar("T")
NAN, INF = float("nan"), float("inf")
NOON = dt.datetime(2026, 3, 1, 12)
PNG = "iVBORw0KGgo="
UserId = NewType("UserId", int)
Nested = TypeAliasType("Nested", "int | list[Nested]")


class Colour(enum.Enum):
    RED = "red"
    PRICE = Decimal("1.5")


class Access(enum.Flag):
    READ = 1
    WRITE = 2


class Pair(NamedTuple):
    name: str
    weight: float


class Row(TypedDict):
    id: Annotated[int, Field(alias="ID")]
    note: "NotRequired[str]"


@dataclasses.dataclass
class Point:
    x: Annotated[float, Field(alias="X", exclude=True)]
    label: str = None
    seed: dataclasses.InitVar[int] = 0


@dataclasses.dataclass
class Point3(Point):
    z: int = 0


@dataclasses.dataclass
class Chain:
    next: "Chain | None"


@dataclasses.dataclass
class Box(Generic[T]):
    item: T


@pydantic.dataclasses.dataclass
class Checked:
    count: int = Field(serialization_alias="Count")


class Order(BaseModel):
    number: int = Field(serialization_alias="orderNumber", description="As on the invoice.")
    total: Decimal = Field(max_digits=3)
    ratio: float = NAN
    placed: dt.datetime = NOON
    token: SecretStr = Field("hunter2hunter2", min_length=12, validate_default=True)
    internal: str = Field("", exclude=True)
    note: str = None
    code: str | SkipJsonSchema[None] = None

    @pydantic.computed_field(alias="isLarge")
    def is_large(self) -> bool:
        return self.total > 10


class RushOrder(Order):
    courier: str = "Ana"


class Closed(BaseModel, extra="forbid"):
    a: int = 1


class Wider(Closed):
    b: int = 2


class Tree(BaseModel):
    children: list["Tree"] = []


class Page(BaseModel, Generic[T]):
    items: Sequence[T]


class Settings(BaseModel):
    model_config = ConfigDict(
        ser_json_inf_nan="strings", ser_json_timedelta="float", ser_json_bytes="base64"
    )
    ratio: float = INF
    wait: dt.timedelta = dt.timedelta(seconds=1)
    raw: bytes = b"\xff"
    point: Point = Point(NAN)


class Serialized(BaseModel):
    day: Annotated[dt.date, PlainSerializer(dt.date.toordinal, return_type=int)] = NOON.date()
    count: int = 1
    row: Row = {"id": 1}
    pair: Pair = Pair("a", NAN)
    point: Point = Point(1)
    path: Path = Path("a")
    url: pydantic.AnyUrl = pydantic.AnyUrl("http://example.com")
    sizes: tuple[int, ...] = (1, 2)
    by_colour: dict[Colour, set[int]] = {Colour.RED: {1}}

    @pydantic.field_serializer("count")
    def _as_words(self, count):
        return "one"


class Flattened(BaseModel):
    a: int = 1

    @pydantic.model_serializer
    def _as_text(self) -> str:
        return "flat"


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"


class Owner(BaseModel):
    pet: Annotated[Cat | Dog, Field(discriminator="kind")]


class Shot(BaseModel):
    data: str


CASES = {
    "text": (str, "pen"),
    "whole": (UserId, 2**70),
    "truth": (bool, False),
    "floats": (list[float], [1, 0.5, NAN, INF, -INF]),
    "not_a_number": (float, NAN),
    "decimals": (list[Decimal], [Decimal("1E+3"), Decimal("NaN")]),
    "raw": (bytes, "é".encode()),
    "times": (
        tuple[dt.datetime, dt.date, dt.time, dt.timedelta],
        (NOON, NOON, NOON.time(), -dt.timedelta(1)),
    ),
    "names": (
        tuple[uuid.UUID, Path, ipaddress.IPv4Address, SecretStr],
        (uuid.UUID(int=1), Path("a"), ipaddress.IPv4Address(1), SecretStr("x")),
    ),
    "alike_in_a_set": (set[Decimal | str], {Decimal(1), "1"}),
    "any_length": (tuple[int, ...], (1, 2, 3)),
    "queue": (collections.deque[int], collections.deque([1])),
    "integer_keys": (Mapping[int, Colour], {1: Colour.RED, 2: Colour.PRICE}),
    "counts": (collections.Counter[str], collections.Counter("aab")),
    "bare_dict": (dict, {"result": 1}),
    "anything_by_name": (dict[str, Any], {"a": None}),
    "flags": (Access, Access.READ | Access.WRITE),
    "choice": (Literal["a", 1, None], None),
    "nothing_found": (Order | None, None),
    "ignored_metadata": (Annotated[int, Field(gt=5), PlainSerializer(str, return_type=str)], 1),
    "named_tuple": (Pair, Pair("a", INF)),
    "typed_dict": (Row, {"id": 1}),
    "dataclass": (Point, Point3(NAN)),
    "recursive_dataclass": (Chain, Chain(Chain(None))),
    "generic_dataclass": (Box[int], Box(1)),
    "pydantic_dataclass": (Checked, Checked(1)),
    "recursive_alias": (Nested, [1, [2]]),
    "model": (Order, RushOrder(number=1, total=12)),
    "models": (list[Order], [Order(number=1, total=1)]),
    "subclass_of_a_closed_model": (Closed, Wider()),
    "recursive_model": (Tree, Tree(children=[Tree()])),
    "recursive_models": (list[Tree], [Tree(children=[Tree()])]),
    "generic_models": (
        tuple[Page[int], Page[str]],
        (Page[int](items=(1,)), Page[str](items=["a"])),
    ),
    "root_model": (pydantic.RootModel[list[int]], pydantic.RootModel[list[int]]([1])),
    "model_settings": (Settings, Settings()),
    "serializers": (Serialized, Serialized()),
    "model_serializer": (Flattened, Flattened()),
    "tagged_union": (Owner, Owner(pet=Dog())),
    "images": (list[Shot], [Shot(data=PNG)]),
}


def _giving(name, hint):
    def give():
        return CASES[name][1]

    give.__annotations__["return"] = hint
    return tool(give, name=name)


@tool
def generator() -> Iterator[Point]:
    yield Point(1)


@tool
async def async_generator() -> AsyncIterator[int]:
    yield 1


@tool
async def coroutine() -> "Order":
    return Order(number=1, total=1)


@tool
def awaitable() -> Awaitable[Order]:
    return coroutine()


TOOLS = [_giving(name, hint) for name, (hint, _) in CASES.items()]
NAMES = [*CASES, "generator", "async_generator", "coroutine", "awaitable"]
