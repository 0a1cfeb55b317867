"""A real VS Code for the tests and the manual's picture: code-server, shown by Chromium."""

import contextlib
import json
import os
import re
import secrets
import signal
import site
import subprocess
import venv
from pathlib import Path

from playwright.sync_api import expect

ROOT = Path(__file__).resolve().parents[2]
VSIX = ROOT / "dist/sidecall.vsix"
PREFIX = ROOT / ".venvs/code-server"
# conda-forge's wrapper script splits arguments at spaces, and takes whichever Node is on the PATH.
CODE_SERVER = [PREFIX / "bin/node", PREFIX / "share/code-server/out/node/entry.js"]
PATIENCE_MS = 60_000

SETTINGS = {
    "telemetry.telemetryLevel": "off",
    "update.mode": "none",
    "extensions.autoCheckUpdates": False,
    "extensions.ignoreRecommendations": True,
    "json.schemaDownload.enable": False,
    "chat.disableAIFeatures": True,
    "workbench.enableExperiments": False,
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.startupEditor": "none",
    "security.workspace.trust.startupPrompt": "never",
    "files.autoSave": "off",
    "git.enabled": False,
    "editor.minimap.enabled": False,
    # Text is typed in as it stands.
    "editor.autoClosingBrackets": "never",
    "editor.autoClosingQuotes": "never",
    "editor.autoSurround": "never",
    "editor.autoIndent": "none",
    "editor.wordBasedSuggestions": "off",
    "terminal.integrated.gpuAcceleration": "off",
    "terminal.integrated.profiles.linux": {"sh": {"path": "/bin/sh", "env": {"PS1": "$ "}}},
    "terminal.integrated.defaultProfile.linux": "sh",
}


def launch_browser(playwright, chromium):
    expect.set_options(timeout=PATIENCE_MS)
    only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    return playwright.chromium.launch(executable_path=chromium, args=[only_loopback])


def make_venv(folder):
    """An environment like one in which sidecall has been installed, with this checkout's."""
    venv.create(folder, symlinks=True)
    [packages] = folder.glob("lib/*/site-packages")
    paths = [str(ROOT / "clients/python"), *site.getsitepackages()]
    (packages / "sidecall.pth").write_text("\n".join(paths))
    (folder / "bin/sidecall").symlink_to(os.environ["SIDECALL_BIN"])


def make_project(folder):
    folder.mkdir(exist_ok=True)
    subprocess.run(
        [os.environ["SIDECALL_BIN"], "init"], cwd=folder, check=True, capture_output=True
    )
    make_venv(folder / ".venv")
    return folder


class CodeServer:
    """A new user's editor, with the packed extension installed, and no sidecall on its PATH."""

    def __init__(self, home):
        self.home = home
        self.extensions = home / "extensions"
        self.settings = dict(SETTINGS)
        self.env = {
            "HOME": str(home),
            "PATH": "/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "PASSWORD": secrets.token_hex(16),
            "EXTENSIONS_GALLERY": "{}",
            # Keeps VS Code from taking its PATH from a login shell.
            "VSCODE_CLI": "1",
        }
        self._command = [*CODE_SERVER, "--user-data-dir", home / "data"]
        self._command += ["--extensions-dir", self.extensions]

    def install(self, vsix):
        command = [*self._command, "--install-extension", vsix]
        subprocess.run(command, env=self.env, check=True, capture_output=True)

    @contextlib.contextmanager
    def window(self, browser, path, *flags, **options):
        """Opens a folder or a .code-workspace."""
        (self.home / "data/User").mkdir(parents=True, exist_ok=True)
        (self.home / "data/User/settings.json").write_text(json.dumps(self.settings))
        self.install(VSIX)
        options = {"viewport": {"width": 1400, "height": 900}, "locale": "en-GB"} | options
        with self._serving(flags) as url, browser.new_context(**options) as context:
            context.set_default_timeout(PATIENCE_MS)
            context.request.post(f"{url}login", form={"password": self.env["PASSWORD"]})
            page = context.new_page()
            page.goto(f"{url}?{'folder' if path.is_dir() else 'workspace'}={path}")
            page.locator(".explorer-folders-view .monaco-list-row").first.wait_for()
            yield Window(page)

    @contextlib.contextmanager
    def _serving(self, flags):
        command = [*self._command, "--bind-addr", "127.0.0.1:0", *flags]
        command += ["--disable-telemetry", "--disable-update-check", "--disable-proxy"]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=self.env, start_new_session=True, **pipes) as server:
            try:
                urls = (re.search(r"listening on (http://\S+)", line) for line in server.stdout)
                yield next(filter(None, urls))[1]
            finally:
                os.killpg(server.pid, signal.SIGKILL)

    def log(self):
        """What the extension has written to its output channel."""
        return "".join(path.read_text() for path in self.home.glob("data/logs/**/sidecall.log"))


class Window:
    """What a person does in the workbench, and where they look."""

    def __init__(self, page):
        self.page = page
        self.keyboard = page.keyboard
        self.toasts = page.locator(".notification-toast")
        self.tools = page.locator(".pane", has=page.get_by_label("Tools Section"))
        self.approvals = page.locator(".pane", has=page.get_by_label("Approvals Section"))

    def pick(self, text, row):
        self.keyboard.press("Control+p")
        self.page.locator(".quick-input-box input").fill(text)
        self.page.locator(".quick-input-list .monaco-list-row", has_text=row).first.click()

    def command(self, title):
        self.pick(f">{title}", title)

    def open(self, path):
        name = Path(path).name
        self.pick(path, name)
        expect(self.page.locator(".editor-group-container.active .tab.active")).to_contain_text(
            name
        )
        return self.editor(name)

    def show_side_bar(self):
        self.page.locator(".activitybar").get_by_role("tab", name="sidecall").click()

    def tab(self, title):
        return self.page.locator(".tab", has_text=title)

    def group(self, title):
        """The editor group whose front tab has this title."""
        front = self.page.locator(".tab.active", has_text=title)
        return self.page.locator(".editor-group-container", has=front)

    def editor(self, title):
        return self.group(title).locator(".editor-instance .view-lines").first

    def lenses(self, title):
        return self.group(title).locator(".codelens-decoration")

    def click_lens(self, title, lens, index=0):
        self.lenses(title).locator("a", has_text=re.compile(rf"^\s*{lens}$")).nth(index).click()

    def replace_text(self, title, text):
        self.tab(title).click()
        expect(self.group(title).locator(".monaco-editor.focused")).to_be_visible()
        self.keyboard.press("Control+a")
        self.keyboard.insert_text(text)

    def run_in_terminal(self, line):
        """Types a command into a new terminal, in the folder's .venv. Gives the screen."""
        self.command("Terminal: Create New Terminal")
        screen = self.page.locator(".terminal-wrapper.active .xterm-rows")
        expect(screen).to_contain_text("$")
        self.type_in_terminal(". .venv/bin/activate && clear")
        expect(screen).to_contain_text("(.venv)")
        self.type_in_terminal(line)
        return screen

    def type_in_terminal(self, line):
        self.page.locator(".terminal-wrapper.active").click()
        self.keyboard.type(line.strip() + "\n")

    def toast(self, text):
        return self.toasts.filter(has_text=text)

    def suggestions(self):
        self.keyboard.press("Control+Space")
        return self.page.locator(".suggest-widget.visible")


def rows(pane):
    """The labels in one of the side bar's lists."""
    return pane.locator(".monaco-list-row .label-name")
