"""Making an `Adapter` of whatever the user has given as a tool."""

from __future__ import annotations

import functools
import inspect
from typing import Any

from sidecall._errors import ToolDefinitionError
from sidecall._tools import approval_marks, autogen_tools, docstrings, foreign, introspect, marks
from sidecall._tools.adapter import Adapter


def adapter_of(item: Any) -> Adapter:
    marks.refuse_class(item)
    original = marks.unmarked(item)
    adapter = _by_kind(original)
    # For a tool that was given as a class, the approval marks may also be on its instance.
    holders = [original, adapter.code] if introspect.is_class(original) else [original]
    if not any(approval_marks.asks_for_approval(each, adapter.name) for each in holders):
        return adapter
    if not adapter.has_own_schema:
        adapter = adapter._replace(run=approval_marks.with_approval_given(adapter.run, holders[-1]))
    return adapter._replace(options={**adapter.options, "confirm": True})


def _by_kind(item: Any) -> Adapter:
    if autogen_tools.is_autogen_tool(item):
        return autogen_tools.adapt(item)
    if marks.is_framework_tool(item):
        return foreign.adapt(item)
    if not callable(item):
        raise ToolDefinitionError(f"{item!r} is not callable, so it cannot be a tool.")
    marks.refuse_hidden_marks(item)
    return _of_partial_or_run_method(item) or _of_callable(item)


def _of_partial_or_run_method(item: Any) -> Adapter | None:
    """For a partial of a framework's tool, or its `run`, whose `**kwargs` hide the signature."""
    function, keywords = item, {}
    if isinstance(item, functools.partial) and not item.args:
        function, keywords = item.func, item.keywords
    is_run = inspect.ismethod(function) and function.__name__ == "run"
    tool = function.__self__ if is_run and introspect.only_forwards(function) else function
    if not foreign.is_foreign_tool(tool):
        return None
    inner = foreign.adapt(marks.unmarked(tool))
    if is_run:
        inner = inner._replace(name="run")
    if not keywords:
        return inner
    if inner.has_own_schema or inner.keyword_schema is not None:
        return None
    return inner._replace(
        run=functools.partial(inner.run, **keywords), code=functools.partial(inner.code, **keywords)
    )


def _of_callable(item: Any) -> Adapter:
    code = foreign.delegate(item)
    run = foreign.with_guardrails(item)
    name = introspect.name_of(item)
    is_async = introspect.is_async(item)
    adapter = Adapter(name, _description(item, code), run, is_async, code)
    is_bare = code is item and run is item and not foreign.has_framework_wrapper(item)
    return adapter._replace(returns_as_annotated=is_bare)


def _description(function: Any, code: Any) -> str:
    holder = function.func if isinstance(function, functools.partial) else function
    own = None if code is function else getattr(holder, "description", None)
    return own if isinstance(own, str) else docstrings.documentation(code)[0]
