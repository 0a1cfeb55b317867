"""The tools of PraisonAI, LangChain, CrewAI and AG2, recognised by shape. None is imported."""

from __future__ import annotations

import functools
import importlib
import inspect
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from inspect import Parameter
from typing import Any

from pydantic import create_model

from sidecall._errors import ToolDefinitionError
from sidecall._tools import introspect, objects
from sidecall._tools.adapter import Adapter, Handover
from sidecall._tools.context import ToolContext

#: The most wrappers that are followed. A mock has every attribute, so its chain would not end.
_MOST_WRAPPERS = 32


def is_foreign_tool(item: Any) -> bool:
    """Whether it is such a tool object. It avoids `getattr`, which would make a lazy proxy load."""
    return not introspect.is_class(item) and _adapter_for(type(item), item) is not None


def is_foreign_class(item: Any) -> bool:
    return introspect.is_class(item) and _adapter_for(item, item) is not None


def adapt(tool: Any) -> Adapter:
    """The adapter of a tool for which `is_foreign_tool` or `is_foreign_class` is true."""
    if isinstance(tool, type):
        tool = _instance_of(tool)
    make = _adapter_for(type(tool), tool)
    assert make is not None
    adapter = make(tool)
    is_authors_class = inspect.ismethod(adapter.code) and adapter.code.__self__ is tool
    return adapter._replace(class_name=type(tool).__name__ if is_authors_class else None)


def _adapter_for(cls: type, item: Any) -> Callable[[Any], Adapter] | None:
    # Agents, too, have a name, a description and `run`.
    bases = [each.__name__ for each in cls.__mro__]
    if not any(name.endswith("Tool") for name in bases):
        return None

    def has(name: str) -> bool:
        annotated = any(name in vars(each).get("__annotations__", ()) for each in cls.__mro__)
        return annotated or inspect.getattr_static(item, name, None) is not None

    if has("invoke") and has("tool_call_schema"):
        return _adapt_langchain
    if has("func") and has("tool_schema"):
        return _adapt_ag2
    is_described = has("name") and has("description") and not _has_own_call(cls)
    if ("BaseTool" in bases or is_described) and (has("run") or has("_run")):
        return _adapt_runner
    return None


def _has_own_call(cls: type) -> bool:
    """Whether its objects are callable, with a signature of their own."""
    call = next((vars(each)["__call__"] for each in cls.__mro__ if "__call__" in vars(each)), None)
    return inspect.isfunction(call) and not introspect.only_forwards(functools.partial(call, None))


def _instance_of(cls: type) -> Any:
    """PraisonAI's cookbook defines `_run`, though its `BaseTool` now demands `run`."""
    if getattr(cls, "__abstractmethods__", None) == {"run"} and hasattr(cls, "_run"):
        cls = introspect.subclass_copy_of(cls, run=_run_underscored)
    try:
        return cls()
    except (Exception, SystemExit) as error:
        cause = " ".join(str(error).split())[:300]
        raise ToolDefinitionError(
            f"{cls.__name__}() raised {type(error).__name__}: {cause}. Give an instance of it."
        ) from error


def _run_underscored(self: Any, /, **keywords: Any) -> Any:
    return self._run(**keywords)


def _first_callable(tool: Any, *names: str) -> Any:
    members = (getattr(tool, name, None) for name in names)
    return next((each for each in members if callable(each)), None)


def _text_attribute(tool: Any, name: str) -> str:
    value = getattr(tool, name, None)
    return value if isinstance(value, str) else ""


def _model_or_schema(arguments: Any) -> dict[str, Any]:
    """An `args_schema`, as an adapter's `model` or `schema`."""
    if isinstance(arguments, Mapping):
        return {"schema": arguments}
    if hasattr(arguments, "model_fields"):
        return {"model": arguments}
    return {"schema": arguments.schema()}  # a model of pydantic 1


# LangChain


def _adapt_langchain(tool: Any) -> Adapter:
    from sidecall._tools import reparsing

    is_async = getattr(tool, "func", True) is None or (
        _is_unimplemented(tool._run) and not _is_unimplemented(tool._arun)
    )
    code = _first_callable(tool, "func", "coroutine", "_run")
    declared, injected = _langchain_arguments(tool)
    id_keys = [
        key for key, field in injected.items() if "InjectedToolCallId" in repr(field.metadata)
    ]
    invoke = functools.partial(_arun_langchain if is_async else _run_langchain, id_keys)
    run = functools.partial(invoke, tool)
    handover: Handover | None = None
    if isinstance(tool.args_schema, type):
        handover = reparsing.ThroughArgsSchema(tool, invoke, injected, dict.fromkeys(id_keys, ""))
    elif "model" in declared:
        handover = reparsing.Unparsed(run)
    injected = {key: field.is_required() for key, field in injected.items() if key not in id_keys}
    adapter = Adapter(tool.name, tool.description, run, is_async, code, **declared)
    return adapter._replace(injected=injected, handover=handover)


def _is_unimplemented(method: Any) -> bool:
    """A tool's class often implements one of `_run` and `_arun`, and raises in the other."""
    return "NotImplementedError" in introspect.innermost(method).__code__.co_names


def _langchain_arguments(tool: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The `model` or `schema` that the language model is shown, and the fields hidden from it."""
    if tool.args_schema is None and list(tool.args) == ["tool_input"]:  # `Tool`: one string
        return {"schema": {"properties": tool.args, "required": ["tool_input"]}}, {}
    if isinstance(tool.args_schema, Mapping):
        return {"schema": tool.args_schema}, {}
    whole = tool.get_input_schema()
    shown = tool.tool_call_schema
    if not hasattr(whole, "model_fields"):
        return _model_or_schema(shown), {}
    hidden = {k: field for k, field in whole.model_fields.items() if k not in shown.model_fields}
    if not hidden:
        return {"model": whole}, {}
    # The model is built anew, as LangChain's own ignores our generator and gives a cached schema.
    fields: dict[str, Any] = {key: (f.annotation, f) for key, f in shown.model_fields.items()}
    return {"model": create_model(shown.__name__, **fields)}, hidden


def _langchain_call(arguments: Any, id_keys: list[str], context: ToolContext) -> dict[str, Any]:
    """A `ToolCall`. Bare arguments would be taken for one, if one were `type="tool_call"`."""
    return {"type": "tool_call", "args": arguments, "id": context.call_id if id_keys else None}


def _run_langchain(id_keys: list[str], tool: Any, raw: Any, _: object, context: ToolContext) -> Any:
    return _content_of(tool.invoke(_langchain_call(raw, id_keys, context)))


async def _arun_langchain(
    id_keys: list[str], tool: Any, raw: Any, _: object, context: ToolContext
) -> Any:
    return _content_of(await tool.ainvoke(_langchain_call(raw, id_keys, context)))


def _content_of(value: Any) -> Any:
    is_message = introspect.has_base(type(value), "langchain_core", "ToolMessage")
    return value.content if is_message else value


# AG2 classic


def _adapt_ag2(tool: Any) -> Adapter:
    function = tool.func
    if hidden := getattr(tool, "_chat_context_param_names", ()):
        function = introspect.copy_function(function)
        vars(function)["__signature__"] = signature_with_chat_context(function, hidden)
    own = getattr(tool, "_func_schema", None)
    is_async = introspect.is_async(function)
    schema = own["function"]["parameters"] if own else None
    return Adapter(tool.name, tool.description, function, is_async, function, keyword_schema=schema)


def signature_with_chat_context(function: Any, names: Iterable[str]) -> inspect.Signature:
    """The function's signature, with the `ChatContext` parameters that AG2 has hidden."""
    chat_context = importlib.import_module("autogen.tools").ChatContext
    shown = introspect.parameters_of(function).values()
    added = [Parameter(name, Parameter.KEYWORD_ONLY, annotation=chat_context) for name in names]
    return inspect.Signature(sorted([*shown, *added], key=lambda each: each.kind))


# PraisonAI and CrewAI, whose tools have `run` or `_run`


def _adapt_runner(tool: Any) -> Adapter:
    preferred = "__call__" if _has_own_call(type(tool)) else "run"
    entry_point = _first_callable(tool, preferred, "_run")
    code = entry_point
    if introspect.only_forwards(entry_point):
        code = _first_callable(tool, "func", "_func", "_run") or entry_point
    # A CrewAI tool checks its arguments, and finishes a coroutine, itself.
    is_crewai = hasattr(tool, "_validate_kwargs")
    run = _Runner(tool, tool if callable(tool) else entry_point)
    # Older CrewAI puts the name and the schema before the description.
    description = _text_attribute(tool, "description").rpartition("\nTool Description: ")[2]
    name = _text_attribute(tool, "name") or type(tool).__name__
    adapter = Adapter(name, description, run, introspect.is_async(code) and not is_crewai, code)
    arguments = getattr(tool, "args_schema", None)
    if isinstance(arguments, type) and (is_crewai or hasattr(tool, "_parse_args")):
        from sidecall._tools import reparsing

        adapter = adapter._replace(handover=reparsing.ThroughDump(tool, _run_crewai, (), {}))
    if getattr(arguments, "model_fields", None) and not is_crewai:
        return adapter._replace(run=run.with_parsed, model=arguments)
    if arguments is not None and (is_crewai or _model_or_schema(arguments).get("schema")):
        return adapter._replace(run=run.with_raw, **_model_or_schema(arguments))
    return adapter._replace(keyword_schema=_written_schema(tool))


def _run_crewai(tool: Any, raw: dict[str, Any], *_: object) -> Any:
    return _Runner(tool, tool if callable(tool) else _first_callable(tool, "run", "_run"))(**raw)


def _written_schema(tool: Any) -> Mapping[str, Any] | None:
    """A PraisonAI tool's `parameters`, unless PraisonAI has read them from its signature."""
    parameters = getattr(tool, "parameters", None)
    if not isinstance(parameters, Mapping):
        return None
    if getattr(tool, "_schema_override", None) is not None:
        return dict(tool.get_schema()["function"]["parameters"])
    if hasattr(tool, "_generate_schema_from_func"):
        return None if parameters == tool._generate_schema_from_func(tool._func) else parameters
    generate = getattr(tool, "_generate_parameters_schema", dict)
    return None if parameters == generate() else parameters


class _Runner:
    """Calls a tool with the checks and guardrails that its framework's agent would apply."""

    def __init__(self, tool: Any, call: Callable[..., Any]) -> None:
        self._tool = tool
        self._call = call
        self._input_guardrails = _guardrails(tool, "input")
        self._output_guardrails = _guardrails(tool, "output")

    def with_raw(self, raw: dict[str, Any], *_: object) -> Any:
        return self(**raw)

    def with_parsed(self, _: object, parsed: Any, context: ToolContext) -> Any:
        return self(**objects.keywords_of(parsed))

    def __call__(self, /, **keywords: Any) -> Any:
        if hasattr(self._tool, "check_availability"):
            _value_or_raise(self._tool.check_availability(), "it is not available")
        if self._input_guardrails is not None:
            checked = self._input_guardrails.validate_tool_call(self._tool.name, keywords)
            keywords = _value_or_raise(checked, "its input guardrail refused the call")
        value = self._call(**keywords)
        return (
            self._awaited_for_model(value) if inspect.isawaitable(value) else self._for_model(value)
        )

    async def _awaited_for_model(self, value: Awaitable[Any]) -> Any:
        return self._for_model(await value)

    def _for_model(self, value: Any) -> Any:
        if introspect.has_base(type(value), "crewai", "ToolFailure"):
            raise RuntimeError(value.as_agent_message())
        if introspect.has_base(type(value), "praisonaiagents", "ToolResult"):
            _value_or_raise((value.success, value.error), "it reported an error")
            choices = (value.model_output, value.output, value)
            value = next(each for each in choices if each is not None)
        if self._output_guardrails is not None:
            checked = self._output_guardrails.validate_tool_result(self._tool.name, value)
            value = _value_or_raise(checked, "its output guardrail withheld the result")
        shorter = getattr(self._tool, "to_model_output", lambda _: None)(value)
        return value if shorter is None else shorter


def with_guardrails(item: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the guardrails of a PraisonAI tool that `item` wraps. Only its agent would."""
    for each in filter(is_foreign_tool, layers_of(item)):
        if getattr(each, "input_guardrails", None) or getattr(each, "output_guardrails", None):
            return _Runner(each, item)
    return item


def _guardrails(tool: Any, direction: str) -> Any:
    declared = getattr(tool, f"{direction}_guardrails", None)
    if not declared:
        return None
    try:
        module = importlib.import_module("praisonaiagents.guardrails.tool_guardrails")
        return module.build_tool_guardrails(declared, direction)
    except Exception as error:
        why = f"The {direction}_guardrails of {type(tool).__name__} cannot be applied: {error}"
        raise ToolDefinitionError(why) from error


def _value_or_raise(checked: tuple[bool, Any], refusal: str) -> Any:
    """PraisonAI's checks give a pair: whether they passed, and the value or else the reason."""
    is_passed, value = checked
    if not is_passed:
        raise RuntimeError(f"{refusal}: {value}")
    return value


# Wrappers


def delegate(item: Any) -> Any:
    """The function that has the signature, if `item` is an object that only passes calls on."""
    if isinstance(item, functools.partial) and not item.args and not item.keywords:
        inner = delegate(item.func)  # as `tool` makes one
        return item if inner is item.func else inner
    if inspect.isfunction(type(item).__call__) and introspect.only_forwards(item):
        for name in ("func", "run"):
            if inspect.isroutine(inner := getattr(item, name, None)):
                return inner
    return item


def converts_by_annotations(item: Any) -> bool:
    """Whether AG2's wrapper, or pydantic's `validate_call`, stands before the function."""
    for each in filter(inspect.isfunction, layers_of(item)):
        module = str(each.__globals__.get("__name__"))
        if module.endswith(("fast_depends.use", "pydantic._internal._validate_call")):
            return True
    return False


def has_framework_wrapper(item: Any) -> bool:
    """Whether a framework's code stands around the function. AG2's makes text of its result."""
    for each in layers_of(item):
        module = str(each.__globals__.get("__name__")) if inspect.isfunction(each) else ""
        if module.partition(".")[0] == "autogen" or is_foreign_tool(each):
            return True
    return False


def layers_of(item: Any) -> Iterator[Any]:
    """The item, then each callable or tool that it wraps, from the outside in."""
    for _ in range(_MOST_WRAPPERS):
        yield item
        if inspect.ismethod(item) and is_foreign_tool(item.__self__):
            yield item.__self__
        item = _first_callable(item, "__func__", "__wrapped__", "func", "_func", "coroutine")
        if item is None:
            return
