"""Services: an object that is built in its worker, and whose methods are tools."""

import asyncio
import functools
import os
import signal
from pathlib import Path

import pytest

from client_support import in_flight, time_out, warnings_in
from sidecall import (
    Executor,
    Registry,
    ToolCrashedError,
    ToolDefinitionError,
    ToolDeniedError,
    ToolFailedError,
    Workers,
    service,
    tool,
)
from wire import is_running, wait_until

SHOP = """
    from __future__ import annotations
    import asyncio, contextlib, ctypes, os, sqlite3, time
    from collections.abc import AsyncIterator, Iterator
    from decimal import Decimal
    import anyio
    from sidecall import ToolContext, tool

    def note(event):
        with open("events", "a") as events:
            print(event, file=events)

    class Cart:
        def __init__(self, owner="nobody"):
            self.owner, self.database = owner, sqlite3.connect(":memory:")
            self.database.execute("CREATE TABLE items (price)")
            note("built")
        def __enter__(self):
            note("entered")
            return self.database.cursor()
        def __exit__(self, kind, *_):
            note("left" if kind is None else "rolled back")
        def add(self, price: Decimal) -> str:
            '''Add an item.'''
            self.database.execute("INSERT INTO items VALUES (?)", [str(price)])
            return type(price).__name__
        def show(self):
            return [self.owner, *(price for price, in self.database.execute("SELECT * FROM items"))]
        def hang(self, ctx: ToolContext):
            ctx.progress(os.getpid())
            time.sleep(600)
        def crash(self):
            ctypes.string_at(0)
        @tool(confirm=True, name="pay")
        def check_out(self): ...
        @staticmethod
        def pid(): return os.getpid()
        @property
        def total(self): ...
        def _helper(self): ...

    class Feed:
        def __init__(self):
            self.loop, self.calls = asyncio.get_running_loop(), 0
            self.everyone = asyncio.Event()
        async def __aenter__(self):
            self.group = await anyio.create_task_group().__aenter__()
            note("entered")
        async def __aexit__(self, *exception):
            await self.group.__aexit__(None, None, None)  # fails in any other task
            note("left")
        async def meet(self, count: int):
            self.calls += 1
            if self.calls == count:
                self.everyone.set()
            await self.everyone.wait()
            return asyncio.get_running_loop() is self.loop

    class Tally:
        count = 0
        def bump(self):
            self.count += 1
            return self.count

    def plain() -> Tally:
        note("left")
        return Tally()
    async def awaited() -> Tally:
        return plain()
    def generator() -> Iterator[Tally]:
        yield Tally()
        note("left")
    @contextlib.contextmanager
    def managed() -> Iterator[Tally]:
        yield from generator()
    @contextlib.asynccontextmanager
    async def async_managed() -> AsyncIterator[Tally]:
        yield Tally()
        note("left")
    def broken() -> Tally:
        raise ConnectionError("the database is away")
"""


@pytest.fixture
def shop(module):
    return module("shop", SHOP)


def events():
    return Path("events").read_text().splitlines()


def test_it_is_built_once_entered_and_left_and_has_one_state(serve, shop):
    executor = serve(service(functools.partial(shop.Cart, owner="Ana")))
    names = [spec.name for spec in executor.registry]
    assert names == ["add", "show", "hang", "crash", "pay", "pid"]
    assert executor.registry["add"].description == "Add an item."
    executor.start()
    assert events() == ["built", "entered"]
    assert executor.call("add", '{"price": 0.10}') == "Decimal"
    assert executor.call("show") == ["Ana", "0.10"]
    assert executor.call("pid") != os.getpid()
    with pytest.raises(ToolDeniedError):
        executor.call("pay")
    executor.close()
    assert events() == ["built", "entered", "left"]


def test_after_a_kill_it_is_built_again_and_the_error_says_so(serve, shop, caplog):
    executor = serve(service(shop.Cart))
    executor.call("add", {"price": 1})
    with pytest.raises(ToolCrashedError, match=r"SIGSEGV.*its state was lost"):
        executor.call("crash")
    assert executor.call("show") == ["nobody"]
    time_out(executor, "hang", saying="its state was lost")
    os.kill(pid := executor.call("pid"), signal.SIGKILL)
    wait_until(lambda: not is_running(pid))
    assert executor.call("show") == ["nobody"]
    assert "its state was lost: its worker ended between calls" in warnings_in(caplog)[-1]
    assert events().count("built") == 4


def test_a_stopped_call_leaves_it_with_an_exception(serve, shop, long_grace):
    executor = serve(service(shop.Cart), config=long_grace)
    with in_flight(executor, "hang"):
        pass
    assert events()[:3] == ["built", "entered", "rolled back"]


def test_the_executors_count_does_not_split_its_state(serve, shop):
    executor = serve(service(shop.Cart), workers=Workers(count=8, recycle_after=1))
    executor.call("add", {"price": 1})
    with in_flight(executor, "hang"):
        assert time_out(executor, "show", saying="count = 1").ran == "no"


def test_more_workers_build_more_objects_and_services_stay_apart(serve, shop):
    carts = service(shop.Cart, methods=["hang"], workers=2)
    [first], [second] = service(shop.Tally), service(shop.Tally)
    executor = serve(carts)
    with in_flight(executor, "hang", 2) as pids:
        assert len(set(pids)) == events().count("built") == 2
    assert [executor.call(spec) for spec in (first, first, second)] == [1, 2, 1]


async def test_an_async_one_lives_on_one_loop_and_can_take_calls_side_by_side(shop, caplog):
    async with Executor([service(shop.Feed, workers=Workers(calls_per_worker=5))]) as executor:
        calls = [executor.acall("meet", {"count": 5}) for _ in range(5)]
        assert await asyncio.gather(*calls) == [True] * 5
    assert events() == ["entered", "left"] and not caplog.records


@pytest.mark.parametrize("factory", ["plain", "awaited", "generator", "managed", "async_managed"])
def test_a_function_builds_it(shop, factory):
    with Executor([service(getattr(shop, factory))]) as executor:
        assert [executor.call("bump"), executor.call("bump")] == [1, 2]
    assert events() == ["left"]


def test_a_factory_that_fails_shows_at_the_start_with_its_line(serve, shop):
    with pytest.raises(ToolDefinitionError, match=r"shop.py:\d+: Tally was not built.*is away"):
        serve(service(shop.broken)).start()


def test_in_a_tools_file_it_stands_beside_functions(serve, shop, write):
    code = """
        import os
        from shop import Cart
        from sidecall import service, tool
        cart = service(Cart, methods=["add", "show", "pid"])
        @tool
        def quit(): os._exit(1)
    """
    executor = serve(modules=[write("tools.py", code)])
    executor.call("add", {"price": 3})
    with pytest.raises(ToolCrashedError):
        executor.call("quit")
    assert executor.call("show") == ["nobody", "3"]
    assert events().count("built") == 1


def test_shared_options_reach_the_methods_that_take_their_arguments(serve):
    class Bank:
        def pay(self, pin: str, currency: str):
            raise ValueError(f"{pin} is wrong for {currency}")

        @tool(timeout=9)
        def rate(self):
            return 2

    executor = serve(service(Bank, secret=["pin"], fixed={"currency": "EUR"}, timeout=30))
    assert [spec.timeout for spec in executor.registry] == [30, 9]
    assert executor.call("rate") == 2
    with pytest.raises(ToolFailedError, match=r"\[secret\] is wrong for EUR"):
        executor.call("pay", {"pin": "hunter22"})


def test_no_guard_is_lost_to_inheritance(serve):
    class Gateway:
        def pay(self): ...

    class Guarded(Gateway):
        @tool(confirm=True)
        def pay(self): ...

    class Overriding(Guarded):
        def pay(self): ...

        @functools.cached_property
        def client(self): ...

    def make() -> Gateway:
        return Guarded()

    with pytest.raises(ToolDeniedError):
        serve(service(Overriding)).call("pay")
    with pytest.raises(ToolDefinitionError, match=r"Guarded.pay has its own @tool\(confirm"):
        serve(service(make)).start()


def test_a_retry_does_not_hide_that_the_state_was_lost(serve, tmp_path, caplog):
    class Flaky:
        def once(self):
            if not (tmp_path / "tried").exists():
                (tmp_path / "tried").touch(), os._exit(1)

    serve(service(Flaky, retries=1, idempotent=True)).call("once")
    assert "its state was lost: a call of 'once' ended it" in warnings_in(caplog)[0]


def test_mistakes_are_named(shop):
    def unannotated(): ...

    for make, message in [
        (lambda: service(shop.Tally()), "pass the class and not an instance"),
        (lambda: service(unannotated), "needs a return annotation"),
        (lambda: service(shop.note), r"missing .*'event'.*functools.partial\(note"),
        (lambda: service(shop.Cart, methods=["ad"]), "no method 'ad'. It has: add, show"),
        (lambda: service(shop.Cart, name="cart"), "has no 'name'"),
        (lambda: service(shop.Cart, isolate=False), "runs in the workers of its service"),
        (lambda: service(shop.Cart, secret=["prise"]), "'prise', which no method of Cart takes"),
        (lambda: service(shop.Cart, timout=1), "Did you mean 'timeout'"),
        (lambda: Registry([service(shop.Cart), service(shop.Cart)]), "already named 'add'"),
    ]:
        with pytest.raises(ToolDefinitionError, match=message):
            make()
