"""Handing settled values to a framework's tool that would parse its input for itself."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextvars import ContextVar
from typing import Any

from sidecall._tools import forms, objects
from sidecall._tools.adapter import Handover
from sidecall._tools.arguments import refusal, refusing
from sidecall._tools.context import ToolContext
from sidecall._tools.places import Path

_NOT_PASSED_ON = "the tool's own framework would drop or change this value after it was checked"

#: The arguments and the settled model of the call that is starting, until its tool takes them.
_starting: ContextVar[list[tuple[dict[str, Any], Any]]] = ContextVar("sidecall_settled")


class Unparsed(Handover):
    """For a framework that passes on the arguments as sent, whatever their annotations."""

    def received(self, arguments: dict[str, Any], parsed: Any) -> Any:
        return objects.with_fields(parsed, arguments)

    def call(self, arguments: dict[str, Any], received: Any, context: ToolContext) -> Any:
        values = objects.keywords_of(received)
        return self.run({key: values[key] for key in arguments}, received, context)


class ThroughArgsSchema(Handover):
    """For a framework that has the tool's `args_schema` parse the arguments.

    The call goes to a proxy of the tool, whose `args_schema` answers with the settled values. `run`
    takes the tool as its first argument. `injected` names the fields that the framework fills, and
    `filled` has a placeholder for each of those that parsing needs.
    """

    def __init__(
        self, tool: Any, run: Callable[..., Any], injected: Collection[str], filled: dict[str, Any]
    ) -> None:
        super().__init__(run)
        self._tool = tool
        self._injected = injected
        self._filled = filled

    def received(self, arguments: dict[str, Any], parsed: Any) -> Any:
        with refusing(arguments):
            received = _parser(self._tool.args_schema)(arguments | self._filled)
        for key in self._injected:
            if key not in arguments:
                vars(received).pop(key, None)
        return received

    def converted_again(self, received: Any) -> Any:
        """LangChain passes on the fields that the model's dump has."""
        dump = _dump(received)
        if dropped := objects.keywords_of(received).keys() - dump.keys():
            raise refusal((min(dropped),), _NOT_PASSED_ON)
        return received

    def call(self, arguments: dict[str, Any], received: Any, context: ToolContext) -> Any:
        proxy = object.__new__(self._proxy_class)
        _share_state(proxy, self._tool)
        with _starting_with(arguments, received):
            value = self.run(proxy, arguments, received, context)
        return _awaited(value, arguments, received) if isinstance(value, Awaitable) else value

    @functools.cached_property
    def _proxy_class(self) -> Any:
        tool, model = self._tool, self._tool.args_schema
        parse = _parser(model)
        answer = staticmethod(functools.partial(_settled_or_parsed, parse))
        stand_in = _subclass(model, {parse.__name__: answer})

        def set_attribute(proxy: Any, name: str, value: Any) -> None:
            setattr(tool, name, value)
            _share_state(proxy, tool)  # `validate_assignment` makes a new dictionary

        cls = _subclass(type(tool), {"__setattr__": set_attribute})
        type.__setattr__(cls, "args_schema", property(lambda _: stand_in))
        return cls


class ThroughDump(ThroughArgsSchema):
    """CrewAI gives the tool the model's dump, which the author's serializers make."""

    def converted_again(self, received: Any) -> Any:
        if (place := _changed_by_dump(received, _dump(received))) is not None:
            raise refusal(place, _NOT_PASSED_ON)
        return received


def _parser(model: Any) -> Any:
    return model.model_validate if hasattr(model, "model_fields") else model.parse_obj


def _dump(model: Any) -> Any:
    return model.dict() if objects.is_old_model(model) else model.model_dump(warnings=False)


def _subclass(cls: Any, members: dict[str, Any]) -> Any:
    return type(cls)(
        cls.__name__, (cls,), {"__module__": __name__, "__doc__": cls.__doc__} | members
    )


def _share_state(proxy: Any, tool: Any) -> None:
    for name in (
        "__dict__",
        "__pydantic_fields_set__",
        "__pydantic_extra__",
        "__pydantic_private__",
    ):
        if hasattr(tool, name):
            object.__setattr__(proxy, name, getattr(tool, name))


@contextlib.contextmanager
def _starting_with(arguments: dict[str, Any], received: Any) -> Iterator[None]:
    before = _starting.set([(arguments, received)])
    try:
        yield
    finally:
        _starting.reset(before)


async def _awaited(value: Awaitable[Any], arguments: dict[str, Any], received: Any) -> Any:
    with _starting_with(arguments, received):
        return await value


def _settled_or_parsed(parse: Callable[..., Any], given: Any, **options: Any) -> Any:
    waiting = _starting.get(None)
    if not waiting:  # the tool's own code is parsing something
        return parse(given, **options)
    arguments, received = waiting.pop()
    settled = objects.fields_of(received) or {}
    declared = (
        received.__fields__ if objects.is_old_model(received) else type(received).model_fields
    )
    if given == arguments and settled.keys() >= declared.keys():
        return received
    # The framework has filled a field, or the tool's own code has changed one. Such values are
    # kept.
    changed = {key for key in {*given, *arguments} if given.get(key) != arguments.get(key)}
    changed |= {name for name, field in declared.items() if field.alias in changed}
    kept = {name: each for name, each in settled.items() if name not in changed}
    return objects.with_fields(parse(given, **options), kept)


def _changed_by_dump(value: Any, dumped: Any) -> Path | None:
    """The first place where the dump lacks a value, or has another."""
    if objects.is_root_model(value):
        return _changed_by_dump(value.root, dumped)
    if objects.fields_of(value) is not None:
        if shadowed := objects.extras_of(value).keys() & vars(value).keys():
            return (min(shadowed),)
        value = objects.keywords_of(value)
    if isinstance(value, list | tuple) and isinstance(dumped, list | tuple):
        if len(value) != len(dumped):
            return ()
        value, dumped = dict(enumerate(value)), dict(enumerate(dumped))
    if not isinstance(value, dict) or not isinstance(dumped, dict):
        return None if _is_same(value, dumped) else ()
    for key, each in value.items():
        place = _changed_by_dump(each, dumped[key]) if key in dumped else ()
        if place is not None:
            return (key, *place)
    return None


def _is_same(value: Any, dumped: Any) -> bool:
    """A serializer may write a value as its form, such as a date as text."""
    if value is dumped:
        return True
    try:
        return forms.difference(forms.of_scalar(value), forms.of_scalar(dumped)) is None
    except forms.NoForm:
        return bool(value == dumped)
