"""The README's examples, and what holds the docs to the code."""

import json
import re
import runpy

from docs_examples import ROOT, block, run_python, run_shell, write_files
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


def test_the_commands(tmp_path):
    write_files("README.md", tmp_path)
    lines = run_shell(block("README.md", "sh"), tmp_path).splitlines()
    assert lines[:3] == ["add(a: integer, b: integer)", "    Add two whole numbers.", "3"]
    assert json.loads(lines[3])["result"]["tools"][0]["name"] == "add"
    assert re.search(r"add +ok", lines[-1])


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
    assert report["chart"](sections["local"]) == page.with_suffix(".svg").read_text()
