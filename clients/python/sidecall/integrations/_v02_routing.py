"""Making an AutoGen 0.2 or AG2 classic agent execute a tool through the sidecar."""

from __future__ import annotations

import asyncio
import json
import re
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from autogen import Agent
from autogen.runtime_logging import log_function_use, logging_enabled

from sidecall._errors import SidecallError, ToolTimeoutError
from sidecall._host.call import CallOptions, CallResult
from sidecall._tools import ag2_chat
from sidecall._tools.attachment import CALL_CONTEXT, CONTEXT_VARIABLES, HANDOFF, Attachment
from sidecall._tools.introspect import has_base
from sidecall.integrations._bridge import (
    Arguments,
    BridgedTool,
    agent_context,
    as_text,
    logged_result,
    value_for_model,
)
from sidecall.integrations._v02_scopes import scope_of_the_run

_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?', re.DOTALL)


def route(proxy: Any, tools: Mapping[str, BridgedTool]) -> None:
    for name in tools:
        proxy.function_map.pop(name, None)  # or AutoGen warns that it is overridden
    proxy.register_function({name: RoutedFunction(name, tool) for name, tool in tools.items()})
    if not hasattr(proxy, "_sidecall"):
        proxy._sidecall = _Interceptor(proxy)


def is_group_executor(agent: Any) -> bool:
    """Whether it is the agent that AG2 adds to a group chat in order to run the members' tools."""
    return has_base(type(agent), "autogen", "GroupToolExecutor")


@dataclass
class FunctionCall:
    """What AutoGen knows about a call, but does not tell the function."""

    arguments: Arguments
    id: str | None = None
    caller_name: str | None = None
    #: The agent that executes it, and the one that has sent that agent the message.
    proxy: Any = None
    sender: Any = None
    in_async_chat: bool = False
    #: In an async chat, the task that makes the call.
    answer: asyncio.Task[Any] | None = None

    @property
    def context_variables(self) -> Any:
        """The proxy's variables, which a group's members share. If it has none, the caller's."""
        own = getattr(self.proxy, "context_variables", None)
        if own or is_group_executor(self.proxy):
            return own
        members = getattr(getattr(self.sender, "groupchat", None), "agents", ())
        caller = next((each for each in members if each.name == self.caller_name), self.sender)
        return getattr(caller, "context_variables", own)


class _CallError(Exception):
    """AutoGen shows its text to the model after `Error: `, and reports the call as failed."""


_message: ContextVar[tuple[Mapping[str, Any], Any]] = ContextVar("sidecall_v02_message")
_call: ContextVar[FunctionCall | None] = ContextVar("sidecall_v02_call", default=None)


class RoutedFunction:
    """What the proxy's function map holds: it blocks in a sync chat, and not in an async one."""

    def __init__(self, name: str, tool: BridgedTool) -> None:
        self.__name__ = name
        self.tool = tool

    def __call__(self, /, **arguments: Any) -> Any:
        call = _call.get()
        _call.set(None)  # the tool inherits this context, and may call other functions
        if call is None:
            try:
                return self.answer(FunctionCall(arguments))
            except _CallError as error:
                return f"Error: {error}"
        if call.in_async_chat:
            call.answer = asyncio.create_task(self._answer_async(call))
            return call.answer
        return self.answer(call)

    def answer(self, call: FunctionCall) -> Any:
        try:
            attachment = self._attachment(call)
            with scope_of_the_run():
                result = self.tool.call(call.arguments, _options(call, attachment))
        except SidecallError as error:
            raise self._failure(error) from None
        return self._reply(call, result, attachment)

    async def _answer_async(self, call: FunctionCall) -> Any:
        try:
            attachment = self._attachment(call)
            result = await self.tool.acall(call.arguments, _options(call, attachment))
        except SidecallError as error:
            raise self._failure(error) from None
        return self._reply(call, result, attachment)

    def _attachment(self, call: FunctionCall) -> Attachment:
        attachment = self.tool.new_attachment()
        if self.tool.uses(CONTEXT_VARIABLES) and (variables := call.context_variables) is not None:
            given = variables if attachment.is_live else ag2_chat.pickled(variables)
            attachment.given[CONTEXT_VARIABLES] = given
        if self.tool.uses(CALL_CONTEXT) and hasattr(call.proxy, "context_variables"):
            from autogen.tools import ChatContext

            attachment.given[CALL_CONTEXT] = ChatContext(call.proxy)
        return attachment

    def _reply(self, call: FunctionCall, result: CallResult, attachment: Attachment) -> Any:
        text = as_text(value_for_model(result))
        if call.proxy is not None and logging_enabled():
            self._log(call, result)
        if not is_group_executor(call.proxy):
            return text
        # A group's executor hands off according to the result's type, and makes the text itself.
        if HANDOFF in attachment.returned:
            return ag2_chat.reply_of(text, attachment)
        return value_for_model(result)

    def _log(self, call: FunctionCall, result: CallResult) -> None:
        """Writes to AutoGen's runtime log, unless AutoGen's own wrapper has done so here."""
        if self.tool.listing["provider"] == "host" and hasattr(self.tool.spec.function, "_origin"):
            return
        arguments = self.tool.logged_arguments(_parsed(call.arguments), result)
        log_function_use(call.proxy, self, arguments, logged_result(result))

    def _failure(self, error: SidecallError) -> _CallError:
        limits = [limit for limit in (self.tool.timeout, self.tool.listing["timeout"]) if limit]
        if not (isinstance(error, ToolTimeoutError) and limits):
            return _CallError(str(error))
        name = self.tool.name
        seconds = float(min(limits))
        return _CallError(f"tool '{name}' timed out (Tool '{name}' exceeded {seconds}s).")


class _Interceptor:
    """Wraps a proxy's two execute methods, to hand `RoutedFunction` the `FunctionCall`.

    The originals still run, so AutoGen's printing and events stay as they are.
    """

    def __init__(self, proxy: Any) -> None:
        self._proxy = proxy
        self._execute: Callable[..., Any] = proxy.execute_function
        self._a_execute: Callable[..., Any] = proxy.a_execute_function
        proxy.execute_function = self.execute
        proxy.a_execute_function = self.a_execute
        proxy.register_reply([Agent, None], note_message)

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
            try:
                reply["content"] = await call.answer
            except Exception as error:
                success = False
                reply["content"] = f"Error: {error}"
        return success, reply

    def _call_for(self, func_call: dict[str, Any], call_id: str | None) -> FunctionCall | None:
        if not isinstance(self._proxy.function_map.get(func_call.get("name")), RoutedFunction):
            return None
        message, sender = _message.get(({}, None))
        for tool_call in message.get("tool_calls") or ():
            if tool_call.get("function") is func_call:
                call_id = tool_call.get("id")
        arguments = _with_newlines_escaped(func_call.get("arguments"))
        caller_name = message.get("name") or getattr(sender, "name", None)
        return FunctionCall(arguments, call_id, caller_name, self._proxy, sender)


def note_message(
    recipient: Agent, messages: Any = None, sender: Agent | None = None, config: Any = None
) -> tuple[bool, None]:
    """A reply function that never replies. Only here can 0.2's call ids and caller be seen."""
    if messages:
        _message.set((messages[-1], sender))
    return False, None


def _with_newlines_escaped(arguments: Arguments) -> Arguments:
    """Models put raw newlines and tabs in strings, and AutoGen's users count on that to work."""
    if not isinstance(arguments, str):
        return arguments
    return _STRING.sub(lambda m: m[0].replace("\n", "\\n").replace("\t", "\\t"), arguments)


def _parseable(func_call: dict[str, Any]) -> dict[str, Any]:
    """Get odd arguments past AutoGen, which crashes on `null`. The sidecar sees the originals."""
    # The text is written on one line, as AutoGen's own repair fails after a trailing backslash.
    text = json.dumps(_parsed(func_call.get("arguments")), ensure_ascii=False)
    return {**func_call, "arguments": text}


def _parsed(arguments: Any) -> dict[str, Any]:
    try:
        parsed = json.loads(arguments)
    except (TypeError, ValueError):
        return {}
    return parsed if isinstance(parsed, dict) else {}


def _options(call: FunctionCall, attachment: Attachment) -> CallOptions:
    return CallOptions(call.id, context=agent_context(call.caller_name), attachment=attachment)
