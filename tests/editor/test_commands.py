"""Calling a tool from an editor that has only LSP."""

import pytest

import exact_numbers as exact
from wire import Host, frame, request, write


def call(editor, *arguments, **params):
    params = {"command": "sidecall.call", "arguments": arguments, **params}
    return editor.start("workspace/executeCommand", params)


def test_calls_a_tool_in_either_form(editor):
    assert "sidecall.call" in editor.capabilities["executeCommandProvider"]["commands"]
    for arguments in (
        ["get_weather", {"city": "Porto"}],
        [{"name": "get_weather", "arguments": {"city": "Porto"}}],
    ):
        assert editor.answer(call(editor, *arguments))["result"]["value"] == "Sunny in Porto"
        assert "Sunny in Porto" in editor.expect("window/showMessage")["params"]["message"]
    assert editor.answer(call(editor, "get_weather"))["error"]["code"] == 1002
    assert editor.answer(call(editor))["error"]["code"] == -32602
    assert editor.answer(call(editor, "count", command="other"))["error"]["code"] == -32602


@pytest.mark.parametrize(
    ("reply", "runs"),
    [
        ({"result": {"title": "Approve"}}, True),
        ({"result": {"title": "Deny"}}, False),
        ({"result": None}, False),
        ({"result": "Approve"}, False),
        ({"error": {"code": -32601, "message": "no dialogs here"}}, False),
    ],
)
def test_only_approve_runs_the_tool(editor, folder, reply, runs):
    id = call(editor, "refund", {"order": "A1"})
    dialog = editor.expect("window/showMessageRequest")
    assert dialog["params"]["message"] == 'Run refund?\nArguments\n│ order  "A1"'
    assert not (folder / "refunded").exists()
    editor.send(id=dialog["id"], **reply)
    assert editor.answer(id).get("error", {}).get("code") == (None if runs else 1003)
    assert (folder / "refunded").exists() == runs


def test_a_dialog_shows_all_that_the_model_wrote_as_text(editor):
    id = call(editor, "refund", {"order": "A\u202e1\x1b[2J\n[Safe](command:x)"})
    dialog = editor.expect("window/showMessageRequest")
    message = dialog["params"]["message"]
    assert "202e" in message.lower()
    assert not any(hidden in message for hidden in ("\u202e", "\x1b", "\n[Safe", "]("))
    editor.send(id=dialog["id"], result=None)
    editor.answer(id)

    error = editor.answer(call(editor, "refund", {"order": "x" * 5000}))["error"]
    assert error["code"] == 1003
    assert "too long" in error["message"]


def test_a_cancel_withdraws_the_dialog_and_a_late_yes_runs_nothing(editor, folder):
    id = call(editor, "refund", {"order": "A1"})
    dialog = editor.expect("window/showMessageRequest")
    editor.notify("$/cancelRequest", {"id": id})
    assert editor.answer(id)["error"]["code"] == -32800
    assert editor.expect("$/cancelRequest")["params"] == {"id": dialog["id"]}
    editor.send(id=dialog["id"], result={"title": "Approve"})
    assert editor.request("approval/list", {}) == {"approvals": []}
    assert not (folder / "refunded").exists()


def test_progress_goes_to_the_editors_token(editor):
    editor.answer(call(editor, "count", workDoneToken=7))
    events = [editor.expect("$/progress")["params"] for _ in range(3)]
    assert {event["token"] for event in events} == {7}
    assert [event["value"] for event in events] == [
        {"kind": "begin", "title": "count", "cancellable": True, "percentage": 0},
        {"kind": "report", "message": "half", "percentage": 50},
        {"kind": "end"},
    ]


def test_without_a_token_one_is_made_and_can_stop_the_tool(editor):
    id = call(editor, "count", {"seconds": 600})
    create = editor.expect("window/workDoneProgress/create")
    editor.send(id=create["id"], result=None)
    kinds = [editor.expect("$/progress")["params"]["value"]["kind"] for _ in range(2)]
    assert kinds == ["begin", "report"]
    editor.notify("window/workDoneProgress/cancel", create["params"])
    error = editor.answer(id)["error"]
    assert (error["code"], error["data"]["stopped"]) == (-32800, True)
    assert editor.expect("$/progress")["params"] == {**create["params"], "value": {"kind": "end"}}


def test_a_token_that_is_taken_after_the_call_is_ended(editor):
    editor.answer(call(editor, "get_weather", {"city": "Porto"}))
    editor.send(id=editor.expect("window/workDoneProgress/create")["id"], result=None)
    kinds = [editor.expect("$/progress")["params"]["value"]["kind"] for _ in range(2)]
    assert kinds == ["begin", "end"]


def test_an_editor_without_progress_gets_none(connect):
    editor = connect("--tools", "tools.py", capabilities={"textDocument": {}})
    editor.answer(call(editor, "count"))
    assert not [message for message in editor.unread if "rogress" in message["method"]]


@pytest.mark.parametrize(
    "form", [["pay", "ARGUMENTS"], [{"name": "pay", "arguments": "ARGUMENTS"}]]
)
def test_numbers_stay_exact_in_the_dialog_and_in_the_call(binary, tmp_path, form):
    params = {"command": "sidecall.call", "arguments": form, "workDoneToken": 1}
    with Host(binary, "--config", write(tmp_path / "pay.toml", exact.PAY)) as editor:
        editor.write(frame(exact.encoded(request(1, "workspace/executeCommand", params), "rent")))
        dialog = editor.expect("window/showMessageRequest")
        assert exact.SHOWN in dialog["params"]["message"]
        editor.answer(dialog, {"title": "Approve"})
        assert editor.response(1)["result"]["value"] == exact.paid("rent")
