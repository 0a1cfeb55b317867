"""Reading a callable: its name, parameters, annotations and place."""

from __future__ import annotations

import contextlib
import functools
import inspect
import re
import sys
import types
from collections.abc import Iterable, Mapping
from typing import Any, get_type_hints

_LOCAL_NAMES = "_sidecall_local_names"


def without_partials(function: Any) -> Any:
    while isinstance(function, functools.partial):
        function = function.func
    return function


def closed_over(function: types.FunctionType) -> dict[str, Any]:
    """The values in a function's closure, by name. A variable that has none yet is left out."""
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):
            values[name] = cell.cell_contents
    return values


def defaults_of(function: types.FunctionType) -> dict[str, Any]:
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    positional = zip(reversed(names), reversed(function.__defaults__ or ()), strict=False)
    return dict(positional) | (function.__kwdefaults__ or {})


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


def bound_instance_of(function: Any) -> Any:
    """The object whose method this is, or the callable object that it is. None for a function."""
    function = without_partials(function)
    if inspect.ismethod(function):
        return function.__self__
    return function if _is_callable_object(function) else None


def _is_callable_object(item: Any) -> bool:
    """Whether its class defines `__call__` in Python, and it is not a decorator's wrapper."""
    return inspect.isfunction(type(item).__call__) and not hasattr(item, "__wrapped__")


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
        if each.__name__ == name:
            return each
        if found := subclass_named(each, name):
            return found
    return None


def copy_function(function: types.FunctionType) -> types.FunctionType:
    """A copy of the function, which can be given attributes of its own."""
    copy = types.FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    functools.update_wrapper(copy, function)
    copy.__dict__ = dict(vars(function))  # without the `__wrapped__` that was just added
    return copy


def subclass_copy_of(cls: type, **members: Any) -> type:
    """A subclass with the class's name and docstring, which can be given attributes of its own."""
    members |= {"__module__": cls.__module__, "__doc__": cls.__doc__}
    copy: type = type(cls)(cls.__name__, (cls,), members)
    return copy


def name_of(function: Any) -> str | None:
    for attribute in ("__name__", "name"):
        name = getattr(function, attribute, None)
        if isinstance(name, str) and name and name != "<lambda>":
            return name
    if isinstance(function, functools.partial):
        return name_of(function.func)
    return None if inspect.isroutine(function) else type(function).__name__


def is_async(function: Any) -> bool:
    function = without_partials(function)
    return any(
        inspect.iscoroutinefunction(each) or inspect.isasyncgenfunction(each)
        for each in (function, type(function).__call__)
    )


def parameters_of(function: Any) -> Mapping[str, inspect.Parameter]:
    return signature_of(function).parameters


def signature_of(function: Any) -> inspect.Signature:
    # `inspect` takes a callable object that has `__get__` for a built-in.
    if _is_callable_object(function) and inspect.ismethoddescriptor(function):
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


def hidden_by(wrapper: Any) -> Iterable[Any]:
    """The values in the closure of a function that only forwards. One may be what it wraps."""
    if inspect.isfunction(wrapper) and wrapper.__closure__ and only_forwards(wrapper):
        return closed_over(wrapper).values()
    return ()


def is_unbound_method(function: Any) -> bool:
    if not inspect.isfunction(function):
        return False
    qualifier = function.__qualname__.rpartition(".")[0]
    in_class = bool(qualifier) and not qualifier.endswith("<locals>")
    return in_class and next(iter(parameters_of(function)), None) == "self"


def importable_original(function: Any) -> Any:
    """The function that `tool` has copied, if its module has it. A copy is pickled by value."""
    if not inspect.isfunction(function):
        return function
    original = getattr(sys.modules.get(function.__module__), function.__qualname__, None)
    parts = ("__code__", "__closure__", "__defaults__", "__kwdefaults__")
    same = inspect.isfunction(original) and all(
        getattr(original, part) is getattr(function, part) for part in parts
    )
    return original if same else function


def bound_keywords(function: Any) -> set[str]:
    """The keywords that partials have bound. Python itself would let a caller override them."""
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
    """Keeps the local classes that string annotations name, while their frame still exists."""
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
