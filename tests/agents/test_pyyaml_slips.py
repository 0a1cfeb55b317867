"""Files that PyYAML reads and YAML 1.2 does not: the advice, followed, gives PyYAML's reading."""

import json
import re
import subprocess

import pytest

TEAM = "roles:\n  a:\n    role: &name Guide\n{}\n    tasks: [Go]\n"
SLIPS = [
    '    goal: "one\n    two"',
    "    goal: 'one: 1\n\n  two: 2\n        three\nfour'",
    '    goal: "one\n    "',
    '    goal:\n      "one\n    two"',
    '    tools:\n    - "one\n  two"',
    '    tools:\n      - "one\n    two"',
    '    goal: "one\n\t\n      two"',
    "    tools: [a,\n    b]",
    "    tools: [\n      a,\n      b\n]",
    '    tools: [\n    "a",\n    "b"\n    ]',
    '    tools: ["a\n    b"]',
    "    llm: {\n    model: x\n    }",
    "    llm: &llm\n      model: 'x\n      y'",
    '    goal: "x: y"# why: because',
    "    tools: [a,# the first\n      b]#both",
    "    goal:\n    |\n      one",
    "    tools: [-]",
    "    llm:\n      *name: x",
    "    goal: one\ufefftwo",
    "    goal: one\u2028    backstory: two",
    r'    goal: "caf\u00e9 \ud83d\ude00"',
]
TO_JSON = "import json, sys, yaml; print(json.dumps(yaml.safe_load(sys.stdin)))"


def follow(problem, text):
    """Does what the help says, at the place that the problem names."""
    lines = text.split("\n")
    at = sum(len(line) + 1 for line in lines[: problem["line"] - 1]) + problem["column"] - 1
    before, after, help = text[:at], text[at:], problem["help"]
    if found := re.match(r"indent .* by (\d+) spaces, up to the closing (\w+)", help):
        if found[2] == "quote":
            end = after.index(after[0], 1)
        else:
            before, after = text[: before.rindex("\n")], text[before.rindex("\n") :]
            end = re.search(r"[\]}]", after).start()
        return before + re.sub(r"\n *", "\n" + " " * int(found[1]), after[:end]) + after[end:]
    if found := re.fullmatch(r"write (\S+) instead", help):
        return before + found[1] + after[len(r"\ud83d\ude00") :]
    return {
        "put a space before the '#'": f"{before} {after}",
        "put a space before the ':'": f"{before} {after}",
        "move it up to the key's line, after ': '": f"{before.rstrip()} {after}",
        "if this is text, put it in quotes": f'{before}"{after[0]}"{after[1:]}',
        "indent with spaces": before + after.replace("\t", " " * 8, 1),
        "delete this character": before + after[1:],
        "replace this character with a line break": f"{before}\n{after[1:]}",
    }[help]


@pytest.fixture
def load(sidecall):
    def load(text):
        request = {"jsonrpc": "2.0", "id": 1, "method": "agents/load", "params": {"text": text}}
        return json.loads(sidecall("serve", input=json.dumps(request) + "\n").stdout)

    return load


@pytest.mark.parametrize("slip", SLIPS)
def test_the_advice_mends_the_file(sidecall, load, python_of, tmp_path, slip):
    text = TEAM.format(slip)
    argv = [python_of("ag2classic"), "-X", "utf8", "-c", TO_JSON]
    reading = json.loads(subprocess.check_output(argv, input=text.encode()))
    expected = load(json.dumps(reading, ensure_ascii=False).replace("\ufeff", ""))["result"]

    assert "error" in load(text)
    # One slip is told at a time, and no case has more than two.
    for _ in range(2):
        if error := load(text).get("error"):
            (tmp_path / "agents.yaml").write_text(text, encoding="utf-8")
            [problem] = json.loads(sidecall("check", "--json", status=1).stdout)["diagnostics"]
            assert problem["help"] in error["message"]
            text = follow(problem, text)
    assert load(text)["result"]["agents"] == expected["agents"]


@pytest.mark.parametrize(("slip", "closer"), [('goal: "one', "quote"), ("tools: [a,", "bracket")])
def test_the_advice_allows_for_a_missing_end(load, slip, closer):
    message = load(TEAM.format(f"    {slip}"))["error"]["message"]
    assert f"closing {closer}; if that is missing, add it" in message
