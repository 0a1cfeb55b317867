"""Behind sidecall a conversation is the same, but for the table in docs/differences.md."""

import copy
import re
from functools import partial
from pathlib import Path

import pytest

from bridge_drivers import HAS_07, HAS_AG2_CLASSIC
from differential import cases
from differential.comparison import rows_needed
from scripted_model import ScriptedModel
from sidecall import Executor

if HAS_07:
    from differential import teams_07 as framework

    TEAMS = framework.TEAMS
else:
    from differential import teams_02 as framework

    TEAMS = [*framework.TEAMS]
    if HAS_AG2_CLASSIC:
        from differential import teams_ag2

        TEAMS += teams_ag2.TEAMS

MANUAL = Path(__file__).parents[2] / "docs/differences.md"
ANY_CONVERSATION = {"schemas", "descriptions", "console"}
GROUPS = {name: getattr(cases, name) for name in ("SIGNATURES", "RESULTS", "FAILURES", "MISTAKES")}

pytestmark = pytest.mark.usefixtures("binary", "model")


@pytest.fixture(scope="module", params=[False, True], ids=["host", "isolated"])
def executor(request, binary):
    """Shared, because its workers take longer to import a framework than a test takes. It starts
    in its first test, so that they get the scripted model's variables."""
    executor = Executor(isolate=request.param, state=":memory:")
    yield executor
    executor.close()


async def hold(conversation, equip):
    with ScriptedModel() as model:
        record = await conversation(equip, model)
    assert not model.turns, "the conversation ended early"
    return record | {"requests": model.requests}


async def compare(conversation, executor, group=()):
    plain, rows = await hold(conversation, framework.plain), set()
    for name, way in framework.WAYS.items():
        last_call = executor.ledger(limit=1)
        behind = await hold(conversation, way(executor))
        assert executor.ledger(limit=1) != last_call, "no call went through the sidecar"
        rows |= rows_needed(copy.deepcopy(plain), behind, group, name)
    return rows


@pytest.mark.parametrize("name", GROUPS)
async def test_tools(name, executor):
    group = GROUPS[name]
    await compare(partial(framework.calls, cases=group), executor, group)


@pytest.mark.parametrize("team", TEAMS, ids=lambda team: team.__name__)
async def test_teams(team, executor):
    assert await compare(team, executor) <= ANY_CONVERSATION


def test_the_table_has_the_rows_that_the_comparison_allows():
    table = MANUAL.read_text().partition("\n## ")[2].partition("\n## ")[0]
    in_manual = set(re.findall(r"^\| \*\*(\w+)\*\*", table, re.MULTILINE))
    in_cases = {case.row for group in GROUPS.values() for case in group if case.row}
    assert in_manual == in_cases | ANY_CONVERSATION


@pytest.mark.parametrize("fault", ["result", "description", "parameter"])
async def test_a_difference_outside_the_table_is_noticed(fault):
    def stock(item: str, shelf: int = 1) -> str:
        """Counts an item."""
        return "12"

    conversation = partial(framework.calls, cases=[cases.Case(stock, {"item": "pen"})])
    plain = await hold(conversation, framework.plain)
    behind = copy.deepcopy(plain)
    function = behind["requests"][-1]["tools"][0]["function"]
    if fault == "result":
        behind["requests"][-1]["messages"][-1]["content"] = "13"
    elif fault == "description":
        function["description"] = "Counts."
    else:
        del function["parameters"]["properties"]["shelf"]
    with pytest.raises(AssertionError, match="requests/1/"):
        rows_needed(plain, behind)
