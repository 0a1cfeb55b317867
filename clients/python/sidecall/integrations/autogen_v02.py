"""The bridge to AutoGen 0.2, and to AG2's `autogen` package, which continues that API."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from sidecall._host.default import default_executor
from sidecall._host.executor import Executor
from sidecall._pausing.paused import Paused
from sidecall._tools.marks import is_marked
from sidecall._tools.spec import ToolSpec, each_tool
from sidecall.integrations import Integration
from sidecall.integrations._bridge import BridgedTool, ToolLike, bridge, needs, usable_specs

with needs("AutoGen 0.2", extra="autogen-v02"):
    from autogen import ConversableAgent

    from sidecall.integrations import _v02_adopting as adopting
    from sidecall.integrations._v02_caller import (
        Advertisement,
        advertise,
        advertisement_of,
        own_tools,
        replace_tools,
        routed_tools,
    )
    from sidecall.integrations._v02_code import SidecallCodeExecutor
    from sidecall.integrations._v02_pausing import a_chat_or_pause, a_resume, chat_or_pause, resume
    from sidecall.integrations._v02_routing import RoutedFunction, route

__all__ = [
    "INTEGRATION",
    "Paused",
    "SidecallCodeExecutor",
    "a_chat_or_pause",
    "a_resume",
    "adopt",
    "chat_or_pause",
    "register_tools",
    "resume",
]

_TARGET = "autogen"
_log = logging.getLogger(__name__)


def register_tools(
    tools: Iterable[ToolLike],
    *,
    caller: ConversableAgent,
    proxy: ConversableAgent,
    executor: Executor | None = None,
) -> list[str]:
    """Offer tools to an agent's model, and have a proxy run their calls through the sidecar.

    Args:
        tools: A registry, or a list of functions and specs.
        caller: The agent whose model is offered the tools. It needs an `llm_config`.
        proxy: The agent that executes the calls.
        executor: Runs the tools. Without one, each call uses the default executor.

    Returns:
        The names of the tools that were registered. Each tool that is left out is logged as a
            warning.
    """
    if not caller.llm_config:
        raise ValueError(f"The caller {caller.name!r} has no llm_config, so it cannot call tools.")
    wired: dict[str, BridgedTool] = {}
    for tool in bridge(_specs(tools, executor or default_executor()), executor):
        first = wired.get(tool.name) or proxy.function_map.get(tool.name)
        if not tool.targets(_TARGET):
            _skip(tool.name, f"its targets do not include {_TARGET!r}")
        elif first is not None and _function_of(first) != _function_of(tool):
            _skip(tool.name, f"{proxy.name!r} already has a different function of that name")
        elif isinstance(first, RoutedFunction) and first.tool.spec._options != tool.spec._options:
            _skip(tool.name, f"{proxy.name!r} already has that function, with other options")
        else:
            wired.setdefault(tool.name, tool)
    advertisements = [advertisement_of(tool) for tool in wired.values()]
    advertise(caller, advertisements)
    replace_tools(caller, list(zip(advertisements, wired.values(), strict=True)))
    route(proxy, wired)
    return list(wired)


def adopt(
    caller: ConversableAgent, proxy: ConversableAgent, *, executor: Executor | None = None
) -> list[str]:
    """Make the functions that two agents have registered already run through the sidecar.

    The model sees no change.

    Args:
        caller: The agent whose model is offered the functions.
        proxy: The agent that executes the calls.
        executor: Runs the functions. Without one, each call uses the default executor.

    Returns:
        The names of the functions that `proxy` now runs through the sidecar. Whatever either agent
            can still run outside the sidecar is logged as a warning.
    """
    agents = [proxy] if caller is proxy else [proxy, caller]
    own = own_tools(caller)
    routed_before = routed_tools(caller)
    names: list[str] = []
    adopted: dict[str, Advertisement] = {}
    for advertisement in _advertised_by(caller):
        name = advertisement["function"]["name"]
        is_callers = name in own or name in routed_before
        if name in proxy.function_map or (is_callers and caller is proxy):
            names.append(name)
        else:
            _skip(name, f"{proxy.name!r} has no function of that name")
        if name in proxy.function_map or is_callers:  # AG2 runs a caller's own tools itself
            adopted[name] = advertisement
    if hasattr(caller, "context_variables"):  # AG2 itself hides this only in a group chat
        adopted = {n: _hide(caller, each, ["context_variables"]) for n, each in adopted.items()}
    for agent in agents:
        _reroute(agent, adopted, executor)
    fresh = [each for name, each in adopted.items() if name in own or name not in routed_before]
    replace_tools(caller, [_tool_for_caller(caller, proxy, each, own, executor) for each in fresh])
    for agent in agents:
        _warn_of_bypasses(agent)
    return names


def _advertised_by(caller: ConversableAgent) -> list[Advertisement]:
    config: Any = caller.llm_config or {}
    tools = [tool for tool in config.get("tools") or () if "function" in tool]
    return [*tools, *({"function": each} for each in config.get("functions") or ())]


def _hide(caller: Any, advertisement: Advertisement, parameters: Collection[str]) -> Advertisement:
    shown = {
        **advertisement,
        "function": adopting.without_parameters(parameters, advertisement["function"]),
    }
    if shown != advertisement and "type" in advertisement:
        advertise(caller, [shown])
    elif shown != advertisement:
        caller.update_function_signature(shown["function"], False)
    return shown


def _reroute(
    agent: ConversableAgent, adopted: Mapping[str, Advertisement], executor: Executor | None
) -> None:
    specs = {
        name: adopting.spec_of_executed(agent, each["function"], executor or default_executor())
        for name, each in adopted.items()
        if name in agent.function_map and not isinstance(agent.function_map[name], RoutedFunction)
    }
    if specs:
        route(agent, dict(zip(specs, bridge(specs.values(), executor), strict=True)))


def _tool_for_caller(
    caller: Any,
    proxy: Any,
    advertisement: Advertisement,
    own: Mapping[str, Any],
    executor: Executor | None,
) -> tuple[Advertisement, BridgedTool]:
    """The tool for AG2's own executors. They take a result as it is, whereas a proxy makes text."""
    function = advertisement["function"]
    source = own.get(function["name"])
    routed = proxy.function_map.get(function["name"])
    if source is None:
        tool = routed.tool
    else:  # if the proxy has the function too, this one is registered only when it is used
        tool = BridgedTool(adopting.spec_of(source, function), executor)
    shown = (routed.tool if routed else tool).parameters["properties"]
    fixed = (function.get("parameters") or {}).get("properties", {}).keys() - shown.keys()
    return _hide(caller, advertisement, fixed), tool


def _warn_of_bypasses(agent: ConversableAgent) -> None:
    is_ours = isinstance(vars(agent).get("_code_executor"), SidecallCodeExecutor)
    if agent._code_execution_config is not False and not is_ours:
        _log.warning(
            "%r runs the code that a model writes outside sidecall: no rule, approval or ledger "
            "sees it. To stop that, make the agent with code_execution_config=False, or with "
            "{'executor': SidecallCodeExecutor()}.",
            agent.name,
        )
    functions = agent.function_map.items()
    outside = {name for name, each in functions if not isinstance(each, RoutedFunction)}
    if names := sorted(outside | own_tools(agent).keys()):
        _log.warning(
            "%r can still run %s outside sidecall. Call adopt() for each agent that offers one.",
            agent.name,
            ", ".join(map(repr, names)),
        )


def _specs(tools: Iterable[ToolLike], executor: Executor) -> list[ToolSpec]:
    specs = []
    for tool in each_tool(tools):
        has_name = hasattr(tool, "__name__") or hasattr(tool, "name") or is_marked(tool)
        if callable(tool) and not has_name:
            _skip(tool, "it has no name. Give it one: tool(fn, name=...).")
        else:
            specs += usable_specs([tool], executor, _skip)
    return specs


def _skip(tool: object, why: str) -> None:
    _log.warning("Skipped the tool %r: %s", tool, why)


def _function_of(function: object) -> object:
    """The user's own function behind one of our wrappers or AutoGen's, for comparing."""
    if isinstance(function, RoutedFunction):
        function = function.tool
    if isinstance(function, BridgedTool):
        return function.spec if function.spec.function is None else function.spec._original
    return (
        inspect.unwrap(function)
        if hasattr(function, "_origin") and callable(function)
        else function
    )


INTEGRATION = Integration("autogen_v02", register_tools)
