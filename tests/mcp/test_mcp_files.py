"""The lists of servers that Claude, Cursor and VS Code keep."""

import json
from pathlib import Path

import pytest

from gateway_kit import Puppet
from sidecall import Executor
from store_kit import printed, run
from wire import files_holding, write

TOKEN = "tok-5f1c9a77e2"


@pytest.fixture
def entry(tmp_path, monkeypatch):
    """A server with the tool `do`, as such a list has it."""
    monkeypatch.chdir(tmp_path)
    command, *args = Puppet(tmp_path).argv
    return {"command": command, "args": args}


def environment_of_server(*flags, **variables):
    return printed("call", "do", *flags, **variables)["value"]["env"]


@pytest.mark.parametrize(
    ("around", "encoding"),
    [
        ('{"mcpServers": %s, "globalShortcut": ""}', "utf-8"),
        ('// Ours\r\n{"inputs": [], /* all */ "servers": %s,}', "utf-8-sig"),
        ('{"editor.tabSize": 2, "mcp": {"servers": %s}}', "utf-16"),
    ],
)
def test_each_clients_file_is_read_by_flag_and_by_table(entry, around, encoding):
    Path("mcp.json").write_text(around % json.dumps({"a/b": entry}), encoding=encoding)
    assert printed("list", "--mcp-config", "mcp.json")["tools"][0]["server"] == "a/b"
    assert "--mcp-config" in run("list", "--config", "mcp.json", status=2).stderr
    write(Path("sidecall.toml"), "[[mcp_file]]\npath = 'mcp.json'")
    assert len(printed("list", "--mcp-config", "./mcp.json")["tools"]) == 1


def test_an_executor_takes_a_file_too(entry):
    Path("mcp.json").write_text(json.dumps({"mcpServers": {"s": entry}}))
    with Executor(mcp_config=Path("mcp.json")) as executor:
        assert [(spec.name, spec.server) for spec in executor.registry] == [("do", "s")]


def test_variables_are_expanded_and_a_token_is_masked(entry, tmp_path, state):
    entry["env"] = {
        "A": "Bearer ${TOKEN}",
        "B": "${env:NOT_SET:-http://a}/${LEVEL:-info}",
        "C": "${workspaceFolder}${/}notes $TOKEN",
        "D": "${input:api-key}",
        "E": "${PLACE}",
        "F": 8080,
        "G": None,
    }
    Path(".env").write_text('# Keys\r\nH="from a $file"\r\nF=1\r\n')
    Path(".vscode").mkdir()
    Path(".vscode/mcp.json").write_text(json.dumps({"servers": {"s": entry | {"envFile": ".env"}}}))
    variables = {"TOKEN": TOKEN, "LEVEL": "production", "API_KEY": "k", "PLACE": str(tmp_path)}
    env = environment_of_server("--mcp-config", ".vscode/mcp.json", **variables)
    assert [env.get(name) for name in "ABCDEFGH"] == [
        f"Bearer {TOKEN}",
        "http://a/production",
        f"{tmp_path}/notes $TOKEN",
        "k",
        str(tmp_path),
        "8080",
        None,
        "from a $file",
    ]
    assert not files_holding(state, TOKEN)
    assert all(files_holding(state, setting) for setting in (f"{tmp_path}/notes", "a/production"))


def test_a_remote_servers_token_is_kept_from_the_others(entry):
    remote = {
        "url": "http://127.0.0.1:1/mcp?key=${IN_URL}",
        "headers": {"X-Api-Key": "${IN_HEADER}"},
    }
    Path("mcp.json").write_text(json.dumps({"servers": {"remote": remote, "s": entry}}))
    write(Path("sidecall.toml"), "[[mcp_file]]\npath = 'mcp.json'\noptional = true")
    env = environment_of_server(IN_URL=TOKEN, IN_HEADER="short", OTHER="x")
    assert env.keys() & {"IN_URL", "IN_HEADER", "OTHER"} == {"OTHER"}


def test_a_table_adds_settings_to_a_server_of_a_file(entry):
    Path("mcp.json").write_text(
        json.dumps({"mcpServers": {"a": entry, "b": entry, "gone": {"command": "nothing"}}})
    )
    config = "[[mcp_file]]\npath = 'mcp.json'\noptional = true\n[[mcp]]\nname = '%s'\n"
    write(
        Path("sidecall.toml"),
        config % "a" + "inherit_env = false\n[[mcp]]\nname = 'b'\nprefix = 'b_'",
    )
    assert [each["name"] for each in printed("list")["tools"]] == ["do", "b_do"]
    assert "TOKEN" not in environment_of_server(TOKEN=TOKEN)
    write(Path("sidecall.toml"), config % "gnoe")
    assert "did you mean 'gone'" in run("list", status=2).stderr


def test_a_tool_that_the_client_hides_stays_hidden(entry):
    Path("mcp.json").write_text(
        json.dumps({"mcpServers": {"s": entry | {"disabledTools": ["do"]}}})
    )
    write(
        Path("sidecall.toml"), "[[mcp_file]]\npath = 'mcp.json'\n[[mcp]]\nname = 's'\nprefix = 'p'"
    )
    assert printed("list")["tools"] == []
    assert "sidecall.toml is not read" in run("mcp", "--mcp-config", "mcp.json").stderr


def test_servers_that_cannot_or_must_not_start_are_left_out(entry, binary):
    servers = {
        "off": {"command": "nothing", "env": {"A": "${NOT_SET}"}, "disabled": True},
        "old": {"type": "sse", "url": f"http://localhost:1/{TOKEN}"},
        "us": {"command": str(binary), "args": ["mcp", "--mcp-config", "mcp.json"]},
        "s": entry,
    }
    Path("mcp.json").write_text(json.dumps({"mcpServers": servers}))
    found = printed("check", "mcp.json")["diagnostics"]
    assert [each["message"].split(" is left out")[0] for each in found] == [
        "the server 'old'",
        "the server 'us'",
    ]
    assert TOKEN not in run("check", "mcp.json").stdout
    assert "Locked 1 tool" in run("lock", "--mcp-config", "mcp.json").stdout


@pytest.mark.parametrize(
    ("server", "message"),
    [
        ('{"command": "${NOT_SET}"}', "the variable NOT_SET is not set"),
        ('{"command": "a", "args": ["${input:key}"]}', "the variable KEY is not set"),
        ('{"command": "a", "args": ["${config:python}"]}', "only an editor knows"),
        ('{"command": "a", "args": "b c"}', "must be a list"),
        ('{"command": "a", "env": []}', "must be an object"),
        ('{"command": "a", "envFile": "none"}', "there is no such file"),
        ('{"command": "a", "command": "b"}', "is given twice"),
        ('{"comand": "a"}', 'needs "command" or "url"'),
        ('{"url": "localhost:80"}', "must be a URL"),
        ('{"url": "http://localhost", "headers": {"A": "b\\nc"}}', "a line break"),
        ('{"command": "a" "args": []}', "not valid JSON"),
        (r'{"command": "C:\Users"}', "not valid JSON"),
        ('{"command": null}', 'needs "command" or "url"'),
        ("7", 'needs "command" or "url"'),
    ],
)
def test_a_slip_is_named_with_its_line(tmp_path, server, message):
    file = write(tmp_path / "mcp.json", f'{{"mcpServers":\n{{"s": {server}}}}}')
    (found,) = printed("check", file, status=1)["diagnostics"]
    assert (message in found["message"], found["line"], found["file"]) == (True, 2, file)
