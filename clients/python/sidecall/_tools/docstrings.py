"""Dividing a docstring between a tool's description and those of its parameters."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Collection
from typing import Any

from sidecall._tools import introspect

_HEADING = re.compile(
    r"(Args|Arguments|Parameters|Params|(Keyword|Other) (Args|Arguments|Parameters)):?"
)
_UNDERLINE = re.compile(r"-{3,}")
#: `name (int): text` in Google's style, and `name : int` or a bare `name` in NumPy's.
_ENTRY = re.compile(r"(\w+)\s*(\(.*?\)\s*)?(:.*)?")
#: `:param int name: text` and `:type name: int`, or Epydoc's with `@`.
_FIELD = re.compile(r"[:@](?:param|parameter|arg|argument|key|keyword|type)\s[^:]*?(\w+)\s*:.*")
#: A line break inside a paragraph, unless an item of a list or a `name:` entry follows it.
_WRAP = re.compile(r"(?<=\S) *\n *(?![-*>]+ |\d+[.)] |\w+:\s)(?=\S)")

#: A line, with the blank and the deeper lines that follow it.
_Block = list[str]


def documentation(function: Any) -> tuple[str, dict[str, str]]:
    """The docstring less its parameters' section, and what that says of each parameter."""
    text = _docstring(function)
    if "\n" not in text:
        return text, {}

    import docstring_parser

    try:
        parsed = docstring_parser.parse(text)
    except docstring_parser.ParseError:
        return text, {}
    described = {
        each.arg_name: unwrapped(each.description) for each in parsed.params if each.description
    }
    parameters = introspect.parameters_if_any(introspect.without_partials(function))
    moved = described.keys() & parameters.keys()
    return _without_moved(moved, text), described


def unwrapped(text: str) -> str:
    """Joins wrapped lines.

    Otherwise rewrapping a docstring would change a schema and void approvals.
    """
    return _WRAP.sub(" ", "\n".join(line.rstrip() for line in text.strip().splitlines()))


def _docstring(function: Any) -> str:
    while isinstance(function, functools.partial) and "__doc__" not in vars(function):
        function = function.func
    text = inspect.getdoc(function) or ""
    if not inspect.isroutine(function) and inspect.isfunction(call := type(function).__call__):
        return inspect.cleandoc(call.__doc__ or "") or text
    return text


def _without_moved(moved: Collection[str], text: str) -> str:
    """The text without the descriptions of the `moved` parameters.

    A section that says anything more stays whole.
    """
    blocks = _blocks(text.splitlines())
    kept: list[str] = []
    start = 0
    while start < len(blocks):
        end, entries = _section_at(start, blocks)
        field = _FIELD.fullmatch(blocks[start][0].strip())
        is_moved_section = entries and all(_is_moved(entry, moved) for entry in entries)
        if not is_moved_section and not (field and field[1] in moved):
            kept += [line for block in blocks[start:end] for line in block]
        start = end
    return "\n".join(kept).strip()


def _section_at(start: int, blocks: list[_Block]) -> tuple[int, list[_Block]]:
    """Where the section of parameters that starts here ends, and its entries, if there is one."""
    heading, *body = blocks[start]
    if not _HEADING.fullmatch(heading.strip()):
        return start + 1, []
    if not _is_underlined(start, blocks):
        return start + 1, _blocks(body)
    end = start + 2
    while end < len(blocks) and _name_in(blocks[end]) and not _is_underlined(end, blocks):
        end += 1
    return end, blocks[start + 2 : end]


def _is_underlined(index: int, blocks: list[_Block]) -> bool:
    return index + 1 < len(blocks) and bool(_UNDERLINE.fullmatch(blocks[index + 1][0].strip()))


def _is_moved(entry: _Block, moved: Collection[str]) -> bool:
    """Whether the schema has all that the entry says. Choices in place of a type are not in it."""
    match = _ENTRY.fullmatch(entry[0].strip())
    if match is None or match[1] not in moved:
        return False
    is_numpy = entry[0].strip().startswith(f"{match[1]} :")
    return not re.search(r"""['"{]""", match[3] if is_numpy else match[2] or "")


def _name_in(entry: _Block) -> str | None:
    match = _ENTRY.fullmatch(entry[0].strip())
    return match[1] if match else None


def _blocks(lines: list[str]) -> list[_Block]:
    blocks: list[_Block] = []
    for line in lines:
        if blocks and (not line.strip() or _indent(line) > _indent(blocks[-1][0])):
            blocks[-1].append(line)
        elif line.strip():
            blocks.append([line])
    return blocks


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
