"""Taking out of a schema what would refuse a value that pydantic accepts.

Pydantic still checks each constraint that is taken out, and the description tells the model of it.
"""

from __future__ import annotations

import copy
import json
from collections.abc import Iterable
from typing import Any

Schema = dict[str, Any]

#: The keyword that makes the sidecar mask the values at a place.
SECRET = "x-secret"

#: Temporary keys, which `finish` acts on and removes. The work must wait until then: a field's own
#: description would overwrite a sentence, and a `$defs` entry may still be incomplete.
_NOTES = "sidecall:notes"
_REWRITTEN = "sidecall:rewritten"

_SENTENCES = {
    "enum": "One of {}.",
    "const": "Must be {}.",
    "pattern": "Must match the pattern {}",
    "minLength": "At least {} characters.",
    "maxLength": "At most {} characters.",
    "minItems": "At least {} items.",
    "maxItems": "At most {} items.",
    "uniqueItems": "Repeats count once.",
    "minimum": "At least {}.",
    "maximum": "At most {}.",
    "exclusiveMinimum": "More than {}.",
    "exclusiveMaximum": "Less than {}.",
    "multipleOf": "A multiple of {}.",
}
CONSTRAINTS = tuple(_SENTENCES)
_ANNOTATIONS = ("title", "description", "default", "examples", "deprecated", SECRET, _NOTES)

#: By type: the text that the sidecar repairs, or that pydantic would read with no validator's help.
_SPELLINGS = {
    "integer": r"^[\s0-9_.eE+-]*$",
    "number": r"^[\s0-9_.eE+-]*$",
    "array": r"^\s*(\[|$)",
    "object": r"^\s*(\{|$)",
}


def note(schema: Schema, sentence: str) -> None:
    """Add a sentence to the description."""
    schema[_NOTES] = [*schema.get(_NOTES, ()), sentence]


def describe_instead(schema: Schema, keywords: Iterable[str]) -> None:
    """Move these constraints, where the schema has them, into its description."""
    for keyword in keywords:
        if keyword in schema:
            value = schema.pop(keyword)
            text = value if keyword == "pattern" else json.dumps(value, ensure_ascii=False)
            note(schema, _SENTENCES[keyword].format(text))


def mark_rewritten(schema: Schema) -> None:
    """Marks a value that an author's validator gets first, and may turn from invalid to valid."""
    schema[_REWRITTEN] = True


def referenced_by(schema: Schema, root: Schema) -> Schema:
    """What the schema refers to, or else the schema itself."""
    name = str(schema.get("$ref")).removeprefix("#/$defs/")
    found: Schema = root.get("$defs", {}).get(name, schema)
    return found


def finish(root: Schema) -> None:
    """Act on every mark, and remove it."""
    for schema in _marked(root, _REWRITTEN):
        del schema[_REWRITTEN]
        _drop_constraints(schema, root)
        _also_accept_text(schema, root)
    for schema in _marked(root, _NOTES):
        earlier = [schema["description"]] if schema.get("description") else []
        schema["description"] = "\n".join([*earlier, *schema.pop(_NOTES)])


def _marked(value: Any, mark: str) -> list[Schema]:
    """The schemas that have the mark, inner ones first. One that is in two places comes once."""
    if not isinstance(value, dict | list):
        return []
    parts = value.values() if isinstance(value, dict) else value
    found = {id(each): each for part in parts for each in _marked(part, mark)}
    if isinstance(value, dict) and mark in value:
        found[id(value)] = value
    return list(found.values())


def _drop_constraints(schema: Schema, root: Schema) -> None:
    """Types are kept, as repairs need them. So are models, whose misspelt keys must be refused."""
    target = referenced_by(schema, root)
    if target is not schema and "properties" not in target and not _marked(target, "$ref"):
        del schema["$ref"]  # other places may share the definition, so this one gets a copy
        schema.update(copy.deepcopy(target) | schema)
        schema.pop(_REWRITTEN, None)
    describe_instead(schema, CONSTRAINTS)
    parts = [schema.get("items"), schema.get("additionalProperties")]
    for part in (*parts, *schema.get("anyOf", ()), *schema.get("prefixItems", ())):
        if isinstance(part, dict):
            _drop_constraints(part, root)


def _also_accept_text(schema: Schema, root: Schema) -> None:
    """Lets "$5" or "a, b" through to the validator. "5" is still repaired, so a rule sees 5."""
    declared = {key: each for key, each in schema.items() if key not in _ANNOTATIONS}
    branches = schema.get("anyOf", [declared])
    types = [str(referenced_by(branch, root).get("type")) for branch in branches]
    spelt = [each for each in types if each in _SPELLINGS]
    if "string" in types or not spelt:
        return
    spellings = dict.fromkeys([*(_SPELLINGS[each] for each in spelt), r"^\s*(null|None)\s*$"])
    # Only a refusal for the wrong type leads to a repair; one by `pattern` would not.
    repairable = {"pattern": "|".join(spellings)}
    text = {"type": "string", "if": repairable, "then": {"type": spelt[0]}}
    for key in declared:
        del schema[key]
    schema["anyOf"] = [*branches, text]
