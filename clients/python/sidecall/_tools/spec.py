"""The spec that describes one tool."""

from __future__ import annotations

import functools
import inspect
import os
import types
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from sidecall._errors import ToolDefinitionError
from sidecall._tools import introspect, type_checking
from sidecall._tools.adapter import Adapter
from sidecall._tools.adapting import adapter_of
from sidecall._tools.attachment import CALL_CONTEXT
from sidecall._tools.definition import definition_of
from sidecall._tools.former_digest import former_digest
from sidecall._tools.injection import UnservableParameterError
from sidecall._tools.instances import Instance, token_of
from sidecall._tools.loosening import SECRET
from sidecall._tools.marks import is_framework_tool, marks_of, unmarked
from sidecall._tools.options import Options, checked, from_wire, to_wire
from sidecall._tools.output_schema import schema_of
from sidecall._tools.sandbox import Sandbox
from sidecall._tools.signature import (
    AdaptedSignature,
    FunctionSignature,
    Signature,
    for_given_schema,
    hints_of,
)
from sidecall._tools.workers import Workers
from sidecall._wire import codec

if TYPE_CHECKING:
    from pydantic import BaseModel
    from typing_extensions import Unpack

_FRAMEWORKS = ("autogen", "autogen_core", "crewai", "langchain_core", "praisonaiagents")


class ToolSpec:
    """One tool: a callable or another framework's tool, with its schema and options.

    A spec is read-only, and has an attribute for each option of `tool`. A `Registry` makes specs by
    itself, so make one by hand only to give a function a ready schema or other options.

    Args:
        function: The callable, or the framework's tool.
        schema: A JSON Schema for the arguments. With one, the signature is not read, and the
            function gets the arguments as keywords, unconverted.
        options: Options of `tool`. They override those that `@tool` has set.
    """

    isolate: bool | None = None
    workers: Workers | None = None
    sandbox: Sandbox | None = None
    confirm: bool = False
    timeout: float | None = None
    retries: int = 0
    idempotent: bool = False
    once: float | None = None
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
    strict: bool = False
    identity: str | None = None
    title: str | None = None
    annotations: Mapping[str, Any] = types.MappingProxyType({})

    name: str
    description: str
    #: What runs the tool. None for a remote tool, which comes from an executor's files or servers.
    function: Callable[..., Any] | None
    is_async: bool
    #: The name of the MCP server that has the tool, if one does.
    server: str | None = None
    #: For a remote tool, the files that its executor was given.
    _origin: object = None
    #: For a method of a service, how its object is built.
    _service: Any = None
    #: Held so that later shipments give the object whose method this is the same name.
    _live_object: object = None
    #: Held so that later declarations give the tool's objects the same tokens.
    _instances: Sequence[Instance] = ()
    _adapter: Adapter
    _identity: tuple[object, ...]

    def __init__(
        self, function: Any, *, schema: Mapping[str, Any] | None = None, **options: Unpack[Options]
    ) -> None:
        given = marks_of(function) | checked(options)
        if "workers" in given and not given.setdefault("isolate", True):
            raise ToolDefinitionError("A tool with 'workers' runs in them, so it must be isolated.")
        if "sandbox" in given and not given.setdefault("isolate", True):
            raise ToolDefinitionError("A sandbox holds a worker, so its tool must be isolated.")
        self._adapter = adapter = adapter_of(function)
        given = {
            "name": adapter.name,
            "description": adapter.description,
            **adapter.options,
            **given,
        }
        if given["name"] is None:
            raise ToolDefinitionError("A lambda has no name. Give it one: tool(fn, name=...).")
        self._fill(function, schema, given, function=adapter.run, is_async=adapter.is_async)

    def _fill(self, source: Any, schema: Any, options: dict[str, Any], /, **members: Any) -> None:
        description = options["description"] or f"Tool {options['name']}"
        # This bypasses `__setattr__`, which keeps a spec from differing from what is enforced.
        vars(self).update(options, description=description, **members)
        self._source = source
        self._raw_schema: Mapping[str, Any] | None = schema
        self._options = options
        # Each access to a method makes a new object, so a method is identified by its two parts.
        if inspect.ismethod(source):
            self._identity = self.name, id(source.__self__), id(source.__func__)
        else:
            self._identity = self.name, id(None), id(source)

    @classmethod
    def _remote(cls, item: Mapping[str, Any], origin: object) -> ToolSpec:
        """The spec for an item of `tools/list`."""
        spec = cls.__new__(cls)
        options = {"description": ""} | from_wire(item)
        spec._fill(None, item["inputSchema"], options, function=None, is_async=False)
        vars(spec)["server"] = item.get("server")
        spec._output_schema = item.get("outputSchema")
        spec._origin = origin
        spec._signature = Signature(spec.name, item["inputSchema"])
        spec._attachments = tuple(item.get("attachments", ()))
        return spec

    @property
    def args_model(self) -> type[BaseModel]:
        """The pydantic model of the arguments."""
        return self._signature.model

    @property
    def schema(self) -> dict[str, Any]:
        """The JSON Schema of the arguments."""
        return self._signature.schema

    @property
    def output_schema(self) -> dict[str, Any] | None:
        """The JSON Schema of a call's value, if the return type or the tool's server gives one."""
        return self._output_schema

    @functools.cached_property
    def _output_schema(self) -> dict[str, Any] | None:
        is_wanted = self._options.get("output_schema", True)
        return schema_of(self._code) if is_wanted and self._adapter.returns_as_annotated else None

    @functools.cached_property
    def _hints(self) -> dict[str, Any]:
        adapter = self._adapter
        is_given = self._raw_schema is not None or adapter.keyword_schema is not None
        return {} if is_given or adapter.has_own_schema else hints_of(self._code)

    @functools.cached_property
    def _signature(self) -> Signature:
        try:
            return self._read_signature()
        except UnservableParameterError as error:
            message = f"Tool '{self.name}' cannot be served: {error}"
            raise UnservableParameterError(message, self._location) from None
        except Exception as error:
            cause = str(error).partition("\n")[0].partition(" Set `arbitrary_types")[0]
            message = f"The signature of tool '{self.name}' cannot become a JSON Schema: {cause}"
            if type_checking.is_involved(self._code, error):
                raise UnservableParameterError(message, self._location) from error
            raise ToolDefinitionError(message, self._location) from error

    def _read_signature(self) -> Signature:
        adapter, schema = self._adapter, self._raw_schema
        if adapter.has_own_schema:
            adapter = adapter._replace(schema=schema or adapter.schema)
            return AdaptedSignature(self.name, adapter, self.fixed)
        if schema is None:
            schema = adapter.keyword_schema
        if schema is not None:
            return for_given_schema(self.name, schema, adapter)
        return FunctionSignature(self.name, adapter, self._hints, self.fixed)

    @functools.cached_property
    def _attachments(self) -> tuple[str, ...]:
        """The parts of a call's attachment that the tool uses."""
        asked = (each.attachment for each in self._signature.injections.values())
        return tuple(dict.fromkeys([*self._adapter.attachments, *filter(None, asked)]))

    @property
    def _has_secrets(self) -> bool:
        """Whether the tool's types or defaults hold a secret, at any depth."""
        is_marked = codec.encode(SECRET) in codec.encode(self.schema)
        return is_marked or bool(self._signature.secret_values)

    @property
    def _code(self) -> Any:
        return None if self.function is None else self._adapter.code

    @property
    def _original(self) -> Any:
        """What the user gave, or for a copy that carries options, the tool that was copied."""
        return unmarked(self._source)

    @property
    def _location(self) -> dict[str, Any] | None:
        where = introspect.location(self._code)
        return None if where is None else where | {"file": codec.sendable(where["file"])}

    def _check_for_worker(self) -> None:
        if CALL_CONTEXT in self._attachments:
            injections = self._signature.injections.items()
            name = next(key for key, each in injections if each.attachment == CALL_CONTEXT)
            raise UnservableParameterError(
                f"Tool '{self.name}' cannot run in a worker: '{name}' is a live object of the "
                "agent's framework. Keep the tool in the agent's process, with isolate=False.",
                self._location,
            )

    def _declaration(self) -> dict[str, Any]:
        """This tool's item in `tools/register`."""
        declaration = {
            "name": self.name,
            "description": codec.sendable(self._options["description"]),
            "inputSchema": self.schema,
            "validates": True,
            **self._definition(),
        }
        if self.output_schema is not None:
            declaration["outputSchema"] = self.output_schema
        if self._signature.converts:
            declaration["converts"] = True
        if self._signature.secret_values:
            declaration["secretValues"] = self._signature.secret_values
        if location := self._location:
            declaration["location"] = location
        if self._attachments:
            declaration["attachments"] = self._attachments
        if self._adapter.class_name is not None:
            declaration["className"] = self._adapter.class_name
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

    def _definition(self) -> dict[str, str]:
        """The members of the declaration that tell this tool from another of its name."""
        known = {*self._defaults_in_schema(), *introspect.bound_keywords(self._code)}
        digest, self._instances = definition_of(*self._behaviour(), known)
        former = former_digest(self._source, self._code)
        members = {"digest": digest, "formerDigest": former}
        if self._instances:
            members["instance"] = token_of(self._instances)
        return members

    def _behaviour(self) -> tuple[Any, list[Any]]:
        """The author's callable, and what else decides what the tool does."""
        original = self._original
        if self._code is original or _is_stock_tool(original) or introspect.is_class(original):
            return self._code, []
        return self._code, [original]

    def _defaults_in_schema(self) -> list[str]:
        """The parameters whose defaults the schema was made from, and holds in full."""
        if self._raw_schema is not None or self._adapter.keyword_schema is not None:
            return []
        members = self.schema.get("properties", {}).items()
        return [
            name
            for name, member in members
            if isinstance(member, Mapping)
            and "default" in member
            and codec.STARS not in str(member["default"])
        ]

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
        # The hints are sent evaluated, as a function that is shipped by value loses its module's
        # names.
        source = introspect.importable_original(self._source)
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
    """The tools as a list, with each service replaced by its methods.

    A string or a mapping is refused, as iterating would give its letters or keys.
    """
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


def _is_stock_tool(item: Any) -> bool:
    """Whether it is of a framework's own class, which adds no state to the author's function."""
    package = type(item).__module__.partition(".")[0]
    return package in _FRAMEWORKS and is_framework_tool(item)


def _rebuild(source: Any, schema: Any, options: Options, hints: dict[str, Any]) -> ToolSpec:
    spec = ToolSpec(source, schema=schema, **options)
    spec._hints = hints
    return spec
