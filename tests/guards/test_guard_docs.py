"""The examples on the pages about configuration, rules and validation."""

import json

import pytest

from docs_examples import block, run_shell, write_files
from wire import Host, kind, write


def test_the_configuration_example_works(binary, tmp_path):
    write_files("docs/configuration.md", tmp_path)
    output = run_shell(block("docs/configuration.md", "sh", containing="refund"), tmp_path)
    assert "Refunded 12.5 EUR for A-7." in output
    assert "3 tools.py" in output
    reloading = block("docs/configuration.md", "sh", containing="reload")
    assert "1 passed" in run_shell(reloading, tmp_path)


def test_the_example_rules_load_and_decide(binary, tmp_path):
    write_files("docs/rules.md", tmp_path)
    with Host(binary, "--config", tmp_path / "sidecall.toml") as host:
        host.register("drop_table")
        host.echo()
        outcomes = [kind(host.call("drop_table", context={"userId": u})) for u in ("bo", "eve")]
        assert outcomes == ["ok", "denied"]


def test_the_statements_about_numbers_are_true(binary, tmp_path):
    rule = "[[rule]]\naction = 'deny'\nwhen = '{}'\nexamples = [{{ matches = true }}]\n"
    rules = "".join(map(rule.format, block("docs/rules.md", "cel").splitlines()))
    with Host(binary, "--config", write(tmp_path / "sidecall.toml", rules)) as host:
        assert host.finish() == 0


def test_the_validation_example_is_refused_in_those_words(binary, tmp_path):
    write_files("docs/validation.md", tmp_path)
    with Host(binary) as host:
        host.register("ship", json.loads((tmp_path / "schema.json").read_text()))
        error = host.call("ship", json.loads((tmp_path / "arguments.json").read_text()))["error"]
    messages = [issue["message"] for issue in error["data"]["issues"]]
    assert messages == (tmp_path / "issues.txt").read_text().splitlines()


@pytest.mark.parametrize("suffix", ["", "-strict"])
def test_the_example_tools_are_shown_as_the_page_says(binary, tmp_path, suffix):
    write_files("docs/validation.md", tmp_path)
    declared = json.loads((tmp_path / f"declared{suffix}.json").read_text())
    with Host(binary) as host:
        host.result("tools/register", {"tools": [declared]})
        [tool] = host.result("tools/list", {"format": "openai"})["tools"]
    assert tool["function"] == json.loads((tmp_path / f"shown{suffix}.json").read_text())
