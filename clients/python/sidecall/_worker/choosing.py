"""Which members of a module are its tools."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Collection, Iterable, Sequence
from types import FunctionType, ModuleType
from typing import Any, NoReturn

from sidecall._errors import ToolDefinitionError
from sidecall._tools.autogen_tools import is_autogen_tool
from sidecall._tools.introspect import is_class, location
from sidecall._tools.marks import is_framework_tool, is_marked
from sidecall._tools.registry import Registry
from sidecall._tools.spec import ToolGroup, ToolSpec, as_spec
from sidecall._worker import framework_tools
from sidecall._worker.selection import Selection

#: How many members the warning about a file without tools names.
_MOST_NAMED = 20


def tools_of(module: ModuleType) -> list[ToolSpec]:
    selection = Selection(module)
    for spec in _marked_or_public(module):
        selection.require(spec)
    for index, entry in enumerate(_listed(module)):
        for each in _declared_by(entry) or [entry]:
            if not any(spec is each or spec._source is each for spec in selection.specs):
                selection.offer(f"TOOLS[{index}]", each)
    if "__all__" in vars(module):
        framework_tools.add_exported(module, _unlisted(module, _all_of(module)), selection)
    else:
        public = [name for name in vars(module) if not name.startswith("_")]
        framework_tools.add_public(module, _unlisted(module, public), selection)
    if not selection.specs:
        selection.warn(_why_none(module, selection.explained))
    return selection.specs


def _marked_or_public(module: ModuleType) -> list[ToolSpec]:
    """Marks choose, and so does `__all__`. A guess between them could expose a tool or lose one."""
    members = dict(vars(module))
    # A marked class is served through its instances, if it has any.
    classes = {id(type(each)) for each in members.values()}
    marked = [
        name for name, each in members.items() if id(each) not in classes and _is_declared(each)
    ]
    own_marks = [name for name in marked if not _is_imported(members[name], module)]
    if "__all__" in members:
        return _exported(module, own_marks)
    plain = [] if own_marks else [n for n, each in members.items() if _is_own(n, each, module)]
    if marked and plain:
        if _listed(module):
            return []
        problem = f"has no @tool, but the imported '{marked[0]}' has"
        _refuse(module, plain[0], f"{problem}; list this file's tools in __all__")
    return _specs(module, marked or plain)


def _listed(module: ModuleType) -> Sequence[Any]:
    entries = vars(module).get("TOOLS")
    return entries if isinstance(entries, list | tuple) else ()


def _unlisted(module: ModuleType, names: Iterable[str]) -> list[str]:
    listed = {id(each) for each in _listed(module)}
    return [name for name in names if id(getattr(module, name)) not in listed]


def _all_of(module: ModuleType) -> Sequence[str]:
    return [module.__all__] if isinstance(module.__all__, str) else module.__all__


def _why_none(module: ModuleType, explained: Collection[str]) -> str:
    reasons = [
        f"'{name}' {why}"
        for name, member in vars(module).items()
        if name not in explained and (why := _why_not(name, member, module))
    ]
    if len(reasons) > _MOST_NAMED:
        reasons[_MOST_NAMED:] = [f"and {len(reasons) - _MOST_NAMED} more"]
    passed_over = f" Passed over: {'; '.join(reasons)}." if reasons else ""
    return f"it yields no tool.{passed_over} Define a public function, or a list named TOOLS."


def _why_not(name: str, member: Any, module: ModuleType) -> str | None:
    is_code = is_class(member) or type(member) is FunctionType
    home = str(getattr(member if is_code else type(member), "__module__", ""))
    is_own = home == module.__name__
    is_library = home.partition(".")[0] in (*sys.stdlib_module_names, "sidecall")
    could_be_meant = is_own or type(member) is FunctionType or is_framework_tool(member)
    if name.startswith("__") or (is_library and not is_own) or not could_be_meant:
        return None
    if "__all__" in vars(module) and name not in _all_of(module):
        return "is not in __all__"
    if name.startswith("_"):
        return "is private"
    if not is_own:
        return "is imported"
    if is_framework_tool(member):
        return "is abstract, or a base of another class"
    return "is not a function, and has not the shape of a framework's tool"


def _exported(module: ModuleType, own_marks: list[str]) -> list[ToolSpec]:
    chosen = [name for name in _all_of(module) if _can_be_tool(getattr(module, name))]
    specs = _specs(module, chosen)
    for name in own_marks:
        is_listed = any(each is getattr(module, name) for each in _listed(module))
        if not is_listed and any(spec not in specs for spec in _declared_by(getattr(module, name))):
            problem = "is marked as a tool, but is not in __all__"
            _refuse(module, name, f"{problem}; add it there, or drop its mark")
    for name in chosen:
        if own_marks and not _is_declared(getattr(module, name)):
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


def _is_declared(member: Any) -> bool:
    """Whether it is one or more tools outright. Passing over such a one would drop its guards."""
    if issubclass(type(member), Registry | ToolGroup):
        return any(True for _ in member)
    return issubclass(type(member), ToolSpec) or is_marked(member)


def _declared_by(member: Any) -> list[ToolSpec]:
    if issubclass(type(member), Registry | ToolGroup):
        return list(member)
    return [as_spec(member)] if _is_declared(member) else []


def _can_be_tool(member: object) -> bool:
    is_type = isinstance(member, type) or type(member).__module__ == "typing"
    return (callable(member) and not is_type) or is_autogen_tool(member) or _is_declared(member)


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
