"""Running users' hooks, and putting their answers in the wire's terms."""

from __future__ import annotations

import difflib
import inspect
import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from sidecall._errors import ToolDeniedError, from_wire
from sidecall._host import numbers
from sidecall._host.approval import Decision
from sidecall._host.threads import call_off_loop
from sidecall._tools import results
from sidecall._wire import codec

_METHODS = {
    "before_tool": ("call",),
    "after_tool": ("call", "value"),
    "on_tool_error": ("call", "error"),
}
_log = logging.getLogger("sidecall")


@dataclass(frozen=True)
class _Answer:
    value: Any


@dataclass
class ToolCall:
    """A call, as a hook sees it."""

    tool: str
    arguments: dict[str, Any]
    call_id: str | None = None
    invocation_id: str | None = None
    context: dict[str, Any] = field(default_factory=dict)

    def answer(self, value: Any) -> object:
        """Return this from `before_tool` to give the caller `value` without running the tool."""
        return _Answer(value)


class Hooks:
    def __init__(self, hooks: object) -> None:
        several = isinstance(hooks, Iterable) and not isinstance(hooks, Mapping | str)
        given: Any = hooks if several and not _offered(hooks) else [hooks]
        found = [_methods_of(hook) for hook in (() if hooks is None else given)]
        self._before, self._after, self._on_error = (
            [methods[name] for methods in found if name in methods] for name in _METHODS
        )

    def registration(self) -> dict[str, list[str]]:
        """The params of `hooks/register`; empty if there are no hooks."""
        wanted = {"before": self._before, "after": self._after or self._on_error}
        return {stage: ["*"] for stage, methods in wanted.items() if methods}

    async def before(self, frame: bytes) -> dict[str, Any]:
        params, spellings = _params(frame)
        call = _call(params)
        original = codec.encode(call.arguments)
        for method in self._before:
            try:
                verdict = await call_off_loop(method, call)
            except ToolDeniedError as error:
                # A nested call's whole text would grow at each level, and bury the cause.
                verdict = Decision.deny(error.reason or str(error))
            if isinstance(verdict, _Answer):
                return {"value": _as_json(verdict.value)}
            if isinstance(verdict, bool):
                verdict = Decision(verdict)
            if isinstance(verdict, Decision):
                if verdict.approved is not True:
                    return {"deny": verdict.reason or "a hook refused it"}
                verdict = verdict.arguments
            if isinstance(verdict, Mapping):
                call.arguments = dict(verdict)
            elif verdict is not None and verdict is not call:
                raise TypeError(f"before_tool returned a {type(verdict).__name__}")
        # Compared, so that a change made in place counts too.
        if codec.encode(call.arguments) == original:
            return {}
        return {"arguments": numbers.as_arguments(call.arguments, spellings.get("arguments"))}

    async def after(self, frame: bytes, cause: BaseException | None) -> dict[str, Any]:
        params, spellings = _params(frame)
        call = _call(params)
        if params.get("error") is not None:
            error = from_wire(params["error"])
            error.__cause__ = cause
            for method in self._on_error:
                value = await call_off_loop(method, call, error)
                if value is not None and value is not error:
                    return {"value": _as_json(value)}
            return {}
        value = params.get("value")
        original = codec.encode(value)
        for method in self._after:
            if (replacement := await call_off_loop(method, call, value)) is not None:
                value = replacement
        value = _as_json(value)
        if codec.encode(value) == original:
            return {}
        return {"value": numbers.respelt(value, spellings.get("value"))}


def _offered(hook: Any) -> dict[str, Callable[..., Any]]:
    if inspect.isroutine(hook) and hook.__name__ in _METHODS:
        return {hook.__name__: hook}
    return {name: method for name in _METHODS if (method := getattr(hook, name, None)) is not None}


def _methods_of(hook: object) -> dict[str, Callable[..., Any]]:
    """Mistakes show now: later, one would cost a call its result, or leave it unguarded."""
    methods = _offered(hook)
    if isinstance(hook, type) or not methods:
        raise TypeError(
            f"{hook!r} is not a hook: an instance with a method before_tool, after_tool or "
            "on_tool_error, or a function with one of those names."
        )
    for name, parameters in _METHODS.items():
        if name in methods:
            try:
                inspect.signature(methods[name]).bind(*parameters)
            except ValueError:  # a built-in function, with no signature to read
                pass
            except TypeError as error:
                wanted = f"{name}({', '.join(parameters)})"
                raise TypeError(
                    f"The hook {hook!r} cannot be called as {wanted}: {error}."
                ) from None
        else:
            others = [each for each in dir(hook) if each[0] != "_" and each not in _METHODS]
            for close in difflib.get_close_matches(name, others, 1, 0.7):
                _log.warning("A hook's '%s' is never called. Did you mean '%s'?", close, name)
    return methods


def _params(frame: bytes) -> tuple[dict[str, Any], dict[str, numbers.Spellings]]:
    params, spellings = numbers.for_users(codec.decode_keeping_digits(frame)["params"])
    return params, spellings or {}


def _as_json(value: Any) -> Any:
    return numbers.for_users(codec.decode_keeping_digits(results.as_json_text(value)))[0]


def _call(params: Mapping[str, Any]) -> ToolCall:
    return ToolCall(
        tool=params["tool"],
        arguments=params.get("arguments") or {},
        call_id=params.get("callId"),
        invocation_id=params.get("invocationId"),
        context=params.get("context") or {},
    )
