"""`sidecall test --update` writes transcripts that pass again, and still check what is constant."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from wire import write

#: Its nth start gives the nth of the values in the request, and notifies of each of `notes`.
CHANGING = """
    import json, os, sys
    with open("runs", "a+") as runs:
        run = runs.tell()
        runs.write("x")
    def send(**message): print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        now = lambda values: values[min(run, len(values) - 1)]
        for method in now(request["params"].get("notes", [[]])):
            send(method=method)
        send(id=request["id"], **now(request["params"]["outcomes"]))
"""
CONFIG = """
    [[command]]
    name = "refund"
    argv = ["printf", "refunded %s", "{order}"]

    [tool.refund]
    confirm = true
"""
TIME = r"\d{4}-\d\d-\d\d[T ][\d:.,+Z-]+"


def send(id, method, **params):
    return f"--> {json.dumps({'id': id, 'method': method, 'params': params})}\n"


def refund(id, order, **params):
    return send(id, "tools/call", name="refund", arguments={"order": order}, **params)


def respond(id, name, decision="approve"):
    return send(id, "approval/respond", approvalId=name, decision=decision)


def expectations(path):
    """The arrow and the pattern of each."""
    steps = re.findall(r"^(<--|<~~) (.*(?:\n[ }].*)*)", path.read_text(), re.MULTILINE)
    return [(arrow, json.loads(pattern)) for arrow, pattern in steps]


@pytest.fixture
def changing(tmp_path):
    return "--server", f"{sys.executable} -I -S {write(tmp_path / 'changing.py', CHANGING)}"


@pytest.fixture
def record(play, tmp_path):
    """Gives what was recorded, once that has passed and needs no further update."""

    def record(text, *flags):
        done = play(text, "--update", *flags)
        assert done.stdout.startswith("updated"), done.stdout + done.stderr
        assert play(None, "--update", *flags).stdout.startswith("ok")
        return expectations(tmp_path / "t.rpc")

    return record


def test_what_varies_becomes_the_narrowest_wildcard(record, changing):
    cases = [
        (["same", "same"], "same"),
        ([1, 2], "$number"),
        ([1, None], "$any"),
        (["8f3a", "77b1"], "$string"),
        (["took 12 ms", "took 7 ms"], {"$regex": r"^took \d+ ms$"}),
        (["job 12 done", "job 34 done", "job 5f done"], {"$regex": r"^job [\w-]+ done$"}),
        (['{"a": 1, "b": 1}', '{"a": 1, "b": 2}'], {"$json": {"a": 1, "b": "$number"}}),
        (['{"at": "2026-03-01T10:00:00Z", "n": 1}'], {"$json": {"at": "$string", "n": 1}}),
        (["2026-03-01T10:00:00+01:00"], "$string"),
        (["due 2026-03-01 10:00"], {"$regex": f"^due {TIME}$"}),
        (["see tools.py:12"], {"$regex": r"^see tools\.py:\d+$"}),
        ([{"file": "a.py", "line": 3}], {"file": "a.py", "line": "$number"}),
        ([{"line": 3, "version": "1"}], {"line": 3, "version": "1"}),
        ([{"serverInfo": {"version": "1"}}], {"serverInfo": {"version": "$string"}}),
        ([["a", "b"], ["b", "a"]], {"$unordered": ["a", "b"]}),
        ([[1], [1, 2]], "$any"),
        ([{"a": 1, "b": 1}, {"a": 1}], {"a": 1}),
        ([{"$regex": "^a"}], {"$$regex": "^a"}),
    ]
    outcomes = [[{"result": value} for value in values] for values, _ in cases]
    text = "".join(send(id, "m", outcomes=each) for id, each in enumerate(outcomes))
    recorded = [pattern["result"] for _, pattern in record(text, *changing)]
    assert recorded == [expected for _, expected in cases]


def test_an_order_that_varies_is_waived(record, changing):
    text = send(1, "m", notes=[["a", "b", "c"], ["a", "c", "b"]], outcomes=[{"result": 1}])
    assert [arrow for arrow, _ in record(text, *changing)] == ["<--", "<~~", "<~~", "<--"]


@pytest.mark.parametrize(
    "params",
    [
        {"outcomes": [{"result": 1}, {"error": {"code": 1, "message": "no"}}]},
        {"outcomes": [{"error": {"code": code, "message": "no"}} for code in (1, 2)]},
        {"outcomes": [{"result": 1}], "notes": [[], ["more"]]},
    ],
)
def test_another_outcome_is_no_wildcard(play, changing, tmp_path, params):
    done = play(text := send(1, "m", **params), "--update", *changing)
    assert done.returncode == 1 and "not updated" in done.stdout
    assert (tmp_path / "t.rpc").read_text() == text


def test_approvals_are_recorded_from_the_sends_alone(record, play, tmp_path):
    write(tmp_path / "sidecall.toml", CONFIG)
    text = refund(1, "A") + refund(2, "B") + send(3, "approval/list")
    text += respond(4, "$first") + respond(5, "$second", "deny")
    text += refund(6, "C", approval="defer") + respond(7, "$later")
    text += send(8, "tools/resume", approvalId="$later")
    assert "--update records" in play(text).stderr
    recorded = [pattern for _, pattern in record(text)]
    asked = [each["params"] for each in recorded if each.get("method") == "approval/requested"]
    names = {each["arguments"]["order"]: each["approvalId"] for each in asked}
    assert names == {"A": "$first", "B": "$second", "C": "$later"}
    answers = {each["id"]: each for each in recorded if "id" in each}
    assert [answers[id]["result"]["value"] for id in (1, 8)] == ["refunded A", "refunded C"]
    assert [answers[id]["error"]["code"] for id in (2, 6)] == [1003, 1004]
    steps = re.findall(r"^(-->|<--|<~~)", (tmp_path / "t.rpc").read_text(), re.MULTILINE)
    assert " ".join(steps) == " ".join(
        3 * ["--> <--"] + 2 * ["--> <~~ <~~ <~~"] + ["--> <-- <--", "--> <~~ <~~", "--> <--"]
    )


def test_a_hosts_answer_and_a_chosen_id_are_recorded_from_the_sends_alone(record, play):
    text = "serve\nignore tools/list*\n"
    text += send(1, "tools/register", tools=[{"name": "now", "inputSchema": {}}])
    text += send(2, "tools/call", toolId="$tool")
    text += '--> {"id": "$run", "result": {"value": "noon"}}\n'
    registered, execute, answer = (pattern for _, pattern in record(text))
    assert registered["result"]["registered"] == [{"name": "now", "toolId": "$tool"}]
    assert (execute["id"], execute["params"]["toolId"]) == ("$run", "$tool")
    assert answer["result"]["value"] == "noon"
    assert "nothing has captured $id" in play(respond(1, "$id"), "--update").stdout


def test_a_recording_holds_in_another_folder_and_after_an_edit(binary, tmp_path):
    (first := tmp_path / "a (1)").mkdir()
    write(first / "tools.py", "def here():\n    return f'read {__file__}'")
    text = "serve --tools ${transcriptFolder}/tools.py\n" + send(1, "initialize")
    write(first / "t.rpc", text + send(2, "tools/list") + send(3, "tools/call", name="here"))
    argv = [binary, "test", "--python", sys.executable]
    subprocess.run([*argv, first, "--update"], check=True)
    assert '"read ${transcriptFolder}/tools.py"' in (first / "t.rpc").read_text()
    second = shutil.move(first, tmp_path / "b")
    write(second / "tools.py", "# Moved down.\n" + (second / "tools.py").read_text())
    subprocess.run([*argv, second], check=True)


def test_a_cancelled_mcp_request_needs_no_answer(play, tmp_path):
    flags = "--server", "sh -c 'cat > /dev/null'"
    cancel = '--> {"method": "%s", "params": {"requestId": 1, "id": 1}}'
    text = send(1, "tools/call") + cancel
    assert play(text % "notifications/cancelled", *flags).returncode == 0
    assert play(None, "--update", *flags).returncode == 0
    assert "unanswered: id 1" in play(text % "$/cancelRequest", *flags).stdout
    late = write(tmp_path / "late.sh", """cat >&2; echo '{"jsonrpc":"2.0","id":1,"result":1}'""")
    text = text % "notifications/cancelled" + '\nclose input\n<-- {"id": 1}'
    assert play(text, "--server", f"sh {late}").returncode == 0


def test_names_and_keys_keep_the_meaning_that_release_1_gave_them(play, changing):
    names = ["$time", "$folder", "$dir", "$regex", "$json", "$version", "$transcriptFolder"]
    query = {"$regex": "(?=a)"}

    def check(values):
        text = send(1, "m", outcomes=[{"result": [values, query, {"$json": 1}, "${HOME}"]}])
        expected = {"id": 1, "result": [names * 2, query, {"$json": 1}, "${HOME}"]}
        return play(f"{text}<-- {json.dumps(expected)}", *changing).returncode

    assert check([*range(7)] * 2) == 0
    assert check([*range(14)]) == 1


def test_a_failed_regex_shows_the_text_or_its_own_fault(play, changing):
    text = send(1, "m", outcomes=[{"result": "at 2026-03-01T10:00"}])
    text += '<-- {"id": 1, "result": {"$regex": "%s"}}'
    assert '+  "result": "at 2026-03-01T10:00"' in play(text % "^on", *changing).stdout
    assert "t.rpc:2: a $regex is not valid: unclosed group" in play(text % "(", *changing).stdout
