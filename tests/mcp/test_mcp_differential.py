"""What the official clients see through `sidecall mcp` differs only as the manual's table says."""

import base64
import contextlib
import fcntl
import json
import os
import re
import subprocess
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

import visits
from visit_kit import MODERN, Client

HERE = Path(__file__).parent
MANUAL = HERE.parent.parent / "docs/mcp-reference.md"
PACKAGES = HERE / "typescript/node_modules/@modelcontextprotocol"
ENVIRONMENTS = {"1": "main", "2": "successors"}
ABSENT = "(absent)"

# Each pair costs some seconds, so only the richest server meets every client.
PAIRS = [
    ("python-1", "everything"),
    ("python-2", "everything"),
    ("typescript-1", "everything"),
    ("typescript-2", "everything"),
    ("python-1", "filesystem"),
    ("typescript-2", "filesystem"),
    ("typescript-1", "library-1"),
    ("python-2", "library-2"),
    ("typescript-1", "library-2"),
]

# What differs between two direct visits.
VARYING = {
    r"\d+:\d\d:\d\d(\s[AP]M)?": "TIME",
    r"\w{3} \w{3} \d\d \d{4} TIME": "DATE",
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}": "UUID",
}


def steady(value, folder, key=None):
    if isinstance(value, dict):
        return {key: steady(each, folder, key) for key, each in value.items()}
    if isinstance(value, list):
        return [steady(each, folder) for each in value]
    if not isinstance(value, str):
        return value
    if key == "blob":
        # Some blobs tell the time.
        value = base64.b64decode(value, validate=True).decode("latin-1")
    for pattern, name in VARYING.items():
        value = re.sub(pattern, name, value)
    return value.replace(str(folder), "FOLDER")


def differences(direct, through, path=()):
    """Yields the path and both values of each field that differs."""
    if path and path[-1] == "_meta":
        # So that a row can name the one key that is added.
        direct, through = ({} if side == ABSENT else side for side in (direct, through))
    if isinstance(direct, list) and isinstance(through, list):
        direct, through = ({str(n): v for n, v in enumerate(side)} for side in (direct, through))
    if isinstance(direct, dict) and isinstance(through, dict):
        for key in direct | through:
            yield from differences(direct.get(key, ABSENT), through.get(key, ABSENT), (*path, key))
    elif direct != through or isinstance(direct, bool) != isinstance(through, bool):
        yield ".".join(path), direct, through


def rows():
    """Each row of the table, by each pattern that is in backticks in its first column."""
    section = MANUAL.read_text().split("## What differs through sidecall\n")[1].split("\n## ")[0]
    _, _, *lines = re.findall(r"^\|(.*?)\|(.*)", section, re.MULTILINE)
    assert lines and all("`" in first for first, _ in lines), "each row must name a field"
    return {pattern: rest for first, rest in lines for pattern in re.findall(r"`(.*?)`", first)}


def covers(pattern, path, direct, through):
    """`FIELD` covers all inside the field. `FIELD=VALUE` covers only adding it, with that value."""
    field, _, value = pattern.partition("=")
    if value:
        return fnmatchcase(path, field) and (direct, json.dumps(through)) == (ABSENT, value)
    return fnmatchcase(path, field) or fnmatchcase(path, f"{field}.*")


@contextlib.contextmanager
def running(server, python_of):
    """Yields how a client reaches the server, and how sidecall does."""
    name, _, major = server.partition("-")
    if name != "library":
        given = ["given"] if name == "filesystem" else []
        reach = {"argv": ["node", str(PACKAGES / f"server-{name}/dist/index.js"), *given]}
        yield reach, reach
        return
    argv = [python_of(ENVIRONMENTS[major]), HERE / "library_server.py"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as process:
        try:
            origin = f"http://127.0.0.1:{int(process.stdout.readline())}"
            # Where it may, sidecall settles for an older revision.
            path = "/modern" if major == "2" else "/mcp"
            yield {"url": f"{origin}/mcp"}, {"url": origin + path}
        finally:
            process.kill()


def visit(client_name, server, reach, folder, python_of):
    """All that the client sees in one visit."""
    language, _, major = client_name.partition("-")
    if language == "python":
        argv = [python_of(ENVIRONMENTS[major]), HERE / "driven_client.py"]
    else:
        argv = ["node", HERE / "typescript/driven_client.mjs"]
    for name in ("root", "given"):
        (folder / name).mkdir(parents=True)
    roots = [{"uri": (folder / "root").as_uri(), "name": "The project"}]
    # The developer's variables stay out. The last one forbids server-everything any download.
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "GZIP_ALLOWED_DOMAINS": "invalid"}
    settings = {"major": int(major), "roots": roots, **reach}
    with Client(argv, settings, cwd=folder, env=env) as client:
        client.greet()
        getattr(visits, server.partition("-")[0])(client, folder)
    assert set(client.seen["tools"]) <= client.called, "a tool is never called"
    return steady(client.seen, folder)


def compare(client, server, folder, binary, python_of):
    assert PACKAGES.is_dir(), "run `npm ci` in tests/mcp/typescript"
    with running(server, python_of) as (directly, behind):
        direct = visit(client, server, directly, folder / "direct", python_of)
        [(key, value)] = behind.items()
        config = folder / "gateway/sidecall.toml"
        config.parent.mkdir()
        config.write_text(f"[[mcp]]\nname = 'behind'\n{key} = {json.dumps(value)}\n")
        gateway = {
            "argv": [binary, "mcp", "--config", str(config), "--state", str(folder / "state")]
        }
        through = visit(client, server, gateway, config.parent, python_of)
    return list(differences(direct, through))


@pytest.fixture(scope="session")
def compared(binary, python_of, tmp_path_factory):
    """`compared(client, server)` lists the differences. All of xdist's workers share one run."""
    shared = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        shared = shared.parent

    def compared(client, server):
        with open(shared / f"{client}-{server}.json", "a+") as kept:
            fcntl.flock(kept, fcntl.LOCK_EX)
            if not os.fstat(kept.fileno()).st_size:
                folder = tmp_path_factory.mktemp("visit")
                kept.write(json.dumps(compare(client, server, folder, binary, python_of)))
            kept.seek(0)
            return json.load(kept)

    return compared


@pytest.mark.parametrize(("client", "server"), PAIRS)
def test_every_difference_has_a_row(compared, client, server):
    found = compared(client, server)
    is_other_revision = any(path == "greeting.protocolVersion" for path, _, _ in found)
    # A row about the newer revision excuses nothing where both visits speak the same one.
    known = [pattern for pattern, row in rows().items() if is_other_revision or MODERN not in row]
    unlisted = [
        f"{path}\n  directly: {direct!r:.300}\n  through:  {through!r:.300}"
        for path, direct, through in found
        if not any(covers(pattern, path, direct, through) for pattern in known)
    ]
    assert not unlisted, "\n".join(["docs/mcp-reference.md has no row for:", *unlisted])


# Run alone, it makes every visit itself.
@pytest.mark.timeout(300)
def test_every_row_is_seen(compared):
    found = [difference for pair in PAIRS for difference in compared(*pair)]
    assert [pattern for pattern in rows() if not any(covers(pattern, *d) for d in found)] == []


def test_failures_come_through_as_their_rows_say(compared):
    """A row excuses any change of its field, so what takes the field's place is checked here."""
    found = compared("typescript-1", "everything") + compared("typescript-1", "library-2")
    through = {path.removeprefix("call."): value for path, _, value in found}
    assert "'b' is required" in through["invalid-arguments.content.0.text"]
    assert through["repairable-arguments.content.0.text"] == "The sum of 1 and 2 is 3."
    assert through["unknown-argument.isError"] is True
    assert through["unknown-tool.error"]["code"] == -32602
    assert through["json-rpc-error.isError"] is True
    assert "The library is closed." in through["json-rpc-error.content"][0]["text"]
    details = through["json-rpc-error._meta.sidecall/call"]["serverError"]
    assert (details["code"], details["data"]) == (-32050, {"opens": 9})
