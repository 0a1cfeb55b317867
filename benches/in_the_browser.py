"""`sidecall ui` on a large state."""

from __future__ import annotations

import contextlib
import html
import json
import re
import runpy
import subprocess
import sys
import time
from collections.abc import Iterator
from time import perf_counter

import httpx
from playwright.sync_api import sync_playwright

import database
from measure import Results, expect
from servers import HERE, Server, Servers

BATCH, CALLS_PER_THREAD, SAMPLES = 250, 10, 20
CONFIG = """
[limits]
open_approvals = 20000

[[rule]]
tool = "add"
when = "args.b == 2"
action = "ask"

[[budget]]
tool = "add"
when = "args.b == 2 || args.a % 50 == 0"
per = "context.userId"
window = 86400
max = 1000000
"""


def on_a_folder(results: Results, servers: Servers) -> None:
    _measure(results, servers, "SQLite", str(servers.new_state()))


def on_postgres(results: Results, servers: Servers) -> None:
    with database.server(servers.scratch) as postgres:
        _measure(results, servers, "PostgreSQL", database.Database(postgres).url)


def _measure(results: Results, servers: Servers, store: str, state: str) -> None:
    config = servers.scratch / "ui.toml"
    config.write_text(CONFIG)
    entries, requests = results.count(1_000_000), results.count(10_000)
    with servers.rust_tool(state, "--config", config, stderr=subprocess.DEVNULL) as server:
        _fill(server, entries, requests)
        with _signed_in(servers, state) as (link, client):
            expect(f">{requests:,}<" in client.get("/").text, True)
            _time_pages(results, store, client)
            _time_new_requests(results, store, server, link, entries)


def _call(number: int, *, asks: bool, users: int) -> dict[str, object]:
    thread = number // CALLS_PER_THREAD
    context = {"threadId": f"thread-{thread}", "userId": f"user-{thread % users}", "agent": "clerk"}
    arguments = {"a": number, "b": 2 if asks else 1}
    return {"name": "add", "arguments": arguments, "context": context, "approval": "defer"}


def _fill(server: Server, entries: int, requests: int) -> None:
    """The requests lie evenly among the calls, and every second one is denied."""
    between = entries // (2 * requests)
    for first in range(0, entries, BATCH):
        numbers = range(first, min(first + BATCH, entries))
        calls = (_call(n, asks=n % between == between - 1, users=requests) for n in numbers)
        frames = (
            {"jsonrpc": "2.0", "id": n, "method": "tools/call", "params": call}
            for n, call in zip(numbers, calls, strict=True)
        )
        server.write("".join(json.dumps(each) + "\n" for each in frames).encode())
        for answer in [server.receive() for _ in numbers]:
            expect("error" in answer, answer["id"] % between == between - 1)
            if "error" in answer and answer["id"] // between % 2 == 0:
                denial = {"approvalId": answer["error"]["data"]["approvalId"], "decision": "deny"}
                server.ask("approval/respond", denial)


@contextlib.contextmanager
def _signed_in(servers: Servers, state: str) -> Iterator[tuple[str, httpx.Client]]:
    command = [str(servers.release / "sidecall"), "ui", "--state", state]
    with subprocess.Popen([*command, "--listen", "127.0.0.1:0"], stdout=subprocess.PIPE) as ui:
        try:
            assert ui.stdout
            url = ui.stdout.readline().decode().partition("/sign-in")[0]
            link = subprocess.check_output([*command, "invite", "bench", "--ledger"], text=True)
            with httpx.Client(base_url=url, headers={"Origin": url}, trust_env=False) as client:
                expect(client.post("/sign-in", data={"link": link}).status_code, 303)
                yield link.strip(), client
        finally:
            ui.terminate()


def _time_pages(results: Results, store: str, client: httpx.Client) -> None:
    times: dict[str, list[float]] = {}

    def get(name: str, path: str, holding: str = "") -> str:
        began = perf_counter()
        response = client.get(path)
        times.setdefault(f"{store}: {name}", []).append((perf_counter() - began) * 1e3)
        expect((response.status_code, holding in response.text), (200, True))
        return response.text

    def first_link(path: str, to: str) -> str:
        return html.unescape(re.findall(rf'href="({to}[^"]+)"', client.get(path).text)[0])

    def note_time(what: str, began: float) -> None:
        results.add(f"{store}: {what}", "s", [perf_counter() - began])
        results.compare(f"{store}: {what}", f"{store}: {what}")

    old_call = first_link("/ledger?thread=thread-0", "/calls/")
    half = client.get(f"/ledger?from={results.count(500_000)}").text
    midway = re.findall(r'datetime="([^"]+)"', half)[0]
    pages = [
        ("the inbox", "/", "/requests/"),
        ("past decisions", "/decided", "Denied"),
        ("a request", first_link("/", "/requests/"), "Just before"),
        ("a request", first_link("/?entry=500", "/requests/"), "Just before"),
        ("the ledger, with and without filters", "/ledger", "/calls/"),
        *(
            ("the ledger, with and without filters", f"/ledger?{query}", "")
            for query in (
                "user=user-7",
                "outcome=denied",
                "outcome=error",
                "outcome=crashed",
                "tool=none",
                f"before={midway}",
                f"since={midway}&from={results.count(500_000) + 10}",
                "user=user-7&outcome=crashed",
            )
        ),
        ("a search", f"/ledger?q={old_call[-8:]}", old_call),
        ("a search", "/ledger?q=nowhere", ""),
        ("the oldest call, and its timeline", old_call, "thread-0"),
        ("the oldest call, and its timeline", "/ledger/timeline?thread=thread-0", "10 calls"),
        ("budgets", "/budgets", "user-"),
    ]
    for _ in range(SAMPLES):
        for page in pages:
            get(*page)

    began, path = perf_counter(), "/ledger?q=nowhere"
    while parts := re.findall(r'href="([^"]+)" id="search-on"', get("a search", path)):
        path = html.unescape(parts[0])
    note_time("all of a search that finds nothing", began)
    for name, path, whole in (
        ("charts", "/tools?tool=add", "counting the charts"),
        ("verify", "/verify", "all of `verify`"),
    ):
        began = perf_counter()
        while "data-busy" in get(name, path):
            get(*pages[0])
            get(*pages[2])
            time.sleep(0.5)
        note_time(whole, began)
    get("verify", "/verify", "intact")
    get("charts", "/tools", "add")
    for name, samples in times.items():
        results.add(name, "ms", [max(samples)])
        results.compare(name, name, at_most=200)


def _time_new_requests(
    results: Results, store: str, server: Server, link: str, entries: int
) -> None:
    chromium = runpy.run_path(str(HERE.parent / "tests/browser.py"))["find_chromium"]()
    if not chromium:
        return print("A new request is not timed, as there is no Chromium", file=sys.stderr)
    samples = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.goto(link)
        page.get_by_role("button", name="Sign in").click()
        page.get_by_role("heading", name="Inbox").wait_for()
        for number in range(entries, entries + SAMPLES):
            began = perf_counter()
            server.send("tools/call", _call(number, asks=True, users=1))
            approval = server.receive()["error"]["data"]["approvalId"]
            page.evaluate(_UNTIL_SHOWN, approval)
            samples.append((perf_counter() - began) * 1e3)
        # The script must carry a search through all its parts.
        page.goto(link.partition("/sign-in")[0] + "/ledger?q=nowhere")
        page.get_by_text("No call matches").wait_for(timeout=120_000)
    name = f"{store}: a new request shows"
    results.add(name, "ms", [max(samples)])
    results.compare(name, name, at_most=1000)


_UNTIL_SHOWN = """async (id) => {
  while (!document.querySelector(`a[href$="${id}"]`)) await new Promise(requestAnimationFrame);
}"""
