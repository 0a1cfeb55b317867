"""The README's examples, and what holds the docs to the code."""

import json
import re
import runpy
import sys
import textwrap

import pytest

from docs_examples import ROOT, block, run_python
from scripted_model import Call, ScriptedModel, repeat_result
from wire import write

PAGES = [
    page
    for folder in (".", "docs", "protocol", "clients/typescript", "examples/*")
    for page in ROOT.glob(f"{folder}/*.md")
]
SHOP = """
from autogen_ext.models.openai import OpenAIChatCompletionClient
from tools_of_the_shop import refund, stock

model_client = OpenAIChatCompletionClient(model="gpt-4o")
"""
TOOLS = """
import ctypes, time

def stock(item: str) -> int:
    if item == "hang":
        time.sleep(600)
    if item == "segfault":
        ctypes.string_at(0)
    return 12

def refund(amount: int) -> str:
    return f"refunded {amount}"
"""
RUN = """
import asyncio

async def main():
    for _ in range(4):
        print((await agent.run(task="Go on.")).messages[-1].to_text())

asyncio.run(main())
"""


def test_the_agent_survives_a_hang_and_a_segfault(tmp_path):
    write(tmp_path / "shop.py", SHOP), write(tmp_path / "tools_of_the_shop.py", TOOLS)
    calls = [Call("stock", {"item": item}) for item in ("hang", "segfault", "mug")]
    with ScriptedModel(*calls, Call("refund", {"amount": 5}), otherwise=repeat_result) as model:
        env = {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "sk-scripted"}
        code = block("README.md", "python", containing="SidecallWorkbench") + RUN
        output = run_python(code, tmp_path, input="y\n", env=env)
    assert re.search(r"exceeded 5.0s\..*\n.*SIGSEGV.*\n12\n(?s:.*)refunded 5\n$", output), output


def test_the_run_pauses_and_goes_on_after_an_approval(tmp_path):
    write(tmp_path / "shop.py", SHOP), write(tmp_path / "tools_of_the_shop.py", TOOLS)
    agent = block("README.md", "python", containing="SidecallWorkbench")
    today, _, tomorrow = block("README.md", "python", containing="run_or_pause").partition("\n\n#")
    approve = "executor.respond(outcome.approvals[0].id, True)"
    both_days = f"{today}\n{approve}\n#{tomorrow}print(result.messages[-1].to_text())\n"
    code = agent.replace("ConsoleApproval", "DeferredApproval")
    code += f"import asyncio\nasync def main():\n{textwrap.indent(both_days, '    ')}"
    with ScriptedModel(Call("refund", {"amount": 5})) as model:
        output = run_python(f"{code}asyncio.run(main())", tmp_path, env=model.environment)
    assert output == "refunded 5\n"


@pytest.mark.skipif(sys.platform != "linux", reason="a sandbox needs Linux")
def test_the_sandbox_reads_one_folder_and_not_the_keys(binary, tmp_path):
    write(tmp_path / "shop.py", "def read_file(path: str): return open(path).read()")
    (tmp_path / "data").mkdir()
    write(tmp_path / "data/sales.csv", "mug,12"), write(tmp_path / ".env", "KEY=1")
    *set_up, allowed, refused = block("README.md", "python", containing="Sandbox(").splitlines()
    lines = [*set_up, allowed, "try:", f"    {refused}", "except Exception as e:", "    print(e)"]
    output = run_python("\n".join(lines), tmp_path)
    assert re.search(r"The sandbox refused \S*/\.env\.", output), output


def test_the_index_lists_every_page():
    listed = set(re.findall(r"\]\(([\w-]+\.md)\)", (ROOT / "docs/README.md").read_text()))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")} - {"README.md"}


def test_every_link_leads_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                slugs = [
                    re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings
                ]
                assert anchor in slugs, f"{page.name} links to {path}#{anchor}"


def test_every_file_that_is_named_exists():
    for page in PAGES:
        for path in re.findall(r"`((?:src|tests|clients|protocol)/[\w./-]*)`", page.read_text()):
            assert "NAME" in path or (ROOT / path).exists(), f"{page.name} names {path}"


def test_the_performance_page_is_drawn_from_its_json():
    report, page = runpy.run_path(ROOT / "benches/report.py"), ROOT / "docs/performance.md"
    sections = json.loads(page.with_suffix(".json").read_text())
    assert all(report["table"](run) in page.read_text() for run in sections.values())
    assert report["page_with_tables"](page.read_text(), sections) == page.read_text()
    assert report["chart"](sections["calls"]) == page.with_suffix(".svg").read_text()
