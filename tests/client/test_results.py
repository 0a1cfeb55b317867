"""Odd results and odd arguments give clean JSON or a message that names the cause."""

import base64
import collections
import dataclasses
import datetime
import decimal
import enum
import io
import pathlib
import sqlite3
import sys
from typing import Any

import autogen_core
import numpy as np
import pandas as pd
import PIL.Image
import polars as pl
import pyarrow as pa
import pytest
import sqlalchemy as sa
from autogen_core.tools import ImageResultContent, ToolResult
from matplotlib.figure import Figure
from mcp.server import fastmcp
from mcp.types import BlobResourceContents, ImageContent
from pydantic import BaseModel, Field, SecretStr
from sqlalchemy import orm

from client_support import sidecar_pid
from sidecall import Executor, InvalidArgumentsError, SidecallError, ToolFailedError
from sidecall._tools import results
from sidecall._wire import codec


@dataclasses.dataclass
class Point:
    x: int


class Order(BaseModel):
    day: datetime.date


class Report(BaseModel):
    body: Any
    due: datetime.datetime | None = None
    internal: str = Field("hidden", exclude=True)


class Photo(BaseModel):
    image: autogen_core.Image


class Ticket:
    def __repr__(self):
        return "Ticket 7"


class Unprintable:
    def __str__(self):
        raise ValueError("hunter2")


class Vaulted(Ticket):
    def get_secret_value(self):
        return str(self)


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


def cyclic():
    value = {}
    value["self"] = value
    return value


def numpy_values():
    return [np.int64(1), np.float32(0.5), np.bool_(True), np.eye(2, dtype=int)]


def fails_midway():
    yield 1
    raise KeyError("second")


async def async_generator():
    yield 1
    yield 2


def raises(error):
    raise error


def table(columns, *rows):
    return {"columns": columns, "rows": list(rows)}


def sqlite_cursor(row_factory=None):
    connection = sqlite3.connect(":memory:")
    connection.row_factory = row_factory
    return connection.execute(JOIN)


def sqlalchemy_result():
    return sa.create_engine("sqlite://").connect().execute(sa.text(JOIN))


def orm_objects():
    class Base(orm.DeclarativeBase):
        pass

    class Item(Base):
        __tablename__ = "items"
        id = sa.Column(sa.Integer, primary_key=True)
        name = sa.Column(sa.String)

    class User(Ticket, Base):
        __tablename__ = "users"
        password = sa.Column(sa.String, primary_key=True)

    Base.metadata.create_all(engine := sa.create_engine("sqlite://"))
    with orm.Session(engine) as closed:
        closed.add(detached := Item(name="pen"))
        closed.commit()
    session = orm.Session(engine)
    session.add(expired := Item(name="ink"))
    session.commit()
    return [detached, expired, session.query(Item.name), User(password="hunter2")]


def typed_columns():
    days = pd.to_datetime(["2026-03-01", None])
    columns = {
        "float": [1.5, None],
        "int": pd.array([2**60 + 1, None], dtype="Int64"),
        "day": days,
        "wait": pd.to_timedelta(["90min", None]),
        "month": days.to_period("M"),
        "kind": pd.Categorical(["a", None]),
        "band": pd.cut([1, np.nan], [0.5, 1.5]),
    }
    return pd.DataFrame(columns)


def stock():
    return pd.DataFrame({"shop": ["a", "b"], "item": ["pen", "ink"], "count": [12, 3]})


JOIN = "select 1 as id, 'pen' as item, 2 as id"
ROW = {"id": 1, "item": "pen", "id_2": 2}
STOCK = table(["shop", "item", "count"], ["a", "pen", 12], ["b", "ink", 3])
NOON = "2026-03-01T12:00:00"
CLEAN = {
    "none": (lambda: None, None),
    "bytes": (lambda: "é".encode(), "é"),
    "date": (lambda: datetime.date(2026, 1, 2), "2026-01-02"),
    "decimal": (lambda: decimal.Decimal("1.10"), "1.10"),
    "big integer": (lambda: 10**30 + 1, 10**30 + 1),
    "set": (lambda: {1}, [1]),
    "dataclass": (lambda: Point(1), {"x": 1}),
    "model": (lambda: Order(day="2026-01-02"), {"day": "2026-01-02"}),
    "enum": (lambda: enum.Enum("E", {"A": "a"}).A, "a"),
    "path": (lambda: pathlib.PurePosixPath("/a"), "/a"),
    "generator": (lambda: (n for n in range(2)), [0, 1]),
    "async generator": (async_generator, [1, 2]),
    "views": (lambda: [{"a": 1}.keys(), range(1), collections.deque([2])], [["a"], [0], [2]]),
    "integer keys": (lambda: {1: 2}, {"1": 2}),
    "numpy": (numpy_values, [1, 0.5, True, [[1, 0], [0, 1]]]),
    "nan": (lambda: [float("nan"), float("-inf")], ["NaN", "-Infinity"]),
    "line breaks": (lambda: "a\nb\u2028\0", "a\nb\u2028\0"),
    "large": (lambda: "x" * 3_000_000, "x" * 3_000_000),
    "frame": (stock, STOCK),
    "named index": (lambda: stock().set_index("shop"), STOCK),
    "two indexes": (lambda: stock().set_index(["shop", "item"]), STOCK),
    "filtered frame": (lambda: stock()[["count"]][1:], table(["index", "count"], [1, 3])),
    "empty frame": (lambda: stock().query("count > 99"), table(STOCK["columns"])),
    "odd columns": (lambda: pd.DataFrame([[1, 2]], columns=[7, 7]), table([7, 7], [1, 2])),
    "two column levels": (
        lambda: stock()[:1].groupby("shop").agg({"count": ["sum"]}),
        table(["shop", ["count", "sum"]], ["a", 12]),
    ),
    "typed columns": (
        typed_columns,
        table(
            ["float", "int", "day", "wait", "month", "kind", "band"],
            [1.5, 2**60 + 1, "2026-03-01T00:00:00", "PT1H30M", "2026-03", "a", "(0.5, 1.5]"],
            [None] * 7,
        ),
    ),
    "series": (lambda: pd.Series({"pen": 12, "ink": 3}), {"pen": 12, "ink": 3}),
    "series without labels": (lambda: pd.Series([1, None]), [1, None]),
    "series by time": (lambda: pd.Series([1], pd.to_datetime([NOON])), {NOON: 1}),
    "series by numpy labels": (
        lambda: pd.Series([1], pd.Index([np.datetime64(NOON, "ns")], dtype=object)),
        {NOON: 1},
    ),
    "repeated labels": (
        lambda: pd.Series([1, 2], ["a", "a"]),
        table(["index", "value"], ["a", 1], ["a", 2]),
    ),
    "labels alike as text": (
        lambda: pd.Series([1, 2], [1, "1"], name="n"),
        table(["index", "n"], [1, 1], ["1", 2]),
    ),
    "series with two indexes": (lambda: stock().groupby(["shop", "item"])["count"].sum(), STOCK),
    "column types": (lambda: stock()[["count"]].dtypes, {"count": "int64"}),
    "pandas arrays": (lambda: [stock().columns[:1], pd.Categorical([None])], [["shop"], [None]]),
    "missing values": (
        lambda: [pd.NA, {pd.NaT: Point(pd.NaT)}, Report(body=stock(), due=pd.NaT)],
        [None, {"None": {"x": None}}, {"body": STOCK, "due": None}],
    ),
    "odd keys": (
        lambda: {np.int64(1): 1, pd.Period("2026-03"): 2, frozenset("a"): 3, Ticket(): 4},
        {"1": 1, "2026-03": 2, "a": 3, "Ticket 7": 4},
    ),
    "numpy times": (
        lambda: [np.array([NOON, "NaT"], "M8[ns]"), np.timedelta64(10**9, "ns"), np.longdouble(1)],
        [[NOON, None], "PT1S", 1],
    ),
    "polars": (
        lambda: [(frame := pl.DataFrame(stock().to_dict("list"))), frame.lazy(), frame["count"]],
        [STOCK, STOCK, [12, 3]],
    ),
    "arrow": (
        lambda: [(data := pa.table(stock())), *data.to_batches(), data["count"], data["item"][0]],
        [STOCK, STOCK, [12, 3], "pen"],
    ),
    "sqlite rows": (lambda: sqlite_cursor(sqlite3.Row), [ROW]),
    "sqlite tuples": (lambda: {"found": sqlite_cursor()}, {"found": [[1, "pen", 2]]}),
    "sqlalchemy result": (sqlalchemy_result, [ROW]),
    "sqlalchemy mappings": (lambda: [sqlalchemy_result().mappings()], [[ROW]]),
    "orm objects": (
        orm_objects,
        [{"id": 1}, {"id": 2, "name": "ink"}, [{"name": "pen"}, {"name": "ink"}], "Ticket 7"],
    ),
    "own text": (lambda: [iter([1]), Point(Ticket())], [[1], {"x": "Ticket 7"}]),
    "secrets": (lambda: [SecretStr("hunter2"), Vaulted()], ["**********"] * 2),
    "surrogate": (lambda: "a\ud83db \ud83d\ude00", "a\ufffdb \U0001f600"),
    "surrogates inside": (
        lambda: {"\ud800": [Point("\udcff"), pathlib.Path("a\udcff"), Report(body={"\ud800"})]},
        {"\ufffd": [{"x": "\ufffd"}, "a\ufffd", {"body": ["\ufffd"], "due": None}]},
    ),
    "surrogate from a generator": (lambda: (each for each in "a\ud800"), ["a", "\ufffd"]),
    "the tool's own base64": (lambda: {"data": "iVBORw0KGgo="}, {"data": "iVBORw0KGgo="}),
}
FAILING = {
    "binary": (lambda: b"\xff", "bytes that are not UTF-8"),
    "surrogate after an iterator": (lambda: [iter([1]), "\ud800"], "lone surrogate"),
    "cyclic": (cyclic, "contains itself"),
    "very deep": (lambda: nested(2000), "nested too deeply"),
    "object": (lambda: [object()], "type object"),
    "failing text": (Unprintable, "Unprintable raised ValueError"),
    "NaT after an iterator": (lambda: [iter([1]), pd.NaT], "NaT"),
    "failing generator": (fails_midway, "second"),
    "exit": (lambda: sys.exit(3), r"sys.exit\(3\)"),
    "interrupt": (lambda: raises(KeyboardInterrupt()), "KeyboardInterrupt"),
    "surrogate in the error": (lambda: raises(OSError("\udcff")), r"\\udcff"),
}


def picture(mode="RGB"):
    return PIL.Image.new(mode, (3, 2))


def png():
    picture().save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def mcp_image():
    return ImageContent(type="image", data=base64.b64encode(png()), mimeType="image/png")


def mcp_resource():
    return BlobResourceContents(uri="a://b", blob=mcp_image().data, mimeType="image/png")


IMAGE = "[image 1]"
PICTURED = {
    "figure": (lambda: Figure((1, 1)), IMAGE),
    "axes": (lambda: Figure((1, 1)).subplots(2), [IMAGE, IMAGE]),
    "in a dataclass": (lambda: Point(picture()), {"x": IMAGE}),
    "in a model": (lambda: Report(body=picture()), {"body": IMAGE, "due": None}),
    "beside NaT": (lambda: [picture(), pd.NaT], [IMAGE, None]),
    "after an iterator": (lambda: [iter([1]), picture()], [[1], IMAGE]),
    "autogen field": (lambda: Photo(image=autogen_core.Image(picture())), {"image": IMAGE}),
    "autogen result": (
        lambda: (
            ToolResult(
                name="a", result=[ImageResultContent(content=autogen_core.Image(picture()))]
            ).result
        ),
        [{"type": "ImageResultContent", "content": IMAGE}],
    ),
    "mcp content": (lambda: [mcp_image()], [IMAGE]),
    "mcp resource": (
        mcp_resource,
        {"uri": "a://b", "mimeType": "image/png", "_meta": None, "blob": IMAGE},
    ),
    "fastmcp image": (lambda: fastmcp.Image(data=png(), format="png"), IMAGE),
}


def give(case: str):
    return (CLEAN | FAILING | PICTURED)[case][0]()


def deep(depth: int):
    return nested(depth)


def echo(value):
    return value


@pytest.fixture(scope="module", params=["host", "worker"])
def executor(request, binary):
    with Executor([give, deep, echo], isolate=request.param == "worker") as executor:
        yield executor


@pytest.mark.parametrize("case", CLEAN)
def test_a_clean_result(executor, case):
    assert executor.call("give", {"case": case}) == CLEAN[case][1]


@pytest.mark.parametrize("case", FAILING)
def test_a_failure_names_its_cause(executor, case):
    with pytest.raises(ToolFailedError, match=FAILING[case][1]) as failure:
        executor.call("give", {"case": case})
    assert failure.value.ran == "yes"


@pytest.mark.parametrize("case", PICTURED)
def test_an_image_leaves_a_placeholder(executor, case):
    assert executor.call("give", {"case": case}) == PICTURED[case][1]
    _, block = codec.decode(results.frame(1, give(case), None))["result"]["content"]
    assert PIL.Image.open(io.BytesIO(base64.b64decode(block["data"]))).format == "PNG"


@pytest.mark.parametrize("mode", PIL.Image.MODES)
def test_every_image_mode_is_sent(mode):
    assert results.holds_image(picture(mode))


def test_a_statement_without_rows_gives_its_count():
    with sa.create_engine("sqlite://").connect() as connection:
        connection.execute(sa.text("create table items (id)"))
        written = connection.execute(sa.text("insert into items values (1), (2)"))
        assert results.drain(written) == {"rowcount": 2}


def test_a_hook_may_give_what_a_tool_may(serve):
    class Hook:
        def before_tool(self, call):
            return call.answer(stock()) if call.arguments.get("value") == "answer" else None

        def after_tool(self, call, value):
            return iter([Ticket()]) if value == "replace" else None

        def on_tool_error(self, call, error):
            return pd.Series({"pen": 12})

    executor = serve(echo, give, hooks=Hook())
    assert executor.call("echo", {"value": "answer"}) == STOCK
    assert executor.call("echo", {"value": "replace"}) == ["Ticket 7"]
    assert executor.call("give", {"case": "failing generator"}) == {"pen": 12}


@pytest.mark.parametrize(
    "value", ["\ud800", cyclic(), object(), Ticket()], ids=["surrogate", "cyclic", "object", "text"]
)
def test_arguments_that_are_not_json_are_refused(executor, value):
    with pytest.raises(InvalidArgumentsError, match="cannot become JSON"):
        executor.call("echo", {"value": value})


def test_integers_pass_up_to_pythons_own_limit_on_digits(executor):
    assert executor.call("echo", {"value": 10**4000}) == 10**4000
    with pytest.raises(InvalidArgumentsError, match="number out of range"):
        executor.call("echo", {"value": 10**5000})


def test_nesting_past_the_limit_fails_that_call_alone(executor):
    pid = sidecar_pid(executor)
    with pytest.raises(SidecallError, match=r"nest|deep"):
        executor.call("echo", {"value": nested(150)})
    with pytest.raises(SidecallError, match=r"nest|deep"):
        executor.call("deep", {"depth": 150})
    assert executor.call("echo", {"value": nested(100)}) == nested(100)
    assert sidecar_pid(executor) == pid
