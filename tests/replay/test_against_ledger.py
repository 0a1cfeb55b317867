"""`sidecall check --against-ledger`, on one ledger that has a call of each kind."""

import contextlib
import json
import sys

import pytest

import store_kit
from sidecall import Executor, SidecallError

TOOLS = """
from decimal import Decimal
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator
from sidecall import service, tool

def ran():
    with open(Path(__file__).with_name("ran.txt"), "a") as file:
        file.write("x")

class Bank:
    def __init__(self):
        ran()

    def wire(self, euros: Annotated[Decimal, AfterValidator(lambda it: it * 100)]) -> None:
        ran()

bank = service(Bank)

@tool(secret=["token"])
def pay(amount: int, token: str = "", memo: str = "none") -> None:
    ran()

@tool(tags=["web"])
def fetch() -> None:
    ran()
"""
THEN = """
limits.stored_value_bytes = 400

[[rule]]
tool = "pay"
when = "args.amount == 13"
action = "deny"

[[budget]]
tool = "pay"
when = "args.amount == 99"
max = 0.5
"""
CALLS = [
    ("small", "pay", {"amount": 1, "token": "hunter2222"}, "a"),
    ("large", "pay", {"amount": 500, "memo": "x" * 1000}, "a"),
    ("unlucky", "pay", {"amount": 13}, "a"),
    ("short", "pay", {"amount": 99}, "a"),
    ("wire", "wire", {"euros": "5"}, "a"),
    ("invalid", "pay", {}, "a"),
    ("fetch", "fetch", {}, "b"),
    ("after", "pay", {"amount": 2}, "b"),
    ("fetch", "fetch", {}, "a"),
]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    (folder / "tools.py").write_text(TOOLS)
    (folder / "then.toml").write_text(THEN)
    (folder / "guarded.toml").write_text('[[rule]]\nwhen = "args.euros < 0"\naction = "deny"')
    for config, calls in [("then", CALLS), ("guarded", [("settled", "wire", {"euros": 5}, "c")])]:
        options = {"modules": [folder / "tools.py"], "config": folder / f"{config}.toml"}
        with Executor(**options, state=folder / "state") as executor:
            for call_id, name, arguments, run_id in calls:
                with contextlib.suppress(SidecallError):
                    executor.call(name, arguments, call_id=call_id, context={"run_id": run_id})
    (folder / "ran.txt").unlink()
    return folder


@pytest.fixture
def check(shop, tmp_path):
    def check(tool, when, *flags, status, more=""):
        config = tmp_path / "today.toml"
        config.write_text(
            f'{THEN}\n[[rule]]\ntool = "{tool}"\nwhen = "{when}"\naction = "ask"\n{more}'
        )
        words = "check", "--against-ledger", "--config", config, "--state", shop / "state"
        printed = store_kit.run(*words, "--python", sys.executable, *flags, status=status).stdout
        assert not (shop / "ran.txt").exists()
        return printed

    return check


def summary(printed):
    found = json.loads(printed)
    assert found["totals"]["wouldChange"] == len(found["changes"])
    changed = [(it["callId"], it["today"]["action"]) for it in found["changes"]]
    return changed, found["totals"]["notJudged"]


def asked(*call_ids):
    return [(each, "ask") for each in call_ids]


@pytest.mark.parametrize(
    ("when", "changed", "not_judged"),
    [
        ("args.amount > 1000", [], {}),
        ("args.amount > 100", asked("large"), {}),
        ("args.amount < 2 && args.token != ''", [], {"masked": 1}),
        ("args.amount > 2 && args.memo == 'none'", asked("short"), {"cut": 1}),
        ("args.amount > 100 || args.memo == ''", asked("large"), {}),
        ("'fetch' in run.tools", asked("after"), {}),
        ("args.amount == 2 && args.nothing", [], {"toolNotLoaded": 1}),
        ("annotations.readOnlyHint", [], {"toolNotLoaded": 5}),
    ],
)
def test_changes_are_listed_and_gaps_counted(check, when, changed, not_judged):
    printed = check("pay", when, "--json", status=int(bool(changed)))
    assert summary(printed) == (changed, not_judged | {"neverRuled": 1})


def test_loaded_tools_convert_once_and_lend_their_tags(check, shop):
    more = """[[rule]]\ntool = "pay"\nwhen = "'web' in run.tags && args.no"\naction = "allow"\n"""
    flags = "--tools", shop / "tools.py", "--json"
    printed = check("wire", "args.euros == 500", *flags, status=1, more=more)
    assert summary(printed)[0] == [("wire", "ask"), ("after", "deny"), ("settled", "ask")]


def test_a_filter_does_not_hide_what_a_run_had_done(check):
    printed = check("pay", "'fetch' in run.tools", "--call-id", "after", status=1)
    assert "was allow, by default_action\n  now ask, by #2 pay" in printed
    assert "1 recorded call: 1 would change, and 0 could not be judged." in printed
    assert "not loaded, so the rules saw their arguments as they were recorded: pay." in printed


def test_strict_fails_on_a_call_that_cannot_be_judged(check):
    check("pay", "false", "--strict", status=0)
    assert "1: the verdict hangs on a value that the ledger has cut" in check(
        "pay", "args.memo == ''", "--strict", status=1
    )


def test_a_dropped_rule_is_a_change(shop, tmp_path):
    (tmp_path / "empty.toml").touch()
    words = (
        "check",
        tmp_path / "empty.toml",
        "--against-ledger",
        "--state",
        shop / "state",
        "--json",
    )
    assert summary(store_kit.run(*words, status=1).stdout)[0] == [("unlucky", "allow")]


@pytest.mark.parametrize(
    ("words", "told"),
    [
        (["then.toml", "--against-ledger"], "Nothing has been recorded"),
        (["--against-ledger", "--tools", "tools.py"], "There are no rules"),
        (["then.toml", "guarded.toml", "--against-ledger"], "one configuration"),
        (["then.toml", "--against-ledger", "--state", "state", "--tools", "no.py"], "no.py"),
        (["then.toml", "--since", "1d"], "--against-ledger"),
    ],
)
def test_a_check_that_would_pass_in_vain_is_refused(shop, monkeypatch, words, told):
    monkeypatch.chdir(shop)
    assert told in store_kit.run("check", "--python", sys.executable, *words, status=2).stderr
