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
class _ValueFromHook:
    """What `ToolCall.answer` returns."""

    value: Any


@dataclass
class ToolCall:
    """A call, as a hook sees it.

    Attributes:
        tool: The tool's name.
        arguments: The call's arguments. `before_tool` may change them in place, or return new ones.
        call_id: The id that the model gave the call.
        invocation_id: The id of the call's entry in the ledger.
        context: The context of the caller's scope, with keys such as `userId`.
    """

    tool: str
    arguments: dict[str, Any]
    call_id: str | None = None
    invocation_id: str | None = None
    context: dict[str, Any] = field(default_factory=dict)

    def answer(self, value: Any) -> object:
        """Return this from `before_tool` to give the caller `value` without running the tool."""
        return _ValueFromHook(value)


class Hooks:
    def __init__(self, hooks: object) -> None:
        found = [_checked_methods(hook) for hook in _as_list(hooks)]
        self._before = [each["before_tool"] for each in found if "before_tool" in each]
        self._after = [each["after_tool"] for each in found if "after_tool" in each]
        self._on_error = [each["on_tool_error"] for each in found if "on_tool_error" in each]

    def registration(self) -> dict[str, list[str]]:
        """The params of `hooks/register`; empty if there are no hooks."""
        wanted = {"before": self._before, "after": self._after or self._on_error}
        return {stage: ["*"] for stage, methods in wanted.items() if methods}

    async def before(self, frame: bytes) -> dict[str, Any]:
        """The result for a `hooks/before` request."""
        params, spellings = _decode_params(frame)
        call = _tool_call(params)
        original = codec.encode(call.arguments)
        for method in self._before:
            try:
                returned = await call_off_loop(method, call)
            except ToolDeniedError as error:
                # A nested call's whole text would grow at each level, and bury the cause.
                returned = Decision.deny(error.reason or str(error))
            if isinstance(returned, _ValueFromHook):
                return {"value": _as_json(returned.value)}
            if isinstance(returned, bool):
                returned = Decision(returned)
            if isinstance(returned, Decision):
                if returned.approved is not True:
                    return {"deny": returned.reason or "a hook refused it"}
                returned = returned.arguments
            if isinstance(returned, Mapping):
                call.arguments = dict(returned)
            elif returned is not None and returned is not call:
                raise TypeError(f"before_tool returned a {type(returned).__name__}")
        # The encoded forms are compared, so that a change made in place counts too.
        if codec.encode(call.arguments) == original:
            return {}
        return {"arguments": numbers.as_arguments(call.arguments, spellings.get("arguments"))}

    async def after(self, frame: bytes, cause: BaseException | None) -> dict[str, Any]:
        """The result for a `hooks/after` request. `cause` is what a host tool has raised."""
        params, spellings = _decode_params(frame)
        call = _tool_call(params)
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
        return {"value": numbers.with_spellings(value, spellings.get("value"))}


def _as_list(hooks: object) -> list[object]:
    """`hooks=` takes None, one hook, or several. A hook may itself be iterable."""
    if hooks is None:
        return []
    if not isinstance(hooks, Iterable) or isinstance(hooks, Mapping | str) or _hook_methods(hooks):
        return [hooks]
    return list(hooks)


def _hook_methods(hook: Any) -> dict[str, Callable[..., Any]]:
    if inspect.isroutine(hook) and hook.__name__ in _METHODS:
        return {hook.__name__: hook}
    return {name: method for name in _METHODS if (method := getattr(hook, name, None)) is not None}


def _checked_methods(hook: object) -> dict[str, Callable[..., Any]]:
    """Checks a hook now. A mistake found during a call would lose its result or skip a guard."""
    methods = _hook_methods(hook)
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


def _decode_params(frame: bytes) -> tuple[dict[str, Any], dict[str, numbers.Spellings]]:
    params, spellings = numbers.for_users(codec.decode_keeping_digits(frame)["params"])
    return params, spellings or {}


def _as_json(value: Any) -> Any:
    return numbers.for_users(codec.decode_keeping_digits(results.as_json_text(value)))[0]


def _tool_call(params: Mapping[str, Any]) -> ToolCall:
    return ToolCall(
        tool=params["tool"],
        arguments=params.get("arguments") or {},
        call_id=params.get("callId"),
        invocation_id=params.get("invocationId"),
        context=params.get("context") or {},
    )
