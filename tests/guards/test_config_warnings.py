"""What `sidecall check`, the editor and a starting sidecar say of a file that loads."""

import json
import subprocess

import pytest

from wire import Host, write

TOOLS = """
[[command]]
name = "pay"
argv = ["echo", "{amount}", "{memo}"]

[[command]]
name = "ping"
argv = ["echo", "{host}"]

[[command]]
name = "free"
argv = ["echo"]
input_schema = { type = "object", additionalProperties = true }
"""
GREP = """
[[command]]
name = "grep"
argv = ["grep", "-e", "{pattern}", "--", "{path}"]
input_schema.properties.path = { type = "string" }
"""


@pytest.fixture
def warnings(binary, tmp_path):
    """For each warning, the text from its place on, and what it says."""

    def warnings(text):
        config = write(tmp_path / "sidecall.toml", text)
        done = subprocess.run([binary, "check", config, "--json"], capture_output=True, check=True)
        lines = text.lstrip("\n").splitlines()
        return [
            (lines[one["line"] - 1][one["column"] - 1 :], f"{one['message']}; {one.get('help')}")
            for one in json.loads(done.stdout)["diagnostics"]
        ]

    return warnings


def rule(tool, when):
    return f'[[rule]]\ntool = "{tool}"\naction = "deny"\nwhen = "{when}"\n'


@pytest.mark.parametrize(
    ("when", "places"),
    [
        ("'é' != '' && type(args.a) == double", ['double"']),
        ("int != type(args.a)", ['int != type(args.a)"']),
        ("type(args.a) in [string, double]", ['double]"']),
        ("type(args.a) == int || type(args.b) == double", ["int ||", "double"]),
        ("type(args.a) == type(1.5)", [""]),
        ("type(args.a) in [int, double]", []),
        ("type(args.a) == int || type(args.a) == double", []),
        ("type(args.a) == string", []),
    ],
)
def test_a_test_for_one_kind_of_number_draws_a_warning(warnings, when, places):
    for (text, said), place in zip(warnings(rule("*", when)), places, strict=True):
        assert text.startswith(place)
        assert "500.0" in said
        assert "type(x) in [int, double]" in said


@pytest.mark.parametrize(
    "when", ["args.amuont > 1", "has(args.amuont)", "args['amuont'] > 1", "'amuont' in args"]
)
def test_an_argument_that_no_matching_tool_has_draws_a_warning(warnings, when):
    (one, one_said), (glob, glob_said) = warnings(TOOLS + rule("pay", when) + rule("p*", when))
    assert one[:6] == glob[:6] == "amuont"
    assert one_said == "the tool 'pay' has no argument 'amuont'; did you mean 'amount'?"
    assert glob_said.startswith("no tool that this rule matches has an argument 'amuont'")


def test_an_argument_that_some_tool_may_have_draws_none(warnings):
    rules = [
        rule("p*", "has(args.amount) && args.amount.cents > 1"),
        rule("{free,pay}", "args.anything > 1"),
        rule("pay", "[context].all(args, args.userId == 'ann')"),
    ]
    assert warnings(TOOLS + "".join(rules)) == []


@pytest.mark.parametrize(
    ("pattern", "more", "is_warned"),
    [
        ('type = "string"', "", True),
        ('type = ["string", "null"]', 'input_schema.required = ["pattern"]', True),
        ('type = "array"', 'input_schema.required = ["pattern"]', True),
        ('type = "array", minItems = 1', 'input_schema.required = ["pattern"]', False),
        ('type = "string"', 'input_schema.required = ["pattern"]', False),
        ('type = "string", default = "."', "", False),
        ('type = "string"', 'flags = ["-e"]', False),
        ('type = "string"', '[tool.grep]\nfixed = { pattern = "." }', False),
    ],
)
def test_an_option_whose_value_may_be_left_out_draws_a_warning(warnings, pattern, more, is_warned):
    found = warnings(f"{GREP}input_schema.properties.pattern = {{ {pattern} }}\n{more}")
    assert [(text[:11], '"-e{pattern}"' in said) for text, said in found] == [
        ('"{pattern}"', True)
    ] * is_warned


def test_a_sidecar_warns_at_its_start_and_refuses_the_call(binary, tmp_path):
    config = write(tmp_path / "sidecall.toml", GREP + "input_schema.properties.pattern = {}")
    with Host(binary, "--config", config, stderr=subprocess.PIPE) as host:
        assert "grep" in host.value("grep", {"pattern": "argv", "path": "sidecall.toml"})
        error = host.call("grep", {"path": "--version"})["error"]
        assert (error["data"]["kind"], error["data"]["ran"]) == ("invalid_arguments", "no")
        assert "'pattern' needs a value" in error["message"]
        host.finish()
        with host.process.stderr as stderr:
            assert b"sidecall.toml:3:23" in stderr.read()


def test_the_editor_shows_them_with_a_fix(binary, tmp_path):
    text = TOOLS.lstrip() + rule("pay", "type(args.amuont) == double")
    config = tmp_path / "sidecall.toml"
    with Host(binary, "--config", write(config, text)) as host:
        host.result("initialize", {"capabilities": {}, "processId": None, "rootUri": None})
        document = {"uri": config.as_uri(), "languageId": "toml", "version": 1, "text": text}
        host.notify("textDocument/didOpen", {"textDocument": document})
        name, kind = host.take(
            lambda message: len(message.get("params", {}).get("diagnostics", [])) == 2
        )["params"]["diagnostics"]
        assert "500.0" in kind["message"]
        asked = {"textDocument": document, "range": name["range"], "context": {"diagnostics": []}}
        (fix,) = host.result("textDocument/codeAction", asked)
    (edit,) = fix["edit"]["changes"][config.as_uri()]
    start, end = edit["range"]["start"], edit["range"]["end"]
    assert text.splitlines()[start["line"]][start["character"] : end["character"]] == "amuont"
    assert edit["newText"] == "amount"


def test_names_that_no_run_can_hold_and_budgets_that_guard_nothing(warnings):
    guards = """
[tool.ping]
tags = ["untrusted"]

[[rule]]
when = "'untrustd' in run.tags || 'pin' in run.tools || 'untrusted' in run.tags"
action = "ask"

[[budget]]
tool = "pay"
amount = "args.amont"
max = 1

[[budget]]
tool = "pey"
max = 1
"""
    assert [text[:4] for text, *_ in warnings(TOOLS + guards)] == ["untr", "pin'", "amon", '"pey']
