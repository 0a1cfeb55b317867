"""docs/ui.md, and examples/fastapi_refunds with a scripted model."""

import runpy

import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect

from docs_examples import block, run_shell, write_files
from scripted_model import Call, ScriptedModel, repeat_result
from store_kit import entries
from ui_kit import answer, invite, text_of
from wire import wait_until

PAGE = "docs/ui.md"


@pytest.mark.filterwarnings("ignore:Resolved model mismatch")
def test_a_customers_conversation_goes_on_once_a_manager_has_approved(
    root, ui, visit, receiver, monkeypatch
):
    example, _ = root / "examples/fastapi_refunds", ui()
    monkeypatch.syspath_prepend(example)
    page = visit(invite("manager"))
    with ScriptedModel(
        Call("refund", {"order": "A1", "amount": 50}), otherwise=repeat_result
    ) as model:
        settings = {"STAFF_TOKEN": "unused", "NOTIFY_URL": receiver.url}
        for name, value in (model.environment | settings).items():
            monkeypatch.setenv(name, value)
        app = runpy.run_path(str(example / "app.py"))["app"]
        with TestClient(app, headers={"X-User": "customer"}) as web:
            assert "waits for" in web.post("/chat", json={"message": "Refund A1"}).json()["reply"]

            page.goto(receiver.next()["request"]["link"])
            page.get_by_role("button", name="Edit").click()
            page.get_by_label("Amount").fill("20")
            page.get_by_role("button", name="Review changes").click()
            page.get_by_role("button", name="Approve with changes").click()

            paid = "Refunded 20.00 on A1 to customer."
            expect(page.locator("#status")).to_contain_text(paid)
            wait_until(lambda: web.get("/chat").json()[0]["reply"] == paid)
    assert entries()[0]["approval"]["by"] == "manager"


def test_the_manuals_examples(ui, receiver, tmp_path):
    write_files(PAGE, tmp_path)
    site = ui()
    hook = {"SLACK_WEBHOOK": receiver.url, "NOTIFY_SECRET": "s3cret"}
    link = run_shell(block(PAGE, "sh", containing="ui invite"), tmp_path, env=hook).split()[-1]
    approval = receiver.next()["request"]["approvalId"]
    is_genuine = runpy.run_path(tmp_path / "receiver.py")["is_genuine"]
    assert is_genuine(receiver.headers, receiver.body, b"s3cret")
    assert not is_genuine(receiver.headers, receiver.body + b" ", b"s3cret")
    client = site.visitor(link)
    assert "Large refunds need a manager." in text_of(client.get("/"))
    assert answer(client, approval, "approve").status_code == 303

    flags = block(PAGE, "sh", containing="--trust-header").replace("\\\n", "").split()[2:]
    headers = {"X-Forwarded-Email": "a@example.com", "Host": "approvals.example.com"}
    assert "a@example.com" in ui(*flags).visitor(**headers).get("/").text
