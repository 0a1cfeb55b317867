"""The servers under test, behind one minimal JSON-RPC client that costs each of them the same."""

from __future__ import annotations

import itertools
import json
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

from measure import expect

HERE = Path(__file__).resolve().parent
Message = dict[str, Any]
_CALL = (
    b'{"jsonrpc":"2.0","id":%d,"method":"tools/call",'
    b'"params":{"name":"add","arguments":{"a":%d,"b":1}}}\n'
)


class Server:
    def __init__(
        self, argv: list[str | Path], sum_of: Callable[[Message], int], stderr: int | None = None
    ) -> None:
        self.began = perf_counter()
        self.process = subprocess.Popen(
            argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr
        )
        assert self.process.stdin and self.process.stdout
        self._input, self._readline = self.process.stdin, self.process.stdout.readline
        self._sum_of = sum_of
        self._ids = itertools.count(1)

    def __enter__(self) -> Server:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate()

    def write(self, data: bytes) -> None:
        self._input.write(data)
        self._input.flush()

    def send(self, method: str, params: object, *, answered: bool = True) -> int:
        id = next(self._ids)
        message = {"jsonrpc": "2.0", "method": method, "params": params}
        self.write(json.dumps(message | ({"id": id} if answered else {})).encode() + b"\n")
        return id

    def read_line(self) -> bytes:
        line: bytes = self._readline()
        return line

    def receive(self) -> Message:
        while "id" not in (message := json.loads(self._readline())):
            pass
        return dict(message)

    def ask(self, method: str, params: object) -> Any:
        self.send(method, params)
        return self.receive()["result"]

    def initialize(self) -> Server:
        client = {"name": "bench", "version": "1"}
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
        expect("serverInfo" in self.ask("initialize", hello), True)
        self.send("notifications/initialized", {}, answered=False)
        return self

    def _calls(self, count: int) -> bytes:
        return b"".join(_CALL % (id, id) for id in itertools.islice(self._ids, count))

    def _check_one(self) -> None:
        message = json.loads(self._readline())
        expect(self._sum_of(message), message["id"] + 1)

    def round_trips(self, count: int) -> Iterator[float]:
        """Microseconds for each of `count` calls, one after another."""
        for _ in range(count):
            call = self._calls(1)
            began = perf_counter()
            self.write(call)
            self._check_one()
            yield (perf_counter() - began) * 1e6

    def throughput(self, count: int, in_flight: int = 64) -> list[float]:
        """Calls a second, when each answer is followed by a new call."""
        began = perf_counter()
        self.write(self._calls(min(in_flight, count)))
        for answered in range(count):
            self._check_one()
            if answered + in_flight < count:
                self.write(_CALL % ((id := next(self._ids)), id))
        return [count / (perf_counter() - began)]

    def call_together(self, calls: list[bytes]) -> None:
        """The cheapest way to make many. Each adds 1 to its own id."""
        self.write(b"".join(calls))
        for _ in calls:
            self._check_one()

    def megabytes(self, field: str = "VmRSS") -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) * 1024 / 1e6

    def wake_ups(self) -> int:
        threads = Path(f"/proc/{self.process.pid}/task").glob("*/status")
        counts = (re.findall(r"ctxt_switches:\s*(\d+)", path.read_text()) for path in threads)
        return sum(int(count) for both in counts for count in both)


def _value(message: Message) -> int:
    return int(message["result"]["value"])


def number_in_text(message: Message) -> int:
    return int(message["result"]["content"][0]["text"])


@dataclass
class Servers:
    """Starts them. `release` is cargo's release folder, and `scratch` is on disk."""

    release: Path
    scratch: Path
    mcp2_python: Path

    def new_state(self) -> Path:
        return self.scratch / f"state-{os.urandom(4).hex()}"

    def rust_tool(self, state: str | Path, *flags: str | Path, stderr: int | None = None) -> Server:
        program = self.release / "examples/rust_tools"
        return Server([program, "serve", "--state", state, *flags], _value, stderr)

    def sidecar(self, state: Path, *flags: str | Path, stderr: int | None = None) -> Server:
        argv: list[str | Path] = [self.release / "sidecall", "serve", "--state", state, *flags]
        return Server(argv, _value, stderr)

    def python_tool(self, state: Path) -> Server:
        return self.sidecar(state, "--tools", HERE / "tools.py", "--python", sys.executable)

    def rmcp(self) -> Server:
        return Server([self.release / "examples/rmcp_peer"], number_in_text)

    def python_mcp(self) -> Server:
        return Server([self.mcp2_python, HERE / "mcp_server.py"], number_in_text)

    def cat(self) -> Server:
        return Server(["cat"], lambda echo: int(echo["params"]["arguments"]["a"]) + 1)
