"""Names that a module imports only under `if TYPE_CHECKING:`, where linters move them."""

from __future__ import annotations

import ast
import functools
import linecache
import re
from typing import Any

from sidecall._tools import introspect


def imported(name: str, function: Any) -> dict[str, Any]:
    """Imports the name now, and gives `{name: value}`. It is empty if there is no such import."""
    statement = _statements(function).get(name)
    if statement is None:
        return {}
    names = dict(introspect.innermost(function).__globals__)
    exec(statement, names)
    return {name: names[name]}


def is_involved(function: Any, error: BaseException) -> bool:
    """Whether a name that is imported only for type checking is in the annotations or error."""
    names = _statements(function)
    if not names:
        return False
    annotations = [each.annotation for each in introspect.parameters_of(function).values()]
    return not names.keys().isdisjoint(re.findall(r"\w+", f"{annotations} {error}"))


def _statements(function: Any) -> dict[str, str]:
    """For each name that is imported only for type checking, a statement that binds just it."""
    code = introspect.innermost(function)
    if not hasattr(code, "__globals__"):
        return {}
    return _statements_in("".join(linecache.getlines(code.__code__.co_filename, code.__globals__)))


@functools.lru_cache(maxsize=8)  # each parameter of each of a file's tools may ask
def _statements_in(source: str) -> dict[str, str]:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # the file has changed since it was imported
        return {}
    statements: dict[str, str] = {}
    for block in ast.walk(tree):
        if isinstance(block, ast.If) and ast.unparse(block.test).endswith("TYPE_CHECKING"):
            for node in (each for statement in block.body for each in ast.walk(statement)):
                for name, statement in _bindings(node):
                    statements[name] = f"{statements.get(name, '')}\n{ast.unparse(statement)}"
    return statements


def _bindings(node: ast.AST) -> list[tuple[str, ast.stmt]]:
    if isinstance(node, ast.Import):
        return [
            (each.asname or each.name.partition(".")[0], ast.Import([each])) for each in node.names
        ]
    if isinstance(node, ast.ImportFrom):
        return [
            (each.asname or each.name, ast.ImportFrom(node.module, [each], node.level))
            for each in node.names
        ]
    if isinstance(node, ast.Assign | ast.AnnAssign):  # an alias for a type
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        return [(each.id, node) for each in targets if isinstance(each, ast.Name)]
    return []
