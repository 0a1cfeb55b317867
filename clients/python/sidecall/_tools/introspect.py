"""Reading a callable: its name, parameters, annotations and place."""

from __future__ import annotations

import contextlib
import functools
import inspect
import re
import sys
import types
from collections.abc import Iterator, Mapping
from typing import Any, get_type_hints

_LOCAL_NAMES = "_sidecall_local_names"


def innermost(function: Any) -> Any:
    """What holds the code, under any partials, decorators, bound methods and instances."""
    while True:
        if isinstance(function, functools.partial):
            function = function.func
        elif inspect.ismethod(function):
            function = function.__func__
        elif hasattr(function, "__wrapped__"):
            function = function.__wrapped__
        elif inspect.isclass(function):
            return function.__init__
        elif not inspect.isroutine(function) and inspect.isfunction(type(function).__call__):
            function = type(function).__call__
        else:
            return function


def owner_of(function: Any) -> Any:
    """The object whose method it is, under any partials, or itself if it is a callable object."""
    while isinstance(function, functools.partial):
        function = function.func
    if inspect.ismethod(function):
        return function.__self__
    is_object = inspect.isfunction(type(function).__call__) and not hasattr(function, "__wrapped__")
    return function if is_object else None


def is_class(item: Any) -> bool:
    """Unlike `isinstance`, this does not ask for `__class__`, which a lazy proxy would act on."""
    return issubclass(type(item), type)


def has_base(cls: type, package: str, name: str) -> bool:
    """Whether it is, or derives from, the class of this name in that package."""
    return any(
        each.__name__ == name and each.__module__.partition(".")[0] == package
        for each in cls.__mro__
    )


def subclass_named(base: type, name: str) -> Any:
    """The class of this name among those that derive from `base`, or None."""
    subclasses: list[type] = base.__subclasses__()
    for each in subclasses:
        if found := each if each.__name__ == name else subclass_named(each, name):
            return found
    return None


def twin_of(function: types.FunctionType) -> types.FunctionType:
    """A copy that can carry other attributes."""
    twin = types.FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    twin.__kwdefaults__ = function.__kwdefaults__
    functools.update_wrapper(twin, function)
    twin.__dict__ = dict(vars(function))  # without the `__wrapped__` that was just added
    return twin


def subclass_twin_of(cls: type, **members: Any) -> type:
    """A subclass that passes for the class, and can carry other attributes."""
    members |= {"__module__": cls.__module__, "__doc__": cls.__doc__}
    twin: type = type(cls)(cls.__name__, (cls,), members)
    return twin


def name_of(function: Any) -> str | None:
    for attribute in ("__name__", "name"):
        name = getattr(function, attribute, None)
        if isinstance(name, str) and name and name != "<lambda>":
            return name
    if isinstance(function, functools.partial):
        return name_of(function.func)
    return None if inspect.isroutine(function) else type(function).__name__


def is_async(function: Any) -> bool:
    while isinstance(function, functools.partial):
        function = function.func
    return any(
        inspect.iscoroutinefunction(each) or inspect.isasyncgenfunction(each)
        for each in (function, type(function).__call__)
    )


def parameters_of(function: Any) -> Mapping[str, inspect.Parameter]:
    return signature_of(function).parameters


def signature_of(function: Any) -> inspect.Signature:
    is_object = inspect.isfunction(type(function).__call__) and not hasattr(function, "__wrapped__")
    if is_object and inspect.ismethoddescriptor(function):  # `inspect` takes it for a built-in
        function = function.__call__
    if sys.version_info >= (3, 14):  # where reading a signature would evaluate every annotation
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


def parameters_if_any(function: Any) -> Mapping[str, inspect.Parameter]:
    try:
        return parameters_of(function)
    except (TypeError, ValueError):  # a built-in without a signature
        return {}


def only_forwards(function: Any) -> bool:
    """Whether it takes `**kwargs` and names no parameter, as a wrapper does."""
    kinds = {each.kind for each in parameters_of(function).values()}
    return kinds - {inspect.Parameter.VAR_POSITIONAL} == {inspect.Parameter.VAR_KEYWORD}


def hidden_by(wrapper: Any) -> Iterator[Any]:
    """What a function that only forwards has closed over."""
    if inspect.isfunction(wrapper) and wrapper.__closure__ and only_forwards(wrapper):
        for cell in wrapper.__closure__:
            with contextlib.suppress(ValueError):  # not assigned yet
                yield cell.cell_contents


def is_unbound_method(function: Any) -> bool:
    if not inspect.isfunction(function):
        return False
    owner = function.__qualname__.rpartition(".")[0]
    in_class = bool(owner) and not owner.endswith("<locals>")
    return in_class and next(iter(parameters_of(function)), None) == "self"


def importable_twin(function: Any) -> Any:
    """The function that `tool` copied, if its module has it. A copy would be pickled by value."""
    if not inspect.isfunction(function):
        return function
    original = getattr(sys.modules.get(function.__module__), function.__qualname__, None)
    parts = ("__code__", "__closure__", "__defaults__", "__kwdefaults__")
    same = inspect.isfunction(original) and all(
        getattr(original, part) is getattr(function, part) for part in parts
    )
    return original if same else function


def bound_keywords(function: Any) -> set[str]:
    """The arguments that a partial has settled. Python would let a caller override them."""
    names: set[str] = set()
    while isinstance(function := inspect.unwrap(function), functools.partial):
        names.update(function.keywords)
        function = function.func
    return names


def resolve(annotation: Any, function: Any, fallback: Mapping[str, Any]) -> Any:
    """The annotation with its strings evaluated where the function was defined."""
    code = innermost(function)
    names = getattr(code, _LOCAL_NAMES, None) or _local_names(code)
    module = getattr(code, "__globals__", {})
    names = {key: value for key, value in fallback.items() if key not in module} | names
    return evaluate(annotation, module, names)


def evaluate(annotation: Any, module: dict[str, Any], names: dict[str, Any]) -> Any:
    """The annotation with its strings evaluated. `names` come before the module's."""
    holder = types.SimpleNamespace(__annotations__={"value": annotation})
    return get_type_hints(holder, module, names, include_extras=True)["value"]


def remember_local_names(function: Any) -> None:
    """Keep the local classes that string annotations name, while their frame is still there."""
    code = innermost(function)
    if inspect.isfunction(code) and (names := _local_names(code)):
        setattr(code, _LOCAL_NAMES, names)


def _local_names(function: Any) -> dict[str, Any]:
    if "<locals>" not in getattr(function, "__qualname__", ""):
        return {}
    enclosing = function.__qualname__.split(".")
    annotations = [each.annotation for each in parameters_of(function).values()]
    wanted = set(re.findall(r"\w+", str(annotations)))
    names: dict[str, Any] = {}
    frame: types.FrameType | None = sys._getframe(1)
    while frame is not None:
        same_module = frame.f_globals is getattr(function, "__globals__", None)
        if same_module and frame.f_code.co_name in enclosing:
            names = {key: value for key, value in frame.f_locals.items() if key in wanted} | names
        frame = frame.f_back
    return names


def location(function: Any) -> dict[str, Any] | None:
    code = getattr(innermost(function), "__code__", None)
    if code is None or code.co_filename.startswith("<"):
        return None
    return {"file": code.co_filename, "line": code.co_firstlineno}
