"""Tools of many signatures and results, each with the call that the model makes of it."""

import asyncio
import dataclasses
import datetime
import decimal
import enum
import pathlib
import uuid
from typing import Annotated, Any, Literal, NamedTuple, Optional

from pydantic import BaseModel, Field
from typing_extensions import TypedDict


class Case(NamedTuple):
    tool: Any
    arguments: Any
    #: If the plain framework may tell the model something else: the table's row that allows it,
    row: str | None = None
    #: and a pattern for the whole of what the model must be told behind sidecall.
    pattern: str | None = None


SIGNATURES, RESULTS, FAILURES, MISTAKES = [], [], [], []


def case(group, arguments=None, row=None, pattern=None):
    def add(tool):
        group.append(Case(tool, {} if arguments is None else arguments, row, pattern))
        return tool

    return add


class Speed(str, enum.Enum):
    SLOW = "slow"
    FAST = "fast"


class Size(enum.Enum):
    LARGE = "large"


class Address(BaseModel):
    city: str = Field(description="In English.")
    zip: str | None = None


class Parcel(BaseModel):
    """A parcel to send."""

    to: Address
    grams: int = Field(gt=0)
    title: str = "gift"


class Box(TypedDict):
    width: int
    depth: int


@dataclasses.dataclass
class Point:
    x: int
    y: int


class Invoice:
    def __str__(self):
        return "Invoice 7, unpaid"


@case(SIGNATURES)
def nothing() -> str:
    """Takes nothing."""
    return "nothing"


@case(SIGNATURES, {"text": 'é "q" \\ 🙂\n', "count": 2**70, "ratio": 0.1, "flag": False})
def scalars(text: str, count: int, ratio: float, flag: bool) -> str:
    """Takes scalars."""
    return repr((text, count, ratio, flag))


@case(SIGNATURES, {"note": None})
def defaults(count: int = 3, note: Optional[str] = "x", *, unit: str = "kg") -> str:  # noqa: UP045
    """Has defaults."""
    return repr((count, note, unit))


@case(SIGNATURES, {"city": "Porto"})
def annotated(city: Annotated[str, "Where to look."], days: Annotated[int, "How long."] = 1) -> str:
    """Has annotations."""
    return repr((city, days))


@case(SIGNATURES, {"order": "A1"})
def documented(order: str) -> str:
    """Cancels an order.

    Args:
        order: Its number.

    Returns:
        A code. Never cancel twice.
    """
    return order


@case(SIGNATURES, {"unit": "c", "key": 7})
def choices(unit: Literal["c", "f"], key: int | str) -> str:
    """Takes choices."""
    return repr((unit, key))


@case(
    SIGNATURES, {"rows": [[1], [2, 3]], "totals": {"pen": 1.5}, "rest": [1, "a"], "any": {"a": 1}}
)
def containers(rows: list[list[int]], totals: dict[str, float], rest: list, any: dict) -> str:
    """Takes containers."""
    return repr((rows, totals, rest, any))


@case(SIGNATURES, {"parcel": {"to": {"city": "Porto"}, "grams": 5}})
def nested(parcel: Parcel) -> str:
    """Takes a model."""
    return repr(parcel)


@case(SIGNATURES, {"box": {"width": 1, "depth": 2}})
def typed_dict(box: Box) -> str:
    """Takes a TypedDict."""
    return repr(box)


@case(
    SIGNATURES,
    {"speed": "fast", "day": "2026-03-01", "pair": [1, "a"]},
    "types",
    r".*Speed.*date\(.*",
)
def converted(speed: Speed, day: datetime.date, pair: tuple[int, str]) -> str:
    """Takes what JSON has no type for."""
    return repr((speed, day, pair))


@case(SIGNATURES, {"stops": [{"city": "Faro"}]}, "types", r"\[Address\(city='Faro', zip=None\)\]")
def model_list(stops: list[Address]) -> str:
    """Takes a list of models."""
    return repr(stops)


@case(SIGNATURES, {"word": "later"})
async def awaited(word: str) -> str:
    """Is async."""
    await asyncio.sleep(0)
    return word


def result(name, make, row=None, pattern=None):
    def tool() -> Any:
        return make()

    tool.__name__, tool.__doc__ = name, f"Returns {name}."
    RESULTS.append(Case(tool, {}, row, pattern))


result("text", lambda: "Olá,\n\tmundo 🙂")
result("empty_text", lambda: "")
result("json_text", lambda: '{"a":1}')
result("integer", lambda: 2**70)
result("fraction", lambda: 0.1)
result("numbers", lambda: [1, 2.5])
result("none", lambda: None, "JSON", "null")
result("truth", lambda: True, "JSON", "true")
result("mapping", lambda: {"é": [None, "a"]}, "JSON", r'\{"é": \[null, "a"\]\}')
result("a_tuple", lambda: (1, 2), "JSON", r"\[1, 2\]")
result("a_set", lambda: {4}, "JSON", r"\[4\]")
result("model", lambda: Address(city="Évora"), "JSON", r'\{"city": "Évora", "zip": null\}')
result("a_dataclass", lambda: Point(1, 2), "JSON", r'\{"x": 1, "y": 2\}')
result("member", lambda: Size.LARGE, "JSON", "large")
result("day", lambda: datetime.date(2026, 3, 1), "JSON", "2026-03-01")
result("moment", lambda: datetime.datetime(2026, 3, 1, 9), "JSON", "2026-03-01T09:00:00")
result("money", lambda: decimal.Decimal("1.10"), "JSON", r"1\.10")
result("identifier", lambda: uuid.UUID(int=1), "JSON", "0{8}(-0{4}){3}-0{11}1")
result("path", lambda: pathlib.PurePosixPath("a/b"), "JSON", "a/b")
result("data", lambda: b"abc", "JSON", "abc")
result("own_text", Invoice, "JSON", "Invoice 7, unpaid")


@case(FAILURES, {}, "errors", "(Error: )?Tool 'raising' failed.*out of stock.*")
def raising() -> str:
    """Raises."""
    raise ValueError("out of stock")


@case(FAILURES, {}, "errors", "(Error: )?Tool 'raising_later' failed.*too late.*")
async def raising_later() -> str:
    """Raises, and is async."""
    raise LookupError("too late")


@case(FAILURES, {}, "errors", "(Error: )?.*'item' is required.*")
def missing_argument(item: str) -> str:
    """Gets too little."""
    return item


@case(MISTAKES, {"item": "pen", "cuont": 2}, "mistakes", ".*Did you mean 'count'.*")
def misspelt(item: str, count: int = 1) -> str:
    """Gets a misspelt argument."""
    return item * count


@case(MISTAKES, {"a": "1", "b": "2"}, "mistakes", "3")
def quoted(a: int, b: int) -> int:
    """Gets numbers as text."""
    return a + b


@case(MISTAKES, {"tags": '["a"]', "limit": "None"}, "mistakes", r"\(\['a'\], None\)")
def spelt_out(tags: list[str], limit: int | None = 5) -> str:
    """Gets a list and a null as text."""
    return repr((tags, limit))


def stock(item: str) -> str:
    """Counts an item."""
    return f"12 of {item}"


async def price(item: str) -> str:
    """Prices an item."""
    return f"{item} costs 3"
