"""Giving a sandbox to tools, seeing it, and what happens when it cannot be had."""

import json
import os
import subprocess
import sys

import pytest

from sidecall import (
    ApprovalPending,
    DeferredApproval,
    InvalidFileError,
    LimitExceededError,
    Sandbox,
    SidecarError,
    ToolDefinitionError,
    ToolFailedError,
    UnknownApprovalError,
    __version__,
    service,
    tool,
)

READER = "def read(path: str) -> str:\n    return open(path).read()\n"
CAT = '[[command]]\nname = "cat"\nargv = ["cat", "{path}"]\n'


def reader(**options):
    def read(path: str) -> str:
        with open(path) as file:
            return file.read()

    return tool(read, **options)


def run(binary, *arguments):
    done = subprocess.run([binary, *arguments], capture_output=True, text=True)
    return done.returncode, " ".join((done.stdout + done.stderr).split())


def test_an_executors_sandbox_holds_every_tool_without_its_own(serve, project):
    (project / "tools.py").write_text(READER.replace("read(path", "in_file(path"))
    own, free = reader(name="own", sandbox=Sandbox(read=".env")), reader(name="free", isolate=False)
    executor = serve(reader(), own, free, modules=["tools.py"], toml=CAT, sandbox=Sandbox())
    for name in ("read", "in_file", "cat"):
        with pytest.raises(ToolFailedError, match="The sandbox refused"):
            executor.call(name, {"path": ".env"})
    assert {executor.call(name, {"path": ".env"}) for name in ("own", "free")} == {"KEY=hunter2"}
    assert executor.registry["cat"].sandbox == Sandbox()


@pytest.mark.parametrize("how", ["pickled", "file"])
def test_confinement_begins_before_the_import(serve, project, monkeypatch, how):
    (project / "eager.py").write_text(f"open('.env').close()\n{READER}")
    monkeypatch.syspath_prepend(project)
    monkeypatch.delitem(sys.modules, "eager", raising=False)
    given = {"modules": ["eager.py"]} if how == "file" else {}
    tools = [] if given else [__import__("eager").read]
    serve(*tools, isolate=True, **given).start()
    with pytest.raises((InvalidFileError, ToolDefinitionError), match=r"(?s)eager.py:1.*refused"):
        serve(*tools, sandbox=Sandbox(), **given).start()


KEYED = """
import os
TOKEN, FROM_VAULT = os.environ.get("API_KEY"), None
SETTINGS = {"mode": "test", "header": f"Bearer {TOKEN}"}

def only_for_the_host():
    return TOKEN

def look(names: list[str]) -> list:
    return [SETTINGS, *map(globals().get, names)]
"""


def test_a_key_in_a_module_is_shipped_only_if_it_is_given(serve, project, monkeypatch, caplog):
    (project / "keyed.py").write_text(KEYED)
    monkeypatch.syspath_prepend(project)
    monkeypatch.setenv("API_KEY", "hunter2-hunter2")
    keyed = __import__("keyed")
    keyed.FROM_VAULT = "swordfish"

    def seen(**options):
        return str(serve(keyed.look, **options).call("look", {"names": ["TOKEN", "FROM_VAULT"]}))

    assert seen(isolate=True).count("hunter2-hunter2") == 2 and "swordfish" in seen(isolate=True)
    assert seen(sandbox=Sandbox(env=["API_KEY"])).count("hunter2-hunter2") == 2
    assert seen(sandbox=Sandbox()) == str([{"mode": "test", "header": "Bearer None"}, None, None])
    assert "keyed.TOKEN differs in this process and in its workers" in caplog.text


@pytest.mark.parametrize("error", ["FileNotFoundError", "ModuleNotFoundError", "FilePermError"])
def test_an_ordinary_error_is_not_laid_to_the_sandbox(serve, error):
    def fail() -> None:
        raise type(error, (Exception,), {})("'x'")

    with pytest.raises(ToolFailedError, match=f"{error}: 'x'$"):
        serve(tool(fail, sandbox=Sandbox())).call("fail")


def test_a_granted_file_that_is_replaced(serve, project):
    box = Sandbox(read=[".env"])
    executor = serve(reader(sandbox=box), reader(name="with_state", sandbox=box, workers=1))
    assert executor.call("read", {"path": ".env"}) == executor.call("with_state", {"path": ".env"})
    (project / "new").write_text("new")
    (project / "new").rename(".env")
    assert executor.call("read", {"path": ".env"}) == "new"
    with pytest.raises(ToolFailedError, match="has been replaced since this process was granted"):
        executor.call("with_state", {"path": ".env"})


def test_the_variables_are_the_stated_ones(serve, monkeypatch):
    for name in ("API_KEY", "TZ", "LC_TIME", "SIDECALL_LEDGER_KEY"):
        monkeypatch.setenv(name, "C" if name == "LC_TIME" else "x" * 32)
    toml = '[[command]]\nname = "env"\nargv = ["env"]\nenv = { MODE = "1" }\nsandbox = "box"\n'
    printed = serve(toml=f'{toml}[sandbox.box]\nenv = ["TZ", "SIDECALL_LEDGER_KEY"]').call("env")
    names = {line.partition("=")[0] for line in printed.splitlines()}
    always = {"PATH", "HOME", "TMPDIR", "PYTHONPATH", "SIDECALL_IDEMPOTENCY_KEY"}
    if_set = {name for name in os.environ if name.startswith(("LC_", "LD_LIBRARY_PATH"))}
    assert names - {"LANG"} == always | if_set | {"TZ", "MODE"}


def test_a_worker_in_any_language(serve, project):
    start = "from sidecall._worker import main; main()"
    (project / "tools.py").write_text(READER)
    source = json.dumps({"version": __version__, "file": str(project / "tools.py")})
    (project / "worker.py").write_text(start)
    argv = json.dumps([sys.executable, "worker.py", source])
    executor = serve(toml=f'[[worker]]\nargv = {argv}\nsandbox = "box"\n[sandbox.box]')
    assert executor.call("read", {"path": "tools.py"}) == READER
    with pytest.raises(ToolFailedError, match="The sandbox refused"):
        executor.call("read", {"path": ".env"})


def test_a_tool_in_a_file_can_ask_for_a_sandbox_but_not_for_another(serve, project, binary):
    marked = f"from sidecall import Sandbox, tool\n@tool(sandbox=Sandbox(read=[%r]))\n{READER}"
    (project / "tools.py").write_text(marked % "tools.py")
    with pytest.raises(ToolFailedError, match="The sandbox refused"):
        serve(modules=["tools.py"]).call("read", {"path": ".env"})
    (project / "tools.py").write_text(marked % "missing")
    status, text = run(binary, "check", "tools.py")
    assert status == 1 and "its sandbox cannot read" in text
    (project / "tools.py").write_text(marked % ".env")
    (project / "sidecall.toml").write_text(
        '[[python]]\nfile = "tools.py"\nsandbox = "b"\n[sandbox.b]'
    )
    status, text = run(binary, "check")
    assert status == 1 and "'read' is left out: it asks for a sandbox of its own" in text


def test_a_bound_is_named_for_programs_too(serve):
    def eat() -> int:
        held = []
        while len(held) < 100:
            held.append(b"x" * (10 << 20))
            __import__("time").sleep(0.01)
        return len(held)

    with pytest.raises(LimitExceededError) as caught:
        serve(tool(eat, sandbox=Sandbox(memory=100_000_000))).call("eat")
    assert (caught.value.limit, caught.value.max) == ("sandbox.memory", 100_000_000)


def test_an_approver_sees_the_sandbox_and_another_one_voids_the_approval(serve, project, binary):
    box = Sandbox(read=[".env"], network=True, env=["TZ"], memory=1 << 30)
    first = serve(reader(confirm=True, sandbox=box), approval=DeferredApproval())
    ids = []
    for path in (".env", "./.env"):
        with pytest.raises(ApprovalPending) as pending:
            first.call("read", {"path": path})
        ids.append(pending.value.approval_id)
    line = f"In a sandbox: reads {project}/.env; the whole network; is given TZ; memory 1.0 GiB"
    request = first.approvals()[0]
    assert request.sandbox == box and line in request.text
    assert run(binary, "approvals", "approve", ids[0])[0] == 0
    first.respond(ids[1], True)
    assert serve(reader(confirm=True, sandbox=box)).resume(ids[0]) == "KEY=hunter2"
    with pytest.raises(UnknownApprovalError) as caught:
        serve(reader(confirm=True, isolate=True)).resume(ids[1])
    assert caught.value.why == "void"


@pytest.mark.parametrize("grant", ["state", "state/logs", ".", "/", "link"])
@pytest.mark.parametrize("key", ["read", "write"])
def test_a_grant_that_reaches_the_state_is_refused(serve, project, key, grant):
    (project / "link").symlink_to("state")
    with pytest.raises(ToolDefinitionError, match="would reach the state in"):
        serve(reader(sandbox=Sandbox(**{key: [grant]})), state="state").start()


def test_the_states_of_other_projects_are_out_of_reach_too(serve, project, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(project / "home/state"))
    with pytest.raises(ToolDefinitionError, match="would reach the state in"):
        serve(reader(sandbox=Sandbox(write=["home"])), state=":memory:").start()


def test_a_link_that_a_tool_has_planted_widens_no_grant(serve, project):
    (project / "out/notes").mkdir(parents=True)
    toml = f'{CAT}sandbox = "box"\n[sandbox.box]\nread = ["out/notes"]\nwrite = ["out"]'
    running = serve(toml=toml)
    running.start()
    (project / "out/notes").rmdir()
    (project / "out/notes").symlink_to(project / ".env")
    with pytest.raises(ToolFailedError, match="it has become a link"):
        running.call("cat", {"path": ".env"})
    with pytest.raises(InvalidFileError, match="a link in a folder that it can change"):
        serve(toml=toml).start()


def test_a_link_among_its_shared_memory_leads_nowhere(serve, project, monkeypatch):
    def peek(path: str) -> str:
        os.symlink(path, f"{os.environ['TMPDIR']}/../shm/link")
        return os.read(os.open("/dev/shm/link", os.O_NOFOLLOW), 100).decode()

    (project / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(project / "tmp"))
    executor = serve(tool(peek, sandbox=Sandbox(write=["tmp"])))
    with pytest.raises(ToolFailedError, match="Too many levels of symbolic links"):
        executor.call("peek", {"path": str(project / ".env")})


@pytest.mark.parametrize(
    ("system", "settings", "missing"),
    [
        (
            {"landlock": 0},
            "",
            "needs the Landlock of Linux 5.19 or later, and this kernel has none",
        ),
        ({"landlock": 1}, "", "this kernel's Landlock is too old"),
        ({"has_namespaces": False}, 'network = ["a.test"]', "a list of hosts needs a network name"),
    ],
)
def test_what_cannot_be_enforced_is_not_served(serve, project, pretend, system, settings, missing):
    binary = pretend(**system)
    (project / "tools.py").write_text(f"open('imported', 'w')\n{READER}")
    for table in (
        CAT,
        '[[python]]\nfile = "tools.py"\n',
        '[[mcp]]\nname = "m"\nargv = ["touch", "imported"]\n',
        '[[worker]]\nargv = ["touch", "imported"]\n',
    ):
        with pytest.raises(InvalidFileError, match=missing):
            serve(toml=f'{table}sandbox = "box"\n[sandbox.box]\n{settings}').start()
    status, text = run(binary, "check")
    assert status == 1 and text.count(missing) == 2
    with pytest.raises(ToolDefinitionError, match=missing):
        serve(reader(sandbox=Sandbox(network=["a.test"] if settings else False))).start()
    assert not (project / "imported").exists()


def test_check_shows_the_grants_and_the_system(project, binary):
    settings = 'read = [".env"]\nwrite = ["out"]\nprocesses = 3\nfile_size = "2MiB"'
    unused = '[sandbox.web]\nnetwork = ["*.example.com"]'
    (project / "sidecall.toml").write_text(
        f'{CAT}sandbox = "box"\n[sandbox.box]\n{settings}\n{unused}'
    )
    status, text = run(binary, "check")
    assert status == 0
    assert (
        f"The sandbox 'box' holds cat: reads {project}/.env; writes {project}/out; no network; "
        "processes 3; file_size 2.0 MiB."
    ) in text
    assert "The sandbox 'web' holds no tool: no files but its own; reaches *.example.com." in text
    assert "of Landlock, can enforce a sandbox's files" in text
    assert "would reach the state" in run(binary, "check", "--state", "out/state")[1]


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        (f'{CAT}sandbox = "bx"\n[sandbox.box]', "there is no [sandbox.bx]"),
        (f"{CAT}sandbox = true", "give the name of a [sandbox.NAME] table"),
        (f'{CAT}sandbox = "b"\n[sandbox.b]\nread = ["missing"]', "missing: No such file"),
        ('[sandbox]\nread = ["data"]', "as in [sandbox.reports]"),
        ('[sandbox.b]\nreed = ["data"]', "did you mean 'read'?"),
        ('[sandbox.b]\nread = "data"', 'write ["data"]'),
        ('[sandbox.b]\nnetwork = "a.test"', "must be true, false or a list of hosts"),
        ('[sandbox.b]\nnetwork = ["https://a.test"]', "leave out any scheme"),
        ('[sandbox.b]\nenv = ["A=1"]', "takes the names of variables"),
        ('[sandbox.b]\nmemory = "lots"', '"lots" is not a size'),
        ("[sandbox.b]\nmemory = 0", "must be a size above 0"),
        ("[sandbox.b]\nprocesses = 0", "1 or more"),
    ],
)
def test_a_mistake_in_the_file_is_named_with_its_place(project, binary, toml, message):
    (project / "sidecall.toml").write_text(toml)
    status, text = run(binary, "check")
    assert status == 1 and message in text and "sidecall.toml:" in text, text


def test_mistakes_in_python(serve):
    class Shop:
        @tool(sandbox=Sandbox())
        def buy(self) -> None: ...

    for make, message in [
        (lambda: Sandbox(env={"KEY": "hunter2"}), "must be a list of the names of variables.$"),
        (lambda: Sandbox(network=None), "True, False or a list of hosts"),
        (lambda: Sandbox(processes="4"), "a whole number"),
        (lambda: reader(sandbox=True), r"must be Sandbox\(...\)"),
        (lambda: serve(reader(sandbox=Sandbox(), isolate=False)), "must be isolated"),
        (lambda: service(Shop), "give 'workers' and 'sandbox' to service"),
        (lambda: serve(reader(sandbox=Sandbox(read=[""]))).start(), "is not a path"),
        (lambda: serve(reader(sandbox=Sandbox(network=["*"]))).start(), "set network to true"),
    ]:
        with pytest.raises(ToolDefinitionError, match=message):
            make()
    with pytest.raises(SidecarError, match='"lots" is not a size'):
        serve(sandbox=Sandbox(memory="lots")).start()


def test_a_hosts_own_tool_cannot_claim_a_sandbox(serve):
    declared = {"name": "here", "inputSchema": {"type": "object"}, "sandbox": {}}
    answer = serve()._request("tools/register", {"tools": [declared]})
    assert "would run in the host's own process" in answer["skipped"][0]["reason"]
