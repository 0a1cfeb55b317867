"""The examples of docs/mcp.md, on the current Python SDK."""

import os
from pathlib import Path

import pytest

from docs_examples import block, run_shell, write_files
from store_kit import printed, run
from wire import Host, kind

PAGE = "docs/mcp.md"


@pytest.fixture(autouse=True)
def path(binary, python_of, tmp_path, monkeypatch):
    write_files(PAGE, tmp_path)
    monkeypatch.chdir(tmp_path)
    folders = Path(python_of("successors")).parent, Path(binary).parent, os.environ["PATH"]
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, folders)))
    return {"PATH": os.environ["PATH"]}


def test_a_call_and_a_lock(tmp_path, path):
    calling, locking = (block(PAGE, "sh", containing=word) for word in ("transfer", "lock"))
    assert run_shell(calling, tmp_path, env=path) == "Sent 20.0.\n"
    said = run_shell(locking, tmp_path, env=path)
    assert ("Locked 2 tools" in said, "no problems" in said) == (True, True)


def test_many_servers(binary):
    with Host(binary, "--config", "many.toml") as host:
        calls = {"savings_balance": {}, "savings_transfer": {}, "transfer": {"amount": 1}}
        outcomes = [kind(host.call(*call, approval="defer")) for call in calls.items()]
    assert outcomes == ["ok", "unknown_tool", "approval_pending"]


def test_a_list_of_servers():
    assert printed("list", "--config", "from-file.toml")["tools"][0]["name"] == "bank_balance"


@pytest.mark.parametrize("file", ["remote.toml", "credentials.toml"])
def test_credentials_lack_only_their_variable(file):
    said = run("check", file, status=1).stdout
    assert ("is not set" in said, "1 error" in said) == (True, True)
