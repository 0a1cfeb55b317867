"""Makes the store that stands for the current format. Run it once, when a format is released:

    SIDECALL_BIN=target/debug/sidecall PYTHONPATH=tests python tests/store/make_fixture.py

A fixture that exists is never made again: it is what users of that release have on disk.
"""

import os
import tempfile
from pathlib import Path

from store_kit import REFUND, connect, defer, run
from wire import Host, write

FIXTURES = Path(__file__).parent / "fixtures"
KEY = {"SIDECALL_LEDGER_KEY": "fixture"}
CENTURY = 100 * 365 * 86_400
LARGE = {"text": "x" * 70_000}
HOLD = {"conversationId": "c1", "holder": "h1"}
CONFIG = f"""
    approval_timeout = {CENTURY}

    [[rule]]
    tool = "refund"
    when = "args.amount > 100"
    action = "ask"
    reason = "Large refunds need a second look."

    [[rule]]
    tool = "refund"
    when = "args.amount > 1000"
    action = "deny"

    [[rule]]
    tool = "after_once"
    when = "'once' in run.tools"
    action = "deny"

    [[budget]]
    tool = "mail"
    max = 1.5
"""


def register(host):
    host.register("refund", REFUND, digest="1")
    host.register("lookup", cacheTtl=CENTURY, cacheScope="global", digest="1")
    host.register("once", maxCalls=1)
    host.register("after_once")
    host.register("mail", once=CENTURY, digest="1")


def make(folder):
    state = folder / "state"
    os.environ.update(KEY, SIDECALL_STATE=str(state))
    serve = [os.environ["SIDECALL_BIN"], "--config", write(folder / "sidecall.toml", CONFIG)]
    with Host(*serve) as host:
        register(host)
        approved = defer(host, {"order": "approved", "amount": 300}, context={"userId": "u1"})
        host.respond(approved, by="ada", arguments={"order": "approved", "amount": 250.5})
        defer(host, {"order": "open", "amount": 400}, callId="call_open")
    # Enough for the two requests to get a summary. Pruning then leaves checkpoints.
    with Host(*serve) as host:
        for _ in range(2100):
            host.call("pruned")
    run("ledger", "prune", "--before", "0s")
    with Host(*serve) as host:
        register(host)
        host.echo()
        host.value("lookup", {"city": "Zürich"})
        host.value("once", context={"runId": "r1"})
        host.respond(defer(host, {"order": "denied", "amount": 200}), "deny", by="ada")
    with Host(*serve) as host:
        register(host)
        host.echo()
        host.value("mail", LARGE, context={"threadId": "t1"})
        host.result("conversation/hold", HOLD | {"create": True})
        host.result("conversation/append", HOLD | {"step": "Zürich"})
    with Host(*serve) as host:
        host.register("deploy")
        host.start("deploy")
        host.expect("tools/execute")
        host.process.kill()
    with connect(state) as database:
        [(format,)] = database.execute("PRAGMA user_version")
        FIXTURES.mkdir(exist_ok=True)
        database.execute("VACUUM INTO ?", (str(FIXTURES / f"format-{format}.db"),))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        make(Path(temporary))
