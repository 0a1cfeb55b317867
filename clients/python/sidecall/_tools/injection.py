"""Parameters that a framework fills. The model neither sees nor sets them."""

from __future__ import annotations

import copy
import functools
import importlib.util
import inspect
import os
import sys
import types
from collections.abc import Callable, Iterator, Mapping
from inspect import Parameter
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

from sidecall._errors import ToolDefinitionError
from sidecall._tools import ag2_chat
from sidecall._tools.attachment import CALL_CONTEXT, CONTEXT_VARIABLES
from sidecall._tools.context import ToolContext
from sidecall._tools.introspect import has_base

#: Types and markers, by package and name, whose values exist only in that framework's own run.
_ONLY_IN_THEIR_OWN_RUN = {
    "agents": ("RunContextWrapper",),
    "autogen": ("BaseContext",),
    "fastapi": ("Depends",),
    "fastmcp": ("Context",),
    "google": ("ReadonlyContext",),
    "langchain_core": ("InjectedToolArg", "_DirectlyInjectedToolArg", "BaseRunManager"),
    "mcp": ("Context",),
    "pydantic_ai": ("RunContext",),
}


class UnservableParameterError(ToolDefinitionError):
    """A valid parameter that sidecall cannot fill.

    Its tool is left out, and its file still loads.
    """


class Injection(NamedTuple):
    """How one parameter is filled."""

    #: Gives the value. None if the parameter keeps its default, or has a `dependency`.
    supply: Callable[[ToolContext], Any] | None = None
    #: The part of the call's attachment that `supply` reads.
    attachment: str | None = None
    #: A `Depends` marker, which its own library resolves.
    dependency: Any = None


def injection_for(parameter: Parameter, hint: Any) -> Injection | None:
    """How a framework would fill this parameter, or None if the model fills it."""
    parts = [*_parts_of(hint), parameter.default]
    markers = [part for part in parts if not isinstance(part, type)]
    for marker in markers:
        if _injector_of(marker) is not None:
            return Injection(dependency=marker)
        if has_base(type(marker), "fast_depends", "CustomField"):
            return _from_attachment(parameter, CALL_CONTEXT, "ag2", _ag2_field(parameter, marker))
    classes = [part if isinstance(part, type) else type(part) for part in parts]
    for cls in classes:
        if injection := _supplied(cls, parameter, hint):
            return injection
    if parameter.name == "context_variables" and _has_group_chats():
        return _context_variables(parameter)
    for cls in classes:
        for package, names in _ONLY_IN_THEIR_OWN_RUN.items():
            if any(has_base(cls, package, name) for name in names):
                return _left_to_its_default(parameter, cls, package)
    return None


def _parts_of(hint: Any) -> Iterator[Any]:
    """The types of a union, without their arguments, and the markers in `Annotated`."""
    origin = get_origin(hint)
    if origin in (Annotated, Union, types.UnionType):
        for each in get_args(hint):
            yield from _parts_of(each)
    else:
        yield origin or hint


def _supplied(cls: type, parameter: Parameter, hint: Any) -> Injection | None:
    if cls is ToolContext:
        return Injection(lambda context: context)
    if cls.__name__ == "CancellationToken" and "autogen" in cls.__module__:
        return Injection(cancellation_token)
    if has_base(cls, "autogen", "ContextVariables"):
        return _context_variables(parameter)
    if has_base(cls, "autogen", "ChatContext"):
        return _from_attachment(parameter, CALL_CONTEXT, "AG2", _call_context)
    if has_base(cls, "agent_framework", "FunctionInvocationContext"):
        return _from_attachment(parameter, CALL_CONTEXT, "Agent Framework", _call_context)
    if has_base(cls, "praisonaiagents", "Injected"):
        return Injection(functools.partial(_praison_state, cls.__module__, hint))
    if has_base(cls, "langchain_core", "InjectedToolCallId"):
        return Injection(lambda context: context.call_id)
    if has_base(cls, "langchain_core", "RunnableConfig"):
        return Injection(lambda _: sys.modules[cls.__module__].ensure_config())
    return None


def _left_to_its_default(parameter: Parameter, cls: type, package: str) -> Injection:
    is_marker = package == "fastapi" and isinstance(parameter.default, cls)
    if parameter.default is Parameter.empty or is_marker:
        raise UnservableParameterError(
            f"'{parameter.name}' ({cls.__name__}) is filled by {package}, and sidecall has no "
            f"value for it. Give it one with fixed={{'{parameter.name}': ...}} or a partial."
        )
    return Injection()


def cancellation_token(context: ToolContext) -> Any:
    from autogen_core import CancellationToken

    token = CancellationToken()
    context._when_cancelled(token.cancel)
    return token


def _from_attachment(
    parameter: Parameter, key: str, framework: str, read: Callable[[ToolContext], Any]
) -> Injection:
    def supply(context: ToolContext) -> Any:
        if key in context._attachment.given:
            return read(context)
        if parameter.default is None:
            return None
        raise LookupError(
            f"it was not run: '{parameter.name}' is filled by an {framework} agent, "
            "and this call does not come from one"
        )

    return Injection(supply, key)


def _context_variables(parameter: Parameter) -> Injection:
    def read(context: ToolContext) -> Any:
        return ag2_chat.context_variables(context._attachment)

    return _from_attachment(parameter, CONTEXT_VARIABLES, "AG2", read)


def _call_context(context: ToolContext) -> Any:
    return context._attachment.given[CALL_CONTEXT]


def _ag2_field(parameter: Parameter, marker: Any) -> Callable[[ToolContext], Any]:
    """For `Context`, `Inject` and `Variable` of ag2 1.x."""
    field = copy.copy(marker).set_param_name(parameter.name)

    def read(context: ToolContext) -> Any:
        values = field.use(__ctx__=_call_context(context))
        if parameter.name in values:
            return values[parameter.name]
        if parameter.default is Parameter.empty or parameter.default is marker:
            raise LookupError(f"it was not run: the agent has no value for '{parameter.name}'")
        return parameter.default

    return read


@functools.cache
def _has_group_chats() -> bool:
    """AG2 classic fills `context_variables` by its name alone. AutoGen 0.2 does not."""
    package = importlib.util.find_spec("autogen")
    folders = (package and package.submodule_search_locations) or ()
    return any(os.path.isdir(os.path.join(each, "agentchat", "group")) for each in folders)


def _praison_state(module_name: str, hint: Any, context: ToolContext) -> Any:
    """PraisonAI's own state if one is set, or else what the call's scope says."""
    module = sys.modules[module_name]
    if (state := module.get_current_state()) is not None:
        return module.resolve_injected_value(hint, state)
    scope = context.context
    state = module.AgentState(scope.get("agent"), scope.get("runId"), scope.get("threadId"))
    value = module.resolve_injected_value(hint, state)
    if isinstance(value, dict):  # a missing session must not read as one that all users share
        return {key: each for key, each in value.items() if each is not None}
    return value


def _injector_of(marker: Any) -> Any:
    """The copy of fast_depends that made this `Depends`, if it is one. AG2 classic has its own."""
    package, found, _ = type(marker).__module__.partition("fast_depends.dependencies")
    return sys.modules[package + "fast_depends"] if found else None


def with_dependencies(
    function: Callable[..., Any],
    injections: Mapping[str, Injection],
    hints: Mapping[str, Any],
    *,
    is_async: bool,
) -> Callable[..., Any]:
    """Wraps `function` in the library of its `Depends`, which builds and tears down their values.

    `hints` has the parameters that are passed by keyword. A dependency may ask for one of those by
    name, and must not get anything else that a model has sent.
    """

    def call(sidecall_rest: Any, **keywords: Any) -> Any:
        positional, extras = sidecall_rest
        return function(*positional, **keywords, **extras)

    async def call_and_await(**keywords: Any) -> Any:
        return await call(**keywords)

    # The library casts each value to its annotation. The model's have been converted already.
    parameters = [Parameter("sidecall_rest", Parameter.KEYWORD_ONLY)]
    for key, hint in hints.items():
        parameter = Parameter(key, Parameter.KEYWORD_ONLY)
        if key not in injections or injections[key].supply:
            parameters.append(parameter)
        elif marker := injections[key].dependency:
            annotation = get_args(hint)[0] if get_origin(hint) is Annotated else hint
            parameters.append(parameter.replace(default=marker, annotation=annotation))
            injector = _injector_of(marker)
    stand_in: Any = call_and_await if is_async else call
    stand_in.__annotations__ = {}
    stand_in.__signature__ = inspect.Signature(parameters)
    injected = injector.inject(stand_in)

    def run(*positional: Any, **keywords: Any) -> Any:
        extras = {key: keywords.pop(key) for key in list(keywords) if key not in hints}
        return injected(sidecall_rest=(positional, extras), **keywords)

    return run
