"""The variables that keep a worker's own value, although the host's is plain and differs."""

from __future__ import annotations

import ast
import dis
import inspect
from collections.abc import Collection
from types import ModuleType

from sidecall._shipping.reach import nested

#: A value that is computed with one of these depends on the working directory.
FOLDER_WORDS = frozenset({"getcwd", "cwd", "abspath", "absolute", "realpath", "resolve"})


def derived_from(module: ModuleType, words: Collection[str]) -> set[str]:
    """The variables whose assignments mention one of `words`, or another such variable."""
    derived: set[str] = set()
    for statement in _statements(_tree(module)):
        if isinstance(statement, ast.FunctionDef):
            names = {statement.name}
        elif isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign):
            targets = (each for each in ast.walk(statement) if isinstance(each, ast.Name))
            names = {each.id for each in targets if isinstance(each.ctx, ast.Store)}
        else:
            continue
        if any(word in words or word in derived for word in map(_word, ast.walk(statement))):
            derived |= names
    return derived


def guards_of(module: ModuleType, left_behind: Collection[str]) -> set[str]:
    """The flags that say of a variable in `left_behind` that it is set, as `_connected` does.

    A function reads such a flag, and then sets both. With the host's flag, the worker never would.
    """
    guards: set[str] = set()
    for code in nested(compile(_tree(module), "<module>", "exec", dont_inherit=True)):
        read, written, read_first = set(), set(), set()
        for instruction in dis.get_instructions(code):
            if instruction.opname == "LOAD_GLOBAL":
                read.add(instruction.argval)
            elif instruction.opname == "STORE_GLOBAL" and instruction.argval not in written:
                written.add(instruction.argval)
                read_first |= read & {instruction.argval}
        if not written.isdisjoint(left_behind):
            guards |= read_first
    return guards


def _tree(module: ModuleType) -> ast.Module:
    try:
        return ast.parse(inspect.getsource(module))
    except (OSError, TypeError, SyntaxError):  # it has no source, or that has changed
        return ast.Module([], [])


def _statements(node: ast.AST) -> list[ast.AST]:
    """In the order of the source, with those in classes and `if`s, but not those in functions."""
    found: list[ast.AST] = []
    for child in ast.iter_child_nodes(node):
        found.append(child)
        if not isinstance(child, ast.FunctionDef | ast.expr):
            found += _statements(child)
    return found


def _word(node: ast.AST) -> object:
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.value if isinstance(node, ast.Constant) else None
