"""A rule's `approvers`, at each door."""

import asyncio
import subprocess

from sidecall import AutoApprove, Executor, tool
from store_kit import Screen, entries, run
from ui_kit import answer, ask, invite, text_of, with_refund
from wire import Host, kind, wait_until, write

RULES = """
[[rule]]
tool = "refund"
action = "ask"
approvers = ["lead", "boss", "ada"]

[[rule]]
tool = "refund"
when = "args.amount > 1000"
action = "ask"
approvers = ["boss", "auditor"]
reason = "It is large."

[[rule]]
tool = "refund"
when = "args.amount > 5000"
action = "ask"
approvers = ["auditor"]
"""
COMMAND = '[[command]]\nname = "refund"\nargv = ["echo", "paid"]\ninput_schema = {}\n'
SMALL, LARGE = {"order": "A1", "amount": 5}, {"order": "A1", "amount": 2000}


def test_only_those_named_answer_a_stored_request(each_store, sidecar, ui):
    host = with_refund(sidecar(RULES))
    approval, site = ask(host), ui()
    for decision, by in (("approve", None), ("approve", "Boss"), ("deny", "clerk")):
        refusal = host.respond(approval, decision, by=by)["error"]
        assert refusal["data"]["kind"] == "denied" and "Only lead or boss" in refusal["message"]
    assert "Only lead" in run("approvals", "approve", approval, "--by", "clerk", status=1).stderr

    clerk, lead, path = (
        site.visitor(invite("clerk")),
        site.visitor(invite("lead")),
        f"/requests/{approval}",
    )
    assert "Only lead or boss or ada may answer it" in text_of(clerk.get(path))
    assert 'value="approve"' not in clerk.get(path).text
    shown = lead.get(path).text.partition('name="shown" value="')[2][:64]
    assert (
        clerk.post(path, data={"shown": shown, "action": "approve", "by": "boss"}).status_code
        == 409
    )
    raised = answer(lead, approval, "review", **{"field-1": "2000"})
    assert "Only boss may approve it with these arguments" in text_of(raised)
    assert answer(lead, approval, "approve").status_code == 303
    assert kind(host.ask("tools/resume", {"approvalId": approval})) == "ok"


def test_one_must_be_named_by_every_rule_that_asks_also_after_an_edit(sidecar):
    host = with_refund(sidecar(RULES))
    call = host.start("refund", SMALL)
    request = host.expect("approval/requested")["params"]
    assert "Only lead or boss or ada may answer." in request["text"]
    for refused in ({"by": "clerk"}, {"by": "lead", "arguments": LARGE}):
        assert kind(host.respond(request["approvalId"], **refused)) == "denied"
    host.respond(request["approvalId"], by="boss", arguments=LARGE)
    assert host.response(call)["result"]["value"] == LARGE
    ask(host, 2000)
    assert host.expect("approval/requested")["params"]["reason"] == "It is large."
    assert "nobody is among" in host.call("refund", SMALL | {"amount": 9000})["error"]["message"]


def test_an_edit_that_only_the_sidecar_can_judge_is_held_to_the_names(sidecar):
    host = with_refund(sidecar(RULES), secret=["note"])
    call = host.start("refund", SMALL | {"note": "hunter2-hunter2"}, approval="external")
    approval = host.expect("approval/requested")["params"]["approvalId"]
    edit = "approvals", "approve", approval, "--arguments", '{"order": "A1", "amount": 2000}'
    assert "Only boss" in run(*edit, "--by", "lead", status=1).stderr
    run(*edit, "--by", "boss")
    assert kind(host.response(call)) == "ok"


def test_a_resume_goes_by_todays_names(sidecar):
    earlier = with_refund(sidecar())
    earlier.respond(approval := ask(earlier), by="clerk")
    today = with_refund(sidecar(RULES))
    assert ask(today) != approval
    assert kind(today.ask("tools/resume", {"approvalId": approval})) == "denied"
    assert today.ran == []


async def test_a_hosts_own_approver_leaves_the_request_to_those_named(binary, tmp_path):
    @tool
    def refund(order: str, amount: int) -> str:
        return "paid"

    config = write(tmp_path / "rules.toml", RULES)
    async with Executor([refund], config=config, approval=AutoApprove()) as executor:
        call = asyncio.create_task(executor.acall("refund", LARGE))
        [request] = await asyncio.to_thread(wait_until, executor.approvals)
        assert request.approvers == ["boss"]
        await asyncio.to_thread(run, "approvals", "approve", request.id, "--by", "boss")
        assert await call == "paid"
    assert entries()[0]["approval"]["by"] == "boss"


def test_the_terminal_asks_a_person_who_is_named(binary, tmp_path):
    flags = "--config", write(tmp_path / "rules.toml", COMMAND + RULES)
    with Screen("call", "refund", '{"amount": 5}', *flags) as screen:
        screen.answer("y"), screen.until("paid")
    # In memory, nobody else could answer.
    with Screen("call", "refund", '{"amount": 2000}', *flags, "--state", ":memory:") as screen:
        screen.answer("y"), screen.until("this answer is from ada")


def test_an_mcp_hosts_yes_is_not_enough(binary, tmp_path):
    class McpHost(Host):
        command = "mcp"

    flags = "--config", write(tmp_path / "rules.toml", COMMAND + RULES)
    with McpHost(binary, *flags, stderr=subprocess.PIPE) as host, host.process.stderr as stderr:
        client = {"name": "boss", "version": "1"}
        hello = {"protocolVersion": "2025-06-18", "capabilities": {"elicitation": {}}}
        host.result("initialize", hello | {"clientInfo": client})
        host.notify("notifications/initialized", {})
        call = host.send("tools/call", {"name": "refund", "arguments": {"amount": 2000}})
        host.answer(host.expect("elicitation/create"), {"action": "accept", "content": {}})
        next(line for line in stderr if b"this answer is from mcp:boss" in line)
        run("approvals", "approve", entries()[0]["approval"]["approvalId"], "--by", "boss")
        assert "paid" in host.response(call)["result"]["content"][0]["text"]
