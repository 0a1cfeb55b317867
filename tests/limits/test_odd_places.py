"""Folders and locales as they really come."""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from wire import Host, write

TOOLS = """
    def greet(name: str) -> str:
        "Grüße."
        print("naïve", name)
        return f"¡Hola, {name}!"

    def fail() -> None:
        raise ValueError("déjà vu")
"""
CONFIG = """
    [[python]]
    file = "mes outils é.py"

    [[command]]
    name = "say"
    argv = ["./dis le é.sh", "{text}"]
"""
C_LOCALE = {"LC_ALL": "C", "LANG": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}


def furnish(folder):
    folder.mkdir(exist_ok=True)
    write(folder / "mes outils é.py", TOOLS)
    os.chmod(write(folder / "dis le é.sh", '#!/bin/sh\nprintf %s "$1"\n'), 0o755)
    return write(folder / "sidecall.toml", CONFIG)


def assert_everything_works(host):
    assert "Grüße." in [tool["description"] for tool in host.result("tools/list")["tools"]]
    assert host.value("greet", {"name": "Zoë 🙂"}) == "¡Hola, Zoë 🙂!"
    assert host.value("say", {"text": "日本 語"}) == "日本 語"
    assert "déjà vu" in host.call("fail")["error"]["message"]
    assert host.ledger(tool="greet")[0]["arguments"] == {"name": "Zoë 🙂"}


@pytest.mark.parametrize("locale", [{}, C_LOCALE], ids=["usual", "C"])
def test_folders_with_spaces_accents_and_the_signs_of_a_url(binary, tmp_path, locale):
    folder = tmp_path / "l'été à 100% ?mode=ro#1"
    flags = ["--config", furnish(folder), "--state", folder / "état"]
    with Host(binary, *flags, cwd=folder, env=os.environ | locale) as host:
        assert_everything_works(host)
    subprocess.run([binary, "ledger", "verify", *flags[2:]], check=True)


def test_nothing_is_written_to_a_read_only_working_directory(binary, tmp_path):
    """Root may write anywhere, so the folder's contents are what shows it."""
    config = furnish(tmp_path)
    before = sorted(tmp_path.rglob("*"))
    tmp_path.chmod(0o555)
    try:
        with Host(binary, "--config", config, cwd=tmp_path) as host:
            assert_everything_works(host)
    finally:
        tmp_path.chmod(0o755)
    # Python keeps compiled modules where it can, and does without where it cannot.
    assert [path for path in sorted(tmp_path.rglob("*")) if "pyc" not in path.name] == before


def test_a_working_directory_that_is_deleted_under_the_sidecar(binary, tmp_path):
    folder = Path(tempfile.mkdtemp(dir=tmp_path))
    with Host(binary, "--config", furnish(tmp_path), cwd=folder) as host:
        host.result("tools/list")
        folder.rmdir()
        assert_everything_works(host)


def test_an_approval_does_not_follow_a_command_into_another_folder(binary, tmp_path):
    config = '[[command]]\nname = "mark"\nargv = ["touch", "marked"]\n[tool.mark]\nconfirm = true'
    for folder in ("here", "there"):
        (tmp_path / folder).mkdir()
        write(tmp_path / folder / "sidecall.toml", config)
    with Host(binary, "--config", tmp_path / "here/sidecall.toml") as host:
        approval_id = host.defer("mark")
        assert "result" in host.respond(approval_id)
    with Host(binary, "--config", tmp_path / "there/sidecall.toml") as host:
        refused = host.ask("tools/resume", {"approvalId": approval_id})
    assert refused["error"]["data"]["why"] == "void"
    assert not list(tmp_path.rglob("marked"))
