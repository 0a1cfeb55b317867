"""Gets the fenced blocks of a Markdown page, so that tests can run what readers will copy.

A block whose info string is like `python title="tools.py"` is a file: `write_files` saves it.
A `console` block is a session of `$ command` lines and their output: `Console` plays it.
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
SHORT_ID = re.compile(r"(?<![\w-])[0-9a-f]{8}(?![\w-])")
# What differs from run to run in the output of a command, and what stands for it in a comparison.
VARYING = [
    (re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"), "UUID"),
    (SHORT_ID, "ID"),
    (re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d"), "TIME"),
    (re.compile(r"\b[\d.]+ (ms|s|min|h|d)\b( \d+ (s|min|h)\b)?"), "DURATION"),
    (re.compile(r" +"), " "),
]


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


class Console:
    """A shell in `folder`, in which each command of a page must print what the page shows."""

    def __init__(self, folder):
        self.folder = folder
        # The page's ids are made up. Later commands get the ids that were printed in their place.
        self.real_ids = {}

    def play(self, session):
        """Runs each `$ command` of a console block, and compares its stdout and stderr."""
        for step in re.split(r"^\$ ", session, flags=re.MULTILINE)[1:]:
            command, _, shown = step.partition("\n")
            printed = self.run(command)
            assert log_last(masked(printed)) == log_last(masked(shown)), f"$ {command}\n{printed}"
            pairs = zip(SHORT_ID.findall(shown), SHORT_ID.findall(printed), strict=True)
            self.real_ids.update(pairs)

    def run(self, script):
        """Runs commands that must succeed, and returns their stdout and stderr."""
        script = SHORT_ID.sub(lambda id: self.real_ids.get(id[0], id[0]), script)
        return run_shell(f"exec 2>&1\n{script}", self.folder)


def masked(output):
    """A command's output without what differs from run to run, such as ids, times and padding."""
    for pattern, mask in VARYING:
        output = pattern.sub(mask, output)
    return "\n".join(line.rstrip() for line in output.splitlines())


def log_last(output):
    """A thread of its own writes the sidecar's log, so those lines have no place among the rest."""
    return sorted(output.splitlines(), key=lambda line: line.startswith("sidecall: "))


def _run(argv, folder, input, env):
    programs = Path(sys.executable).parent, Path(os.environ["SIDECALL_BIN"]).parent
    path = os.pathsep.join([*map(str, programs), os.environ["PATH"]])
    env = {**os.environ, "PATH": path, "VIRTUAL_ENV": sys.prefix, **(env or {})}
    env.pop("CLICOLOR_FORCE", None)
    # In a session of its own, a command cannot ask for approval on the developer's terminal.
    options = {"capture_output": True, "text": True, "start_new_session": True}
    done = subprocess.run(argv, cwd=folder, input=input, env=env, **options)
    assert done.returncode == 0, f"exit status {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done.stdout
