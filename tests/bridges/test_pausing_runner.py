"""`AgentsRunner` and `sidecall run` pause, on whichever AutoGen this environment has."""

import json
import shlex
import subprocess
import sys

import pytest

from bridge_drivers import HAS_07, HAS_AG2_CLASSIC
from pausing.shop import TOOLS, decide, effects, pay
from scripted_model import Call, repeat_result
from sidecall import AgentsRunner, CannotResumeError, Executor, Paused
from sidecall._runner.team import MAX_ROUNDS
from wire import write

AGENTS = """
    roles:
      clerk:
        tools: [look_up, refund]
        tasks:
          check: {description: "Check {topic}"}
          settle: {description: Settle it}
          report: {description: Report}
"""
TOOLS_FILE = """
    from sidecall import tool

    @tool
    def look_up(order: str) -> str:
        return "paid"

    @tool(confirm=True)
    def refund(order: str, amount: float) -> str:
        return f"refunded {amount}"
"""
LOOK = Call("look_up", {"order": "A7"}, "look")

pytestmark = pytest.mark.usefixtures("binary", "shop")


def test_a_runner_pauses_and_the_model_cannot_tell(model, tmp_path, executor):
    file = write(tmp_path / "agents.yaml", AGENTS)
    last_task = [*[LOOK] * (MAX_ROUNDS - 1), Call("refund", pay("EDIT").arguments, "two"), "Done."]
    turns = [LOOK, "Checked.", Call("refund", pay("DENY").arguments, "one"), "No.", *last_task]
    model.turns += turns * 2
    at_once = AgentsRunner(file, TOOLS, topic="A7", approval=decide).run()
    requests, expected_effects = model.requests[:], effects()

    outcome, pauses = AgentsRunner(file, TOOLS, topic="A7").run_or_pause(), 0
    while isinstance(outcome, Paused):
        assert AgentsRunner(file, TOOLS).resume(outcome.id).approvals == outcome.approvals
        [request] = outcome.approvals
        assert request.context["runId"] == outcome.id
        executor.respond(request.id, decide(request))
        outcome, pauses = AgentsRunner(file, TOOLS).resume(outcome), pauses + 1
    assert (outcome, pauses) == (at_once, 2)
    assert (model.requests, effects()) == (requests * 2, expected_effects * 2)


def test_a_file_that_has_changed_runs_nothing(model, tmp_path):
    file = write(tmp_path / "agents.yaml", AGENTS)
    model.turns += [pay("A7")]
    with Executor(TOOLS) as executor:
        runner = AgentsRunner(file, topic="A7", executor=executor)
        paused = runner.run_or_pause()
        executor.respond(paused.approvals[0].id, True)
        write(tmp_path / "agents.yaml", AGENTS.replace("Settle it", "Settle it kindly"))
        with pytest.raises(CannotResumeError, match="task 'settle' has changed"):
            runner.resume(paused)
        assert effects() == []
        assert runner.resume(paused, strict=False).output == "Done."


@pytest.mark.skipif(HAS_AG2_CLASSIC, reason="AutoGen 0.2 has the same runner")
def test_the_command_prints_how_to_go_on_from_anywhere(binary, model, tmp_path, monkeypatch):
    def run(*words, folder=tmp_path.parent):
        return subprocess.run([binary, *words], cwd=folder, capture_output=True, text=True)

    monkeypatch.delenv("SIDECALL_STATE")
    write(tmp_path / "agents.yaml", AGENTS)
    write(tmp_path / "tools.py", TOOLS_FILE)
    model.turns += [LOOK, "Checked.", pay("A7"), repeat_result, repeat_result]
    flags = "--tools tools.py --topic A7 --approval defer --state 'my state' --python"
    first = run("run", *shlex.split(flags), sys.executable, folder=tmp_path)
    assert first.returncode == 3 and "Paused." in first.stderr, first.stderr
    approve, go_on = (shlex.split(line)[1:] for line in first.stdout.splitlines())

    if HAS_07:
        unanswered = run(*go_on, "--json")
        [request] = json.loads(unanswered.stdout)["paused"]["approvals"]
        assert (unanswered.returncode, request["approvalId"]) == (3, approve[2])
        unknown = run(*go_on[:2], "no-such-id", *go_on[3:])
        assert unknown.returncode == 2 and "not known in the state" in unknown.stderr
    assert run(*approve).returncode == 0
    last = run(*go_on)
    assert last.returncode == 0 and "refunded 50.0" in last.stdout, last.stderr
    assert "[1/3]" not in last.stderr and "[3/3]" in last.stderr and len(model.requests) == 5
