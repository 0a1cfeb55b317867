"""What tells one tool from another: its code, its plain values, its objects and its identity."""

import dataclasses
import enum
import functools
import gc
import json
import logging
import os
import re
import shutil
import subprocess
import sys
import threading
import uuid
import weakref
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import pytest
from autogen_core.tools import FunctionTool
from pydantic import BaseModel, Field, HttpUrl, Secret, SecretBytes, SecretStr

from client_support import run_script
from sidecall import (
    ApprovalPending,
    DeferredApproval,
    ToolDefinitionError,
    ToolSpec,
    UnknownApprovalError,
    service,
    tool,
)

RELEASE_1 = Path(__file__).with_name("release_1")


def declared(item):
    spec = item if isinstance(item, ToolSpec) else ToolSpec(item, name="t")
    return spec._declaration()


def digest(item):
    return declared(item)["digest"]


def instance(item):
    return declared(item).get("instance")


UNTIDY = '''
class Shop:
    def pay(self,a,b = 0XFF, *, c=u'x'):
        \'\'\'Pay.   \'\'\'
        def inner( ): "Inner."; return 1E3
        text = """
at the margin"""
        first_of_two_long_names_for_a_variable = second_of_two_long_names_for_a_variable_too = 1
        del first_of_two_long_names_for_a_variable, second_of_two_long_names_for_a_variable_too
        return (f'{a!r:>{b}}' 'é' f"{c}", {**{}, 'k':[a,b,]}, inner(), text)
TOOLS = [Shop().pay, lambda a:a+1, lambda a:a-1]
'''


def test_comments_layout_and_docstrings_are_no_part_of_the_code(module):
    argv = [sys.executable, "-m", "ruff", "format", "--isolated", "--line-length=30", "-"]
    tidy = subprocess.run(argv, input=UNTIDY, capture_output=True, text=True, check=True).stdout
    assert "del (" in tidy
    tidy = tidy.replace("Pay.", "Pay\n\n        a bill.").replace('"Inner."', "# Inner.")
    changed = UNTIDY.replace("1E3", "1000").replace("a+1", "a+2").replace("a-1", "1-a")
    before, after, other = (
        [digest(each) for each in module(name, text).TOOLS]
        for name, text in [("untidy", UNTIDY), ("tidy", tidy), ("changed", changed)]
    )
    assert before[0] == after[0]
    assert before == after or sys.version_info < (3, 11)
    assert len({*before, *other}) == 6


def test_a_digest_is_the_same_on_every_python_and_in_every_release(module):
    """A new value here voids the requests that users have stored."""
    assert digest(module("untidy", UNTIDY).TOOLS[0]).startswith("b766df6e9fb81b92")


WRAPPED = '''
from pydantic import BaseModel
class Order(BaseModel):
    """An order|of pens."""
def pay(order: Order):
    """Pay|a bill.

    Args:
        order: What is|    paid, which is one of:
            - new
            - old
    """
'''


def test_wrapping_a_docstring_anew_leaves_the_schema_alone(module):
    wide = ToolSpec(module("wide", re.sub(r"\| *", " ", WRAPPED)).pay)
    text = WRAPPED.replace("|    ", "\n" + " " * 12).replace("|", " \n    ")
    assert ToolSpec(module("narrow", text).pay).schema == wide.schema
    assert wide.schema["properties"]["order"]["description"].endswith("one of:\n- new\n- old")


def test_code_without_a_source_has_a_digest_too():
    def made(body):
        exec(f"def f(a):\n{body}", names := {})
        return digest(names["f"])

    plain = made(" if a: return 1\n return 2")
    assert plain == made(" 'Doc.'\n # Why.\n if (a):\n  return 1\n return 2")
    assert plain != made(" if a: return 2\n return 1")


class Stage(enum.Enum):
    TEST = 1
    PROD = 2


class Pair(NamedTuple):
    left: object


@dataclasses.dataclass(frozen=True)
class Account:
    name: object

    def __call__(self, amount: int):
        return self.name

    def pay(self, amount: int):
        return self.name


class Settings(BaseModel, frozen=True):
    name: str


def plain_values():
    return [
        *(None, True, 1, 1.0, 0.0, -0.0, 1j, "1", b"1", "\ud800", 10**5000, Fraction(1)),
        *(Decimal(1), Decimal("1.0"), uuid.UUID(int=1), Path("1"), re.compile("1")),
        *(date(2026, 1, 1), datetime(2026, 1, 1), datetime(2026, 1, 1, tzinfo=timezone.utc)),
        *(timedelta(1), Stage.TEST, Stage.PROD, re.I | re.M, HttpUrl("https://example.com")),
        *(SecretStr("1"), SecretStr("2"), SecretBytes(b"1"), Secret[int](1)),
        *((1,), ((1,),), ("a", "b"), ("ab",), frozenset("abcdef"), frozenset([1]), Pair(1)),
        *(Account("a"), Account("b"), Account(Account("a")), Settings(name="a")),
        *(json, os, Stage, Account, int, json.dumps, json.loads, len, transfer, str.lower),
        *(functools.partial(transfer, account="a"), logging.getLogger("shop")),
    ]


def transfer(amount: int, account):
    return account


class Desk:
    def __init__(self, account):
        self.account = account

    def pay(self, amount: int):
        return self.account


def closure(value):
    def pay(amount: int):
        return value

    return pay


def decorated(function, label=None):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs) or label

    return wrapper


class Proxy:
    """As those of `wrapt` do, it gives its function only to an ordinary attribute access."""

    def __init__(self, function):
        self._function = function

    def __getattr__(self, name):
        return self._function if name == "__wrapped__" else getattr(self._function, name)

    def __call__(self, *args, **kwargs):
        return self._function(*args, **kwargs)


def calling(function):
    return lambda amount: function(amount)


def with_default(value):
    return ToolSpec(lambda amount, account=value: account, name="t", schema={"type": "object"})


def local_service(value):
    class Local:
        def __init__(self):
            self.account = value

        def pay(self):
            return self.account

    return next(iter(service(Local)))


BINDINGS = {
    "closure": closure,
    "keyword": lambda value: functools.partial(transfer, account=value),
    "positional": lambda value: functools.partial(Desk.pay, value),
    "default": with_default,
    "frozen callable": Account,
    "frozen object's method": lambda value: tool(Account(value).pay, timeout=1),
    "under a decorator": lambda value: decorated(closure(value)),
    "a decorator's own": lambda value: decorated(closure(0), value),
    "under a cache": lambda value: functools.cache(closure(value)),
    "closed-over function": lambda value: calling(closure(value)),
    "FunctionTool": lambda value: FunctionTool(functools.partial(closure(value)), "Pay."),
    "service": lambda value: next(iter(service(functools.partial(Desk, value)))),
    "local service": local_service,
}


@pytest.mark.parametrize("bind", BINDINGS.values(), ids=BINDINGS)
def test_plain_values_are_in_the_digest_and_other_objects_give_an_instance(bind):
    assert digest(bind("TEST")) == digest(bind("TEST")) != digest(bind("PROD"))
    assert instance(bind("TEST")) is None
    first, second = threading.Event(), threading.Event()
    assert digest(bind(first)) == digest(bind(second))
    assert None is not instance(bind(first)) == instance(bind(first)) != instance(bind(second))


def test_plain_values_are_told_apart_alike_in_every_process(tmp_path, monkeypatch):
    digests = [digest(closure(value)) for value in plain_values()]
    assert len(set(digests)) == len(digests)
    assert [value for value in plain_values() if instance(closure(value))] == []
    monkeypatch.setenv("PYTHONHASHSEED", "7")
    code = """
        import sys
        sys.path[:0] = sys.argv[1:]
        from test_definitions import *
        print(*(digest(closure(value)) for value in plain_values()))
    """
    assert run_script(tmp_path, code, *Path(__file__).parents[:2]).split() == digests


def test_a_proxy_does_not_hide_its_function():
    assert digest(Proxy(closure("TEST"))) != digest(Proxy(closure("PROD")))


def test_a_value_keeps_its_plain_parts_beside_its_state():
    rows = []
    test, prod = closure(Account(("TEST", rows))), closure(Account(("PROD", rows)))
    assert digest(test) != digest(prod)
    assert None is not instance(test) == instance(prod)
    assert instance(closure((rows, prod := []))) != instance(closure((prod, rows)))


def test_a_default_that_the_schema_holds_is_no_state():
    def order(items: list[str] = ["pen"], tags: list[str] = Field(default_factory=list)):  # noqa: B006, B008
        return items, tags

    def connecting(key):
        def connect(key: SecretStr = key):
            return key

        return connect

    assert instance(order) is None
    assert digest(connecting(SecretStr("a"))) != digest(connecting(SecretStr("b")))


def counter():
    count = 0

    def add():
        nonlocal count
        count += 1

    def read():
        return count

    return add, read


def test_a_variable_that_a_function_rebinds_is_state():
    add, read = counter()
    before = declared(read)
    add()
    assert declared(read) == before
    assert None is not instance(add) == instance(read) != instance(counter()[1])


def test_a_token_lasts_as_long_as_its_object_and_keeps_nothing_alive():
    pay = closure([])
    token = instance(pay)
    gc.collect()
    assert instance(pay) == token
    assert len({instance(each) for _ in range(50) for each in (closure([]), Desk(0).pay)}) == 100

    desk = Desk(rows := [])
    rows.append(closure((rows, desk)))
    assert instance(rows[0])
    reference = weakref.ref(desk)
    del desk, rows
    gc.collect()
    assert reference() is None


def test_cycles_and_great_depths_end():
    def again(n: int):
        return again(n)

    deep = ()
    for _ in range(5000):
        deep = (deep, deep)
    assert instance(again) is None
    assert instance(closure(deep))


@pytest.mark.parametrize("identity", [True, 1.5, ["a"]])
def test_an_identity_is_a_string_or_a_whole_number(identity):
    with pytest.raises(ToolDefinitionError, match="'identity' must be"):
        tool(transfer, identity=identity)


def deferred(executor, name, amount=5):
    with pytest.raises(ApprovalPending) as pending:
        executor.call(name, {"amount": amount})
    return pending.value.approval_id


@pytest.mark.parametrize(
    "on",
    [
        lambda account: tool(functools.partial(transfer, account=account), name="pay"),
        lambda account: tool(Desk(account).pay, identity=account),
        lambda account: service(functools.partial(Desk, account)),
    ],
    ids=["partial", "identity", "service"],
)
def test_an_approval_does_not_cross_to_another_account(serve, write, on):
    config = write("sidecall.toml", "[tool.pay]\nconfirm = true")
    first = serve(on("TEST"), approval=DeferredApproval(), config=config)
    approval_id = deferred(first, "pay")
    first.respond(approval_id, True)
    with pytest.raises(UnknownApprovalError) as refusal:
        serve(on("PROD"), config=config).resume(approval_id)
    assert refusal.value.why == "void"
    approval_id = deferred(first, "pay")
    first.respond(approval_id, True)
    assert serve(on("TEST"), config=config).resume(approval_id) == "TEST"


def test_a_cached_result_crosses_only_to_the_same_object_or_an_equal_identity(serve):
    def ask(function, **options):
        cached = tool(function, cache_ttl=60, cache_scope="global", **options)
        return serve(cached).call("pay", {"amount": 1})

    assert [ask(closure(user)) for user in ("ann", "bo")] == ["ann", "bo"]
    desk = Desk("test")
    assert [ask(desk.pay), ask(Desk("prod").pay)] == ["test", "prod"]
    desk.account = "changed"
    assert ask(desk.pay) == "test"
    assert [ask(Desk(n).pay, identity=key) for n, key in [(1, 7), (2, "7"), (3, 8)]] == [1, 1, 3]


def test_approvals_are_paged_and_void_ones_left_out(serve, monkeypatch):
    monkeypatch.setattr("sidecall._host.engine._APPROVALS_PAGE", 2)
    pay, tip = tool(closure("TEST"), confirm=True), tool(closure(0), name="tip", confirm=True)
    executor = serve(pay, tip, approval=DeferredApproval())
    ids = [
        deferred(executor, name, n) for n, name in enumerate(["pay", "tip", "pay", "pay", "tip"])
    ]
    assert [each.id for each in executor.approvals()] == ids
    assert [each.id for each in executor.approvals(limit=3)] == ids[:3]
    later = serve(tool(closure("PROD"), confirm=True), tip)
    assert [each.id for each in later.approvals()] == [ids[1], ids[4]]


def test_requests_that_release_1_stored_still_resume(serve, module, state):
    """Its client deferred one call to each tool. The tools are text, which no formatter changes."""
    shutil.copy(RELEASE_1 / "store.db", state)
    shop = module("shop", (RELEASE_1 / "tools.txt").read_text())
    executor = serve(*shop.TOOLS)
    requests = executor.approvals()
    assert len(requests) == len(shop.TOOLS)
    for request in requests:
        executor.respond(request.id, True)
        assert executor.resume(request.id) == f"{request.tool} 5"
