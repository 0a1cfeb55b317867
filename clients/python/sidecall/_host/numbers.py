"""Taking numbers through users' hooks and approvers without changing a digit.

A number that a float would round becomes an `ExactFloat`. One that is only spelt otherwise than
Python would, such as `1.10`, becomes a plain float, and gets its spelling back if it returns in
the same place with the same value.
"""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from sidecall._wire import codec
from sidecall._wire.exact_float import ExactFloat

#: The numbers of a value that have become plain floats, in the shape of that value: a number's
#: `ExactFloat`, a dictionary by key or index, or None if there are none.
Spellings = Any

_MOST_REQUESTS_REMEMBERED = 10_000
_of_requests: dict[str, Spellings] = {}


def for_users(value: Any) -> tuple[Any, Spellings]:
    """`value` comes from `codec.decode_keeping_digits`, and is changed in place."""
    if type(value) is ExactFloat:
        return (float(value), value) if value.fits_a_float() else (value, None)
    if type(value) not in (dict, list):
        return value, None
    spellings = {}
    for key, each in value.items() if type(value) is dict else enumerate(value):
        if type(each) in (dict, list, ExactFloat):
            value[key], inner = for_users(each)
            if inner is not None:
                spellings[key] = inner
    return value, spellings or None


def respelt(value: Any, spellings: Spellings) -> Any:
    """A copy in which the floats that are untouched have their first spelling."""
    if type(spellings) is ExactFloat:
        return spellings if type(value) is float and value.hex() == spellings.hex() else value
    if spellings and isinstance(value, Mapping):
        return {key: respelt(each, spellings.get(key)) for key, each in value.items()}
    if spellings and isinstance(value, list | tuple):
        return [respelt(each, spellings.get(index)) for index, each in enumerate(value)]
    return value


def as_arguments(edited: Any, spellings: Spellings) -> Any:
    """What to send for arguments that a user's code has edited."""
    return _with_decimals_as_numbers(respelt(codec.revealed(edited), spellings))


def remember(approval_id: str, spellings: Spellings) -> None:
    """Keeps those of a request for its answer, which any executor of this process may give."""
    if spellings is None:
        return
    _of_requests[approval_id] = spellings
    if len(_of_requests) > _MOST_REQUESTS_REMEMBERED:
        with contextlib.suppress(RuntimeError, KeyError):  # another thread is at it too
            del _of_requests[next(iter(_of_requests))]


def remembered(approval_id: str) -> Spellings:
    return _of_requests.get(approval_id)


def _with_decimals_as_numbers(value: Any) -> Any:
    """Pydantic would write one as a string, which a rule could not compare."""
    if isinstance(value, Decimal) and value.is_finite():
        return ExactFloat(str(value))
    if isinstance(value, dict):
        return {key: _with_decimals_as_numbers(each) for key, each in value.items()}
    return list(map(_with_decimals_as_numbers, value)) if isinstance(value, list) else value
