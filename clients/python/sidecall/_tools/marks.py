"""`tool`, and the options that it leaves on what it marks."""

from __future__ import annotations

import copy
import functools
import inspect
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, overload

from sidecall._errors import ToolDefinitionError
from sidecall._tools import foreign, introspect
from sidecall._tools.autogen_tools import is_autogen_class, is_autogen_tool
from sidecall._tools.options import Options, checked

if TYPE_CHECKING:
    from typing_extensions import Unpack

F = TypeVar("F", bound=Callable[..., Any])

_MARK = "_sidecall_options"
#: On the copy of a framework's tool that carries options: the tool itself, which holds the state.
_ORIGINAL = "_sidecall_original"


@overload
def tool(function: F, /, **options: Unpack[Options]) -> F: ...
@overload
def tool(**options: Unpack[Options]) -> Callable[[F], F]: ...
def tool(function: Any = None, /, **options: Unpack[Options]) -> Any:
    """Mark a callable as a tool, bare or with options. It stays callable, as it was."""
    given = checked(options)

    def mark(function: Any) -> Any:
        if isinstance(function, staticmethod | classmethod):
            return type(function)(mark(function.__func__))
        if not callable(function) and not is_framework_tool(function):
            raise ToolDefinitionError(
                f"@tool needs a callable, not {function!r}. Options go by keyword: name=...."
            )
        refuse_class(function)
        marked = _copy(function)
        setattr(marked, _MARK, marks_of(function) | given)
        introspect.remember_local_names(marked)
        return marked

    return mark if function is None else mark(function)


def is_framework_tool(item: Any) -> bool:
    """Whether it is a framework's tool object, or a class of which one is made."""
    if introspect.is_class(item):
        return foreign.is_foreign_class(item) and not is_autogen_class(item)
    return is_autogen_tool(item) or foreign.is_foreign_tool(item)


def is_marked(item: Any) -> bool:
    """Looks without `getattr`, which a module's lazy proxies would act on."""
    holder = item.__func__ if type(item) is types.MethodType else item
    return isinstance(inspect.getattr_static(holder, _MARK, None), dict)


def unmarked(item: Any) -> Any:
    """The framework's tool that `tool` has copied or wrapped, or else the item."""
    is_bare_partial = isinstance(item, functools.partial) and not item.args and not item.keywords
    if is_bare_partial and is_framework_tool(item.func):
        return unmarked(item.func)
    return inspect.getattr_static(item, _ORIGINAL, item)


def marks_of(function: Any) -> dict[str, Any]:
    """The options that `@tool` left. A wrapper keeps its function's, and so its guards."""
    marks = getattr(function, _MARK, None)
    if isinstance(marks, dict):
        return marks
    if isinstance(function, functools.partial):
        return marks_of(function.func)
    if (code := foreign.delegate(function)) is not function and (marks := marks_of(code)):
        return marks
    if is_framework_tool(function):
        layers = [
            *foreign.layers_of(function),
            *(getattr(function, n, None) for n in ("run", "_run")),
        ]
        inner: dict[str, Any] = next(
            (getattr(each, _MARK) for each in layers if is_marked(each)), {}
        )
        return {key: value for key, value in inner.items() if key not in ("name", "description")}
    return getattr(inspect.getattr_static(type(function), "__call__", None), _MARK, {})


def refuse_class(item: Any) -> None:
    """Calling it would make a tool and not run one, and its options would guard nothing."""
    if not isinstance(item, type) or is_framework_tool(item):
        return
    if is_autogen_class(item) or any("__call__" in vars(each) for each in item.__mro__):
        name = item.__name__
        raise ToolDefinitionError(
            f"{name} is a class, and the tool is its instance. Write {name}(), "
            f"or with options, tool({name}(), ...)."
        )


def refuse_hidden_marks(function: Any) -> None:
    """A decorator without `functools.wraps` drops the options, and so the guards."""
    if is_marked(function):
        return
    for inner in introspect.hidden_by(function):
        if is_marked(inner):
            raise ToolDefinitionError(
                f"A decorator hides tool '{introspect.name_of(inner)}' and its options. "
                "Use functools.wraps in that decorator.",
                introspect.location(inner),
            )


def _copy(function: Any) -> Any:
    """A twin to carry the options, so that one function can be made into two tools."""
    if inspect.isfunction(function):
        return introspect.twin_of(function)
    if isinstance(function, type) and is_framework_tool(function):
        return introspect.subclass_twin_of(function)
    if is_framework_tool(function):
        double = copy.copy(function)
        vars(double).setdefault(_ORIGINAL, function)
        return double
    wraps = hasattr(function, "__wrapped__") and not inspect.ismethod(function)
    if wraps and not is_marked(function):
        return function  # a decorator's own object, such as a cache, must keep its methods
    return functools.partial(function)
