"""Which of a file's objects and classes from other frameworks are its tools."""

from __future__ import annotations

import ast
import inspect
import linecache
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from sidecall._tools.foreign import layers_of
from sidecall._tools.introspect import is_class
from sidecall._tools.marks import is_framework_tool, is_marked
from sidecall._worker.selection import Selection


def add_exported(module: ModuleType, names: list[str], selection: Selection) -> None:
    """Adds those of the `names` in `__all__` that are frameworks' tools, even imported ones."""
    for name, member in _framework_tools_among(module, names):
        if not _is_served_through_another(member, module, selection):
            selection.offer(name, member)


def add_public(module: ModuleType, names: list[str], selection: Selection) -> None:
    """For a file without `__all__`: adds the frameworks' tools that it has made itself."""
    found = list(_framework_tools_among(module, names))
    if not found:
        return
    has_marks = any(is_marked(spec._source) for spec in selection.specs)
    imported = _ids_in_other_modules(module)
    used = _used_names(module)
    for name, member in found:
        if id(member) in imported or _is_served_through_another(member, module, selection):
            continue
        # The file may build a narrow function on a broad tool, such as a shell. Serving the broad
        # tool too would let a model go around that function.
        is_used = used is None or name.partition(".")[0] in used
        if is_used and (has_marks or not _is_declared_in(module, member)):
            why = "The file's own code uses it, so it is taken for a helper"
            selection.pass_over(name, f"{why}. To serve it, put it in a list named TOOLS.")
        else:
            selection.offer(name, member)


def _framework_tools_among(module: ModuleType, names: list[str]) -> Iterator[tuple[str, Any]]:
    for name in names:
        member = getattr(module, name)
        if is_framework_tool(member):
            if not is_marked(member):
                yield name, member
        elif is_class(member) and member.__module__ == module.__name__:
            # CrewAI's examples group their decorated functions in a plain class.
            for key, each in vars(member).items():
                if key[0] != "_" and is_framework_tool(each) and _is_declared_in(module, each):
                    yield f"{name}.{key}", each


def _is_served_through_another(member: Any, module: ModuleType, selection: Selection) -> bool:
    """Whether an object has a marked copy, or a class is abstract, instantiated or a base."""
    if not is_class(member):
        marked = (spec._original for spec in selection.specs if is_marked(spec._source))
        return any(each is member for each in marked)
    if inspect.isabstract(member) and not hasattr(member, "_run"):
        return True
    members = list(vars(module).values())
    listed = [item for each in members if type(each) in (list, tuple) for item in each]
    for each in (*members, *listed):
        if member in type(each).__mro__:
            return True
        is_subclass = is_class(each) and member in each.__mro__[1:]
        if is_subclass and (is_marked(each) or not _is_named(member)):
            return True
    return False


def _is_named(cls: type) -> bool:
    field = getattr(cls, "model_fields", {}).get("name")
    name = field.default if field else getattr(cls, "name", None)
    return isinstance(name, str) and bool(name)


def _is_declared_in(module: ModuleType, member: Any) -> bool:
    """Whether the file itself defines the tool, with a framework's decorator or base class."""
    cls = member if is_class(member) else type(member)
    if all(each.__module__ in (module.__name__, "builtins", "abc") for each in cls.__mro__):
        return False
    return module.__name__ in (getattr(each, "__module__", None) for each in layers_of(member))


def _ids_in_other_modules(module: ModuleType) -> set[int]:
    """An object does not say where it was made, but an imported one is also in its own module."""
    others = [each for each in list(sys.modules.values()) if type(each) is ModuleType]
    namespaces = [vars(each) for each in others if each is not module]
    return {id(value) for each in namespaces for value in list(each.values())}


def _used_names(module: ModuleType) -> set[str] | None:
    """The names that the file uses, other than by listing them. None if it cannot be parsed."""
    source = "".join(linecache.getlines(getattr(module, "__file__", None) or "", vars(module)))
    try:
        return set(_names_read_in(ast.parse(source))) if source else None
    except (SyntaxError, ValueError, RecursionError):
        return None


def _names_read_in(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'":
        return
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
        yield node.id
    only_names_them = isinstance(node, ast.List | ast.ClassDef) or (
        isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
    )
    for child in ast.iter_child_nodes(node):
        if not (only_names_them and isinstance(child, ast.Name)):
            yield from _names_read_in(child)
