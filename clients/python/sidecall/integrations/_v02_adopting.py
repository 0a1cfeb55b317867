"""Making specs of the functions that an AutoGen 0.2 or AG2 classic agent has already."""

from __future__ import annotations

import inspect
from collections.abc import Collection, Mapping
from typing import Any

from autogen import ConversableAgent

from sidecall._host.executor import Executor
from sidecall._tools import introspect
from sidecall._tools.foreign import signature_with_chat_context
from sidecall._tools.spec import ToolSpec

_VARIABLES = "context_variables"


def without_parameters(hidden: Collection[str], function: Mapping[str, Any]) -> dict[str, Any]:
    """What is advertised of a function, less these parameters."""
    parameters = function.get("parameters") or {}
    if not any(key in hidden for key in parameters.get("properties", ())):
        return dict(function)
    properties = {key: each for key, each in parameters["properties"].items() if key not in hidden}
    required = [key for key in parameters.get("required", ()) if key not in hidden]
    shown = {**parameters, "properties": properties, "required": required}
    return {**function, "parameters": shown}


def spec_of(source: Any, advertised: Mapping[str, Any]) -> ToolSpec:
    schema = _with_hoisted_definitions(advertised.get("parameters") or {"type": "object"})
    name = advertised["name"]
    description = advertised.get("description")
    return ToolSpec(source, name=name, description=description, schema=schema)


def spec_of_executed(
    agent: ConversableAgent, advertised: Mapping[str, Any], executor: Executor
) -> ToolSpec:
    """The spec of a function in the agent's function map, which AutoGen has wrapped."""
    function: Any = agent.function_map[advertised["name"]]
    spec = spec_of(function, advertised)
    if not hasattr(function, "_origin"):
        return spec
    is_isolated = executor._engine._isolation.is_wanted(spec)
    if not is_isolated and _VARIABLES not in introspect.parameters_of(function):
        return spec
    # The wrapper holds the whole agent, which must not be shipped to a worker.
    return spec_of(_wrapped_again(function._origin, None if is_isolated else agent), advertised)


def _wrapped_again(function: Any, agent: Any) -> Any:
    wrap: Any = ConversableAgent._wrap_function
    if not hasattr(ConversableAgent, "tools"):  # AutoGen 0.2 injects nothing
        return wrap(agent, function)
    from autogen.tools import ChatContext
    from autogen.tools.dependency_injection import get_context_params

    # The wrapper would pass on empty context variables, if it saw that parameter.
    parameters = introspect.parameters_of(function).values()
    inner: Any = introspect.copy_function(function)
    inner.__signature__ = inspect.Signature([p for p in parameters if p.name != _VARIABLES])
    wrapper = wrap(agent, inner)
    hidden = get_context_params(inspect.unwrap(function), ChatContext)
    wrapper.__signature__ = signature_with_chat_context(function, hidden)
    return wrapper


def _with_hoisted_definitions(schema: Mapping[str, Any]) -> dict[str, Any]:
    """AutoGen leaves a model's `$defs` inside the property, where no `$ref` finds them."""
    definitions = dict(schema.get("$defs", {}))
    for member in schema.get("properties", {}).values():
        if isinstance(member, Mapping):
            definitions.update(member.get("$defs", {}))
    return {**schema, "$defs": definitions} if definitions else dict(schema)
