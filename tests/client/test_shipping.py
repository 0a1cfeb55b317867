"""An isolated tool behaves as it did in the host, or a warning says how it differs."""

import base64
import importlib
import logging
import os
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path
from unittest import mock

import cloudpickle
import pytest

from client_support import in_flight, run_script, warnings_in
from sidecall import (
    Executor,
    Registry,
    ToolContext,
    ToolDefinitionError,
    ToolSpec,
    UnknownToolError,
    Workers,
    tool,
)
from wire import Host

SETTINGS = """
    import dataclasses, enum, pathlib, pydantic
    class Mode(enum.Enum):
        LIVE = 1
        TEST = 2
    @dataclasses.dataclass(frozen=True, slots=True)
    class Plan:
        limit: int = 1
    class Model(pydantic.BaseModel):
        dry: bool = False
        _token: str = 'live'
    class Flags:
        DRY = False
    class Mixed:
        def __init__(self):
            import threading
            self.lock, self.dry = threading.Lock(), False
    DRY, MODE, PLAN, MODEL, MIXED, LATE = False, Mode.LIVE, Plan(), Model(), Mixed(), None
    DEV, PROD, WORDS, OPTIONS = {"url": "dev"}, {"url": "prod"}, {"a", "b", "c"}, {"db": {"n": 1}}
    ACTIVE = PROD
    def everything(options=OPTIONS, prod=PROD):
        return repr([DRY, MODE, PLAN, MODEL, MIXED.dry, LATE, Flags.DRY, sorted(WORDS), options,
                     MODEL._token,
                     ACTIVE, DEV, prod, globals().get("NEW")])
"""


def both_ways(serve, function):
    """What it gives when isolated, which must be what it gives here."""
    value = serve(function, isolate=True).call(function)
    assert value == function()
    return value


def test_plain_values_that_the_host_has_changed_hold_where_a_helper_reads_them(
    serve, module, caplog
):
    settings = module("settings", SETTINGS)
    tools = module("tools", "import settings\ndef read(): return settings.everything()")
    before = tools.read()
    settings.DRY, settings.MODE, settings.PLAN = True, settings.Mode.TEST, settings.Plan(5)
    settings.MODEL.dry = settings.MIXED.dry = settings.Flags.DRY = True
    settings.LATE, settings.NEW = [Decimal("1.10"), Path("/a"), settings.Plan(2)], 0
    settings.MODEL._token = "test"
    settings.WORDS.add("d")
    settings.OPTIONS["db"]["n"] = 2
    settings.ACTIVE = settings.DEV
    assert both_ways(serve, tools.read) != before
    assert warnings_in(caplog) == []


def test_they_hold_in_a_module_that_is_imported_only_when_the_tool_runs(serve, module, write):
    Path("shop").mkdir()
    write("shop/__init__.py", ""), write("shop/settings.py", "DRY = False")
    write("shop/helper.py", "from .settings import DRY")
    tools = module("tools", "def pay():\n    from shop import helper\n    return helper.DRY")
    importlib.import_module("shop.settings").DRY = True
    assert both_ways(serve, tools.pay) is True


def test_they_hold_after_a_kill_and_a_later_tool_does_not_undo_a_workers_state(serve, module):
    code = """
        import os
        COUNT, LABEL = 0, "a"
        def bump():
            global COUNT
            COUNT += 1
            return [LABEL, COUNT]
        def other(): os._exit(1)
    """
    tools = module("tools", code)
    executor = serve(tools.bump, isolate=True, workers=1)
    assert executor.call("bump") == ["a", 1]
    tools.LABEL = "b"
    executor.registry.add(tools.bump, replace=True)
    assert executor.call("bump") == ["b", 2]
    with pytest.raises(Exception, match="crashed"):
        executor.call(tools.other)
    assert executor.call("bump") == ["b", 1]


def test_what_cannot_be_carried_is_named_once(serve, module, caplog):
    code = """
        import sqlite3, threading
        LOCK, CLIENT, BIG, _ready, _database = threading.Lock(), None, [], False, None
        def charge(): return "charged"
        def connect():
            global _ready, _database
            if not _ready:
                _database, _ready = sqlite3.connect(":memory:"), True
            return _database.execute("SELECT 1").fetchone()[0]
        def pay():
            with LOCK:
                return [charge(), CLIENT, len(BIG), connect()]
    """
    tools = module("tools", code)
    tools.connect()
    tools.CLIENT, tools.charge, tools.BIG = threading.Event(), mock.Mock(), ["x" * 2_000_000]
    executor = serve(tools.pay, isolate=True, workers=Workers(start="spawn", recycle_after=1))
    assert [executor.call("pay") for _ in range(2)] == [["charged", None, 0, 1]] * 2
    named = sorted(text.split()[0] for text in warnings_in(caplog))
    assert named == ["tools.BIG", "tools.CLIENT", "tools._database", "tools.charge"]


def test_set_up_that_the_host_has_done_is_done_again_in_the_worker(serve, module, caplog):
    code = """
        import mimetypes
        _ready = False
        def kind():
            global _ready
            if not _ready:
                mimetypes.add_type("text/x-shop", ".shop")
                _ready = True
            return mimetypes.guess_type("a.shop")[0]
    """
    tools = module("tools", code)
    assert tools.kind() == both_ways(serve, tools.kind) == "text/x-shop"
    assert [text.split()[0] for text in warnings_in(caplog)] == ["tools._ready"]


CHOICES = """
    import contextvars, json, logging
    logging.getLogger("sidecall").disabled = True  # as `dictConfig` does
    class Plan:
        def __init__(self, name): self.name = name
    def a(): ...
    def b(): ...
    LIVE, TEST = Plan("live"), Plan("test")
    URL, CURRENT, ACTIONS, CHECKS, backend = "live", LIVE, {"a": a, "b": b}, [a], json
    TENANT = contextvars.ContextVar("tenant", default="public")
    def read(): return [URL, CURRENT is TEST, LIVE.name, list(ACTIONS)]
    def uncarried(): return [CHECKS, backend, TENANT]
"""


def test_choices_among_a_modules_own_objects_are_carried_or_named(serve, module, caplog):
    tools = module("tools", CHOICES)
    logging.getLogger("sidecall").disabled = False
    tools.URL, tools.CURRENT, tools.CHECKS[0], tools.backend = "test", tools.TEST, tools.b, pickle
    del tools.ACTIONS["b"]
    tools.TENANT.set("acme")
    executor = serve(tool(tools.read, workers=Workers(env={"DATABASE_URL": "unrelated"})))
    assert executor.call("read") == ["test", True, "live", ["a"]]
    named = [text.split(" is ")[0].split(" differs")[0] for text in warnings_in(caplog)]
    assert sorted(named) == ["The context variable 'tenant'", "tools.CHECKS", "tools.backend"]


CLIENTS = """
    import httpx, sqlalchemy
    from sqlalchemy import orm
    class Base(orm.DeclarativeBase): ...
    class Order(Base):
        __tablename__ = "orders"
        id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    engine, client = sqlalchemy.create_engine("sqlite:///shop.db"), httpx.Client(base_url="http://a")
    Session = orm.sessionmaker(engine)
    def look():
        Base.metadata.create_all(engine)
        with Session() as session:
            return [session.query(Order).count(), str(client.base_url)]
"""


def test_a_client_that_was_only_used_draws_no_warning_and_one_that_was_changed_does(
    serve, module, caplog
):
    tools = module("tools", CLIENTS)
    assert both_ways(serve, tools.look) == tools.look() == both_ways(serve, tools.look)
    assert warnings_in(caplog) == []
    tools.client.headers["Authorization"] = "Bearer sandbox"
    serve(tools.look, isolate=True).start()
    tools.client = type(tools.client)(base_url="http://sandbox")
    serve(tools.look, isolate=True).start()
    assert [text.split()[0] for text in warnings_in(caplog)] == ["tools.client"] * 2


def test_a_setting_that_a_tools_file_will_miss_is_named(serve, module, write, caplog):
    settings = module("settings", "DRY: bool = False\nLIMIT = 5\nMODE = 'a'\nMODE += 'b'")
    code = "import settings as s\ndef pay(): return [s.DRY, s.LIMIT, s.MODE]"
    settings.DRY = True
    assert serve(modules=[write("tools.py", code)]).call("pay") == [False, 5, "ab"]
    assert [text.split()[0] for text in warnings_in(caplog)] == ["settings.DRY"]


def test_a_pools_own_variables_and_folder_outrank_the_hosts_values(serve, module, tmp_path):
    code = """
        import os
        REGION = os.environ.get("SHOP_REGION", "us")
        URL, FOLDER, PID, DRY = f"https://{REGION}", os.getcwd(), os.getpid(), False
        def read(): return [URL, FOLDER, PID == os.getpid(), DRY]
    """
    tools = module("tools", code)
    tools.DRY = True
    (folder := tmp_path / "elsewhere").mkdir()
    workers = Workers(env={"SHOP_REGION": "eu"}, cwd="elsewhere", start="spawn")
    value = serve(tool(tools.read, workers=workers)).call("read")
    assert value == ["https://eu", str(folder), True, True]


class Cart:
    def __init__(self):
        self.items = []

    def add(self, item: str):
        self.items.append(item)

    def show(self):
        return self.items


@pytest.mark.parametrize("together", [True, False])
def test_the_methods_of_a_live_object_share_one_copy(serve, caplog, together):
    cart, other = Cart(), Cart()
    executor = serve(*([cart.add, cart.show] if together else []), isolate=True)
    executor.call(cart.add, {"item": "pen"})
    assert [executor.call(cart.show), executor.call(other.show), cart.items] == [["pen"], [], []]
    [warning] = warnings_in(caplog)
    assert "service(Cart)" in warning


def test_an_object_that_cannot_be_pickled_is_named_by_its_attribute(serve):
    cart = Cart()
    cart.pool = {"main": threading.Lock()}
    with pytest.raises(ToolDefinitionError, match=r"'self.pool\['main'\]' is a lock.*service\("):
        serve(cart.show, isolate=True).start()


def test_a_closure_that_is_too_large_names_the_tool_and_the_variable(serve, write):
    table, small = b"x" * 3_000_000, 1

    def look_up():
        return len(table) + small

    executor = serve(config=write("sidecall.toml", "[limits]\nframe_bytes = 1000000"), isolate=True)
    with pytest.raises(ToolDefinitionError, match=r"'look_up' is too large.*'table' holds 3 MB"):
        executor.call(look_up)
    assert executor.call(tool(lambda: small, name="small")) == 1


def test_a_dropped_closure_is_freed(serve):
    def per_request():
        class Payload:
            def __del__(self):
                sys.__dict__["freed"] = getattr(sys, "freed", 0) + 1

        payload = Payload()
        return tool(lambda: payload and getattr(sys, "freed", 0), name="freed", workers=1)

    executor = serve()
    assert [executor.call(per_request()) for _ in range(5)][-1] >= 3


NOTEBOOK = """
    from random import Random, random
    from sidecall import Executor, Workers
    data, dice = [1, 2, 3], Random()
    def total(): return sum(data)
    def chance(): return random()
    def roll(): return dice.random()
    import logging, sys
    logging.basicConfig(stream=sys.stdout, format="%(message).28s")
    executor = Executor([total, chance], isolate=True, workers=Workers(recycle_after=1))
    print(len({executor.call("chance") for _ in range(3)}))
    data = [10]
    print(executor.call("total"), executor.call("total"))
    executor.registry.add(total, replace=True)
    print(executor.call("total"))
    def total(): return -1
    executor.registry.add(total, replace=True)
    print(executor.call("total"))
    executor.call(roll)
"""


def test_a_notebook_hears_of_stale_values_and_can_replace_a_tool(tmp_path, binary):
    assert run_script(tmp_path, NOTEBOOK).splitlines() == [
        "3",
        "'data' has been assigned sin",
        "6 6",
        "10",
        "-1",
        "Tool 'roll', or one beside i",
    ]


def test_a_reloaded_module_is_reloaded_in_the_workers(serve, module, write):
    tools = module("tools", "def answer(): return 1")
    executor = serve(tools.answer, isolate=True)
    assert executor.call("answer") == 1
    write("tools.py", "def answer(): return 200")
    executor.registry.add(importlib.reload(tools).answer, replace=True)
    assert executor.call("answer") == 200


def test_a_given_registry_is_followed_and_a_call_in_flight_keeps_its_tool(binary):
    def before_tool(call):
        if call.call_id == "first":
            registry.add(tool(lambda: "new", name="pay"), replace=True)
            assert executor.call("pay") == "new"

    registry = Registry([tool(lambda: "old", name="pay")])
    with Executor(registry, hooks=[before_tool]) as executor:
        assert executor.call("pay", call_id="first") == "old"
        registry.remove("pay")
        assert "pay" not in executor.registry and executor._list() == []
        with pytest.raises(UnknownToolError):
            executor.call("pay")
        with pytest.raises(KeyError):
            registry.remove("pay")


@pytest.mark.parametrize("isolate", [False, True])
def test_a_tool_is_replaced_while_threads_call_it(serve, caplog, isolate):
    def version(number):
        return tool(lambda: number, name="version")

    def call_until_the_last():
        seen = [0]
        while seen[-1] < 40:
            seen.append(executor.call("version"))
        return seen

    executor = serve(version(0), isolate=isolate)
    with ThreadPoolExecutor(4) as threads:
        callers = [threads.submit(call_until_the_last) for _ in range(4)]
        for number in range(1, 41):
            executor.registry.add(version(number), replace=True)
            assert number % 3 or executor.call("version") == number
    assert all(caller.result() == sorted(caller.result()) for caller in callers)
    assert warnings_in(caplog) == []


def test_a_removed_tools_call_goes_on(serve):
    def wait(ctx: ToolContext):
        ctx.progress(os.getpid())
        threading.Event().wait()

    executor = serve(wait, isolate=True)
    with in_flight(executor, "wait"):
        executor.registry.remove("wait")
        assert executor._list() == []
    assert executor.ledger()[0]["outcome"] == "cancelled"


APP = """
    import os
    from sidecall import Executor
    def sidecars():
        lines = os.popen("ps -ewwo args").read().splitlines()
        return sum(" serve " in line and os.getcwd() in line for line in lines)
    executor = Executor([sidecars], isolate=True, state=os.getcwd() + "/state")
"""


@pytest.mark.parametrize("use", ["executor.start()", "executor._list()"])
def test_a_module_that_starts_an_executor_does_not_multiply_sidecars(write, tmp_path, binary, use):
    write("app.py", f"{APP}    {use}")
    assert run_script(tmp_path, "import app; print(app.executor.call('sidecars'))") == "1\n"


@pytest.mark.parametrize(
    "use", ["executor.call('sidecars')", "Executor(modules=[__file__]).registry"]
)
def test_an_import_that_would_never_end_is_refused(module, use):
    with pytest.raises(Exception, match=r"app.py:\d+.*__main__"):
        module("app", f"{APP}    {use}")


def test_a_host_may_send_one_spec_with_its_path_alone(binary):
    spec = cloudpickle.dumps(ToolSpec(lambda: 7, name="seven"))
    with Host(binary) as host:
        host.register("any", pickle=base64.b64encode(pickle.dumps((sys.path, spec))).decode())
        assert host.value("any") == 7
