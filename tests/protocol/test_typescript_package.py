"""The packed TypeScript client, installed in an empty folder. Its own tests are beside it."""

import json
import re
import subprocess

import pytest
from autogen_agentchat.agents import AssistantAgent
from autogen_ext.models.openai import OpenAIChatCompletionClient

from docs_examples import block, blocks, run_shell, write_files
from scripted_model import Call, ScriptedModel, repeat_result
from sidecall import CallbackApproval, Executor
from sidecall.integrations.autogen import SidecallWorkbench

PAGE = "docs/typescript.md"


@pytest.fixture(scope="module")
def project(package, tmp_path_factory):
    """A folder with the tarball installed, and the page's examples compiled against its types."""
    folder = tmp_path_factory.mktemp("project")
    (folder / "package.json").write_text('{"type": "module"}')
    write_files(PAGE, folder)
    modules = package / "node_modules"
    pack = ["npm", "pack", "--silent", "--pack-destination", folder]
    tarball = subprocess.check_output(pack, cwd=package, text=True).split()[-1]
    quiet = ["--prefer-offline", "--no-audit", "--no-fund", "--no-update-notifier"]
    subprocess.run(["npm", "install", f"./{tarball}", *quiet], cwd=folder, check=True)
    flags = ["--strict", "--module", "nodenext", "--target", "es2022", "--types", "node"]
    examples = [each.title for each in blocks(PAGE, "ts")]
    tsc = [modules / ".bin/tsc", *flags, "--typeRoots", modules / "@types", *examples]
    subprocess.run(tsc, cwd=folder, check=True)
    return folder


def test_the_installed_readmes_example_runs(project):
    readme = project / "node_modules/sidecall/README.md"
    write_files(readme, project)
    assert run_shell("node shop.mjs", project) == block(readme, "text")


def test_the_docs_examples_print_what_they_promise(project):
    assert run_shell("node main.js", project) == block(PAGE, "text")
    for example in blocks(PAGE, "ts", containing="// -> "):
        promised = re.findall(r"// -> (.*)", example.text)
        script = example.title.removesuffix(".ts") + ".js"
        assert run_shell(f"node {script}", project).splitlines() == promised


async def test_an_autogen_agent_calls_the_docs_worker(project):
    asked = []
    with ScriptedModel(Call("refund", {"order": "B-2"}), repeat_result) as model:
        client = OpenAIChatCompletionClient(
            model="gpt-4o-2024-08-06", base_url=model.url, api_key="none"
        )
        executor = Executor(
            config=project / "sidecall.toml",
            approval=CallbackApproval(lambda request: asked.append(request.arguments) or True),
        )
        async with executor:
            workbench = SidecallWorkbench(executor)
            agent = AssistantAgent("clerk", client, workbench=workbench, max_tool_iterations=2)
            result = await agent.run(task="Refund B-2.")
        await client.close()
    assert model.requests[0]["tools"][0]["function"]["description"] == "Refund an order."
    assert asked == [{"order": "B-2"}]
    assert result.messages[-1].content == "Refunded B-2."


def test_the_package_has_the_binarys_version_and_names_no_registry(package, binary):
    version = json.loads((package / "package.json").read_text())["version"]
    assert subprocess.check_output([binary, "--version"], text=True).split() == [
        "sidecall",
        version,
    ]
    packages = json.loads((package / "package-lock.json").read_text())["packages"]
    assert [name for name, entry in packages.items() if "resolved" in entry] == []
