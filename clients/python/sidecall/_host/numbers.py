"""Taking numbers through users' hooks and approvers without changing a digit.

A number that a float would round becomes an `ExactFloat`. A number that is only spelt unusually,
such as `1.10`, becomes a plain float. It gets its spelling back if the user's code leaves it in the
same place with the same value.
"""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from sidecall._wire import codec
from sidecall._wire.exact_float import ExactFloat

#: The original spellings in a value, in that value's shape: an `ExactFloat` for a number, a
#: dictionary by key or index for a container, or None if there are none.
Spellings = Any

_MOST_REQUESTS_REMEMBERED = 10_000
_spellings_by_approval: dict[str, Spellings] = {}


def for_users(value: Any) -> tuple[Any, Spellings]:
    """The value as users' code should get it, and its spellings.

    `value` must come from `codec.decode_keeping_digits`, and is changed in place.
    """
    if type(value) is ExactFloat:
        return (float(value), value) if value.fits_a_float() else (value, None)
    if type(value) not in (dict, list):
        return value, None
    spellings = {}
    members = value.items() if type(value) is dict else enumerate(value)
    for key, each in members:
        if type(each) in (dict, list, ExactFloat):
            value[key], inner = for_users(each)
            if inner is not None:
                spellings[key] = inner
    return value, spellings or None


def with_spellings(value: Any, spellings: Spellings) -> Any:
    """A copy in which the floats that are untouched have their first spelling."""
    if type(spellings) is ExactFloat:
        return spellings if type(value) is float and value.hex() == spellings.hex() else value
    if spellings and isinstance(value, Mapping):
        return {key: with_spellings(each, spellings.get(key)) for key, each in value.items()}
    if spellings and isinstance(value, list | tuple):
        return [with_spellings(each, spellings.get(index)) for index, each in enumerate(value)]
    return value


def as_arguments(edited: Any, spellings: Spellings) -> Any:
    """What to send for arguments that a user's code has edited."""
    return _with_decimals_as_numbers(with_spellings(codec.revealed(edited), spellings))


def remember(approval_id: str, spellings: Spellings) -> None:
    """Keeps a request's spellings for its answer, which any executor of this process may send."""
    if spellings is None:
        return
    _spellings_by_approval[approval_id] = spellings
    if len(_spellings_by_approval) > _MOST_REQUESTS_REMEMBERED:
        # Another thread is changing the table too.
        with contextlib.suppress(RuntimeError, KeyError):
            del _spellings_by_approval[next(iter(_spellings_by_approval))]


def remembered(approval_id: str) -> Spellings:
    return _spellings_by_approval.get(approval_id)


def _with_decimals_as_numbers(value: Any) -> Any:
    """Pydantic would write a `Decimal` as a string, which rules cannot compare with numbers."""
    if isinstance(value, Decimal) and value.is_finite():
        return ExactFloat(str(value))
    if isinstance(value, dict):
        return {key: _with_decimals_as_numbers(each) for key, each in value.items()}
    return list(map(_with_decimals_as_numbers, value)) if isinstance(value, list) else value
