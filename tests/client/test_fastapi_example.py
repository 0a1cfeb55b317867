"""examples/fastapi_refunds, with a scripted model."""

import runpy
import subprocess

import pytest
from fastapi.testclient import TestClient

from scripted_model import Call, ScriptedModel, repeat_result
from wire import wait_until

STAFF = {"X-User": "rui", "X-Staff-Token": "letmein"}

pytestmark = pytest.mark.filterwarnings("ignore:Resolved model mismatch")


def refund_then_report(request):
    if request["messages"][-1]["role"] == "tool":
        return repeat_result(request)
    return Call("refund", {"order": "A1", "amount": 50})


@pytest.fixture
def model(monkeypatch):
    with ScriptedModel(otherwise=refund_then_report) as model:
        for name, value in (model.environment | {"STAFF_TOKEN": "letmein"}).items():
            monkeypatch.setenv(name, value)
        yield model


@pytest.fixture
def start(binary, root, tmp_path, monkeypatch, model):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(root / "examples/fastapi_refunds")
    app = root / "examples/fastapi_refunds/app.py"
    return lambda: TestClient(runpy.run_path(str(app))["app"], headers=STAFF)


def ask(web, user):
    chat = web.post("/chat", json={"message": "Refund A1"}, headers={"X-User": user})
    assert "waits for the approval" in chat.json()["reply"]


def replies(web, user):
    def all_answered():
        found = [each["reply"] for each in web.get("/chat", headers={"X-User": user}).json()]
        return not any("waits for the approval" in each for each in found) and found

    return wait_until(all_answered)


def test_the_result_reaches_the_customers_conversation_across_a_restart(start, model):
    with start() as web:
        for user in ("ana", "ana", "bea"):
            ask(web, user)

    with start() as web:
        assert web.get("/approvals", headers={"X-Staff-Token": "guess"}).status_code == 403
        waiting = web.get("/approvals").json()
        assert [each["context"]["userId"] for each in waiting] == ["ana", "bea"]
        ana, bea = (f"/approvals/{each['id']}" for each in waiting)

        assert web.post(f"{ana}/approve", json={"order": "A1", "amount": -1}).status_code == 422
        approved = web.post(f"{ana}/approve", json={"order": "A1", "amount": 5})
        assert approved.json() == {"result": "Refunded 5.00 on A1 to ana."}
        assert web.post(f"{ana}/approve").status_code == 409
        first, second = replies(web, "ana")
        assert first == "Refunded 5.00 on A1 to ana."
        assert second.startswith("This call did not run again") and second.endswith(first)

        assert web.post(f"{bea}/deny", json={"reason": "Too late."}).status_code == 204
        assert web.post(f"{bea}/approve").status_code == 409
        assert "denied: Too late." in replies(web, "bea")[0]
        assert web.get("/approvals").json() == []
    assert len(model.requests) == 6


def test_a_decision_made_while_the_app_was_down_is_heard(start, binary):
    with start() as web:
        ask(web, "ana")
        [request] = web.get("/approvals").json()
    subprocess.run([binary, "approvals", "approve", request["id"]], check=True)
    with start() as web:
        assert replies(web, "ana") == ["Refunded 50.00 on A1 to ana."]
