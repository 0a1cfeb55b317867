"""Other frameworks' ways of saying that a tool needs approval."""

from __future__ import annotations

import contextlib
import inspect
import sys
from collections.abc import Callable, Iterator
from typing import Any

from sidecall._tools import introspect
from sidecall._tools.foreign import is_foreign_class, is_foreign_tool, layers_of

#: The attributes that ask for approval in PraisonAI, OpenAI's Agents SDK, pydantic-ai, Agno and
#: Google's ADK.
_ATTRIBUTES = (
    "requires_approval",
    "needs_approval",
    "requires_confirmation",
    "_require_confirmation",
)


def asks_for_approval(item: Any, name: str | None) -> bool:
    layers = list(_all_layers(item))
    return (
        any(map(_has_mark, layers))
        or any(map(_is_approval_wrapper, layers))
        or _is_in_approval_registry(name, layers)
    )


def with_approval_given(call: Callable[..., Any], item: Any) -> Callable[..., Any]:
    """Tells `@require_approval` that sidecall has asked already. A worker could not ask again."""
    layers = list(_all_layers(item))
    wrappers = list(filter(_is_approval_wrapper, layers))
    if not wrappers:
        return call
    instances = {each.__func__: each.__self__ for each in layers if inspect.ismethod(each)}

    def approved(*positional: Any, **keywords: Any) -> Any:
        for wrapper in wrappers:
            self_argument = [instances[wrapper]] if wrapper in instances else []
            # The wrapper gets other arguments, and will ask by itself.
            with contextlib.suppress(TypeError):
                bound = inspect.signature(wrapper).bind_partial(
                    *self_argument, *positional, **keywords
                )
                wrapper.__globals__["mark_approved"](wrapper.__name__, dict(bound.arguments))
        return call(*positional, **keywords)

    return approved


def _all_layers(item: Any) -> Iterator[Any]:
    """`layers_of`, with a tool object's methods and what a decorator without `wraps` hides."""
    for layer in layers_of(item):
        yield layer
        inner = [each for each in introspect.hidden_by(layer) if callable(each)]
        if is_foreign_tool(layer):
            inner += [getattr(layer, name) for name in ("run", "_run") if hasattr(layer, name)]
        for each in inner:
            yield from layers_of(each)


def _has_mark(item: Any) -> bool:
    marks = [getattr(item, name, None) for name in _ATTRIBUTES]
    if is_foreign_tool(item) or is_foreign_class(item):
        marks.append(getattr(item, "approval", None))
    # A mark may be a level of risk, or a function that decides for each call.
    is_set = any(m is True or inspect.isfunction(m) or (isinstance(m, str) and m) for m in marks)
    return is_set or getattr(item, "approval_mode", None) == "always_require"


def _is_approval_wrapper(item: Any) -> bool:
    """Whether it is the wrapper of PraisonAI's `@require_approval`."""
    return inspect.isfunction(item) and "is_already_approved" in item.__code__.co_names


def _is_in_approval_registry(name: str | None, layers: list[Any]) -> bool:
    """PraisonAI lists names that need approval. Its built-in ones count only for its own tools."""
    registry = sys.modules.get("praisonaiagents.approval.registry")
    if registry is None:
        return False
    is_required = sys.modules["praisonaiagents.approval"].is_approval_required
    for each in layers:
        if introspect.has_base(type(each), "praisonaiagents", "BaseTool"):
            return bool(is_required(each.name))
    return is_required(name) and name not in registry.DEFAULT_DANGEROUS_TOOLS
