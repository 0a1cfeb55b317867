"""The examples of the Python client's manual and guides print what they say."""

import sys

import pytest

from docs_examples import block, blocks, promised, run_python, run_shell, write_files

PAGES = [
    "docs/python.md",
    "docs/once.md",
    "docs/settling.md",
    "docs/results.md",
    "docs/differences.md",
    "docs/services.md",
    "docs/workers.md",
    "docs/logs-and-traces.md",
]
PAGES += ["docs/sandbox.md"] if sys.platform == "linux" else []
EXAMPLES = [
    (page, each.text) for page in PAGES for each in blocks(page, "python") if not each.title
]


@pytest.mark.parametrize(("page", "code"), EXAMPLES, ids=[page for page, _ in EXAMPLES])
def test_an_example(binary, tmp_path, page, code):
    write_files(page, tmp_path)
    assert run_python(code, tmp_path).splitlines() == promised(code)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux checks whether a fork is safe")
def test_check_says_why_workers_are_not_forked(binary, tmp_path):
    write_files("docs/workers.md", tmp_path)
    script = block("docs/workers.md", "sh")
    assert promised(script)[0] in run_shell(f"exec 2>&1\n{script}", tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="a sandbox needs Linux")
def test_a_command_in_a_sandbox(binary, tmp_path):
    write_files("docs/sandbox.md", tmp_path)
    script = block("docs/sandbox.md", "sh")
    printed = run_shell(script, tmp_path)
    assert [line in printed for line in promised(script)] == [True, True]
