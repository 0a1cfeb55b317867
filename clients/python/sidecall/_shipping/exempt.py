"""Finding the variables that must keep a worker's own value, although the host's differs."""

from __future__ import annotations

import ast
import dis
import inspect
from collections.abc import Collection, Iterator
from types import ModuleType

from sidecall._shipping.reach import nested_code

#: A value that is computed with one of these depends on the working directory.
FOLDER_WORDS = frozenset({"getcwd", "cwd", "abspath", "absolute", "realpath", "resolve"})


def derived_from(module: ModuleType, words: Collection[str]) -> set[str]:
    """The variables whose assignments mention one of `words`, or another such variable."""
    derived: set[str] = set()
    for names, source in _definitions(tree_of(module)):
        mentioned = set(map(_word, ast.walk(source)))
        # A path that is built from it does not depend on the working directory.
        if "__file__" in mentioned:
            mentioned -= FOLDER_WORDS
        if not (mentioned.isdisjoint(words) and mentioned.isdisjoint(derived)):
            derived |= names
    return derived


def setup_flags_of(module: ModuleType, left_behind: Collection[str]) -> set[str]:
    """The flags that say that some setup has been done, as in `if not _connected: ...`.

    With the host's value, the worker would skip the setup. A variable counts as such a flag if a
    function reads it before setting it, and it either is a private boolean or is set together with
    one of the `left_behind` variables.
    """
    flags: set[str] = set()
    for code in nested_code(compile(tree_of(module), "<module>", "exec", dont_inherit=True)):
        read, written, read_first = set(), set(), set()
        for instruction in dis.get_instructions(code):
            if instruction.opname == "LOAD_GLOBAL":
                read.add(instruction.argval)
            elif instruction.opname == "STORE_GLOBAL" and instruction.argval not in written:
                written.add(instruction.argval)
                if instruction.argval in read:
                    read_first.add(instruction.argval)
        for name in read_first:
            is_private_flag = name.startswith("_") and vars(module).get(name) is False
            if is_private_flag or not written.isdisjoint(left_behind):
                flags.add(name)
    return flags


def tree_of(module: ModuleType) -> ast.Module:
    try:
        return ast.parse(inspect.getsource(module))
    except (OSError, TypeError, SyntaxError):  # it has no source, or that has changed
        return ast.Module([], [])


def _definitions(node: ast.AST) -> Iterator[tuple[set[str], ast.AST]]:
    """Each group of names that is assigned, with the code that gives its values.

    The local variables of functions are left out.
    """
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef):
            yield {child.name}, child
            for each in ast.walk(child):
                if isinstance(each, ast.Assign) and isinstance(each.targets[0], ast.Attribute):
                    yield {each.targets[0].attr}, each.value  # as in `self.url = ...`
        elif isinstance(child, ast.Assign):
            for target in child.targets:
                yield from _assigned(target, child.value)
        elif isinstance(child, ast.AnnAssign | ast.AugAssign) and child.value:
            yield from _assigned(child.target, child.value)
        elif not isinstance(child, ast.expr):
            yield from _definitions(child)


def _assigned(target: ast.AST, value: ast.AST) -> Iterator[tuple[set[str], ast.AST]]:
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
        for pair in zip(target.elts, value.elts, strict=False):
            yield from _assigned(*pair)
    else:
        yield {each.id for each in ast.walk(target) if isinstance(each, ast.Name)}, value


def _word(node: ast.AST) -> object:
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.value if isinstance(node, ast.Constant) else None
