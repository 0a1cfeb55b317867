"""`sidecall run`, as typed, on whichever AutoGen this environment has."""

import json
import os
import pty
import signal
import subprocess
import sys
import threading

import pytest

from bridge_drivers import HAS_07, HAS_AG2_CLASSIC
from docs_examples import ROOT
from scripted_model import Call, Refusal, repeat_result

AGENTS = """\
topic: Lisbon
roles:
  forecaster:
    role: Weather Forecaster
    tools: [get_weather, refund, hang, log_in]
    tasks:
      outlook:
        description: Give the outlook for {topic}
"""
MORE_TOOLS = """
from sidecall import tool

get_weather, hang, refund = tool(get_weather), tool(hang), tool(refund, confirm=True)

@tool(secret=["password"])
def log_in(password: str) -> str:
    return "in"
"""
REFUND = Call("refund", {"order": "A1", "amount": 5})
# What follows the conversation does not depend on the AutoGen, and each start takes seconds.
once = pytest.mark.skipif(not HAS_07, reason="tested with AutoGen 0.7")
once_for_each_runner = pytest.mark.skipif(HAS_AG2_CLASSIC, reason="AutoGen 0.2 has the same runner")


@pytest.fixture
def start(binary, tmp_path, model):
    (tmp_path / "agents.yaml").write_text(AGENTS)
    shared = (ROOT / "tests" / "bridges" / "bridge_tools.py").read_text()
    (tmp_path / "tools.py").write_text(shared + MORE_TOOLS)

    started = []

    def start(*flags, python=sys.executable, stdin=subprocess.DEVNULL):
        process = subprocess.Popen(
            [binary, "run", "agents.yaml", "--tools", "tools.py", "--python", python, *flags],
            cwd=tmp_path,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        process.kill()


def finish(process):
    out, err = process.communicate()
    return process.returncode, out, err


def test_a_run_shows_its_progress_and_prints_the_answer(start, model):
    model.turns += [
        Call("log_in", {"password": "hunter2"}),
        REFUND,
        Call("get_weather", {"city": "\x1b[2JFaro\n"}),
        Call("get_weather", {"city": "Faro"}),
        repeat_result,
    ]
    status, out, err = finish(start("--topic", "Faro"))
    assert (status, out) == (0, "Sunny in Faro\n"), err
    assert model.requests[0]["tools"][0]["function"]["parameters"]["required"] == ["city"]
    assert err.splitlines()[0] == "[1/1] forecaster: Give the outlook for Faro"
    for words in 'get_weather {"city": "Faro"}', "Sunny in Faro", "denied":
        assert words in err
    assert "\x1b" not in err and "hunter2" not in err


@once
def test_json_and_an_approval_on_the_terminal(start, model):
    model.turns += [REFUND, repeat_result]
    keyboard, terminal = pty.openpty()
    process = start("--json", stdin=terminal)
    shown = b""
    while b"[y]es" not in shown:
        shown += os.read(process.stderr.fileno(), 4096) or pytest.fail(shown.decode())
    os.write(keyboard, b"y\n")
    status, out, err = finish(process)
    os.close(keyboard), os.close(terminal)
    assert status == 0 and "approved" in err
    result = json.loads(out)
    assert json.loads(result["output"]) == {"order": "A1", "refunded": 5}
    assert result["tasks"][0]["name"] == "outlook"


@once_for_each_runner
def test_ctrl_c_stops_the_tools_and_exits(start, model, beacon):
    model.turns.append(Call("hang", {"beacon": beacon.path}))
    process = start()
    beacon.wait()
    os.killpg(process.pid, signal.SIGINT)
    status, _, err = finish(process)
    assert status == 130 and "Traceback" not in err
    assert not beacon.is_running()


@once_for_each_runner
def test_ctrl_c_does_not_wait_for_the_model(start, model):
    asked, over = threading.Event(), threading.Event()
    model.turns.append(lambda request: (asked.set(), over.wait(), "Too late.")[-1])
    process = start()
    asked.wait()
    os.killpg(process.pid, signal.SIGINT)
    status, _, err = finish(process)
    over.set()
    assert status == 130 and "Traceback" not in err


@once
def test_a_missing_key_or_autogen_is_one_line(start, python_of, monkeypatch):
    status, out, err = finish(start(python=python_of("successors")))
    assert (status, out) == (2, "")
    assert err == "error: AutoGen is not installed: pip install 'sidecall[autogen]'\n"

    monkeypatch.delenv("OPENAI_API_KEY")
    status, out, _ = finish(start("--json"))
    assert status == 2
    assert json.loads(out)["error"]["message"].startswith("OPENAI_API_KEY is not set")


@once
def test_a_model_that_refuses_is_one_line(start, model):
    model.turns.append(Refusal(404, "No such model"))
    status, out, err = finish(start())
    assert (status, out) == (1, "")
    assert err.splitlines()[1:] == [
        f"error: HTTP 404 from the model gpt-4o-mini at {model.url}: No such model"
    ]


@once
def test_the_tool_timeout_and_the_models_name_reach_the_run(start, model, monkeypatch):
    monkeypatch.setenv("MODEL_NAME", "mistral")
    model.turns += [Call("hang"), "Sunny."]
    status, _, err = finish(start("--tool-timeout", "0.2"))
    assert (status, model.requests[0]["model"]) == (0, "mistral"), err
    assert "exceeded 0.2s" in err


@once
@pytest.mark.skipif(sys.platform != "linux", reason="a sandbox needs Linux")
def test_allow_code_lasts_over_a_pause(start, binary, model, tmp_path):
    (tmp_path / "agents.yaml").write_text(
        AGENTS.replace("    tasks:", "    allow_code_execution: yes\n    tasks:")
    )
    (tmp_path / "sidecall.toml").write_text("[tool.execute_code]\nconfirm = true")
    model.turns += [Call("execute_code", {"language": "sh", "code": "echo 42"}), repeat_result]
    paused = json.loads(start("--allow-code", "--approval", "defer", "--json").communicate()[0])
    [request] = paused["paused"]["approvals"]
    assert f"In a sandbox: writes {tmp_path}/coding; no network" in request["text"]
    subprocess.run([binary, "approvals", "approve", request["approvalId"]], check=True)
    argv = [binary, "run", "--resume", paused["paused"]["id"], "--python", sys.executable]
    assert json.loads(subprocess.check_output(argv)) == {"exitCode": 0, "output": "42\n"}
