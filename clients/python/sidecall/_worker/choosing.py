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

#: The most members that the warning about a file without tools names.
_MOST_NAMED = 20


def tools_of(module: ModuleType) -> list[ToolSpec]:
    selection = Selection(module)
    for spec in _marked_or_public(module):
        selection.require(spec)
    for index, item in enumerate(_in_tools_list(module)):
        for each in _declared_by(item) or [item]:
            if not any(spec is each or spec._source is each for spec in selection.specs):
                selection.offer(f"TOOLS[{index}]", each)
    if "__all__" in vars(module):
        framework_tools.add_exported(
            module, _not_in_tools_list(module, _names_in_all(module)), selection
        )
    else:
        public = [name for name in vars(module) if not name.startswith("_")]
        framework_tools.add_public(module, _not_in_tools_list(module, public), selection)
    if not selection.specs:
        selection.warn(_explain_no_tools(module, selection.explained))
    return selection.specs


def _marked_or_public(module: ModuleType) -> list[ToolSpec]:
    """The tools that `__all__` lists, else those marked with `@tool`, else the public functions.

    A file in which these disagree is refused, because a guess could expose a tool or lose one.
    """
    members = dict(vars(module))
    # A marked class is served through its instances, if it has any.
    classes = {id(type(each)) for each in members.values()}
    marked = [
        name for name, each in members.items() if id(each) not in classes and _is_declared(each)
    ]
    own_marks = [name for name in marked if not _is_imported(members[name], module)]
    if "__all__" in members:
        return _exported(module, own_marks)
    if own_marks:
        return _specs_named(module, marked)
    plain = [name for name, each in members.items() if _is_own_function(name, each, module)]
    if marked and plain:
        if _in_tools_list(module):
            return []
        problem = f"has no @tool, but the imported '{marked[0]}' has"
        _refuse(module, plain[0], f"{problem}; list this file's tools in __all__")
    return _specs_named(module, marked or plain)


def _in_tools_list(module: ModuleType) -> Sequence[Any]:
    items = vars(module).get("TOOLS")
    return items if isinstance(items, list | tuple) else ()


def _not_in_tools_list(module: ModuleType, names: Iterable[str]) -> list[str]:
    listed = {id(each) for each in _in_tools_list(module)}
    return [name for name in names if id(getattr(module, name)) not in listed]


def _names_in_all(module: ModuleType) -> Sequence[str]:
    return [module.__all__] if isinstance(module.__all__, str) else module.__all__


def _explain_no_tools(module: ModuleType, explained: Collection[str]) -> str:
    reasons = [
        f"'{name}' {why}"
        for name, member in vars(module).items()
        if name not in explained and (why := _why_not_a_tool(name, member, module))
    ]
    if len(reasons) > _MOST_NAMED:
        reasons[_MOST_NAMED:] = [f"and {len(reasons) - _MOST_NAMED} more"]
    passed_over = f" Passed over: {'; '.join(reasons)}." if reasons else ""
    return f"it yields no tool.{passed_over} Define a public function, or a list named TOOLS."


def _why_not_a_tool(name: str, member: Any, module: ModuleType) -> str | None:
    is_code = is_class(member) or type(member) is FunctionType
    module_name = str(getattr(member if is_code else type(member), "__module__", ""))
    is_own = module_name == module.__name__
    is_library = module_name.partition(".")[0] in (*sys.stdlib_module_names, "sidecall")
    could_be_meant = is_own or type(member) is FunctionType or is_framework_tool(member)
    if name.startswith("__") or (is_library and not is_own) or not could_be_meant:
        return None
    if "__all__" in vars(module) and name not in _names_in_all(module):
        return "is not in __all__"
    if name.startswith("_"):
        return "is private"
    if not is_own:
        return "is imported"
    if is_framework_tool(member):
        return "is abstract, or a base of another class"
    if is_class(member):
        return f"is a class, whose methods `service({name})` would serve"
    return "is not a function, and has not the shape of a framework's tool"


def _exported(module: ModuleType, own_marks: list[str]) -> list[ToolSpec]:
    chosen = [name for name in _names_in_all(module) if _can_be_tool(getattr(module, name))]
    specs = _specs_named(module, chosen)
    for name in own_marks:
        is_listed = any(each is getattr(module, name) for each in _in_tools_list(module))
        if not is_listed and any(spec not in specs for spec in _declared_by(getattr(module, name))):
            problem = "is marked as a tool, but is not in __all__"
            _refuse(module, name, f"{problem}; add it there, or drop its mark")
    for name in chosen:
        if own_marks and not _is_declared(getattr(module, name)):
            problem = "is in __all__, but only others have @tool"
            _refuse(module, name, f"{problem}; mark it too, or take it out of __all__")
    return specs


def _specs_named(module: ModuleType, names: Iterable[str]) -> list[ToolSpec]:
    specs = []
    for name in names:
        member = getattr(module, name)
        if declared := _declared_by(member):
            specs += declared
        elif is_autogen_tool(member):  # it has its own name
            specs.append(ToolSpec(member))
        else:
            specs.append(ToolSpec(member, name=name))
    return list(dict.fromkeys(specs))


def _is_declared(member: Any) -> bool:
    """Whether the member is explicitly a tool or several: marked, a spec, or a collection."""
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
    origin = sys.modules.get(getattr(made_by, "__module__", ""), module)
    return origin is not module and any(each is member for each in vars(origin).values())


def _is_own_function(name: str, member: Any, module: ModuleType) -> bool:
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
