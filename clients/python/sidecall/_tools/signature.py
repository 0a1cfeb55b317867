"""From a signature to a pydantic model and a JSON Schema, and from JSON back to arguments."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Collection, Mapping
from inspect import Parameter
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, create_model
from pydantic.fields import FieldInfo

from sidecall._tools import (
    converting,
    docstrings,
    foreign,
    integers,
    introspect,
    models,
    objects,
    type_checking,
)
from sidecall._tools.adapter import Adapter, Handover
from sidecall._tools.arguments import ArgumentParser, BadArguments, refusing
from sidecall._tools.context import ToolContext
from sidecall._tools.injection import (
    Injection,
    UnservableParameterError,
    injection_for,
    with_dependencies,
)
from sidecall._wire import codec

if TYPE_CHECKING:
    from sidecall._tools.shapes import Shape


class Signature:
    """How a tool is called with a call's JSON.

    This base class passes the arguments on unchanged.
    """

    #: Whether some argument is a `Decimal`, and so must not pass through a float.
    exact = False
    #: Whether the tool's types can change a value, or supply a default that the schema lacks.
    converts = False
    #: The arguments whose type says that they are secret.
    secrets: tuple[str, ...] = ()
    #: The values of the secret defaults.
    secret_values: tuple[str, ...] = ()
    #: What the types allow at each place, once a call has been settled.
    shape: Shape | None = None
    #: If the arguments have exactly these types, pydantic would not change them, so it is skipped.
    _plain_types: dict[str, Any] | None = None

    def __init__(self, name: str, schema: Mapping[str, Any], run: Any = None) -> None:
        self.name = name
        self.schema = dict(schema)
        #: The parameters that the model does not fill.
        self.injections: dict[str, Injection] = {}
        self._run = run
        self._model: type[BaseModel] | None = None
        self._parser: ArgumentParser | None = None

    @property
    def model(self) -> type[BaseModel]:
        if self._model is None:
            self._model = models.loose_model(self.name, self.schema)
        return self._model

    def check(self, arguments: dict[str, Any]) -> Any:
        """The arguments as the tool's model parses them, or None. It may raise `BadArguments`."""
        _refuse_keys(self.injections.keys() & arguments.keys())
        return None if self._parser is None else self._parser.parse(arguments)

    def call(self, call: Mapping[str, Any], frame: bytes, context: ToolContext) -> Any:
        """Calls the tool, for a call that was not settled."""
        arguments = call.get("arguments") or {}
        plain = self._plain_types
        if plain is not None and plain == {key: type(value) for key, value in arguments.items()}:
            return self._run(**arguments)
        return self._call(self.arguments_of(call, frame), context)

    def arguments_of(self, call: Mapping[str, Any], frame: bytes) -> dict[str, Any]:
        """The call's arguments. Where rounding would matter, they are read from the frame again."""
        if self.exact:
            call = codec.decode_for_decimals(frame)["params"]
        arguments: dict[str, Any] = call.get("arguments") or {}
        if self._takes_integers:
            arguments = integers.made_exact(arguments, frame, self.schema)
        return arguments

    def received(self, arguments: dict[str, Any]) -> Any:
        """All that the tool would get from the arguments: a model, or a dictionary."""
        parsed = self.check(arguments)
        return arguments if parsed is None else parsed

    def converted_again(self, received: Any) -> Any:
        """What a framework around the function would make of `received`."""
        return received

    def call_with(self, arguments: dict[str, Any], received: Any, context: ToolContext) -> Any:
        return self._run(**received, **self._supplied(context))

    def _call(self, arguments: dict[str, Any], context: ToolContext) -> Any:
        return self.call_with(arguments, self.received(arguments), context)

    @functools.cached_property
    def _takes_integers(self) -> bool:
        return b'"integer"' in codec.encode(self.schema)

    def _use_model(self, model: type[BaseModel]) -> None:
        self._model = model
        parser = self._parser = ArgumentParser(model)
        self.schema = parser.schema
        self.exact = parser.exact
        self.secrets = parser.secrets
        self.secret_values = parser.secret_values

    def _supplied(self, context: ToolContext) -> dict[str, Any]:
        return {key: each.supply(context) for key, each in self.injections.items() if each.supply}


class GivenSchemaSignature(Signature):
    """A function with a ready schema, and perhaps parameters beside it that are injected."""

    def __init__(self, name: str, schema: Mapping[str, Any], adapter: Adapter) -> None:
        super().__init__(name, schema, adapter.run)
        for key, parameter in introspect.parameters_if_any(adapter.code).items():
            if key in schema.get("properties", ()):
                continue
            hint = parameter.annotation
            with contextlib.suppress(Exception):  # nothing else here needs the annotation
                hint = _hint(parameter, adapter.code)
            injection = injection_for(parameter, hint)
            if injection is not None and injection.supply is not None:
                self.injections[key] = injection


class CastSignature(GivenSchemaSignature):
    """A ready schema, for a function whose wrapper converts the arguments by its annotations."""

    converts = True

    def __init__(self, name: str, schema: Mapping[str, Any], adapter: Adapter) -> None:
        super().__init__(name, schema, adapter)
        self._annotated = FunctionSignature(name, adapter, hints_of(adapter.code), ())

    def received(self, arguments: dict[str, Any]) -> Any:
        return self._annotated.received(arguments)

    def converted_again(self, received: Any) -> Any:
        return self._annotated.converted_again(received)

    def call_with(self, arguments: dict[str, Any], received: Any, context: ToolContext) -> Any:
        return self._annotated.call_with(arguments, received, context)

    def _call(self, arguments: dict[str, Any], context: ToolContext) -> Any:
        return super().call_with(arguments, super().received(arguments), context)


def for_given_schema(name: str, schema: Mapping[str, Any], adapter: Adapter) -> Signature:
    if foreign.converts_by_annotations(adapter.code):
        with contextlib.suppress(Exception):  # a schema is often given for types that have none
            return CastSignature(name, schema, adapter)
    return GivenSchemaSignature(name, schema, adapter)


class AdaptedSignature(Signature):
    """A framework's tool that has a model or a schema of its own."""

    def __init__(self, name: str, adapter: Adapter, fixed: Collection[str]) -> None:
        super().__init__(name, {}, adapter.run)
        if adapter.model is not None:
            self._use_model(_with_fixed(adapter.model, adapter.injected, fixed))
        if adapter.schema is not None:
            self.schema = dict(adapter.schema)
        self.converts = adapter.model is not None or adapter.handover is not None
        self._handover = adapter.handover or Handover(adapter.run)

    def received(self, arguments: dict[str, Any]) -> Any:
        return self._handover.received(arguments, self.check(arguments))

    def converted_again(self, received: Any) -> Any:
        return self._handover.converted_again(received)

    def call_with(self, arguments: dict[str, Any], received: Any, context: ToolContext) -> Any:
        return self._handover.call(arguments, received, context)

    def _call(self, arguments: dict[str, Any], context: ToolContext) -> Any:
        return self._run(arguments, self.check(arguments), context)


class FunctionSignature(Signature):
    """The signature of any Python callable, read from its parameters and annotations."""

    def __init__(
        self, name: str, adapter: Adapter, hints: Mapping[str, Any], fixed: Collection[str]
    ) -> None:
        super().__init__(name, {}, adapter.run)
        parameters = introspect.parameters_of(adapter.code)
        described = docstrings.documentation(adapter.code)[1]
        self._bound = introspect.bound_keywords(adapter.code)
        #: The model's field for each parameter that has one.
        self._field_names: dict[str, str] = {}
        fields: dict[str, Any] = {}
        rest = None
        for key, hint in hints.items():
            parameter = parameters[key]
            if parameter.kind is Parameter.VAR_KEYWORD:
                rest = hint
            elif key not in fixed and (injection := injection_for(parameter, hint)):
                self.injections[key] = injection
            else:
                field = self._field_names[key] = models.field_name(key, parameters)
                fields[field] = models.field_for(parameter, hint, field, described.get(key))
        self._use_model(models.model_of(name, fields, rest))
        self._positional = {
            key: parameters[key].default
            for key in hints
            if parameters[key].kind is Parameter.POSITIONAL_ONLY
        }
        is_plain = not self.injections and all(_is_plain(parameters[k], hints[k]) for k in hints)
        self._plain_types = dict(hints) if is_plain else None
        self.converts = converting.converts(self.model.__pydantic_core_schema__)
        self._is_converted_again = foreign.converts_by_annotations(adapter.code)
        if any(each.dependency for each in self.injections.values()):
            by_keyword = (*self._field_names, *self.injections)
            named = {key: hints[key] for key in by_keyword if key not in self._positional}
            self._run = with_dependencies(
                self._run, self.injections, named, is_async=adapter.is_async
            )

    def check(self, arguments: dict[str, Any]) -> Any:
        parsed = super().check(arguments)
        _refuse_keys(self._bound.intersection(parsed.__pydantic_extra__ or ()))
        return parsed

    def converted_again(self, received: Any) -> Any:
        if not self._is_converted_again:
            return received
        values = objects.keywords_of(received)
        with refusing(values):
            again = self.model.model_validate(values, by_alias=False, by_name=True)
        return objects.with_fields(received, vars(again))

    def call_with(self, arguments: dict[str, Any], received: Any, context: ToolContext) -> Any:
        keywords = dict(received.__pydantic_extra__ or ())
        keywords |= {key: received.__dict__[field] for key, field in self._field_names.items()}
        keywords |= self._supplied(context)
        positional = [keywords.pop(key, default) for key, default in self._positional.items()]
        return self._run(*positional, **keywords)


def _refuse_keys(keys: Collection[str]) -> None:
    if keys:
        raise BadArguments([{"path": f"/{key}", "message": "cannot be set"} for key in keys])


def _with_fixed(
    model: type[BaseModel], injected: Mapping[str, bool], fixed: Collection[str]
) -> type[BaseModel]:
    """The model with the injected arguments, which the sidecar fills and hides."""
    unfilled = [key for key, is_required in injected.items() if is_required and key not in fixed]
    if unfilled:
        raise UnservableParameterError(
            f"'{unfilled[0]}' is filled by the tool's own framework, and sidecall has no value "
            f"for it. Give it one with tool(..., fixed={{'{unfilled[0]}': ...}})."
        )
    fields: dict[str, Any] = {key: (Any, ...) for key in injected if key in fixed}
    return create_model(model.__name__, __base__=model, **fields) if fields else model


def hints_of(function: Callable[..., Any]) -> dict[str, Any]:
    """The type of each parameter that a call fills. The return type is not evaluated here."""
    if introspect.is_unbound_method(function):
        raise TypeError("it is a method without its object; take it from an instance")
    bound = introspect.bound_keywords(function)
    hints = {}
    for key, parameter in introspect.parameters_of(function).items():
        if key in bound or parameter.kind is Parameter.VAR_POSITIONAL:
            continue
        try:
            hints[key] = _hint(parameter, function)
        except Exception as error:
            raise TypeError(f"the annotation of '{key}' cannot be evaluated: {error}") from error
    return hints


def _hint(parameter: Parameter, function: Callable[..., Any]) -> Any:
    if parameter.annotation is not Parameter.empty:
        return _evaluated(parameter.annotation, function)
    if parameter.name == "cancellation_token":
        try:
            from autogen_core import CancellationToken
        except ImportError:
            return Any
        return CancellationToken
    return Any


def _evaluated(annotation: Any, function: Callable[..., Any]) -> Any:
    # `ToolContext` is known even where the module's source cannot be read.
    names: dict[str, Any] = {"ToolContext": ToolContext}
    while True:
        try:
            return introspect.resolve(annotation, function, names)
        except NameError as error:
            missing = error.name or ""
            if missing in names or not (found := type_checking.imported(missing, function)):
                raise
            names |= found


def _is_plain(parameter: Parameter, hint: Any) -> bool:
    return (
        hint in (str, int, float, bool)
        and parameter.kind in (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
        and not isinstance(parameter.default, FieldInfo)
    )
