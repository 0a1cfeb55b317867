"""These tests take minutes, so only `make test-vscode` runs them."""

import contextlib
import subprocess

import pytest
from playwright.sync_api import sync_playwright

from workbench import CODE_SERVER, VSIX, CodeServer, launch_browser, make_project


@pytest.fixture(scope="module")
def browser(chromium, binary):
    for path in [*CODE_SERVER, VSIX]:
        if not path.exists():
            pytest.fail(f"{path} does not exist: run `make test-vscode`", pytrace=False)
    with sync_playwright() as playwright:
        yield launch_browser(playwright, chromium)


@pytest.fixture
def project(tmp_path):
    """What `sidecall init` makes, with a .venv."""
    return make_project(tmp_path / "trip [1]")


@pytest.fixture
def code(tmp_path_factory):
    return CodeServer(tmp_path_factory.mktemp("home"))


@pytest.fixture
def open_window(browser, code, tmp_path):
    """`open_window(path)` is a window that trusts everything, unless other `flags` are given. Its
    last look is saved as window.png in the test's folder, and the extension's log is printed."""

    def open_window(path, flags=("--disable-workspace-trust",)):
        window = windows.enter_context(code.window(browser, path, *flags))
        windows.callback(window.page.screenshot, path=tmp_path / "window.png")
        return window

    with contextlib.ExitStack() as windows:
        yield open_window
    print(code.log())


@pytest.fixture
def terminal(code, project):
    """`terminal(*args)` starts the project's sidecall as the editor's user would, in its folder."""

    def start(*args, **variables):
        env = {**code.env, "VIRTUAL_ENV": str(project / ".venv"), **variables}
        pipes = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
        }
        command = [project / ".venv/bin/sidecall", *args]
        process = subprocess.Popen(command, cwd=project, env=env, text=True, **pipes)
        running.enter_context(process)
        running.callback(process.kill)
        return process

    with contextlib.ExitStack() as running:
        yield start
