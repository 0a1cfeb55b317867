"""What a tool's types allow at one place of its arguments, without the author's validators."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from sidecall._tools import aliases, core_schemas, objects
from sidecall._tools.core_schemas import CoreSchema
from sidecall._tools.places import Path

_ANY: CoreSchema = {"type": "any"}
#: The types of core schemas that only wrap other schemas.
_WRAPPERS = (
    *("definitions", "default", "nullable", "union", "tagged-union", "json", "custom-error"),
    *("lax-or-strict", "json-or-python", "chain", *core_schemas.VALIDATORS),
)
SEQUENCES = ("list", "tuple", "set", "frozenset", "deque", "generator", "named-tuple", "call")
RECORDS = ("model", "dataclass", "typed-dict")


class Field(NamedTuple):
    #: Where the JSON Schema shows the field.
    path: Path
    #: Each place where pydantic looks for it.
    sources: list[Path]
    shape: Shape
    #: The core schema of its default, if it has one.
    default: CoreSchema | None = None


class Record(NamedTuple):
    """A model, a dataclass or a `TypedDict`."""

    fields: dict[str, Field]
    extras: Shape

    def field(self, name: str) -> Field:
        return self.fields.get(name) or Field((name,), [(name,)], self.extras)


class Shape:
    """The types that are allowed at one place.

    Inner shapes are made on use, as types may recurse.
    """

    def __init__(
        self,
        schemas: Iterable[CoreSchema],
        definitions: Mapping[str, Any],
        config: Mapping[str, Any],
    ) -> None:
        self._definitions = definitions
        self._config = config
        self._items: dict[int, Shape] = {}
        self._records: dict[int, Record] = {}
        #: Whether bytes are sent in base64 or the like.
        self.encodes_bytes = config.get("val_json_bytes", "utf8") != "utf8"
        #: The core schema of each type that may stand here.
        self.options = [each for schema in schemas for each in self._unwrapped(schema, ())]

    @classmethod
    def of(cls, model: type) -> Shape:
        """The shape of a pydantic model. For any other class, a shape that allows anything."""
        schema = vars(model).get("__pydantic_core_schema__", _ANY)
        return cls([schema], core_schemas.definitions_of(schema), {})

    def item(self, index: int) -> Shape:
        index = min(index, self._longest_tuple)
        if index not in self._items:
            schemas = [_items_of(each) for each in self.options if each["type"] in SEQUENCES]
            self._items[index] = self._inner(each[min(index, len(each) - 1)] for each in schemas)
        return self._items[index]

    @functools.cached_property
    def keys(self) -> Shape:
        return self._inner(each["keys_schema"] for each in self.options if "keys_schema" in each)

    @functools.cached_property
    def values(self) -> Shape:
        return self._inner(
            each["values_schema"] for each in self.options if "values_schema" in each
        )

    @functools.cached_property
    def revealed(self) -> Shape:
        """The shape of the value inside a secret at this place."""
        makers = (each.get("json_schema") for each in self.options if core_schemas.is_secret(each))
        return self._inner(each["schema"] for each in makers if each)

    def record(self, option: CoreSchema) -> Record:
        if id(option) not in self._records:
            self._records[id(option)] = self._read_record(option)
        return self._records[id(option)]

    def record_of(self, value: Any) -> Record:
        """The record of a model or a dataclass, whose class a validator may have chosen."""
        cls = type(value)
        for option in self.options:
            if option.get("cls") is cls and option["type"] in RECORDS:
                return self.record(option)
        free = self._inner([])
        if objects.is_old_model(value):
            aliased = {name: (field.alias,) for name, field in cls.__fields__.items()}
            fields = {name: Field(path, [path, (name,)], free) for name, path in aliased.items()}
            return Record(fields, free)
        own = Shape.of(cls)
        option = next((each for each in own.options if each.get("cls") is cls), _ANY)
        return own.record(option) if option["type"] in RECORDS else Record({}, free)

    def typed_dict_of(self, value: Mapping[Any, Any], sent: Any) -> Record | None:
        """The `TypedDict` that made the value, if any. It is told by the keys that were sent."""
        keys = sent.keys() if isinstance(sent, dict) else set()
        kinds = [each["type"] for each in self.options]
        if "typed-dict" not in kinds or ("dict" in kinds and keys == value.keys()):
            return None
        if not all(type(key) is str for key in value):
            return None
        records = [self.record(each) for each in self.options if each["type"] == "typed-dict"]

        def fit(record: Record) -> int:
            known = [field for name, field in record.fields.items() if name in value]
            return len(known) + sum(field.path[0] in keys for field in known)

        return max(records, key=fit)

    @functools.cached_property
    def _longest_tuple(self) -> int:
        return max((len(_items_of(o)) for o in self.options if o["type"] in SEQUENCES), default=0)

    def _inner(self, schemas: Iterable[CoreSchema]) -> Shape:
        return Shape(list(schemas) or [_ANY], self._definitions, self._config)

    def _unwrapped(self, schema: CoreSchema, references: tuple[str, ...]) -> Iterator[CoreSchema]:
        kind = schema["type"]
        function = core_schemas.function_of(schema)
        if getattr(function, "__qualname__", "") == "EncodedBytes.decode":
            self.encodes_bytes = True
        if kind == "definition-ref":
            if (name := schema["schema_ref"]) not in references:
                yield from self._unwrapped(self._definitions.get(name, _ANY), (*references, name))
        elif core_schemas.is_secret(schema) or _is_built_scalar(schema):
            yield schema
        elif kind in _WRAPPERS:
            for part in core_schemas.parts(schema):
                yield from self._unwrapped(part, references)
            if kind == "nullable":
                yield {"type": "none"}
        else:
            yield _ANY if kind == "function-plain" else schema

    def _read_record(self, option: CoreSchema) -> Record:
        config = option.get("config", {})
        inner = option
        while "fields" not in inner or inner["type"] == "dataclass":
            if option.get("root_model") or "schema" not in inner:
                root = Shape([option["schema"]], self._definitions, config)
                return Record({"root": Field(("root",), [], root)}, self._inner([]))
            inner = inner["schema"]
        declared = inner["fields"]
        if isinstance(declared, list):
            declared = {field["name"]: field for field in declared}
        sources = {name: aliases.sources(name, field, config) for name, field in declared.items()}
        fields: dict[str, Field] = {}
        for name, field in declared.items():
            schema, path = field["schema"], sources[name][0]
            others = [each[0] for other, each in sources.items() if other != name]
            earlier = [each.path for each in fields.values()]
            is_inside_another = any(path[:end] in others for end in range(1, len(path)))
            if path in earlier or is_inside_another or any(_is_from_the_end(s) for s in path):
                path = (name,)
            shape = Shape([schema], self._definitions, config)
            default = schema if schema["type"] == "default" else None
            fields[name] = Field(path, sources[name], shape, default)
        return Record(fields, Shape([inner.get("extras_schema", _ANY)], self._definitions, config))


def _is_from_the_end(step: int | str) -> bool:
    return isinstance(step, int) and step < 0


def _items_of(schema: CoreSchema) -> list[CoreSchema]:
    """The schemas of a sequence's items, by index. The last one stands for all that follow."""
    if schema["type"] == "call":  # a named tuple, before pydantic had a type for it
        fields = schema["arguments_schema"].get("arguments_schema", ())
        return [each["schema"] for each in fields] or [_ANY]
    if schema["type"] == "named-tuple":
        return [each["schema"] for each in schema["fields"]] or [_ANY]
    items = schema.get("items_schema") or _ANY
    return items if isinstance(items, list) else [items]


def _is_built_scalar(schema: CoreSchema) -> bool:
    """A path, a URL or the like, which is built by pydantic's own functions or by its class."""
    if not schema["type"].startswith(("function-", "lax-or-strict", "json-or-python", "chain")):
        return False
    for each in core_schemas.descendants(schema, {}):
        if each.get("type") in (*SEQUENCES, *RECORDS, "dict", "definition-ref"):
            return False
        function = core_schemas.function_of(each)
        if function and not isinstance(function, type) and core_schemas.is_authors(each):
            return False
    return True
