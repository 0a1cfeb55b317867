"""Completion, hover, definitions and missing files in sidecall.toml. ^ marks the cursor."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from docs_examples import block, run_shell
from lsp_client import Client, range_of

FILE = "sidecall.toml"
TOOLS = {"get_weather", "refund", "count", "order"}
SHOP = """
from pydantic import BaseModel, Field
from sidecall import tool

class Line(BaseModel):
    price: float = Field(description="In euros.")

@tool(tags=["money"], fixed={"shop": "a"})
def order(
    lines: list[Line],
    shop: str,
) -> None: ...
"""
RULE = "[[rule]]\n"
COMMAND = '[[command]]\nname = "a.b"\nargv = ["echo", "{text}", "{dry-run}"]\n'


@pytest.fixture(scope="module")
def editor(binary, tmp_path_factory):
    folder = tmp_path_factory.mktemp("config").resolve() / "my café"
    (folder / "bin").mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("editor_tools.py"), folder / "tools.py")
    (folder / "shop.py").write_text(SHOP)
    for name in ("bin/run.sh", ".mcp.json"):
        (folder / name).touch()
    flags = "--tools", "tools.py", "--tools", "shop.py", "--state", ":memory:"
    client = Client(binary, folder, *flags)
    client.request("tools/list", {})
    yield client
    client.close()


def completions(editor, marked):
    return {item["label"]: item for item in editor.at("completion", FILE, marked) or []}


@pytest.mark.parametrize(
    ("marked", "labels"),
    [
        ("[[notify]]\nurl = 'x'\n^\ntool = ", {"secret", "arguments"}),
        ("[[python]]\nenv.KEY = { ^ }", {"from_env"}),
        (RULE + "[[rule.^", {"examples"}),
        (RULE + "action = ^", {"allow", "ask", "deny"}),
        ("[[budget]]\naction = '^'", {"ask", "deny"}),
        ("[tool.x]\nconfirm = t^", {"true", "false"}),
        ("[tool.x]\nconfirm = '^'", set()),
        ("[tool.x]\nannotations.readOnlyHint = ^", {"true", "false"}),
        ("[tool.^]", TOOLS),
        (RULE + "reason = 'open\ntool = \"re^", TOOLS),
        (COMMAND + "[[notify]]\ntool = ^", {*TOOLS, "a.b"}),
        ("[tool.get_weather]\nsecret = ['city', '^']", {"unit", "days"}),
        ("[tool.get_weather]\nfixed = { unit = ^ }", {"C", "F"}),
        ("[tool.order.fixed]\n^", {"lines", "shop"}),
        ("[tool.a]\ntags = ['mine']\n[tool.b]\ntags = ['m^']", {"mine", "money"}),
        ("[sandbox.box]\n[[worker]]\nsandbox = ^", {"box"}),
        ("[[python]]\nfile = '^'", {"bin/", "shop.py", "tools.py"}),
        ("[[python]]\ncwd = '^'", {"bin/"}),
        ("[[mcp_file]]\npath = '.^'", {".mcp.json", "bin/"}),
        ("[[worker]]\nargv = ['bin/^']", {"run.sh"}),
        ("[[worker]]\nargv = ['sh', '^']\ncwd = 'bin'", {"run.sh"}),
        (RULE + "when = 'args.^'", {"city", "unit", "days", "order", "seconds", "lines", "shop"}),
        (RULE + "when = 'args.^\ntool = 'get_*'", {"city", "unit", "days"}),
        (RULE + "tool = 'nothing'\nwhen = 'args.^'", set()),
        (RULE + "tool = 'order'\nwhen = '''\nargs.lines.all(l,\n l.^'''", {"price"}),
        (RULE + 'when = "tool == \\"x\\" && args.unit == \\"^\\""', {"C", "F"}),
        (RULE + "when = \"'^' in run.tags\"", {"money"}),
        (RULE + "when = \"tool in ['x', '^']\"", TOOLS),
        (RULE + "when = 'run.^'", {"tools", "tags"}),
        ("[[mcp]]\nname = 'git'\n" + RULE + "when = \"server == '^'\"", {"git"}),
        (COMMAND + RULE + "tool = 'a.*'\nwhen = 'args.^'", {"text"}),
        (COMMAND + RULE + "tool = 'a.*'\nwhen = \"args['^']\"", {"text", "dry-run"}),
        ("[[budget]]\ntool = '{refund,count}'\namount = 'args.^'", {"order", "seconds"}),
        ("[[budget]]\nper = 'context.^'", {"runId", "threadId", "userId", "agent"}),
        (RULE + "tool = '*'\nexamples = [{ tool = 'refund', args = { ^", {"order"}),
        (RULE + "reason = 'args.^'", set()),
        (RULE + "# ^", set()),
    ],
)
def test_offers(editor, marked, labels):
    assert set(completions(editor, marked)) == labels


@pytest.mark.parametrize(
    ("marked", "label", "completed"),
    [
        ("gr^", "grace", "grace = "),
        ("gr^ce = 1", "grace", "grace = 1"),
        ("ru^", "rule", "[[rule]]"),
        ("[ru^]", "rule", "[[rule]]"),
        ("[ru^", "rule", "[[rule]]"),
        (RULE + "[[ru^]]", "rule", RULE + "[[rule]]"),
        ("[^]", "tool", "[tool.]"),
        ("[li^", "limits", "[limits]"),
        (COMMAND + "[tool.^]", "a.b", COMMAND + '[tool."a.b"]'),
        ("default_action = d^ # x", "deny", 'default_action = "deny" # x'),
        ("default_action = 'a^sk'", "deny", "default_action = 'deny'"),
        ('[tool.refund]\nsecret = ["o^]\n', "order", '[tool.refund]\nsecret = ["order"]\n'),
        ("[[mcp]]\nargv = ['b^']", "bin/", "[[mcp]]\nargv = ['./bin/']"),
        ("[[mcp]]\nargv = ['bin/r^x']", "run.sh", "[[mcp]]\nargv = ['bin/run.sh']"),
        ("rule = [{when = \"'🦀' < args.ci^", "city", "rule = [{when = \"'🦀' < args.city"),
        (RULE + "when = 'args.city.^'", "startsWith", RULE + "when = 'args.city.startsWith'"),
        (RULE + "when = '!a^'", "args", RULE + "when = '!args'"),
    ],
)
def test_writes(editor, marked, label, completed):
    for saved in (lambda text: text, lambda text: "\ufeff" + text.replace("\n", "\r\n")):
        edit = completions(editor, saved(marked))[label]["textEdit"]
        lines = saved(marked).replace("^", "").split("\n")
        start, end = edit["range"]["start"], edit["range"]["end"]
        units = lines[start["line"]].encode("utf-16-le")
        before, after = units[: 2 * start["character"]], units[2 * end["character"] :]
        lines[end["line"]] = edit["newText"].join(it.decode("utf-16-le") for it in (before, after))
        assert "\n".join(lines) == saved(completed)


def test_every_key_of_the_schema_is_offered_and_explained(editor):
    schema = json.loads(run_shell("sidecall schema sidecall-toml", editor.folder))
    tables = {
        name: it["properties"] for name, it in schema["definitions"].items() if "Table" in name
    }
    for header, keys in [
        ("", schema["properties"]),
        ("[[mcp]]", tables["McpTable"]),
        ("[sandbox.a]", tables["SandboxTable"]),
        ("[tool.a]", tables["ToolTable"]),
    ]:
        offered = completions(editor, f"{header}\n^")
        assert list(offered) == list(keys)
        for name, key in keys.items():
            assert key["description"] in offered[name]["documentation"]["value"]


@pytest.mark.parametrize(
    ("marked", "said"),
    [
        ("[[ru^le]]", "The strictest match wins."),
        ("[limits]\nbat^ch = ", "The default is `1000`."),
        ("durability = 'fu^ll'", "a power cut"),
        (RULE + "act^ion = 'ask'", 'One of `"allow"`, `"ask"`, `"deny"`.'),
        ("[tool.ref^und]", "refund(order: string)"),
        (RULE + "tool = '*ou^nt'", "count(seconds: number = 0)"),
        (RULE + "when = 'ar^gs.city'", "The validated arguments"),
        (RULE + "when = 'args.ci^ty'", "city: string  (in get_weather)\n\nThe city's name."),
        (RULE + "when = 'args.lines[0].pri^ce'", "In euros."),
        (RULE + "when = 'args.no^ne'", None),
        (RULE + "unkn^own = 1", None),
    ],
)
def test_hover(editor, marked, said):
    found = editor.at("hover", FILE, marked)
    assert said in found["contents"]["value"] if said else found is None


@pytest.mark.parametrize(
    ("marked", "file", "rest_of_line"),
    [
        ("[tool.ref^und]", "tools.py", "@tool(confirm=True)"),
        (RULE + "when = \"'ord^er' in run.tools\"", "shop.py", "@tool(tags"),
        (RULE + "when = 'args.sh^op'", "shop.py", "shop: str,"),
        (RULE + "when = 'args.un^it'", "tools.py", "unit: Literal"),
        (COMMAND + RULE + "tool = 'a^.b'", FILE, 'a.b"'),
        ("[[mcp]]\nsandbox = 'b^ox'\n[sandbox.box]", FILE, "box]"),
        ("[[python]]\nfile = 'too^ls.py'", "tools.py", '"""The tools.py'),
        ("[[python]]\nmodule = 'too^ls'", "tools.py", '"""The tools.py'),
    ],
)
def test_definition(editor, marked, file, rest_of_line):
    found = editor.at("definition", FILE, marked)
    assert found["uri"] == editor.uri(file)
    text = marked.replace("^", "") if file == FILE else (editor.folder / file).read_text()
    start = found["range"]["start"]
    assert text.split("\n")[start["line"]][start["character"] :].startswith(rest_of_line)


def test_a_glob_leads_to_all_that_it_matches(editor):
    found = editor.at("definition", FILE, RULE + "tool = '{refund,^order}'")
    assert [it["uri"] for it in found] == [editor.uri("tools.py"), editor.uri("shop.py")]


PATHS = """
[[command]]
name = "a"
argv = ["bin/rnu.sh", "no/path"]
cwd = "tools.py"

[[command]]
name = "b"
argv = ["in-the-path"]
cwd = "bin"

[sandbox.box]
read = ["~", "gone"]
write = ["to-be-made"]
"""


def test_a_missing_file_is_marked_and_fixed_in_a_broken_file_too(editor):
    text = "[[python]]\nfile = 'tols.py'\n[[mcp_file]]\npath = 'bin'\noptional =\n"
    syntax, missing, folder = editor.diagnostics(FILE, editor.open(FILE, text))
    assert syntax["message"].startswith("not valid TOML")
    assert missing["message"] == "the file 'tols.py' does not exist; did you mean 'tools.py'?"
    assert folder["message"] == "'bin' is a folder, not a file"
    range = range_of(text, "tols.py")
    params = {"textDocument": {"uri": editor.uri(FILE)}, "range": range}
    [fix] = editor.request("textDocument/codeAction", {**params, "context": {"diagnostics": []}})
    assert fix["edit"]["changes"][editor.uri(FILE)] == [{"range": range, "newText": "tools.py"}]


def test_check_warns_of_missing_files(binary, editor):
    (editor.folder / "paths.toml").write_text(PATHS)
    argv = [binary, "check", editor.folder / "paths.toml", "--json"]
    found = json.loads(subprocess.run(argv, capture_output=True, check=True).stdout)["diagnostics"]
    assert [(it["line"], it["message"]) for it in found] == [
        (4, "the program 'bin/rnu.sh' does not exist"),
        (5, "'tools.py' is a file, not a folder"),
        (13, "the file or folder 'gone' does not exist"),
    ]


def test_the_binary_prints_the_published_schemas(root, tmp_path):
    run_shell(block("docs/editors.md", "sh", containing="sidecall schema"), tmp_path)
    run_shell("sidecall schema messages > messages; sidecall schema openrpc > openrpc", tmp_path)
    for printed, published in [
        ("sidecall.schema.json", "schemas/sidecall-toml.json"),
        ("agents.schema.json", "schemas/agents-yaml.json"),
        ("messages", "schemas/messages.json"),
        ("openrpc", "openrpc.json"),
    ]:
        assert (tmp_path / printed).read_text() == (root / "protocol" / published).read_text()
