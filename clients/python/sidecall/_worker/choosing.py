"""Which members of a module are its tools."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterable
from types import FunctionType, ModuleType
from typing import Any, NoReturn

from sidecall._errors import ToolDefinitionError
from sidecall._tools.foreign import is_autogen_tool
from sidecall._tools.introspect import location
from sidecall._tools.registry import Registry
from sidecall._tools.spec import ToolGroup, ToolSpec, as_spec, is_marked


def tools_of(module: ModuleType) -> list[ToolSpec]:
    """Marks choose, and so does `__all__`. A guess between them could expose a tool or lose one."""
    members = dict(vars(module))
    marked = {name: specs for name, each in members.items() if (specs := _declared_by(each))}
    own_marks = [name for name in marked if not _is_imported(members[name], module)]
    if "__all__" in members:
        return _exported(module, own_marks)
    plain = [] if own_marks else [n for n, each in members.items() if _is_own(n, each, module)]
    if marked and plain:
        problem = f"has no @tool, but the imported '{next(iter(marked))}' has"
        _refuse(module, plain[0], f"{problem}; list this file's tools in __all__")
    return _specs(module, marked or plain)


def _exported(module: ModuleType, own_marks: list[str]) -> list[ToolSpec]:
    names = [module.__all__] if isinstance(module.__all__, str) else module.__all__
    chosen = [name for name in names if _can_be_tool(getattr(module, name))]
    specs = _specs(module, chosen)
    for name in own_marks:
        if any(spec not in specs for spec in _declared_by(getattr(module, name))):
            problem = "is marked as a tool, but is not in __all__"
            _refuse(module, name, f"{problem}; add it there, or drop its mark")
    for name in chosen:
        if own_marks and not _declared_by(getattr(module, name)):
            problem = "is in __all__, but only others have @tool"
            _refuse(module, name, f"{problem}; mark it too, or take it out of __all__")
    return specs


def _specs(module: ModuleType, names: Iterable[str]) -> list[ToolSpec]:
    specs = []
    for name in names:
        member = getattr(module, name)
        own_name = is_autogen_tool(member)
        specs += _declared_by(member) or [ToolSpec(member, name=None if own_name else name)]
    return list(dict.fromkeys(specs))


def _declared_by(member: Any) -> list[ToolSpec]:
    """The tools that this is outright. Passing over one would drop its guards."""
    if issubclass(type(member), Registry | ToolGroup):
        return list(member)
    return [as_spec(member)] if issubclass(type(member), ToolSpec) or is_marked(member) else []


def _can_be_tool(member: object) -> bool:
    is_type = isinstance(member, type) or type(member).__module__ == "typing"
    return (
        (callable(member) and not is_type) or is_autogen_tool(member) or bool(_declared_by(member))
    )


def _is_imported(member: Any, module: ModuleType) -> bool:
    made_by = next(iter(member))._service.factory if isinstance(member, ToolGroup) else member
    home = sys.modules.get(getattr(made_by, "__module__", ""), module)
    return home is not module and any(each is member for each in vars(home).values())


def _is_own(name: str, member: Any, module: ModuleType) -> bool:
    # Looked up statically: an imported lazy proxy would act on `getattr`, and may raise.
    wraps = inspect.getattr_static(member, "__wrapped__", None) is not None
    if name.startswith("_") or not (wraps or type(member) is FunctionType):
        return False
    if not inspect.isfunction(inspect.unwrap(member)):
        return False
    is_alias = member.__name__ != name and getattr(module, member.__name__, None) is member
    return member.__module__ == module.__name__ and not is_alias


def _refuse(module: ModuleType, name: str, problem: str) -> NoReturn:
    member = getattr(module, name)
    where = location(member) if callable(member) else None
    if where is None or where["file"] != module.__file__:
        where = {"file": module.__file__}
    raise ToolDefinitionError(f"'{name}' {problem}", where)
