"""Headless Neovim, set up as docs/editors.md says."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from docs_examples import run_shell, write_files


@pytest.fixture
def neovim(root, folder, tmp_path):
    nvim = shutil.which("nvim", path=root / ".venvs/nvim/bin") or shutil.which("nvim")
    version = nvim and re.search(r"v(\d+)\.(\d+)", subprocess.check_output([nvim, "-v"], text=True))
    if not version or (int(version[1]), int(version[2])) < (0, 11):
        pytest.skip("Neovim 0.11 or later is neither in .venvs/nvim nor on the PATH")
    write_files("docs/editors.md", folder)

    def run(scenario):
        runtime = "lua vim.opt.runtimepath:append(vim.env.PLUGIN)"
        script = Path(__file__).with_name("drive_nvim.lua")
        argv = [nvim, "--clean", "--headless", "-n", "--cmd", runtime, "-l", str(script), scenario]
        env = {"PLUGIN": str(root / "clients/nvim"), "XDG_STATE_HOME": str(tmp_path)}
        return json.loads(run_shell(shlex.join(argv), folder, env=env))

    return run


def test_marks_fixes_completes_and_asks_as_sidecall_toml_says(neovim, folder):
    (folder / "tools.py").unlink()
    run_shell("sidecall init", folder)
    team = "roles:\n  a:\n    tasks: [x]\n    tools: [&🦀é send_message, get_wether]\n"
    (folder / "agents.yaml").write_text(team, encoding="utf-8")
    seen = neovim("trusted")
    assert seen["diagnostic"]["marked"] == "get_wether"
    assert "did you mean 'get_weather'?" in seen["diagnostic"]["message"]
    assert seen["fixed"] == "    tools: [&🦀é send_message, get_weather]"
    assert seen["completed"] == "    tools: [get_weather"
    assert 'text  "Pack a hat."' in seen["question"]
    assert not seen["sent_unasked"]
    assert "Sent." in seen["result"]
    assert (folder / "outbox.txt").read_text() == "Pack a hat.\n"


def test_attaches_to_each_file_that_counts_and_runs_none_of_its_code(neovim, folder):
    (folder / "agents.yaml").write_text("roles:\n  a: {tasks: [x], tools: [refund], gaol: y}\n")
    (folder / "team.yml").write_bytes(b"\xef\xbb\xbfroles: # two\r\n  a: {tasks: [x], tols: y}")
    (folder / "sidecall.toml").write_text('[[python]]\nfile = "tools.py"\nwrokers = 1\n')
    assert neovim("untrusted") == {
        "agents.yaml": "gaol",
        "team.yml": "tols",
        "sidecall.toml": "wrokers",
        "tools": [],
        "attached_to_other": 0,
        "new.yaml": "rloe",
    }
    assert not (folder / "imported").exists()
