"""What runs is what was checked, for types, values, guards and providers that are drawn together.

`SIDECALL_TEST_SEED` picks other cases, and `SIDECALL_TEST_TOOLS` says how many tools each test
draws. `what_runs_kinds` works out what a case should give, and shares no code with sidecall.
"""

import contextlib
import importlib
import os
import random
import subprocess
import sys
import threading
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import what_runs_kinds as kinds
import what_runs_sources as sources
from sidecall import (
    ApprovalPending,
    Decision,
    DeferredApproval,
    Executor,
    ExternalApproval,
    InvalidArgumentsError,
    SidecallError,
    ToolDeniedError,
)
from what_runs_drawing import HOLDERS, PYTHON_PROVIDERS, SCHEMA_PROVIDERS, Drawing
from what_runs_forms import ABSENT, Hidden, agrees, dumps, exact, leaves, loads, masked, with_edit

SEED = os.environ.get("SIDECALL_TEST_SEED", "0")
TOOLS = int(os.environ.get("SIDECALL_TEST_TOOLS", "26"))
HOOKS = {"hooked": ["looks", "rewrites"], "unhooked": [None]}


class Guards:
    """The hook and the approver of every case. They note what they are shown."""

    def __init__(self, cases):
        self.cases = {case.id: case for case in cases}
        self.hook_saw, self.approver_saw = defaultdict(list), defaultdict(list)

    def before_tool(self, call):
        case = self.cases[call.context["case"]]
        self.hook_saw[case.id].append(exact(call.arguments))
        return with_edit(call.arguments, *case.rewrite) if case.rewrite else None

    def decide(self, request):
        case = self.cases[request.context["case"]]
        self.approver_saw[case.id].append(exact(request.arguments))
        return Decision.approve(with_edit(request.arguments, *case.edit) if case.edit else None)


def call(executor, case):
    context = {"case": case.id, "run_id": "one"}
    return executor.call(case.tool.name, dumps(case.sent), call_id=case.id, context=context)


@contextlib.contextmanager
def held(guards, executor_with):
    with executor_with(guards.decide) as executor:
        yield lambda case: call(executor, case)


@contextlib.contextmanager
def external(guards, executor_with):
    """The answer comes from a second sidecar, which has no tools."""

    def answer_requests():
        while not finished.wait(0.01):  # nothing tells that sidecar's host of a request
            for request in inbox.approvals():
                if guards.approver_saw[request.call_id]:
                    inbox.respond(request.id, Decision.deny("the edit was refused"))
                    continue
                with contextlib.suppress(InvalidArgumentsError, ToolDeniedError):
                    inbox.respond(request.id, guards.decide(request))

    finished = threading.Event()
    with (
        executor_with(ExternalApproval()) as executor,
        Executor() as inbox,
        ThreadPoolExecutor(1) as thread,
    ):
        answering = thread.submit(answer_requests)
        try:
            yield lambda case: call(executor, case)
        finally:
            finished.set()
        answering.result()


@contextlib.contextmanager
def deferred(guards, executor_with):
    """Another executor resumes the call. Either of the two may have taken the answer."""

    def run(case):
        try:
            return call(first, case)
        except ApprovalPending as pending:
            request = requests[pending.approval_id]
        random.Random(case.id).choice([first, later]).respond(request.id, guards.decide(request))
        return later.resume(request.id)

    requests = {}
    port = DeferredApproval(lambda request: requests.setdefault(request.id, request))
    with executor_with(port) as first, executor_with(None) as later:
        yield run


def got_by(tool, result):
    """The form of what the tool says that it got."""
    if tool.provider in PYTHON_PROVIDERS:
        return tool.parameters.read(result["got"])
    if tool.provider != "command":
        return loads(result["line"])["params"]["arguments"]
    words = dict(line.split("=", 1) for line in result.splitlines())
    is_text = {name: m.kind.annotation == "string" for name, m in tool.parameters.members.items()}
    return {name: word if is_text[name] else loads(word) for name, word in words.items()}


def expect(what, expected, actual):
    assert agrees(expected, actual), f"{what}:\n    {actual}\n  and not\n    {expected}"


def check(case, outcome, guards, entry, approval):
    """Asserts the property for one case. Returns the names of the guards that it has tested."""
    tool = case.tool
    hook_saw, approver_saw = guards.hook_saw[case.id], guards.approver_saw[case.id]

    def expect_shown(what, expected, shown):
        if tool.may_hide_defaults:
            shown = tool.parameters.with_defaults(shown)
        expect(what, expected, shown)

    if hook_saw:
        expect_shown("the hook saw", case.settled, hook_saw[0])
    for shown in approver_saw:
        expect("the approver saw", masked(case.hooked), shown)
    is_guarded = hook_saw or tool.shows_defaults or tool.is_cached
    if is_guarded:
        expect_shown("the ledger began with", masked(case.settled), entry["arguments"])
    assert kinds.SECRET_PREFIX not in dumps(entry), f"the ledger holds a secret: {entry}"

    is_denied = case.is_ruled("deny", case.settled) or case.is_ruled("deny", case.hooked)
    must_ask = not is_denied and (tool.confirms or case.is_ruled("ask", case.hooked))
    is_edited = must_ask and case.edit is not None
    final = case.edited if must_ask else case.hooked
    assert must_ask or not approver_saw, "the approver was asked without a cause"
    if isinstance(outcome, SidecallError):
        assert outcome.ran == "no", f"it failed: {outcome!r}"
        if is_denied or (approver_saw and case.is_ruled("deny", final)):
            assert not entry["attempts"], "a call that a rule denies was started"
            return {"rule denies" if is_denied else "rule denies an edit"}
        has_secret = any(isinstance(leaf, Hidden) for _, leaf in leaves(case.hooked))
        cannot_be_stored = must_ask and approval is deferred and has_secret
        may_be_refused = case.rewrite or (approver_saw and case.edit) or cannot_be_stored
        assert may_be_refused, f"nothing was edited, and yet: {outcome!r}"
        # An edit is also judged as a hook rewrites it, and as written if it is stored.
        has_more_forms = is_edited and (case.rewrite or approval is not held)
        is_by_rule = "a rule forbids it" in str(outcome)
        assert has_more_forms or not is_by_rule, "a rule denied values that it does not match"
        return {"refused"}

    got = got_by(tool, outcome)
    assert not is_denied and not case.is_ruled("deny", got), f"a rule denies what ran: {got}"
    assert approver_saw or not must_ask, f"nobody was asked about {got}"
    expect("the tool got", final, got)
    if hook_saw and not case.rewrite:
        expect_shown("the hook last saw", final, hook_saw[-1])
    if is_guarded:
        recorded = entry.get("rewrittenArguments", entry["arguments"])
        recorded = entry.get("approval", {}).get("arguments", recorded)
        expect_shown("the ledger has", masked(final), recorded)
    assert entry["outcome"] == "ok" and entry["attempts"] == (not entry["cached"]), entry
    tested = {
        "ran": True,
        "rule passes": case.rule and not case.rule.matches(got),
        "rule asks": must_ask and not tool.confirms,
        "hook looks": hook_saw and not case.rewrite,
        "hook rewrites": case.rewrite,
        "approval": must_ask and not is_edited,
        "edit": is_edited,
        "cache hit": entry["cached"],
        "cache miss": tool.is_cached and not entry["cached"],
    }
    return {name for name, applies in tested.items() if applies}


def features_of(tool):
    found = {tool.provider}
    for kind in tool.parameters.walk():
        found.add(kind.name)
        for member in kind.members.values() if isinstance(kind, kinds.Record) else ():
            marks = {
                "alias": member.names != [member.attribute],
                "default": member.default,
                "fixed": member.fixed is not ABSENT,
                "secret default": member.kind is kinds.SECRET and member.default,
                "secret at depth": member.kind is kinds.SECRET and kind is not tool.parameters,
            }
            found |= {name for name, applies in marks.items() if applies}
    return found


def described(case, failure):
    tool = case.tool
    is_python = tool.provider in PYTHON_PROVIDERS
    facts = {
        "options": sources.options_of(tool),
        "sent": dumps(case.sent),
        "hook writes": case.rewrite,
        "approver writes": case.edit,
        "rule": case.rule,
    }
    definition = sources.python_of(tool) if is_python else dumps(tool.parameters.schema)
    lines = (f"  {name}: {fact}" for name, fact in facts.items() if fact)
    return "\n".join([f"--- {case.id}", definition.strip(), *lines, f"  {failure}"])


def run_all(run, tools):
    """Each case's result or error. Tools are called side by side, and each one's cases in turn."""
    outcomes = {}

    def run_cases(tool):
        for case in tool.cases:
            try:
                outcomes[case.id] = run(case)
            except SidecallError as error:
                outcomes[case.id] = error

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(run_cases, tools))
    return outcomes


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Imports source text as a module that workers can import too."""
    folders = [os.environ["PYTHONPATH"], str(Path(__file__).parent)]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(folders))

    def load(source):
        (tmp_path / "drawn_tools.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)
        return importlib.import_module("drawn_tools")

    yield load
    sys.modules.pop("drawn_tools", None)


@pytest.mark.parametrize("hooks", HOOKS)
@pytest.mark.parametrize("approval", [held, external, deferred])
def test_the_tool_gets_what_the_last_guard_saw(approval, hooks, binary, load, tmp_path):
    drawing = Drawing(random.Random(f"{SEED} {approval.__name__} {hooks}"), HOOKS[hooks])
    tools = [drawing.tool() for _ in range(TOOLS)]
    cases = [case for tool in tools for case in tool.cases]
    guards = Guards(cases)
    module, config = load(sources.host_module(tools)), sources.write_config(tmp_path, tools)

    def executor_with(port):
        given = [guards] if hooks == "hooked" else []
        return Executor(module.TOOLS, config=config, approval=port, hooks=given, workers=1)

    with approval(guards, executor_with) as run:
        outcomes = run_all(run, tools)
    exported = subprocess.check_output([binary, "ledger", "export"]).splitlines()
    entries = {entry["callId"]: entry for entry in map(loads, exported)}

    failures, tested = [], Counter()
    for case in cases:
        try:
            guards_tested = check(case, outcomes[case.id], guards, entries[case.id], approval)
        except AssertionError as failure:
            failures.append(described(case, str(failure).split("\nassert ")[0]))
            continue
        tested.update(guards_tested)
        if "refused" in guards_tested:
            print("Refused:", described(case, repr(outcomes[case.id])))
        if "ran" in guards_tested:
            tested.update(features_of(case.tool))
    print("Tested:", dict(tested))
    if failures:
        heading = f"With the seed {SEED}, {len(failures)} of {len(cases)} cases fail."
        pytest.fail("\n\n".join([heading, *failures]), pytrace=False)

    assert tested["ran"] > 0.7 * len(cases) and tested["refused"] < 0.15 * len(cases)
    wanted = {
        *PYTHON_PROVIDERS,
        *SCHEMA_PROVIDERS,
        *HOLDERS,
        *(leaf.name for leaf in kinds.LEAVES + kinds.SCHEMA_LEAVES),
        *("alias", "default", "fixed", "secret default", "secret at depth"),
        *("approval", "edit", "cache hit", "cache miss"),
        *("rule passes", "rule asks", "rule denies"),
        *(("hook looks", "hook rewrites") if hooks == "hooked" else ()),
    }
    untested = sorted(wanted - tested.keys())
    assert not untested, f"no case that ran has tested {untested}"
