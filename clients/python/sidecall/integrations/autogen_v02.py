"""The bridge to AutoGen 0.2, and to AG2's `autogen` package, which continues that API."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from sidecall._host.default import default_executor
from sidecall._host.executor import Executor
from sidecall._pausing.paused import Paused
from sidecall._tools.docstrings import documentation
from sidecall._tools.marks import is_framework_tool, is_marked
from sidecall._tools.spec import ToolSpec, each_tool
from sidecall.integrations import Integration
from sidecall.integrations._bridge import BridgedTool, ToolLike, bridge, needs, usable_specs

with needs("AutoGen 0.2", extra="autogen-v02"):
    from autogen import ConversableAgent

    from sidecall.integrations import _v02_adopting as adopting
    from sidecall.integrations._v02_caller import Signature, advertise, held_tools, hold, own_tools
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
    """Advertise `tools` on `caller`, and make `proxy` execute them through the sidecar.

    Returns the names that were wired. Each tool that is left out is logged as a warning.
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
    signatures = [_signature(tool) for tool in wired.values()]
    advertise(caller, signatures)
    hold(caller, list(zip(signatures, wired.values(), strict=True)))
    route(proxy, wired)
    return list(wired)


def adopt(
    caller: ConversableAgent, proxy: ConversableAgent, *, executor: Executor | None = None
) -> list[str]:
    """Reroute what `caller` advertises and `proxy` executes. The model sees no change.

    Returns the names that `proxy` now runs through the sidecar. Whatever either agent can still
    run outside it is logged as a warning.
    """
    agents = [proxy] if caller is proxy else [proxy, caller]
    own, held = own_tools(caller), held_tools(caller)
    names: list[str] = []
    adopted: dict[str, Signature] = {}
    for signature in _advertised_by(caller):
        name = signature["function"]["name"]
        is_callers = name in own or name in held
        if name in proxy.function_map or (is_callers and caller is proxy):
            names.append(name)
        else:
            _skip(name, f"{proxy.name!r} has no function of that name")
        if name in proxy.function_map or is_callers:  # AG2 runs the caller's own without a proxy
            adopted[name] = signature
    if hasattr(caller, "context_variables"):  # AG2 hides it only once a group chat has begun
        adopted = {n: _hide(caller, each, ["context_variables"]) for n, each in adopted.items()}
    for agent in agents:
        _reroute(agent, adopted, executor)
    fresh = [each for name, each in adopted.items() if name in own or name not in held]
    hold(caller, [_to_hold(caller, proxy, each, own, executor) for each in fresh])
    for agent in agents:
        _warn_of_other_ways(agent)
    return names


def _advertised_by(caller: ConversableAgent) -> list[Signature]:
    config: Any = caller.llm_config or {}
    tools = [tool for tool in config.get("tools") or () if "function" in tool]
    return [*tools, *({"function": each} for each in config.get("functions") or ())]


def _hide(caller: Any, signature: Signature, parameters: Collection[str]) -> Signature:
    shown = {**signature, "function": adopting.without(parameters, signature["function"])}
    if shown != signature and "type" in signature:
        advertise(caller, [shown])
    elif shown != signature:
        caller.update_function_signature(shown["function"], False)
    return shown


def _reroute(
    agent: ConversableAgent, adopted: Mapping[str, Signature], executor: Executor | None
) -> None:
    specs = {
        name: adopting.spec_of_executed(agent, each["function"], executor or default_executor())
        for name, each in adopted.items()
        if name in agent.function_map and not isinstance(agent.function_map[name], RoutedFunction)
    }
    if specs:
        route(agent, dict(zip(specs, bridge(specs.values(), executor), strict=True)))


def _to_hold(
    caller: Any, proxy: Any, signature: Signature, own: Mapping[str, Any], executor: Executor | None
) -> tuple[Signature, BridgedTool]:
    """What AG2's own executors will run. They take a result as it is, where a proxy makes text."""
    function = signature["function"]
    source, routed = own.get(function["name"]), proxy.function_map.get(function["name"])
    # Beside the proxy's, the caller's own is registered only if it comes to be used.
    tool = (
        routed.tool if source is None else BridgedTool(adopting.spec_of(source, function), executor)
    )
    shown = (routed.tool if routed else tool).parameters["properties"]
    fixed = (function.get("parameters") or {}).get("properties", {}).keys() - shown.keys()
    return _hide(caller, signature, fixed), tool


def _warn_of_other_ways(agent: ConversableAgent) -> None:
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


def _function_of(entry: object) -> object:
    """The user's own function behind one of our wrappers or AutoGen's, for comparing."""
    if isinstance(entry, RoutedFunction):
        entry = entry.tool
    if isinstance(entry, BridgedTool):
        return entry.spec if entry.spec.function is None else entry.spec._original
    return inspect.unwrap(entry) if hasattr(entry, "_origin") and callable(entry) else entry


def _signature(tool: BridgedTool) -> Signature:
    function = {"name": tool.name, "description": _description(tool), "parameters": tool.parameters}
    strict = {"strict": True} if tool.listing.get("strict") else {}
    return {"type": "function", "function": function | strict}


def _description(tool: BridgedTool) -> str:
    """A docstring's first line. A description that was given outright is kept whole."""
    spec = tool.spec
    if spec.function is None or is_framework_tool(spec._original):
        return tool.description
    docstring = documentation(spec._code)[0]
    is_docstring = docstring and tool.description == docstring
    return docstring.partition("\n")[0].strip() if is_docstring else tool.description


INTEGRATION = Integration("autogen_v02", register_tools)
