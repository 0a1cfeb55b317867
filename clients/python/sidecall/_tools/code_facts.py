"""A digest of what a function's code does, apart from its comments, layout and docstrings.

Stored approvals and cached results hold these digests, so the same code must always give the same
one.
"""

from __future__ import annotations

import ast
import contextlib
import dis
import functools
import hashlib
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

from sidecall._tools.source_files import Function, SourceFile, file_of

_MOST_FUNCTIONS_KEPT = 1024
#: The fields of syntax nodes that only say how something was spelt.
_SPELLING = frozenset({"ctx", "kind", "simple", "str", "type_comment"})
_LAYOUT_INSTRUCTIONS = ("NOP", "EXTENDED_ARG")


class CodeFacts(NamedTuple):
    #: The same on every version of Python, if the code has a source.
    digest: str
    #: The closed-over variables that some function assigns with `nonlocal`.
    rebound: frozenset[str]


def facts_of(code: CodeType) -> CodeFacts:
    # The id is part of the cache's key, as equal code objects may have other decorators or
    # siblings.
    return _facts(id(code), code)


@functools.lru_cache(_MOST_FUNCTIONS_KEPT)
def _facts(_id: int, code: CodeType) -> CodeFacts:
    file = file_of(code)
    node = file and _node_of(code, file)
    words = _syntax(node) if node else _instructions(code)
    rebound = _assigned_by(code)
    if file and code.co_freevars and "nonlocal" in file.text:
        with contextlib.suppress(SyntaxError):  # edited since it was imported
            rebound |= _assigned_by_siblings(code, file)
    text = " ".join(words).encode(errors="backslashreplace")
    return CodeFacts(hashlib.sha256(text).hexdigest(), frozenset(rebound))


def _node_of(code: CodeType, file: SourceFile) -> Function | None:
    nodes = file.functions.get((code.co_name, code.co_firstlineno), [])
    if len(nodes) == 1:
        return nodes[0]
    # Several lambdas begin on this line. Python 3.10 keeps no columns to tell them apart by.
    spans = [
        ((line, column), (end_line, end_column))
        for line, end_line, column, end_column in getattr(code, "co_positions", tuple)()
        if column is not None and end_column
    ]
    around = [
        node for node in nodes if spans and all(_body_contains(node, *each) for each in spans)
    ]
    return around[-1] if around else None


def _body_contains(function: Any, start: tuple[int, int], end: tuple[int, int]) -> bool:
    body = function.body
    return (body.lineno, body.col_offset) <= start and end <= (body.end_lineno, body.end_col_offset)


def _syntax(function: Function) -> Iterator[str]:
    """Unlike `ast.dump`, this leaves out empty fields, of which each Python has new ones."""
    stack: list[Any] = [function]
    while stack:
        item = stack.pop()
        if isinstance(item, ast.Constant):
            yield _constant(item.value)
        elif isinstance(item, ast.AST):
            fields = {k: v for k, v in _fields(item) if k not in _SPELLING and v not in (None, [])}
            yield f"{type(item).__name__}({','.join(fields)})"
            stack += fields.values()
        elif isinstance(item, list):
            yield f"[{len(item)}]"
            stack += item
        else:
            yield ascii(item)


def _fields(node: ast.AST) -> Iterator[tuple[str, Any]]:
    for name, value in ast.iter_fields(node):
        if isinstance(node, ast.JoinedStr):
            yield name, _merged_text_parts(value)
        elif isinstance(node, ast.Delete):
            yield name, _flat_targets(value)
        elif name == "format_spec" and isinstance(value, ast.Constant):
            yield name, ast.JoinedStr([value])
        elif isinstance(value, list):
            yield name, [each for each in value if not _is_bare_constant(each)]
        else:
            yield name, value


def _is_bare_constant(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _merged_text_parts(parts: list[Any]) -> list[Any]:
    """Versions of Python cut an f-string's text into different pieces."""
    joined: list[Any] = []
    for part in parts:
        if not isinstance(part, ast.Constant):
            joined.append(part)
        elif joined and isinstance(joined[-1], str):
            joined[-1] += str(part.value)
        elif part.value:
            joined.append(part.value)
    return joined


def _flat_targets(targets: list[Any]) -> list[Any]:
    """Formatters put brackets around a long `del`, which makes a tuple of its targets."""
    groups = (
        _flat_targets(each.elts) if isinstance(each, ast.Tuple) else [each] for each in targets
    )
    return [each for group in groups for each in group]


def _instructions(code: CodeType) -> Iterator[str]:
    """The words for code without a source. Jumps are by instruction count, which ignores layout."""
    numbers: dict[int, int] = {}
    kept: list[dis.Instruction] = []
    for each in dis.get_instructions(code):
        numbers[each.offset] = len(kept)
        if each.opname not in _LAYOUT_INSTRUCTIONS:
            kept.append(each)
    for each in kept:
        yield each.opname
        if each.opcode in dis.hasconst:
            yield _constant(code.co_consts[each.arg or 0])
        elif each.opcode in dis.hasjrel or each.opcode in dis.hasjabs:
            yield str(numbers.get(each.argval))
        else:
            yield ascii(each.argval)
    for entry in getattr(dis.Bytecode(code), "exception_entries", ()):
        yield str([numbers.get(offset) for offset in (entry.start, entry.end, entry.target)])
    yield ascii(code.co_varnames)


def _constant(value: Any) -> str:
    if isinstance(value, CodeType):
        return f"<{' '.join(_instructions(value))}>"
    if isinstance(value, frozenset):
        return f"{{{','.join(sorted(map(_constant, value)))}}}"
    if isinstance(value, tuple):
        return f"({','.join(map(_constant, value))})"
    return hex(value) if type(value) is int else ascii(value)


def _assigned_by(code: CodeType) -> set[str]:
    """The closed-over variables that the code, or a function inside it, assigns."""
    if not code.co_freevars:
        return set()
    instructions = dis.get_instructions(code)
    names = {each.argval for each in instructions if each.opname in ("STORE_DEREF", "DELETE_DEREF")}
    return names.union(*map(_assigned_by, _direct_inner_code(code))).intersection(code.co_freevars)


def _assigned_by_siblings(code: CodeType, file: SourceFile) -> set[str]:
    """The variables of `code` that are assigned by the other functions that share them."""
    assigned: set[str] = set()
    unowned = set(code.co_freevars)
    for outer in _enclosing(code, file.compiled) or ():
        owned = unowned.intersection(outer.co_cellvars)
        unowned -= owned
        for inner in _direct_inner_code(outer):
            assigned |= owned & _assigned_by(inner)
    return assigned


def _enclosing(code: CodeType, outer: CodeType) -> list[CodeType] | None:
    """The code objects that enclose `code`, from the innermost up to `outer`."""
    for inner in _direct_inner_code(outer):
        if (inner.co_name, inner.co_firstlineno) == (code.co_name, code.co_firstlineno):
            return [outer]
        if found := _enclosing(code, inner):
            return [*found, outer]
    return None


def _direct_inner_code(code: CodeType) -> list[CodeType]:
    return [each for each in code.co_consts if isinstance(each, CodeType)]
