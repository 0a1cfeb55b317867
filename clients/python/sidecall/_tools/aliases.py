"""The further names under which pydantic takes a field, which its own schema leaves out."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

from sidecall._tools.loosening import SECRET, Schema, note
from sidecall._tools.places import Path


def declare(schema: Schema, fields: Mapping[str, Any], config: Mapping[str, Any]) -> None:
    """Adds the fields' aliases to an object's schema. `fields` has each field's core schema."""
    properties = schema.get("properties", {})
    for name, field in fields.items():
        shown = _shown_by_pydantic(name, field)
        if field.get("validation_alias") is None or shown not in properties:
            continue
        paths = sources(name, field, config)
        if (shown,) not in paths:  # pydantic would not read the name that it shows
            _add_under_paths(schema, shown, properties.pop(shown), paths)
        elif others := [path[0] for path in paths if len(path) == 1 and path != (shown,)]:
            # The sidecar renames these, so rules, `secret` and `fixed` know the field by one name.
            properties[shown]["x-aliases"] = list(dict.fromkeys(others))


def sources(name: str, field: Mapping[str, Any], config: Mapping[str, Any]) -> list[Path]:
    """Where pydantic looks for a field. The first is the place that the schema shows."""
    paths = _paths(field.get("validation_alias")) if config.get("validate_by_alias", True) else []
    if not paths or config.get("validate_by_name") or config.get("populate_by_name"):
        paths.append((name,))
    shown = (_shown_by_pydantic(name, field),)
    return sorted(paths, key=lambda path: path != shown)


def _shown_by_pydantic(name: str, field: Mapping[str, Any]) -> Any:
    return next((path[0] for path in _paths(field.get("validation_alias")) if len(path) == 1), name)


def _paths(alias: Any) -> list[Path]:
    if alias is None:
        return []
    if isinstance(alias, str):
        return [(alias,)]
    return [tuple(each) for each in alias] if isinstance(alias[0], list) else [tuple(alias)]


def _add_under_paths(schema: Schema, name: str, member: Schema, paths: list[Path]) -> None:
    """Describes a field at each place where pydantic reads it, none of which is its own name."""
    properties = schema["properties"]
    is_required = name in schema.get("required", ())
    if is_required:
        schema["required"].remove(name)  # pydantic sees to it that one of the paths is given
    for key, *steps in paths:
        if steps:
            kind = "array" if isinstance(steps[0], int) else "object"
            place = "".join(f"[{step!r}]" for step in steps)
            need = "required" if is_required else "optional"
            holder = properties.setdefault(key, {"type": kind})
            if member.get(SECRET):
                holder[SECRET] = True
            note(holder, f"{key}{place} is '{name}' ({member.get('type', 'any type')}, {need}).")
        elif key not in properties:
            properties[key] = copy.deepcopy(member)
            if is_required:
                note(properties[key], "Required.")
