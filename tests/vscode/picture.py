"""Takes the picture of docs/vscode.md from a real run, and writes it to the path that is given."""

import sys
import tempfile
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from browser import find_chromium
from scripted_model import Call, ScriptedModel
from workbench import CodeServer, launch_browser, make_project, rows

TURNS = [
    Call("get_weather", {"city": "Lisbon"}),
    Call("send_message", {"text": "Pack a winter coat."}),
]
SCREEN = {"viewport": {"width": 1280, "height": 760}, "device_scale_factor": 1.5}


def edit_an_agents_call(window):
    window.show_side_bar()
    rows(window.tools).first.click()
    expect(window.lenses("tools.py")).to_have_count(2)
    window.run_in_terminal("sidecall run --approval external")
    window.toast("is waiting").get_by_role("button", name="Review").click()
    window.click_lens("send_message (request)", "Edit arguments")
    window.replace_text("send_message (edit)", '{\n  "text": "Pack a hat and sunscreen."\n}')
    for title in ["send_message (edit)", "send_message (request)"]:
        expect(window.lenses(title)).to_contain_text("Approve as edited")
    window.page.mouse.move(0, 0)


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        ScriptedModel(*TURNS) as model,
        sync_playwright() as playwright,
    ):
        code = CodeServer(Path(folder))
        code.env |= {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "sk-scripted"}
        code.settings |= {"workbench.colorTheme": "Dark Modern", "breadcrumbs.enabled": False}
        browser = launch_browser(playwright, find_chromium())
        project = make_project(Path(folder) / "trip")
        with code.window(browser, project, "--disable-workspace-trust", **SCREEN) as window:
            edit_an_agents_call(window)
            window.page.screenshot(path=sys.argv[1])


if __name__ == "__main__":
    main()
