"""What a tool says of itself: a title, hints, and the schema of its value."""

import dataclasses
import functools
import sys
from collections.abc import Iterator
from typing import Any

import autogen_core
import jsonschema
import pandas as pd
import PIL.Image
import pytest
from autogen_core.tools import FunctionTool
from mcp.types import ImageContent, ToolAnnotations
from pydantic import BaseModel

import return_types
from return_types import Order, Point
from sidecall import Executor, ToolDefinitionError, ToolSpec, service, tool

READ_ONLY = {"readOnlyHint": True}


def schema_for(hint):
    def give(): ...

    give.__annotations__["return"] = hint
    return ToolSpec(give).output_schema


def count() -> int:
    return 1


@pytest.fixture(scope="module")
def table(binary):
    with Executor(modules=[return_types.__file__]) as executor:
        yield executor


@pytest.mark.parametrize("name", return_types.NAMES)
def test_an_honest_value_fits_its_schema(table, name):
    schema = table.registry[name].output_schema
    jsonschema.validate(table.call(name), schema)
    assert '"format"' not in str(schema).replace("'", '"')
    assert not all(map(jsonschema.Draft202012Validator(schema).is_valid, [{}, "text"]))


def test_a_model_is_described_as_it_is_written():
    text, null = {"type": "string"}, {"type": "null"}
    properties = {
        "orderNumber": {"type": "integer", "description": "As on the invoice."},
        "total": text,
        "ratio": {"anyOf": [{"type": "number"}, null]},
        "placed": text,
        "token": text,
        "note": {"anyOf": [text, null]},
        "code": {"anyOf": [text, null]},
        "isLarge": {"type": "boolean"},
    }
    expected = {"type": "object", "properties": properties, "required": [*properties]}
    assert schema_for(Order) == expected


@pytest.mark.parametrize(
    ("name", "wrong"),
    [
        ("floats", ["one"]),
        ("times", ["a", "b"]),
        ("integer_keys", {"1": "green"}),
        ("typed_dict", {"note": "no id"}),
        ("recursive_dataclass", {"next": {"next": 1}}),
        ("recursive_alias", [["a"]]),
        ("recursive_models", [{"children": [{"children": 1}]}]),
        ("generic_models", [{"items": [1]}, {"items": [1]}]),
        ("tagged_union", {"pet": {"kind": "fish"}}),
        ("async_generator", ["a"]),
    ],
)
def test_a_wrong_value_does_not_fit(table, name, wrong):
    assert not jsonschema.Draft202012Validator(table.registry[name].output_schema).is_valid(wrong)


class Unfinished(BaseModel):
    client: "Undefined"  # noqa: F821


@pytest.mark.parametrize(
    "hint",
    [
        *(Any, object, None, BaseModel, Executor, Unfinished, int | Executor, 7),
        *(pd.DataFrame, PIL.Image.Image, autogen_core.Image, ImageContent),
        *("Undefined", "list[", "1 / 0"),
    ],
    ids=str,
)
def test_a_type_that_says_nothing_gives_no_schema(hint):
    assert schema_for(hint) is None


def test_nor_does_a_missing_annotation_a_mistaken_generator_or_the_opt_out():
    def lines() -> str:
        yield "a"

    tools = [tool(lambda: 1, name="bare"), lines, tool(count, output_schema=False)]
    assert [ToolSpec(each).output_schema for each in tools] == [None] * 3


def test_a_return_type_imports_nothing(module):
    code = """
        from __future__ import annotations
        from typing import TYPE_CHECKING
        if TYPE_CHECKING:
            from slow import Report
        def report() -> Report: ...
    """
    module("slow", "class Report(dict): ...")
    del sys.modules["slow"]
    assert ToolSpec(module("reports", code).report).output_schema is None
    assert "slow" not in sys.modules


def test_the_type_is_found_on_every_kind_of_callable():
    @dataclasses.dataclass
    class Local:
        n: int

    class Counter:
        def __call__(self) -> int: ...
        def points(self) -> "Iterator[Point]": ...

    def local() -> "Local":
        return Local(1)

    callables = [Counter(), functools.partial(count), functools.cache(count)]
    callables += [FunctionTool(count, "Counts."), Counter().points, local]
    types = [ToolSpec(each).output_schema["type"] for each in callables]
    assert types == ["integer"] * 4 + ["array", "object"]


def test_a_tool_that_makes_its_own_text_has_no_schema():
    class Worded(FunctionTool):
        def return_value_as_string(self, value):
            return "one"

    assert ToolSpec(Worded(count, "Counts.")).output_schema is None


def test_the_sidecar_lists_titles_hints_and_schemas(serve, module):
    code = """
        from sidecall import tool
        def count() -> int: ...
        class Shelf:
            def look(self) -> int: ...
            @tool(title="Clear the shelf", annotations={"destructiveHint": True})
            def clear(self) -> None: ...
    """
    shop = module("shop", code)
    host = tool(shop.count, title="Count", annotations=ToolAnnotations(readOnlyHint=True))
    shipped = tool(host, name="shipped", isolate=True)
    executor = serve(host, shipped, service(shop.Shelf, annotations=READ_ONLY))
    listed = {
        each["name"]: (each.get("title"), each["annotations"], each.get("outputSchema"))
        for each in executor._list()
    }
    assert listed == {
        "count": ("Count", READ_ONLY, {"type": "integer"}),
        "shipped": ("Count", READ_ONLY, {"type": "integer"}),
        "look": (None, READ_ONLY, {"type": "integer"}),
        "clear": ("Clear the shelf", {"destructiveHint": True}, None),
    }
    spec = executor.registry["count"]
    assert (spec.title, spec.annotations, spec.server) == ("Count", READ_ONLY, None)


def test_they_leave_the_digest_alone():
    marked = tool(count, title="Count", annotations=READ_ONLY, output_schema=False)
    assert ToolSpec(marked)._definition() == ToolSpec(count)._definition()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"annotations": {"readonlyHint": True}}, "Did you mean 'readOnlyHint'"),
        ({"annotations": {"read_only": True}}, "Did you mean 'readOnlyHint'"),
        ({"annotations": ToolAnnotations(readOnly=True)}, "Did you mean 'readOnlyHint'"),
        ({"annotations": {"readOnlyHint": "yes"}}, "must be True or False, not 'yes'"),
        ({"annotations": {"title": True}}, "must be a string"),
        ({"annotations": ["readOnlyHint"]}, "must be a mapping"),
        ({"title": 1}, "must be a string"),
        ({"output_schema": {"type": "object"}}, "must be True or False"),
    ],
)
def test_a_mistaken_option_is_refused(options, message):
    with pytest.raises(ToolDefinitionError, match=message):
        tool(**options)
