"""Inside a pydantic model, the encoder follows the model's core schema and its settings."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from sidecall._tools.core_schemas import VALIDATORS, CoreSchema, definitions_of
from sidecall._tools.loosening import Schema
from sidecall._tools.output_schema import parts
from sidecall._tools.output_schema.parts import Definitions

_NUMBER = {"type": "number"}
_TEXTS = ("str", "bytes", "decimal", "uuid", "url", "multi-host-url")
_SCALARS = {
    "none": parts.NULL,
    "bool": {"type": "boolean"},
    "int": {"type": "integer"},
    **dict.fromkeys(_TEXTS, parts.STRING),
}
_TIMES = ("date", "time", "datetime", "timedelta")
_ARRAYS = ("list", "set", "frozenset", "deque", "generator")
#: The schemas that write their value as the one under this key does.
_INNER = {
    **dict.fromkeys((*VALIDATORS, "definitions", "custom-error", "dataclass", "model"), "schema"),
    "lax-or-strict": "strict_schema",
    "json-or-python": "json_schema",
}
#: Pydantic's own serializers that have no return type, and write text.
_TEXT_SERIALIZERS = ("ser_path", "ser_ip", "serialize_url", "_serialize_secret_field")
_SETTINGS = ("ser_json_inf_nan", "ser_json_temporal", "ser_json_timedelta")


def describe(model: Any, definitions: Definitions) -> Schema:
    try:
        core = dict(model.__pydantic_core_schema__)
    except Exception:  # it names a type that is not defined
        return {}
    return _Describer(definitions, definitions_of(core), {}).describe(core)


class _Describer:
    """Describes core schemas under the settings of the class that holds them."""

    def __init__(
        self, definitions: Definitions, by_ref: Mapping[str, CoreSchema], config: Mapping[str, Any]
    ) -> None:
        self._definitions = definitions
        self._by_ref = by_ref
        self._config = config

    def describe(self, core: CoreSchema) -> Schema:
        if core["type"] == "definition-ref" and "serialization" not in core:
            core = self._by_ref[core["schema_ref"]]
        if "cls" in core and parts.has_own_form(core["cls"]):
            return {}
        describer = _Describer(self._definitions, self._by_ref, core.get("config", self._config))
        if "ref" not in core or core["type"] == "enum":
            return describer._written(core)
        # One field may give a class a serializer that the class does not have elsewhere.
        serializer = core.get("serialization", {}).get("function")
        key = core["ref"], id(serializer), *map(describer._config.get, _SETTINGS)
        title = core["ref"].partition(":")[0].partition("[")[0].rpartition(".")[2]
        return self._definitions.reference(key, title, lambda: describer._written(core))

    def _written(self, core: CoreSchema) -> Schema:
        serializer = core.get("serialization")
        if serializer is None:
            return self._by_type(core)
        function = serializer.get("function")
        is_pydantics = str(getattr(function, "__module__", "")).startswith("pydantic.")
        name = getattr(function, "__name__", None) if is_pydantics else None
        if name == "serialize_sequence_via_list":
            return self._by_type(core)
        if name in _TEXT_SERIALIZERS:
            return parts.STRING
        schema = self._part(serializer, "return_schema")
        skips_none = "unless-none" in serializer.get("when_used", "")
        return parts.any_of([schema, parts.NULL]) if skips_none else schema

    def _by_type(self, core: CoreSchema) -> Schema:
        match kind := core["type"]:
            case "float":
                return self._float(core)
            case "literal":
                return parts.one_of_values(core["expected"])
            case "enum":
                return parts.enumeration(core["cls"])
            case "nullable":
                return parts.any_of([self._part(core, "schema"), parts.NULL])
            case "default":  # `note: str = None` is common, and nothing checks a default
                choices = [self._part(core, "schema")]
                if core.get("default", ...) is None:
                    choices.append(parts.NULL)
                return parts.any_of(choices)
            case "union":
                members = (each[0] if isinstance(each, tuple) else each for each in core["choices"])
                return parts.any_of(map(self.describe, members))
            case "tagged-union":
                return parts.any_of(map(self.describe, core["choices"].values()))
            case "dict":
                return parts.mapping(self._part(core, "values_schema"))
            case "tuple":
                items = [self.describe(each) for each in core["items_schema"]]
                is_fixed = core.get("variadic_item_index") is None
                return parts.fixed_array(items) if is_fixed else parts.array(parts.any_of(items))
            case "model-fields" | "typed-dict":
                return self._record(core, core["fields"].items())
            case "dataclass-args":
                return self._record(core, [(each["name"], each) for each in core["fields"]])
        if kind in _TIMES:
            forms = {self._config.get(key) for key in ("ser_json_temporal", "ser_json_timedelta")}
            is_text = forms <= {None, "iso8601"}
            return parts.STRING if is_text else parts.any_of([parts.STRING, _NUMBER])
        if kind in _ARRAYS:
            return parts.array(self._part(core, "items_schema"))
        return self._part(core, _INNER[kind]) if kind in _INNER else _SCALARS.get(kind, {})

    def _part(self, core: CoreSchema, key: str) -> Schema:
        return self.describe(core[key]) if key in core else {}

    def _float(self, core: CoreSchema) -> Schema:
        if core.get("allow_inf_nan", self._config.get("allow_inf_nan")) is False:
            return _NUMBER
        is_null = self._config.get("ser_json_inf_nan", "null") == "null"
        return parts.any_of([_NUMBER, parts.NULL if is_null else parts.NOT_FINITE])

    def _record(self, core: CoreSchema, fields: Iterable[tuple[str, CoreSchema]]) -> Schema:
        computed = [(each["property_name"], each) for each in core.get("computed_fields", ())]
        properties, required = {}, {}
        for name, field in [*fields, *computed]:
            if field.get("serialization_exclude") or field.get("init_only"):
                continue
            key = field.get("serialization_alias") or field.get("alias") or name
            schema = self.describe(field.get("schema") or field["return_schema"])
            about = field.get("metadata", {}).get("pydantic_js_updates", {})
            properties[key] = parts.with_description(schema, about.get("description"))
            # A field of an unknown type may hold pydantic's `MISSING`, which is left out.
            is_written = bool(schema) and not field.get("serialization_exclude_if")
            required[key] = is_written and field.get("required", core.get("total", True))
        return parts.record(properties, filter(required.get, required))
