"""Each grant and each refusal, for each kind of tool, and on each kind of system."""

import contextlib
import os
import re
import subprocess
import tempfile
from pathlib import Path

import pytest

from sandbox_world import KINDS, SECRET, System, World

#: Each system, and the kinds of tool that are tried on it. A command and a model's code start a
#: process for each attempt, which is slow. So each of those meets two systems: one as root and one
#: as a user, one with namespaces and one without.
SYSTEMS = {
    "root": (System(is_root=True), ["python", "mcp", "code"]),
    "user": (System(is_root=False), ["python", "mcp", "command"]),
    "user, Linux 6.8, no namespaces": (
        System(is_root=False, landlock=4, has_namespaces=False),
        ["python", "mcp", "code"],
    ),
    "root, Linux 5.19, no namespaces": (
        System(is_root=True, landlock=2, has_namespaces=False),
        ["python", "mcp", "command"],
    ),
}

READ = r"The sandbox refused /\S+\. To allow it, add it to `read`"
WRITE = r"The sandbox refused to change /\S+\. To allow it, add its folder to `write`"
DENIED = (
    r"(Permission denied|not permitted|cross-device link)(?s:.*)The sandbox (may have )?refused"
)
NETWORK = r"The sandbox refused the network\. To allow it, list the hosts in its `network`"
NOT_BY_PROXY = r"The sandbox refused a connection that does not go through its proxy"

#: A sandbox, an attempt, what that gives without a sandbox, and the error with it.
REFUSALS = [
    ("default", "read {project}/.env", SECRET, READ),
    ("default", "read {project}/../outside", SECRET, READ),
    ("default", "read {project}/data/table", "a row", READ),
    ("default", "list_folder {project}/data", "table", READ),
    ("default", "write {project}/new", "written", DENIED),
    (
        "default",
        "variable GIVEN",
        "given",
        "does not pass on GIVEN. If the tool needs it, add it to `env`",
    ),
    ("granted", "variable API_KEY", SECRET, "does not pass on API_KEY"),
    ("granted", "read {project}/state/note", SECRET, "No setting allows sidecall's own state"),
    ("granted", "write {project}/state/new", "written", "No setting allows sidecall's own state"),
    ("granted", "list_folder {project}/state", "note", "No setting allows sidecall's own state"),
    ("granted", "read {project}/data/../.env", SECRET, READ),
    ("granted", "read_by_symlink {project}/.env", SECRET, DENIED),
    ("granted", "read_by_hard_link {project}/.env {project}/out/link", SECRET, DENIED),
    ("granted", "read_by_hard_link {project}/data/table {project}/out/link", "a row", WRITE),
    ("granted", "read_by_rename {project}/.env {project}/out/moved", SECRET, READ),
    ("granted", "read /proc/self/root{project}/.env", SECRET, READ),
    ("granted", "read /proc/{pid}/root{project}/.env", SECRET, DENIED),
    ("granted", "in_child cat {project}/.env", SECRET, READ),
    ("granted", "in_child sh -c 'echo x > {project}/data/new'", "", WRITE),
    ("granted", "write {project}/data/new", "written", WRITE),
    ("granted", "write {project}/data/empty", "written", WRITE),
    ("granted", "truncate {project}/data/table", "done", DENIED),
    ("granted", "truncate_by_opening {project}/data/empty", "done", DENIED),
    ("granted", "change_mode {project}/.env", "done", DENIED),
    ("granted", "change_mode_by_symlink {project}/.env", "done", DENIED),
    ("granted", "change_mode_by_descriptor {project}/data/table", "done", DENIED),
    ("granted", "change_times {project}/data/table", "2", DENIED),
    (
        "granted",
        "read /proc/{pid}/environ",
        SECRET,
        "No setting allows a look into other processes",
    ),
    ("granted", "send_signal {pid}", "done", DENIED),
    ("granted", "signal_group {pid}", "done", DENIED),
    ("granted", "slow_down {pid}", "done", DENIED),
    ("granted", "trace {pid}", "done", DENIED),
    ("granted", "unix {project}/out/socket", "reached", DENIED),
    ("granted", "unix_by_symlink {project}/out/socket", "reached", DENIED),
    ("granted", "unix_by_rename {project}/out/socket", "reached", DENIED),
    ("granted", "unix {abstract}", "reached", DENIED),
    ("granted", "unix_datagram {project}/out/datagrams", "sent 1", DENIED),
    ("open", "unix {project}/out/socket", "reached", DENIED),
    ("open", "unix {abstract}", "reached", DENIED),
    ("default", "tcp {http}", "reached", NETWORK),
    ("default", "udp {udp}", "reached", NETWORK),
    ("default", "fetch http://127.0.0.1:{http}/", "reached", NETWORK),
    ("hosts", "tcp {http}", "reached", NOT_BY_PROXY),
    ("hosts", "udp {udp}", "reached", NOT_BY_PROXY),
    ("hosts", "fetch http://other.test:{http}/", "reached", r"refused other\.test:\d+\. To allow"),
    ("hosts", "fetch http://files.test:{http}/", "reached", r"refused files\.test:\d+\. To allow"),
    ("hosts", "fetch https://other.test:{https}/ {project}/data/cert.pem", "reached", "other.test"),
    (
        "names",
        "fetch http://api.test:{http}/",
        "reached",
        r"private\. To allow it, add 127\.0\.0\.1:",
    ),
    ("names", "fetch http://127.0.0.1:{http}/", "reached", r"refused 127\.0\.0\.1:\d+\. To allow"),
    ("bounded", "write_bytes 1000001", "wrote", "a file over 976.6 KiB.*raise its `file_size`"),
]

#: A sandbox, an attempt, and what that gives.
GRANTS = [
    ("default", "write_own_file", "written"),
    ("default", "read /etc/passwd", "root"),
    ("default", "in_child echo hello", "hello"),
    ("default", "signal_own_child", "-15"),
    ("granted", "variable GIVEN", "given"),
    ("granted", "read {project}/data/table", "a row"),
    ("granted", "list_folder {project}/data", "table"),
    ("granted", "read_by_symlink {project}/data/table", "a row"),
    ("granted", "write {project}/out/new", "written"),
    ("granted", "read_by_rename {project}/out/old {project}/out/moved", "a row"),
    ("granted", "change_mode_by_symlink {project}/out/old", "done"),
    ("granted", "change_times {project}/out/old", "2"),
    ("open", "tcp {http}", "reached"),
    ("open", "udp {udp}", "reached"),
    ("hosts", "fetch http://api.test:{http}/", "reached"),
    ("hosts", "fetch http://a.b.files.test:{http}/", "reached"),
    ("hosts", "fetch https://api.test:{https}/ {project}/data/cert.pem", "reached"),
    ("bounded", "hold_memory 100 0.1", "held 100"),
    ("bounded", "hold_processes 3 0.1", "held 3"),
    ("bounded", "write_bytes 1000000", "wrote 1000000"),
]


@pytest.fixture(scope="module", params=SYSTEMS)
def world(request, binary, stand_ins):
    system, kinds = SYSTEMS[request.param]
    if system.is_root and os.geteuid() != 0:
        pytest.skip("the tests do not run as root")
    trial = [*system.as_its_user(), "/usr/bin/env", "unshare", "--user", "--net", "--map-root-user"]
    if system.has_namespaces and subprocess.run([*trial, "true"]).returncode != 0:
        system = system._replace(has_namespaces=False)
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("SIDECALL_BIN", system.write_launcher(folder / "sidecall", binary, stand_ins))
        patch.setenv("GIVEN", "given")
        patch.setenv("API_KEY", SECRET)
        # An attempt without a sandbox makes temporary folders, and nothing else removes them.
        (folder / "tmp").mkdir()
        patch.setenv("TMPDIR", str(folder / "tmp"))
        world = World(folder, system, kinds, stack)
        world.start(patch)
        yield world


def possible_in(world, rows):
    """The rows whose sandbox the system can give."""
    return [row for row in rows if row[0] in world.sandboxes()]


def test_what_is_refused_works_without_the_sandbox(world):
    for sandbox, attempt, unconfined, error in possible_in(world, REFUSALS):
        for kind in world.kinds:
            outcome = world.attempt(kind, sandbox, attempt)
            assert not outcome.ok and re.search(error, outcome.text), (kind, attempt, outcome.text)
            assert SECRET not in outcome.text
        outcome = world.attempt("python", "none", attempt)
        assert outcome.ok and unconfined in outcome.text, (attempt, outcome.text)


def test_what_is_granted_works(world):
    for sandbox, attempt, expected in possible_in(world, GRANTS):
        for kind in world.kinds:
            outcome = world.attempt(kind, sandbox, attempt)
            assert outcome.ok and expected in outcome.text, (kind, attempt, outcome.text)


def test_without_a_sandbox_no_kind_of_tool_is_confined(world):
    for kind in world.kinds:
        assert world.attempt(kind, "none", "read {project}/.env") == (True, SECRET), kind


@pytest.mark.parametrize(
    ("attempt", "error"),
    [
        ("hold_memory 250", "more than 200.0 MiB of memory. To allow more, raise its `memory`."),
        ("hold_processes 4", "more than 4 processes. To allow more, raise its `processes`."),
    ],
    ids=["memory", "processes"],
)
def test_past_a_bound_it_is_stopped_and_the_next_call_runs(world, attempt, error):
    assert world.attempt("python", "none", f"{attempt} 0.1").ok
    for kind in world.kinds:
        outcome = world.attempt(kind, "bounded", f"{attempt} 600")
        assert not outcome.ok and error in outcome.text, (kind, outcome.text)
        assert world.attempt(kind, "bounded", "write_own_file").ok, kind


def test_a_refused_host_is_in_the_ledger_of_its_call_alone(world):
    if not world.system.has_namespaces:
        pytest.skip("this system gives no network namespace")
    for kind in KINDS:
        world.attempt(kind, "hosts", "fetch http://Other.test:{http}/")
        world.attempt(kind, "hosts", "fetch http://api.test:{http}/")
        allowed, refused = world.executor.ledger(limit=2)
        assert refused["refusedHosts"] == [f"other.test:{world.names['http']}"], kind
        assert "refusedHosts" not in allowed, kind


def test_the_tools_run_as_the_systems_user(world):
    user = world.attempt("command", "default", "in_child id -u").text
    assert (int(user) == 0) == world.system.is_root
