"""What `sidecall mcp` adds to a call of a Python MCP server."""

from __future__ import annotations

import json
import sys
from functools import partial
from pathlib import Path

from measure import Results
from servers import HERE, Server, Servers, number_in_text

TARGET = 1.15


def calls(results: Results, servers: Servers) -> None:
    for version, python in {"1.x": Path(sys.executable), "2.x": servers.mcp2_python}.items():
        _by_official_client(results, servers, version, python)
    _by_minimal_client(results, servers)


def _gateway(servers: Servers, python: Path, state: str | Path) -> list[str | Path]:
    """The command of `sidecall mcp`, in front of the Python MCP server."""
    config = servers.new_state().with_suffix(".toml")
    argv = json.dumps([str(python), str(HERE / "mcp_server.py")])
    config.write_text(f'[[mcp]]\nname = "bench"\nargv = {argv}\n')
    return [servers.release / "sidecall", "mcp", "--config", config, "--state", state]


def _by_official_client(results: Results, servers: Servers, version: str, python: Path) -> None:
    direct, through = f"mcp {version}, directly", f"mcp {version}, through sidecall"
    commands = {
        direct: [python, HERE / "mcp_server.py"],
        through: _gateway(servers, python, servers.new_state()),
    }
    argv: list[str | Path] = [python, HERE / "mcp_client.py", json.dumps(commands, default=str)]
    with Server(argv, number_in_text) as client:

        def take(name: str) -> list[float]:
            client.write(f"{name}\n".encode())
            return list(json.loads(client.read_line()))

        results.interleave("µs", 80, {name: partial(take, name) for name in commands})
    results.compare(f"The official client and server, {version}", through, direct, at_most=TARGET)


def _by_minimal_client(results: Results, servers: Servers) -> None:
    def gateway(state: str | Path) -> Server:
        return Server(_gateway(servers, servers.mcp2_python, state), number_in_text).initialize()

    with (
        servers.python_mcp().initialize() as direct,
        gateway(servers.new_state()) as recorded,
        gateway(":memory:") as unrecorded,
    ):
        each = {"directly": direct, "through sidecall": recorded, ":memory:": unrecorded}
        results.interleave(
            "µs", 60, {name: partial(it.round_trips, 50) for name, it in each.items()}
        )
    results.compare(
        "The minimal client, and the 2.x server", "through sidecall", "directly", at_most=TARGET
    )
    results.compare("The same, `:memory:`", ":memory:", "directly")
