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
#: The attribute by which a marked copy of a framework's tool refers to the original, which has the
#: state.
_ORIGINAL = "_sidecall_original"


@overload
def tool(function: F, /, **options: Unpack[Options]) -> F: ...
@overload
def tool(**options: Unpack[Options]) -> Callable[[F], F]: ...
def tool(function: Any = None, /, **options: Unpack[Options]) -> Any:
    """Mark a function as a tool, with `@tool` or `@tool(confirm=True, ...)`.

    The result can still be called as the function was. Its docstring and its annotations describe
    it to the model. `tool(fn, ...)` also takes a method, a callable object or another framework's
    tool, and leaves the original unmarked.

    Args:
        name: The tool's name. By default, the function's.
        title: A name for people to read.
        description: What the model is told about the tool. By default, the docstring.
        confirm: Whether each call needs approval.
        timeout: The most seconds that a call may run: 300 by default, and 0 for no limit.
        isolate: Whether to run the tool in a worker process, where it can be stopped at any point.
        workers: The settings of its pool of workers, or their number. It implies `isolate`.
        sandbox: What its worker may reach. It implies `isolate`.
        retries: How many more times to try a call that fails.
        idempotent: Whether running twice does no harm, so that an approved call may be retried too.
        once: For this many seconds, an equal call gets the first one's result and does not run.
        cache_ttl: For this many seconds, a result is kept in the cache.
        cache_scope: Which calls share cached results: those of a "run", of a "thread", or "global".
        max_concurrency: The most calls that run at once.
        max_calls: The most calls in one run.
        max_calls_per_minute: The most calls in any minute.
        max_result_chars: The most characters of a result that the model is given.
        secret: The names of the arguments whose values are masked in requests, logs and the ledger.
        fixed: Arguments with set values, which the model neither sees nor changes.
        repair: Whether to correct small mistakes in a model's arguments, such as "5" for 5.
        strict: Whether to show the schema in the form that OpenAI's strict mode takes.
        targets: The frameworks that are offered the tool. By default, all are.
        tags: Labels by which tools can be selected.
        identity: A name for the state that the tool is bound to. Tools with the same code and
            identity share cached results.
        annotations: MCP's hints about the tool, such as `{"readOnlyHint": True}`.
        output_schema: False keeps the return annotation from becoming an output schema.
    """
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
    """Whether `tool` has marked it. This avoids `getattr`, which would make a lazy proxy load."""
    holder = item.__func__ if type(item) is types.MethodType else item
    return isinstance(inspect.getattr_static(holder, _MARK, None), dict)


def unmarked(item: Any) -> Any:
    """The framework's tool that `tool` has copied or wrapped, or else the item."""
    is_bare_partial = isinstance(item, functools.partial) and not item.args and not item.keywords
    if is_bare_partial and is_framework_tool(item.func):
        return unmarked(item.func)
    return inspect.getattr_static(item, _ORIGINAL, item)


def marks_of(function: Any) -> dict[str, Any]:
    """The options that `@tool` has set. A wrapper inherits those of what it wraps."""
    marks = getattr(function, _MARK, None)
    if isinstance(marks, dict):
        return marks
    if isinstance(function, functools.partial):
        return marks_of(function.func)
    if (code := foreign.delegate(function)) is not function and (marks := marks_of(code)):
        return marks
    if is_framework_tool(function):
        methods = [getattr(function, name, None) for name in ("run", "_run")]
        marked = [each for each in (*foreign.layers_of(function), *methods) if is_marked(each)]
        inner = getattr(marked[0], _MARK) if marked else {}
        return {key: value for key, value in inner.items() if key not in ("name", "description")}
    return getattr(inspect.getattr_static(type(function), "__call__", None), _MARK, {})


def refuse_class(item: Any) -> None:
    """Refuses a class whose instances are tools. Calling it would only construct one, unguarded."""
    if not isinstance(item, type) or is_framework_tool(item):
        return
    if is_autogen_class(item) or any("__call__" in vars(each) for each in item.__mro__):
        name = item.__name__
        raise ToolDefinitionError(
            f"{name} is a class, and the tool is its instance. Write {name}(), "
            f"or with options, tool({name}(), ...)."
        )


def refuse_hidden_marks(function: Any) -> None:
    """Refuses a decorator without `functools.wraps`, which would drop options like `confirm`."""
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
    """A copy to carry the options, so that one function can be made into two tools."""
    if inspect.isfunction(function):
        return introspect.copy_function(function)
    if isinstance(function, type) and is_framework_tool(function):
        return introspect.subclass_copy_of(function)
    if is_framework_tool(function):
        duplicate = copy.copy(function)
        vars(duplicate).setdefault(_ORIGINAL, function)
        return duplicate
    wraps = hasattr(function, "__wrapped__") and not inspect.ismethod(function)
    if wraps and not is_marked(function):
        return function  # a decorator's own object, such as a cache, must keep its methods
    return functools.partial(function)
