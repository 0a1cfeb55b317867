"""From a signature to a pydantic model and a JSON Schema, and from JSON back to arguments."""

from __future__ import annotations

import inspect
import types
from collections.abc import Callable, Mapping
from inspect import Parameter
from typing import Annotated, Any, Optional, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, create_model
from pydantic.fields import FieldInfo

from sidecall._tools import introspect
from sidecall._tools.arguments import ArgumentParser, BadArguments
from sidecall._tools.context import ToolContext
from sidecall._wire import codec

Bound = tuple[list[Any], dict[str, Any]]
Supplier = Callable[[ToolContext], Any]


class Signature:
    """How a function is called. This base passes the arguments on as they came."""

    #: Whether some argument is a `Decimal`, and so must not pass through a float.
    exact = False
    #: Whether `bind` can refuse what the schema allows.
    validates = False
    #: The arguments whose type says that they are secret.
    secrets: tuple[str, ...] = ()
    #: False only if the tool cannot see its `ToolContext`.
    uses_context = False

    def __init__(self, name: str, schema: Mapping[str, Any]) -> None:
        self.name = name
        self.schema = dict(schema)
        self._model: type[BaseModel] | None = None

    @property
    def model(self) -> type[BaseModel]:
        if self._model is None:
            self._model = _loose_model(self.name, self.schema)
        return self._model

    def bind(self, arguments: dict[str, Any], context: ToolContext) -> Bound:
        return [], arguments


class ModelSignature(Signature):
    """An AutoGen tool's `run`, which takes its model, a cancellation token and the call's id."""

    validates = True

    def __init__(self, name: str, model: type[BaseModel]) -> None:
        self._parser = parser = ArgumentParser(model)
        super().__init__(name, parser.schema)
        self._model = model
        self.exact = parser.exact
        self.secrets = parser.secrets

    def bind(self, arguments: dict[str, Any], context: ToolContext) -> Bound:
        return [self._parser.parse(arguments), _cancellation_token(context), context.call_id], {}


class FunctionSignature(ModelSignature):
    """Any Python callable."""

    def __init__(self, name: str, function: Callable[..., Any], hints: Mapping[str, Any]) -> None:
        parameters = introspect.parameters_of(function)
        described = introspect.documentation(function)[1]
        self._settled = introspect.bound_keywords(function)
        # For each parameter: its name, whether it goes by position, and its field or supplier.
        self._plan: list[tuple[str, bool, str | Supplier]] = []
        fields: dict[str, Any] = {}
        rest = None
        for key, hint in hints.items():
            parameter = parameters[key]
            if parameter.kind is Parameter.VAR_KEYWORD:
                rest = hint
                continue
            source: str | Supplier | None = _supplier(hint)
            if source is None:
                source = _field_name(key, parameters)
                fields[source] = _field(parameter, hint, source, described.get(key))
            else:
                self._settled.add(key)
                self.uses_context = True
            self._plan.append((key, parameter.kind is Parameter.POSITIONAL_ONLY, source))
        super().__init__(name, _model(name, fields, rest))
        is_plain = all(_is_plain(parameters[key], hint) for key, hint in hints.items())
        #: Arguments of just these types would come out of the model as they went in.
        self._plain_types = dict(hints) if is_plain else None

    def bind(self, arguments: dict[str, Any], context: ToolContext) -> Bound:
        plain = self._plain_types
        if plain is not None and plain == {key: type(value) for key, value in arguments.items()}:
            return [], arguments
        parsed = self._parser.parse(arguments)
        values = parsed.__dict__
        positional = []
        keywords = dict(parsed.__pydantic_extra__ or ())
        if keywords and (taken := self._settled.intersection(keywords)):
            raise BadArguments([{"path": f"/{key}", "message": "cannot be set"} for key in taken])
        for key, by_position, source in self._plan:
            value = values[source] if isinstance(source, str) else source(context)
            if by_position:
                positional.append(value)
            else:
                keywords[key] = value
        return positional, keywords


def hints_of(function: Callable[..., Any]) -> dict[str, Any]:
    """The type of each parameter that a call fills. The return type is never evaluated."""
    if introspect.is_unbound_method(function):
        raise TypeError("it is a method without its object; take it from an instance")
    settled = introspect.bound_keywords(function)
    hints = {}
    for key, parameter in introspect.parameters_of(function).items():
        if key in settled or parameter.kind is Parameter.VAR_POSITIONAL:
            continue
        try:
            hints[key] = _hint(parameter, function)
        except Exception as error:
            raise TypeError(f"the annotation of '{key}' cannot be evaluated: {error}") from error
    return hints


def _hint(parameter: Parameter, function: Callable[..., Any]) -> Any:
    if parameter.annotation is not Parameter.empty:
        # Linters move an import that only annotations use under `if TYPE_CHECKING`.
        return introspect.resolve(parameter.annotation, function, {"ToolContext": ToolContext})
    if parameter.name == "cancellation_token":
        try:
            from autogen_core import CancellationToken
        except ImportError:
            return Any
        return CancellationToken
    return Any


def _is_plain(parameter: Parameter, hint: Any) -> bool:
    return (
        hint in (str, int, float, bool)
        and parameter.kind in (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
        and not isinstance(parameter.default, FieldInfo)
    )


def _supplier(hint: Any) -> Supplier | None:
    """What fills a parameter of this type, if the model does not."""
    if get_origin(hint) in (Annotated, Union, types.UnionType):
        return next(filter(None, map(_supplier, get_args(hint))), None)
    if hint is ToolContext:
        return lambda context: context
    if getattr(hint, "__name__", "") == "CancellationToken" and "autogen" in hint.__module__:
        return _cancellation_token
    return None


def _cancellation_token(context: ToolContext) -> Any:
    from autogen_core import CancellationToken

    token = CancellationToken()
    context._when_cancelled(token.cancel)
    return token


def _field_name(key: str, taken: Mapping[str, Any]) -> str:
    """The name itself, unless pydantic reserves it; then the field carries it as an alias."""
    if key.isidentifier() and not key.startswith("_") and not hasattr(BaseModel, key):
        return key
    name = f"arg_{key}"
    while name in taken:
        name += "_"
    return name


def _field(parameter: Parameter, hint: Any, name: str, description: str | None) -> Any:
    default = parameter.default
    description = _annotated_text(hint) or description
    if get_origin(hint) is Annotated:
        hint, *metadata = get_args(hint)
    else:
        metadata = []
    if default is None:
        hint = Optional[hint]  # noqa: UP045 (not every hint supports `|`)
    # Later entries win, so the author's own `Field` overrides the docstring.
    if description:
        metadata.insert(0, Field(description=description))
    if name != parameter.name:
        metadata.insert(0, Field(alias=parameter.name))
    if default is Parameter.empty:
        default = ...
    elif not isinstance(default, FieldInfo) and not _is_json(default):
        # pydantic would copy it, and a live object must reach the tool as itself.
        default = Field(default_factory=lambda: parameter.default)
    if isinstance(default, FieldInfo):
        return Annotated[(hint, *metadata, default)], Field()
    return Annotated[(hint, *metadata)] if metadata else hint, default


def _annotated_text(hint: Any) -> str | None:
    """The bare string in `Annotated[int, "..."]`, which may be made optional."""
    if get_origin(hint) is Annotated:
        return next((each for each in hint.__metadata__ if isinstance(each, str)), None)
    members = [each for each in get_args(hint) if each is not type(None)]
    optional = get_origin(hint) in (Union, types.UnionType) and len(members) == 1
    return _annotated_text(members[0]) if optional else None


def _is_json(value: Any) -> bool:
    if inspect.isgenerator(value):  # encoding would use it up
        return False
    try:
        return codec.encode(value) not in (b'"NaN"', b'"Infinity"', b'"-Infinity"')
    except codec.NotJsonError:
        return False


def _model(name: str, fields: dict[str, Any], rest: Any) -> type[BaseModel]:
    """`rest` is the type of any further keyword, or None to refuse them."""
    config = ConfigDict(extra="forbid" if rest is None else "allow", protected_namespaces=())
    namespace: dict[str, Any] = {"model_config": config, "__module__": __name__}
    if rest not in (None, Any):
        namespace["__annotations__"] = {"__pydantic_extra__": dict[str, rest]}
    base: Any = type("Arguments", (BaseModel,), namespace) if len(namespace) > 2 else None
    if base:
        return create_model(f"{name}_args", __base__=base, **fields)
    return create_model(f"{name}_args", __config__=config, **fields)


def _loose_model(name: str, schema: Mapping[str, Any]) -> type[BaseModel]:
    """A model with the schema's property names. Checking the values is the sidecar's work."""
    properties = schema.get("properties", {})
    fields = {
        _field_name(key, properties): (
            Any,
            Field(... if key in schema.get("required", ()) else None, alias=key),
        )
        for key in properties
    }
    return _model(name, fields, Any)
