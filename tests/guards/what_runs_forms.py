"""Forms: JSON with exact numbers, in which the property test states and compares values."""

import json
from decimal import Decimal

MASK = "[secret]"
#: No value: a key that is not there, or one that an edit removes.
ABSENT = type("Absent", (), {"__repr__": lambda _: "ABSENT"})()


class Hidden(str):
    """A secret. Approvers and the ledger have a mask in its place."""


class Unordered(list):
    """A set."""


class Fresh:
    """What a default factory made. Any text will do, but every sight of it must be the same."""

    text = None

    def __repr__(self):
        return f"Fresh({self.text!r})"


def is_number(value):
    return isinstance(value, int | Decimal) and not isinstance(value, bool)


def agrees(expected, actual):
    """Whether two forms are equal. A `Fresh` takes the first text that it meets."""
    if isinstance(expected, Fresh) and isinstance(actual, str):
        expected.text = expected.text or actual
        return expected.text == actual
    if isinstance(expected, dict) and isinstance(actual, dict):
        return expected.keys() == actual.keys() and all(
            agrees(each, actual[key]) for key, each in expected.items()
        )
    if isinstance(expected, list) and isinstance(actual, list):
        if isinstance(expected, Unordered):
            expected, actual = sorted(expected), sorted(actual)
        return len(expected) == len(actual) and all(map(agrees, expected, actual))
    return is_number(expected) == is_number(actual) and expected == actual


def mapped(form, change):
    if isinstance(form, dict):
        return {key: mapped(each, change) for key, each in form.items()}
    if isinstance(form, list):
        return type(form)(mapped(each, change) for each in form)
    return change(form)


def masked(form):
    return mapped(form, lambda leaf: MASK if isinstance(leaf, Hidden) else leaf)


def exact(arguments):
    """A copy of what a hook or an approver was given. Its floats print all their digits."""
    return mapped(arguments, lambda leaf: Decimal(str(leaf)) if isinstance(leaf, float) else leaf)


def leaves(form, path=()):
    """Each scalar with its path. In a set, the step is `...`."""
    if isinstance(form, dict | list):
        for step, each in form.items() if isinstance(form, dict) else enumerate(form):
            yield from leaves(each, (*path, ... if isinstance(form, Unordered) else step))
    else:
        yield path, form


def with_edit(form, path, written):
    """A copy with `written` at `path`, which may be a new key or the end of a list.

    Where the path leads nowhere, nothing changes.
    """
    if not path:
        return written
    step, rest = path[0], path[1:]
    if not isinstance(form, list if isinstance(step, int) else dict):
        return form
    parts = dict(enumerate(form)) if isinstance(form, list) else dict(form)
    if step in parts or not rest:
        parts[step] = with_edit(parts.get(step), rest, written)
    kept = {key: each for key, each in parts.items() if each is not ABSENT}
    return list(kept.values()) if isinstance(form, list) else kept


def loads(text):
    return json.loads(text, parse_float=Decimal)


def dumps(form, colon=":"):
    """JSON, or with "=" for `colon` an inline TOML value."""
    if isinstance(form, dict):
        members = (f"{json.dumps(key)}{colon} {dumps(each, colon)}" for key, each in form.items())
        return "{" + ", ".join(members) + "}"
    if isinstance(form, list):
        return "[" + ", ".join(dumps(each, colon) for each in form) + "]"
    return str(form) if isinstance(form, Decimal) else json.dumps(form)


def fits_toml(form):
    """TOML has no null, and its numbers have 64 bits."""
    scalars = [leaf for _, leaf in leaves(form)]
    return all(
        leaf is not None and not (is_number(leaf) and len(str(leaf)) > 15) for leaf in scalars
    )
