"""Pickling tools for a worker. Tools that are packed together share what they hold."""

from __future__ import annotations

import base64
import functools
import hashlib
import io
import os
import pickle
import pkgutil
import sys
import uuid
import weakref
from _thread import LockType, allocate_lock
from collections.abc import Collection
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import cloudpickle
from pydantic import BaseModel

from sidecall._errors import ToolDefinitionError
from sidecall._shipping import diagnosis, modules, reach, snapshot, unpacking
from sidecall._shipping.exempt import FOLDER_WORDS
from sidecall._shipping.generators import generator_classes, global_generators, is_generator
from sidecall._shipping.modules import is_a
from sidecall._shipping.stale_values import StaleValueDetector
from sidecall._tools import introspect
from sidecall._tools.attachment import STATE
from sidecall._tools.foreign import is_foreign_tool
from sidecall._tools.sandbox import Sandbox
from sidecall._tools.spec import ToolSpec
from sidecall._tools.workers import Workers

#: Every AutoGen tool has these attributes, so they do not count as state.
_BASE_TOOL_ATTRIBUTES = {"_args_type", "_return_type", "_name", "_description", "_strict"}


class Shipment(NamedTuple):
    text: str
    #: Each says how the tools will behave differently in a worker.
    warnings: list[str]
    stale_values: StaleValueDetector
    import_path: list[str]


class _LiveObject:
    """Gives an object whose methods are tools a unique name, for as long as such a tool exists."""

    def __init__(self, value: object) -> None:
        self.value = value
        self.name = uuid.uuid4().hex


_live_objects: weakref.WeakValueDictionary[int, _LiveObject] = weakref.WeakValueDictionary()


def pack(
    *specs: ToolSpec,
    pool_defaults: Workers | None = None,
    sandbox: Sandbox | None = None,
    withheld: Collection[str] = (),
) -> Shipment:
    """Pickles the tools of one pool.

    A variable that holds one of the `withheld` texts is carried only if a function mentions it, and
    never to a sandbox.
    """
    for spec in specs:
        spec._check_for_worker()
        _ship_by_value_unless_importable(spec)
    payload = io.BytesIO()
    pickler = _Pickler(payload)
    warnings = []
    try:
        for spec in specs:
            warnings += pickler.note_bound_instance(spec)
        pickler.dump(specs)
    except Exception as error:
        raise ToolDefinitionError(diagnosis.unpicklable(specs, error)) from error
    if pickler.has_generator:
        warnings.append(
            f"Tool '{specs[0].name}', or one beside it, holds a random generator. Each worker gets "
            "a copy, so they give the same numbers. Make the generator in the tool or in a module."
        )
    if pickler.has_executor:
        warnings.append(
            f"Tool '{specs[0].name}', or one beside it, holds an Executor. Each worker gets a "
            "copy, whose own approval port and hooks decide there. To use this process's, say "
            "isolate=False."
        )
    reached = reach.follow(pickler.modules, map(reach.mentions_in, pickler.code))
    values = snapshot.take(reached, withheld)
    if sandbox is not None:
        values = snapshot.for_sandbox(values, reached, {*sandbox.env}, withheld)
    contents = unpacking.Contents(
        path=[os.path.abspath(entry) for entry in sys.path],
        applications=modules.APPLICATIONS,
        pool_words=_pool_words([specs[0].workers, pool_defaults]),
        snapshot=values,
        payload=payload.getvalue(),
    )
    namespaces = [modules.namespace_of(sys.modules.get(name)) for name in reached.modules]
    stale_values = StaleValueDetector(namespaces, reached.words, pickler.functions_by_value())
    text = base64.b64encode(pickle.dumps(tuple(contents))).decode()
    return Shipment(text, warnings, stale_values, contents.path)


def _pool_words(settings: Collection[Workers | None]) -> set[str]:
    """The names through which a module could read what the pool sets: variables and the folder."""
    words: set[str] = set()
    for workers in filter(None, settings):
        words.update(workers.env or ())
        if workers.cwd:
            words |= FOLDER_WORDS
    return words


def _ship_by_value_unless_importable(spec: ToolSpec) -> None:
    """A worker could not find a module that was loaded from its path, as plugins are."""
    module = sys.modules.get(getattr(introspect.innermost(spec._code), "__module__", ""))
    if module is None or (package := module.__name__.partition(".")[0]) == "__main__":
        return
    if not any(finder.find_spec(package, None) for finder in sys.meta_path):
        cloudpickle.register_pickle_by_value(module)


def _has_state(instance: Any) -> bool:
    """The attributes that a framework gives its tools do not count as the author's state."""
    if is_foreign_tool(instance):
        return modules.is_own(type(instance).__init__.__module__)
    attributes = modules.attributes_of(instance).keys() - _BASE_TOOL_ATTRIBUTES
    return bool(attributes) or is_a(instance, Collection)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Records the modules and code that it meets, and keys the objects that shipments share."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.modules: set[str] = set()
        self.code: set[CodeType] = set()
        self.has_generator = False
        self.has_executor = False
        self._functions: list[FunctionType] = []
        self._instance_keys: dict[int, str] = {}
        #: The private attributes of frameworks' tools. A lock among them is replaced by a new one,
        #: as CrewAI's tools count their uses under a lock.
        self._private_attribute_ids: set[int] = set()
        self._global_generators = global_generators()
        self._generator_classes = generator_classes()

    def note_bound_instance(self, spec: ToolSpec) -> list[str]:
        """Keys the object whose method the tool is. Gives a warning if that object has state."""
        instance = introspect.bound_instance_of(spec._code)
        if instance is None or spec._service or is_a(instance, type | ModuleType):
            return []
        if not is_foreign_tool(instance):
            live = _live_objects.setdefault(id(instance), _LiveObject(instance))
            spec._live_object = live
            if id(instance) not in self._instance_keys:
                # With its contents in the key, an object that has changed is shipped afresh.
                digest = hashlib.sha256(cloudpickle.dumps(instance)).hexdigest()
                self._instance_keys[id(instance)] = f"{live.name}-{digest}"
        name = type(instance).__name__
        warning = (
            f"The isolated methods of a {name} share one copy of it in each worker. This process "
            f"and other workers do not see its changes. For one state, use service({name})."
        )
        return [warning] if _has_state(instance) and STATE not in spec._attachments else []

    def functions_by_value(self) -> list[FunctionType]:
        return [each for each in self._functions if each.__code__ in self.code]

    def reducer_override(self, value: Any) -> Any:
        if isinstance(home := modules.home_of(value), str):
            self.modules.add(home)
        if type(value) is CodeType:
            self.code.add(value)
        elif type(value) is FunctionType:
            self._functions.append(value)
        elif type(value) is MethodType and id(value.__self__) in self._instance_keys:
            key = self._instance_keys[id(value.__self__)]
            return unpacking.bound_to_shared, (key, value.__self__, value.__func__)
        elif type(value) is functools.cached_property:  # before Python 3.12 it holds a lock
            return functools.cached_property, (value.func,), {"attrname": value.attrname}
        elif type(value) is LockType and id(value) in self._private_attribute_ids:
            return allocate_lock, ()
        elif is_a(value, BaseModel) and is_foreign_tool(value):
            self._private_attribute_ids.update(map(id, (value.__pydantic_private__ or {}).values()))
        elif id(value) in self._global_generators:  # held by what `from random import` gives
            return pkgutil.resolve_name, (self._global_generators[id(value)],)
        elif is_generator(type(value), self._generator_classes):
            self.has_generator = True
        elif introspect.has_base(type(value), "sidecall", "Executor"):
            if value._engine._session is not None:
                raise TypeError("it holds an Executor that is running")
            self.has_executor = True
        return super().reducer_override(value)
