"""What a tools file serves beside its own functions, and what it says of the rest."""

import subprocess
import sys

import pytest

from client_support import warnings_in
from sidecall import ToolDefinitionError, ToolDeniedError

SHELF = """
    from sidecall import tool

    def stock(item: str) -> int:
        return 12

    @tool(confirm=True)
    def refund(): ...

    class ShelfTool:
        name, description = "shelf", "Lists a shelf."

        def run(self): ...

    shelf = ShelfTool()
"""


@pytest.fixture
def load(serve, write):
    write("shelf.py", SHELF)

    def load(text):
        executor = serve(modules=[write("tools.py", text)])
        return executor, {spec.name: spec.description for spec in executor.registry}

    return load


def test_the_entries_of_tools_are_served_beside_the_files_functions(load, caplog):
    executor, served = load("""
        from shelf import ShelfTool, stock
        def own(): ...
        TOOLS = [stock, own, ShelfTool, lambda: 1, "search"]
    """)
    assert list(served) == ["own", "stock", "shelf"]
    assert executor.call("stock", {"item": "pen"}) == 12
    nameless, text = warnings_in(caplog)
    assert "'TOOLS[3]' is passed over. A lambda has no name" in nameless
    assert "'TOOLS[4]' is passed over. 'search' is not callable" in text


def test_a_listed_tool_keeps_its_guards(load):
    executor, served = load(
        "from shelf import refund, stock\nTOOLS = [refund, stock]\ndef own(): ..."
    )
    assert list(served) == ["refund", "stock"]
    with pytest.raises(ToolDeniedError):
        executor.call("refund")
    assert list(load("from shelf import refund\ndef own(): ...\nTOOLS = [own]")[1]) == ["own"]


def test_a_wrapper_takes_its_functions_place(load):
    _, served = load("""
        from autogen_core.tools import FunctionTool
        from sidecall import tool

        def order(item: str): ...
        def _cancel(item: str): ...

        order_tool = FunctionTool(order, description="In cents.")
        cancel_tool = FunctionTool(_cancel, name="cancel", description="For good.")
        _private = FunctionTool(_cancel, name="private", description="Hidden.")
    """)
    assert served == {"order": "In cents.", "cancel": "For good."}


def test_an_agent_or_an_imported_tool_is_no_tool(load):
    _, served = load("""
        from shelf import ShelfTool, shelf as imported

        class Agent:
            name, description = "agent", "Has the same members."
            def run(self, task): ...

        agent = Agent()
        def own(): ...
    """)
    assert list(served) == ["own"]


def test_a_file_without_tools_says_what_it_passed_over(load, caplog, binary, tmp_path):
    _, served = load("""
        import os
        from pathlib import Path
        from shelf import shelf, stock
        class Shop: ...
        def _count(): ...
    """)
    [warning] = warnings_in(caplog)
    assert not served and warning.endswith(
        "it yields no tool. Passed over: 'shelf' is imported; 'stock' is imported; 'Shop' is a "
        "class, whose methods `service(Shop)` would serve; '_count' is private. "
        "Define a public function, or a list named TOOLS."
    )
    for command, status in (["list"], 0), (["check"], 0), (["check", "--strict"], 1):
        argv = [binary, *command, "--tools=tools.py", f"--python={sys.executable}"]
        done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
        assert "'_count' is private" in done.stderr and done.returncode == status


TYPE_CHECKING = """
    from __future__ import annotations
    import typing
    from pydantic import BaseModel

    if typing.TYPE_CHECKING:
        import datetime as dt
        try:
            from collections.abc import Sequence
        except ImportError:
            pass
        Day = typing.Optional[int]
        from socket import socket
        from autogen_core import CancellationToken
        from not_installed import Client

    class Login(BaseModel):
        client: Client

    def days(days: Sequence[dt.date], cancellation_token: CancellationToken, n: Day = 1) -> Client:
        return [each.day for each in days]

    def missing(client: Client): ...
    def nested(login: Login): ...
    def untyped(connection: socket): ...
"""


def test_a_name_under_type_checking_is_imported_or_costs_one_tool(load, caplog):
    executor, served = load(TYPE_CHECKING)
    assert list(served) == ["days"]
    assert executor.call("days", {"days": ["2026-03-09"]}) == [9]
    missing, nested, untyped = warnings_in(caplog)
    assert "'missing' is passed over" in missing and "No module named 'not_installed'" in missing
    assert "'nested' is passed over" in nested and "'untyped' is passed over" in untyped


@pytest.mark.parametrize("isolate", [False, True])
def test_such_a_function_can_be_given_directly(serve, module, isolate):
    typed = module("typed", TYPE_CHECKING)
    assert serve(isolate=isolate).call(typed.days, {"days": ["2026-03-09"]}) == [9]
    with pytest.raises(ToolDefinitionError, match="not_installed"):
        serve(typed.missing)


def test_a_parameter_that_another_framework_fills_costs_its_tool_or_keeps_its_default(load, caplog):
    executor, served = load("""
        from fastapi import Depends
        from mcp.server.fastmcp import Context

        def account(user: str = Depends(lambda: "ana")): ...
        def notify(ctx: Context): ...
        def count(item: str, ctx: Context | None = None):
            return ctx is None
    """)
    assert list(served) == ["count"] and executor.call("count", {"item": "pen"}) is True
    assert list(executor.registry["count"].schema["properties"]) == ["item"]
    account, notify = warnings_in(caplog)
    assert "'user' (Depends) is filled by fastapi" in account and "'ctx' (Context)" in notify


USES = {
    "a function": "def own(): return shelf.run()",
    "a cached function": "import functools\n@functools.cache\ndef own(): return shelf.run()",
    "a static method": "class A:\n  @staticmethod\n  def a(): shelf.run()\ndef own(): A.a()",
    "an alias": "_run = shelf.run\ndef own(): _run()",
    "a marked tool": "import sidecall\nown = sidecall.tool(shelf.run, name='own', confirm=True)",
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_a_tool_object_that_the_file_builds_on_is_a_helper(load, caplog, use):
    _, served = load(f"from shelf import ShelfTool\nshelf = ShelfTool()\n{use}")
    assert list(served) == ["own"]
    assert "'shelf' is passed over. The file's own code uses it" in caplog.text


def test_one_that_is_only_listed_or_tried_out_is_a_tool(load):
    _, served = load("""
        from shelf import ShelfTool
        shelf = ShelfTool()
        shelf.description = "Mine."
        def get_tools():
            return [shelf]
        if __name__ == "__main__":
            shelf.run()
    """)
    assert served == {"get_tools": "Tool get_tools", "shelf": "Mine."}


def test_what_is_no_tool_does_not_cost_the_file(load, caplog):
    _, served = load("""
        import sys
        from shelf import ShelfTool

        class Lazy:
            @property
            def __class__(self):
                raise ConnectionError("the database is down")

        class KeyedTool(ShelfTool):
            def __init__(self):
                sys.exit("Set API_KEY")

        database = Lazy()
        def own(): ...
    """)
    assert list(served) == ["own"] and "Set API_KEY" in caplog.text
