"""Running tools and answering requests, in a project that `sidecall init` has made."""

import json
import re
from pathlib import Path

from playwright.sync_api import expect

from docs_examples import block
from scripted_model import Call, ScriptedModel
from wire import PATIENCE, is_running
from workbench import rows

BIG = "12345678901234567890123"
LINK = "[Fix it](command:workbench.action.closeFolder)"
MORE_TOOLS = f'''
import os, time
from sidecall import ToolContext

def pay(cents: int, memo: str = "") -> dict[str, int]:
    """Pay. {LINK}

    Args:
        cents: How much. {LINK}
    """
    return {{"paid": cents}}

def crawl(ctx: ToolContext) -> None:
    """Never ends."""
    with open("pid", "w") as file:
        file.write(str(os.getpid()))
    ctx.progress({{"message": "page 1 {LINK}", "progress": 1, "total": 4}})
    time.sleep(600)
'''


def append(path: Path, text):
    path.write_text(path.read_text() + text)


def output(process):
    return process.communicate(timeout=PATIENCE)[0]


def test_a_newcomer_mends_a_file_runs_a_tool_and_edits_and_approves_a_call(
    project, open_window, terminal
):
    agents = project / "agents.yaml"
    agents.write_text(agents.read_text().replace("get_weather", "get_wether"))
    window = open_window(project)

    editor = window.open("agents.yaml")
    squiggle = window.group("agents.yaml").locator(".squiggly-error, .squiggly-warning")
    expect(squiggle).to_have_count(1)
    window.keyboard.press("F8")
    expect(window.page.locator(".marker-widget")).to_contain_text(
        re.compile("get_wether.*get_weather")
    )
    window.keyboard.press("Escape")
    window.keyboard.press("Control+d")
    window.keyboard.press("Delete")
    window.suggestions().get_by_text("get_weather").first.click()
    expect(editor).to_contain_text("[get_weather, send_message]")
    expect(squiggle).to_have_count(0)

    window.show_side_bar()
    expect(rows(window.tools)).to_have_text(["get_weather", "send_message"])
    rows(window.tools).first.click()
    window.click_lens("tools.py", "Run")
    expect(window.editor("get_weather (arguments)")).to_contain_text('"city": ""')
    window.replace_text("get_weather (arguments)", block("docs/vscode.md", "json"))
    window.click_lens("get_weather (arguments)", "Run with these arguments")
    expect(window.editor("get_weather (result)")).to_contain_text('"city": "Lisbon"')
    expect(window.lenses("get_weather (result)")).to_contain_text("Returned in")

    window.click_lens("tools.py", "Run", 1)
    window.replace_text("send_message (arguments)", '{"text": "Pack a coat."}')
    window.keyboard.press("Control+Enter")
    expect(window.editor("send_message (request)")).to_contain_text('text "Pack a coat."')
    expect(rows(window.approvals)).to_have_text(["send_message"])
    window.click_lens("send_message (request)", "Edit arguments")
    expect(window.editor("send_message (edit)")).to_contain_text('"text": "Pack a coat."')

    window.replace_text("send_message (edit)", '{"words": "Pack a hat."}')
    window.click_lens("send_message (edit)", "Approve as edited")
    expect(window.toast("words")).to_be_visible()
    assert not (project / "outbox.txt").exists()

    window.replace_text("send_message (edit)", '{"text": "Pack a hat."}')
    window.click_lens("send_message (request)", "Approve as edited")
    expect(window.editor("send_message (result)")).to_have_text("Sent.")
    expect(window.lenses("send_message (result)")).to_contain_text("Returned in")
    assert (project / "outbox.txt").read_text() == "Pack a hat.\n"
    expect(window.tab(re.compile(r"\((edit|request)\)"))).to_have_count(0)
    expect(rows(window.approvals)).to_have_count(0)
    entries = output(terminal("ledger", "export")).splitlines()
    assert json.loads(entries[-1])["approval"]["by"] == "editor"

    window.page.reload()
    expect(rows(window.tools)).to_have_count(2)
    expect(window.tab(re.compile(r"\((arguments|result)\)"))).to_have_count(0)


def test_digits_stay_links_are_text_and_a_call_is_cancelled(project, open_window):
    append(project / "sidecall.toml", '[[rule]]\ntool = "pay"\naction = "ask"\n')
    window = open_window(project)
    window.show_side_bar()
    expect(rows(window.tools)).to_have_count(2)
    append(project / "tools.py", MORE_TOOLS)
    expect(rows(window.tools)).to_have_count(4)

    def choose(tool):
        row = window.tools.locator(".monaco-list-row", has_text=tool)
        row.hover()
        row.get_by_label("Run Tool").click()
        return f"{tool} (arguments)"

    arguments = choose("pay")
    window.replace_text(arguments, '{"cents": "many"}')
    expect(window.group(arguments).locator(".squiggly-warning")).to_have_count(1)
    window.editor(arguments).get_by_text("cents").hover()
    hover = window.page.locator(".monaco-hover", has_text="How much")
    expect(hover).to_contain_text(LINK)
    window.keyboard.press("Escape")
    window.click_lens(arguments, "Run with these arguments")
    expect(window.lenses("pay (result)")).to_contain_text("Not run")
    window.replace_text(arguments, f'{{"cents": {BIG}, }}')
    window.keyboard.press("ArrowLeft")
    window.suggestions().get_by_text("memo").first.click()
    window.click_lens(arguments, "Run with these arguments")
    expect(window.editor("pay (request)")).to_contain_text(BIG)
    window.click_lens("pay (request)", "Edit arguments")
    expect(window.editor("pay (edit)")).to_contain_text(BIG)

    window.replace_text("pay (edit)", json.dumps({"cents": 1, LINK: 1}))
    window.click_lens("pay (edit)", "Approve as edited")
    expect(window.toast("Fix it")).to_contain_text("(command:workbench")
    expect(window.toasts.locator(".notification-list-item-message a")).to_have_count(0)
    window.replace_text("pay (edit)", f'{{"cents": {BIG}4}}')
    window.click_lens("pay (edit)", "Approve as edited")
    expect(window.editor("pay (result)")).to_contain_text(f'"paid": {BIG}4')

    window.click_lens(choose("crawl"), "Run with these arguments")
    progress = window.toast("crawl: page 1")
    expect(progress).to_contain_text("(command:workbench")
    expect(progress.get_by_role("progressbar")).to_have_attribute("aria-valuenow", "25")
    expect(progress.locator(".notification-list-item-message a")).to_have_count(0)
    worker = int((project / "pid").read_text())
    assert is_running(worker)
    progress.get_by_role("button", name="Cancel").click()
    expect(window.lenses("crawl (result)")).to_contain_text("Cancelled")
    assert not is_running(worker)


def test_the_requests_of_other_processes(project, code, open_window, terminal):
    def send(text, mode="external"):
        return terminal("call", "send_message", json.dumps({"text": text}), "--approval", mode)

    def review(text):
        expect(rows(window.approvals)).to_have_count(1)
        rows(window.approvals).click()
        expect(window.editor(request)).to_contain_text(text)

    def close_request():
        window.tab(request).click(button="middle")
        expect(window.tab(request)).to_have_count(0)

    request = "send_message (request)"
    append(project / "sidecall.toml", '[[rule]]\naction = "ask"\napprovers = ["me", "you"]\n')
    code.settings["sidecall.approver"] = "me"
    assert "waits" in output(send("From yesterday", "defer"))
    window = open_window(project)
    window.toast("send_message is waiting").get_by_role("button", name="Review").click()
    window.click_lens(request, "Approve")
    expect(window.toast("runs when its caller resumes it")).to_be_visible()
    [approved] = json.loads(output(terminal("approvals", "list", "--json", "--include-approved")))[
        "approvals"
    ]
    assert "Sent." in output(terminal("approvals", "resume", approved["approvalId"]))
    window.show_side_bar()

    caller = send("Not this")
    review("Not this")
    window.click_lens(request, "Deny")
    window.page.locator(".quick-input-box input").fill("Too vague.")
    window.keyboard.press("Enter")
    assert "Too vague." in output(caller)
    expect(rows(window.approvals)).to_have_count(0)

    caller = send("Answered elsewhere")
    review("Answered elsewhere")
    [listed] = json.loads(output(terminal("approvals", "list", "--json")))["approvals"]
    output(terminal("approvals", "deny", listed["approvalId"], "--by", "you"))
    expect(window.lenses(request)).to_have_text("Already denied")
    expect(window.group(request).get_by_label("Approve Call")).to_have_count(0)
    expect(rows(window.approvals)).to_have_count(0)
    close_request()

    caller = send("Nobody waits")
    review("Nobody waits")
    caller.kill()
    expect(window.lenses(request)).to_have_text("The call was cancelled")
    assert (project / "outbox.txt").read_text() == "From yesterday\n"


def test_an_agent_in_the_editors_terminal(project, code, open_window, terminal):
    call = Call("send_message", {"text": "Pack a coat."})
    with ScriptedModel(call, otherwise=lambda request: "The list is on its way.") as model:
        code.env |= {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "sk-scripted"}
        window = open_window(project)
        screen = window.run_in_terminal(block("docs/vscode.md", "sh", containing="--approval"))
        window.toast("send_message is waiting").get_by_role("button", name="Review").click()
        expect(window.editor("send_message (request)")).to_contain_text("forecaster")
        window.click_lens("send_message (request)", "Edit arguments")
        window.replace_text("send_message (edit)", '{"text": "Pack a hat."}')
        expect(window.lenses("send_message (edit)")).to_contain_text("Approve as edited")
        window.group("send_message (edit)").get_by_label("Approve Call").click()
        expect(screen).to_contain_text("The list is on its way.")
    assert (project / "outbox.txt").read_text() == "Pack a hat.\n"

    # A `wait` request is its terminal's alone. The later one shows that the list is new.
    window.type_in_terminal("""sidecall call send_message '{"text": "Only here"}'""")
    expect(screen).to_contain_text("Run send_message?")
    output(terminal("call", "send_message", '{"text": "Later"}', "--approval", "defer"))
    window.show_side_bar()
    expect(window.approvals).to_contain_text("deferred")
    expect(rows(window.approvals)).to_have_count(1)
