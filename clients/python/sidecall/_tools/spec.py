"""`tool`, and the spec that describes one tool."""

from __future__ import annotations

import copy
import functools
import inspect
import os
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeVar, overload

from sidecall._errors import ToolDefinitionError
from sidecall._tools import foreign, introspect
from sidecall._tools.foreign import is_autogen_tool
from sidecall._tools.options import Options, checked, from_wire, to_wire
from sidecall._tools.signature import FunctionSignature, ModelSignature, Signature, hints_of
from sidecall._tools.workers import Workers
from sidecall._wire import codec

if TYPE_CHECKING:
    from pydantic import BaseModel
    from typing_extensions import Unpack

F = TypeVar("F", bound=Callable[..., Any])

_MARK = "_sidecall_options"


@overload
def tool(function: F, /, **options: Unpack[Options]) -> F: ...
@overload
def tool(**options: Unpack[Options]) -> Callable[[F], F]: ...
def tool(function: Any = None, /, **options: Unpack[Options]) -> Any:
    """Mark a callable as a tool, bare or with options. It stays callable, as it was."""
    given = checked(options)

    def mark(function: Any) -> Any:
        if isinstance(function, staticmethod | classmethod):
            return type(function)(mark(function.__func__))
        if not callable(function) and not is_autogen_tool(function):
            raise ToolDefinitionError(
                f"@tool needs a callable, not {function!r}. Options go by keyword: name=...."
            )
        _refuse_class(function)
        marked = _copy(function)
        setattr(marked, _MARK, marks_of(function) | given)
        introspect.remember_local_names(marked)
        return marked

    return mark if function is None else mark(function)


class ToolSpec:
    """One tool: a callable or an AutoGen `BaseTool`, with its schema and options.

    Options given here override those of `@tool`. With `schema`, the signature is not read, and
    the function gets the arguments as keywords, unconverted. An option of None is left to the
    sidecar's default.
    """

    isolate: bool | None = None
    workers: Workers | None = None
    confirm: bool = False
    timeout: float | None = None
    retries: int = 0
    idempotent: bool = False
    cache_ttl: float | None = None
    cache_scope: str = "run"
    targets: tuple[str, ...] | None = None
    tags: tuple[str, ...] = ()
    max_concurrency: int | None = None
    max_calls: int | None = None
    max_calls_per_minute: int | None = None
    max_result_chars: int | None = None
    secret: tuple[str, ...] = ()
    fixed: Mapping[str, Any] = types.MappingProxyType({})
    repair: bool = True

    name: str
    description: str
    #: None for a tool that the sidecar serves from elsewhere.
    function: Callable[..., Any] | None
    is_async: bool
    #: For such a tool, the files that its executor was given.
    _origin: object = None
    #: For a method of a service, how its object is built.
    _service: Any = None
    #: Once it has been shipped, this keeps its object's name for other shipments.
    _live_object: object = None

    def __init__(
        self, function: Any, *, schema: Mapping[str, Any] | None = None, **options: Unpack[Options]
    ) -> None:
        given = marks_of(function) | checked(options)
        if "workers" in given and not given.setdefault("isolate", True):
            raise ToolDefinitionError("A tool with 'workers' runs in them, so it must be isolated.")
        _refuse_class(function)
        if is_autogen_tool(function):
            name, description = function.name, function.description
            run = foreign.runner(function)
        elif callable(function):
            _refuse_hidden_marks(function)
            name, description = introspect.name_of(function), _description(function)
            run = function
        else:
            raise ToolDefinitionError(f"{function!r} is not callable, so it cannot be a tool.")
        given = {"name": name, "description": description} | given
        if given["name"] is None:
            raise ToolDefinitionError("A lambda has no name. Give it one: tool(fn, name=...).")
        self._fill(function, run, schema, given)

    def _fill(self, source: Any, run: Any, schema: Any, options: dict[str, Any]) -> None:
        # Past `__setattr__`: a spec is read-only, so that it cannot differ from what is enforced.
        vars(self).update(options, function=run, is_async=introspect.is_async(run))
        self._source = source
        self._raw_schema: Mapping[str, Any] | None = schema
        self._options = options
        owner = getattr(source, "__self__", None) if inspect.ismethod(source) else None
        self._identity = (
            self.name,
            id(owner),
            id(source.__func__ if owner is not None else source),
        )

    @classmethod
    def _remote(cls, item: Mapping[str, Any], origin: object) -> ToolSpec:
        """The spec for an item of `tools/list`."""
        spec = cls.__new__(cls)
        spec._fill(None, None, item["inputSchema"], {"description": ""} | from_wire(item))
        spec._origin = origin
        return spec

    @property
    def args_model(self) -> type[BaseModel]:
        """The pydantic model of the arguments."""
        return self._signature.model

    @property
    def schema(self) -> dict[str, Any]:
        """The JSON Schema of the arguments."""
        return self._signature.schema

    @functools.cached_property
    def _hints(self) -> dict[str, Any]:
        typed = self._raw_schema is None and not is_autogen_tool(self._source)
        return hints_of(self._code) if typed else {}

    @functools.cached_property
    def _signature(self) -> Signature:
        source = self._source
        try:
            if is_autogen_tool(source):
                signature = ModelSignature(self.name, source.args_type())
                if self._raw_schema is not None or foreign.overrides(source, "schema"):
                    signature.schema = dict(self._raw_schema or source.schema["parameters"])
                return signature
            if self._raw_schema is not None:
                return Signature(self.name, self._raw_schema)
            return FunctionSignature(self.name, self._code, self._hints)
        except Exception as error:
            cause = str(error).partition("\n")[0].partition(" Set `arbitrary_types")[0]
            raise ToolDefinitionError(
                f"The signature of tool '{self.name}' cannot become a JSON Schema: {cause}",
                self._location,
            ) from error

    @property
    def _code(self) -> Any:
        source = self._source
        if is_autogen_tool(source):
            return getattr(source, "_func", source.run)
        return foreign.delegate(source)

    @property
    def _location(self) -> dict[str, Any] | None:
        where = introspect.location(self._code)
        return where and where | {"file": codec.sendable(where["file"])}

    def _declaration(self) -> dict[str, Any]:
        """This tool's entry in `tools/register`."""
        declaration = {
            "name": self.name,
            "description": codec.sendable(self.description),
            "inputSchema": self.schema,
            "validates": self._signature.validates,
            "digest": introspect.digest(self._code),
        }
        if location := self._location:
            declaration["location"] = location
        declaration |= to_wire(self._options)
        if secret := [name for name in self._signature.secrets if name not in self.secret]:
            declaration["secret"] = [*self.secret, *secret]
        try:
            codec.encode(declaration)
        except codec.NotJsonError as error:
            raise ToolDefinitionError(
                f"The options or schema of tool '{self.name}' are not JSON: {error}.", location
            ) from None
        return declaration

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            raise AttributeError(f"A spec is read-only. Make another: ToolSpec(fn, {name}=...).")
        super().__setattr__(name, value)

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, ToolSpec)
            and self._identity == other._identity
            and self._options == other._options
            and self._raw_schema == other._raw_schema
        )

    def __hash__(self) -> int:
        return hash(self._identity)

    def __reduce__(self) -> tuple[Any, ...]:
        # Hints travel resolved: a function shipped by value leaves its module's names behind.
        source = introspect.importable_twin(self._source)
        return _rebuild, (source, self._raw_schema, self._options, self._hints)

    def __repr__(self) -> str:
        return f"<ToolSpec {self.name}>"


class ToolGroup:
    """Tools that are given as one item, as those of a service are."""

    def __init__(self, specs: Iterable[ToolSpec]) -> None:
        self._specs = list(specs)

    def __iter__(self) -> Iterator[ToolSpec]:
        return iter(self._specs)

    def __repr__(self) -> str:
        return f"<service of {', '.join(spec.name for spec in self)}>"


def as_spec(item: Any) -> ToolSpec:
    if isinstance(item, ToolGroup):
        raise ToolDefinitionError(f"One tool is needed here, not a {item!r}. Name the method.")
    return item if isinstance(item, ToolSpec) else ToolSpec(item)


def each_tool(tools: Iterable[Any]) -> list[Any]:
    """The tools, with each service's in its place. Letters or keys are refused."""
    if isinstance(tools, Iterable) and not isinstance(tools, str | Mapping):
        groups = (item if isinstance(item, ToolGroup) else [item] for item in tools)
        return [each for group in groups for each in group]
    if isinstance(tools, str | os.PathLike | types.ModuleType):
        advice = "A file or a module goes in Executor(modules=[...])."
    elif isinstance(tools, Mapping):
        advice = "To rename one, write tool(fn, name=...)."
    elif isinstance(getattr(type(tools), "registry", None), property):
        advice = "An executor's tools are in executor.registry."
    else:
        advice = "Put a single one in brackets."
    raise TypeError(f"Tools come in a list or a Registry, not as {type(tools).__name__}. {advice}")


def is_marked(item: Any) -> bool:
    """Looks without `getattr`, which a module's lazy proxies would act on."""
    holder = item.__func__ if type(item) is types.MethodType else item
    return isinstance(inspect.getattr_static(holder, _MARK, None), dict)


def _rebuild(source: Any, schema: Any, options: Options, hints: dict[str, Any]) -> ToolSpec:
    spec = ToolSpec(source, schema=schema, **options)
    spec._hints = hints
    return spec


def marks_of(function: Any) -> dict[str, Any]:
    """The options that `@tool` left. A partial keeps its function's, and so its guards."""
    marks = getattr(function, _MARK, None)
    if isinstance(marks, dict):
        return marks
    if isinstance(function, functools.partial):
        return marks_of(function.func)
    if is_autogen_tool(function):
        inner = marks_of(getattr(function, "_func", None))
        return {key: value for key, value in inner.items() if key not in ("name", "description")}
    if (code := foreign.delegate(function)) is not function and (marks := marks_of(code)):
        return marks
    return getattr(inspect.getattr_static(type(function), "__call__", None), _MARK, {})


def _description(function: Any) -> str:
    inner = foreign.delegate(function)
    holder = function.func if isinstance(function, functools.partial) else function
    own = None if inner is function else getattr(holder, "description", None)
    return own if isinstance(own, str) else introspect.documentation(inner)[0]


def _refuse_class(item: Any) -> None:
    """Calling it would make a tool and not run one, and its options would guard nothing."""
    if isinstance(item, type) and (
        foreign.is_autogen_class(item) or any("__call__" in vars(each) for each in item.__mro__)
    ):
        name = item.__name__
        raise ToolDefinitionError(
            f"{name} is a class, and the tool is its instance. Write {name}(), "
            f"or with options, tool({name}(), ...)."
        )


def _refuse_hidden_marks(function: Any) -> None:
    """A decorator without `functools.wraps` drops the options, and so the guards."""
    if is_marked(function):
        return
    for inner in introspect.hidden_by(function):
        if is_marked(inner):
            raise ToolDefinitionError(
                f"A decorator hides tool '{introspect.name_of(inner)}' and its options. "
                "Use functools.wraps in that decorator.",
                introspect.location(inner),
            )


def _copy(function: Any) -> Any:
    """A twin to carry the options, so that one function can be made into two tools."""
    if is_autogen_tool(function):
        double = copy.copy(function)
        vars(double).setdefault(foreign.ORIGINAL, function)
        return double
    if not inspect.isfunction(function):
        wraps = hasattr(function, "__wrapped__") and not inspect.ismethod(function)
        if wraps and not is_marked(function):
            return function  # a decorator's own object, such as a cache, must keep its methods
        return functools.partial(function)
    twin = types.FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    twin.__kwdefaults__ = function.__kwdefaults__
    functools.update_wrapper(twin, function)
    twin.__dict__ = dict(vars(function))  # without the `__wrapped__` that was just added
    return twin
