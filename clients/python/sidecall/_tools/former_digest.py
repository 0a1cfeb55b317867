"""The digest that release 1 sent. Requests that it stored hold it, so it must never change."""

from __future__ import annotations

import functools
import hashlib
import inspect
import types
from tokenize import TokenError
from typing import Any

from sidecall._tools import foreign, introspect
from sidecall._tools.autogen_tools import is_autogen_tool

_MOST_FUNCTIONS_KEPT = 1024


def former_digest(tool: Any, function: Any) -> str:
    """`tool` is what the user gave, and `function` is its adapter's `code`."""
    if callable(tool) and not is_autogen_tool(tool) and not introspect.is_class(tool):
        function = foreign.delegate(tool)  # release 1 took other frameworks' tools for callables
    inner = introspect.innermost(function)
    if code := getattr(inner, "__code__", None):
        return _of_code(id(code), code)
    return _hashed(getattr(inner, "__qualname__", type(inner).__qualname__))


@functools.lru_cache(_MOST_FUNCTIONS_KEPT)
def _of_code(_id: int, code: types.CodeType) -> str:
    try:
        return _hashed(inspect.getsource(code))
    except (OSError, SyntaxError, TokenError):  # typed at a prompt, made by exec, or edited since
        return _hashed(_compiled(code))


def _compiled(constant: Any) -> str:
    """Like `repr`, without the addresses and set orders that differ between processes."""
    if isinstance(constant, types.CodeType):
        parts = [constant.co_code.hex(), *constant.co_names, *map(_compiled, constant.co_consts)]
        return " ".join(parts)
    return str(sorted(map(repr, constant))) if isinstance(constant, frozenset) else repr(constant)


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()
