"""The bridge to AutoGen 0.2, and to AG2's `autogen` package, which continues that API."""

from __future__ import annotations

import asyncio
import inspect
import json
import logging
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from sidecall._errors import SidecallError, ToolDefinitionError, ToolTimeoutError
from sidecall._host.default import default_executor
from sidecall._host.executor import Executor
from sidecall._tools.introspect import documentation
from sidecall._tools.spec import ToolSpec, as_spec, each_tool, is_marked
from sidecall.integrations import Integration
from sidecall.integrations._bridge import (
    Arguments,
    BridgedTool,
    ToolLike,
    as_text,
    bridge,
    error_text,
    needs,
    shown,
)

with needs("AutoGen 0.2", extra="autogen-v02"):
    from autogen import Agent, ConversableAgent

__all__ = ["INTEGRATION", "adopt", "register_tools"]

_TARGET = "autogen"
_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?', re.DOTALL)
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
    for tool in bridge(_specs(tools), executor):
        first = wired.get(tool.name) or proxy.function_map.get(tool.name)
        if not tool.targets(_TARGET):
            _skip(tool.name, f"its targets do not include {_TARGET!r}")
        elif first is not None and _function_of(first) != _function_of(tool):
            _skip(tool.name, f"{proxy.name!r} already has a different function of that name")
        elif isinstance(first, _Function) and first.tool.spec._options != tool.spec._options:
            _skip(tool.name, f"{proxy.name!r} already has that function, with other options")
        else:
            wired.setdefault(tool.name, tool)
    _advertise(caller, list(wired.values()))
    _route(proxy, wired.values())
    return list(wired)


def adopt(
    caller: ConversableAgent, proxy: ConversableAgent, *, executor: Executor | None = None
) -> list[str]:
    """Reroute what `caller` advertises and `proxy` executes. The model sees no change.

    Returns the names that now go through the sidecar.
    """
    config: Any = caller.llm_config or {}
    advertised = [tool["function"] for tool in config.get("tools") or () if "function" in tool]
    names, specs = [], []
    for signature in [*advertised, *(config.get("functions") or ())]:
        name = signature["name"]
        function = proxy.function_map.get(name)
        if function is None:
            _skip(name, f"{proxy.name!r} has no function of that name")
            continue
        names.append(name)
        if not isinstance(function, _Function):
            specs.append(_adopted(function, signature, executor or default_executor()))
    _route(proxy, bridge(specs, executor))
    return names


def _adopted(function: Any, signature: Mapping[str, Any], executor: Executor) -> ToolSpec:
    name, description = signature["name"], signature.get("description")
    is_isolated = executor._engine._isolation.is_wanted(ToolSpec(function, name=name))
    if hasattr(function, "_origin") and is_isolated:
        # AutoGen's wrapper holds the whole proxy, which must not be shipped to a worker.
        wrap: Any = ConversableAgent._wrap_function
        function = wrap(None, function._origin)
    schema = _with_hoisted_definitions(signature.get("parameters") or {"type": "object"})
    return ToolSpec(function, name=name, description=description, schema=schema)


def _specs(tools: Iterable[ToolLike]) -> list[ToolSpec]:
    specs = []
    for tool in each_tool(tools):
        named = hasattr(tool, "__name__") or hasattr(tool, "name") or is_marked(tool)
        if callable(tool) and not named:
            _skip(tool, "it has no name. Give it one: tool(fn, name=...).")
            continue
        try:
            specs.append(as_spec(tool))
        except ToolDefinitionError as error:
            _skip(tool, str(error))
    return specs


def _skip(tool: object, why: str) -> None:
    _log.warning("Skipped the tool %r: %s", tool, why)


def _function_of(entry: object) -> object:
    """The user's own function behind one of our wrappers or AutoGen's, for comparing."""
    if isinstance(entry, _Function):
        entry = entry.tool
    if isinstance(entry, BridgedTool):
        return entry.spec.function or entry.spec
    return inspect.unwrap(entry) if hasattr(entry, "_origin") and callable(entry) else entry


def _with_hoisted_definitions(schema: Mapping[str, Any]) -> dict[str, Any]:
    """AutoGen leaves a model's `$defs` inside the property, where no `$ref` finds them."""
    definitions = dict(schema.get("$defs", {}))
    for member in schema.get("properties", {}).values():
        if isinstance(member, Mapping):
            definitions.update(member.get("$defs", {}))
    return {**schema, "$defs": definitions} if definitions else dict(schema)


def _advertise(caller: ConversableAgent, tools: Sequence[BridgedTool]) -> None:
    if not tools:
        return
    *rest, last = (_signature(tool) for tool in tools)
    names = {tool.name for tool in tools}
    config: Any = caller.llm_config
    others = [
        t for t in config.get("tools") or () if t.get("function", {}).get("name") not in names
    ]
    # Each update builds a new model client, so only the last tool goes in that way.
    config["tools"] = [*others, *rest]
    caller.update_tool_signature(last, is_remove=False)


def _signature(tool: BridgedTool) -> dict[str, Any]:
    summary = documentation(tool.spec._code)[0].partition("\n")[0].strip()
    # A description that was given outright, and not in a docstring, is kept whole.
    description = summary if summary and tool.description.startswith(summary) else tool.description
    function = {
        "name": tool.name,
        "description": description or f"Tool {tool.name}",
        "parameters": tool.parameters,
    }
    return {"type": "function", "function": function}


def _route(proxy: ConversableAgent, tools: Iterable[BridgedTool]) -> None:
    functions: dict[str, Any] = {tool.name: _Function(tool) for tool in tools}
    for name in functions:
        proxy.function_map.pop(name, None)  # or AutoGen warns that it is overridden
    proxy.register_function(functions)
    if not hasattr(proxy, "_sidecall"):
        proxy._sidecall = _Interceptor(proxy)  # type: ignore[attr-defined]


@dataclass
class _Call:
    """What AutoGen knows about a call, and does not tell the function."""

    arguments: Arguments
    id: str | None = None
    agent: str | None = None
    in_async_chat: bool = False
    answer: asyncio.Task[str] | None = None


_message: ContextVar[tuple[Mapping[str, Any], str | None]] = ContextVar("sidecall_v02_message")
_call: ContextVar[_Call | None] = ContextVar("sidecall_v02_call", default=None)


class _Function:
    """What the proxy's function map holds: it blocks in a sync chat, and not in an async one."""

    def __init__(self, tool: BridgedTool) -> None:
        self.tool = tool

    def __call__(self, /, **arguments: Any) -> str | asyncio.Task[str]:
        call = _call.get() or _Call(arguments)
        _call.set(None)  # the tool inherits this context, and may call other functions
        if call.in_async_chat:
            call.answer = asyncio.create_task(self._answer(call))
            return call.answer
        try:
            result = self.tool.call(call.arguments, call_id=call.id, agent=call.agent)
        except SidecallError as error:
            return self._failure(error)
        return as_text(shown(result))

    async def _answer(self, call: _Call) -> str:
        try:
            result = await self.tool.acall(call.arguments, call_id=call.id, agent=call.agent)
        except SidecallError as error:
            return self._failure(error)
        return as_text(shown(result))

    def _failure(self, error: SidecallError) -> str:
        limits = [limit for limit in (self.tool.timeout, self.tool.listing["timeout"]) if limit]
        if not (isinstance(error, ToolTimeoutError) and limits):
            return error_text(error)
        name, seconds = self.tool.name, float(min(limits))
        return f"Error: tool '{name}' timed out (Tool '{name}' exceeded {seconds}s)."


class _Interceptor:
    """Wraps a proxy's two execute methods, to hand `_Function` the `_Call`.

    The originals still run, so AutoGen's printing and events stay as they are.
    """

    def __init__(self, proxy: Any) -> None:
        self._proxy = proxy
        self._execute: Callable[..., Any] = proxy.execute_function
        self._a_execute: Callable[..., Any] = proxy.a_execute_function
        proxy.execute_function, proxy.a_execute_function = self.execute, self.a_execute
        proxy.register_reply([Agent, None], _note_message)

    def execute(self, func_call: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        call = self._call_for(func_call, kwargs.get("call_id"))
        if call is None:
            return self._execute(func_call, *args, **kwargs)
        _call.set(call)
        try:
            return self._execute(_parseable(func_call), *args, **kwargs)
        finally:
            _call.set(None)

    async def a_execute(self, func_call: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        call = self._call_for(func_call, kwargs.get("call_id"))
        if call is None:
            return await self._a_execute(func_call, *args, **kwargs)
        call.in_async_chat = True
        _call.set(call)
        try:
            success, reply = await self._a_execute(_parseable(func_call), *args, **kwargs)
        finally:
            _call.set(None)
        if call.answer is not None:  # AG2 has awaited it already, but 0.2 has not
            reply["content"] = await call.answer
        return success, reply

    def _call_for(self, func_call: dict[str, Any], call_id: str | None) -> _Call | None:
        if not isinstance(self._proxy.function_map.get(func_call.get("name")), _Function):
            return None
        message, agent = _message.get(({}, None))
        for tool_call in message.get("tool_calls") or ():
            if tool_call.get("function") is func_call:
                call_id = tool_call.get("id")
        text = func_call.get("arguments")
        return _Call(_with_newlines_escaped(text), call_id, agent)


def _note_message(
    recipient: Agent, messages: Any = None, sender: Agent | None = None, config: Any = None
) -> tuple[bool, None]:
    """A reply function that never replies. Only here can 0.2's call ids and caller be seen."""
    if messages:
        _message.set((messages[-1], messages[-1].get("name") or getattr(sender, "name", None)))
    return False, None


def _with_newlines_escaped(arguments: Arguments) -> Arguments:
    """Models put raw newlines and tabs in strings, and AutoGen's users count on that to work."""
    if not isinstance(arguments, str):
        return arguments
    return _STRING.sub(lambda m: m[0].replace("\n", "\\n").replace("\t", "\\t"), arguments)


def _parseable(func_call: dict[str, Any]) -> dict[str, Any]:
    """Get odd arguments past AutoGen, which crashes on `null`. The sidecar sees the originals."""
    try:
        if isinstance(parsed := json.loads(func_call["arguments"]), dict):
            # On one line: AutoGen's own repair loses its place after a trailing backslash.
            return {**func_call, "arguments": json.dumps(parsed, ensure_ascii=False)}
    except (KeyError, TypeError, ValueError):
        pass
    return {**func_call, "arguments": "{}"}


INTEGRATION = Integration("autogen_v02", register_tools)
