"""The model cannot tell a run that paused from one whose approvals came at once."""

import json
import os
from pathlib import Path

import pytest

from bridge_drivers import HAS_07, HAS_AG2_CLASSIC
from pausing.legs import Leg, framework
from pausing.shop import TOOLS, World, decide, effects, pay, script
from scripted_model import Call, ScriptedModel, repeat_result
from sidecall import Executor, Paused

pytestmark = [
    pytest.mark.usefixtures("binary", "model", "shop"),
    pytest.mark.filterwarnings("ignore:.*(approval|mismatch|Docker)"),
]


@pytest.fixture
def at_once(monkeypatch, tmp_path):
    """The plain framework's run of a shape: its transcript, its requests and its effects."""

    async def run(build):
        async def approve(request):
            if world.may_approve is not None:
                await world.may_approve.wait()
            return decide(request)

        with (
            monkeypatch.context() as patch,
            ScriptedModel(otherwise=script(**build.turns)) as model,
        ):
            patch.setenv("SHOP_EFFECTS", str(tmp_path / "at_once"))
            async with Executor(TOOLS, approval=approve, state=":memory:") as executor:
                world = World(model.url, executor)
                with executor.scope(user_id="ana"):
                    result = await framework.run_plainly(world, build(world))
            transcript = json.loads(json.dumps(framework.transcript(result)))
            return transcript, in_order(model.requests), sorted(effects())

    return run


def in_order(requests):
    """By agent, since the agents of a graph's branches ask at the same time."""
    return sorted(requests, key=lambda request: request["messages"][0]["content"][:5])


def answer(executor, paused):
    assert paused.approvals
    for request in paused.approvals:
        executor.respond(request.id, decide(request))


@pytest.mark.parametrize("name", framework.SHAPES)
async def test_with_a_kill_at_every_pause_and_before_every_request(name, at_once, executor):
    build = framework.SHAPES[name]
    transcript, requests, expected_effects = await at_once(build)

    with ScriptedModel(otherwise=script(**build.turns)) as model:
        outcome, pauses = Leg(name, model.url).outcome(), []
        while isinstance(paused := outcome, Paused):
            pauses.append(paused)
            spent = len(model.requests), effects()
            unanswered = Leg(name, model.url, paused).outcome()
            assert unanswered.approvals == paused.approvals
            assert (len(model.requests), effects()) == spent
            answer(executor, paused)
            outcome = Leg(name, model.url, unanswered, requests=0).outcome()
            while outcome is None:
                outcome = Leg(name, model.url, paused, requests=1).outcome()
        assert Leg(name, model.url, pauses[0], requests=0).outcome() == outcome

    assert len(pauses) == build.pauses
    assert in_order(model.requests) == requests
    assert sorted(effects()) == expected_effects
    if name.startswith("graph"):  # its branches' events are interleaved
        outcome, transcript = sorted(outcome, key=str), sorted(transcript, key=str)
    assert outcome == transcript


async def test_eight_processes_that_resume_one_pause_pay_once(at_once, executor):
    name = "several_pauses"
    build = framework.SHAPES[name]
    transcript, requests, expected_effects = await at_once(build)

    with ScriptedModel(otherwise=script(**build.turns)) as model:
        outcome = Leg(name, model.url).outcome()
        while isinstance(outcome, Paused):
            answer(executor, outcome)
            legs = [Leg(name, model.url, outcome) for _ in range(8)]
            outcome, *others = (leg.outcome() for leg in legs)
            for other in others:
                assert getattr(other, "approvals", other) == getattr(outcome, "approvals", outcome)

    assert (outcome, model.requests, sorted(effects())) == (transcript, requests, expected_effects)


@pytest.mark.parametrize("fatal", [pay("DIE"), Call("outside", {"text": "DIE"})], ids=str)
def test_a_tool_that_a_kill_cuts_off_is_not_run_again(fatal, model, executor):
    model.turns += [[pay("A7")], fatal, repeat_result, "Done."]
    outcome, deaths = Leg("several_pauses", model.url).outcome(), 0
    while isinstance(paused := outcome, Paused):
        answer(executor, paused)
        while (outcome := Leg("several_pauses", model.url, paused).outcome()) is None:
            deaths += 1
    assert (deaths, len(effects())) == (1, 2)
    assert "outcome is unknown" in model.requests[2]["messages"][-1]["content"]


@pytest.mark.parametrize("name", ["selector", "graph"] if HAS_07 else ["group_chat"])
def test_a_paused_run_of_version_1_still_resumes(name, executor):
    """A file that exists is never made again: it is what users of that version have stored."""
    family = "0.7" if HAS_07 else "ag2" if HAS_AG2_CLASSIC else "0.2"
    file = Path(__file__).parent / f"pausing/version_1/{family}-{name}.json"
    with ScriptedModel(otherwise=script(**framework.SHAPES[name].turns)) as model:
        fresh = Leg(name, model.url).outcome()
        if os.environ.get("SIDECALL_GENERATE") and not file.exists():
            file.write_text(fresh.to_json())
        spent, stored = len(model.requests), Paused.from_json(file.read_text())
        # This state has never heard of it, so its call makes a request anew.
        hold = {"conversationId": stored.id, "holder": "test"}
        executor._request("conversation/hold", hold | {"create": True})
        executor._request("conversation/release", hold)
        outcome = Leg(name, model.url, stored).outcome()
        assert outcome.approvals[0].arguments == stored.approvals[0].arguments
        assert len(model.requests) == spent
        while isinstance(outcome, Paused):
            answer(executor, outcome)
            outcome = Leg(name, model.url, outcome).outcome()
    assert "Done." in str(outcome)
