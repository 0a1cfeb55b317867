"""The ledger's pages, in Chromium."""

import csv
import re
import subprocess
import sys

from playwright.sync_api import expect

from store_kit import execute, printed, run
from ui_kit import CONTEXT, ask, text_of, with_refund
from wire import wait_until

BUDGET = '[[budget]]\nname = "refunds"\ntool = "refund"\namount = "args.amount"\nmax = 80\n'


def make_calls(host):
    """A refund that waits, then runs and makes a call that fails. And 60 calls of other users."""
    with_refund(host).register("lookup")
    for number in range(60):
        host.value("lookup", {"word": f"=Äpfel-{number}"}, context={"userId": f"u{number % 2 + 2}"})
    del host.handlers["tools/execute"]
    host.respond(approval := ask(host), by="manager")
    resume = host.send("tools/resume", {"approvalId": approval})
    refund = host.expect("tools/execute")
    nested = host.start("lookup", {}, context=CONTEXT, parent=refund["params"]["invocationId"])
    failure = {"type": "KeyError", "traceback": "Traceback: line 7"}
    error = {"code": 1006, "message": "No such card.", "data": failure}
    host.answer(host.execution(nested), error=error), host.response(nested)
    host.answer(refund, {"value": "Paid."}), host.response(resume)
    return approval


def test_a_developer_finds_what_went_wrong(each_store, sidecar, ui, visit, audit):
    approval = make_calls(sidecar(BUDGET))
    page = visit(ui().link, viewport={"width": 1280, "height": 800}, timezone_id="Asia/Tokyo")
    calls = page.locator("#calls > li")
    page.get_by_role("link", name="Ledger").click()
    expect(calls).to_have_count(50)
    page.get_by_role("link", name="Older calls").click()
    expect(calls).to_have_count(12)

    page.get_by_label("Search").fill("äPFEL-1"), page.get_by_text("More filters").click()
    page.get_by_label("User").fill("u2"), page.get_by_label("Since").fill("2020-01-02")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile(r"/ledger\?q=%C3%A4PFEL-1&user=u2&since=2020-01-01T15"))
    expect(calls).to_have_count(5)
    audit(page)
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    rows = list(csv.DictReader(download.value.path().read_text().splitlines()))
    assert [row["arguments"] for row in rows] == [f'{{"word":"=Äpfel-1{n}"}}' for n in "02468"]

    page.goto(f"/ledger?q={approval}")
    expect(calls).to_have_text([re.compile("refund")])
    page.goto("/ledger?outcome=error")
    page.get_by_role("link", name="lookup").click()
    expect(page.locator("main")).to_contain_text(re.compile("No such card.*Started.*line 7", re.S))
    audit(page)
    page.get_by_role("link", name="t1").click()
    lanes = page.locator(".timeline-rows > li")
    expect(lanes).to_have_text(
        [re.compile("refund.*waited.*ran", re.S), re.compile("Nested.*Failed", re.S)]
    )
    outer, inner = (page.locator(f"rect.{each}").bounding_box() for each in ("run", "bad"))
    assert page.locator("rect.wait").bounding_box()["x"] < outer["x"] < inner["x"]
    audit(page)

    page.get_by_role("link", name="Tools").click()
    expect(page.locator(".tiles > li").first).to_contain_text(re.compile(r"Calls61\s+Errors1\s"))
    page.get_by_role("link", name="lookup").click()
    expect(page.get_by_role("img", name=re.compile("of lookup over time"))).to_have_count(3)
    page.get_by_text("The same as a table").click()
    audit(page)
    page.get_by_role("link", name="Budgets").click()
    expect(page.get_by_text("30 left. 50 of 80 used.")).to_be_visible()
    page.get_by_role("link", name="Verify").click()
    expect(page.get_by_text("The ledger is intact.")).to_be_visible()


def test_charts_follow_calls_that_come_and_end_later(each_store, sidecar, ui):
    host, site = with_refund(sidecar()), ui()
    client = site.visitor(site.link)
    approval = ask(host)
    wait_until(lambda: "Calls1 Errors0" in text_of(client.get("/tools")))
    host.respond(approval, "deny"), ask(host, 2), host.call("misspelt")
    wait_until(lambda: "Calls2 Errors1" in text_of(client.get("/tools")))
    assert "misspelt" not in client.get("/tools?range=30d").text


def test_verify_names_a_changed_record_and_an_export_equals_the_commands(state, sidecar, ui):
    make_calls(sidecar())
    site = ui()
    client = site.visitor(site.link)
    for form in ("csv", "jsonl"):
        exported = client.get("/ledger/export", params={"format": form, "user": "u1"}).text
        assert exported == run("ledger", "export", "--format", form, "--user", "u1").stdout
    wait_until(lambda: "The ledger is intact" in client.get("/verify").text)
    execute(state, "UPDATE records SET events = replace(events, 'Paid.', 'Kept.')")
    client.post("/verify")
    [problem] = printed("ledger", "verify", status=1)["problems"]
    wait_until(lambda: problem["message"] in text_of(client.get("/verify")))


def test_wrong_filters_and_addresses_are_named(ui):
    site = ui()
    client = site.visitor(site.link)
    for path, status, words in [
        ("/ledger", 200, "No call has been recorded yet"),
        ("/ledger?q=%00%25&from=-9223372036854775808", 200, "No call matches"),
        ("/ledger?q=" + "x" * 55_000, 200, "No call matches"),
        ("/ledger?since=yesterday", 400, "Since cannot be read: expected an age"),
        ("/ledger/export?outcome=fine", 400, "Outcome cannot be read"),
        ("/ledger/timeline", 400, "needs a run or a thread"),
        ("/tools?range=1y", 400, "A range is"),
        ("/calls/%00", 404, "No call has this id"),
        ("/requests/nothing", 404, "No request has this address"),
    ]:
        response = client.get(path)
        assert (response.status_code, words in text_of(response)) == (status, True), path


def test_the_demo_has_a_day_of_calls_and_runs_what_is_approved(root, visit, audit):
    demo = [sys.executable, root / "examples/demo/desk_day.py", "--conversations", "12"]
    with subprocess.Popen(demo, stdout=subprocess.PIPE, text=True) as running:
        try:
            page = visit(running.stdout.readline().strip(), color_scheme="dark")
            expect(page.get_by_role("listitem")).to_have_count(4)
            page.get_by_role("link", name="Redirect parcel").click()
            page.get_by_role("button", name="Approve").click()
            expect(page.locator("#status")).to_contain_text("goes to Hafenweg 12")
            page.goto("/tools?tool=find_order")
            expect(page.locator("tbody tr").nth(8)).to_be_attached()
            for path in ("/tools", "/ledger?tool=refund", "/ledger/timeline?thread=chat-7015"):
                page.goto(path), audit(page)
            for path in ("/decided", "/budgets", "/sign-in", "/nowhere", "/verify"):
                page.goto(path), audit(page)
            expect(page.get_by_text("The ledger is intact.")).to_be_visible()
        finally:
            running.terminate()
