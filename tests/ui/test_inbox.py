"""The inbox, in Chromium."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal

from playwright.sync_api import expect
from pydantic import BaseModel, field_validator

from sidecall import DeferredApproval, tool
from store_kit import HOSTILE, OBEYED, defer, entries, run
from ui_kit import CONTEXT, answer, ask, invite, text_of, with_refund
from wire import frame, kind

BUDGET = """
[[budget]]
name = "refunds"
tool = "refund"
amount = "args.amount"
per = "context.userId"
max = 500

[[rule]]
tool = "refund"
action = "ask"
reason = "Money leaves the shop."

[[rule]]
tool = "refund"
when = "args.amount > 400"
action = "deny"
reason = "That is too much."
"""


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_a_manager_reads_edits_and_approves_on_a_phone(each_store, sidecar, ui, visit, audit):
    host, _ = with_refund(sidecar(BUDGET)), ui()
    page = visit(invite("manager"), timezone_id="Asia/Tokyo")
    expect(page.get_by_text("Nothing waits for an answer")).to_be_visible()
    assert page.get_by_role("navigation", name="Sections").get_by_role("link").count() == 1

    first = ask(host, 120, items=["mug", "lamp"])
    expect(page).to_have_title("(1) Inbox · sidecall")
    host.respond(first), host.result("tools/resume", {"approvalId": first})
    expect(page.get_by_text("Nothing waits for an answer")).to_be_visible()
    arguments = {"order": "A1", "amount": 120, "items": ["mug", "lamp"]}
    call = host.start("refund", arguments, approval="external", context=CONTEXT)
    expect(page).to_have_title("(1) Inbox · sidecall")
    audit(page)
    page.get_by_role("link", name="Refund").click()
    for words in (
        "Pay money back.",
        "For u1 Agent billing",
        "Money leaves the shop.",
        "Amount In euros. 120",
        "This has been done before.",
        "refunds has 380 of 500 left. As asked, this takes 120.",
        re.compile(r"Just before, in this conversation\s+Refund\s+Done"),
        re.compile(r"(9|10) min left"),
    ):
        expect(page.locator("main")).to_contain_text(words)
    assert "GMT+9" in page.locator("time").first.get_attribute("title")
    audit(page)

    press(page, "Edit")
    amount = page.get_by_label("Amount")
    for typed, error in (("1,000", "Write a number"), ("-3", "'amount' must")):
        amount.fill(typed), amount.press("Enter")
        expect(amount).to_have_accessible_description(re.compile(error))
        expect(amount).to_have_value(typed)
        expect(amount).to_be_focused()
    audit(page)
    amount.fill("401"), press(page, "Review changes")
    expect(page.locator("#refusal")).to_contain_text("That is too much.")

    amount.fill("99.10"), page.get_by_label("Cause").select_option("late")
    page.get_by_label(re.compile("Remove Items . 1")).check()
    page.get_by_label("one more").fill("vase")
    press(page, "Review changes")
    changes = ["was 120 now 99.10", "was mug now removed", "added vase", "added late"]
    expect(page.locator(".changed dd")).to_have_text(changes)
    audit(page)
    assert len(host.ran) == 1
    press(page, "Edit again")
    expect(amount).to_have_value("99.10")
    press(page, "Review changes"), press(page, "Approve with changes")

    edited = {"order": "A1", "amount": 99.1, "items": ["lamp", "vase"], "cause": "late"}
    assert host.response(call)["result"]["value"] == edited
    status = page.locator("#status")
    expect(status).to_contain_text("Approved by manager, with changes")
    expect(status).to_contain_text(re.compile(r"What became of it\s+Done.*99.1", re.S))
    assert entries()[0]["approval"]["by"] == "manager"
    assert '"amount":99.10' in run("ledger", "export").stdout
    page.goto("/decided")
    expect(page.get_by_role("listitem").first).to_contain_text("Answered by manager, with changes")


def test_denying_by_keyboard_alone_needs_a_reason(sidecar, ui, visit, audit):
    host = with_refund(sidecar())
    approval = ask(host)
    page = visit(ui().link, viewport={"width": 1280, "height": 800}, color_scheme="dark")

    def activate(name):
        for _ in range(30):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.textContent") == name:
                return page.keyboard.press("Enter")
        raise AssertionError(f"Tab does not reach {name}")

    with page.expect_navigation():
        activate("Refund")
    activate("Deny")
    expect(page.get_by_label("Reason")).to_have_accessible_description(re.compile("Say why"))
    audit(page)
    page.keyboard.type("Too late.")
    activate("Deny")
    expect(page.locator("#status")).to_contain_text("Denied by owner")
    audit(page)
    assert "Too late." in host.ask("tools/resume", {"approvalId": approval})["error"]["message"]


def test_what_was_typed_outlasts_another_answer_and_an_expiry(each_store, sidecar, ui, visit):
    host = with_refund(sidecar())
    page = visit(ui().link)
    page.goto(f"/requests/{(approval := ask(host))}")
    press(page, "Edit"), page.get_by_label("Note").fill("Half of it")
    host.respond(approval, "deny", by="other", reason="No.")
    expect(page.locator("#status")).to_contain_text("Denied by other")
    expect(page.get_by_label("Note")).to_have_value("Half of it")
    expect(page.get_by_role("button", name="Review changes")).to_be_disabled()

    # Without the script, the page hears of it only when it sends its own answer.
    page.route("**/page.js", lambda route: route.abort())
    page.goto(f"/requests/{(approval := ask(host))}")
    page.get_by_label("Reason").fill("Not again")
    host.respond(approval, by="other")
    press(page, "Deny")
    expect(page.locator("#status")).to_contain_text("Approved by other")
    expect(page.get_by_text("Your answer was not sent")).to_be_visible()
    expect(page.get_by_label("Reason")).to_have_value("Not again")

    page.goto(f"/requests/{ask(with_refund(sidecar('approval_timeout = 0.001')), 7)}")
    expect(page.locator("#status")).to_contain_text("This request expired")
    assert page.get_by_role("button", name="Approve").count() == 0


def test_a_models_text_is_shown_whole_and_never_obeyed(sidecar, ui, visit, audit):
    host = sidecar()
    properties = {"key": {"type": "string"}, "note": {"type": "string"}}
    schema = {"type": "object", "properties": properties, "additionalProperties": True}
    host.register("pay", schema, confirm=True, secret=["key"])
    markup = "</textarea></dd><img src=x onerror=alert(1)><script>alert(1)</script>"
    texts = {
        "key": "hunter2-hunter2",
        "note": markup,
        HOSTILE: HOSTILE,
        "long": "x" * 70_000 + "END",
    }
    arguments = json.dumps(texts)[:-1] + ', "digits": 12345678901234567890.123456789}'
    params = {
        "name": "pay",
        "arguments": "?",
        "approval": "external",
        "context": {"userId": markup},
    }
    request = json.dumps({"jsonrpc": "2.0", "id": "call", "method": "tools/call", "params": params})
    host.write(frame(request.replace('"?"', arguments).encode()))
    page = visit(ui().link)

    def check(*shown):
        text = page.locator("main").text_content()
        assert all(each in text for each in shown) and not OBEYED.search(text)
        assert page.locator("main :is(img, script)").count() == 0
        assert "hunter2" not in page.content()

    page.get_by_role("link", name="Pay").wait_for()
    check("</textarea>", "…")
    page.get_by_role("link", name="Pay").click()
    page.get_by_role("heading", name="Details").wait_for()
    check(markup, "⟨U+202E⟩evil", texts["long"], "12345678901234567890.123456789", "[secret]")
    audit(page)
    press(page, "Edit")
    expect(page.get_by_label("Key")).to_be_disabled()
    page.get_by_label("Note").fill(markup + "\nSeen.")
    check(r"\u202eevil")
    press(page, "Review changes")
    expect(page.locator(".changed")).to_have_count(1)
    press(page, "Approve with changes")
    assert kind(host.response("call")) == "ok"
    assert host.ran[0]["arguments"].items() >= (texts | {"note": markup + "\nSeen."}).items()
    assert "12345678901234567890.123456789" in run("ledger", "export").stdout
    page.goto("/ledger"), check("</textarea>")
    page.get_by_role("link", name="pay").click()
    page.get_by_role("heading", name="Step by step").wait_for(), check("⟨U+202E⟩evil")


def test_the_page_says_when_the_store_or_the_connection_is_lost(
    database, proxy, sidecar, ui, visit
):
    host, site = with_refund(sidecar()), ui("--state", proxy.through(database))
    page = visit(link := invite("manager"))
    page.goto(f"/requests/{ask(host)}")
    page.get_by_label("Reason").fill("Kept")
    trouble = page.locator("#trouble")

    proxy.refuse(), proxy.cut()
    expect(trouble).to_contain_text("The store cannot be reached")
    proxy.refuse(False)
    expect(trouble).to_be_empty()
    site.stop()
    expect(trouble).to_contain_text("The connection is lost")
    press(page, "Deny")
    expect(page.get_by_text("Your answer may not have been sent")).to_be_visible()
    ui("--listen", f"127.0.0.1:{site.port}")
    expect(trouble).to_be_empty()
    expect(page.get_by_label("Reason")).to_have_value("Kept")

    run("ui", "revoke", "manager"), press(page, "Deny")
    expect(trouble).to_contain_text("You are signed out")
    page.goto(link), press(page, "Sign in")
    expect(page.get_by_text("This link does not work")).to_be_visible()
    assert entries()[0]["outcome"] == "approval_pending"


class Address(BaseModel):
    postcode: str

    @field_validator("postcode")
    @classmethod
    def is_served(cls, postcode):
        if len(postcode) != 5:
            raise ValueError("we do not deliver there")
        return postcode


def ship(to: Address, on: date, price: Decimal, note: str, limit: int = 1000) -> str:
    """Send a parcel."""
    return f"{to.postcode} {on} {price} {note} {limit}"


def test_an_edit_that_the_tool_refuses_comes_back_with_all_that_was_typed(serve, ui, visit):
    executor = serve(tool(ship, confirm=True), approval=DeferredApproval())
    arguments = {"to": {"postcode": "20457"}, "on": "2030-01-04", "price": "250.10", "limit": 5}
    with ThreadPoolExecutor() as off_loop:  # Playwright has an event loop on this thread.
        pending = off_loop.submit(executor.call, "ship", arguments | {"note": "❤\ufe0f"})
        approval = pending.exception().approval_id
        page = visit(ui().link)
        page.goto(f"/requests/{approval}"), press(page, "Edit")
        expect(page.get_by_label("On", exact=True)).to_have_attribute("type", "date")
        for label, typed in (("Postcode", "12"), ("Price", "200.00"), ("Note", "a\u200db ❤\ufe0f")):
            page.get_by_label(label).fill(typed)
        page.get_by_label("Limit").clear(), press(page, "Review changes")
        expect(page.locator(".changed").last).to_contain_text("was 5 now 1000")
        press(page, "Edit again")
        page.get_by_label("Note").press("End"), page.keyboard.type("!")
        expect(page.get_by_label("Note")).to_have_value("a\u200db ❤\ufe0f!")
        page.get_by_label("Note").fill("Sorry ❤\ufe0f")
        press(page, "Review changes"), press(page, "Approve with changes")
        expect(page.locator("#status")).to_contain_text("Approved by owner")

        assert off_loop.submit(executor.resume, approval).exception().kind == "invalid_arguments"
        refused = re.compile(r"were refused.*we do not deliver there.*250.10\s+now\s+200.00", re.S)
        expect(page.locator("#status")).to_contain_text(refused)
        press(page, "Edit"), page.get_by_label("Postcode").fill("10115")
        press(page, "Review changes"), press(page, "Approve with changes")
        expect(page.locator("#status")).to_contain_text("Approved by owner")
        shipped = off_loop.submit(executor.resume, approval).result()
    assert shipped == "10115 2030-01-04 200.00 Sorry ❤\ufe0f 1000"


def test_an_edit_beside_a_secret_is_checked_and_a_failed_run_is_told(sidecar, ui):
    fixed = {"order": "A1", "note": "hunter2-hunter2"}
    host, site = with_refund(sidecar(), fixed=fixed, secret=["note"]), ui()
    host.register("lookup"), host.call("lookup", {}, context={"threadId": "1", "userId": "other"})
    approval = defer(host, {"amount": 5}, context={"threadId": "1"})
    client = site.visitor(site.link)
    assert "Just before" not in client.get(f"/requests/{approval}").text
    form = text_of(answer(client, approval, "edit"))
    assert form.count("Set by the tool") == 2 and "hunter2" not in form
    for edit, refusal in (
        ('{"amount": -1}', "'amount' must"),
        ('{"amount": 5, "order": "B"}', "set by"),
    ):
        assert refusal in text_of(answer(client, approval, "review", json=edit))
    assert answer(client, approval, "review", json='{"amount": 4}').status_code == 200

    answer(client, approval, "approve"), host.handlers.clear()
    resume = host.send("tools/resume", {"approvalId": approval})
    host.answer(host.expect("tools/execute"), error={"code": 1006, "message": "No such card."})
    host.response(resume)
    assert "Approved, then failed" in client.get("/decided").text
