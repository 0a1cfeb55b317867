"""A run is recorded through a real sidecar, and replayed under the same guards and under others."""

import json
import os
import select
import socket
import sys
from datetime import datetime
from decimal import Decimal
from functools import partial
from typing import Annotated
from uuid import UUID, uuid4

import pytest
from pydantic import Field, SecretStr, StringConstraints

import store_kit
from sidecall import (
    ApprovalPending,
    Decision,
    DeferredApproval,
    Executor,
    ExternalApproval,
    ReplayMismatchError,
    SidecallError,
    service,
    tool,
)
from sidecall._host.call import CallOptions
from sidecall.integrations._bridge import BridgedTool
from wire import Host

RAN = []
ASK = '[[rule]]\ntool = "pay"\nwhen = "args.amount > 100"\naction = "ask"\n'
DENY = ASK.replace("ask", "deny")
BUDGET = '[[budget]]\ntool = "pay"\namount = "args.amount"\nmax = 250\n'
ONCE = "[tool.pay]\nonce = 60\n"


def pay(amount: int, memo: str = "none") -> str:
    RAN.append(amount)
    if amount < 0:
        raise ValueError("nothing to pay")
    return f"Paid {amount}, as payment {len(RAN)}."


def book(
    name: Annotated[str, StringConstraints(to_lower=True)],
    price: Decimal,
    key: UUID = Field(default_factory=uuid4),  # noqa: B008
) -> dict:
    RAN.append(name)
    return {"key": key, "price": price, "at": datetime.now(), "note": "⚠️ é" * 9}


def sign_in(password: SecretStr, url: str) -> str:
    RAN.append(url)
    return url


def approver(request):
    amount = request.arguments.get("amount")
    if amount == 300:
        return Decision.deny("too much")
    return Decision.approve({"amount": 4} if amount == 400 else None)


def nobody(request):
    RAN.append("asked")


def pays(*amounts):
    return [("pay", {"amount": amount}) for amount in amounts]


def outcomes(executor, calls):
    """What a model would read of each."""
    found = []
    for name, arguments in calls:
        try:
            result = BridgedTool(name, executor).call(arguments, CallOptions())
            found.append(("ok", result.value, result.text, result.cached))
        except SidecallError as error:
            found.append((error.kind, str(error)))
    return found


def mismatches(executor):
    try:
        executor.finish_replay()
    except ReplayMismatchError as error:
        return str(error)
    return ""


class Run:
    """Makes executors that record, and others that replay what those have recorded."""

    def __init__(self, serve, folder):
        self._serve, self._folder, self.file = serve, folder, folder / "run.jsonl"
        RAN.clear()

    def recorder(self, config="", tools=(pay, book, sign_in), **options):
        path = self._folder / f"{len(os.listdir(self._folder))}.toml"
        path.write_text(config)
        return self._serve(*tools, **{"config": path, "approval": approver, **options})

    def replayer(self, *args, **options):
        if not self.file.exists():
            self.file.write_text(store_kit.run("ledger", "export").stdout)
        RAN.clear()
        return self.recorder(*args, **{"replay": self.file, "approval": nobody, **options})


@pytest.fixture
def run(serve, tmp_path):
    return Run(serve, tmp_path)


class Doubling:
    def before_tool(self, call):
        amount = call.arguments["amount"]
        return {7: call.answer("seven"), 8: Decision.deny("eight")}.get(
            amount, {"amount": 2 * amount}
        )

    def after_tool(self, call, value):
        return f"<{value}>"

    def on_tool_error(self, call, error):
        return "forgiven"


class Inserting:
    def before_tool(self, call):
        return call.arguments | {"name": "hooked"}


BOOKING = ("book", {"name": "Ann", "price": "1.10"})
RUNS = {
    "results, errors and refusals": ("", [*pays(1, 1, -1, "x"), ("nothing", {}), BOOKING], {}),
    "a rule that denies": (DENY, pays(1, 200), {}),
    "a yes, a no and an edit": (ASK, pays(200, 300, 400, 200), {}),
    "no port": (ASK, pays(200), {"approval": None}),
    "a request that expired": (
        f"approval_timeout = 0.001\n{ASK}",
        pays(200),
        {"approval": ExternalApproval()},
    ),
    "a default that is new each time": ("[tool.book]\nconfirm = true", [BOOKING] * 2, {}),
    "a text that is cut": ("[tool.book]\nmax_result_chars = 120", [BOOKING], {}),
    "the cache": ("[tool.pay]\ncache_ttl = 60\nmax_calls = 1", pays(1, 1, 2), {}),
    "once": (ONCE + ASK, pays(200, 200, -1, -1), {}),
    "a budget that denies": (BUDGET, pays(200, 200, 50), {}),
    "a budget that asks": (f'{BUDGET}action = "ask"', pays(200, 200, 300), {}),
    "a window that passed": (f"{BUDGET}window = 0.000001", pays(200, 200), {}),
    "a rate": ("[tool.pay]\nmax_calls_per_minute = 1", pays(1, 2), {}),
    "hooks": ("", pays(1, -1, 7, 8), {"hooks": [Doubling()]}),
    "a hook and a new default": ("", [BOOKING], {"hooks": [Inserting()]}),
}


@pytest.mark.parametrize(("config", "calls", "options"), RUNS.values(), ids=RUNS)
def test_a_run_replays_as_it_went(run, config, calls, options):
    with run.recorder(config, **options) as recorder:
        recorded = outcomes(recorder, calls)
    replayer = run.replayer(config, **options | {"approval": nobody})

    assert outcomes(replayer, calls) == recorded
    assert [entry["outcome"] for entry in replayer.ledger()][::-1] == [it[0] for it in recorded]
    assert replayer.finish_replay() == [] and RAN == []
    assert len(store_kit.run("ledger", "export").stdout.splitlines()) == len(calls)


MISMATCH = "replay_mismatch"
CHANGES = [
    ("", DENY, [200], ["denied"], "its outcome was `ok`"),
    ("", ASK, [200], [MISMATCH], "nobody was asked then"),
    ("", "[tool.pay]\nconfirm = true", [1], [MISMATCH], "nobody was asked then"),
    (DENY, "", [200], [MISMATCH], "the rules denied it then"),
    (DENY, ASK, [200], [MISMATCH], "the rules denied it then"),
    (ASK, "", [200, 300, 400], ["ok", MISMATCH, MISMATCH], "nobody would be asked"),
    (f"{ONCE}confirm = true", ONCE, [1], ["ok"], "nobody would be asked"),
    (ASK, DENY, [300], ["denied"], "a rule forbids it"),
    (ASK, ASK + DENY.replace("> 100", "< 5"), [400], [MISMATCH], "is refused today"),
    (ASK, f'{ASK}approvers = ["ada"]', [200], ["denied"], "Only ada may"),
    ("", BUDGET, [200, 200], ["ok", "denied"], "has 50 of 250 left"),
    ("", f'{BUDGET}action = "ask"', [200, 200], ["ok", MISMATCH], "has 50 of 250 left"),
    (BUDGET, "", [200, 200], ["ok", MISMATCH], "a budget refused it then"),
    ("", "[tool.pay]\nmax_calls = 1", [1, 2], ["ok", "limit"], "max_calls"),
    (ONCE, "", [1, 1], ["ok", MISMATCH], "`once` kept it from running"),
]


@pytest.mark.parametrize(("then", "today", "amounts", "kinds", "told"), CHANGES)
def test_a_changed_guard_is_noticed(run, then, today, amounts, kinds, told):
    with run.recorder(then) as recorder:
        outcomes(recorder, pays(*amounts))
    replayer = run.replayer(today)

    assert [each[0] for each in outcomes(replayer, pays(*amounts))] == kinds
    assert told in mismatches(replayer) and RAN == []


def test_changed_hooks_and_validators_are_noticed(run):
    with run.recorder(hooks=[Doubling()]) as recorder:
        outcomes(recorder, pays(1, 7, 8, 9))

    def stricter(amount: Annotated[int, Field(le=8)]):
        raise AssertionError

    replayer = run.replayer(tools=[tool(stricter, name="pay")])
    rewritten, answered, denied, refused = outcomes(replayer, pays(1, 7, 8, 9))
    assert rewritten[1].endswith("it has other arguments:\n- args.amount is 1, and was 2")
    assert "a hook answered it then" in answered[1] and "a hook denied it then" in denied[1]
    assert refused[0] == "invalid_arguments" and mismatches(replayer).count("does not replay") == 4


def test_a_guard_that_changes_no_verdict_changes_no_match(run):
    """The ledger has the arguments in another form when a guard has seen them."""
    calls, idle = [*pays(1), BOOKING], '[[rule]]\nwhen = "tool == \'x\'"\naction = "deny"'
    for config in ("", idle):
        with run.recorder(config) as recorder:
            outcomes(recorder, calls)
    for config in ("", idle):
        replayer = run.replayer(config)
        spelt_out = ("pay", '{"memo": "none", "amount": 1}')
        assert {each[0] for each in outcomes(replayer, [*calls, spelt_out, BOOKING])} == {"ok"}
        assert replayer.finish_replay() == []


def test_a_call_without_a_record_is_told_the_nearest(run):
    memos = ["rent for May", "two pens", "x" * 1000]
    with run.recorder("limits.stored_value_bytes = 500") as recorder:
        outcomes(recorder, [("pay", {"amount": 1, "memo": memo}) for memo in memos])
    replayer = run.replayer()

    def told(name, /, **arguments):
        with pytest.raises(ReplayMismatchError) as caught:
            replayer.call(name, arguments)
        return str(caught.value).partition("run.jsonl. ")[2]

    assert told("pay", amount=1, memo="ten pens") == (
        'The nearest is on line 2:\n- args.memo is "ten pens", and was "two pens"'
    )
    assert "line 3:\n- args.memo cannot be compared" in told("pay", amount=1, memo=memos[2])
    assert replayer.call("pay", {"amount": 1, "memo": "two pens"}) == "Paid 1, as payment 2."
    assert "line 2 has been used" in told("pay", amount=1, memo="two pens")
    assert "The first unused one is on line 1: pay" in told("book", name="a", price=1)
    assert mismatches(replayer).count("has no record") == 4
    assert replayer.call("pay", {"amount": 1, "memo": "two pens"}) == "Paid 1, as payment 2."
    assert [each[:6] for each in replayer.finish_replay()] == ["line 1", "line 3"]


def test_a_result_that_was_cut_or_never_came_answers_no_call(run):
    def page() -> str:
        return "x" * 1000

    with run.recorder("limits.stored_value_bytes = 500", [page]) as recorder:
        recorder.call("page")
    unended = {"tool": "page", "arguments": {}, "outcome": "unknown"}
    run.file.write_text(store_kit.run("ledger", "export").stdout + json.dumps(unended))
    cut, lost = outcomes(run.replayer("", [page]), [("page", {})] * 2)
    assert cut[0] == lost[0] == MISMATCH
    assert "limits.stored_value_bytes" in cut[1] and "it has no result" in lost[1]


def test_a_masked_secret_matches_any_value_and_no_message_shows_one(run):
    with run.recorder() as recorder:
        recorder.call("sign_in", {"password": "hunter2222", "url": "a/hunter2222/b"})
    replayer = run.replayer()
    assert replayer.call("sign_in", {"password": "a", "url": "a/else/b"}) == "a/[secret]/b"
    strays = [{"password": "swordfish", "url": "swordfish"}, {"pasword": "swordfish", "url": ""}]
    told = outcomes(replayer, [("sign_in", each) for each in strays]), mismatches(replayer)
    assert told[1].count("has no record") == 2 and "swordfish" not in str(told)


def test_deferred_calls_are_resumed_with_their_recorded_answers(run):
    def defer(executor):
        ids = []
        for amount in (200, 300, 400, 500):
            with pytest.raises(ApprovalPending) as pending:
                executor.call("pay", {"amount": amount})
            ids.append(pending.value.approval_id)
        return ids

    def resume(executor, approval_id):
        try:
            return executor.resume(approval_id)
        except SidecallError as error:
            return error.kind

    with run.recorder(ASK, approval=DeferredApproval()) as recorder:
        ids = defer(recorder)
        for request in recorder.approvals()[:3]:
            recorder.respond(request.id, approver(request))
        recorded = [resume(recorder, each) for each in ids]
    assert recorded[1:] == ["denied", "Paid 4, as payment 2.", "approval_pending"]

    with socket.create_server(("127.0.0.1", 0)) as webhook:
        notify = f'[[notify]]\nurl = "http://127.0.0.1:{webhook.getsockname()[1]}"'
        replayer = run.replayer(ASK + notify, approval=DeferredApproval(nobody))
        assert [resume(replayer, each) for each in defer(replayer)] == recorded
        assert replayer.finish_replay() == [] and RAN == []
        assert select.select([webhook], [], [], 0)[0] == []

    # A test's own answers stand, and only one that is as it was has a result.
    ids = defer(replayer)
    for each in ids:
        replayer.respond(each, True)
    assert [resume(replayer, each) for each in ids] == [recorded[0], *[MISMATCH] * 3]

    waiting = run.replayer(ASK)
    kinds = [each[0] for each in outcomes(waiting, pays(200, 300, 400, 500))]
    assert kinds == ["ok", "denied", "ok", "approval_pending"] and waiting.finish_replay() == []
    assert len(json.loads(store_kit.run("approvals", "list", "--json").stdout)["approvals"]) == 1


def test_a_nested_call_is_not_missed_and_its_run_remembers_it(run):
    def outer() -> str:
        return recorder.call("book", BOOKING[1])["price"]

    config = '[tool.book]\ntags = ["web"]\n' + DENY.replace(
        "args.amount > 100", "'web' in run.tags"
    )
    calls, tools = [*pays(1), ("outer", {}), *pays(2)], [pay, book, outer]
    with run.recorder(config, tools) as recorder, recorder.scope(run_id="r"):
        recorded = outcomes(recorder, calls)
    replayer = run.replayer(config, tools)
    with replayer.scope(run_id="another"):
        assert outcomes(replayer, calls) == recorded and recorded[2][0] == "denied"
    assert replayer.finish_replay() == []
    assert "from within another call" in outcomes(replayer, [BOOKING])[0][1]


class Notes:
    def __init__(self, path):
        open(path).close()

    def count(self, above: Decimal) -> int:
        return 0


def test_a_service_is_not_built_and_no_state_is_opened(serve, tmp_path):
    file = tmp_path / "run.jsonl"
    file.write_text('{"tool": "count", "arguments": {"above": 1}, "value": 12}')
    notes = service(partial(Notes, str(tmp_path / "gone")))
    with serve(notes, replay=file, state=tmp_path / "state") as replayer:
        assert replayer.call("count", {"above": 1}) == 12
    assert list(tmp_path.iterdir()) == [file]


def test_a_servers_result_reads_as_it_did(binary, root, tmp_path):
    def text(words):
        return {"type": "text", "text": words}

    image = {"type": "image", "mimeType": "image/png", "data": "AAAA"}
    results = [
        {"content": [text("plain"), image]},
        {"content": [text("It is warm.")], "structuredContent": {"degrees": 25}},
        {"content": [text("1"), text("2")], "structuredContent": {"result": [1, 2]}},
        {"content": [text('{"a": 1}')], "structuredContent": {"a": 1}},
        {"content": [text("no"), image], "isError": True},
    ]
    argv = [sys.executable, str(root / "tests/mcp/scripted_server.py")]
    config, file = tmp_path / "sidecall.toml", tmp_path / "run.jsonl"
    config.write_text(f'[[mcp]]\nname = "s"\nargv = {json.dumps(argv)}')

    def read(*flags):
        with Host(binary, "--config", config, *flags) as host:
            answers = [host.call("give", each) for each in results]
            assert host.finish() == 0
        given = [it.get("result") or it["error"] for it in answers]
        return [(it.get("value"), it.get("text"), it.get("message")) for it in given]

    recorded = read()
    file.write_text(store_kit.run("ledger", "export").stdout)
    assert recorded[1][1] == 'It is warm.\n{"degrees":25}'
    assert read("--replay", file) == recorded

    class Gateway(Host):
        command = "mcp"

    with Gateway(binary, "--config", config, "--replay", file) as host:
        client = {"name": "test", "version": "1"}
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
        host.result("initialize", hello)
        host.notify("notifications/initialized", {})
        first, second = (host.call("give", results[0]) for _ in range(2))
        assert first["result"]["content"] == [text(recorded[0][0])]
        assert second["result"]["isError"] and host.finish() == 1


ECHO = '[[command]]\nname = "echo"\nargv = ["echo", "{text}"]'
LINES = [{"tool": "echo", "arguments": {"text": each}, "value": "é"} for each in "ab"]
CLEAN = "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in LINES)
FILES = [
    (CLEAN.rstrip().encode(), None),
    (CLEAN.replace("\n", "\r\n\r\n").encode("utf-8-sig"), None),
    (CLEAN.encode("utf-16"), None),
    (CLEAN.replace("\n", "\n\ufeff").encode(), None),
    ("".join(json.dumps(each, indent=2) for each in LINES).encode(), None),
    (CLEAN[:-9].encode(), "run.jsonl:2:1: the file ends in the middle"),
    (CLEAN.encode("latin-1"), "not UTF-8"),
    (f"{CLEAN}<<<<<<< HEAD".encode(), "run.jsonl:3:1: this is not an entry"),
    (b'{"tool": "echo"}', "has no `value`"),
    (b'{"method": "tools/call"}', "missing field `tool`"),
    (json.dumps(LINES).encode(), "a JSON array"),
    (json.dumps({"entries": LINES}).encode(), "ledger list --json"),
    (b'"receivedAt","invocationId"\n', "as CSV"),
    (b"\xef\xbb\xbfreceivedAt;invocationId\r\n", "as CSV"),
]


@pytest.mark.parametrize(("content", "refusal"), FILES, ids=range(len(FILES)))
def test_a_file_as_people_save_it(tmp_path, monkeypatch, content, refusal):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sidecall.toml").write_text(ECHO)
    (tmp_path / "run.jsonl").write_bytes(content)
    words = "call", "echo", '{"text": "b"}', "--replay", "run.jsonl", "--json"
    answer = json.loads(store_kit.run(*words, status=2 if refusal else 0).stdout)
    assert refusal in answer["error"]["message"] if refusal else answer["value"] == "é"


def test_a_call_fails_at_a_mismatch_that_leaves_it_its_result(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sidecall.toml").write_text(ECHO)
    (tmp_path / "run.jsonl").write_text(json.dumps(LINES[0] | {"approval": {"state": "used"}}))
    done = store_kit.run("call", "echo", '{"text": "a"}', "--replay", "run.jsonl", status=1)
    assert done.stdout == "é\n" and "nobody would be asked" in done.stderr


def test_only_a_replay_can_be_finished():
    with pytest.raises(ValueError, match="replay=FILE"):
        Executor().finish_replay()
