"""`SidecallCodeExecutor` on whichever AutoGen this environment has, beside the local executor."""

import asyncio
import os
import shutil
import sys

import pytest

from bridge_drivers import HAS_07
from scripted_model import Call, repeat_result
from sidecall import Decision, Executor, Paused, Sandbox, SidecallError, ToolDefinitionError

if HAS_07:
    from autogen_agentchat.agents import AssistantAgent, CodeExecutorAgent
    from autogen_core import CancellationToken
    from autogen_core.code_executor import CodeBlock
    from autogen_ext.code_executors.local import LocalCommandLineCodeExecutor
    from autogen_ext.models.openai import OpenAIChatCompletionClient
    from autogen_ext.tools.code_execution import PythonCodeExecutionTool

    from sidecall.integrations import autogen as bridge
else:
    from autogen import ConversableAgent
    from autogen.coding import CodeBlock, LocalCommandLineCodeExecutor

    from sidecall.integrations import autogen_v02 as bridge

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="a sandbox needs Linux"),
    pytest.mark.filterwarnings("ignore:Using LocalCommandLine", "ignore:No approval function"),
]
only_07 = pytest.mark.skipif(not HAS_07, reason="AutoGen 0.7 has this")
ASK_ABOUT_SHELL = """
[[rule]]
tool = "execute_code"
when = "args.language != 'python'"
action = "ask"
"""
TWO_BLOCKS = """
```python
# filename: count.py
open('runs', 'a').write('x')
```
```sh
cat count.py >/dev/null && cat runs
```
"""
CASES = {
    "streams": [("python", "import sys; print('out é\\r'); print('err', file=sys.stderr)")],
    "a traceback": [("Python", "1 / 0"), ("python", "print('never')")],
    "files between blocks": [("py", "open('n', 'w').write('4')"), ("bash", "cat n; echo $0")],
    "a named file": [("python", "# filename: mod.py\nN = 2"), ("sh", "python -Bc 'import mod'")],
    "an exit code": [("shell", "echo bye; exit 3")],
    "a signal": [("sh", "kill -TERM $$")],
    "an unknown language": [("sh", "echo first"), ("cobol", "STOP RUN.")],
    "a page": [("html", "<p>Hello</p>")],
    "a name outside": [("sh", "echo first"), ("python", "# filename: ../x.py\nprint(1)")],
    "much on stderr": [("python", "import sys; sys.stderr.write('e' * 100_000)")],
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}")
    (tmp_path / "sidecall.toml").write_text(ASK_ABOUT_SHELL)
    return tmp_path


def run(runner, *blocks):
    blocks = [CodeBlock(language=language, code=code) for language, code in blocks]
    if HAS_07:
        return asyncio.run(runner.execute_code_blocks(blocks, CancellationToken()))
    return runner.execute_code_blocks(blocks)


def seen(runner, blocks):
    """All that a caller can see of a run. It leaves the folder empty."""
    result = run(runner, *blocks)
    files = {each.name: each.read_text() for each in runner.work_dir.iterdir()}
    for name in files:
        (runner.work_dir / name).unlink()
    return type(result), result.exit_code, result.output, result.code_file, files


@pytest.mark.parametrize("sandbox", [None, False], ids=["sandboxed", "not sandboxed"])
def test_the_results_match_the_local_executors(executor, folder, sandbox):
    ours = bridge.SidecallCodeExecutor(executor, work_dir="work", sandbox=sandbox)
    local = LocalCommandLineCodeExecutor(work_dir=folder / "work")
    for name, blocks in CASES.items():
        assert seen(ours, blocks) == seen(local, blocks), name


def test_a_timeout_matches_too(executor, folder):
    ours = bridge.SidecallCodeExecutor(executor, work_dir="work", timeout=1)
    local = LocalCommandLineCodeExecutor(work_dir=folder / "work", timeout=1)
    blocks = [("python", "import time; time.sleep(600)")]
    assert seen(ours, blocks) == seen(local, blocks)
    assert executor.ledger()[0]["outcome"] == "timeout"


def test_it_is_kept_to_its_folder_and_what_it_is_granted(executor, folder):
    for name in ("secret", "data"):
        (folder / name).write_text(name)
    runner = bridge.SidecallCodeExecutor(executor, work_dir="work", sandbox=Sandbox(read=["data"]))
    assert run(runner, ("sh", "cp ../data . && cat data")).output == "data"
    refused = run(runner, ("sh", "cat ../secret"))
    assert refused.exit_code == 1 and f"The sandbox refused {folder}/secret" in refused.output
    with pytest.raises(ToolDefinitionError, match="would reach the state"):
        run(
            bridge.SidecallCodeExecutor(executor, work_dir=os.environ["SIDECALL_STATE"]), ("sh", "")
        )


def test_each_block_sees_the_files_as_they_are_now(binary, folder, monkeypatch):
    def save(name, text):
        (folder / "new").write_text(text)
        (folder / "new").rename(folder / name)

    (folder / "library").mkdir()
    monkeypatch.setenv("PYTHONPATH", f"{folder}/library:{os.environ['PYTHONPATH']}")
    save("data", "1"), save("library/helper.py", "N = 1")
    block = "python", "import helper; print(helper.N, open('../data').read(), file=open('n', 'w'))"
    with Executor() as executor:
        runner = bridge.SidecallCodeExecutor(
            executor, work_dir="work", sandbox=Sandbox(read="data")
        )
        for change, expected in [
            (lambda: None, "1 1\n"),
            (lambda: save("data", "2"), "1 2\n"),
            (lambda: save("library/helper.py", "N = 22"), "22 2\n"),
            (lambda: shutil.rmtree("work"), "22 2\n"),
        ]:
            change()
            assert run(runner, block).output == ""
            assert (folder / "work/n").read_text() == expected


def test_links_that_the_code_leaves_lead_nothing_out_of_its_folder(executor, folder):
    (folder / "outside").mkdir()
    (folder / "outside/kept.sh").write_text("kept")
    runner = bridge.SidecallCodeExecutor(executor, work_dir="work")
    swap = "# filename: sub/kept.sh\nmv sub old; ln -s ../outside sub; ln -s sub/kept.sh link.sh"
    assert run(runner, ("sh", swap)).exit_code == 0
    assert run(runner, ("sh", "# filename: link.sh\necho")).exit_code == 1
    executor.call("execute_code", {"language": "sh", "code": "", "filename": "link.sh"})
    for name in ("sub/kept.sh", "../outside/kept.sh", f"{folder}/outside/kept.sh"):
        with pytest.raises(SidecallError, match=r"could not be written|inside the working folder"):
            executor.call("execute_code", {"language": "sh", "code": "", "filename": name})
    assert (folder / "outside/kept.sh").read_text() == "kept"


def test_nor_does_a_link_in_the_place_of_the_folder_itself(executor, folder):
    def new_runner(executor):
        return bridge.SidecallCodeExecutor(
            executor, work_dir="out/work", sandbox=Sandbox(write="out")
        )

    (folder / "outside").mkdir()
    runner = new_runner(executor)
    assert run(runner, ("sh", "cd ..; mv work old; ln -s ../outside work")).exit_code == 0
    assert "could not be written" in run(runner, ("sh", "echo")).output
    with Executor() as later, pytest.raises(ToolDefinitionError, match="leads elsewhere"):
        run(new_runner(later), ("sh", "echo"))
    assert not list((folder / "outside").iterdir())


def test_rules_approval_and_the_ledger_apply(binary):
    asked = []

    def approve(request):
        asked.append(request)
        is_rash = "rm" in request.arguments["code"]
        return Decision.deny("Not that.") if is_rash else Decision.approve()

    with Executor(config="sidecall.toml", approval=approve) as executor:
        runner = bridge.SidecallCodeExecutor(executor)
        result = run(runner, ("python", "print(1)"), ("sh", "echo 2"), ("sh", "rm *"))
        assert result.exit_code == 1 and result.output.startswith("1\n2\n")
        assert "Not that." in result.output
        assert [each.sandbox for each in asked] == [Sandbox(write=[runner.work_dir])] * 2
        entries = executor.ledger(tool="execute_code")
        assert [each["outcome"] for each in entries] == ["denied", "ok", "ok"]
        assert executor._list(target="autogen") == []


def test_an_agent_pauses_at_a_block_and_no_block_runs_twice(binary):
    def go(executor, paused=None):
        runner = bridge.SidecallCodeExecutor(executor, work_dir="work")
        if HAS_07:
            agent = CodeExecutorAgent("coder", runner)
            step = (
                bridge.resume(agent, paused)
                if paused
                else bridge.run_or_pause(agent, task=TWO_BLOCKS)
            )
            result = asyncio.run(step)
            return result if isinstance(result, Paused) else result.messages[-1].content
        quiet = {"llm_config": False, "human_input_mode": "NEVER"}
        writer = ConversableAgent("writer", **quiet)
        proxy = ConversableAgent("proxy", code_execution_config={"executor": runner}, **quiet)
        if paused is None:
            return bridge.chat_or_pause(writer, proxy, message=TWO_BLOCKS, max_turns=1)
        return bridge.resume(writer, proxy, paused).summary

    with Executor(config="sidecall.toml") as executor:
        paused = go(executor)
    with Executor(config="sidecall.toml") as executor:
        [request] = paused.approvals
        executor.respond(request.id, True)
        assert go(executor, Paused.from_json(paused.to_json())).split()[-1] == "x"


@only_07
async def test_the_code_tool_of_an_assistant_pauses_too(binary, model, folder):
    (folder / "sidecall.toml").write_text("[tool.execute_code]\nconfirm = true")
    model.turns += [Call("CodeExecutor", {"code": "print(6 * 7)"}), repeat_result]
    async with Executor(config="sidecall.toml") as executor:

        def assistant():
            tool = PythonCodeExecutionTool(bridge.SidecallCodeExecutor(executor, work_dir="work"))
            return AssistantAgent("coder", OpenAIChatCompletionClient(model="gpt-4o"), tools=[tool])

        paused = await bridge.run_or_pause(assistant(), task="Work it out.")
        executor.respond(paused.approvals[0].id, True)
        assert (await bridge.resume(assistant(), paused)).messages[-1].content == "42\n"


@only_07
async def test_a_cancelled_token_stops_the_code_and_stop_removes_the_folder(executor):
    token = CancellationToken()
    async with bridge.SidecallCodeExecutor(executor) as runner:
        os.mkfifo(pipe := runner.work_dir / "started")
        blocks = [CodeBlock("echo > started; sleep 600", "sh")]
        running = asyncio.create_task(runner.execute_code_blocks(blocks, token))
        await asyncio.to_thread(pipe.read_text)
        token.cancel()
        result = await running
    assert (result.exit_code, result.output) == (125, "\nCancelled")
    assert not pipe.parent.exists() and await executor._alist() == []
