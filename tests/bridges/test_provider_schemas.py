"""Schemas, as AutoGen's clients for OpenAI and Anthropic send them on."""

from typing import Literal

import pytest
from autogen_ext.models.anthropic._anthropic_client import convert_tools as for_anthropic
from autogen_ext.models.openai._openai_client import convert_tools as for_openai
from jsonschema import Draft202012Validator
from pydantic import BaseModel

from sidecall import Executor, tool
from sidecall.integrations.autogen import SidecallWorkbench

COMMAND = """
[[command]]
name = "read"
description = "Read a page."
argv = ["cat"]

[command.input_schema]
properties = { id = { type = "string" }, url = { type = "string" } }
oneOf = [{ required = ["id"] }, { required = ["url"] }]
"""


class Folder(BaseModel):
    name: str
    files: list["File"] = []


class File(BaseModel):
    size: tuple[int, Literal["kB", "MB"]]
    unpacks_to: Folder | None = None


def archive(root: Folder, tags: list | None = None, level: int = 6) -> str:
    return f"{root.name} at level {level}"


def measure(root: Folder, depth: int = 3) -> str:
    """Measure a folder."""
    return f"{root.name} to depth {depth}"


def sent_to_openai(tools):
    return [each["function"] for each in for_openai(tools)]


def sent_to_anthropic(tools):
    return [{**each, "parameters": each["input_schema"]} for each in for_anthropic(tools)]


def objects_in(value):
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for part in value if isinstance(value, list) else ():
        yield from objects_in(part)


def folder(size):
    inner = {"name": "b", "files": [{"size": size, "unpacks_to": None}]}
    return {"name": "a", "files": [{"size": [1, "MB"], "unpacks_to": inner}]}


either_client = pytest.mark.parametrize("send", [sent_to_openai, sent_to_anthropic])


@either_client
async def test_a_recursive_model_arrives_whole(executor, send):
    [sent] = send(await SidecallWorkbench(executor, tools=[archive]).list_tools())
    assert sent["description"] == "Tool archive"
    schema = sent["parameters"]
    Draft202012Validator.check_schema(schema)
    # The validator raises at a reference that leads nowhere.
    assert Draft202012Validator(schema).is_valid({"root": folder([2, "kB"])})
    assert not Draft202012Validator(schema).is_valid({"root": folder(["kB", 2])})
    arrays = [each for each in objects_in(schema) if each.get("type") == "array"]
    assert arrays and all(isinstance(each.get("items"), dict) for each in arrays)


@either_client
async def test_a_choice_at_the_root_arrives_as_a_sentence(binary, tmp_path, send):
    (tmp_path / "sidecall.toml").write_text(COMMAND)
    with Executor(config=tmp_path / "sidecall.toml") as executor:
        [sent] = send(await SidecallWorkbench(executor).list_tools())
    assert sent["description"] == "Read a page.\n\nGive exactly one of these: 'id'; 'url'."
    assert sent["parameters"].keys() <= {"type", "properties", "required", "additionalProperties"}
    assert list(sent["parameters"]["properties"]) == ["id", "url"]


async def test_a_strict_recursive_model_reaches_openai_with_its_definitions(executor):
    workbench = SidecallWorkbench(executor, tools=[tool(measure, strict=True)])
    [sent] = sent_to_openai(await workbench.list_tools())
    assert sent["strict"] is True
    for each in objects_in(sent["parameters"]):
        if each.get("type") == "object":
            assert each["required"] == list(each["properties"])
            assert each["additionalProperties"] is False
    call = {"root": folder([2, "kB"]), "depth": None}
    call["root"]["files"][0]["unpacks_to"]["files"] = None
    Draft202012Validator(sent["parameters"]).validate(call)
    assert (await workbench.call_tool("measure", call)).to_text() == "a to depth 3"
