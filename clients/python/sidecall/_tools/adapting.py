"""Choosing how to read what the user has given as a tool."""

from __future__ import annotations

import functools
from typing import Any

from sidecall._errors import ToolDefinitionError
from sidecall._tools import autogen_tools, docstrings, foreign, introspect, marks
from sidecall._tools.adapter import Adapter


def adapter_of(item: Any) -> Adapter:
    marks.refuse_class(item)
    original = marks.unmarked(item)
    adapter = _by_kind(original)
    if foreign.asks_for_approval(original) or foreign.asks_for_approval(adapter.code):
        return adapter._replace(options={**adapter.options, "confirm": True})
    return adapter


def _by_kind(item: Any) -> Adapter:
    if autogen_tools.is_autogen_tool(item):
        return autogen_tools.adapt(item)
    if marks.is_framework_tool(item):
        return foreign.adapt(item)
    if not callable(item):
        raise ToolDefinitionError(f"{item!r} is not callable, so it cannot be a tool.")
    if isinstance(item, functools.partial) and foreign.is_foreign_tool(item.func) and not item.args:
        inner = foreign.adapt(marks.unmarked(item.func))
        if not inner.has_own_schema:
            return inner._replace(
                run=functools.partial(inner.run, **item.keywords),
                code=functools.partial(inner.code, **item.keywords),
            )
    marks.refuse_hidden_marks(item)
    code = foreign.delegate(item)
    run = foreign.with_approval_given(item, code)
    name, is_async = introspect.name_of(item), introspect.is_async(item)
    return Adapter(name, _description(item, code), run, is_async, code)


def _description(function: Any, code: Any) -> str:
    holder = function.func if isinstance(function, functools.partial) else function
    own = None if code is function else getattr(holder, "description", None)
    return own if isinstance(own, str) else docstrings.documentation(code)[0]
