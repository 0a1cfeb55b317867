"""What differs between two records, and which row of the manual's table allows each difference."""

import inspect
import re
from typing import Any, NamedTuple

ABSENT = "<absent>"
#: They differ between any two runs.
VOLATILE = {"created_at", "uuid"}


class Difference(NamedTuple):
    path: tuple
    plain: Any
    behind: Any
    #: The plain object that holds it.
    parent: Any

    def __str__(self):
        return f"{'/'.join(map(str, self.path))}: {self.plain!r:.300} != {self.behind!r:.300}"


def differences(plain, behind, path=(), parent=None):
    if isinstance(plain, dict) and isinstance(behind, dict):
        for key in dict.fromkeys([*plain, *behind]):
            if key not in VOLATILE and not (key == "id" and "source" in plain):
                pair = plain.get(key, ABSENT), behind.get(key, ABSENT)
                yield from differences(*pair, (*path, key), plain)
    elif isinstance(plain, list) and isinstance(behind, list) and len(plain) == len(behind):
        for index, pair in enumerate(zip(plain, behind, strict=True)):
            yield from differences(*pair, (*path, index), plain)
    elif plain != behind or type(plain) is not type(behind):
        yield Difference(path, plain, behind, parent)


def rows_needed(plain, behind, cases=(), way=None):
    """The rows that explain how `behind` differs from `plain`. Any other difference fails."""
    rows, unexplained = set(), []
    if inline_references(plain["requests"]) != inline_references(behind["requests"]):
        rows.add("schemas")
    answers = _answers(plain, behind, cases, way == "adopt")
    for each in differences(plain, behind):
        row = (
            _schema_row(each)
            or _description_row(each)
            or _console_row(each)
            or _answer_row(each, answers)
        )
        if row is None:
            unexplained.append(str(each))
        rows.add(row)
    assert not unexplained, "\n".join(dict.fromkeys(unexplained[:40]))
    return rows


def inline_references(requests):
    """AutoGen 0.2 and AG2 leave a model's definitions in the property. Gives whether any were."""

    def inlined(schema, definitions):
        if isinstance(schema, list):
            return [inlined(each, definitions) for each in schema]
        if not isinstance(schema, dict):
            return schema
        definitions = definitions | schema.get("$defs", {})
        target = definitions[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else {}
        merged = target | {
            key: each for key, each in schema.items() if key not in ("$ref", "$defs")
        }
        return {key: inlined(each, definitions) for key, each in merged.items()}

    found = False
    for function in (tool["function"] for each in requests for tool in each.get("tools", ())):
        found |= "$ref" in str(function["parameters"])
        function["parameters"] = inlined(function["parameters"], {})
    return found


def _schema_row(each):
    if each.path[0] != "requests" or "parameters" not in each.path:
        return None
    *_, holder, keyword = each.path
    if holder == "properties" and each.path[-3] != "properties":  # an argument, not a keyword
        return None
    is_allowed = {
        "title": each.behind == ABSENT,
        "additionalProperties": each.plain == ABSENT and each.behind is False,
        "required": each.plain == ABSENT and each.behind == [],
        "items": each.plain == ABSENT,
    }
    if is_allowed.get(keyword):
        return "schemas"
    # With nothing to say of a parameter, AutoGen gives its name as its description.
    says_nothing = each.plain == (ABSENT if holder == "parameters" else holder)
    return "descriptions" if keyword == "description" and says_nothing else None


def _description_row(each):
    if each.path[-2:] != ("function", "description"):
        return None
    without_arguments = re.sub(r"Args:\n(    .*\n)+\n", "", inspect.cleandoc(each.plain))
    return "descriptions" if each.behind == without_arguments else None


def _console_row(each):
    is_announcement = isinstance(each.plain, str) and "EXECUTING ASYNC FUNCTION" in each.plain
    return (
        "console" if is_announcement and each.behind == each.plain.replace("ASYNC ", "") else None
    )


class Answer(NamedTuple):
    tool: str
    plain: str
    behind: str
    row: str


def _answers(plain, behind, cases, is_adopted):
    """For each case with a row, what the model was told in the two runs."""
    answers = []
    for case in cases:
        told = [_told(record, case.tool.__name__) for record in (plain, behind)]
        if case.row is None:
            continue
        if is_adopted and case.row in ("JSON", "types"):  # AutoGen's own wrapper still does these
            if told[0].startswith("Error: "):
                assert told[1].endswith(told[0].removeprefix("Error: ")), (case, told)
                answers.append(Answer(case.tool.__name__, *told, "errors"))
        else:
            assert re.fullmatch(case.pattern, told[1], re.DOTALL), (case, told)
            answers.append(Answer(case.tool.__name__, *told, case.row))
    return answers


def _told(record, name):
    messages = record["requests"][-1]["messages"]
    calls = [call for message in messages for call in message.get("tool_calls") or ()]
    [call_id] = [call["id"] for call in calls if call["function"]["name"] == name]
    return next(each["content"] for each in messages if each.get("tool_call_id") == call_id)


def _answer_row(each, answers):
    """An answer is repeated in later requests, in events and in the state."""
    if each.path[0] == "log" and ABSENT in (each.plain, each.behind):  # only a success is logged
        changed = [a for a in answers if each.path[1:] == (a.tool,) and a.row == "mistakes"]
    elif each.path[-1] in ("is_error", "is_exec_success"):
        content = each.parent["content"]
        changed = [a for a in answers if a.plain == content and a.row != "errors"]
    else:
        changed = [a for a in answers if (a.plain, a.behind) == (each.plain, each.behind)]
    return changed[0].row if changed else None
