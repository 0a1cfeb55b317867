"""The examples of the reference pages, and what holds docs/cli.md to the real command line."""

import json
import re

import pytest

from docs_examples import (
    ROOT,
    Console,
    block,
    blocks,
    masked,
    promised,
    run_python,
    run_shell,
    write_files,
)
from wire import Host, write

CLI = "docs/cli.md"

pytestmark = pytest.mark.usefixtures("binary")


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][\w-]*", text))


def commands_and_flags():
    """Each command of the real command line, with the names of each of its flags."""
    commands = {}
    for entry in re.split(r"\n(?! )", (ROOT / "src/cli/surface.txt").read_text().strip()):
        command, *lines = entry.splitlines()
        commands[command] = [names for names in map(flags_in, lines) if names]
    return commands


def commands_shown(page):
    """The commands in the examples of a page, each of which must exist and take its flags."""
    commands = commands_and_flags()
    examples = "".join(each.text for each in blocks(page))
    shown = set()
    for line in re.findall(r"(?:^|\$ |\| |\()(sidecall [^#|\n]*)", examples, re.MULTILINE):
        command = max((each for each in commands if f"{line} ".startswith(f"{each} ")), key=len)
        assert command != "sidecall", line
        assert flags_in(line) <= set().union(*commands[command]), line
        shown.add(command)
    return shown


@pytest.mark.parametrize("page", ["calls", "mcp"])
def test_examples_that_wait_for_a_person_use_real_flags(page):
    assert commands_shown(f"docs/{page}.md")


def test_every_command_has_an_example():
    without_example = set(commands_and_flags()) - commands_shown(CLI)
    # These only stand for their subcommands.
    assert without_example == {"sidecall", "sidecall approvals", "sidecall ledger"}


def test_every_flag_is_in_its_commands_section_or_on_a_page_that_it_links_to():
    introduction, *sections = (ROOT / CLI).read_text().split("\n## ")
    sections = {section.partition("\n")[0].strip("`"): section for section in sections}
    sections["sidecall"] = introduction
    shared = flags_in(sections["Flags that commands share"])
    for command, flags in commands_and_flags().items():
        section = sections[" ".join(command.split()[:2])]
        linked = [ROOT / "docs" / page for page in re.findall(r"\]\(([\w./-]+\.md)", section)]
        documented = shared.union(flags_in(section), *(flags_in(p.read_text()) for p in linked))
        assert [names for names in flags if not names & documented] == [], command


def test_the_page_of_commands_names_no_flag_that_is_gone():
    real = {name for flags in commands_and_flags().values() for names in flags for name in names}
    assert flags_in((ROOT / CLI).read_text()) - real == {"--help"}


def test_the_commands_print_what_their_page_shows(tmp_path):
    console = Console(tmp_path)
    for session in blocks(CLI, "console"):
        console.play(session.text)
    assert "by ada with the edit" in console.run(block(CLI, "sh", containing="ledger show"))
    assert "Revoked ana." in console.run(block(CLI, "sh", containing="ui invite"))


@pytest.mark.parametrize("example", blocks("docs/calls.md", "python"), ids=["steps", "secrets"])
def test_the_examples_of_a_calls_life(tmp_path, example):
    assert run_python(example.text, tmp_path).splitlines() == promised(example.text)


@pytest.mark.parametrize("page", ["calls", "configuration", "mcp", "rules"])
def test_every_piece_of_configuration_loads(tmp_path, page):
    """A command that runs no tool reads the file, and so checks each rule against its examples."""
    for number, each in enumerate(blocks(f"docs/{page}.md", "toml")):
        write(tmp_path / f"{number}.toml", each.text)
    script = "for file in *.toml; do sidecall approvals list --config $file --state :memory:; done"
    run_shell(script, tmp_path)


def test_the_typical_conditions_compile(binary, tmp_path):
    conditions = block("docs/rules.md", "text").splitlines()
    rules = [f"[[rule]]\naction = 'ask'\nwhen = {json.dumps(each)}\n" for each in conditions]
    with Host(binary, "--config", write(tmp_path / "sidecall.toml", "".join(rules))) as host:
        assert host.finish() == 0


def test_a_command_with_an_optional_argument(tmp_path):
    page = "docs/configuration.md"
    write_files(page, tmp_path)
    Console(tmp_path).play(block(page, "console"))


def test_an_entry_is_shown_as_the_ledgers_page_has_it(tmp_path):
    page = "docs/ledger.md"
    write_files(page, tmp_path)
    printed = run_shell(block(page, "sh"), tmp_path)
    assert masked(block(page, "text", containing="received")) in masked(printed)
    for session in blocks(page, "console"):
        Console(tmp_path).play(session.text)


def test_the_transcript_of_an_mcp_host(tmp_path):
    page = "docs/mcp-reference.md"
    write_files(page, tmp_path)
    script = block(page, "sh")
    [promise] = promised(script)
    assert promise in run_shell(script, tmp_path)


def test_the_transcript_with_patterns(tmp_path):
    page = "docs/scripted-tests.md"
    write_files(page, tmp_path)
    write(tmp_path / "patterns.rpc", block(page, "rpc", containing="$absent"))
    assert "1 passed" in run_shell("sidecall test patterns.rpc", tmp_path)
