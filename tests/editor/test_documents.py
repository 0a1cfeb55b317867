"""Diagnostics, quick fixes, completion, hover and definitions."""

import os

from lsp_client import EDITOR, range_of

TEAM = "roles:\r\n  a:\r\n    tasks: [x]\r\n    tools: ['🦀', get_wether]\r\n"


def fixes(client, name, range):
    context = {"diagnostics": []}
    params = {"textDocument": {"uri": client.uri(name)}, "range": range, "context": context}
    actions = client.request("textDocument/codeAction", params)
    return [action["edit"]["changes"][client.uri(name)] for action in actions]


def test_a_misspelt_tool_is_marked_in_utf16_and_fixed(editor):
    _, misspelt = editor.diagnostics("agents.yaml", editor.open("agents.yaml", TEAM))
    range = range_of(TEAM, "get_wether")
    assert (misspelt["range"], misspelt["severity"]) == (range, 2)
    assert "did you mean 'get_weather'?" in misspelt["message"]
    cursor = {"start": range["end"], "end": range["end"]}
    assert fixes(editor, "agents.yaml", cursor) == [[{"range": range, "newText": "get_weather"}]]
    assert fixes(editor, "agents.yaml", range_of(TEAM, "roles")) == []


def test_diagnostics_follow_each_keystroke_and_go_on_close(connect):
    editor = connect()
    editor.open("agents.yaml", "")
    for length in range(len(TEAM)):
        version = editor.change("agents.yaml", TEAM[:length])
        found = editor.diagnostics("agents.yaml", version)
        if TEAM[:length].endswith("get_wether"):
            assert [(each["severity"], each["message"][:12]) for each in found] == [
                (1, "invalid YAML")
            ]
    assert found == []
    assert editor.diagnostics("agents.yaml", editor.change("agents.yaml", "\tx"))
    editor.notify("textDocument/didClose", {"textDocument": {"uri": editor.uri("agents.yaml")}})
    # Reports on earlier versions may still be unread. That of the close is the one with no version.
    closed = editor.take(
        lambda message: (
            message.get("method") == "textDocument/publishDiagnostics"
            and message["params"].get("version") is None
        )
    )["params"]
    assert (closed["uri"], closed["diagnostics"]) == (editor.uri("agents.yaml"), [])


def test_configuration_is_checked(editor):
    text = "# 🦀\n[tool.refund]\ntimeuot = 3\n"
    [found] = editor.diagnostics("sidecall.toml", editor.open("sidecall.toml", text))
    range = range_of(text, "timeuot")
    assert (found["range"], found["severity"]) == (range, 1)
    assert fixes(editor, "sidecall.toml", range) == [[{"range": range, "newText": "timeout"}]]

    text = "[tool.refnud]\nconfirm = true\n"
    [found] = editor.diagnostics("sidecall.toml", editor.change("sidecall.toml", text))
    assert (found["range"], found["severity"]) == (range_of(text, "refnud"), 2)


def test_other_files_are_left_alone(connect):
    editor = connect()
    editor.open("compose.yaml", "services: {}")
    editor.open("Cargo.toml", "[package]")
    assert editor.diagnostics("team.yaml", editor.open("team.yaml", "roles:\n"))
    assert editor.at("completion", "compose.yaml", "^") is None
    assert editor.unread == []


def test_completes_keys_tools_and_agents_in_broken_yaml(editor):
    def complete(marked):
        items = editor.at("completion", "agents.yaml", marked)
        return {item["label"]: item for item in items}

    text = "roles:\n  a:\n    goal: 'open\n    tools: [🦀, get_w^"
    tools = complete(text)
    assert set(tools) == {"get_weather", "refund", "count"}
    edit = {"range": range_of(text, "get_w"), "newText": "get_weather"}
    assert tools["get_weather"]["textEdit"] == edit

    keys = complete("roles:\n  a:\n    goal: x\n    ba^")
    assert keys["backstory"]["textEdit"]["newText"] == "backstory: "
    assert "goal" not in keys
    assert set(complete("roles:\n  a:\n  b:\nsteps:\n  - agent: ^")) == {"a", "b"}


def test_completes_the_framework_and_variables(connect):
    editor = connect()

    def written(marked):
        return [
            item["textEdit"]["newText"] for item in editor.at("completion", "agents.yaml", marked)
        ]

    assert "autogen" in written("framework: ^")
    text = "variables:\n  city: Porto\nsteps:\n  - action: 🦀 to {{ci^ty}}"
    assert written(text) == ["city", "topic", "input", "previous_output"]
    assert written(text.removesuffix("}}"))[0] == "city}}"
    assert "Porto" in editor.at("hover", "agents.yaml", text)["contents"]["value"]
    assert editor.at("definition", "agents.yaml", text)["range"] == range_of(text, "city")


def test_both_files_have_an_outline(connect):
    def symbols(editor, name, text):
        editor.open(name, text)
        params = {"textDocument": {"uri": editor.uri(name)}}
        return editor.request("textDocument/documentSymbol", params)

    def tree(symbols):
        return {
            f"{it['name']} {it['range']['start']['line']}-{it['range']['end']['line']}": tree(
                it.get("children", [])
            )
            for it in symbols
        }

    nested = {"documentSymbol": {"hierarchicalDocumentSymbolSupport": True}}
    editor = connect(capabilities={**EDITOR, "textDocument": nested})
    team = "roles:\r\n  a:\r\n    tasks:\r\n      t:\r\n        description: |\r\n          Go.\r\n"
    assert tree(symbols(editor, "agents.yaml", team + "steps:\r\n- action: 'open")) == {
        "roles 0-5": {"a 1-5": {"t 3-5": {}}},
        "steps 6-7": {"open 7-7": {}},
    }
    config = 'grace = 1\n[[rule]]\ntool = "pay"\nexamples = [\n]\n[tool.x\n"" = \n'
    assert tree(symbols(editor, "sidecall.toml", config)) == {
        "grace 0-0": {},
        "rule pay 1-4": {"tool 2-2": {}, "examples 3-4": {}},
        "tool.x 5-6": {'"" 6-6': {}},
    }
    flat = symbols(connect(), "agents.yaml", team)
    assert [(it["name"], it.get("containerName")) for it in flat] == [
        ("roles", None),
        ("a", "roles"),
        ("t", "a"),
    ]


def test_only_what_needs_the_tools_waits_for_them(connect, folder):
    os.mkfifo(folder / "gate")
    (folder / "slow.py").write_text("open('gate').read()\ndef get_weather(): ...\n")
    editor = connect("--tools", "slow.py")
    # It is answered when the server stops waiting for the tools, so nothing before it has waited.
    editor.open("agents.yaml", TEAM)
    params = {"textDocument": {"uri": editor.uri("agents.yaml")}}
    waiting = editor.start(
        "textDocument/completion", {**params, "position": range_of(TEAM, "get_")["end"]}
    )
    assert editor.diagnostics("agents.yaml") == []
    [found] = editor.diagnostics("sidecall.toml", editor.open("sidecall.toml", "grace = = 1"))
    assert found["message"].startswith("not valid TOML")
    assert editor.at("completion", "sidecall.toml", "gr^")
    assert not [message for message in editor.unread if message.get("id") == waiting]

    (folder / "gate").write_text("")
    assert "get_weather" in editor.diagnostics("agents.yaml", until=bool)[-1]["message"]


def test_hover_shows_a_tools_signature_and_a_keys_meaning(editor):
    def hover(marked):
        found = editor.at("hover", "agents.yaml", marked)
        return found and found["contents"]["value"]

    assert hover("roles:\n  a:\n    tools: [get_^weather]") == (
        "````text\n"
        'get_weather(city: string, unit: "C" | "F" = "C", days: array<integer> | null = null)\n\n'
        "Get the ``` weather ![x](picture.png).\n\n"
        "city: The city's name.\n"
        "````"
    )
    assert hover("roles:\n  a:\n    tools: [^refund]").endswith("Asks for approval.")
    assert "seconds" in hover("roles:\n  a:\n    tool_^timeout: 3")
    assert hover("roles:\n  a:\n    goal: ref^und") is None


def test_goes_to_a_tool_and_to_an_agent(editor, folder):
    found = editor.at("definition", "agents.yaml", "roles:\n  a:\n    tools:\n    - ref^und")
    assert found["uri"] == editor.uri("tools.py")
    line = (folder / "tools.py").read_text().splitlines()[found["range"]["start"]["line"]]
    assert line.startswith(("def refund", "@tool(confirm=True)"))

    text = "roles:\n  writer:\nsteps:\n  - agent: wri^ter"
    found = editor.at("definition", "agents.yaml", text)
    assert found == {"uri": editor.uri("agents.yaml"), "range": range_of(text, "writer")}


def test_open_documents_are_bounded(connect):
    editor = connect()
    clean = "roles: {a: {tasks: [x]}}"
    for number in range(257):
        editor.open(f"agents{number}.yaml", clean)
    assert editor.diagnostics("agents255.yaml") == []
    [refusal] = editor.diagnostics("agents256.yaml")
    assert "256 open documents" in refusal["message"]

    editor.notify("textDocument/didClose", {"textDocument": {"uri": editor.uri("agents0.yaml")}})
    assert editor.diagnostics("agents256.yaml", editor.change("agents256.yaml", clean)) == []


def test_bad_params_end_nothing(connect):
    editor = connect()
    editor.notify("textDocument/didOpen", {"textDocument": 3})
    assert editor.answer(editor.start("textDocument/hover", {}))["error"]["code"] == -32602
    beyond = {"line": 99, "character": 99}
    params = {"textDocument": {"uri": editor.uri("agents.yaml")}, "position": beyond}
    assert editor.request("textDocument/hover", params) is None
    editor.open("agents.yaml", "x")
    assert editor.request("textDocument/hover", params) is None
