"""A command's arguments stay text, and its output is bounded."""

import json
import sys

import pytest

from wire import Host, kind, write

SHOW = [sys.executable, "-c", "import json, sys; print(json.dumps(sys.argv[1:]))"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("commands")


@pytest.fixture(scope="module")
def host(binary, folder):
    config = f"""
        [limits]
        output_bytes = 100000

        [[command]]
        name = "show"
        argv = {json.dumps([*SHOW, "{value}", "{other}"])}
        allow_dash = ["other"]

        [[command]]
        name = "show_operands"
        argv = {json.dumps([*SHOW, "--depth={depth}", "--note={note}", "--", "{paths}"])}
        input_schema.properties.depth = {{ type = "integer", default = 2 }}
        input_schema.properties.note = {{ type = "string" }}
        input_schema.properties.paths = {{ type = "array" }}

        [[command]]
        name = "where"
        argv = ["sh", "-c", 'echo "$GREETING" "$(basename "$PWD")"']
        cwd = "inner"
        env = {{ GREETING = "hello" }}

        [[command]]
        name = "endless"
        argv = ["yes"]
    """
    (folder / "inner").mkdir()
    with Host(binary, "--config", write(folder / "sidecall.toml", config)) as host:
        yield host


@pytest.mark.parametrize("value", ["; rm x", "$(rm x)", "`rm x`", "{other}", "a\nrm x", "*", ""])
def test_a_value_reaches_the_program_as_one_argument(host, folder, value):
    (folder / "x").touch()
    assert json.loads(host.value("show", {"value": value, "other": "-o"})) == [value, "-o"]
    assert (folder / "x").exists()


@pytest.mark.parametrize("value", ["--output=x", "-", "nul\0"])
def test_a_value_that_would_be_an_option_is_refused(host, value):
    data = host.call("show", {"value": value, "other": ""})["error"]["data"]
    assert (data["kind"], data["ran"], data["issues"][0]["path"]) == (
        "invalid_arguments",
        "no",
        "/value",
    )


def test_defaults_are_filled_in_and_operands_may_start_with_a_dash(host):
    shown = json.loads(host.value("show_operands", {"paths": ["--output=x", "b c"]}))
    assert shown == ["--depth=2", "--", "--output=x", "b c"]


def test_a_command_gets_its_folder_and_environment(host):
    assert host.value("where").split() == ["hello", "inner"]


def test_endless_output_ends_in_a_limit(host):
    data = host.call("endless")["error"]["data"]
    assert (data["kind"], data["limit"]) == ("limit", "output_bytes")
    assert kind(host.call("where")) == "ok"


@pytest.mark.parametrize(
    "paths", [["x" * 2**21], [[1] * 2**19], ["x" * 1000] * 7000], ids=["text", "json", "many"]
)
def test_arguments_that_no_program_could_take_are_refused(host, paths):
    error = host.call("show_operands", {"paths": paths})["error"]
    assert (error["data"]["kind"], error["data"]["ran"]) == ("invalid_arguments", "no")
    assert "'paths' is too long" in error["message"]
