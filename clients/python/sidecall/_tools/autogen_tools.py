"""Running AutoGen 0.7's own tool objects, which are recognised without importing AutoGen."""

from __future__ import annotations

import functools
from collections.abc import Awaitable, Callable
from typing import Any

from sidecall._tools import introspect, objects, results
from sidecall._tools.adapter import Adapter, Handover
from sidecall._tools.arguments import refusing
from sidecall._tools.attachment import EVENTS, STATE
from sidecall._tools.context import ToolContext
from sidecall._tools.injection import cancellation_token
from sidecall._wire import codec

_NOTHING = object()


def is_autogen_tool(item: Any) -> bool:
    return is_autogen_class(type(item))


def is_autogen_class(cls: type) -> bool:
    return introspect.has_base(cls, "autogen_core", "BaseTool")


def adapt(tool: Any) -> Adapter:
    has_own_run = _overrides(tool, "run") or _overrides(tool, "run_json")
    is_stock = hasattr(tool, "_func") and not has_own_run
    is_async = not is_stock or introspect.is_async(tool._func) or _has_state(tool)
    own_schema = tool.schema if _overrides(tool, "schema") else None
    is_strict = own_schema.get("strict") if own_schema else getattr(tool, "_strict", False)
    attachments = []
    if _has_state(tool):
        attachments.append(STATE)
    if _streams(tool):
        attachments.append(EVENTS)
    run = functools.partial(_run if is_async else _run_function, tool)
    takes_json = _overrides(tool, "run_json") or (
        _streams(tool) and _overrides(tool, "run_json_stream")
    )
    return Adapter(
        tool.name,
        tool.description,
        run,
        is_async,
        code=getattr(tool, "_func", tool.run),
        model=tool.args_type(),
        schema=own_schema and own_schema.get("parameters"),
        options={"strict": True} if is_strict else {},
        attachments=tuple(attachments),
        handover=_ThroughJson(run) if takes_json else None,
        returns_as_annotated=is_stock and not _overrides(tool, "return_value_as_string"),
    )


class _ThroughJson(Handover):
    """The author's own `run_json` takes JSON, which it may read, parse, or both."""

    def converted_again(self, received: Any) -> Any:
        arguments = _as_arguments(received)
        with refusing(arguments):
            again = type(received).model_validate(arguments)
        object.__setattr__(again, "__pydantic_fields_set__", received.model_fields_set)
        return again

    def call(self, arguments: dict[str, Any], received: Any, context: ToolContext) -> Any:
        return self.run(_as_arguments(received), received, context)


def _as_arguments(model: Any) -> Any:
    """The model as JSON data. It includes what default factories made, so they do not run again."""
    made = [name for name, field in type(model).model_fields.items() if field.default_factory]
    given = model.model_copy(update={name: vars(model)[name] for name in made})
    return codec.decode(codec.encode(codec.arguments_of(given)))


def _defined_in(tool: Any, name: str) -> type:
    return next(each for each in type(tool).__mro__ if name in vars(each))


def _overrides(tool: Any, name: str) -> bool:
    """Whether this member is the author's own, and not that of `BaseTool` or `FunctionTool`."""
    return not _defined_in(tool, name).__module__.startswith("autogen_core")


def _has_state(tool: Any) -> bool:
    return _defined_in(tool, "save_state_json").__name__ != "BaseTool"


def _streams(tool: Any) -> bool:
    """Whether to run it as a stream. Not if that would bypass checks in the author's `run_json`."""
    if not hasattr(tool, "run_json_stream"):
        return False
    return _overrides(tool, "run_json_stream") or not _overrides(tool, "run_json")


async def _run(tool: Any, raw: Any, arguments: Any, context: ToolContext) -> Any:
    attachment = context._attachment
    if (state := attachment.given.get(STATE)) is not None:
        await tool.load_state_json(state)
    value = _as_tools_text(tool, await _run_or_stream(tool, raw, arguments, context))
    if STATE in attachment.given:
        attachment.returned[STATE] = await tool.save_state_json()
    return value


async def _run_or_stream(tool: Any, raw: Any, arguments: Any, context: ToolContext) -> Any:
    token = cancellation_token(context)
    on_event = context._attachment.on_event
    if on_event is None and context._on_progress is not None:
        on_event = functools.partial(_report, context)
    if on_event is not None and _streams(tool):
        if _overrides(tool, "run_json_stream"):
            return await _last_item(
                tool.run_json_stream(raw, token, call_id=context.call_id), on_event
            )
        return await _last_item(tool.run_stream(arguments, token), on_event)
    if _overrides(tool, "run_json"):
        return await tool.run_json(raw, token, call_id=context.call_id)
    return await tool.run(arguments, token)


async def _last_item(stream: Any, on_event: Callable[[Any], Awaitable[object]]) -> Any:
    """The stream's last item, which is the result. Those before it are given to `on_event`."""
    latest = _NOTHING
    try:
        async for item in stream:
            if latest is not _NOTHING:
                await on_event(latest)
            latest = item
    except Exception:
        if latest is not _NOTHING:
            await on_event(latest)
        raise
    if latest is _NOTHING:
        raise ValueError("its stream ended without a result")
    return latest


async def _report(context: ToolContext, event: Any) -> None:
    context.progress(event.dump() if hasattr(event, "dump") else event)


def _run_function(tool: Any, _: object, arguments: Any, context: ToolContext) -> Any:
    """Calls a `FunctionTool`'s sync function directly.

    Its `run` would use a thread, which goes on after a cancel although the call seems to have
    ended.
    """
    keywords = objects.keywords_of(arguments)
    if "cancellation_token" in introspect.parameters_of(tool._func):
        keywords["cancellation_token"] = cancellation_token(context)
    return _as_tools_text(tool, tool._func(**keywords))


def _as_tools_text(tool: Any, value: Any) -> Any:
    """The value as the tool's own `return_value_as_string` writes it, unless it holds an image."""
    if not _overrides(tool, "return_value_as_string"):
        return value
    if isinstance(value, list | dict) and results.holds_image(value):
        return value
    return tool.return_value_as_string(value)
