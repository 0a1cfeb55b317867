"""From the values that a tool would get to the form in which the guards see them.

The values themselves are walked, not dumped: a serializer or an `exclude` could hide something that
the tool gets.
"""

from __future__ import annotations

import enum
import itertools
import math
import sys
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from pydantic import ValidationError

from sidecall._tools import forms, objects, secret_marks
from sidecall._tools.arguments import refusal
from sidecall._tools.forms import NoForm
from sidecall._tools.loosening import Schema
from sidecall._tools.places import Path
from sidecall._tools.shapes import Field, Record, Shape

#: The most items that an iterator may give beyond those that were sent, as it could be endless.
_MOST_ADDED_ITEMS = 100_000


class Unsent(enum.Enum):
    """Takes the place of the JSON that was sent for a value, if there is none or it is unknown."""

    #: The value is a default, or part of one.
    DEFAULT = enum.auto()
    #: A validator has rearranged what was sent.
    UNTRACED = enum.auto()


class BufferedIterator(Iterator[Any]):
    """Takes the place of an iterator that was used up to be shown."""

    def __init__(self, values: list[Any]) -> None:
        self.values = values
        self._rest = iter(values)

    def __next__(self) -> Any:
        return next(self._rest)


def form_of(
    parsed: Any, shape: Shape, arguments: dict[str, Any], schema: Schema, settled: Any = None
) -> Any:
    """The form of parsed arguments.

    `settled` is what the guards were shown earlier, if anything.
    """
    return _FormBuilder(schema, settled).form(parsed, shape, arguments, ())


def value_at(holder: Any, path: Path, otherwise: Any) -> Any:
    for step in path:
        kind: Any = list if isinstance(step, int) else dict
        if not isinstance(holder, kind):
            return otherwise
        try:
            holder = holder[step]
        except LookupError:
            return otherwise
    return holder


class _FormBuilder:
    """Each method takes a value, what its types allow, what was sent for it, and its place."""

    def __init__(self, schema: Schema, settled: Any) -> None:
        self._schema = schema
        self._settled = settled
        self._ancestors: set[int] = set()

    def form(self, value: Any, shape: Shape, sent: Any, path: Path) -> Any:
        if value is None or (type(value) in (str, int, bool) and type(sent) is type(value)):
            return value
        if not isinstance(value, int | Decimal) and not objects.is_secret(value):
            _refuse_overflow(sent, path)
        try:
            return self._own_form(value, shape, sent, path)
        except NoForm:
            if isinstance(sent, Unsent):
                raise
            return forms.AsSent(_sent_form(sent, path))

    def _own_form(self, value: Any, shape: Shape, sent: Any, path: Path) -> Any:
        is_default = sent is Unsent.DEFAULT
        if objects.is_secret(value):
            if is_default or not secret_marks.is_marked(path, self._schema):
                raise NoForm
            return self.form(value.get_secret_value(), shape.revealed, sent, path)
        if is_default and secret_marks.is_marked(path, self._schema):
            raise NoForm
        if isinstance(value, bytes | bytearray):
            # A factory's random bytes may be valid text now, although they were not when they were
            # settled.
            was_left_out = self._settled is not None and value_at(self._settled, path, None) is None
            if shape.encodes_bytes or (is_default and was_left_out):
                raise NoForm
        if isinstance(value, enum.Enum | str | int | float):
            return forms.of_scalar(value)
        if id(value) in self._ancestors:  # a validator has linked a child to its parent
            raise NoForm
        self._ancestors.add(id(value))
        try:
            return self._container_form(value, shape, sent, path)
        finally:
            self._ancestors.remove(id(value))

    def _container_form(self, value: Any, shape: Shape, sent: Any, path: Path) -> Any:
        if isinstance(value, objects.MAPPINGS):
            if record := shape.typed_dict_of(value, sent):
                return self._record(value, value, record, sent, path)
            return self._mapping(value, shape, sent, path)
        if isinstance(value, set | frozenset):
            return self._set(value, shape, sent, path)
        if isinstance(value, objects.COLLECTIONS):
            return self._items(list(value), shape, sent, path)
        if isinstance(value, BufferedIterator):
            return self._items(value.values, shape, sent, path)
        if isinstance(value, Iterator) and _is_made_of_what_was_sent(value, sent):
            values = _drain(value, sent, path)
            drained = forms.Drained(self._drained_items(values, shape, sent, path))
            drained.values = values
            return drained
        if (fields := objects.fields_of(value)) is None:
            return forms.of_scalar(value)
        record = shape.record_of(value)
        if objects.is_root_model(value):
            return self.form(value.root, record.field("root").shape, sent, path)
        return self._record(value, fields, record, sent, path)

    def _items(self, values: list[Any], shape: Shape, sent: Any, path: Path) -> list[Any]:
        if forms.is_flat(values) and values == sent and not {math.inf, -math.inf} & {*values}:
            return values
        if not isinstance(sent, list) or len(sent) != len(values):
            sent = [_unsent_for_parts(sent)] * len(values)
        return [
            self.form(each, shape.item(index), sent[index], (*path, index))
            for index, each in enumerate(values)
        ]

    def _drained_items(self, values: list[Any], shape: Shape, sent: Any, path: Path) -> list[Any]:
        try:
            return self._items(values, shape, sent, path)
        except NoForm:  # what was sent cannot stand in, as the tool would get a used-up iterator
            raise refusal(path, "holds values that cannot be shown for a check") from None

    def _set(self, value: Any, shape: Shape, sent: Any, path: Path) -> forms.Unordered:
        values = list(value)
        shown = self._items(values, shape, _unsent_for_parts(sent), path)
        pairs = sorted(zip(shown, values, strict=True), key=lambda pair: forms.sort_key(pair[0]))
        unordered = forms.Unordered(form for form, _ in pairs)
        unordered.values = [each for _, each in pairs]
        return unordered

    def _mapping(self, value: Mapping[Any, Any], shape: Shape, sent: Any, path: Path) -> Any:
        keys = [forms.of_key(key) for key in value]
        if len(set(keys)) < len(keys):
            raise NoForm
        if isinstance(sent, dict) and len(sent) == len(keys) and sent.keys() != set(keys):
            sent = dict(zip(keys, sent.values(), strict=True))  # the keys were converted
        shown = {}
        for key, each in zip(keys, value.values(), strict=True):
            sent_there = value_at(sent, (key,), _unsent_for_parts(sent))
            try:
                shown[key] = self.form(each, shape.values, sent_there, (*path, key))
            except NoForm:
                is_added = isinstance(sent, dict) and sent.keys() <= set(keys)
                if sent is not Unsent.DEFAULT and not is_added:
                    raise
        return shown

    def _record(
        self, value: Any, fields: Mapping[str, Any], record: Record, sent: Any, path: Path
    ) -> dict[str, Any]:
        shown: dict[str, Any] = {}
        members = [(name, record.field(name), each) for name, each in fields.items()]
        holders = {field.path[0] for field in record.fields.values() if len(field.path) > 1}
        for key, each in objects.extras_of(value).items():
            if key not in holders:
                members.append((key, Field((key,), [(key,)], record.extras), each))
        for name, field, each in members:
            sent_there = _sent_for(name, field, value, sent)
            if sent_there is Unsent.DEFAULT and _is_kept_from_guards(field):
                continue
            try:
                form = self.form(each, field.shape, sent_there, path + field.path)
            except NoForm:
                if sent_there is Unsent.DEFAULT or isinstance(sent, dict):
                    continue
                raise
            if len(field.path) == 1 and field.path[0] in shown:
                raise refusal(path + field.path, "names both a field and another value")
            _put_at(shown, field.path, form)
        return shown


def _unsent_for_parts(sent: Any) -> Unsent:
    return Unsent.DEFAULT if sent is Unsent.DEFAULT else Unsent.UNTRACED


def _sent_for(name: str, field: Field, holder: Any, sent: Any) -> Any:
    for source in field.sources:
        if (found := value_at(sent, source, Unsent.UNTRACED)) is not Unsent.UNTRACED:
            return found
    if (given := getattr(holder, "__pydantic_fields_set__", None)) is not None:
        return _unsent_for_parts(sent) if name in given else Unsent.DEFAULT
    return Unsent.DEFAULT if isinstance(sent, dict) else _unsent_for_parts(sent)


def _is_kept_from_guards(field: Field) -> bool:
    """A default that is shared with other calls, and holds a live object, is the tool's state."""
    factory = field.default and field.default.get("default_factory")
    if not isinstance(factory, objects.Constant):
        return False
    try:
        for leaf in objects.leaves_of(factory.value):
            if not objects.is_secret(leaf):
                forms.of_scalar(leaf)
    except NoForm:
        return True
    return False


def _put_at(holder: Any, path: Path, form: Any) -> None:
    """Puts the form at the path, making the objects and arrays that an `AliasPath` needs."""
    step, rest = path[0], path[1:]
    if isinstance(step, int):
        holder += [None] * (step + 1 - len(holder))
    if not rest:
        holder[step] = form
        return
    if value_at(holder, (step,), None) is None:
        holder[step] = [] if isinstance(rest[0], int) else {}
    _put_at(holder[step], rest, form)


def _is_made_of_what_was_sent(iterator: Any, sent: Any) -> bool:
    """Whether the iterator may be read. A file that a validator has opened must stay unread."""
    is_pydantics = type(iterator).__name__ == "ValidatorIterator"
    return isinstance(sent, list) or (is_pydantics and sent is not Unsent.DEFAULT)


def _drain(iterator: Iterator[Any], sent: Any, path: Path) -> list[Any]:
    most = _MOST_ADDED_ITEMS + (len(sent) if isinstance(sent, list) else 0)
    try:
        values = list(itertools.islice(iterator, most + 1))
    except ValidationError as error:
        first = error.errors(include_url=False, include_input=False)[0]
        raise refusal(path + first["loc"][:1], first["msg"]) from None
    if len(values) > most:
        raise refusal(path, "gives too many items to be checked")
    return values


def _refuse_overflow(sent: Any, path: Path) -> None:
    if isinstance(sent, int | float) and abs(sent) > sys.float_info.max:
        raise refusal(path, "is too large for a float")


def _sent_form(sent: Any, path: Path) -> Any:
    if isinstance(sent, dict):
        return {key: _sent_form(each, (*path, key)) for key, each in sent.items()}
    if isinstance(sent, list):
        return [_sent_form(each, (*path, index)) for index, each in enumerate(sent)]
    if isinstance(sent, float):
        _refuse_overflow(sent, path)
        return Decimal(str(sent))  # beside a `Decimal`, a float remembers its digits
    return sent
