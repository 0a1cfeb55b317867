"""Gets the fenced blocks of a Markdown page, so that tests can run what readers will copy.

A block whose info string is like `python title="tools.py"` is a file: `write_files` saves it.
"""

import os
import re
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FENCE = re.compile(r"^( *)(`{3,})(\w*)([^\n]*)\n(.*?)^\1\2$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Block:
    language: str
    title: str | None
    text: str


def blocks(page, language=None, *, containing=""):
    """The blocks of `page` (a path from the checkout's root), in order. Finding none fails."""
    found = []
    for _, _, tag, info, text in FENCE.findall((ROOT / page).read_text(encoding="utf-8")):
        title = re.search(r'title="([^"]+)"', info)
        if language in (None, tag) and containing in text:
            found.append(Block(tag, title and title[1], textwrap.dedent(text)))
    assert found, f"{page} has no {language or 'fenced'} block containing {containing!r}"
    return found


def block(page, language=None, *, containing=""):
    """The text of the one block that matches."""
    found = blocks(page, language, containing=containing)
    assert len(found) == 1, f"{page} has {len(found)} blocks containing {containing!r}"
    return found[0].text


def promised(code):
    """What the comments of an example say that it prints."""
    return [line.partition("# -> ")[2] for line in code.splitlines() if "# -> " in line]


def write_files(page, folder):
    """Saves each block that has a title in `folder`, under that name."""
    for each in blocks(page):
        if each.title:
            (folder / each.title).write_text(each.text, encoding="utf-8")


def run_python(code, folder, *, python=sys.executable, input="", env=None):
    """Runs `code` as a script in `folder`, and returns its stdout. It must exit with 0."""
    (folder / "example.py").write_text(code, encoding="utf-8")
    return _run([python, "example.py"], folder, input, env)


def run_shell(script, folder, *, input="", env=None):
    """The same for shell commands, with `sidecall` and this `python` first on the PATH."""
    return _run(["sh", "-ec", script], folder, input, env)


def _run(argv, folder, input, env):
    programs = Path(sys.executable).parent, Path(os.environ["SIDECALL_BIN"]).parent
    path = os.pathsep.join([*map(str, programs), os.environ["PATH"]])
    env = {**os.environ, "PATH": path, "VIRTUAL_ENV": sys.prefix, **(env or {})}
    done = subprocess.run(argv, cwd=folder, input=input, env=env, capture_output=True, text=True)
    assert done.returncode == 0, f"exit status {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done.stdout
