"""The calling agent's side: what it advertises, and who else may come to run its tools.

AG2 runs a caller's `Tool` objects on executors of its own, in a group chat and in `agent.run()`.
"""

from __future__ import annotations

import contextlib
import inspect
import logging
from collections.abc import Mapping, Sequence
from inspect import Parameter
from typing import Annotated, Any

import autogen
from pydantic import WithJsonSchema

from sidecall._tools.docstrings import documentation
from sidecall._tools.marks import is_framework_tool
from sidecall.integrations._bridge import BridgedTool
from sidecall.integrations._v02_routing import (
    FunctionCall,
    RoutedFunction,
    is_group_executor,
    route,
)
from sidecall.integrations._v02_scopes import carry_scopes_into_runs

#: What the model is told about one tool: an item of `llm_config["tools"]`.
Advertisement = dict[str, Any]

_log = logging.getLogger("sidecall.integrations.autogen_v02")
# AutoGen 0.2 has no such class, and its agents hold no such objects.
_Tool: Any = getattr(getattr(autogen, "tools", None), "Tool", object)


def advertisement_of(tool: BridgedTool) -> Advertisement:
    function = {"name": tool.name, "description": _description(tool), "parameters": tool.parameters}
    strict = {"strict": True} if tool.listing.get("strict") else {}
    return {"type": "function", "function": function | strict}


def _description(tool: BridgedTool) -> str:
    """A docstring's first line. A description that was given explicitly is kept whole."""
    spec = tool.spec
    if spec.function is None or is_framework_tool(spec._original):
        return tool.description
    docstring = documentation(spec._code)[0]
    is_docstring = docstring and tool.description == docstring
    return docstring.partition("\n")[0].strip() if is_docstring else tool.description


def advertise(caller: Any, advertisements: Sequence[Advertisement]) -> None:
    if not advertisements:
        return
    *rest, last = advertisements
    names = {each["function"]["name"] for each in advertisements}
    config = caller.llm_config
    others = [
        t for t in config.get("tools") or () if t.get("function", {}).get("name") not in names
    ]
    # Each update builds a new model client, so only the last tool goes in that way.
    config["tools"] = [*others, *rest]
    caller.update_tool_signature(last, is_remove=False)


def own_tools(caller: Any) -> dict[str, Any]:
    """The caller's AG2 tools that do not go through the sidecar, by name."""
    return {t.name: t for t in getattr(caller, "_tools", ()) if not isinstance(t, _RoutedTool)}


def routed_tools(caller: Any) -> dict[str, BridgedTool]:
    """The caller's AG2 tools that go through the sidecar, by name."""
    return {t.name: t.tool for t in getattr(caller, "_tools", ()) if isinstance(t, _RoutedTool)}


def replace_tools(caller: Any, tools: Sequence[tuple[Advertisement, BridgedTool]]) -> None:
    """Gives the caller AG2 tools that go through the sidecar, in place of any with their names."""
    names = {advertisement["function"]["name"] for advertisement, _ in tools}
    if hasattr(caller, "_tools"):
        carry_scopes_into_runs()
        caller._tools[:] = [each for each in caller._tools if each.name not in names]
        caller._tools += [_RoutedTool(advertisement, tool) for advertisement, tool in tools]
    if not hasattr(caller, "_sidecall_outgoing_hook"):
        caller._sidecall_outgoing_hook = _OutgoingCallsHook()
        caller.register_hook("process_message_before_send", caller._sidecall_outgoing_hook)
    caller._sidecall_outgoing_hook.names |= names


class _RoutedTool(_Tool):  # type: ignore[misc]
    """An AG2 `Tool` whose function goes through the sidecar, whichever agent comes to run it."""

    def __init__(self, advertisement: Advertisement, tool: BridgedTool) -> None:
        # The base's constructor would read a schema from the function.
        self._name = advertisement["function"]["name"]
        self._description = advertisement["function"].get("description", "")
        self._func_schema = advertisement
        self._chat_context_param_names = ["sidecall_chat"]
        self.tool = tool
        function = RoutedFunction(self._name, tool)

        def run(sidecall_chat: Any = None, **arguments: Any) -> Any:
            return function.answer(
                FunctionCall(arguments, proxy=getattr(sidecall_chat, "_agent", None))
            )

        run.__name__ = self._name
        run.__doc__ = self._description
        run.__annotations__ = {}
        self._func: Any = run
        with contextlib.suppress(ValueError):  # a property's name is not a Python identifier
            vars(run)["__signature__"] = _signature_of(
                advertisement["function"].get("parameters", {})
            )

    @property
    def tool_schema(self) -> Advertisement:
        return self._func_schema

    @property
    def function_schema(self) -> Any:
        return self._func_schema["function"]

    def register_for_execution(self, agent: Any) -> None:
        route(agent, {self.name: self.tool})


def _signature_of(schema: Mapping[str, Any]) -> inspect.Signature:
    """AG2 reads a schema from this when it makes another tool of the function."""
    from autogen.tools.dependency_injection import Field

    parameters = []
    for key, each in schema.get("properties", {}).items():
        hint = Annotated[Any, Field(each.get("description", key)), WithJsonSchema(each)]
        default = Parameter.empty if key in schema.get("required", ()) else each.get("default")
        parameters.append(Parameter(key, Parameter.KEYWORD_ONLY, default=default, annotation=hint))
    return inspect.Signature(parameters, return_annotation=Any)


class _OutgoingCallsHook:
    """Sees each message that the caller sends, and checks the agents that may execute its calls.

    It routes the tools of AG2's group executor, and warns of any agent that would run one outside
    sidecall.
    """

    def __init__(self) -> None:
        self.names: set[str] = set()
        #: An agent's name and a tool's, for each warning that has been given.
        self._warned: set[tuple[str, str]] = set()

    def __call__(self, sender: Any, message: Any, recipient: Any, silent: bool) -> Any:
        calls = message.get("tool_calls") if isinstance(message, Mapping) else None
        called = self.names.intersection(c.get("function", {}).get("name") for c in calls or ())
        if not called:
            return message
        for agent in getattr(getattr(recipient, "groupchat", None), "agents", [recipient]):
            if is_group_executor(agent):
                # AG2's own wrapper passes no call id, and would block an async chat's loop.
                route(
                    agent, {name: t for name, t in routed_tools(sender).items() if name in called}
                )
                continue
            for name in called:
                self._warn_if_outside(sender, agent, name)
        return message

    def _warn_if_outside(self, caller: Any, agent: Any, name: str) -> None:
        function = getattr(agent, "function_map", {}).get(name)
        if function is None or isinstance(function, RoutedFunction):
            return
        if (agent.name, name) not in self._warned:
            self._warned.add((agent.name, name))
            _log.warning(
                "%r can run %r outside sidecall. Call adopt(%s, %s) to reroute it.",
                *(agent.name, name, caller.name, agent.name),
            )
