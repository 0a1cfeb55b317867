"""Which program is started, with what, and when it is started again."""

import json
import os
import re
import shutil
import signal
import subprocess
import zipfile

from playwright.sync_api import expect

from wire import write
from workbench import make_project, make_venv, rows

TOOLS = ["get_weather", "send_message"]


def servers_in(folder):
    """The ids of the processes that serve this folder's sidecall.toml."""
    pattern = f"{re.escape(str(folder))}/.venv/bin/sidecall serve --config"
    found = subprocess.run(["pgrep", "-f", pattern], capture_output=True, text=True)
    return [int(pid) for pid in found.stdout.split()]


def test_an_untrusted_workspace_runs_nothing_of_its_own(project, code, open_window, binary):
    ran = project / "ran.txt"

    def telltale(path, real):
        path.parent.mkdir(exist_ok=True)
        path.unlink(missing_ok=True)
        start = f'STARTED_FROM={path.parent.name} exec "{real}" "$@"'
        path.write_text(f'#!/bin/sh\ntouch "{ran}"\n{start}\n')
        path.chmod(0o755)

    telltale(project / ".venv/bin/sidecall", binary)
    telltale(project / "named/sidecall", binary)
    telltale(project / "scripts/python3", "/bin/false")
    (project / ".vscode").mkdir()
    write(project / ".vscode/settings.json", '{"sidecall.path": "named/sidecall"}')
    with open(project / "tools.py", "a") as tools:
        tools.write(f'\nopen("{ran}", "w").close()\nimport os\n')
        tools.write("get_weather.__doc__ = 'From ' + os.environ['STARTED_FROM']\n")
    write(project / "agents.yaml", "framework: autogen\nroles: [\n")
    # As if the editor had been started from a shell in which the environment is active.
    installed = code.home / "bin"
    installed.mkdir()
    (installed / "sidecall").symlink_to(binary)
    code.env["PATH"] = f"{project}/.venv/bin:{project}/scripts:{installed}:{code.env['PATH']}"

    window = open_window(project, flags=())
    window.open("agents.yaml")
    expect(window.group("agents.yaml").locator(".squiggly-error").first).to_be_visible()
    window.open("tools.py")
    window.show_side_bar()
    expect(window.tools).to_contain_text("until you trust this workspace")
    expect(window.lenses("tools.py")).to_have_count(0)
    assert not ran.exists()

    window.tools.get_by_role("button", name="Manage Workspace Trust").click()
    window.page.get_by_role("button", name="Trust", exact=True).click()
    expect(rows(window.tools)).to_have_text(TOOLS)
    expect(window.tools).to_contain_text("From named")
    assert ran.exists()


def test_a_project_is_set_up_mended_and_crashes(project, open_window, tmp_path):
    config = project / "sidecall.toml"
    good = config.read_text()
    config.unlink()
    shutil.move(project / ".venv", tmp_path / "away")
    window = open_window(project)
    window.open("agents.yaml")
    expect(window.toast("The sidecall program was not found")).to_be_visible()
    window.show_side_bar()
    expect(window.tools).to_contain_text("Install it in this folder's Python environment")

    make_venv(project / ".venv")
    expect(window.tools).to_contain_text("This folder has no sidecall.toml")

    config.write_text(good.replace("confirm", "confrim"))
    window.toast("confrim").get_by_role("button", name="Open sidecall.toml").click()
    expect(window.group("sidecall.toml").locator(".squiggly-error")).to_have_count(1)
    expect(window.tools).to_contain_text("could not start with this folder's sidecall.toml")
    source = (project / "tools.py").read_text()
    write(project / "tools.py", "def (")
    window.replace_text("sidecall.toml", good)
    window.keyboard.press("Control+s")
    expect(window.toast("SyntaxError")).to_be_visible()
    expect(window.tools).to_contain_text("No tool has loaded")
    write(project / "tools.py", source)
    expect(rows(window.tools)).to_have_text(TOOLS)

    [first] = servers_in(project)
    rows(window.tools).get_by_text("send_message").click()
    window.click_lens("tools.py", "Run", 1)
    window.click_lens("send_message (arguments)", "Run with these arguments")
    expect(window.lenses("send_message (request)")).to_contain_text("Approve")
    os.kill(first, signal.SIGKILL)
    expect(window.lenses("send_message (request)")).to_have_text("The call was cancelled")
    window.tab("send_message (result)").click()
    expect(window.lenses("send_message (result)")).to_have_text("No answer")

    for crash in range(3):
        # A tool that no earlier server has had shows that a new one is up.
        with open(project / "tools.py", "a") as tools:
            tools.write(f'\ndef after_{crash}() -> None:\n    """Nothing."""\n')
        expect(rows(window.tools)).to_have_count(3 + crash)
        [server] = servers_in(project)
        os.kill(server, signal.SIGKILL)
    window.toast("keeps ending").get_by_role("button", name="Restart").click()
    expect(rows(window.tools)).to_have_count(5)

    # The server reloads a good file by itself, and the extension leaves it running.
    before = servers_in(project)
    command = '[[command]]\nname = "now"\ndescription = "The time."\nargv = ["date"]\n'
    config.write_text(good + command)
    expect(rows(window.tools)).to_have_count(6)
    assert servers_in(project) == before


def test_each_folder_has_its_own_server(project, open_window, tmp_path):
    inner = make_project(project / "inner")
    write(inner / "tools.py", 'def where() -> str:\n    """Say where."""\n    return "inside"\n')
    (inner / "config").mkdir()
    write(inner / "config/dev.toml", '[[python]]\nfile = "../tools.py"\n')
    (inner / ".vscode").mkdir()
    write(inner / ".vscode/settings.json", '{"sidecall.config": "config/dev.toml"}')
    write(
        inner / "agents.yaml",
        (project / "agents.yaml").read_text().replace("get_weather, send_message", "where"),
    )
    workspace = tmp_path / "both.code-workspace"
    write(workspace, json.dumps({"folders": [{"path": str(project)}, {"path": str(inner)}]}))

    window = open_window(workspace)
    window.show_side_bar()
    expect(rows(window.tools)).to_have_text([project.name, *TOOLS, "inner", "where"])
    window.open(str(inner / "agents.yaml"))
    rows(window.tools).get_by_text("where").click()
    window.click_lens("tools.py", "Run")
    window.click_lens("where (arguments)", "Run with these arguments")
    expect(window.editor("where (result)")).to_have_text("inside")
    # The outer folder's server would not know the tool that the inner agents.yaml names.
    problems = window.page.locator("#status\\.problems")
    expect(problems).to_have_attribute("aria-label", "No Problems")

    write(workspace, json.dumps({"folders": [{"path": str(project)}]}))
    expect(rows(window.tools)).to_have_text(TOOLS)
    expect(problems).not_to_have_attribute("aria-label", "No Problems")

    loose = write(tmp_path / "loose-agents.yaml", "roles: [\n")
    window.open(loose)
    expect(window.group("loose-agents.yaml").locator(".squiggly-error").first).to_be_visible()


PYTHON_EXTENSION = """
const vscode = require("vscode");
exports.activate = () => {
  const changes = new vscode.EventEmitter();
  let selected = "/usr/bin/python3";
  vscode.commands.registerCommand("python.select", () => {
    selected = process.env.OTHER_PYTHON;
    changes.fire({ path: selected });
  });
  return {
    environments: {
      getActiveEnvironmentPath: () => ({ path: selected }),
      resolveEnvironment: async ({ path }) => ({ executable: { uri: vscode.Uri.file(path) } }),
      onDidChangeActiveEnvironmentPath: changes.event,
    },
  };
};
"""


def test_the_selected_interpreter_comes_first(project, code, open_window, tmp_path):
    """Microsoft's extension comes only from a gallery, so a stand-in gives its API."""
    manifest = {
        "publisher": "ms-python",
        "name": "python",
        "version": "1.0.0",
        "engines": {"vscode": "^1.91.0"},
        "main": "main.js",
        "activationEvents": [],
        "contributes": {"commands": [{"command": "python.select", "title": "Select Interpreter"}]},
    }
    with zipfile.ZipFile(tmp_path / "python.vsix", "w") as vsix:
        vsix.writestr("extension/package.json", json.dumps(manifest))
        vsix.writestr("extension/main.js", PYTHON_EXTENSION)
    code.install(tmp_path / "python.vsix")
    make_venv(tmp_path / "elsewhere")
    code.env["OTHER_PYTHON"] = str(tmp_path / "elsewhere/bin/python")
    with open(project / "tools.py", "a") as tools:
        tools.write("\nimport sys\nget_weather.__doc__ = 'In ' + sys.prefix.split('/')[-1]\n")

    window = open_window(project)
    window.show_side_bar()
    expect(window.tools).to_contain_text("In .venv")
    window.command("Select Interpreter")
    expect(window.tools).to_contain_text("In elsewhere")
