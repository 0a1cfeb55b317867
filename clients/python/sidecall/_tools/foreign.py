"""Frameworks' own tool objects, recognised without importing the frameworks."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from sidecall._tools import introspect
from sidecall._wire import codec

#: On the copy of an AutoGen tool that carries options: the tool itself, which holds the state.
ORIGINAL = "_sidecall_original"


def is_autogen_tool(item: Any) -> bool:
    return is_autogen_class(type(item))


def is_autogen_class(cls: type) -> bool:
    return any(each.__name__ == "BaseTool" and _is_autogens(each) for each in cls.__mro__)


def overrides(autogen_tool: Any, name: str) -> bool:
    """Whether this member is the author's own, and not that of `BaseTool` or `FunctionTool`."""
    return not _is_autogens(next(c for c in type(autogen_tool).__mro__ if name in vars(c)))


def runner(autogen_tool: Any) -> Callable[..., Any]:
    """A function of the parsed arguments, a cancellation token and the call's id."""
    source = getattr(autogen_tool, ORIGINAL, autogen_tool)
    stock = hasattr(source, "_func") and not any(overrides(source, n) for n in ("run", "run_json"))
    sync = stock and not introspect.is_async(source._func)
    return functools.partial(_run_function if sync else _run, source)


def delegate(item: Any) -> Any:
    """The function that has the signature, if `item` is an object that only passes calls on.

    AG2, PraisonAI and others wrap a tool in `__call__(*args, **kwargs)`.
    """
    if isinstance(item, functools.partial) and not item.args and not item.keywords:
        inner = delegate(item.func)  # as `tool` makes one
        return item if inner is item.func else inner
    if inspect.isfunction(type(item).__call__) and introspect.only_forwards(item):
        for name in ("func", "run"):
            if inspect.isroutine(inner := getattr(item, name, None)):
                return inner
    return item


def _is_autogens(cls: type) -> bool:
    return cls.__module__.startswith("autogen_core")


async def _run(autogen_tool: Any, arguments: Any, token: Any, call_id: str | None) -> Any:
    if overrides(autogen_tool, "run_json"):  # it may hold a guard
        raw = codec.arguments_of(arguments)
        return _shown(autogen_tool, await autogen_tool.run_json(raw, token, call_id=call_id))
    return _shown(autogen_tool, await autogen_tool.run(arguments, token))


def _run_function(function_tool: Any, arguments: Any, token: Any, call_id: str | None) -> Any:
    """`FunctionTool.run` would use a thread that goes on after a cancel, and seem to have ended."""
    keywords = dict(arguments)
    if "cancellation_token" in introspect.parameters_of(function_tool._func):
        keywords["cancellation_token"] = token
    return _shown(function_tool, function_tool._func(**keywords))


def _shown(autogen_tool: Any, value: Any) -> Any:
    if overrides(autogen_tool, "return_value_as_string"):
        return autogen_tool.return_value_as_string(value)
    return value
