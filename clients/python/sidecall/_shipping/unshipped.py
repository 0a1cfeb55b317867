"""Finding the settings that the host has changed, and that the workers of a tools file will miss.

Those workers load their modules from disk, and are shipped no values to compare. So the host can
only check the variables that are assigned a literal.
"""

from __future__ import annotations

import ast
import collections
import os
import sys
from collections.abc import Iterable, Iterator

from sidecall._shipping import modules, reach
from sidecall._shipping.exempt import tree_of


def changed_settings(sources: Iterable[str]) -> Iterator[str]:
    """`sources` are files and the names of modules. Gives names such as `settings.DRY_RUN`."""
    files = {os.path.abspath(each) for each in sources if os.path.isfile(each)}
    imported = [
        name
        for name, module in sys.modules.copy().items()
        if modules.namespace_of(module).get("__file__") in files
    ]
    reached = reach.follow([*imported, *sources], map(reach.mentions_in_file, files))
    for name in reached.modules:
        namespace = modules.namespace_of(sys.modules[name])
        for variable, literal in _literals(tree_of(sys.modules[name])).items():
            value = namespace.get(variable, literal)
            is_scalar = value is None or type(value) in (bool, int, float, str)
            if variable in reached.words and is_scalar and value != literal:
                yield f"{name}.{variable}"


def _literals(tree: ast.Module) -> dict[str, object]:
    """The variables that are assigned once outside functions, and to a constant."""
    outside = [each for each in tree.body if not isinstance(each, ast.FunctionDef | ast.ClassDef)]
    names = (node for each in outside for node in ast.walk(each) if isinstance(node, ast.Name))
    stores = collections.Counter(node.id for node in names if isinstance(node.ctx, ast.Store))
    literals: dict[str, object] = {}
    for statement in outside:
        match statement:
            case ast.Assign([ast.Name(name)], ast.Constant(value)) | ast.AnnAssign(
                ast.Name(name), _, ast.Constant(value)
            ) if stores[name] == 1:
                literals[name] = value
    return literals
