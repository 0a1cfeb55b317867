"""`sidecall test`, as somebody who writes transcripts meets it."""

import json
import os
import subprocess
import textwrap
from xml.etree import ElementTree

import pytest

from wire import growing_timeouts, is_running, wait_until

LIST = '--> {"id": 1, "method": "tools/list"}\n'
ANSWER = '{"jsonrpc":"2.0","id":1,"result":{}}'
CONFIG = """
[[command]]
name = "echo"
argv = ["printf", "%s", "{text}"]

[[rule]]
tool = "echo"
when = "args.text == 'ask'"
action = "ask"
"""


def call(id, text):
    params = {"name": "echo", "arguments": {"text": text}}
    return f"--> {json.dumps({'id': id, 'method': 'tools/call', 'params': params})}\n"


@pytest.fixture
def tools(tmp_path):
    (tmp_path / "sidecall.toml").write_text(CONFIG)


@pytest.fixture
def server(tmp_path):
    """The flags that test a shell script in place of the sidecar."""

    def flags(script):
        (tmp_path / "server.sh").write_text(script)
        return "--server", "sh server.sh"

    return flags


def test_a_failure_shows_the_line_and_a_diff_of_the_cause_alone(play, tools):
    expect = '<-- {"id": 1, "result": {"value": "ho", "callId": "$string"}}'
    done = play(f"# Say hi.\n{call(1, 'hi')}{expect}")
    assert done.returncode == 1
    assert done.stdout.split("\n", 2)[2] == textwrap.dedent(f"""\
          t.rpc:3: the message differs
            {expect}

            --- expected
            +++ received
            @@ -1,7 +1,7 @@
             {{
               "id": 1,
               "result": {{
            -    "value": "ho",
            +    "value": "hi",
                 "callId": "$string"
               }}
             }}

        0 passed, 1 failed
    """)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (f"read x; echo '{ANSWER}'; echo '{ANSWER}'", "answered a second time"),
        (f"read x; echo '{ANSWER.replace('1', '2')}'", "an id that no request had"),
        ("read x; echo hello", "not JSON"),
        (r"read x; printf '\377\n'", "not UTF-8"),
        (rf"read x; printf 'Content-Length: 36\r\n\r\n{ANSWER}'", "framing 'lines'"),
        ("""read x; echo '{"jsonrpc":"2.0","id":1}'""", "exactly one of"),
        ("read x; exit 3", "exited with 3 before it sent this"),
        (f"read x; echo '{ANSWER}'; exit 3", "exited with 3, not 0"),
        (f"""read x; echo '{ANSWER}'; echo '{{"jsonrpc":"2.0","method":"m"}}'""", "unexpected"),
    ],
)
def test_what_no_transcript_has_to_spell_out(play, server, script, message):
    done = play(LIST + '<-- {"id": 1}', *server(script), "--json")
    assert done.returncode == 1
    assert message in json.loads(done.stdout)["cases"][0]["failure"]["message"]


def test_a_request_that_is_never_answered_fails(play, server):
    assert "unanswered: id 1" in play(LIST, *server("cat > /dev/null")).stdout


def test_order_counts_unless_it_is_waived(play, server):
    flags = server("""printf '{"jsonrpc":"2.0","method":"m","params":[%s]}\n' 1 2""")
    steps = '{0} {{"method": "m", "params": [2]}}\n{0} {{"method": "m"}}'
    assert play(steps.format("<--"), *flags).returncode == 1
    assert play(steps.format("<~~"), *flags).returncode == 0
    assert play('<~~ {"method": "m"}\n<~~ {"params": [1]}', *flags).returncode == 0


STUBBORN = "trap '' TERM; sleep 600 & echo $$ $! > tmp; mv tmp pids; echo stuck >&2; wait"


def assert_all_end(path):
    pids = path.read_text().split()
    assert len(pids) == 2
    wait_until(lambda: not any(map(is_running, pids)))


def test_a_hung_server_fails_and_is_cleaned_up(play, server, tmp_path):
    for seconds in growing_timeouts():
        done = play(f'timeout {seconds}\n{LIST}<-- {{"id": 1}}', *server(STUBBORN))
        if "stuck" in done.stdout:
            break
    assert f"t.rpc:3: this message did not come within {seconds} s" in done.stdout
    assert_all_end(tmp_path / "pids")


def test_a_server_that_reads_nothing_or_never_stops_talking_times_out(play, server):
    done = play(f"timeout 0.2\nframe {'x' * 2_000_000}", *server("exec sleep 600"))
    assert "did not read its input" in done.stdout and len(done.stdout) < 2000
    flags = server("""exec yes '{"jsonrpc":"2.0","method":"m"}'""")
    assert "did not come" in play('timeout 0.2\nignore m\n<-- {"id": 1}', *flags).stdout


def test_an_interrupt_leaves_no_process_and_no_state(binary, server, tmp_path):
    (tmp_path / "t.rpc").write_text("exit 0")
    (temporary := tmp_path / "temporary").mkdir()
    argv, env = [binary, "test", "t.rpc", *server(STUBBORN)], {**os.environ, "TMPDIR": temporary}
    with subprocess.Popen(argv, cwd=tmp_path, env=env) as runner:
        wait_until((tmp_path / "pids").exists)
        assert list(temporary.iterdir())
        runner.terminate()
    assert runner.returncode == 1
    assert_all_end(tmp_path / "pids")
    assert not list(temporary.iterdir())


def test_state_is_thrown_away(play, tools, state):
    text = f"""{call(1, "hi")}<-- {{"id": 1}}
--> {{"id": 2, "method": "ledger/query"}}\n<-- {{"id": 2, "result": {{"entries": [{{}}]}}}}"""
    assert "2 passed" in play(text, "--framing", "both").stdout
    assert not list(state.iterdir())


def test_a_file_sets_flags_environment_and_folder(binary, server, tmp_path):
    (folder := tmp_path / "deep/er").mkdir(parents=True)
    text = "serve --x 'a b'\nenv WORD=hi\nexit 4\nstderr er|--x|a b|hi|"
    (folder / "t.rpc").write_text(text)
    (folder / ".hidden.rpc").write_text("nonsense")
    flags = server("""printf '%s|' "$PWD" "$@" "$WORD" >&2; exit 4""")
    argv = [binary, "test", "deep", "--tools", "unused.py", *flags]
    assert b"1 passed" in subprocess.check_output(argv, cwd=tmp_path)
    (folder / "t.rpc").write_text(text + "more")
    assert subprocess.run(argv, cwd=tmp_path).returncode == 1


def test_junit_and_the_terminal_get_a_servers_text_as_text(play, server, tmp_path):
    flags = server(r"read x; printf '<a>&\033[2J\000\357\277\277' >&2; exit 1")
    done = play(LIST + '<-- {"id": 1}', *flags, "--junit", "out/report.xml")
    assert "\x1b" not in done.stdout
    suite = ElementTree.parse(tmp_path / "out/report.xml").getroot()[0]
    assert (suite.get("tests"), suite.get("failures"), suite[0].get("line")) == ("1", "1", "2")
    assert '<-- {"id": 1}' in suite[0].find("failure").text
    assert suite[0].find("system-err").text.startswith("<a>&")


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        (LIST + "singal SIGTERM", [], "t.rpc:2:1"),
        ('--> {"id": 1,\n  "method" 2}', [], "t.rpc:2:12"),
        (None, [], "t.rpc"),
        (LIST, ["--server", "./missing"], "Could not start"),
        (LIST, ["--server", "'"], "balanced quotes"),
        (LIST, ["empty"], "holds no transcript"),
    ],
)
def test_wrong_usage_exits_with_2(play, tmp_path, text, flags, message):
    (tmp_path / "empty").mkdir()
    done = play(text, *flags)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert "error" in json.loads(play(text, *flags, "--json").stdout)


def test_update_records_each_answer_under_its_request(play, tools, tmp_path):
    text = f"# One.\n{call(1, '$$x')}\n# Two.\n{call(2, 'b')}"
    assert "updated" in play(text, "--update").stdout
    recorded = (tmp_path / "t.rpc").read_text()
    first, second = recorded.split("\n\n# Two.\n")
    assert first.startswith(f"# One.\n{call(1, '$$x')}<-- {{")
    assert '"value": "$$x"' in first and '"invocationId": "$string"' in first
    assert '"value": "b"' in second
    assert play(None, "--update").stdout.startswith("ok")
    assert (tmp_path / "t.rpc").read_text() == recorded


def test_update_changes_only_what_differs(play, tools, tmp_path):
    text = f"""timeout 60
{call(1, "ask")}# Who asks?
<-- {{"method": "approval/requested", "params": {{"approvalId": "$id", "tool": "OLD"}}}}
--> {{"id": 2,   "method": "approval/respond",
  "params": {{"approvalId": "$id", "decision": "approve"}}}}
<~~ {{"id": 1, "result": {{"value": "STALE", "callId": "$any"}}}}
<~~ {{"id":2}}
<~~ {{"method": "approval/resolved"}}
"""
    for line_break in ("\n", "\r\n"):
        (tmp_path / "t.rpc").write_bytes(text.replace("\n", line_break).encode())
        assert play(None, "--update").returncode == 0
        expected = text.replace("OLD", "echo").replace("STALE", "ask").replace("\n", line_break)
        assert (tmp_path / "t.rpc").read_bytes().decode() == expected


def test_update_writes_nothing_that_would_fail(play, tools, tmp_path):
    text = f'# Kept.\n{LIST}close input\n<-- {{"method": "never"}}'
    done = play(text, "--update")
    assert done.returncode == 1 and "before it sent this" in done.stdout
    assert (tmp_path / "t.rpc").read_text() == text
