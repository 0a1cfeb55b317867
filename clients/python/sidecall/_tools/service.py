"""`service`: an object that is built in a worker, and whose methods are tools."""

from __future__ import annotations

import collections
import contextlib
import functools
import inspect
import itertools
import sys
import types
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, get_args, get_origin

from sidecall._errors import ToolDefinitionError
from sidecall._tools import introspect
from sidecall._tools.marks import marks_of
from sidecall._tools.options import ToolOptions, checked
from sidecall._tools.sandbox import Sandbox
from sidecall._tools.spec import ToolGroup, ToolSpec
from sidecall._tools.workers import Workers

if TYPE_CHECKING:
    from typing_extensions import Unpack

#: In a worker: the objects that it has built, by the id of their service.
INSTANCES: dict[str, Any] = {}

# Ids count up for each class name, so every process that imports a tools file gives the same ones.
_numbers: dict[str, itertools.count[int]] = collections.defaultdict(lambda: itertools.count(1))


def service(
    factory: Callable[..., Any],
    *,
    methods: Iterable[str] | None = None,
    workers: Workers | int | None = None,
    sandbox: Sandbox | None = None,
    **options: Unpack[ToolOptions],
) -> ToolGroup:
    """Make tools of the methods of an object that is built in a worker and lives there.

    Use it for an object that holds a connection, a model or other state. If the object is a context
    manager, sync or async, the worker enters it after building it, and leaves it when the worker
    ends. The result can be given wherever a tool can.

    Args:
        factory: A class, a partial of one, or a function whose return annotation names a class.
        methods: The names of the methods to offer. By default, all the public ones.
        workers: The settings of the workers, or their number. By default there is one, so that
            there is one object.
        sandbox: Confines the workers, and so the factory too.
        options: Options of `tool`, for every method. A method's own `@tool` overrides them.
    """
    for key in ("name", "title", "description"):
        if key in options:
            raise ToolDefinitionError(
                f"A service has no '{key}'. Put @tool({key}=...) on a method."
            )
    shared = checked({"isolate": True, "workers": workers, "sandbox": sandbox, **options})
    cls = _class_made_by(factory)
    names = _public_methods(cls) if methods is None else _named_methods(cls, methods)
    number = next(_numbers[cls.__name__])
    service_id = cls.__name__ if number == 1 else f"{cls.__name__}#{number}"
    service_spec = ServiceSpec(service_id, factory, cls, names)
    specs = [
        ServiceMethod(service_spec, name, _options_of(service_spec, name, shared)) for name in names
    ]
    for key in ("secret", "fixed"):
        used = {argument for spec in specs for argument in getattr(spec, key)}
        if unused := set(shared.get(key, ())) - used:
            raise ToolDefinitionError(
                f"'{key}' names '{min(unused)}', which no method of {cls.__name__} takes."
            )
    return ToolGroup(specs)


class ServiceSpec:
    """What a worker needs to build a service's object."""

    def __init__(
        self, service_id: str, factory: Callable[..., Any], cls: type, methods: list[str]
    ) -> None:
        self.id = service_id
        self.factory = factory
        self.cls = cls
        self.methods = methods
        self.has_async_methods = any(introspect.is_async(getattr(cls, name)) for name in methods)

    def refuse_unknown_marks(self, built: object) -> None:
        """Refuses a subclass with other `@tool` options. The tools were declared without them."""
        for name in self.methods:
            declared = _marks_of_method(self.cls, name)
            for key, value in _marks_of_method(type(built), name).items():
                if declared.get(key) != value:
                    actual = type(built).__name__
                    raise ToolDefinitionError(
                        f"{actual}.{name} has its own @tool({key}=...), but the tools are those "
                        f"of {self.cls.__name__}. Annotate the factory with {actual}."
                    )

    def method(self, name: str) -> Any:
        """The method with the signature that it will have on the object."""
        member = getattr(self.cls, name)
        is_bound = isinstance(inspect.getattr_static(self.cls, name), staticmethod | classmethod)
        return member if is_bound else types.MethodType(member, self)


class ServiceMethod(ToolSpec):
    _service: ServiceSpec

    def __init__(self, service_spec: ServiceSpec, attribute: str, options: dict[str, Any]) -> None:
        super().__init__(service_spec.method(attribute), **options)
        self._service = service_spec
        self._attribute = attribute
        self._identity = self.name, id(service_spec), 0
        run = functools.partial(_call, service_spec.id, attribute)
        vars(self)["function"] = run
        self._adapter = self._adapter._replace(run=run)

    def _behaviour(self) -> tuple[Any, list[Any]]:
        """The object does not exist here, so the factory and its arguments stand for it."""
        factory = self._service.factory
        return getattr(self._service.cls, self._attribute), [factory, *_constructor(factory)]

    def _declaration(self) -> dict[str, Any]:
        return super()._declaration() | {"service": self._service.id}

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = self._service, self._attribute, self._options
        return ServiceMethod, arguments, {"_hints": self._hints}


def _call(service_id: str, attribute: str, /, *positional: Any, **keywords: Any) -> Any:
    if service_id not in INSTANCES:
        raise RuntimeError(f"The service {service_id} exists only in an executor's worker.")
    return getattr(INSTANCES[service_id], attribute)(*positional, **keywords)


def _constructor(factory: Any) -> list[Any]:
    """The class's `__init__`, for its defaults and closure, unless that was generated."""
    function = introspect.innermost(factory)
    return [function] if introspect.location(function) else []


def _marks_of_method(cls: type, name: str) -> dict[str, Any]:
    """A method inherits the options, such as `confirm`, of the methods that it overrides."""
    marks: dict[str, Any] = {}
    for each in reversed(cls.__mro__):
        member = vars(each).get(name)
        marks |= marks_of(getattr(member, "__func__", member))
    return marks


def _options_of(service_spec: ServiceSpec, name: str, shared: dict[str, Any]) -> dict[str, Any]:
    """A method's marks override the service's options, but `secret` and `fixed` add up."""
    method = service_spec.method(name)
    marks = _marks_of_method(service_spec.cls, name)
    wants_own_pool = "workers" in marks or "sandbox" in marks
    if not (marks.get("isolate", True) and shared["isolate"]) or wants_own_pool:
        raise ToolDefinitionError(
            f"The method '{name}' runs in the workers of its service. Take 'isolate' off, and "
            "give 'workers' and 'sandbox' to service(...)."
        )
    parameters = introspect.parameters_of(method)
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    taken = {*shared.get("secret", ()), *shared.get("fixed", ())} if takes_any else parameters
    secret = [each for each in shared.get("secret", ()) if each in taken]
    fixed = {key: value for key, value in shared.get("fixed", {}).items() if key in taken}
    added_up = {
        "secret": [*dict.fromkeys([*secret, *marks.get("secret", ())])] or None,
        "fixed": fixed | dict(marks.get("fixed", {})) or None,
    }
    return {"name": name} | shared | marks | added_up


def _class_made_by(factory: Any) -> type:
    if not callable(factory):
        name = type(factory).__name__
        raise ToolDefinitionError(
            f"A service's object is built in its worker, so pass the class and not an instance: "
            f"service({name}), or service(functools.partial({name}, ...))."
        )
    maker = introspect.without_partials(factory)
    maker = get_origin(maker) or maker  # as in `Repository[Order]`
    name = introspect.name_of(maker) or "The lambda"
    try:
        with contextlib.suppress(ValueError):  # some built-in classes have no signature
            inspect.Signature(list(introspect.parameters_of(factory).values())).bind()
    except TypeError as error:
        raise ToolDefinitionError(
            f"{name} cannot be called as it is ({error}). Pass functools.partial({name}, ...)."
        ) from None
    return maker if isinstance(maker, type) else _returned_class(maker, name)


def _returned_class(function: Any, name: str) -> type:
    """The class that the function returns.

    For a context manager's `Iterator[Shop]`, it is `Shop`.
    """
    try:
        annotation = introspect.innermost(function).__annotations__.get("return", Any)
        hint = introspect.resolve(annotation, function, {})
    except Exception as error:
        raise ToolDefinitionError(
            f"The return annotation of {name} cannot be evaluated: {error}",
            introspect.location(function),
        ) from error
    while getattr(get_origin(hint), "__module__", "") in ("collections.abc", "contextlib"):
        hint = next(iter(get_args(hint)), Any)
    if str(hint).endswith(".Self") and inspect.ismethod(function):
        hint = function.__self__
    hint = get_origin(hint) or hint
    if not isinstance(hint, type) or hint in (Any, type(None), types.UnionType):
        raise ToolDefinitionError(
            f"{name} needs a return annotation that names one class, whose methods are the tools.",
            introspect.location(function),
        )
    return hint


def _public_methods(cls: type) -> list[str]:
    """The public methods, except those inherited from Python's and pydantic's classes."""
    foreign = sys.stdlib_module_names | {"pydantic", "pydantic_settings"}
    bases = [each for each in cls.__mro__[1:] if each.__module__.partition(".")[0] not in foreign]
    members = dict.fromkeys(name for each in [*reversed(bases), cls] for name in vars(each))
    public = [name for name in members if not name.startswith("_") and name != "model_post_init"]
    names = [name for name in public if _is_method(cls, name)]
    if not names:
        raise ToolDefinitionError(f"{cls.__name__} has no public method to offer as a tool.")
    return names


def _named_methods(cls: type, methods: Iterable[str]) -> list[str]:
    names = [methods] if isinstance(methods, str) else list(dict.fromkeys(methods))
    if not names:
        raise ToolDefinitionError("'methods' is empty, so the service would have no tool.")
    for name in names:
        if not (isinstance(name, str) and _is_method(cls, name)):
            known = ", ".join(_public_methods(cls))
            raise ToolDefinitionError(f"{cls.__name__} has no method {name!r}. It has: {known}.")
    return names


def _is_method(cls: type, name: str) -> bool:
    member = inspect.getattr_static(cls, name, None)
    if isinstance(member, staticmethod | classmethod):
        return True
    return callable(member) and not isinstance(member, type) and hasattr(member, "__get__")
